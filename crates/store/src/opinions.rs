//! What owners and admins think of scull's verdicts.

use anyhow::Result;
use rusqlite::params;
use scull_cluster::{Run, Timestamp};
use scull_engine::Decision;
use serde::Serialize;

use crate::Store;

/// One view of a verdict that a job would fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Opinion {
    /// Only an admin's is learned from.
    pub by_admin: bool,
    /// Whether the job was indeed going to fail.
    pub was_right: bool,
}

impl Store {
    /// Records a view of the run that a decision is about, in place of an earlier one from the same side.
    pub fn put_opinion(
        &self,
        decision: &Decision,
        run: &Run,
        opinion: Opinion,
        at: Timestamp,
    ) -> Result<()> {
        self.write(
            "INSERT OR REPLACE INTO opinions VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                &*run.id,
                run.start,
                opinion.by_admin,
                decision.user,
                decision.name,
                opinion.was_right,
                at,
                decision.work
            ],
        )?;
        self.stamp_word()
    }

    /// The views of one run, the owner's first.
    pub fn opinions_of(&self, run: &Run) -> Result<Vec<Opinion>> {
        let query =
            "SELECT by_admin, was_right FROM opinions WHERE job_id = ? AND start = ? ORDER BY 1";
        self.rows(query, params![&*run.id, run.start], |row| {
            Ok(Opinion { by_admin: row.get(0)?, was_right: row.get(1)? })
        })
    }
}
