//! The jobs and steps that hold nodes now.

use std::collections::{BTreeMap, HashMap};

use crate::{Change, Job, JobId, RawJobId, Resources, Run, Timestamp};

/// The components of one srun start within this of each other.
const SAME_START_S: i64 = 5;

/// A job that holds nodes. A component of a heterogeneous job is one of these.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct ActiveJob {
    /// Its own number.
    pub raw_id: RawJobId,
    /// `7`, `7_2` or `8+1`.
    pub id: JobId,
    /// Its owner.
    pub uid: u32,
    /// Its owner's name.
    pub user: String,
    /// False while it is being configured, suspended or completing.
    pub running: bool,
    /// It has ended, and Slurm is clearing its nodes.
    pub completing: bool,
    /// The owner's text.
    pub name: String,
    /// The owner's text.
    pub comment: String,
    /// The bank account.
    pub account: String,
    /// The partition it runs in.
    pub partition: String,
    /// Empty if it has none.
    pub qos: String,
    /// Empty if it runs in none.
    pub reservation: String,
    /// Made by salloc or srun, not sbatch.
    pub interactive: bool,
    /// Whether Slurm would put it back in the queue.
    pub can_requeue: bool,
    /// When it entered the queue.
    pub submit: Timestamp,
    /// When this run began.
    pub start: Timestamp,
    /// `None` if it has none.
    pub time_limit_s: Option<i64>,
    /// Whether it has a `--deadline`, so that a delay or a requeue could cost it its run.
    pub has_deadline: bool,
    /// Its script's path and arguments, which are the owner's text.
    pub command: String,
    /// What it holds.
    pub resources: Resources,
    /// Its memory on all of its nodes together, where Slurm counts that.
    pub memory_bytes: Option<u64>,
    /// What it asked for. `resources` has no shards, and GPUs only where Slurm accounts for them.
    pub gpu_request: GpuRequest,
    /// Its nodes, as a host list.
    pub node_list: String,
}

/// What a job asked for of GPUs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum GpuRequest {
    /// Nothing.
    #[default]
    None,
    /// Whole GPUs, or MIG instances.
    Whole,
    /// Shards, or a share under MPS.
    Share,
}

/// A running srun step.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct ActiveStep {
    /// As [`ActiveJob::id`].
    pub job_id: JobId,
    /// Its job's own number, once [`Allocation::group`] has found that.
    pub raw_id: RawJobId,
    /// Its place in the job, from 0.
    pub number: u32,
    /// Its program's, unless the owner gave another.
    pub name: String,
    /// When it began.
    pub start: Timestamp,
    /// Its nodes, as a host list.
    pub node_list: String,
}

/// One job or array task as a cancel sees it, with all its components.
#[derive(Debug, Clone, PartialEq)]
pub struct Allocation {
    /// The leader first. Never empty.
    pub components: Vec<ActiveJob>,
    /// Its running srun commands.
    pub steps: Vec<WholeStep>,
}

/// One srun, which in a heterogeneous job may span components.
#[derive(Debug, Clone, PartialEq)]
pub struct WholeStep {
    /// Its place in the job.
    pub number: u32,
    /// When it began.
    pub start: Timestamp,
    /// Its share of each component that it runs in. Never empty.
    pub parts: Vec<ActiveStep>,
}

impl ActiveJob {
    /// This run of the job.
    pub fn run(&self) -> Run {
        Run { id: self.id.clone(), start: self.start }
    }

    /// Whether it holds a GPU, or part of one.
    pub fn has_gpus(&self) -> bool {
        self.resources.gpus > 0 || self.gpu_request != GpuRequest::None
    }

    /// What is known of a finished job. sacct has no QOS, reservation or comment here, so no rule
    /// that asks for one applies.
    pub fn of_history(job: &Job) -> ActiveJob {
        ActiveJob {
            id: job.id.clone(),
            user: job.user.to_string(),
            running: true,
            name: job.name.to_string(),
            account: job.account.to_string(),
            partition: job.partition.to_string(),
            can_requeue: true,
            submit: job.submit,
            start: job.start.unwrap_or(job.submit),
            time_limit_s: job.time_limit_s,
            resources: job.resources,
            ..ActiveJob::default()
        }
    }

    /// Writes into its output. `A_1` would reach that of the array's last task.
    pub fn tell(&self, message: String) -> Change {
        Change::Tell { job: self.id.leader().unwrap_or(self.raw_id), message }
    }
}

impl WholeStep {
    /// One of which only its name is known.
    pub fn of(job_id: &JobId, number: u32) -> WholeStep {
        let part = ActiveStep { job_id: job_id.clone(), number, ..ActiveStep::default() };
        WholeStep { number, start: 0, parts: vec![part] }
    }

