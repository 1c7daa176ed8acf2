//! What jobs' endings mean, going by their power where that was kept.

use anyhow::Result;
use scull_cluster::{Accounting, Ending, Job, State};
use scull_series::{Label, WatchedJob};

use crate::{Store, jobs::job_of};

impl Store {
    /// As [`Job::ending`], except that a hang or a long idle tail makes it a stall.
    pub fn ending_of(&self, job: &Job, accounting: Accounting) -> Result<Ending> {
        let power = self.step_power(&job.id, job.start.unwrap_or(job.end), job.end)?;
        Ok(WatchedJob::new(job.clone(), power, self.label_by_probes(job)?, accounting)?.ending)
    }

    /// A job that stayed in a hang until it was cancelled or timed out is a failure.
    pub(crate) fn label_by_probes(&self, job: &Job) -> Result<Option<Label>> {
        let is_one =
            matches!(job.state, State::Timeout | State::Cancelled) && self.ended_in_hang(job)?;
        Ok(is_one.then(|| Label { ending: Ending::Stalled, cause: "hang".into() }))
    }

    /// Visits each job of the history that ran, and holds none in memory.
    pub fn each_ending(
        &self,
        accounting: Accounting,
        mut visit: impl FnMut(&Job, Ending),
    ) -> Result<()> {
        let query = "SELECT * FROM history WHERE start IS NOT NULL";
        for job in self.connection.prepare(query)?.query_map([], job_of)? {
            let mut job = job?;
            let may_have_stalled = matches!(job.state, State::Timeout | State::Cancelled);
            let ending = if may_have_stalled {
                self.add_steps(&mut job)?;
                self.ending_of(&job, accounting)?
            } else {
                job.ending(accounting)
            };
            visit(&job, ending);
        }
        Ok(())
    }
}
