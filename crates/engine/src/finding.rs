//! What a detector, or a static model, holds against a job.

use std::time::Duration;

use scull_cluster::{Level, Text, Thresholds, Verdict};
use scull_progress::{Answer, State};
use scull_series::SeriesKind;
use serde::{Deserialize, Serialize};

use crate::Brake;

/// The state that the probes found, and the waste that the GPUs showed. An owner is warned once of each.
pub type Topic = (Option<State>, Option<GpuWaste>);

/// What is wrong with a job's GPUs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuWaste {
    /// None is in use.
    Idle,
    /// Some are not, while others work.
    PartlyIdle,
    /// Some spin and none works. Where a probe sees no progress on the host either, the job is stuck.
    Spinning,
}

impl GpuWaste {
    /// What decisions call its detector.
    pub fn detector(self) -> &'static str {
        ["gpu-idle", "gpu-partly-idle", "gpu-hang"][self as usize]
    }

    /// To go before "for 5 min".
    pub fn words(self) -> &'static str {
        ["GPUs idle", "some GPUs idle", "GPUs spinning"][self as usize]
    }
}

/// How strong a finding is, and what that calls for at each level.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Strength {
    /// A model's.
    Chance {
        /// The chance that the job fails.
        p_failed: f32,
        /// What is held against the threshold: that chance, or 0 where a stop can't rest on it.
        stop_score: f32,
        /// Where each level stops.
        thresholds: Thresholds,
    },
    /// A rule's.
    Lasted {
        /// For how long what it looks for has lasted.
        time: Duration,
        /// When the owner is warned.
        warn_after: Option<Duration>,
        /// When each of [`Level::STOPPING`] stops the job.
        stop_after: [Option<Duration>; 3],
    },
}

impl Default for Strength {
    fn default() -> Strength {
        Strength::of_score(0.0, Thresholds::default())
    }
}

impl Strength {
    /// A chance on which a stop may rest.
    pub fn of_score(p_failed: f32, thresholds: Thresholds) -> Strength {
        Strength::Chance { p_failed, stop_score: p_failed, thresholds }
    }

    /// What it calls for at a level.
    pub fn verdict(self, level: Level) -> Verdict {
        match self {
            Strength::Chance { p_failed, stop_score, thresholds } => {
                match thresholds.verdict(level, stop_score) {
                    Verdict::Stop => Verdict::Stop,
                    _ => Thresholds::default().verdict(level, p_failed),
                }
            }
            Strength::Lasted { time, warn_after, .. } => {
                let has_lasted = |limit: Option<Duration>| limit.is_some_and(|limit| time >= limit);
                if has_lasted(self.stop_after(level)) {
                    Verdict::Stop
                } else if has_lasted(warn_after) && level != Level::Off {
                    Verdict::Warn
                } else {
                    Verdict::Pass
                }
            }
        }
    }

    /// A model's chance of failure.
    pub fn p_failed(self) -> Option<f32> {
        if let Strength::Chance { p_failed, .. } = self { Some(p_failed) } else { None }
    }

    /// The chance at which a level stops a job.
    pub fn threshold(self, level: Level) -> Option<f32> {
        if let Strength::Chance { thresholds, .. } = self { thresholds.of(level) } else { None }
    }

    /// For how long what a rule looks for has lasted.
    pub fn lasted_s(self) -> Option<i64> {
        if let Strength::Lasted { time, .. } = self { Some(time.as_secs() as i64) } else { None }
    }

    /// The time after which a rule stops a job at this level.
    pub fn stop_after(self, level: Level) -> Option<Duration> {
        let Strength::Lasted { stop_after, .. } = self else { return None };
        stop_after[Level::STOPPING.iter().position(|&stopping| stopping == level)?]
    }

    /// Whether this level stops any job for it.
    pub fn can_stop_at(self, level: Level) -> bool {
        self.threshold(level).is_some() || self.stop_after(level).is_some()
    }
}

/// What is held against a job.
#[derive(Debug, Clone, Default)]
pub struct Finding {
    /// The name of the detector or the model.
    pub detector: Text,
    /// How sure it is.
    pub strength: Strength,
    /// Whether a model's figure only ranks jobs, since it was not calibrated on this site's.
    pub is_uncalibrated: bool,
    /// Why it may only warn about this job, if so.
    pub held: Option<Brake>,
    /// Why, and on which nodes, in one plain sentence.
    pub reason: String,
    /// See [`Decision::inputs`](crate::Decision::inputs).
    pub inputs: Vec<(String, Vec<Option<f32>>)>,
    /// What those inputs measure, where they are a series.
    pub series: SeriesKind,
    /// What the probes saw, where it rests on that.
    pub progress: Option<Box<Answer>>,
    /// What its GPUs showed, where it rests on that.
    pub gpus: Option<GpuWaste>,
}

impl Finding {
    /// One with nothing but a score, for a replay.
    pub fn of_score(p_failed: f32, thresholds: Thresholds) -> Finding {
        Finding { strength: Strength::of_score(p_failed, thresholds), ..Finding::default() }
    }

    /// What it is about, where that is not a series.
    pub fn topic(&self) -> Topic {
        (self.progress.as_ref().map(|answer| answer.state), self.gpus)
    }

    /// What it calls for at a level.
    pub fn verdict(&self, level: Level) -> Verdict {
        self.strength.verdict(level)
    }
}
