//! Jobs and steps as Slurm accounts for them, and what their endings mean.

use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::JobId;

/// Text that many jobs repeat, and can share: a history of millions must fit in memory.
pub type Text = arcstr::ArcStr;

/// Seconds since the Unix epoch.
pub type Timestamp = i64;

/// An hour, in seconds.
pub const HOUR_S: i64 = 3600;

/// How a job or step ended, in Slurm's words.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum State {
    #[default]
    Completed,
    Failed,
    Cancelled,
    Timeout,
    NodeFail,
    OutOfMemory,
    Preempted,
    Requeued,
    Deadline,
    BootFail,
    Resizing,
    Revoked,
}

impl State {
    const NAMES: [(State, &'static str, &'static str); 12] = [
        (State::Completed, "COMPLETED", "CD"),
        (State::Failed, "FAILED", "F"),
        (State::Cancelled, "CANCELLED", "CA"),
        (State::Timeout, "TIMEOUT", "TO"),
        (State::NodeFail, "NODE_FAIL", "NF"),
        (State::OutOfMemory, "OUT_OF_MEMORY", "OOM"),
        (State::Preempted, "PREEMPTED", "PR"),
        (State::Requeued, "REQUEUED", "RQ"),
        (State::Deadline, "DEADLINE", "DL"),
        (State::BootFail, "BOOT_FAIL", "BF"),
        (State::Resizing, "RESIZING", "RS"),
        (State::Revoked, "REVOKED", "RV"),
    ];

    /// The name that sacct prints.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// The state with this name or short code, in any letter case.
    pub fn from_name(name: &str) -> Option<State> {
        Self::NAMES
            .iter()
            .find(|(_, long, short)| {
                name.eq_ignore_ascii_case(long) || name.eq_ignore_ascii_case(short)
            })
            .map(|(state, ..)| *state)
    }

    /// Whether the work itself broke.
    pub fn is_failure(self) -> bool {
        matches!(self, State::Failed | State::OutOfMemory)
    }
}

/// What an ending means for the count of hours.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// FAILED or OUT_OF_MEMORY.
    Failed,
    /// Hung until its limit or its owner ended it. A failure, but shown apart.
    Stalled,
    /// COMPLETED, or TIMEOUT where the site counts that as good.
    Good,
    /// Counts as neither.
    Other,
}

impl Ending {
    /// Whether stopping the job would have saved hours.
    pub fn is_failure(self) -> bool {
        matches!(self, Ending::Failed | Ending::Stalled)
    }
}

/// The unit in which a site counts hours.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// Allocated CPUs × hours.
    #[default]
    Cpu,
    /// Allocated GPUs × hours.
    Gpu,
    /// Slurm's billing weight × hours.
    Billing,
}

impl Unit {
    /// The unit's name in a sentence.
    pub fn label(self) -> &'static str {
        match self {
            Unit::Cpu => "CPU-hours",
            Unit::Gpu => "GPU-hours",
            Unit::Billing => "billing-hours",
        }
    }
}

/// How a site counts hours.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Accounting {
    /// The unit of every budget and figure.
    #[default(Unit::Cpu)]
    pub unit: Unit,
    /// Many jobs run to their limit on purpose and restart from a checkpoint.
    #[default(true)]
    pub timeout_is_good: bool,
}

/// What a job holds while it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Resources {
    pub nodes: u32,
    pub cpus: u32,
    pub gpus: u32,
    /// `None` where the accounting has no billing weight; Slurm then bills CPUs.
    pub billing: Option<u32>,
}

impl std::iter::Sum for Resources {
    fn sum<I: Iterator<Item = Resources>>(parts: I) -> Resources {
        let add = |a: Resources, b: Resources| Resources {
            nodes: a.nodes + b.nodes,
            cpus: a.cpus + b.cpus,
            gpus: a.gpus + b.gpus,
            billing: a.billing.zip(b.billing).map(|(a, b)| a + b),
        };
        parts.reduce(add).unwrap_or_default()
    }
}

/// A way to count what jobs hold: a [`Unit`], or a site's price for it.
pub trait Meter: Copy {
    /// What one hour of these resources counts as.
    fn rate(self, held: &Resources) -> f64;
}

impl Meter for Unit {
    fn rate(self, held: &Resources) -> f64 {
        f64::from(match self {
            Unit::Cpu => held.cpus,
            Unit::Gpu => held.gpus,
            Unit::Billing => held.billing.unwrap_or(held.cpus),
        })
    }
}

impl Resources {
    /// The hours that holding these resources for `seconds` costs.
    pub fn hours(&self, unit: impl Meter, seconds: i64) -> f64 {
        unit.rate(self) * seconds.max(0) as f64 / 3600.0
    }
}

