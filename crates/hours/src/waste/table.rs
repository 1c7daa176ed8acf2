//! A history's jobs in 120 bytes each, so that millions fit in memory.

use std::{
    cmp::Reverse,
    hash::{DefaultHasher, Hash, Hasher},
};

use anyhow::{Context, Result};
use scull_cluster::{
    ExitCode, Inventory, Job, Map, Polled, Resources, RunEnd, State, Step, Text, Timestamp,
    hostlist,
};
use scull_engine::hold::{Ended, LikeKey};

use super::room;

/// What is needed for each job beside the table: by the reader's set of node lists while the table
/// grows, and by the analysis afterwards.
const WORKING_BYTES_A_JOB: usize = 24;
/// What an id takes as a rule.
const USUAL_ID_BYTES: usize = 10;
/// A name may become a group in the result, which has sums of its own.
const BYTES_A_NAME: usize = 1500;
/// The free memory is checked again once new names have taken so much.
const BYTES_BETWEEN_CHECKS: usize = 8 << 20;

/// One run. Names are numbered, from 0 for none, and a measure that is missing is NaN.
pub(super) struct Entry {
    id_hash: u64,
    pub id_at: u32,
    pub user: u32,
    pub account: u32,
    pub partition: u32,
    pub first_node: u32,
    array_key: Option<LikeKey>,
    /// The key of its name, or that of its shape if it has no known name.
    work_key: Option<LikeKey>,
    is_name_known: bool,
    pub submit: u32,
    /// Its end, if it never ran.
    pub start: u32,
    pub end: u32,
    pub has_run: bool,
    pub elapsed_s: u32,
    time_limit_s: u32,
    pub nodes: u32,
    pub cpus: u32,
    pub gpus: u32,
    pub billing: u32,
    pub state: State,
    pub exit_code: Option<ExitCode>,
    pub joules: f32,
    pub total_cpu_s: f32,
    pub steps: Steps,
}

/// For how long the probes found a run stuck, and for how long idle.
#[derive(Clone, Copy, Default)]
pub(super) struct Hung {
    pub stuck_s: u32,
    pub idle_s: u32,
}

/// What the probes measured of a run.
#[derive(Debug, Clone, Copy, Default)]
pub struct Probed {
    /// The cores that it kept busy on average.
    pub cores: Option<f64>,
    /// The same of its GPUs.
    pub gpus: Option<f64>,
    /// The time over which its cores were measured.
    pub measured_s: f64,
    /// When it last wrote a file.
    pub unsaved: Option<scull_usage::Unsaved>,
}

/// The rows that a table was given and does not hold.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LeftOut {
    /// Rows of a job that another row is of too.
    pub repeated_jobs: u64,
    /// Steps that began in no run of a job with their id.
    pub steps_without_job: u64,
}

/// What one step comes to, or several.
#[derive(Clone, Copy)]
pub(super) struct Steps {
    pub last_end: u32,
    pub has_last_failed: bool,
    pub has_killed: bool,
    /// Whether a step that lasted has no use on record.
    pub has_unpolled: bool,
    pub cpu_s: f32,
    pub script_cpu_s: f32,
    /// The busiest step's.
    pub gpu_percent: f32,
}

impl Steps {
    const NONE: Steps = Steps {
        last_end: 0,
        has_last_failed: false,
        has_killed: false,
        has_unpolled: false,
        cpu_s: f32::NAN,
        script_cpu_s: 0.0,
        gpu_percent: f32::NAN,
    };

    fn add(&mut self, more: Steps) {
        // Of steps that end together, one that worked speaks for them.
        let last = [*self, more].map(|it| (it.last_end, !it.has_last_failed));
        let (last_end, has_worked) = last[0].max(last[1]);
        (self.last_end, self.has_last_failed) = (last_end, !has_worked);
        self.has_killed |= more.has_killed;
        self.has_unpolled |= more.has_unpolled;
        self.cpu_s =
            if more.cpu_s.is_nan() { self.cpu_s } else { self.cpu_s.max(0.0) + more.cpu_s };
        self.script_cpu_s = self.script_cpu_s.max(more.script_cpu_s);
        self.gpu_percent = self.gpu_percent.max(more.gpu_percent);
    }
}

