//! What the probes have found: each running job's state, and the hangs of the past.

use anyhow::Result;
use rusqlite::params;
use scull_cluster::{Job, JobId, Run, Timestamp};
use scull_engine::{Hang, Progress};
use scull_hours::HangEnd;
use scull_nodes::suspects::Blame;
use scull_progress::State;

use crate::{Store, sql::json_column};

/// Whether the job of `jobs` ended while it was in the hang of `hangs`.
const ENDED_IN_IT: &str = "is_fault AND NOT recovered AND end <= until + slack_s";

impl Store {
    /// Replaces a running job's state.
    pub fn put_progress(&self, job: &JobId, user: &str, progress: &Progress) -> Result<()> {
        let values = [&**job, user, &serde_json::to_string(progress)?];
        self.write("INSERT OR REPLACE INTO progress VALUES (?, ?, ?)", values)
    }

    /// Forgets that of one job, or of all.
    pub fn forget_progress(&self, job: Option<&JobId>) -> Result<()> {
        match job {
            Some(job) => self.write("DELETE FROM progress WHERE job_id = ?", [&**job]),
            None => self.write("DELETE FROM progress", []),
        }
    }

    /// That of a whole job, or of each task under its id, with the owner.
    pub fn progress_under(&self, id: &JobId) -> Result<Vec<(JobId, String, Progress)>> {
        let query = "SELECT * FROM progress WHERE job_id IN (?1, ?1 || '+0')
                     OR job_id BETWEEN ?1 || '_0' AND ?1 || '_:' ORDER BY length(job_id), job_id";
        self.rows(query, [id.whole()], |row| {
            Ok((row.get::<_, String>(0)?.into(), row.get(1)?, json_column(row, 2)?))
        })
    }

    /// Records a hang, or brings it up to date. A job that ends within `slack_s` of it ended in it.
    pub fn put_hang(&self, run: &Run, hang: &Hang, slack_s: i64) -> Result<()> {
        let Hang { user, state, since, until, node, has_recovered, is_fault } = hang;
        self.write(
            "INSERT OR REPLACE INTO hangs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                &*run.id,
                run.start,
                since,
                until,
                user,
                state.name(),
                node,
                has_recovered,
                slack_s,
                is_fault
            ],
        )
    }

    /// Whether a finished job, or the heterogeneous job that it is part of, stayed so to its end.
    pub(crate) fn ended_in_hang(&self, job: &Job) -> Result<bool> {
        let query = format!(
            "SELECT 1 FROM hangs, (SELECT ?3 AS end) WHERE job_id IN (?1, ?1 || '+0')
             AND start BETWEEN ?2 - 5 AND end AND {ENDED_IN_IT}"
        );
        self.exists(&query, params![job.id.whole(), job.start, job.end])
    }

    /// How long each hang of this kind lasted that scull did not end, where it is known how it ended.
    pub fn hangs_left_alone(&self, state: State) -> Result<Vec<(i64, HangEnd)>> {
        let query = format!(
            "SELECT iif(recovered, until, end) - since, iif(recovered, 'COMPLETED', jobs.state)
             FROM hangs LEFT JOIN history AS jobs ON id = job_id AND jobs.start = hangs.start
             WHERE hangs.state = ? AND is_fault AND (recovered OR {ENDED_IN_IT})"
        );
        self.rows(&query, [state.name()], |row| {
            let end = match row.get_ref(1)?.as_str()? {
                "COMPLETED" => HangEnd::Recovered,
                "TIMEOUT" => HangEnd::TimeLimit,
                _ => HangEnd::Ended,
            };
            Ok((row.get(0)?, end))
        })
    }

    /// The hangs since a time that had one node as their suspect and did not pass; oldest first.
    pub(crate) fn blamed_nodes(&self, time: Timestamp) -> Result<Vec<Blame>> {
        let query = "SELECT since, node, user FROM hangs
                     WHERE since >= ? AND node IS NOT NULL AND NOT recovered ORDER BY since";
        self.rows(query, [time], |row| {
            let (at, node, user) = row.try_into()?;
            Ok(Blame { at, node, user })
        })
    }
}
