//! The holds on jobs that keep failing, and the levels that waiting jobs were submitted with.

use anyhow::Result;
use rusqlite::params;
use scull_cluster::{Job, Timestamp};
use scull_engine::{
    QueuedJob, SUBMIT_DELAY_S,
    hold::{Hold, Submitted},
};

use crate::{ActId, Store, jobs::job_of};

impl Store {
    /// Those that stand, or ended at or after a time.
    pub fn holds_standing_since(&self, time: Timestamp) -> Result<Vec<(ActId, Hold)>> {
        self.numbered_acts("kind = :kind AND (ended IS NULL OR ended >= ?)", [time])
    }

    /// All of one user's.
    pub fn holds_of(&self, user: &str) -> Result<Vec<(ActId, Hold)>> {
        self.numbered_acts("+kind = :kind AND user = ?", [user])
    }

    /// The jobs that one covered, and that have ended since.
    pub fn jobs_after(&self, hold: &Hold) -> Result<Vec<Job>> {
        let query = "SELECT * FROM jobs WHERE user = ? AND submit BETWEEN ? AND ? AND coalesce(start, end) >= ?";
        let mut jobs: Vec<Job> = self.rows(
            query,
            params![hold.user, hold.first_submit, hold.taken_by, hold.at],
            job_of,
        )?;
        jobs.retain(|it| hold.submissions.contains(it.id.submission()));
        Ok(jobs)
    }

    /// Remembers what the plugin has reported of a submission.
    pub fn put_submitted(&self, it: &Submitted) -> Result<()> {
        self.write(
            "INSERT OR IGNORE INTO submissions VALUES (?, ?, ?, ?)",
            params![it.uid, it.at, it.name, it.level],
        )
    }

    /// The `--scull` of each submission that could be this job's, and an empty one for none.
    pub fn flags_of(&self, job: &QueuedJob) -> Result<Vec<String>> {
        let query = "SELECT DISTINCT level FROM submissions WHERE uid = ? AND at BETWEEN ? AND ? AND name = ?";
        let (job, name) = (&job.job, Submitted::clipped(&job.job.name));
        self.rows(
            query,
            params![job.uid, job.submit - SUBMIT_DELAY_S, job.submit + 1, name],
            |row| row.get(0),
        )
    }
}
