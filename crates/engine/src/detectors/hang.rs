//! What follows from the probe's word on a job: how long it has been so, and what that calls for.

use std::time::Duration;

use anyhow::{Result, ensure};
use scull_cluster::{Level, Timestamp};
use scull_progress::{Answer, State, in_words};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{Detector, Evidence, Examined, Source};
use crate::{Brake, Finding, JobPolicy, Now, Skipped, Strength};

/// What decisions call this detector.
pub const PROGRESS: &str = "progress";

pub(crate) const fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

/// The config's `[progress]`.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProgressRule {
    /// Whether it may stop jobs. If not, it only warns.
    pub stop: bool,
    /// Whether those of salloc and srun too.
    pub stop_interactive: bool,
    /// The times for a stuck job.
    pub stuck: StuckTimes,
    /// Those for an idle one.
    pub idle: IdleTimes,
}

/// When a stuck job is warned, and when each level gives it notice of a stop.
#[derive(Debug, Clone, Copy, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct StuckTimes {
    #[serde(with = "humantime_serde")]
    #[default(minutes(5))]
    pub warn: Duration,
    #[serde(with = "humantime_serde")]
    #[default(minutes(30))]
    pub cautious: Duration,
    #[serde(with = "humantime_serde")]
    #[default(minutes(15))]
    pub balanced: Duration,
    #[serde(with = "humantime_serde")]
    #[default(minutes(5))]
    pub aggressive: Duration,
}

/// The same for an idle job, at every level.
#[derive(Debug, Clone, Copy, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct IdleTimes {
    #[serde(with = "humantime_serde")]
    #[default(minutes(120))]
    pub warn: Duration,
    /// For a job whose ranks wait on its idle part, or whose last step has failed.
    #[serde(with = "humantime_serde")]
    #[default(minutes(30))]
    pub warn_sooner: Duration,
    #[serde(with = "humantime_serde")]
    pub stop: Option<Duration>,
    /// It has no default, since a script may sleep before it tries again.
    #[serde(with = "humantime_serde")]
    pub stop_after_failed_step: Option<Duration>,
}

/// A job's state, and how long it has had it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The latest.
    #[serde(flatten)]
    pub answer: Answer,
    /// When that state began.
    pub since: Timestamp,
    /// The same, on a clock that doesn't jump.
    #[serde(skip)]
    began: Duration,
    /// For how long it has lasted.
    #[serde(skip)]
    pub lasted: Duration,
}

/// What else bears on a job that makes no progress.
#[derive(Debug, Clone, Copy, Default)]
pub struct Circumstances {
    /// Made by salloc or srun.
    pub is_interactive: bool,
    /// Its script sleeps after its last step has failed, and has submitted no job that is still there.
    pub follows_failed_step: bool,
}

/// What the probes make of a job.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct Probed {
    pub progress: Progress,
    pub circumstances: Circumstances,
}

/// One stretch of time for which a job made no progress.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub struct Hang {
    pub user: String,
    pub state: State,
    pub since: Timestamp,
    /// When it was last seen so.
    pub until: Timestamp,
    /// The one node that its suspects were on.
    pub node: Option<String>,
    /// Whether work followed.
    pub has_recovered: bool,
    /// False for a job that is only idle, and may be meant to be.
    pub is_fault: bool,
}

impl Progress {
    /// What follows `before` once this is the answer. Work or doubt in a report that no tick has
    /// seen shows as a shorter quiet, and starts the clock again too.
    pub fn after(before: Option<&Progress>, answer: Answer, now: Now, tick: Duration) -> Progress {
        let goes_on =
            |it: &&Progress| it.answer.state == answer.state && it.answer.quiet_s <= answer.quiet_s;
        // The report that first shows a state covers the tick before it.
        let seen = Duration::from_secs(answer.quiet_s.round() as u64).min(tick).min(now.uptime);
        let new = (now.time - seen.as_secs() as i64, now.uptime - seen);
        let (since, began) = before.filter(goes_on).map_or(new, |it| (it.since, it.began));
        Progress { answer, since, began, lasted: now.uptime.saturating_sub(began) }
    }
}

impl IdleTimes {
    /// How long a job must have been idle for a failed step to change what it is told.
    pub fn failed_step_matters_after(&self) -> Duration {
        let times = [self.stop, self.stop_after_failed_step].into_iter().flatten();
        times.fold(self.warn.min(self.warn_sooner), Duration::min)
    }
}

impl ProgressRule {
    /// One look is too little to act on.
    pub fn validate(&self, tick: Duration) -> Result<()> {
        let (stuck, idle) = (self.stuck, self.idle);
        let stops = [stuck.aggressive, stuck.balanced, stuck.cautious];
        // `warn_sooner` is left out, so that its default spoils no config that has a long tick.
        let all = stops
            .into_iter()
            .chain([stuck.warn, idle.warn])
            .chain(idle.stop_after_failed_step)
            .chain(idle.stop);
        ensure!(
            !self.stop || all.min() >= Some(tick),
            "no time in [progress] may be shorter than the setting tick"
        );
        Ok(())
    }

