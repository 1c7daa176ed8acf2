//! Reads finished jobs and their steps.

use anyhow::{Context, Result};
use rusqlite::{Params, Row, params, types::Type};
use scull_cluster::{
    ExitCode, Job, Map, Resources, Run, State, Step, Text, Timestamp, Usage,
    hostlist::DistinctNodes,
};

use crate::Store;

/// A place in the order in which jobs reached the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub struct Arrival(i64);

/// Whether steps come with what was measured of them, which doubles their size and which no live
/// model reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum StepUsage {
    Kept,
    LeftOut,
}

impl Store {
    /// Whether this run of a job is stored.
    pub fn has_run(&self, job: &Job) -> Result<bool> {
        let query = "SELECT 1 FROM jobs WHERE id = ? AND start IS ?";
        self.exists(query, params![&*job.id, job.start])
    }

    /// Every job whose ending is its own and not scull's doing, in order of submission.
    pub fn history(&self) -> Result<Vec<Job>> {
        self.history_with(StepUsage::Kept)
    }

    pub(crate) fn history_with(&self, usage: StepUsage) -> Result<Vec<Job>> {
        self.select_with("SELECT * FROM history ORDER BY submit, arrival", [], usage)
    }

    /// When the first to end did, of the history's jobs that arrived after `seen`.
    pub fn first_end_after(&self, seen: Arrival) -> Result<Option<Timestamp>> {
        let query = "SELECT min(+end) FROM history WHERE arrival > ?";
        self.value(query, [seen.0])
    }

    /// Visits the history's jobs that arrived after `seen`, in order of ending, and says where that
    /// stops. It holds one job at a time.
    pub fn each_after(&self, seen: Arrival, mut visit: impl FnMut(&Job)) -> Result<Arrival> {
        let last = self.last_arrival()?;
        let query =
            "SELECT * FROM history WHERE arrival > ? AND arrival <= ? ORDER BY +end, arrival";
        for job in self.connection.prepare_cached(query)?.query_map([seen.0, last.0], job_of)? {
            let mut job = job?;
            self.add_steps(&mut job)?;
            visit(&job);
        }
        Ok(last)
    }

    /// Each different one among the stored jobs'.
    pub fn node_lists(&self) -> Result<Vec<Text>> {
        self.rows("SELECT DISTINCT node_list FROM jobs", [], |row| text_of(row, 0))
    }

    /// The place of the newest job.
    pub fn last_arrival(&self) -> Result<Arrival> {
        self.value("SELECT coalesce(max(arrival), 0) FROM jobs", []).map(Arrival)
    }

    /// A run that has ended by itself: one job, or each component of a heterogeneous one.
    pub fn ended_run(&self, run: &Run) -> Result<Vec<Job>> {
        let query = "SELECT * FROM history WHERE (id = ?1 OR id BETWEEN ?1 || '+0' AND ?1 || '+:')
                     AND ?2 BETWEEN start - 5 AND end ORDER BY id";
        self.select_jobs(query, params![run.id.whole(), run.start])
    }

    /// The jobs of the history that were submitted in a period.
    pub fn submitted_between(&self, first: Timestamp, last: Timestamp) -> Result<Vec<Job>> {
        self.select_jobs(
            "SELECT * FROM history WHERE submit BETWEEN ? AND ? ORDER BY submit, arrival",
            [first, last],
        )
    }

    /// Visits those submitted since a time, by one user or all. It holds one job at a time.
    pub fn each_submitted(
        &self,
        since: Timestamp,
        user: Option<&str>,
        mut visit: impl FnMut(&Job) -> Result<()>,
    ) -> Result<()> {
        let query = "SELECT * FROM history WHERE submit >= ? AND user = coalesce(?, user) ORDER BY submit, arrival";
        for job in self.connection.prepare_cached(query)?.query_map(params![since, user], job_of)? {
            let mut job = job?;
            self.add_steps(&mut job)?;
            visit(&job)?;
        }
        Ok(())
    }

    /// Each run of a job, or of the tasks under its id, without its steps.
    pub fn runs_under(&self, id: &str) -> Result<Vec<Job>> {
        let query = "SELECT * FROM jobs WHERE id = ?1 OR id BETWEEN ?1 || '_0' AND ?1 || '_:'
                     OR id BETWEEN ?1 || '+0' AND ?1 || '+:'";
        self.rows(query, [id], job_of)
    }

    /// Every job that ended at or after `time`, scull's own stops among them, without its steps.
    pub fn ended_since(&self, time: Timestamp) -> Result<Vec<Job>> {
        self.rows("SELECT * FROM jobs WHERE end >= ?", [time], job_of)
    }

    /// The jobs of the history that ended at or after `time`, without their steps.
    pub fn history_since(&self, time: Timestamp) -> Result<Vec<Job>> {
        self.rows("SELECT * FROM history WHERE end >= ?", [time], job_of)
    }

    /// When the last stored job ended; 0 if there is none.
    pub fn latest_end(&self) -> Result<Timestamp> {
        self.value("SELECT coalesce(max(end), 0) FROM jobs", [])
    }

    /// How many jobs have completed or timed out since `time`.
    pub fn good_jobs_since(&self, time: Timestamp) -> Result<u64> {
        let query =
            "SELECT count(*) FROM jobs WHERE end >= ? AND state IN ('COMPLETED', 'TIMEOUT')";
        self.value::<u32>(query, [time]).map(u64::from)
    }

