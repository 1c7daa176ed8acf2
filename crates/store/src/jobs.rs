//! Finished jobs and their steps.

use anyhow::{Context, Result};
use rusqlite::{Params, Row, params, types::Type};
use scull_cluster::{
    ExitCode, Job, Map, Polled, Resources, Run, State, Step, Text, Timestamp, Usage,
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
    /// Stores a job with its steps, and says whether it is new. sacct's first row for a run is not
    /// final, so a later one corrects it, and a second export with more columns fills in the first.
    pub fn put_job(&self, job: &Job) -> Result<bool> {
        for step in &job.steps {
            self.put_step(&job.id, step)?;
        }
        let (held, used) = (job.resources, job.usage);
        #[rustfmt::skip]
        let values = params![
            &*job.id, &*job.user, &*job.name, &*job.account, &*job.partition, job.submit, job.start, job.end, job.elapsed_s,
            job.time_limit_s, held.nodes, held.cpus, held.gpus, held.billing, job.requested_cpus, job.cpu_khz,
            &*job.node_list, job.state.name(), used.disk_read_bytes, used.disk_write_bytes, used.virtual_memory_bytes,
            used.energy_joules, used.cpu_s, job.exit_code.map(|it| u16::from_be_bytes([it.status, it.signal])),
        ];
        // An export may round counts or give a user as a number, so those only fill gaps.
        let is_new = self.insert_or_fill(
            "INSERT OR IGNORE INTO jobs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            "UPDATE jobs SET user = iif(user = '', ?2, user), name = iif(?3 IN ('', 'allocation') AND name != '', name, ?3),
                 account = iif(?4 = '', account, ?4), partition = iif(?5 = '', partition, ?5),
                 submit = min(submit, ?6), end = max(end, ?8), elapsed_s = iif(?8 > end, ?9, elapsed_s),
                 state = iif(?8 >= end, ?18, state), time_limit_s = coalesce(?10, time_limit_s),
                 nodes = iif(nodes, nodes, ?11), cpus = iif(cpus, cpus, ?12), gpus = iif(gpus, gpus, ?13),
                 billing = coalesce(?14, billing), requested_cpus = coalesce(nullif(requested_cpus, 0), ?15),
                 cpu_khz = coalesce(?16, cpu_khz), node_list = iif(?17 = '', node_list, ?17),
                 disk_read = coalesce(disk_read, ?19), disk_write = coalesce(disk_write, ?20),
                 virtual_memory = coalesce(virtual_memory, ?21), energy = coalesce(energy, ?22),
                 cpu_s = coalesce(max(cpu_s, ?23), cpu_s, ?23), exit_code = coalesce(?24, exit_code)
             WHERE id = ?1 AND coalesce(start, -end) = coalesce(?7, -?8) AND (
                 user, name, account, partition, submit, end, time_limit_s, nodes, cpus, gpus, billing, requested_cpus,
                 cpu_khz, node_list, state, disk_read, disk_write, virtual_memory, energy, cpu_s, exit_code
             ) IS NOT (?2, ?3, ?4, ?5, ?6, ?8, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23, ?24)",
            values,
        )?;
        if !is_new && self.connection.changes() > 0 && !["", "root", "0"].contains(&&*job.user) {
            // It arrives anew, so that a running agent counts it for its real owner.
            let correct = "UPDATE jobs SET user = ?1, arrival = (SELECT max(arrival) + 1 FROM jobs)
                           WHERE id = ?2 AND coalesce(start, -end) = ?3 AND user IN ('root', '0')";
            let values = params![&*job.user, &*job.id, job.start.unwrap_or(-job.end)];
            self.write(correct, values)?;
        }
        Ok(is_new)
    }

    /// Whether this run of a job is stored.
    pub fn has_run(&self, job: &Job) -> Result<bool> {
        let query = "SELECT 1 FROM jobs WHERE id = ? AND start IS ?";
        self.exists(query, params![&*job.id, job.start])
    }

    /// Deletes the placeholder rows of sacct's that an earlier release took for jobs. No real job
    /// asks for 0 CPUs. Where that isn't known, the array task or component must be stored too.
    pub fn forget_placeholders(&self) -> Result<()> {
        let statement = "DELETE FROM jobs AS it WHERE user IN ('root', '0') AND name = 'allocation' AND partition = ''
                 AND time_limit_s IS NULL AND coalesce(requested_cpus = 0, EXISTS (
                     SELECT 1 FROM jobs WHERE (end, submit, start, node_list) = (it.end, it.submit, it.start, it.node_list)
                         AND id GLOB '*[_+]*' AND arrival != it.arrival))";
        self.write(statement, [])
    }

    /// Stores a step, before or after its job, and says whether it is new.
    pub fn put_step(&self, job_id: &str, step: &Step) -> Result<bool> {
        step.polled().map_or(Ok(()), |it| self.put_polled(job_id, &it))?;
        let used = step.usage();
        #[rustfmt::skip]
        let values = params![
            job_id, step.start, step.number, &*step.name, step.end, step.nodes, step.tasks, step.cpu_khz, &*step.node_list,
            step.state.name(), used.disk_read_bytes, used.disk_write_bytes, used.virtual_memory_bytes, used.energy_joules,
        ];
        self.insert_or_fill(
            "INSERT OR IGNORE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            "UPDATE steps SET name = iif(name = '', ?4, name), nodes = iif(nodes, nodes, ?6), tasks = coalesce(tasks, ?7),
                 cpu_khz = coalesce(cpu_khz, ?8), node_list = iif(node_list = '', ?9, node_list),
                 disk_read = coalesce(disk_read, ?11), disk_write = coalesce(disk_write, ?12),
                 virtual_memory = coalesce(virtual_memory, ?13), energy = coalesce(energy, ?14)
             WHERE job_id = ?1 AND start = ?2 AND number = ?3",
            values,
        )
    }

    /// Stores what Slurm's polls found of a step.
    pub fn put_polled(&self, job_id: &str, it: &Polled) -> Result<()> {
        let values = params![job_id, it.start, &*it.step, it.cpu_s, it.gpu_percent];
        self.write("INSERT OR REPLACE INTO polled VALUES (?, ?, ?, ?, ?)", values)
    }

    fn insert_or_fill(&self, insert: &str, fill: &str, values: impl Params + Copy) -> Result<bool> {
        let is_new = self.connection.prepare_cached(insert)?.execute(values)? == 1;
        if !is_new {
            self.write(fill, values)?;
        }
        Ok(is_new)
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

    /// The place of the oldest job that has not been forgotten.
    pub fn first_arrival(&self) -> Result<Arrival> {
        self.value("SELECT coalesce(min(arrival), 0) FROM jobs", []).map(Arrival)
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

fn state_of(row: &Row<'_>, column: usize) -> rusqlite::Result<State> {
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
