//! The levels that owners chose for running jobs. Slurm doesn't show them, so they must outlast
//! a restart here.

use std::collections::HashSet;

use anyhow::Result;
use rusqlite::params;
use scull_cluster::{RawJobId, Timestamp};
use scull_engine::{Choice, ChoiceKey, Choices};

use crate::Store;

impl Store {
    /// Remembers a choice, in place of an earlier one.
    pub fn put_choice(&self, key: ChoiceKey, choice: &Choice) -> Result<()> {
        let (step, Choice { at, level, step_only, checkpoint, requeue, script_ignores_signal }) =
            (key.step.map_or(-1, i64::from), choice);
        let values = params![
            key.job.0,
            step,
            key.uid,
            at,
            level,
            step_only,
            checkpoint,
            requeue,
            script_ignores_signal
        ];
        self.write("INSERT OR REPLACE INTO choices VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
    }

    /// Those about one job and its steps, or about every job.
    pub fn choices(&self, job: Option<RawJobId>) -> Result<Choices> {
        let range = job.map_or([0, u32::MAX], |job| [job.0; 2]);
        self.rows("SELECT * FROM choices WHERE raw_job_id BETWEEN ? AND ?", range, |row| {
            let (job, step, uid, at, level, step_only, checkpoint, requeue, script_ignores_signal) =
                row.try_into()?;
            let key = ChoiceKey { job: RawJobId(job), step: i64::try_into(step).ok(), uid };
            Ok((key, Choice { at, level, step_only, checkpoint, requeue, script_ignores_signal }))
        })
    }

    /// Forgets the choices made before `time` for jobs that are no longer `active`.
    pub fn forget_choices(&self, active: &HashSet<RawJobId>, time: Timestamp) -> Result<()> {
        let statement = "DELETE FROM choices WHERE at < ? AND raw_job_id NOT IN (SELECT value FROM json_each(?))";
        self.write(statement, params![time, serde_json::to_string(active)?])
    }
}
