//! `scull checkpoint done`.

use anyhow::{Context as _, Result};
use scull_cluster::span;

use super::session::{Output, Session};
use crate::context::now;

impl Session<'_> {
    pub(super) fn checkpoint_done(&self, spelling: &str, ago_s: u16) -> Result<Output> {
        let (id, owner) = self.present_job(spelling)?;
        let job = self.config.slurm_client().allocation_of(&id)?.filter(|it| it.is_running());
        let run = job.with_context(|| format!("job {id} is not running"))?.leader().run();
        let written =
            self.store.put_written(&run, &owner, (now() - i64::from(ago_s)).max(run.start))?;
        let took = written
            .asked_at
            .map(|_| format!(", {} after scull asked", span(written.took_s() as f64)));
        let text = format!("Noted: job {id} wrote a checkpoint{}.", took.unwrap_or_default());
        Ok((serde_json::to_value(&written)?, text))
    }
}
