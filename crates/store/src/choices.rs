//! The levels that owners chose for running jobs. Slurm doesn't show them, so they must outlast
//! a restart here.

use std::collections::HashSet;

use anyhow::Result;
use rusqlite::params;
use scull_policy::{
    instructions::{Choice, ChoiceKey, Choices},
    job::Timestamp,
    job_id::RawJobId,
};

use crate::Store;

impl Store {
    /// Remembers a choice, in place of an earlier one.
    pub fn put_choice(&self, key: ChoiceKey, choice: &Choice) -> Result<()> {
        let step = key.step.map_or(-1, i64::from);
        self.connection
            .prepare_cached("INSERT OR REPLACE INTO choices VALUES (?, ?, ?, ?, ?, ?, ?)")?
            .execute(params![
                key.job.0,
                step,
                key.uid,
                choice.at,
                choice.level,
                choice.step_only,
                choice.checkpoint
            ])?;
        Ok(())
    }

    /// Every remembered choice.
    pub fn choices(&self) -> Result<Choices> {
        let mut select = self.connection.prepare_cached("SELECT * FROM choices")?;
        let rows = select.query_map([], |row| {
            let key = ChoiceKey {
                job: RawJobId(row.get(0)?),
                step: row.get::<_, i64>(1)?.try_into().ok(),
                uid: row.get(2)?,
            };
            Ok((
                key,
                Choice {
                    at: row.get(3)?,
                    level: row.get(4)?,
                    step_only: row.get(5)?,
                    checkpoint: row.get(6)?,
                },
            ))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Forgets the choices made before `time` for jobs that are no longer `active`.
    pub fn forget_choices(&self, active: &HashSet<RawJobId>, time: Timestamp) -> Result<()> {
        self.connection.execute(
            "DELETE FROM choices WHERE at < ? AND raw_job_id NOT IN (SELECT value FROM json_each(?))",
            params![time, serde_json::to_string(active)?],
        )?;
        Ok(())
    }
}