impl Entry {
    pub fn resources(&self) -> Resources {
        let Entry { nodes, cpus, gpus, billing, .. } = *self;
        Resources { nodes, cpus, gpus, billing: billing.checked_sub(1) }
    }

    pub fn ended(&self) -> Ended {
        let [submit, start, end] = [self.submit, self.start, self.end].map(Timestamp::from);
        let time_limit_s = (self.time_limit_s > 0).then(|| self.time_limit_s.into());
        let [name_key, shape_key] =
            [true, false].map(|is_known| self.work_key.filter(|_| self.is_name_known == is_known));
        Ended {
            keys: [self.array_key, name_key, shape_key],
            submit,
            start,
            end,
            time_limit_s,
            state: self.state,
            exit_code: self.exit_code,
        }
    }

    fn run_end(&self) -> RunEnd {
        RunEnd { end: self.end.into(), state: self.state, first_node: self.first_node }
    }

    fn holds(&self, (id_hash, time): (u64, u32)) -> bool {
        self.id_hash == id_hash && self.has_run && (self.start..=self.end).contains(&time)
    }
}

/// Takes jobs and steps in any order, and any number of times.
pub struct JobTable {
    pub(super) jobs: Vec<Entry>,
    pub(super) names: Vec<Text>,
    numbers: Map<Text, u32>,
    /// Every id, each with a line break after it.
    ids: String,
    is_sorted: bool,
    /// Steps that did not follow their job.
    strays: Vec<((u64, u32), Steps)>,
    /// CPUs, by the number of a node's name.
    pub(super) node_sizes: Map<u32, u32>,
    /// By the place of a run's id. Few runs have any.
    hangs: Map<u32, Hung>,
    /// The same way, for the runs that a probe has seen.
    probed: Map<u32, Probed>,
    /// Whether any job has a name, if only one that Slurm made up.
    pub(super) has_job_names: bool,
    left_out: LeftOut,
    /// What new names have taken since the free memory was last checked.
    unchecked_bytes: usize,
}

fn narrow(seconds: i64) -> u32 {
    seconds.clamp(0, u32::MAX.into()) as u32
}

fn measure(value: Option<f64>) -> f32 {
    value.map_or(f32::NAN, |it| it as f32)
}

fn key(id: &str, time: Timestamp) -> (u64, u32) {
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    (hasher.finish(), narrow(time))
}

impl Default for JobTable {
    fn default() -> JobTable {
        let (jobs, ids, strays, node_sizes) = Default::default();
        let numbers = Map::from_iter([(Text::new(), 0)]);
        JobTable {
            jobs,
            names: vec![Text::new()],
            numbers,
            ids,
            is_sorted: false,
            strays,
            node_sizes,
            hangs: Map::default(),
            probed: Map::default(),
            has_job_names: false,
            left_out: LeftOut::default(),
            unchecked_bytes: 0,
        }
    }
}

impl JobTable {
    /// Fails if the table could not grow to so many jobs, so that a history can be refused unread.
    pub fn ensure_room_for(&self, jobs: usize) -> Result<()> {
        room::ensure_within_limit(jobs)?;
        let more = jobs.saturating_sub(self.jobs.capacity());
        let bytes = more * (size_of::<Entry>() + USUAL_ID_BYTES)
            + jobs * WORKING_BYTES_A_JOB
            + self.names.len() * BYTES_A_NAME;
        room::ensure_free(bytes, jobs)
    }

