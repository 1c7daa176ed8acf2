//! Where a history's allocated hours went: how each job ended, and what its accounts show within that.

mod node_share;
mod repeats;
mod room;
mod table;

use anyhow::Result;
use serde::Serialize;

pub use self::table::{JobTable, LeftOut, Probed};
use self::{
    repeats::AfterFailures,
    table::{Entry, Hung},
};
use scull_cluster::{Accounting, Resources, State, Timestamp};
use scull_engine::hold::{Held, HoldRule};

/// A script may need so long to tidy up after its last step.
const TIDYING_S: u32 = 120;
/// A shorter job's use says little, since Slurm polls it seldom.
const SHORTEST_MEASURED_S: u32 = 600;
/// Less than this share of what a job holds is almost no use.
const ALMOST_NONE: f32 = 0.01;

/// What is known of some of a job's time. No second has two.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Finding {
    Stuck,
    AfterFailedStep,
    Idle,
    Repeat,
    NoGpuUse,
    NoCpuUse,
    Unsaved,
    Saved,
}

/// Whether some time was wasted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Wasted {
    Certainly,
    Perhaps,
    NoSign,
}

impl Wasted {
    /// A job that is cut short may have been meant to be, and one that completed gave a result.
    pub fn of(state: State, finding: Option<Finding>) -> Wasted {
        match (state, finding) {
            (State::Failed | State::OutOfMemory | State::NodeFail | State::BootFail, _) => {
                Wasted::Certainly
            }
            (State::Completed | State::Resizing, None) => Wasted::NoSign,
            (_, Some(Finding::Saved)) => Wasted::NoSign,
            (_, Some(Finding::Stuck | Finding::Unsaved)) => Wasted::Certainly,
            (State::Timeout | State::Cancelled, Some(Finding::AfterFailedStep)) => {
                Wasted::Certainly
            }
            _ => Wasted::Perhaps,
        }
    }
}

/// One run of a job, with its time shared out.
#[allow(missing_docs)]
pub struct JobHours<'a> {
    pub id: &'a str,
    pub user: &'a str,
    pub account: &'a str,
    pub partition: &'a str,
    pub end: Timestamp,
    pub state: State,
    pub resources: Resources,
    /// Its nodes, times its share of each one's CPUs.
    pub own_nodes: f64,
    /// What its nodes drew, if Slurm has that: the same for every job that shared them.
    pub watts_a_node: Option<f64>,
    /// Seconds that add up to its whole run.
    pub parts: [(Option<Finding>, i64); 5],
    /// The shares of its cores and of its GPUs that it left unused, where that is known.
    pub unused: [Option<f64>; 2],
    /// What a hold at `balanced` would have done to it.
    pub held: Option<Held>,
}

/// A history, gone through once so that any part of it can be added up.
pub struct Analysis {
    table: JobTable,
    after_failures: Vec<AfterFailures>,
    node_cpus: Vec<u32>,
    /// By partition. Slurm gives 0 where it can't measure, so some job must have shown more.
    measures_gpus: Vec<bool>,
    /// The same of TotalCPU, which `sacct --allocations` gives as 0.
    measures_cpus: bool,
}

impl Analysis {
    /// Of all the jobs in a table. Fails if that needs more memory than this process may have.
    pub fn of(mut table: JobTable, rule: &HoldRule, accounting: Accounting) -> Result<Analysis> {
        table.sort();
        table.jobs.sort_unstable_by_key(|job| (!job.has_run, job.user, job.end, job.id_at));
        let ran = &table.jobs[..table.jobs.partition_point(|it| it.has_run)];
        let mut measures_gpus = vec![false; table.names.len()];
        ran.iter()
            .for_each(|it| measures_gpus[it.partition as usize] |= it.steps.gpu_percent > 0.0);
        Ok(Analysis {
            after_failures: repeats::of(ran, rule, accounting)?,
            node_cpus: node_share::cpus_of_nodes(ran, &table)?,
            measures_gpus,
            measures_cpus: ran.iter().any(|it| it.total_cpu_s > 0.0),
            table,
        })
    }

