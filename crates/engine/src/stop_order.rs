//! What a stop ends, and how.

use scull_cluster::{Allocation, Change, Run};

use crate::{Action, Decision, Moment, Scope, notice};

/// One stop, or one requeue.
#[derive(Debug, Clone, PartialEq)]
pub struct StopOrder {
    /// The one run that it may hit.
    pub run: Run,
    /// The step that must still be running, if the stop is to be made at all.
    pub step: Option<u32>,
    /// `CancelStep` ends that step and leaves the job.
    pub action: Action,
    /// For a requeue, the node to keep the job off if it can do without it.
    pub suspect_node: Option<String>,
    /// Why, for the helpdesk.
    pub note: String,
}

impl StopOrder {
    /// What a decision calls for. `None` at submit, where there is no job.
    pub fn of(decision: &Decision) -> Option<StopOrder> {
        let (step, action) = match (decision.scope, decision.action) {
            (Scope::Step, _) => (decision.step, Action::CancelStep),
            // A running step that has just ended is no reason to cancel its job.
            (Scope::Job, action) => (
                decision.step.filter(|_| decision.moment == Moment::Tick),
                if action == Action::CancelStep { Action::CancelJob } else { action },
            ),
        };
        let stuck = decision.progress.as_ref().filter(|_| decision.restarts());
        let suspect_node = stuck.and_then(|it| it.answer.suspect_node()).map(Into::into);
        Some(StopOrder {
            run: decision.job.clone()?,
            step,
            action,
            suspect_node,
            note: notice::for_helpdesk(decision),
        })
    }

    /// Whether what it is meant to end still runs in this allocation.
    pub fn still_runs(&self, allocation: &Allocation) -> bool {
        allocation.is_run(&self.run)
            && match self.step.filter(|_| self.action == Action::CancelStep) {
                Some(number) => allocation.step(&self.run.id, number).is_some(),
                None => !allocation.leader().completing,
            }
    }

    /// What to ask of Slurm, given the job as it stands. `None` if there is nothing to end.
    pub fn change(&self, allocation: &Allocation) -> Option<Change> {
        let step = self.step.map(|number| allocation.step(&self.run.id, number));
        if !self.still_runs(allocation) || step == Some(None) {
            return None;
        }
        let job = self.run.id.clone();
        match self.action {
            Action::Notify => None,
            Action::CancelStep => Some(Change::CancelStep(step??.ids())),
            Action::CancelJob => Some(Change::CancelJob(job)),
            Action::Requeue => Some(Change::Requeue { job, hold: false }),
            Action::Hold => Some(Change::Requeue { job, hold: true }),
        }
    }
}
