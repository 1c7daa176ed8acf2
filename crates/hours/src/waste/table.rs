//! A history's jobs in about 140 bytes each, so that millions fit in memory.

use std::hash::{DefaultHasher, Hash, Hasher};

use scull_cluster::{
    ExitCode, Inventory, Job, Map, Polled, Resources, State, Step, Text, Timestamp, hostlist,
};
use scull_engine::hold::{Ended, LikeKey};

/// One run. Names are numbered, from 0 for none, and a measure that is missing is NaN.
pub(super) struct Entry {
    id_hash: u64,
    pub id_at: u32,
    pub user: u32,
    pub account: u32,
    pub partition: u32,
    pub first_node: u32,
    pub keys: [Option<LikeKey>; 3],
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
    pub stuck_s: u32,
    pub idle_s: u32,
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
        Ended {
            keys: self.keys,
            submit,
            start,
            end,
            time_limit_s,
            state: self.state,
            exit_code: self.exit_code,
        }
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
        }
    }
}

impl JobTable {
    /// Its steps are added apart.
    pub fn add_job(&mut self, job: &Job) {
        let (id_hash, start) = key(&job.id, job.start.unwrap_or(job.end));
        let Resources { nodes, cpus, gpus, billing } = job.resources;
        let entry = Entry {
            id_hash,
            id_at: self.ids.len() as u32,
            user: self.number(&job.user),
            account: self.number(&job.account),
            partition: self.number(&job.partition),
            first_node: self.number(&hostlist::first(&job.node_list)),
            keys: Ended::of(job).map_or([None; 3], |it| it.keys),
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
            stuck_s: 0,
            idle_s: 0,
        };
        self.ids.extend([&*job.id, "\n"]);
        self.jobs.push(entry);
        self.is_sorted = false;
    }

    /// An srun step, with what was polled of it.
    pub fn add_step(&mut self, id: &str, step: &Step) {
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
        self.add_steps(key(id, step.start), steps);
    }

    /// Of a batch, extern or interactive step.
    pub fn add_polled(&mut self, id: &str, polled: &Polled) {
        let (cpu_s, gpu_percent) = (measure(polled.cpu_s), measure(polled.gpu_percent));
        self.add_steps(
            key(id, polled.start),
            Steps { cpu_s, script_cpu_s: cpu_s, gpu_percent, ..Steps::NONE },
        );
    }

    /// Time in which the probes found the run that began at `start` stuck, or else idle. Only after [`Self::sort`].
    pub fn add_hang(&mut self, id: &str, start: Timestamp, seconds: i64, is_stuck: bool) {
        if let Some(job) = self.find(key(id, start)) {
            let sum = if is_stuck { &mut job.stuck_s } else { &mut job.idle_s };
            *sum = sum.saturating_add(narrow(seconds));
        }
    }

    /// Without this, a node is as large as the most that it held at once.
    pub fn set_node_sizes(&mut self, inventory: &Inventory) {
        let sizes = inventory.iter().filter_map(|(name, it)| {
            Some((*self.numbers.get(&**name)?, it.hardware.as_ref()?.cpus))
        });
        self.node_sizes = sizes.collect();
    }

    /// Keeps the last row of each run, and lets a step find any job so far.
    pub fn sort(&mut self) {
        self.jobs.sort_unstable_by_key(|it| {
            (it.id_hash, it.has_run, it.start, std::cmp::Reverse(it.id_at))
        });
        self.jobs.dedup_by(|earlier, last| {
            let is_same = (earlier.id_hash, earlier.has_run, earlier.start)
                == (last.id_hash, last.has_run, last.start);
            if is_same {
                (last.joules, last.total_cpu_s) =
                    (last.joules.max(earlier.joules), last.total_cpu_s.max(earlier.total_cpu_s));
                if last.steps.last_end == 0 && last.steps.cpu_s.is_nan() {
                    last.steps = earlier.steps;
                }
            }
            is_same
        });
        self.is_sorted = true;
        std::mem::take(&mut self.strays)
            .into_iter()
            .for_each(|(key, steps)| self.add_steps(key, steps));
    }

    pub(super) fn id(&self, job: &Entry) -> &str {
        self.ids[job.id_at as usize..].lines().next().unwrap_or_default()
    }

    fn add_steps(&mut self, key: (u64, u32), steps: Steps) {
        let is_sorted = self.is_sorted;
        match self.find(key) {
            Some(job) => job.steps.add(steps),
            None if is_sorted => {}
            None => self.strays.push((key, steps)),
        }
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
            self.names.push(name.into());
            self.numbers.insert(name.into(), number);
            number
        })
    }
}