    /// Every job.
    pub fn jobs(&self) -> impl Iterator<Item = JobHours<'_>> {
        let name = |number: u32| &*self.table.names[number as usize];
        self.table.jobs.iter().enumerate().map(move |(place, it)| {
            let (resources, node_s) =
                (it.resources(), f64::from(it.nodes) * f64::from(it.elapsed_s));
            let whole_nodes =
                f64::from(it.cpus) / f64::from(self.node_cpus[it.first_node as usize]);
            let AfterFailures { is_repeat, held } =
                self.after_failures.get(place).copied().unwrap_or_default();
            JobHours {
                id: self.table.id(it),
                user: name(it.user),
                account: name(it.account),
                partition: name(it.partition),
                end: it.end.into(),
                state: it.state,
                resources,
                own_nodes: whole_nodes.min(it.nodes.into()),
                watts_a_node: (it.joules > 0.0 && node_s > 0.0)
                    .then(|| f64::from(it.joules) / node_s),
                parts: self.parts(it, is_repeat),
                unused: self.unused_shares(it),
                held,
            }
        })
    }

    fn parts(&self, job: &Entry, is_repeat: bool) -> [(Option<Finding>, i64); 5] {
        let tail =
            if job.steps.has_last_failed { job.end.saturating_sub(job.steps.last_end) } else { 0 };
        // The script may have gone on to work without srun.
        let is_kept = tail > TIDYING_S && job.steps.script_cpu_s < 0.5 * tail as f32;
        // Each of these lasts until the job's end, so they lie within each other.
        let Hung { stuck_s, idle_s } = self.table.hung(job);
        let stuck = stuck_s.min(job.elapsed_s);
        let after = if is_kept { tail.clamp(stuck, job.elapsed_s) } else { stuck };
        let idle = idle_s.clamp(after, job.elapsed_s);
        let unsaved = self.table.probed(job).and_then(|probed| probed.unsaved);
        let unsaved = unsaved.filter(|unsaved| {
            job.state == State::Timeout && i64::from(job.end) <= unsaved.holds_until
        });
        let since_write = unsaved.map_or(idle, |unsaved| {
            (i64::from(job.end) - unsaved.since).clamp(idle.into(), job.elapsed_s.into()) as u32
        });
        let is_lost = unsaved.is_some_and(|unsaved| !unsaved.may_save_on_signal);
        let rest = if is_repeat { Some(Finding::Repeat) } else { self.unused(job) };
        let is_saved = unsaved.is_some_and(|unsaved| unsaved.has_written);
        [
            (Some(Finding::Stuck), stuck),
            (Some(Finding::AfterFailedStep), after - stuck),
            (Some(Finding::Idle), idle - after),
            (is_lost.then_some(Finding::Unsaved).or(rest), since_write - idle),
            (rest.or(is_saved.then_some(Finding::Saved)), job.elapsed_s - since_write),
        ]
        .map(|(finding, seconds)| (finding, seconds.into()))
    }

    /// What the probes measured of a job, if that was most of its run.
    fn probed(&self, job: &Entry) -> Option<&Probed> {
        self.table.probed(job).filter(|probed| 2.0 * probed.measured_s >= f64::from(job.elapsed_s))
    }

    /// The cores that a job kept busy on average, by the accounts.
    fn accounted_cores(&self, job: &Entry) -> Option<f32> {
        let steps = &job.steps;
        // TotalCPU leaves out what a killed process's children had used. Slurm's polls have it.
        let is_killed = !matches!(job.state, State::Completed | State::Failed)
            || job.exit_code.is_some_and(|it| it.signal > 0)
            || steps.has_killed;
        let is_polled = !steps.cpu_s.is_nan() && !steps.has_unpolled;
        let is_known =
            (is_polled || self.measures_cpus && !is_killed) && job.elapsed_s >= SHORTEST_MEASURED_S;
        Some(job.total_cpu_s.max(steps.cpu_s) / job.elapsed_s as f32)
            .filter(|cores| is_known && !cores.is_nan())
    }

    fn unused_shares(&self, job: &Entry) -> [Option<f64>; 2] {
        // Without srun, the accounts have only the first node's time.
        let accounted =
            self.accounted_cores(job).filter(|_| job.nodes == 1 || job.steps.last_end > 0);
        let probed = self.probed(job);
        let cores = probed
            .and_then(|probed| probed.cores)
            .into_iter()
            .chain(accounted.map(f64::from))
            .reduce(f64::max);
        // Slurm keeps one reading of a GPU, which is no mean.
        let gpus = probed.and_then(|probed| probed.gpus);
        [(cores, job.cpus), (gpus, job.gpus)]
            .map(|(used, held)| Some((1.0 - used.filter(|_| held > 0)? / f64::from(held)).max(0.0)))
    }

    fn unused(&self, job: &Entry) -> Option<Finding> {
        let (steps, has_gpus, probed) = (&job.steps, job.gpus > 0, self.probed(job));
        if job.elapsed_s < SHORTEST_MEASURED_S {
            return None;
        }
        if let Some(gpus) = probed.and_then(|probed| probed.gpus) {
            return (gpus < ALMOST_NONE.into()).then_some(Finding::NoGpuUse);
        }
        if has_gpus && self.measures_gpus[job.partition as usize] && !steps.gpu_percent.is_nan() {
            let is_unused = steps.gpu_percent < 100.0 * ALMOST_NONE && !steps.has_unpolled;
            return is_unused.then_some(Finding::NoGpuUse);
        }
        let by_probes = probed.and_then(|probed| probed.cores).map(|cores| cores as f32);
        let used = by_probes.into_iter().chain(self.accounted_cores(job)).reduce(f32::max)?;
        // One core may be enough to keep GPUs busy, and without srun only the first node's are counted.
        let cores =
            if has_gpus || job.nodes > 1 && steps.last_end == 0 { 1.0 } else { job.cpus as f32 };
        (used < ALMOST_NONE * cores).then_some(Finding::NoCpuUse)
    }

    /// The columns that no job has, each with what can't be shown without it.
    pub fn missing(&self) -> Vec<(&'static str, &'static str)> {
        let any = |has: fn(&Entry) -> bool| self.table.jobs.iter().any(has);
        let all = [
            (any(|it| it.user > 0), "User", "whose the hours are, and repeats of a failure"),
            (any(|it| it.account > 0), "Account", "the hours by account"),
            (any(|it| it.partition > 0), "Partition", "the hours by partition"),
            (any(|it| it.submit < it.start), "Submit", "what holding would save"),
            (self.table.has_job_names, "JobName", "repeats of one name"),
            (any(|it| it.exit_code.is_some()), "ExitCode", "whether failures were alike"),
            (any(|it| it.gpus > 0 || it.billing > 0), "AllocTRES", "GPU-hours"),
            (any(|it| it.steps.last_end > 0), "srun steps", "jobs that ran on after a failed step"),
            (self.measures_cpus, "TotalCPU", "jobs that used almost no CPU"),
            (
                any(|it| !it.steps.cpu_s.is_nan()),
                "TRESUsageInTot",
                "the CPU use of jobs that were killed",
            ),
            (
                !any(|it| it.gpus > 0) || self.measures_gpus.contains(&true),
                "gres/gpuutil in TRESUsageInTot",
                "unused GPUs",
            ),
            (any(|it| it.joules > 0.0), "ConsumedEnergyRaw", "measured kWh"),
            (any(|it| it.first_node > 0), "NodeList", "each job's share of a shared node's energy"),
        ];
        all.into_iter()
            .filter(|it| !it.0 && !self.table.jobs.is_empty())
            .map(|it| (it.1, it.2))
            .collect()
    }
}

#[cfg(test)]
mod tests;