    /// Whether a job has been in a bad state for long enough to be spoken of.
    pub fn is_lasting(&self, progress: &Progress, circumstances: Circumstances) -> bool {
        let stops =
            Level::STOPPING.map(|it| self.stop_after(progress.answer.state, it, circumstances));
        let first = stops
            .into_iter()
            .chain([self.warn_after(&progress.answer, circumstances)])
            .flatten()
            .min();
        first.is_some_and(|first| progress.lasted >= first)
    }

    fn warn_after(&self, answer: &Answer, job: Circumstances) -> Option<Duration> {
        match answer.state {
            State::Stuck | State::Blocked => Some(self.stuck.warn),
            State::Idle if answer.holds_up_ranks || job.follows_failed_step => {
                Some(self.idle.warn.min(self.idle.warn_sooner))
            }
            State::Idle => Some(self.idle.warn),
            State::Progressing | State::Unknown => None,
        }
    }

    fn stop_after(&self, state: State, level: Level, job: Circumstances) -> Option<Duration> {
        let after_failure = self.idle.stop_after_failed_step.filter(|_| job.follows_failed_step);
        match (state, level) {
            (_, Level::Off | Level::Notify) => None,
            (State::Stuck, Level::Cautious) => Some(self.stuck.cautious),
            (State::Stuck, Level::Balanced) => Some(self.stuck.balanced),
            (State::Stuck, Level::Aggressive) => Some(self.stuck.aggressive),
            (State::Idle, _) => after_failure.into_iter().chain(self.idle.stop).min(),
            _ => None,
        }
    }

    /// What is held against job `id`, if anything.
    pub fn finding(&self, id: &str, progress: &Progress, job: Circumstances) -> Option<Finding> {
        let Progress { answer, lasted, .. } = progress;
        if answer.state == State::Blocked || !self.is_lasting(progress, job) {
            return None;
        }
        let failed = if job.follows_failed_step { " Its last step failed." } else { "" };
        let held = match self.stop {
            false => Some(Brake::OnlyWarns),
            true => (job.is_interactive && !self.stop_interactive).then_some(Brake::Interactive),
        };
        Some(Finding {
            detector: PROGRESS.into(),
            strength: Strength::Lasted {
                time: *lasted,
                warn_after: self.warn_after(answer, job),
                stop_after: Level::STOPPING.map(|level| self.stop_after(answer.state, level, job)),
            },
            held,
            reason: answer.summary(&format!("Job {id}"), &in_words(*lasted)) + failed,
            progress: Some(Box::new(answer.clone())),
            ..Finding::default()
        })
    }

    /// Why the detectors that read a series may only warn about a job in this state.
    pub fn restraint(&self, state: State, policy: &JobPolicy) -> Option<Brake> {
        match state {
            State::Blocked => Some(Brake::Blocked),
            State::Progressing if policy.level < Level::Aggressive => Some(Brake::Progressing),
            // They would cancel what its owner wants restarted.
            State::Stuck if self.stop && policy.action_for(State::Stuck) != policy.action => {
                Some(Brake::AwaitsRequeue)
            }
            _ => None,
        }
    }
}

impl Detector for ProgressRule {
    fn source(&self) -> Source {
        Source::Probes
    }

    fn examine(&mut self, evidence: Evidence<'_>) -> Result<Examined, Skipped> {
        let Probed { progress, circumstances } = evidence.probed.ok_or("it has no probe")?;
        if progress.answer.state == State::Unknown {
            return Err(format!("its progress is unknown: {}", progress.answer.detail));
        }
        let finding = self.finding(evidence.target.job().id.whole(), progress, *circumstances);
        Ok(Examined { judgement: None, finding })
    }
}

#[cfg(test)]
mod tests {
    use scull_cluster::{
        Level::*,
        Verdict::{self, *},
    };

    use super::*;

    fn at(minute: u64) -> Now {
        Now { time: 60 * minute as i64, uptime: minutes(minute) }
    }

    fn answer(state: State, quiet_s: f32) -> Answer {
        Answer { state, quiet_s, ..Answer::default() }
    }

    fn verdicts(state: State, level: Level, job: Circumstances, after: [u64; 4]) -> [Verdict; 4] {
        let first = Progress::after(None, answer(state, 0.0), at(0), minutes(1));
        after.map(|minute| {
            let progress =
                Progress::after(Some(&first), answer(state, 0.0), at(minute), minutes(1));
            let finding = ProgressRule::default().finding("7", &progress, job);
            finding.map_or(Pass, |it| it.verdict(level))
        })
    }

