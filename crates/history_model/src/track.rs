//! A running summary of how a line of related runs has ended.

use std::collections::VecDeque;

use scull_cluster::{State, Timestamp};
use serde::{Deserialize, Serialize};

/// The paper's five states.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Class {
    #[default]
    Completed,
    Failed,
    Cancelled,
    Timeout,
    NodeFail,
}

impl Class {
    pub(crate) const OF_JOBS: [Class; 5] =
        [Class::Completed, Class::Failed, Class::Cancelled, Class::Timeout, Class::NodeFail];
    pub(crate) const OF_STEPS: [Class; 3] = [Class::Completed, Class::Failed, Class::Cancelled];

    pub(crate) fn of_job(job: &scull_cluster::Job) -> Class {
        match job.state {
            _ if job.failed() => Class::Failed,
            State::Completed => Class::Completed,
            State::Timeout | State::Deadline => Class::Timeout,
            State::NodeFail | State::BootFail => Class::NodeFail,
            _ => Class::Cancelled,
        }
    }

    pub(crate) fn of_step(state: State) -> Class {
        match state {
            _ if state.is_failure() => Class::Failed,
            State::Completed => Class::Completed,
            _ => Class::Cancelled,
        }
    }
}

/// One ending, as a track remembers it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Finish {
    pub class: Class,
    pub submit: Timestamp,
    pub end: Timestamp,
    pub ran_s: f32,
    /// NaN where there was no limit.
    pub share_of_limit: f32,
}

/// What can be asked of a track.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Measure {
    Count,
    LastWas(Class),
    FailedInLast(u8),
    FastRate,
    SlowRate,
    FailuresInARow,
    OthersInARow,
    SinceLast,
    SinceFailure,
    SinceCompletion,
    LastRan,
    LastShareOfLimit,
    SubmitAfterLastEnd,
    SubmitGap,
}

/// How much each older ending counts against the next newer one.
const DECAYS: [f32; 2] = [0.5, 0.85];

#[derive(Debug, Clone, Default)]
pub(crate) struct Track {
    count: u32,
    last: Finish,
    /// One bit for each of the latest endings, the newest lowest; set for a failure.
    failures: u64,
    /// Decayed sums of failures and of endings.
    rates: [(f32, f32); 2],
    last_failure: Option<Timestamp>,
    last_completion: Option<Timestamp>,
    /// How long the latest failures ran, the newest first.
    failures_ran_s: [Option<f32>; 4],
}

impl Track {
    pub fn push(&mut self, finish: Finish) {
        let failed = finish.class == Class::Failed;
        self.count += 1;
        self.last = finish;
        self.failures = self.failures << 1 | u64::from(failed);
        for ((failures, endings), decay) in self.rates.iter_mut().zip(DECAYS) {
            *failures = *failures * decay + f32::from(failed);
            *endings = *endings * decay + 1.0;
        }
        if failed {
            self.last_failure = Some(finish.end);
            self.failures_ran_s.rotate_right(1);
            self.failures_ran_s[0] = Some(finish.ran_s);
        } else if finish.class == Class::Completed {
            self.last_completion = Some(finish.end);
        }
    }

    /// For a run submitted at `submit` and judged at `now`. NaN where the track has no answer.
    pub fn measure(&self, measure: Measure, submit: Timestamp, now: Timestamp) -> f32 {
        let since = |time: Option<Timestamp>| time.map_or(f32::NAN, |time| (now - time) as f32);
        let rate = |(failures, endings)| failure_rate(failures, endings);
        match measure {
            Measure::Count => self.count.min(100) as f32,
            _ if self.count == 0 => f32::NAN,
            Measure::LastWas(class) => f32::from(self.last.class == class),
            Measure::FailedInLast(last) => {
                let last = self.count.min(last.into()).clamp(1, 64);
                (self.failures << (64 - last)).count_ones() as f32 / last as f32
            }
            Measure::FastRate => rate(self.rates[0]),
            Measure::SlowRate => rate(self.rates[1]),
            Measure::FailuresInARow => self.failures.trailing_ones() as f32,
            Measure::OthersInARow => self.failures.trailing_zeros().min(self.count) as f32,
            Measure::SinceLast => since(Some(self.last.end)),
            Measure::SinceFailure => since(self.last_failure),
            Measure::SinceCompletion => since(self.last_completion),
            Measure::LastRan => self.last.ran_s,
            Measure::LastShareOfLimit => self.last.share_of_limit,
            Measure::SubmitAfterLastEnd => (submit - self.last.end) as f32,
            Measure::SubmitGap => (submit - self.last.submit).abs() as f32,
        }
    }

    pub fn last_end(&self) -> Timestamp {
        self.last.end
    }

    /// The longest of the latest failures, once there have been two.
    pub fn longest_failure_s(&self) -> Option<f32> {
        self.failures_ran_s[1].and(self.failures_ran_s.into_iter().flatten().reduce(f32::max))
    }
}

/// With half an ending at a typical rate added, so that one failure says less than ten.
pub(crate) fn failure_rate(failures: f32, endings: f32) -> f32 {
    (failures + 0.05) / (endings + 0.5)
}

/// The paper's windows, and 10, which the reference tree has too.
pub(crate) const WINDOWS: [u16; 5] = [1, 10, 100, 1000, 10_000];

/// The share of each state in a user's latest runs.
#[derive(Debug, Clone, Default)]
pub(crate) struct Shares {
    latest_first: VecDeque<Class>,
    counts: [[u16; Class::OF_JOBS.len()]; WINDOWS.len()],
}

impl Shares {
    pub fn push(&mut self, class: Class) {
        self.latest_first.push_front(class);
        for (counts, window) in self.counts.iter_mut().zip(WINDOWS) {
            counts[class as usize] += 1;
            if let Some(&left) = self.latest_first.get(window.into()) {
                counts[left as usize] -= 1;
            }
        }
        self.latest_first.truncate(WINDOWS[WINDOWS.len() - 1].into());
    }

    pub fn share(&self, class: Class, window: u16) -> Option<f32> {
        let counts = self.counts[WINDOWS.iter().position(|&known| known == window)?];
        Some(f32::from(counts[class as usize]) / self.latest_first.len().min(window.into()) as f32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_forgets_what_has_left_its_window() {
        let mut shares = Shares::default();
        (0..10_050).for_each(|n| {
            shares.push(if n < 100 || n % 10 == 9 { Class::Failed } else { Class::Timeout })
        });
        let failed = WINDOWS.map(|window| shares.share(Class::Failed, window).unwrap());
        assert_eq!(failed, [1.0, 0.1, 0.1, 0.1, (50.0 + 995.0) / 10_000.0]);
    }

    #[test]
    fn a_track_knows_its_streaks_and_its_last_failure() {
        let mut track = Track::default();
        for (end, class) in [(10, Class::Completed), (20, Class::Failed), (30, Class::Failed)] {
            track.push(Finish { class, end, ran_s: end as f32, ..Finish::default() });
        }
        use Measure::*;
        let values =
            [FailuresInARow, OthersInARow, FailedInLast(10), SinceFailure, SinceCompletion]
                .map(|m| track.measure(m, 0, 100));
        assert_eq!(values, [2.0, 0.0, 2.0 / 3.0, 70.0, 90.0]);
        assert_eq!(track.longest_failure_s(), Some(30.0));
    }
}
