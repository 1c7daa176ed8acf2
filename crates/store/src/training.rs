//! The history as models learn from it.

use std::collections::HashMap;

use anyhow::Result;
use scull_cluster::{Job, State, Timestamp};

use crate::{StepUsage, Store};

impl Store {
    /// The history, with each spared job standing for the stopped ones beside it, and each job
    /// that an admin has labelled ending as they say, even one that scull stopped.
    pub fn training_history(&self, usage: StepUsage) -> Result<Vec<Job>> {
        let mut stand_ins = HashMap::new();
        for decision in self.spared_since(Timestamp::MIN)? {
            let stands_for =
                decision.spare_chance.map_or(0, |chance| (1.0 / chance - 1.0).round() as u32);
            stand_ins.extend(
                self.ran_on(&decision)?.into_iter().map(|job| ((job.id, job.start), stands_for)),
            );
        }
        let mut jobs = self.history_with(usage)?;
        for (was_right, state) in [(true, State::Failed), (false, State::Completed)] {
            let query = "SELECT jobs.* FROM jobs JOIN opinions ON id = job_id AND jobs.start = opinions.start
                         WHERE by_admin AND was_right = ?";
            let labelled = self
                .select_jobs(query, [was_right])?
                .into_iter()
                .map(|job| ((job.id.clone(), job.start), Job { state, ..job }));
            let labelled: HashMap<_, _> = labelled.collect();
            if !labelled.is_empty() {
                jobs.retain(|job| !labelled.contains_key(&(job.id.clone(), job.start)));
                jobs.extend(labelled.into_values());
                jobs.sort_by(|a, b| (a.submit, &a.id).cmp(&(b.submit, &b.id)));
            }
        }
        for job in jobs.iter_mut().filter(|_| !stand_ins.is_empty()) {
            job.stands_for = stand_ins.get(&(job.id.clone(), job.start)).copied().unwrap_or(0);
        }
        Ok(jobs)
    }
}
