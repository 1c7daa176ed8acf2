//! `scull inspect JOB --record`: the observations behind a job's notices, a piece at a time.

use anyhow::{Context, Result};
use scull_cluster::JobId;
use scull_store::ActId;
use serde::{Deserialize, Serialize};

use super::session::{Output, Session};

/// So many of the largest recordings still make a file that can be replayed.
const MOST_RECORDINGS: usize = 16;

/// A recording that the store has.
#[derive(Serialize, Deserialize)]
pub struct Kept {
    /// The number of the decision that it is behind.
    pub decision: i64,
    pub pieces: u32,
}

impl Session<'_> {
    /// Those that the caller may see, the earliest first. Of an array, they are the latest task's.
    pub(super) fn kept_recordings(&self, id: &JobId) -> Result<Vec<Kept>> {
        let mut all = self.store.recordings_under(id)?;
        all.retain(|(_, decision, _)| self.caller.may_know_of(decision));
        let latest = all.last().and_then(|(_, decision, _)| decision.job.clone());
        all.retain(|(_, decision, _)| {
            decision.job.as_ref().map(|run| &run.id) == latest.as_ref().map(|run| &run.id)
        });
        let latest = all.split_off(all.len().saturating_sub(MOST_RECORDINGS));
        Ok(latest.into_iter().map(|(id, _, pieces)| Kept { decision: id.0, pieces }).collect())
    }

    pub(super) fn recordings(&self, id: &JobId) -> Result<Output> {
        Ok((serde_json::to_value(self.kept_recordings(id)?)?, String::new()))
    }

    /// Another user's recording is answered like one that doesn't exist.
    pub(super) fn recording_piece(&self, decision: i64, piece: u32) -> Result<Output> {
        let found = self.store.recording_piece(ActId(decision), piece)?;
        let found = found.filter(|(decision, _)| self.caller.may_know_of(decision));
        let (_, text) = found.context("you have no such recording")?;
        Ok((serde_json::Value::Null, text))
    }
}