    /// Its steps are added apart. Fails if the history is too large.
    pub fn add_job(&mut self, job: &Job) -> Result<()> {
        self.make_room_for(job)?;
        let [array_key, name_key, shape_key] = Ended::of(job).map_or([None; 3], |ended| ended.keys);
        let (id_hash, start) = key(&job.id, job.start.unwrap_or(job.end));
        let Resources { nodes, cpus, gpus, billing } = job.resources;
        let entry = Entry {
            id_hash,
            id_at: self
                .ids
                .len()
                .try_into()
                .context("the ids of the history's jobs take more than the limit of 4 GiB")?,
            user: self.number(&job.user),
            account: self.number(&job.account),
            partition: self.number(&job.partition),
            first_node: self.number(&hostlist::first(&job.node_list)),
            array_key,
            work_key: name_key.or(shape_key),
            is_name_known: name_key.is_some(),
            submit: narrow(job.submit),
            start,
            end: narrow(job.end),
            has_run: job.start.is_some(),
            elapsed_s: narrow(job.elapsed_s),
            time_limit_s: narrow(job.time_limit_s.unwrap_or(0)),
            nodes,
            cpus,
            gpus,
            billing: billing.map_or(0, |it| it.saturating_add(1)),
            state: job.state,
            exit_code: job.exit_code,
            joules: measure(job.usage.energy_joules),
            total_cpu_s: measure(job.usage.cpu_s),
            steps: Steps::NONE,
        };
        self.ids.extend([&*job.id, "\n"]);
        self.jobs.push(entry);
        self.has_job_names |= !job.name.is_empty();
        self.is_sorted = false;
        Ok(())
    }

    fn make_room_for(&mut self, job: &Job) -> Result<()> {
        let jobs = self.jobs.len() + 1;
        room::ensure_within_limit(jobs)?;
        let mut has_grown = room::make_room(&mut self.jobs, jobs)?;
        if self.ids.capacity() - self.ids.len() <= job.id.len() {
            let more = self.ids.len() / 32 + job.id.len() + 4096;
            self.ids.try_reserve_exact(more).map_err(|_| room::no_room(jobs))?;
            has_grown = true;
        }
        if has_grown || self.unchecked_bytes > BYTES_BETWEEN_CHECKS {
            self.unchecked_bytes = 0;
            self.ensure_room_for(jobs)?;
        }
        Ok(())
    }

    /// An srun step, with what was polled of it.
    pub fn add_step(&mut self, id: &str, step: &Step) -> Result<()> {
        let usage = step.usage();
        let steps = Steps {
            last_end: narrow(step.end),
            has_last_failed: step.state.is_failure(),
            has_killed: !matches!(step.state, State::Completed | State::Failed),
            has_unpolled: usage.cpu_s.is_none() && step.end - step.start > 60,
            cpu_s: measure(usage.cpu_s),
            gpu_percent: measure(usage.gpu_percent),
            ..Steps::NONE
        };
        self.add_steps(key(id, step.start), steps)
    }

    /// Of a batch, extern or interactive step.
    pub fn add_polled(&mut self, id: &str, polled: &Polled) -> Result<()> {
        let (cpu_s, gpu_percent) = (measure(polled.cpu_s), measure(polled.gpu_percent));
        self.add_steps(
            key(id, polled.start),
            Steps { cpu_s, script_cpu_s: cpu_s, gpu_percent, ..Steps::NONE },
        )
    }

    /// Time in which the probes found the run that began at `start` stuck, or else idle. Only after [`Self::sort`].
    pub fn add_hang(&mut self, id: &str, start: Timestamp, seconds: i64, is_stuck: bool) {
        if let Some(id_at) = self.find(key(id, start)).map(|job| job.id_at) {
            let hung = self.hangs.entry(id_at).or_default();
            let sum = if is_stuck { &mut hung.stuck_s } else { &mut hung.idle_s };
            *sum = sum.saturating_add(narrow(seconds));
        }
    }

