//! Stores finished jobs and their steps, each of them once.

use anyhow::Result;
use rusqlite::{Row, params};
use scull_cluster::{Job, Polled, RunEnd, Step};

use crate::{Store, jobs::state_of};

/// Two sources, such as sacct and a job archive, may put the end of one job so far apart.
const SAME_END_S: i64 = 60;

/// When a row is of the stored job that has its id and start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Match {
    /// Always. The live sacct gives each job an id of its own, and its first row for a run is not final.
    Always,
    /// If the two end within a minute of each other. This is for a row of a file.
    IfEndIsClose,
    /// If the two agree on when, how and where they ended. This is for a file that has shown that
    /// several of its jobs have this id and start.
    IfEndAgrees,
}

/// What became of a job's row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Written {
    /// It is of a job that was not stored.
    New,
    /// It is of a stored job, and has filled in what that lacked.
    Known,
    /// It is of a stored job, but disagrees on when, how or where that ended.
    Correction,
}

/// Who has given a row. One that an admin has imported stays so, whoever writes it later.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Agent,
    Import,
}

impl Store {
    /// Stores a job that the agent has read from sacct, with its steps, and says whether it is new.
    pub fn put_job(&self, job: &Job) -> Result<bool> {
        Ok(self.write_job(job, Match::Always, Origin::Agent)? == Written::New)
    }

    /// Stores a job that an admin imports, with its steps.
    pub fn import_job(&self, job: &Job, when: Match) -> Result<Written> {
        self.write_job(job, when, Origin::Import)
    }

    /// Stores a step that the agent has read, before or after its job, and says whether it is new.
    pub fn put_step(&self, job_id: &str, step: &Step) -> Result<bool> {
        self.write_step(job_id, step, Origin::Agent)
    }

    /// The same for a step that an admin imports.
    pub fn import_step(&self, job_id: &str, step: &Step) -> Result<bool> {
        self.write_step(job_id, step, Origin::Import)
    }

    /// Stores what Slurm's polls found of a step, as the agent has read it.
    pub fn put_polled(&self, job_id: &str, polled: &Polled) -> Result<()> {
        self.write_polled(job_id, polled, Origin::Agent)
    }

    /// The same for what an admin imports.
    pub fn import_polled(&self, job_id: &str, polled: &Polled) -> Result<()> {
        self.write_polled(job_id, polled, Origin::Import)
    }

