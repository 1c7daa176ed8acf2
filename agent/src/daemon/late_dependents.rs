//! Asks the engine about a submission that would wait for a job whose work scull has cut short.

use std::{thread, time::Duration};

use anyhow::Result;
use log::info;
use scull_cluster::RawJobId;
use scull_protocol::Submission;

use super::{agent::lock, recorder::Occasion, verdicts::Verdicts};
use crate::context::now;

/// sbatch submits its job only once it has its answer, and slurmctld may be slow to take it.
const LOOKS_AFTER: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(3)];

/// What becomes of such a submission.
pub enum LateDependent<'a> {
    /// The words for whoever submits it.
    Refused(String),
    /// Its conditions.
    ToHold(&'a str),
}

impl Verdicts {
    /// `None` for any other submission.
    pub fn late_dependent<'a>(
        &self,
        submission: &'a Submission,
    ) -> Result<Option<LateDependent<'a>>> {
        let Some(conditions) = submission.dependency.as_deref() else { return Ok(None) };
        let awaited = self
            .decider
            .with_engine(|engine| engine.cut_short_among(conditions))
            .unwrap_or_default();
        for (job, owner) in &awaited {
            let found = self.decider.agent.slurm.allocation_of(job)?;
            let is_running = found.is_some_and(|job| !job.leader().completing);
            let instructions = lock(&self.reader).instructions(Some(owner), now())?;
            let asked = (conditions, submission.submitter.map(RawJobId));
            let refusal = self.decider.with_engine(|engine| {
                engine.refusal_of_dependent(&instructions, asked, (job, is_running))
            });
            if let Some(message) = refusal.flatten() {
                info!("refused a submission that would wait for job {job} to succeed");
                return Ok(Some(LateDependent::Refused(message)));
            }
        }
        Ok((!awaited.is_empty()).then_some(LateDependent::ToHold(conditions)))
    }

    /// To be called once the plugin has its answer.
    pub fn hold_new_dependent(&self, conditions: &str) -> Result<()> {
        LOOKS_AFTER.into_iter().try_for_each(|wait| {
            thread::sleep(wait);
            self.decider.run(Occasion::default(), |engine, seen, _| {
                Ok(engine.hold_new_dependent(seen, conditions))
            })
        })
    }
}
