//! A job's hours count once, however many of its steps are stopped, and however often it would have
//! been stopped in shadow mode.

use std::collections::HashSet;

use scull_cluster::{JobId, Outcome, Run};
use scull_engine::Scope;
use scull_hours::{EndedRun, StopOutcome};

/// The runs whose hours are in the report already.
#[derive(Default)]
pub(crate) struct Counted(HashSet<Run>);

/// Which hours a stop adds.
pub(crate) enum Count<'a> {
    /// None: they were counted at an earlier stop.
    Repeat,
    /// Those of a job whose ending isn't known.
    Unknown,
    /// Those of these jobs, which ran on.
    Known(Vec<&'a EndedRun>),
}

impl Counted {
    /// `None` for a stop in shadow mode that could not have come after the earlier one.
    pub fn stop<'a>(&mut self, entry: &'a StopOutcome) -> Option<Count<'a>> {
        let StopOutcome { decision, ended_runs, .. } = entry;
        let whole = |id: &JobId, start| Run { id: id.whole().into(), start };
        let run_of =
            |ended: &EndedRun| whole(&ended.job.id, ended.job.start.unwrap_or(ended.job.end));
        let own = decision.job.as_ref().map(|run| whole(&run.id, run.start));
        if own.as_ref().is_some_and(|run| self.0.contains(run)) {
            return (decision.outcome != Outcome::Shadow).then_some(Count::Repeat);
        }
        let fresh: Vec<_> =
            ended_runs.iter().filter(|ended| !self.0.contains(&run_of(ended))).collect();
        // A step stopped alone leaves the job's later hours for another stop to save.
        if decision.scope == Scope::Job || fresh.is_empty() {
            self.0.extend(own);
            self.0.extend(fresh.iter().map(|ended| run_of(ended)));
        }
        Some(if fresh.is_empty() { Count::Unknown } else { Count::Known(fresh) })
    }
}
