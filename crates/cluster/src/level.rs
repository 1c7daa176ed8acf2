//! The levels that users choose, their budgets, and the verdict that a score gets at each.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// How readily scull may stop a job, from never to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Never scored.
    Off,
    /// Told when failure is likelier than not; never stopped.
    Notify,
    /// At most 1 hour denied for 10 saved.
    Cautious,
    /// At most 1 hour denied for 2 saved.
    Balanced,
    /// At most 1 hour denied for 1 saved.
    Aggressive,
}

/// What a level may cost.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Budget {
    /// Hours denied for each hour saved.
    pub denied_per_saved: f64,
    /// The share of good jobs that may be stopped.
    pub good_jobs_stopped: f64,
}

impl Level {
    /// Every level, mildest first.
    pub const ALL: [Level; 5] =
        [Level::Off, Level::Notify, Level::Cautious, Level::Balanced, Level::Aggressive];
    /// The levels that can stop a job.
    pub const STOPPING: [Level; 3] = [Level::Cautious, Level::Balanced, Level::Aggressive];

    /// Its name in `--scull=`, the config and the output.
    pub fn name(self) -> &'static str {
        match self {
            Level::Off => "off",
            Level::Notify => "notify",
            Level::Cautious => "cautious",
            Level::Balanced => "balanced",
            Level::Aggressive => "aggressive",
        }
    }

    /// Its budget; nothing at all for a level that never stops.
    pub fn budget(self) -> Budget {
        let (denied_per_saved, good_jobs_stopped) = match self {
            Level::Off | Level::Notify => (0.0, 0.0),
            Level::Cautious => (0.1, 0.001),
            Level::Balanced => (0.5, 0.01),
            Level::Aggressive => (1.0, 0.05),
        };
        Budget { denied_per_saved, good_jobs_stopped }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Level {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Level> {
        Level::ALL.into_iter().find(|level| name.eq_ignore_ascii_case(level.name())).ok_or_else(
            || {
                anyhow::anyhow!(
                    "{name:?} is not a level; choose from {}",
                    Level::ALL.map(Level::name).join(", ")
                )
            },
        )
    }
}

/// Failure is likelier than not above this score.
pub const NOTIFY_ABOVE: f32 = 0.5;

/// The P(failed) at which each level stops a job. A level with none only notifies.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Thresholds {
    pub cautious: Option<f32>,
    pub balanced: Option<f32>,
    pub aggressive: Option<f32>,
}

/// What scull does about one score.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Verdict {
    Pass,
    Warn,
    Stop,
}

impl Thresholds {
    /// The same for every level.
    pub fn all(threshold: f32) -> Thresholds {
        let at = Some(threshold);
        Thresholds { cautious: at, balanced: at, aggressive: at }
    }

    /// The threshold of one level.
    pub fn of(&self, level: Level) -> Option<f32> {
        match level {
            Level::Off | Level::Notify => None,
            Level::Cautious => self.cautious,
            Level::Balanced => self.balanced,
            Level::Aggressive => self.aggressive,
        }
    }

    /// These thresholds, with `fallback`'s for the levels that have none.
    pub fn or(self, fallback: Thresholds) -> Thresholds {
        Thresholds {
            cautious: self.cautious.or(fallback.cautious),
            balanced: self.balanced.or(fallback.balanced),
            aggressive: self.aggressive.or(fallback.aggressive),
        }
    }

    /// Whether a score stops a job at any level.
    pub fn is_reached_by(&self, score: f32) -> bool {
        Level::STOPPING.into_iter().any(|level| self.verdict(level, score) == Verdict::Stop)
    }

    /// The verdict on a job of this level. A score that is not a number passes.
    pub fn verdict(&self, level: Level, p_failed: f32) -> Verdict {
        if self.of(level).is_some_and(|threshold| p_failed >= threshold) {
            Verdict::Stop
        } else if level != Level::Off && p_failed > NOTIFY_ABOVE {
            Verdict::Warn
        } else {
            Verdict::Pass
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_level_with_a_threshold_stops() {
        let thresholds = Thresholds { cautious: None, balanced: Some(0.9), aggressive: Some(0.7) };
        let verdicts = |p| Level::ALL.map(|level| thresholds.verdict(level, p));
        use Verdict::*;
        assert_eq!(verdicts(0.8), [Pass, Warn, Warn, Warn, Stop]);
        assert_eq!(verdicts(1.0), [Pass, Warn, Warn, Stop, Stop]);
        assert_eq!(verdicts(0.5), [Pass; 5]);
        assert_eq!(verdicts(f32::NAN), [Pass; 5]);
    }
}
