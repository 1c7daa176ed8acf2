//! Features and their values in plain words.

use std::fmt;

use scull_cluster::{number, percent, printable, span};

use self::Scale::{Amount, Count, Seconds, Share, YesNo};
use super::{
    feature::Feature,
    history::Kin,
    recent::Comparison,
    track::{Class, Measure},
};

/// How a feature's value is written.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    YesNo,
    Count,
    Share,
    Seconds,
    Amount(&'static str),
}

impl Class {
    /// What became of a run that ended so.
    pub fn verb(self) -> &'static str {
        match self {
            Class::Completed => "completed",
            Class::Failed => "failed",
            Class::Cancelled => "got cancelled",
            Class::Timeout => "timed out",
            Class::NodeFail => "lost a node",
        }
    }
}

impl Kin {
    /// Whose they are, their noun, and what sets them apart.
    pub(crate) fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Kin::User => ("the user's", "job", ""),
            Kin::Shape => ("the user's", "job", " of this size and time limit"),
            Kin::Size => ("the user's", "job", " of this size"),
            Kin::Name => ("the user's", "job", " of this name"),
            Kin::SharedName => ("everyone's", "job", " of this name"),
            Kin::Account => ("the account's", "job", ""),
            Kin::Array => ("this array's", "task", ""),
            Kin::UserSteps => ("the user's", "step", ""),
            Kin::StepName => ("the user's", "step", " of this name"),
        }
    }
}

fn past(kin: Kin, measure: Measure) -> (String, Scale) {
    let (whose, noun, which) = kin.words();
    let (last, all) = (format!("{whose} last {noun}{which}"), format!("{whose} {noun}s{which}"));
    match measure {
        Measure::Count => (format!("the number of {all} that have ended"), Count),
        Measure::LastWas(class) => (format!("{last} {}", class.verb()), YesNo),
        Measure::FailedInLast(n) => window(kin, Class::Failed, n.into()),
        Measure::FastRate => (format!("the very recent failure rate of {all}"), Share),
        Measure::SlowRate => (format!("the recent failure rate of {all}"), Share),
        Measure::FailuresInARow => (format!("the run of failures among {all}"), Count),
        Measure::OthersInARow => (format!("the run without a failure among {all}"), Count),
        Measure::SinceLast => (format!("the time since {last} ended"), Seconds),
        Measure::SinceFailure => (format!("the time since one of {all} failed"), Seconds),
        Measure::SinceCompletion => (format!("the time since one of {all} completed"), Seconds),
        Measure::LastRan => (format!("the run time of {last}"), Seconds),
        Measure::LastShareOfLimit => (format!("the share of its limit used by {last}"), Share),
        Measure::SubmitAfterLastEnd => {
            (format!("the time from the end of {last} to this submission"), Seconds)
        }
        Measure::SubmitGap => (format!("the time between submitting this and {last}"), Seconds),
    }
}

fn beside(comparison: Comparison) -> (String, Scale) {
    let batch = |within_s: u32| {
        let within = span(within_s.into());
        format!("the user's finished jobs submitted within about {within} of this one")
    };
    let words = match comparison {
        Comparison::BatchFailureRate(within_s) => {
            &format!("the failure rate of {}", batch(within_s))
        }
        Comparison::BatchSize(within_s) => {
            return (format!("the weighted number of {}", batch(within_s)), Amount("jobs"));
        }
        Comparison::SizeToLast => "its size against the user's last job's",
        Comparison::LimitToLast => "its time limit against the user's last job's",
        Comparison::SizeToLargestCompleted => {
            "its size against the largest that the user has lately completed"
        }
        Comparison::LimitToLastCompleted => {
            "its time limit against the run time of the user's last completed job"
        }
    };
    (words.to_owned(), Share)
}

fn window(kin: Kin, class: Class, last: u16) -> (String, Scale) {
    let (whose, noun, which) = kin.words();
    if last == 1 {
        return past(kin, Measure::LastWas(class));
    }
    let (last, verb) = (number(last.into()), class.verb());
    (format!("the share of {whose} last {last} {noun}s{which} that {verb}"), Share)
}

/// "the last job didn't fail", from "the last job failed".
fn negated(words: &str) -> String {
    let plain = ["complete", "fail", "get cancelled", "time out", "lose a node"];
    let verbs = Class::OF_JOBS.map(Class::verb).into_iter().zip(plain);
    let mut negations = verbs
        .filter_map(|(past, plain)| Some(format!("{}didn't {plain}", words.strip_suffix(past)?)));
    negations.next().unwrap_or_else(|| words.replacen(" is ", " isn't ", 1))
}