    /// A later row corrects a stored one, and a second export with more columns fills in the first.
    fn write_job(&self, job: &Job, when: Match, origin: Origin) -> Result<Written> {
        for step in &job.steps {
            self.write_step(&job.id, step, origin)?;
        }
        let stored = self.stored_run(job, when)?;
        let (held, used, arrival) = (job.resources, job.usage, stored.map(|(arrival, _)| arrival));
        #[rustfmt::skip]
        let values = params![
            &*job.id, &*job.user, &*job.name, &*job.account, &*job.partition, job.submit, job.start, job.end, job.elapsed_s,
            job.time_limit_s, held.nodes, held.cpus, held.gpus, held.billing, job.requested_cpus, job.cpu_khz,
            &*job.node_list, job.state.name(), used.disk_read_bytes, used.disk_write_bytes, used.virtual_memory_bytes,
            used.energy_joules, used.cpu_s, job.exit_code.map(|code| u16::from_be_bytes([code.status, code.signal])),
            origin == Origin::Import, arrival,
        ];
        let Some((arrival, stored_end)) = stored else {
            let insert =
                "INSERT INTO jobs VALUES (?26, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12,
                              ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23, ?24, ?25)";
            return self.write(insert, values).map(|()| Written::New);
        };
        // An export may round counts or give a user as a number, so those only fill gaps.
        self.write(
            "UPDATE jobs SET user = iif(user = '', ?2, user), name = iif(?3 IN ('', 'allocation') AND name != '', name, ?3),
                 account = iif(?4 = '', account, ?4), partition = iif(?5 = '', partition, ?5),
                 submit = min(submit, ?6), end = max(end, ?8), elapsed_s = iif(?8 > end, ?9, elapsed_s),
                 state = iif(?8 >= end, ?18, state), time_limit_s = coalesce(?10, time_limit_s),
                 nodes = iif(nodes, nodes, ?11), cpus = iif(cpus, cpus, ?12), gpus = iif(gpus, gpus, ?13),
                 billing = coalesce(?14, billing), requested_cpus = coalesce(nullif(requested_cpus, 0), ?15),
                 cpu_khz = coalesce(?16, cpu_khz), node_list = iif(?17 = '', node_list, ?17),
                 disk_read = coalesce(disk_read, ?19), disk_write = coalesce(disk_write, ?20),
                 virtual_memory = coalesce(virtual_memory, ?21), energy = coalesce(energy, ?22),
                 cpu_s = coalesce(max(cpu_s, ?23), cpu_s, ?23), exit_code = coalesce(?24, exit_code),
                 is_imported = is_imported OR ?25
             WHERE arrival = ?26 AND (is_imported < ?25 OR (
                 user, name, account, partition, submit, end, time_limit_s, nodes, cpus, gpus, billing, requested_cpus,
                 cpu_khz, node_list, state, disk_read, disk_write, virtual_memory, energy, cpu_s, exit_code
             ) IS NOT (?2, ?3, ?4, ?5, ?6, ?8, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23, ?24))",
            values,
        )?;
        if self.connection.changes() > 0 && !["", "root", "0"].contains(&&*job.user) {
            // It arrives anew, so that a running agent counts it for its real owner.
            let correct = "UPDATE jobs SET user = ?1, arrival = (SELECT max(arrival) + 1 FROM jobs)
                           WHERE arrival = ?2 AND user IN ('root', '0')";
            self.write(correct, params![&*job.user, arrival])?;
        }
        let agrees = stored_end.agrees_with(RunEnd::of(job));
        Ok(if agrees { Written::Known } else { Written::Correction })
    }

    /// The arrival and the end of the stored job that this row is of.
    fn stored_run(&self, job: &Job, when: Match) -> Result<Option<(i64, RunEnd)>> {
        let read = |row: &Row<'_>| {
            let node_list = row.get_ref(3)?.as_str()?;
            Ok((row.get(0)?, RunEnd::new(row.get(1)?, state_of(row, 2)?, node_list)))
        };
        let start = job.start.unwrap_or(-job.end);
        let query = "SELECT arrival, end, state, node_list FROM jobs
                     WHERE id = ? AND coalesce(start, -end) = ? LIMIT 2";
        let first_two: Vec<(i64, RunEnd)> = self.rows(query, params![&*job.id, start], read)?;
        match (&first_two[..], when) {
            ([], _) => return Ok(None),
            (&[only], Match::Always) => return Ok(Some(only)),
            (&[(arrival, stored)], Match::IfEndIsClose) => {
                let is_close = (stored.end - job.end).abs() <= SAME_END_S;
                return Ok(is_close.then_some((arrival, stored)));
            }
            _ => {}
        }
        let query = "SELECT arrival, end, state, node_list FROM jobs
                     WHERE id = ? AND coalesce(start, -end) = ? AND end = ?";
        let same_end: Vec<_> = self.rows(query, params![&*job.id, start, job.end], read)?;
        let own = RunEnd::of(job);
        Ok(same_end.into_iter().find(|(_, stored)| stored.agrees_with(own)))
    }

    fn write_step(&self, job_id: &str, step: &Step, origin: Origin) -> Result<bool> {
        step.polled().map_or(Ok(()), |polled| self.write_polled(job_id, &polled, origin))?;
        let used = step.usage();
        #[rustfmt::skip]
        let values = params![
            job_id, step.start, step.number, &*step.name, step.end, step.nodes, step.tasks, step.cpu_khz, &*step.node_list,
            step.state.name(), used.disk_read_bytes, used.disk_write_bytes, used.virtual_memory_bytes, used.energy_joules,
            origin == Origin::Import,
        ];
        let insert =
            "INSERT OR IGNORE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let is_new = self.connection.prepare_cached(insert)?.execute(values)? == 1;
        if !is_new {
            self.write(
                "UPDATE steps SET name = iif(name = '', ?4, name), nodes = iif(nodes, nodes, ?6), tasks = coalesce(tasks, ?7),
                     cpu_khz = coalesce(cpu_khz, ?8), node_list = iif(node_list = '', ?9, node_list),
                     disk_read = coalesce(disk_read, ?11), disk_write = coalesce(disk_write, ?12),
                     virtual_memory = coalesce(virtual_memory, ?13), energy = coalesce(energy, ?14),
                     is_imported = is_imported OR ?15
                 WHERE job_id = ?1 AND start = ?2 AND number = ?3",
                values,
            )?;
        }
        Ok(is_new)
    }

    fn write_polled(&self, job_id: &str, polled: &Polled, origin: Origin) -> Result<()> {
        let Polled { step, start, cpu_s, gpu_percent } = polled;
        self.write(
            "INSERT INTO polled VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
             SET cpu_s = coalesce(?4, cpu_s), gpu_percent = coalesce(?5, gpu_percent), is_imported = is_imported OR ?6",
            params![job_id, start, &**step, cpu_s, gpu_percent, origin == Origin::Import],
        )
    }
}