/// One finished run of a job. A requeued job has one for each run.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Job {
    /// As sacct prints it: `7`, `7_2` for an array task, `8+1` for a heterogeneous component.
    pub id: JobId,
    /// Empty where the history names none.
    pub user: Text,
    /// The owner's text; never trust it.
    pub name: Text,
    /// The bank account.
    pub account: Text,
    /// The partition it ran in.
    pub partition: Text,
    /// When it entered the queue.
    pub submit: Timestamp,
    /// `None` for a job that was cancelled in the queue.
    pub start: Option<Timestamp>,
    /// When it ended.
    pub end: Timestamp,
    /// Time spent running, which leaves out any suspension.
    pub elapsed_s: i64,
    /// `None` for no limit, or the partition's.
    pub time_limit_s: Option<i64>,
    /// What it was given.
    pub resources: Resources,
    /// The CPUs it asked for, which may be fewer than it was given.
    pub requested_cpus: Option<u32>,
    /// The highest CPU frequency it asked for.
    pub cpu_khz: Option<u32>,
    /// Its nodes, as a Slurm host list.
    pub node_list: Text,
    /// How it ended.
    pub state: State,
    /// What its script or first failed task gave.
    pub exit_code: Option<ExitCode>,
    /// What was measured over the run.
    pub usage: Usage,
    /// If it was spared, how many stopped jobs it stands for in training.
    #[serde(default)]
    pub stands_for: u32,
    /// Its srun steps, by number. The batch, extern and interactive steps are not among them.
    pub steps: Vec<Step>,
}

/// Whether Slurm made this name up, for a job whose owner gave it none.
pub fn is_named_by_slurm(name: &str) -> bool {
    ["wrap", "sbatch", "bash", "sh", "interactive", "allocation"].contains(&name)
}

/// One finished srun step.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Step {
    /// Its place in the job, from 0.
    pub number: u32,
    /// The program's name unless the owner gave another.
    pub name: Text,
    /// When it started.
    pub start: Timestamp,
    /// When it ended.
    pub end: Timestamp,
    /// How many nodes it ran on.
    pub nodes: u32,
    /// How many ranks it started.
    pub tasks: Option<u32>,
    /// The highest CPU frequency it asked for.
    pub cpu_khz: Option<u32>,
    /// Its nodes, as a Slurm host list.
    pub node_list: Text,
    /// How it ended.
    pub state: State,
    /// What was measured over the run, if anything was.
    pub usage: Option<Box<Usage>>,
}

/// Statistics that exist only once a run has ended, so no live model may read them.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Usage {
    pub disk_read_bytes: Option<f64>,
    pub disk_write_bytes: Option<f64>,
    pub virtual_memory_bytes: Option<f64>,
    pub energy_joules: Option<f64>,
    /// A job's is TotalCPU, which misses much of a killed step's. A step's is as Slurm polled it.
    pub cpu_s: Option<f64>,
    /// A step's, added up over its GPUs.
    pub gpu_percent: Option<f64>,
}

/// As sacct prints it, `1:0`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct ExitCode {
    pub status: u8,
    pub signal: u8,
}

/// What Slurm's polls found of one step. The batch and extern steps have this too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Polled {
    /// Its number, or `batch`, `extern` or `interactive`.
    pub step: Text,
    pub start: Timestamp,
    pub cpu_s: Option<f64>,
    pub gpu_percent: Option<f64>,
}

impl Polled {
    /// `None` if nothing was found.
    pub fn of(step: impl ToString, start: Timestamp, usage: Usage) -> Option<Polled> {
        let Usage { cpu_s, gpu_percent, .. } = usage;
        cpu_s.or(gpu_percent).map(|_| Polled {
            step: step.to_string().into(),
            start,
            cpu_s,
            gpu_percent,
        })
    }
}

impl Usage {
    /// As a step holds it.
    pub fn if_any(self) -> Option<Box<Usage>> {
        (self != Usage::default()).then(|| self.into())
    }
}

impl Step {
    /// What Slurm's polls found of it.
    pub fn polled(&self) -> Option<Polled> {
        Polled::of(self.number, self.start, self.usage())
    }

    /// What was measured over the run.
    pub fn usage(&self) -> Usage {
        self.usage.as_deref().copied().unwrap_or_default()
    }
}

impl Job {
    /// What its ending means.
    pub fn ending(&self, accounting: Accounting) -> Ending {
        match self.state {
            _ if self.state.is_failure() => Ending::Failed,
            _ if self.stalled() => Ending::Stalled,
            State::Completed => Ending::Good,
            State::Timeout if accounting.timeout_is_good => Ending::Good,
            _ => Ending::Other,
        }
    }

    /// Whether it failed or stalled: the label of the static models.
    pub fn failed(&self) -> bool {
        self.state.is_failure() || self.stalled()
    }

    fn stalled(&self) -> bool {
        matches!(self.state, State::Timeout | State::Cancelled)
            && self.steps.last().is_some_and(|step| step.state.is_failure())
    }

    /// The hours of its whole run.
    pub fn hours(&self, unit: impl Meter) -> f64 {
        self.resources.hours(unit, self.elapsed_s)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_state_is_found_by_its_own_name() {
        for (state, ..) in State::NAMES {
            assert_eq!(State::from_name(&state.name().to_lowercase()), Some(state));
        }
    }

    #[test]
    fn a_timeout_after_a_failed_last_step_is_a_stall() {
        let ending = |state, steps: &[State], timeout_is_good| {
            let steps = steps.iter().map(|&state| Step { state, ..Step::default() }).collect();
            Job { state, steps, ..Job::default() }
                .ending(Accounting { timeout_is_good, ..Accounting::default() })
        };
        assert_eq!(
            ending(State::Timeout, &[State::Completed, State::Failed], true),
            Ending::Stalled
        );
        assert_eq!(ending(State::Timeout, &[State::Failed, State::Cancelled], true), Ending::Good);
        assert_eq!(ending(State::Timeout, &[], false), Ending::Other);
        assert_eq!(ending(State::Completed, &[State::Failed], true), Ending::Good);
        assert_eq!(ending(State::NodeFail, &[State::Failed], true), Ending::Other);
    }
}