    /// What the probes measured of the run that began at `start`. Only after [`Self::sort`].
    pub fn add_use(&mut self, id: &str, start: Timestamp, probed: Probed) {
        if let Some(id_at) = self.find(key(id, start)).map(|job| job.id_at) {
            self.probed.insert(id_at, probed);
        }
    }

    /// Without this, a node is as large as the most that it held at once.
    pub fn set_node_sizes(&mut self, inventory: &Inventory) {
        let sizes = inventory.iter().filter_map(|(name, it)| {
            Some((*self.numbers.get(&**name)?, it.hardware.as_ref()?.cpus))
        });
        self.node_sizes = sizes.collect();
    }

    /// Keeps one row of each run, and lets a step find any job so far. Rows with one id and one start
    /// are of different jobs unless they agree on their end.
    pub fn sort(&mut self) {
        if self.is_sorted {
            return;
        }
        // Of the rows of one run, the first is then the last that was given with its nodes.
        self.jobs.sort_unstable_by_key(|job| {
            (
                job.id_hash,
                job.has_run,
                job.start,
                job.end,
                job.state,
                Reverse((job.first_node, job.id_at)),
            )
        });
        let rows = self.jobs.len();
        self.jobs.dedup_by(|earlier, last| {
            let is_same = (earlier.id_hash, earlier.has_run, earlier.start)
                == (last.id_hash, last.has_run, last.start)
                && earlier.run_end().agrees_with(last.run_end());
            if is_same {
                (last.joules, last.total_cpu_s) =
                    (last.joules.max(earlier.joules), last.total_cpu_s.max(earlier.total_cpu_s));
                if last.steps.last_end == 0 && last.steps.cpu_s.is_nan() {
                    last.steps = earlier.steps;
                }
            }
            is_same
        });
        self.left_out.repeated_jobs += (rows - self.jobs.len()) as u64;
        self.is_sorted = true;
        for (key, steps) in std::mem::take(&mut self.strays) {
            match self.find(key) {
                Some(job) => job.steps.add(steps),
                None => self.left_out.steps_without_job += 1,
            }
        }
    }

    /// The rows that it does not hold. Only after [`Self::sort`].
    pub fn left_out(&self) -> LeftOut {
        self.left_out
    }

    pub(super) fn hung(&self, job: &Entry) -> Hung {
        self.hangs.get(&job.id_at).copied().unwrap_or_default()
    }

    pub(super) fn probed(&self, job: &Entry) -> Option<&Probed> {
        self.probed.get(&job.id_at)
    }

    pub(super) fn id(&self, job: &Entry) -> &str {
        self.ids[job.id_at as usize..].lines().next().unwrap_or_default()
    }

    fn add_steps(&mut self, key: (u64, u32), steps: Steps) -> Result<()> {
        let (is_sorted, jobs) = (self.is_sorted, self.jobs.len());
        match self.find(key) {
            Some(job) => job.steps.add(steps),
            None if is_sorted => self.left_out.steps_without_job += 1,
            None => {
                if room::make_room(&mut self.strays, jobs)? {
                    self.ensure_room_for(jobs)?;
                }
                self.strays.push((key, steps));
            }
        }
        Ok(())
    }

    fn find(&mut self, key: (u64, u32)) -> Option<&mut Entry> {
        let after = match self.is_sorted {
            true => self
                .jobs
                .partition_point(|it| (it.id_hash, it.has_run, it.start) <= (key.0, true, key.1)),
            false => self.jobs.len(),
        };
        self.jobs[..after].last_mut().filter(|it| it.holds(key))
    }

    fn number(&mut self, name: &str) -> u32 {
        self.numbers.get(name).copied().unwrap_or_else(|| {
            let number = self.names.len() as u32;
            self.unchecked_bytes += BYTES_A_NAME + 2 * name.len();
            self.names.push(name.into());
            self.numbers.insert(name.into(), number);
            number
        })
    }
}
