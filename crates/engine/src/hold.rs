//! Holding the queued jobs that are like some which have just failed in a row. It needs no model.

mod failures;
mod live;
mod replay;
mod streaks;

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

pub use self::{failures::*, live::*, replay::*, streaks::*};
use scull_cluster::{Level, Timestamp};

/// The first trial comes after the jobs' time limit, which is what it may cost, but within these.
const FIRST_WAIT_S: [i64; 2] = [15 * 60, 12 * 3600];
/// Each further failure doubles the wait, so many times at most.
const MOST_DOUBLINGS: u32 = 2;

/// The config's `[hold]`.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HoldRule {
    /// Whether it may hold jobs. If not, it only tells their owners.
    pub enabled: bool,
    /// How many like jobs must fail in a row.
    pub failures: Failures,
    /// The time from a failure to the next trial, in place of one that suits the jobs.
    #[serde(with = "humantime_serde")]
    pub trial_after: Option<Duration>,
}

/// For each level, the fewest that keep its budget on the first four fifths of Mira's trace.
#[derive(Debug, Clone, Copy, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Failures {
    #[default(4)]
    pub cautious: u32,
    #[default(3)]
    pub balanced: u32,
    #[default(2)]
    pub aggressive: u32,
}

impl HoldRule {
    /// One failure is no repeat.
    pub fn validate(&self) -> Result<()> {
        ensure!(self.fewest_failures() >= 2, "each of hold.failures must be at least 2");
        Ok(())
    }

    /// Those that a level waits for. At `notify`, the owner is told when `balanced` would hold.
    pub fn failures_at(&self, level: Level) -> u32 {
        match level {
            Level::Cautious => self.failures.cautious,
            Level::Aggressive => self.failures.aggressive,
            _ => self.failures.balanced,
        }
    }

    /// Those that the boldest level waits for.
    pub fn fewest_failures(&self) -> u32 {
        Level::STOPPING.into_iter().map(|it| self.failures_at(it)).fold(u32::MAX, u32::min)
    }

    fn trial_after_s(&self, level: Level, failures: u32, time_limit_s: Option<i64>) -> i64 {
        let first_s = time_limit_s.unwrap_or(i64::MAX).clamp(FIRST_WAIT_S[0], FIRST_WAIT_S[1]);
        let doublings = failures.saturating_sub(self.failures_at(level)).min(MOST_DOUBLINGS);
        self.trial_after.map_or(first_s << doublings, |it| it.as_secs().min(u32::MAX.into()) as i64)
    }
}

/// Which jobs a hold covers, and when it next lets one through.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Cover {
    /// A job that was submitted later may hold a fix.
    pub queued_by: Timestamp,
    /// When a trial is due, unless one is under way.
    pub next_trial: Timestamp,
    /// How long after the last failure that is.
    pub wait_s: i64,
}

impl Cover {
    /// What it becomes once a like job has failed, the last of so many.
    fn after(
        before: Option<Cover>,
        failed: &Ended,
        failures: u32,
        (rule, level): (&HoldRule, Level),
    ) -> Cover {
        let still = before.map(|it| it.queued_by).filter(|&time| failed.submit <= time);
        let wait_s = rule.trial_after_s(level, failures, failed.time_limit_s);
        Cover { queued_by: still.unwrap_or(failed.end), next_trial: failed.end + wait_s, wait_s }
    }
}

#[cfg(test)]
mod tests;