    /// By how many seconds this job's times differ from those of a twin that arrived by `before`.
    /// Such a twin is the same export read in another time zone.
    pub fn shift_from_twin(&self, job: &Job, before: Arrival) -> Result<Option<i64>> {
        let twins = "SELECT ?2 - submit FROM jobs WHERE id = ?1 AND arrival <= ?5 AND user = ?6 AND submit != ?2
                 AND (?2 - submit) % 900 = 0 AND abs(?2 - submit) <= 26 * 3600
                 AND ?3 - start = ?2 - submit AND ?4 - end = ?2 - submit";
        let values = params![&*job.id, job.submit, job.start, job.end, before.0, &*job.user];
        self.first_row(twins, values, |row| row.get(0))
    }

    pub(crate) fn select_jobs(&self, query: &str, values: impl Params) -> Result<Vec<Job>> {
        self.select_with(query, values, StepUsage::Kept)
    }

    fn select_with(&self, query: &str, values: impl Params, usage: StepUsage) -> Result<Vec<Job>> {
        // Several imports may add up to more than one would be allowed.
        let (mut texts, mut nodes) = (Map::default(), DistinctNodes::default());
        let whole = |job: rusqlite::Result<Job>| {
            let mut job = job?;
            self.add_steps(&mut job)?;
            if usage == StepUsage::LeftOut {
                job.steps.iter_mut().for_each(|step| step.usage = None);
            }
            nodes.admit(&job.node_list).with_context(|| {
                format!(
                    "can't use the stored job {}, so import again into another --state folder",
                    job.id
                )
            })?;
            share_texts(&mut job, &mut texts);
            Ok(job)
        };
        self.connection.prepare_cached(query)?.query_map(values, job_of)?.map(whole).collect()
    }

    pub(crate) fn add_steps(&self, job: &mut Job) -> Result<()> {
        let query = "SELECT * FROM steps WHERE job_id = ? AND start BETWEEN ? AND ?";
        job.steps = self.rows(query, params![&*job.id, job.start, job.end], step_of)?;
        job.steps.sort_by_key(|step| step.number);
        job.steps.shrink_to_fit();
        Ok(())
    }
}

pub(crate) fn job_of(row: &Row<'_>) -> rusqlite::Result<Job> {
    let exit_code = row.get::<_, Option<u16>>(24)?.map(u16::to_be_bytes);
    Ok(Job {
        id: text_of(row, 1)?.into(),
        user: text_of(row, 2)?,
        name: text_of(row, 3)?,
        account: text_of(row, 4)?,
        partition: text_of(row, 5)?,
        submit: row.get(6)?,
        start: row.get(7)?,
        end: row.get(8)?,
        elapsed_s: row.get(9)?,
        time_limit_s: row.get(10)?,
        resources: Resources {
            nodes: row.get(11)?,
            cpus: row.get(12)?,
            gpus: row.get(13)?,
            billing: row.get(14)?,
        },
        requested_cpus: row.get(15)?,
        cpu_khz: row.get(16)?,
        node_list: text_of(row, 17)?,
        state: state_of(row, 18)?,
        exit_code: exit_code.map(|[status, signal]| ExitCode { status, signal }),
        usage: Usage { cpu_s: row.get(23)?, ..usage_of(row, 19)? },
        stands_for: 0,
        steps: Vec::new(),
    })
}

pub(crate) fn step_of(row: &Row<'_>) -> rusqlite::Result<Step> {
    Ok(Step {
        start: row.get(1)?,
        number: row.get(2)?,
        name: text_of(row, 3)?,
        end: row.get(4)?,
        nodes: row.get(5)?,
        tasks: row.get(6)?,
        cpu_khz: row.get(7)?,
        node_list: text_of(row, 8)?,
        state: state_of(row, 9)?,
        usage: usage_of(row, 10)?.if_any(),
    })
}

fn text_of(row: &Row<'_>, column: usize) -> rusqlite::Result<Text> {
    Ok(row.get_ref(column)?.as_str()?.into())
}

/// Has a job hold the one copy of each of its texts.
fn share_texts(job: &mut Job, known: &mut Map<Text, ()>) {
    let Job { user, name, account, partition, node_list, steps, .. } = job;
    let of_steps = steps.iter_mut().flat_map(|step| [&mut step.name, &mut step.node_list]);
    for text in [user, name, account, partition, node_list].into_iter().chain(of_steps) {
        *text = known.entry(text.clone()).insert_entry(()).key().clone();
    }
}

pub(crate) fn state_of(row: &Row<'_>, column: usize) -> rusqlite::Result<State> {
    State::from_name(row.get_ref(column)?.as_str()?)
        .ok_or_else(|| rusqlite::Error::InvalidColumnType(column, "state".to_owned(), Type::Text))
}

fn usage_of(row: &Row<'_>, first: usize) -> rusqlite::Result<Usage> {
    Ok(Usage {
        disk_read_bytes: row.get(first)?,
        disk_write_bytes: row.get(first + 1)?,
        virtual_memory_bytes: row.get(first + 2)?,
        energy_joules: row.get(first + 3)?,
        ..Usage::default()
    })
}
