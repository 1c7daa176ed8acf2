//! What the probes measured of each run's use, and the rows of `scull top`.

use anyhow::Result;
use rusqlite::params;
use scull_cluster::{ActiveJob, Job, Run, is_named_by_slurm};
use scull_usage::{JobUse, Running};

use crate::{Store, sql::json_column};

/// So many of a user's latest like jobs say whether such jobs finish in time.
const LIKE_JOBS: u32 = 10;

impl Store {
    /// Records what a run has used so far.
    pub fn put_use(&self, run: &Run, usage: &JobUse) -> Result<()> {
        let [cores, gpus] = usage.busy_on_average();
        let measured_s =
            usage.nodes.iter().map(|used| used.cores.measured_s).reduce(f64::min).unwrap_or(0.0);
        let (unsaved, record) =
            (serde_json::to_string(&usage.unsaved())?, serde_json::to_string(usage)?);
        let values = params![&*run.id, run.start, cores, gpus, measured_s, unsaved, record];
        self.write("INSERT OR REPLACE INTO job_use VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    }

    /// What is on record of a run. The accounts may have its start a moment before squeue does.
    pub fn use_of(&self, run: &Run) -> Result<Option<JobUse>> {
        let query =
            "SELECT record FROM job_use WHERE job_id = ?1 AND start BETWEEN ?2 - 5 AND ?2 + 5";
        self.first_row(query, params![&*run.id, run.start], |row| json_column(row, 0))
    }

    /// A finished run, with its steps.
    pub fn with_steps(&self, mut job: Job) -> Result<Job> {
        self.add_steps(&mut job).map(|()| job)
    }

    /// Whether more of its owner's latest like jobs completed than timed out. A job that has no name
    /// of its own is like those of its size and time limit.
    pub fn like_jobs_finish_in_time(&self, job: &ActiveJob) -> Result<bool> {
        let query = "SELECT coalesce(sum(iif(state = 'COMPLETED', 1, -1)), 0) > 0 FROM (
            SELECT state FROM jobs WHERE end > ?1 - 90 * 86400 AND user = ?2 AND name = ?3
                AND state IN ('COMPLETED', 'TIMEOUT') AND (?4 OR cpus = ?5 AND time_limit_s IS ?6)
            ORDER BY end DESC LIMIT ?7)";
        let has_name = !is_named_by_slurm(&job.name);
        self.value(
            query,
            params![
                job.start,
                job.user,
                job.name,
                has_name,
                job.resources.cpus,
                job.time_limit_s,
                LIKE_JOBS
            ],
        )
    }

    /// Replaces the rows of `scull top`.
    pub fn set_running(&self, rows: &[Running]) -> Result<()> {
        self.write("DELETE FROM running", [])?;
        (0..).zip(rows).try_for_each(|(place, row): (u32, _)| {
            self.write(
                "INSERT INTO running VALUES (?, ?, ?)",
                params![place, row.user, serde_json::to_string(row)?],
            )
        })
    }

    /// So many of those rows, of one user or of all, after the first few.
    pub fn running(&self, user: Option<&str>, skipped: u32, most: u32) -> Result<Vec<Running>> {
        let query = "SELECT job FROM running WHERE user = coalesce(?, user) ORDER BY place LIMIT ? OFFSET ?";
        self.rows(query, params![user, most, skipped], |row| json_column(row, 0))
    }
}
