//! The part of `scull explain` on what a finished job used.

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::{Job, JobId, Run};
use scull_usage::{AccountedMemory, Review};

use super::session::Session;

/// Of an array or a job that was requeued, the runs that ended last.
const MOST_RUNS: usize = 3;

impl Session<'_> {
    pub(super) fn reviews(&self, id: &JobId) -> Result<Vec<Review>> {
        let runs = self.store.runs_under(id.whole())?.into_iter();
        let own = runs.filter(|job| job.start.is_some() && self.caller.may_see(&job.user));
        let mut latest = own.k_largest_by_key(MOST_RUNS, |job| job.end).collect_vec();
        latest.reverse();
        let review = |job: Job| {
            let usage = self
                .store
                .use_of(&Run { id: job.id.clone(), start: job.start.unwrap_or_default() })?;
            // An imported history may be another cluster's, whose ids mean other jobs here.
            let asks_slurm = self.store.synced_until()?.is_some();
            let accounted =
                asks_slurm.then(|| self.config.slurm_client().memory_of(&job.id).ok()).flatten();
            let [asked, peak] = accounted.unwrap_or_default();
            Ok(Review::of(
                &self.store.with_steps(job)?,
                usage.as_ref(),
                AccountedMemory { asked, peak },
            ))
        };
        latest.into_iter().map(review).collect()
    }
}