impl Feature {
    fn words(&self) -> (String, Scale) {
        let nodes =
            |how: &str, name: &str| format!("the share of its nodes {how} {}", printable(name));
        let (words, scale) = match self {
            Feature::JobShare(class, last) => return window(Kin::User, *class, *last),
            Feature::StepShare(class, last) => return window(Kin::UserSteps, *class, *last),
            Feature::Past(kin, measure) => return past(*kin, *measure),
            Feature::Beside(comparison) => return beside(*comparison),
            Feature::InPartition(name) => {
                return (format!("the partition is {}", printable(name)), YesNo);
            }
            Feature::InGroup(name) => return (nodes("in group", name), Share),
            Feature::WithFeature(name) => return (nodes("with feature", name), Share),
            Feature::TimeLimit => ("the time limit", Seconds),
            Feature::Nodes => ("the job's node count", Count),
            Feature::Cpus => ("the job's CPU count", Count),
            Feature::Gpus => ("the job's GPU count", Count),
            Feature::HourOfDay => ("the hour of the day in UTC", Count),
            Feature::SubmitHour => ("the hour of submission in UTC", Count),
            Feature::SubmitWeekday => ("the day of submission in UTC, from Monday as 1", Count),
            Feature::Wait => ("the wait in the queue", Seconds),
            Feature::StepNumber => ("the step's number", Count),
            Feature::StepNodes => ("the step's node count", Count),
            Feature::StepTasks => ("the step's task count", Count),
            Feature::CpuFrequency => ("the CPU frequency asked for", Amount("kHz")),
            Feature::JobAge => ("the time since the job started", Seconds),
            Feature::PreviousStepFailed => ("the job's previous step failed", YesNo),
            Feature::EarlierStepsFailed => {
                ("the share of the job's earlier steps that failed", Share)
            }
            Feature::Groups => ("the number of node groups it spans", Count),
            Feature::NodeFailureRate => {
                ("the recent failure rate of jobs on its worst node", Share)
            }
            Feature::NodeFailureRun => ("the run of failed jobs on its worst node", Count),
            Feature::NodeHealth => {
                ("the health of its worst node (0 sound, 1 weak, 2 outlier)", Count)
            }
            Feature::NodeCpus => ("the CPU count of its smallest node", Count),
            Feature::NodeMemory => ("the memory of its smallest node", Amount("GiB")),
            Feature::NodeGpus => ("the GPU count of its smallest node", Count),
            Feature::HardwareKinds => ("the number of kinds of node it has", Count),
            Feature::Elapsed => ("the run time", Seconds),
            Feature::DiskRead => ("the data read", Amount("bytes")),
            Feature::DiskWrite => ("the data written", Amount("bytes")),
            Feature::VirtualMemory => ("the virtual memory used", Amount("bytes")),
            Feature::MeanWatts => ("the mean power of a node", Amount("W")),
        };
        (words.to_owned(), scale)
    }

    /// What a job's value is: "the time limit is 2 h".
    pub(crate) fn statement(&self, value: f32) -> String {
        match self.words() {
            (words, YesNo) if value.is_nan() => format!("it isn't known whether {words}"),
            (words, _) if value.is_nan() => format!("{words} isn't known"),
            (words, YesNo) if value > 0.5 => words,
            (words, YesNo) => negated(&words),
            (words, scale) => format!("{words} is {}", scale.write(value)),
        }
    }

    /// One side of a tree's split: "over 2 h", or "yes".
    pub(crate) fn side(&self, threshold: f32, is_above: bool) -> String {
        let (answer, bound) = if is_above { ("yes", "over") } else { ("no", "at most") };
        match self.words().1 {
            YesNo => answer.to_owned(),
            Count => format!("{bound} {}", Count.write(threshold.floor())),
            scale => format!("{bound} {}", scale.write(threshold)),
        }
    }
}

impl Scale {
    fn write(self, value: f32) -> String {
        let value = f64::from(value);
        match self {
            YesNo | Count => number(value),
            Share if value < 0.001 => format!("{}%", number(100.0 * value)),
            Share => percent(value),
            Seconds if value < 0.0 => format!("minus {}", span(-value)),
            Seconds => span(value),
            Amount(unit) => format!("{} {unit}", number(value)),
        }
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words().0)
    }
}