    /// Its id in each component, for scancel, which takes `8+1.0` for `8+0.0`.
    pub fn ids(&self) -> Vec<String> {
        let id = |part: &ActiveStep| match part.job_id.leader() {
            Some(_) => format!("{}.{}", part.raw_id.0, part.number),
            None => format!("{}.{}", part.job_id, part.number),
        };
        self.parts.iter().map(id).collect()
    }
}

impl Allocation {
    /// Sorts what squeue lists into allocations.
    pub fn group(jobs: Vec<ActiveJob>, mut steps: Vec<ActiveStep>) -> Vec<Allocation> {
        let mut by_id = BTreeMap::<String, Allocation>::new();
        for job in jobs {
            let empty = || Allocation { components: Vec::new(), steps: Vec::new() };
            by_id.entry(job.id.whole().to_owned()).or_insert_with(empty).components.push(job);
        }
        steps.sort_by(|a, b| (a.number, &a.job_id).cmp(&(b.number, &b.job_id)));
        for mut part in steps {
            let Some(allocation) = by_id.get_mut(part.job_id.whole()) else { continue };
            let Some(job) = allocation.component(&part.job_id) else { continue };
            part.raw_id = job.raw_id;
            let is_same = |step: &&mut WholeStep| {
                step.number == part.number && (step.start - part.start).abs() <= SAME_START_S
            };
            match allocation.steps.last_mut().filter(is_same) {
                Some(step) => step.parts.push(part),
                None => allocation.steps.push(WholeStep {
                    number: part.number,
                    start: part.start,
                    parts: vec![part],
                }),
            }
        }
        by_id
            .values_mut()
            .for_each(|allocation| allocation.components.sort_by_key(|job| job.raw_id));
        by_id.into_values().collect()
    }

    /// The component that runs the script.
    pub fn leader(&self) -> &ActiveJob {
        &self.components[0]
    }

    /// The component with this id.
    pub fn component(&self, id: &str) -> Option<&ActiveJob> {
        self.components.iter().find(|job| job.id == id)
    }

    /// Whether this is that run of the job, and not a later one with its id.
    pub fn is_run(&self, run: &Run) -> bool {
        self.component(&run.id).is_some_and(|job| job.start == run.start)
    }

    /// False while any part is being configured, suspended or completing.
    pub fn is_running(&self) -> bool {
        self.components.iter().all(|job| job.running)
    }

    /// Whether any component holds a GPU, or part of one.
    pub fn has_gpus(&self) -> bool {
        self.components.iter().any(ActiveJob::has_gpus)
    }

    /// What all its components hold.
    pub fn resources(&self) -> Resources {
        self.components.iter().map(|job| job.resources).sum()
    }

    /// The running step with this number in this component.
    pub fn step(&self, job_id: &str, number: u32) -> Option<&WholeStep> {
        self.steps.iter().find(|step| {
            step.number == number && step.parts.iter().any(|part| part.job_id == job_id)
        })
    }

    /// Each running step's share of each component.
    pub fn step_parts(&self) -> impl Iterator<Item = &ActiveStep> {
        self.steps.iter().flat_map(|step| &step.parts)
    }
}

/// Each job of these allocations, by its own number.
pub fn by_raw_id(allocations: &[Allocation]) -> HashMap<RawJobId, ActiveJob> {
    allocations
        .iter()
        .flat_map(|allocation| &allocation.components)
        .map(|job| (job.raw_id, job.clone()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn components_and_their_one_srun_go_together_and_array_tasks_stay_apart() {
        let job = |(id, raw_id): (&str, u32)| ActiveJob {
            id: id.into(),
            raw_id: RawJobId(raw_id),
            ..ActiveJob::default()
        };
        let step = |(id, number): (&str, u32)| ActiveStep {
            job_id: id.into(),
            number,
            ..ActiveStep::default()
        };
        let jobs = [("8+1", 9), ("8+0", 8), ("3_1", 4), ("3_2", 3)].map(job).to_vec();
        let steps = [("8+1", 0), ("3_2", 0), ("3_2", 1), ("8+0", 0), ("77", 0)].map(step).to_vec();
        let [first_task, last_task, heterogeneous] = &Allocation::group(jobs, steps)[..] else {
            panic!("not three")
        };
        assert!(first_task.steps.is_empty() && last_task.steps.len() == 2);
        assert_eq!((heterogeneous.leader().raw_id.0, heterogeneous.steps[0].parts.len()), (8, 2));
        assert_eq!(heterogeneous.steps.len(), 1);
    }
}
