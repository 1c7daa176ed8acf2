//! One row of `scull top`.

use scull_cluster::{ActiveJob, JobId, Timestamp};
use scull_progress::{Answer, State};
use serde::{Deserialize, Serialize};

use crate::{Forewarning, JobUse, review::NEARLY_FULL, size, tenths};

/// In the order of the list, a GPU-hour weighs as much as so many CPU-hours.
const CPU_HOURS_A_GPU_HOUR: f64 = 32.0;
/// A job that keeps this share of what it holds busy uses it well.
const WELL_USED: f64 = 0.8;
const LONGEST_TEXT: usize = 300;

/// What scull has done about a running job, or in shadow mode would have done. The gravest is last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Standing {
    WouldWarn,
    Warned,
    Spared,
    WouldStop,
    Stopping,
    Kept,
    LeftAlone,
}

impl Standing {
    /// For a table.
    pub fn words(self) -> &'static str {
        ["would warn", "warned", "spared", "would stop", "stopping", "kept", "left alone"]
            [self as usize]
    }
}

/// One running job. A figure is `None` where it is not measured.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Running {
    pub id: JobId,
    pub user: String,
    pub name: String,
    pub state: State,
    /// For how long it has been in that state.
    pub lasted_s: Option<i64>,
    pub reason: String,
    pub action: Option<Standing>,
    pub elapsed_s: i64,
    pub nodes: u32,
    pub cpus: u32,
    /// Over the latest tick, as `gpus_used` is.
    pub cpus_used: Option<f64>,
    pub gpus: u32,
    pub gpus_used: Option<f64>,
    /// On the node where it holds the most.
    pub memory_bytes: Option<u64>,
    pub memory_limit_bytes: Option<u64>,
    pub wasted_cpu_hours: Option<f64>,
    pub wasted_gpu_hours: Option<f64>,
}

fn clipped(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).collect()
}

impl Running {
    /// `progress` is the probes' answer, and since when it has had its state.
    pub fn of(
        job: &ActiveJob,
        usage: &JobUse,
        progress: Option<(&Answer, Timestamp)>,
        (coming, now): (&[Forewarning], Timestamp),
    ) -> Running {
        let rounded = |figure: Option<f64>| figure.map(|figure| (figure * 1e4).round() / 1e4);
        let [cpus_used, gpus_used] = usage.busy_now().map(rounded);
        let [wasted_cpu_hours, wasted_gpu_hours] = usage.wasted_hours(job).map(rounded);
        let without_gpus = (job.resources.gpus == 0 && !job.has_gpus()).then_some(0.0);
        let fullest = usage
            .nodes
            .iter()
            .filter(|used| used.seen_at().is_some())
            .max_by_key(|used| used.memory.bytes);
        let mut row = Running {
            id: job.id.clone(),
            user: job.user.clone(),
            name: clipped(&job.name),
            state: progress.map_or(State::Unknown, |(answer, _)| answer.state),
            lasted_s: progress.map(|(_, since)| (now - since.max(job.start)).max(0)),
            reason: String::new(),
            action: None,
            elapsed_s: (now - job.start).max(0),
            nodes: job.resources.nodes,
            cpus: job.resources.cpus,
            cpus_used,
            gpus: job.resources.gpus,
            gpus_used: gpus_used.or(without_gpus),
            memory_bytes: fullest.map(|used| used.memory.bytes),
            memory_limit_bytes: fullest.map_or(usage.memory_asked, |used| usage.memory_limit(used)),
            wasted_cpu_hours,
            wasted_gpu_hours: wasted_gpu_hours.or(without_gpus),
        };
        row.reason = clipped(&row.one_reason(progress.map(|(answer, _)| answer), coming));
        row
    }

    fn one_reason(&self, answer: Option<&Answer>, coming: &[Forewarning]) -> String {
        let Some(answer) = answer else { return "No probe reports from its nodes.".into() };
        let uses = |used: Option<f64>, held: u32, noun: &str| {
            let used = used.filter(|&used| used < WELL_USED * f64::from(held))?;
            let used = if used < 0.01 { "almost none".into() } else { tenths(used) };
            Some(format!("It uses {used} of its {}.", scull_cluster::count(held.into(), noun)))
        };
        let straggler = || {
            let name = answer.balance.as_ref()?.straggler.as_ref()?.name();
            Some(format!("Its other ranks keep waiting for {name}."))
        };
        let nearly_full = || {
            let (held, limit) = self.memory_bytes.zip(self.memory_limit_bytes)?;
            (held as f64 > NEARLY_FULL * limit as f64).then(|| {
                format!("It holds {} of memory, and its limit is {}.", size(held), size(limit))
            })
        };
        let underuse = || {
            uses(self.gpus_used, self.gpus, "GPU")
                .or_else(|| uses(self.cpus_used, self.cpus, "core"))
        };
        let found = match answer.state {
            State::Stuck | State::Idle | State::Blocked if !answer.detail.is_empty() => {
                Some(answer.detail.clone())
            }
            _ => coming
                .first()
                .map(|first| first.reason.clone())
                .or_else(nearly_full)
                .or_else(straggler)
                .or_else(underuse),
        };
        found.unwrap_or_else(|| match (answer.state, self.cpus_used) {
            (State::Unknown, _) => format!("It can't be judged: {}.", answer.detail),
            (_, None) => "Its use was not measured at the last tick.".into(),
            _ => "It uses what it holds.".into(),
        })
    }

    /// What the list is ordered by.
    pub fn waste(&self) -> f64 {
        self.wasted_cpu_hours.unwrap_or(0.0)
            + CPU_HOURS_A_GPU_HOUR * self.wasted_gpu_hours.unwrap_or(0.0)
    }
}
