//! Finds what followed each decision to stop.

use std::collections::HashSet;

use anyhow::Result;
use rusqlite::params;
use scull_cluster::{Accounting, Job, Outcome, Verdict};
use scull_engine::{Decision, SUBMIT_DELAY_S};
use scull_hours::{EndedRun, StopOutcome};

use crate::Store;

/// Work of the same name that comes later than this is new work.
const RERUN_WITHIN_S: i64 = 7 * 86_400;

impl Store {
    /// These decisions, in order, each with its outcome. A rerun belongs to one stop.
    pub fn stop_outcomes(
        &self,
        decisions: Vec<Decision>,
        accounting: Accounting,
    ) -> Result<Vec<StopOutcome>> {
        let ended = |job| self.ended(job, accounting);
        let mut claimed = HashSet::new();
        let follow = |decision: Decision| {
            let ran_on = decision.verdict == Verdict::Stop
                && matches!(decision.outcome, Outcome::Shadow | Outcome::Spared);
            let ended_runs = if ran_on { self.ran_on(&decision)? } else { Vec::new() };
            let reruns = if decision.stopped() { self.reruns(&decision)? } else { Vec::new() };
            let rerun = reruns.into_iter().find(|job| claimed.insert((job.id.clone(), job.start)));
            Ok(StopOutcome {
                ended_runs: ended_runs.into_iter().map(ended).collect::<Result<_>>()?,
                rerun: rerun.map(ended).transpose()?,
                decision,
            })
        };
        decisions.into_iter().map(follow).collect()
    }

    /// Adds how the job ended to each decision that did not stop it, which a warning otherwise lacks.
    pub fn follow_warnings(
        &self,
        entries: &mut [StopOutcome],
        accounting: Accounting,
    ) -> Result<()> {
        for entry in
            entries.iter_mut().filter(|it| it.ended_runs.is_empty() && !it.decision.stopped())
        {
            let jobs = self.ran_on(&entry.decision)?.into_iter();
            entry.ended_runs =
                jobs.map(|job| self.ended(job, accounting)).collect::<Result<_>>()?;
        }
        Ok(())
    }

    fn ended(&self, job: Job, accounting: Accounting) -> Result<EndedRun> {
        Ok(EndedRun { ending: self.ending_of(&job, accounting)?, job })
    }

    /// The finished jobs that a decision was about. No job has an id at submit, so those are found
    /// by their owner, name and time.
    pub(crate) fn ran_on(&self, decision: &Decision) -> Result<Vec<Job>> {
        let Some(run) = &decision.job else {
            let mut jobs =
                self.same_work(decision, decision.at - 1, decision.at + SUBMIT_DELAY_S)?;
            let first = jobs.first().map(|job| job.id.submission().to_owned());
            jobs.retain(|job| Some(job.id.submission()) == first.as_deref());
            return Ok(jobs);
        };
        self.ended_run(run)
    }

    fn reruns(&self, decision: &Decision) -> Result<Vec<Job>> {
        self.same_work(decision, decision.outcome_at, decision.outcome_at + RERUN_WITHIN_S)
    }

    fn same_work(&self, decision: &Decision, from: i64, to: i64) -> Result<Vec<Job>> {
        let query = "SELECT * FROM history WHERE user = ? AND name = ? AND submit BETWEEN ? AND ? AND start IS NOT NULL
                     ORDER BY submit, arrival LIMIT 1000";
        self.select_jobs(query, params![decision.user, decision.name, from, to])
    }
}
