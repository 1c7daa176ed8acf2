//! What a replay's figures add up to.

use std::collections::BTreeMap;

use scull_cluster::Level;
use scull_hours::tuning::FEWEST_FAILURES;
use serde::Serialize;

use super::level_replay::LevelReplay;

/// A net saving below this share of all hours is not worth any user's trust.
const WORTHWHILE_SHARE: f64 = 0.001;

/// Whether to enforce.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case", tag = "advice", content = "detail")]
pub enum Recommendation {
    /// This level kept its budget and saved the most, net of what it denied.
    Enforce(Level),
    /// This level did well, on so few stops that it may have been luck.
    TooFewStops(Level),
    /// This level kept its budget, but saved next to nothing.
    TooLittleSaved(Level),
    /// This level did well, but with the test period learned too it gets no threshold.
    NoLongerHolds(Level),
    /// Every level that stopped jobs in the test period overran its budget.
    OverBudget,
    /// No level stopped a job.
    NothingToStop,
    /// No model was fitted, for this reason.
    CannotLearn(String),
}

impl Recommendation {
    pub(crate) fn of(levels: &BTreeMap<Level, LevelReplay>, delivered_hours: f64) -> Self {
        let net = |result: &LevelReplay| result.hours.tally.saved - result.hours.tally.denied;
        let acting = || levels.iter().filter(|(_, result)| result.hours.tally.stops() > 0);
        let holds = |result: &LevelReplay| result.threshold_today.is_some();
        // Reversed, so that the mildest of equally good levels wins.
        let kept = acting().rev().filter(|(_, result)| result.kept_budget);
        match kept.max_by(|(_, a), (_, b)| holds(a).cmp(&holds(b)).then(net(a).total_cmp(&net(b))))
        {
            Some((&level, best)) if net(best) >= WORTHWHILE_SHARE * delivered_hours => {
                match (holds(best), best.hours.tally.failed_jobs) {
                    (false, _) => Self::NoLongerHolds(level),
                    (true, FEWEST_FAILURES..) => Self::Enforce(level),
                    (true, _) => Self::TooFewStops(level),
                }
            }
            Some((&level, _)) => Self::TooLittleSaved(level),
            None if acting().next().is_some() => Self::OverBudget,
            None => Self::NothingToStop,
        }
    }
}
