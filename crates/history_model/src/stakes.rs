//! Whether the hours at stake justify a warning or a stop, whatever the chance of failure.

use scull_cluster::Unit;
use serde::{Deserialize, Serialize};

use super::feature_inputs::FeatureInputs;

/// From this chance up, a failure that may be short is stopped like any other.
const NEARLY_CERTAIN: f32 = 0.9;
/// Short of that, a stop must be expected to save this many times what it denies.
const MARGIN: f32 = 2.0;

/// What the site counts as worth acting on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stakes {
    /// A job that is expected to fail sooner than this is left to fail.
    pub shortest_failure_s: u64,
    /// A job that costs nothing in this unit is left alone.
    pub unit: Unit,
}

/// What one job has at stake.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stake {
    pub is_worth_warning: bool,
    /// In a replay, false where the engine would not stop the job however sure the model was.
    pub may_stop: bool,
    /// The share of its time limit that it would use if it failed.
    wasted_share: f32,
}

impl Stakes {
    pub fn of(self, evidence: &FeatureInputs<'_>) -> Stake {
        let limit = evidence.subject.time_limit_s.map(|limit| limit as f32);
        let spans = evidence.relatives.failure_span_s().into_iter().chain(limit);
        let span = spans.fold(f32::INFINITY, f32::min);
        let is_free = self.unit == Unit::Gpu && evidence.subject.resources.gpus == 0;
        Stake {
            may_stop: true,
            is_worth_warning: !is_free && span >= self.shortest_failure_s as f32,
            wasted_share: limit.map_or(f32::INFINITY, |limit| span / limit),
        }
    }
}

impl Stake {
    /// A right stop saves only the time until the failure, and a wrong one denies the whole run.
    pub fn is_worth_stopping(self, p_failed: f32) -> bool {
        let pays = p_failed * self.wasted_share >= MARGIN * (1.0 - p_failed);
        self.may_stop && self.is_worth_warning && (p_failed >= NEARLY_CERTAIN || pays)
    }
}
