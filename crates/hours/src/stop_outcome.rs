//! What followed a decision to stop: the ending of a job that ran on, or its rerun.

use scull_cluster::{Ending, Job, Meter, Outcome, Timestamp};
use scull_engine::{Decision, OverBudget, Scope};

use crate::{
    Crossing, Tally,
    sparing::{Trial, is_over_budget},
};

/// A decision, and what is known of its outcome.
#[derive(Debug, Clone)]
pub struct StopOutcome {
    /// The decision.
    pub decision: Decision,
    /// For a job that was spared or in shadow mode, how it ended: one for each task or component.
    pub ended_runs: Vec<EndedRun>,
    /// For a job that was stopped, the next run of the same work, if that has ended by itself.
    pub rerun: Option<EndedRun>,
}

/// A job that ran on to its own end.
#[derive(Debug, Clone)]
pub struct EndedRun {
    /// Its record.
    pub job: Job,
    /// What its ending means.
    pub ending: Ending,
}

impl EndedRun {
    /// Where in its run the stop would have come.
    pub fn crossing(&self, stop: &Decision) -> Crossing {
        let score = stop.p_failed.unwrap_or_default();
        Crossing::of(&self.job, stop.outcome_at, stop.step, score, stop.scope == Scope::Job)
    }

    /// What the stop would have come to.
    pub fn tally(&self, decision: &Decision, unit: impl Meter) -> Tally {
        let chance = self.crossing(decision).chance(&self.job, unit);
        Tally::of_stop(self.ending, self.job.hours(unit), &chance)
    }
}

/// The levels that the spared jobs show to overrun their budgets. `good_jobs_since` counts the site's.
pub fn levels_over_budget<E>(
    mut spared: Vec<StopOutcome>,
    unit: impl Meter,
    good_jobs_since: impl Fn(Timestamp) -> Result<u64, E>,
) -> Result<Vec<OverBudget>, E> {
    let level_of = |StopOutcome { decision, .. }: &StopOutcome| OverBudget {
        model: decision.model.clone(),
        moment: decision.moment,
        level: decision.level,
    };
    spared.sort_by_cached_key(level_of);
    let mut over = Vec::new();
    for alike in spared.chunk_by(|a, b| level_of(a) == level_of(b)) {
        let trials: Vec<_> = alike.iter().filter_map(|outcome| outcome.trial(unit)).collect();
        let first = &alike[0].decision;
        if is_over_budget(&trials, first.level.budget(), good_jobs_since(first.at)?) {
            over.push(level_of(&alike[0]));
        }
    }
    Ok(over)
}

impl StopOutcome {
    /// Its part in the estimate. A spared job has none until it ends, nor has a stop made while no
    /// job could be spared.
    pub fn trial(&self, unit: impl Meter) -> Option<Trial<'_>> {
        let decision = &self.decision;
        let outcome = match decision.outcome {
            Outcome::Spared if !self.ended_runs.is_empty() => {
                Some(self.ended_runs.iter().map(|ended| ended.tally(decision, unit)).sum())
            }
            _ if decision.stopped() => None,
            _ => return None,
        };
        let chance = decision.spare_chance.filter(|&chance| chance > 0.0)?.into();
        Some(Trial { user: &decision.user, chance, most: decision.most_hours(unit), outcome })
    }

    /// The hours that a rerun burned before it failed as well, up to what the stop could have saved.
    pub fn burned_again(&self, unit: impl Meter) -> f64 {
        let failed = self.rerun.as_ref().filter(|rerun| rerun.ending.is_failure());
        failed.map_or(0.0, |rerun| rerun.job.hours(unit).min(self.decision.most_hours(unit)[0]))
    }
}