    #[test]
    fn each_state_and_level_has_the_times_of_the_manual() {
        let (plain, stuck, idle) = (Circumstances::default(), State::Stuck, State::Idle);
        let failed = Circumstances { follows_failed_step: true, ..plain };
        for (state, level, job, minutes, expected) in [
            (stuck, Cautious, plain, [4, 5, 29, 30], [Pass, Warn, Warn, Stop]),
            (stuck, Balanced, plain, [4, 5, 14, 15], [Pass, Warn, Warn, Stop]),
            (stuck, Aggressive, plain, [0, 4, 5, 6], [Pass, Pass, Stop, Stop]),
            (stuck, Notify, plain, [4, 5, 30, 999], [Pass, Warn, Warn, Warn]),
            (idle, Aggressive, plain, [60, 119, 120, 999], [Pass, Pass, Warn, Warn]),
            (idle, Aggressive, failed, [5, 29, 30, 999], [Pass, Pass, Warn, Warn]),
            (State::Blocked, Aggressive, failed, [5, 60, 120, 999], [Pass; 4]),
        ] {
            assert_eq!(verdicts(state, level, job, minutes), expected, "{state:?} at {level}");
        }
    }

    #[test]
    fn an_idle_job_that_holds_up_ranks_is_warned_sooner_and_stopped_only_where_a_time_is_set() {
        let verdict = |idle, (holds_up_ranks, follows_failed_step), minute| {
            let answer = Answer { holds_up_ranks, ..answer(State::Idle, 0.0) };
            let progress = Progress { answer, lasted: minutes(minute), ..Progress::default() };
            let job = Circumstances { follows_failed_step, ..Circumstances::default() };
            let rule = ProgressRule { idle, ..ProgressRule::default() };
            let finding = rule.finding("7", &progress, job);
            finding.map_or(Pass, |finding| finding.verdict(Aggressive))
        };
        let shipped = IdleTimes::default();
        let early = IdleTimes { warn: minutes(10), ..shipped };
        let strict = IdleTimes { stop_after_failed_step: Some(minutes(60)), ..shipped };
        let (holds_up_ranks, has_failed) = ((true, false), (false, true));
        for (idle, job, minutes, expected) in [
            (shipped, holds_up_ranks, [29, 30, 999], [Pass, Warn, Warn]),
            (early, holds_up_ranks, [9, 10, 999], [Pass, Warn, Warn]),
            (strict, holds_up_ranks, [29, 60, 999], [Pass, Warn, Warn]),
            (strict, has_failed, [29, 59, 60], [Pass, Warn, Stop]),
        ] {
            assert_eq!(minutes.map(|minute| verdict(idle, job, minute)), expected, "{idle:?}");
        }
        let asked_after = [shipped, early, strict].map(|idle| idle.failed_step_matters_after());
        assert_eq!(asked_after, [30, 10, 30].map(minutes));
    }

    #[test]
    fn words_that_change_while_the_state_lasts_do_not_start_the_clock_again() {
        let mut progress = None;
        for minute in 1..=5 {
            let detail = format!("It sleeps for {} more minutes.", 60 - minute);
            let answer = Answer { detail, ..answer(State::Idle, 60.0 * minute as f32) };
            progress = Some(Progress::after(progress.as_ref(), answer, at(minute), minutes(1)));
        }
        assert_eq!(progress.unwrap().lasted, minutes(5));
    }

    #[test]
    fn it_only_warns_until_the_config_says_stop_and_about_interactive_jobs_until_it_says_so() {
        let progress = Progress {
            answer: answer(State::Stuck, 0.0),
            lasted: minutes(60),
            ..Progress::default()
        };
        let held = |(stop, stop_interactive, is_interactive)| {
            let rule = ProgressRule { stop, stop_interactive, ..ProgressRule::default() };
            let job = Circumstances { is_interactive, ..Circumstances::default() };
            rule.finding("7", &progress, job).unwrap().held
        };
        let cases =
            [(false, true, false), (true, false, true), (true, true, true), (true, false, false)];
        assert_eq!(cases.map(held), [Some(Brake::OnlyWarns), Some(Brake::Interactive), None, None]);
    }

    #[test]
    fn other_detectors_only_warn_of_a_blocked_job_and_below_aggressive_of_a_working_one() {
        let held = |(state, level)| {
            let policy = JobPolicy { level, ..JobPolicy::default() };
            ProgressRule::default().restraint(state, &policy)
        };
        let (blocked, working) = (State::Blocked, State::Progressing);
        let cases = [
            (blocked, Aggressive),
            (working, Balanced),
            (working, Aggressive),
            (State::Unknown, Cautious),
        ];
        assert_eq!(cases.map(held), [Some(Brake::Blocked), Some(Brake::Progressing), None, None]);
    }

    #[test]
    fn the_clock_starts_again_after_another_state_or_work_between_two_ticks() {
        let (stuck, unknown) = (State::Stuck, State::Unknown);
        let ticks = [
            (stuck, 60.0),
            (stuck, 120.0),
            (unknown, 0.0),
            (stuck, 240.0),
            (stuck, 300.0),
            (stuck, 60.0),
        ];
        let mut progress = None;
        let lasted = (1..).zip(ticks).map(|(minute, (state, quiet_s))| {
            let next =
                Progress::after(progress.as_ref(), answer(state, quiet_s), at(minute), minutes(1));
            progress.insert(next).lasted.as_secs() / 60
        });
        assert_eq!(lasted.collect::<Vec<_>>(), [1, 2, 0, 1, 2, 1]);
    }
}
