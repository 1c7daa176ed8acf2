//! What a model is trained on.

use anyhow::{Result, ensure};
use scull_cluster::{Inventory, Job, Unit};

/// A cluster's history and nodes.
#[derive(Debug, Clone, Copy)]
pub struct Site<'a> {
    /// Finished jobs, in order of submission, without scull's own stops.
    pub jobs: &'a [Job],
    /// May be empty.
    pub inventory: &'a Inventory,
}

impl Site<'_> {
    /// Fails if no job says what it held in this unit.
    pub(crate) fn ensure_has(&self, unit: Unit) -> Result<()> {
        let has = |job: &Job| match unit {
            Unit::Cpu => true,
            Unit::Gpu => job.resources.gpus > 0,
            Unit::Billing => job.resources.billing.is_some(),
        };
        ensure!(
            self.jobs.is_empty() || self.jobs.iter().any(has),
            "hours.unit asks for {}, and no job has any on record; import again with sacct's AllocTRES column",
            unit.label()
        );
        Ok(())
    }
}
