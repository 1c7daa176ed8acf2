//! What a finished job used of what it asked for, and what to ask for next time.

use itertools::Itertools;
use scull_cluster::{HOUR_S, Job, State};
use serde::Serialize;

use crate::{JobUse, NodeUse};

/// Memory is asked for with so much to spare.
const SPARE_MEMORY: f64 = 1.25;
/// A job that has held this share of its memory should ask for more.
pub(crate) const NEARLY_FULL: f64 = 0.9;
/// Time is asked for with so much to spare.
const SPARE_TIME: f64 = 1.5;
/// A request is only worth changing if less than this share of it is needed.
const WORTH_CHANGING: f64 = 0.75;
/// The probes' figures stand for a job only if they cover this share of its run.
const ENOUGH_MEASURED: f64 = 0.5;
/// Of a larger job's nodes, the least and the most busy are shown.
const MOST_NODES_SHOWN: usize = 16;

/// What Slurm's accounts have of a job's memory.
#[derive(Debug, Clone, Copy, Default)]
pub struct AccountedMemory {
    /// What it was given on each node.
    pub asked: Option<u64>,
    /// The most that a step was polled at, on each of its nodes.
    pub peak: Option<u64>,
}

/// One of a job's nodes.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct NodeReview {
    pub node: String,
    pub cpus_used: Option<f64>,
    pub gpus_used: Option<f64>,
    pub memory_peak_bytes: u64,
    pub waiting_share: Option<f64>,
}

/// One finished run. A figure is `None` where it was not measured, and use is a mean over the run.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Review {
    pub id: String,
    pub state: State,
    pub elapsed_s: i64,
    pub time_limit_s: Option<i64>,
    /// The share of its run that the probes measured, on the node where that is least.
    pub measured_share: f64,
    pub nodes: u32,
    pub cpus: u32,
    pub cpus_used: Option<f64>,
    /// Whether that rests on Slurm's count, and Slurm has lost the time of a step that was killed.
    pub may_have_used_more: bool,
    pub gpus: u32,
    pub gpus_used: Option<f64>,
    /// On each node.
    pub memory_asked_bytes: Option<u64>,
    /// On the node where it held the most.
    pub memory_peak_bytes: Option<u64>,
    /// Whether a process that no look saw could have held more.
    pub may_have_held_more: bool,
    pub waiting_share: Option<f64>,
    /// For a job that timed out, for how long it had written no file.
    pub unsaved_s: Option<i64>,
    pub unsaved_cpu_hours: Option<f64>,
    /// Whether it could have saved on a signal in its last moments, unseen.
    pub may_have_saved_at_end: bool,
    /// The least busy first.
    pub by_node: Vec<NodeReview>,
    /// The lines for its script that would change.
    pub next_time: Vec<String>,
}

impl Review {
    /// From the accounts' record of a run, and what the probes measured of it.
    pub fn of(job: &Job, usage: Option<&JobUse>, memory: AccountedMemory) -> Review {
        let elapsed_s = job.elapsed_s.max(1) as f64;
        let least_measured = usage.and_then(|usage| {
            usage.nodes.iter().map(|used| used.cores.measured_s).reduce(f64::min)
        });
        let measured_share = (least_measured.unwrap_or(0.0) / elapsed_s).min(1.0);
        let whole = usage.filter(|_| measured_share >= ENOUGH_MEASURED);
        let [by_probes, gpus_used] = whole.map(JobUse::busy_on_average).unwrap_or_default();
        // A site that gathers no CPU time has 0 for every job.
        let by_slurm = job.usage.cpu_s.filter(|&cpu_s| cpu_s > 0.0).map(|cpu_s| cpu_s / elapsed_s);
        let of_a_part = || usage?.busy_on_average()[0];
        let nodes = usage.map_or(&[][..], |usage| &usage.nodes);
        let peak = nodes.iter().map(|used| used.memory.peak_bytes).max().filter(|&bytes| bytes > 0);
        let limit =
            usage.and_then(|usage| nodes.iter().filter_map(|used| usage.memory_limit(used)).max());
        let unsaved = usage
            .and_then(JobUse::unsaved)
            .filter(|unsaved| job.state == State::Timeout && job.end <= unsaved.holds_until);
        let unsaved_s = unsaved.map(|unsaved| (job.end - unsaved.since).clamp(0, job.elapsed_s));
        let mut review = Review {
            id: job.id.to_string(),
            state: job.state,
            elapsed_s: job.elapsed_s,
            time_limit_s: job.time_limit_s,
            measured_share,
            nodes: job.resources.nodes,
            cpus: job.resources.cpus,
            // Each of the two can miss some of the time, and neither can add any.
            cpus_used: by_probes.into_iter().chain(by_slurm).reduce(f64::max).or_else(of_a_part),
            may_have_used_more: by_probes.is_none()
                && by_slurm.is_some()
                && !matches!(job.state, State::Completed | State::Failed),
            gpus: job.resources.gpus,
            gpus_used,
            memory_asked_bytes: limit.or(memory.asked),
            memory_peak_bytes: peak.filter(|_| whole.is_some()).or(peak.max(memory.peak)),
            may_have_held_more: whole.is_none()
                || nodes.iter().any(|used| used.memory.may_hide_peak),
            waiting_share: usage.and_then(JobUse::waiting_share),
            unsaved_s,
            unsaved_cpu_hours: unsaved_s
                .map(|seconds| f64::from(job.resources.cpus) * seconds as f64 / HOUR_S as f64),
            may_have_saved_at_end: unsaved.is_some_and(|unsaved| unsaved.may_save_on_signal),
            by_node: by_node(nodes),
            next_time: Vec::new(),
        };
        let lines = review
            .size_options(job, whole)
            .into_iter()
            .chain(review.memory_option())
            .chain(review.time_options());
        review.next_time = lines.map(|option| format!("#SBATCH {option}")).collect();
        review
    }

    /// A job that broke off may not have reached its busiest part.
    fn has_run_its_course(&self) -> bool {
        matches!(self.state, State::Completed | State::Timeout)
    }

    /// By the busiest tick and not by the mean, so that the job would be no slower.
    fn size_options(&self, job: &Job, usage: Option<&JobUse>) -> Vec<String> {
        let Some(usage) = usage.filter(|_| self.has_run_its_course()) else { return Vec::new() };
        let in_steps = job.steps.iter().map(|step| step.nodes).max().unwrap_or(0);
        let nodes = (usage.nodes.iter().filter(|used| used.may_have_run).count() as u32)
            .max(in_steps)
            .max(1);
        let mut options = Vec::from_iter((nodes < self.nodes).then(|| format!("--nodes={nodes}")));
        let peak: f64 = usage.nodes.iter().map(|used| f64::from(used.cores.peak)).sum();
        let needed = (peak.max(self.cpus_used.unwrap_or(0.0)) - 0.1).ceil().max(1.0) as u32;
        let tasks = job
            .steps
            .iter()
            .filter_map(|step| step.tasks)
            .chain([usage.ranks, nodes])
            .max()
            .unwrap_or(1);
        let per_task = needed.div_ceil(tasks);
        if !usage.was_crowded
            && f64::from(tasks * per_task) <= WORTH_CHANGING * f64::from(self.cpus)
        {
            options.extend([format!("--ntasks={tasks}"), format!("--cpus-per-task={per_task}")]);
        }
        let opened = usage.nodes.iter().map(|used| used.gpus_opened).max().unwrap_or(0);
        let has_spare_gpus = self.gpus_used.is_some() && opened < self.gpus / self.nodes.max(1);
        options.extend(has_spare_gpus.then(|| match opened {
            0 => "--gres=none".to_owned(),
            _ => format!("--gres=gpu:{opened}"),
        }));
        options
    }

    fn memory_option(&self) -> Option<String> {
        const MB: f64 = (1 << 20) as f64;
        let rounded = |bytes: f64| {
            let step = if bytes < 4096.0 * MB { 100.0 * MB } else { 1024.0 * MB };
            step * (bytes / step).ceil()
        };
        let (asked, peak) = (self.memory_asked_bytes? as f64, self.memory_peak_bytes);
        let needed = match self.state {
            State::OutOfMemory => rounded(2.0 * asked),
            State::Completed => Some(rounded(SPARE_MEMORY * peak? as f64)).filter(|&needed| {
                let is_too_much = needed < WORTH_CHANGING * asked && !self.may_have_held_more;
                // Slurm's own figure may be mostly page cache.
                let is_measured = self.measured_share >= ENOUGH_MEASURED;
                is_too_much || is_measured && peak > Some((NEARLY_FULL * asked) as u64)
            })?,
            _ => return None,
        };
        Some(match needed / MB {
            megabytes @ ..=4100.0 => format!("--mem={megabytes}M"),
            megabytes => format!("--mem={}G", megabytes / 1024.0),
        })
    }

    fn time_options(&self) -> Vec<String> {
        let option = |seconds: f64| {
            let minutes = 5 * (seconds / 300.0).ceil().max(1.0) as i64;
            format!("--time={}:{:02}:00", minutes / 60, minutes % 60)
        };
        let (needed_s, limit_s) = (
            SPARE_TIME * self.elapsed_s as f64,
            self.time_limit_s.map_or(f64::MAX, |limit_s| limit_s as f64),
        );
        match self.state {
            State::Completed if needed_s.max(300.0) < WORTH_CHANGING * limit_s => {
                vec![option(needed_s)]
            }
            // A job that saves as it goes may be meant to run to its limit.
            State::Timeout
                if self.unsaved_s.is_some_and(|unsaved_s| 2 * unsaved_s > self.elapsed_s) =>
            {
                let signal = (!self.may_have_saved_at_end).then(|| "--signal=USR1@300".into());
                [option(2.0 * self.elapsed_s as f64)].into_iter().chain(signal).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn by_node(nodes: &[NodeUse]) -> Vec<NodeReview> {
    let review = |used: &NodeUse| NodeReview {
        node: used.node.clone(),
        cpus_used: used.cores.mean(),
        gpus_used: used.gpus.mean(),
        memory_peak_bytes: used.memory.peak_bytes,
        waiting_share: used.waiting.mean(),
    };
    let load = |node: &NodeReview| node.cpus_used.unwrap_or(0.0);
    let mut all =
        nodes.iter().map(review).sorted_by(|a, b| load(a).total_cmp(&load(b))).collect_vec();
    if all.len() > MOST_NODES_SHOWN {
        all.drain(MOST_NODES_SHOWN / 2..all.len() - MOST_NODES_SHOWN / 2);
    }
    all
}

#[cfg(test)]
mod tests {
    use scull_cluster::Usage;
    use scull_progress::{Memory, State::Progressing, Used};

    use super::*;
    use crate::job_use::tests::{add, job, on_cores};

    /// It ran for two hours on two cores and 200 MB of its first node, and saved after half an hour.
    fn review(state: State, slurms_cpu_s: f64) -> Review {
        review_after(120, false, state, slurms_cpu_s)
    }

    fn review_after(
        minutes_seen: u32,
        may_hide_peak: bool,
        state: State,
        slurms_cpu_s: f64,
    ) -> Review {
        let mut usage = JobUse::default();
        for minute in 1..minutes_seen {
            let memory = Memory { peak_bytes: 200 << 20, may_hide_peak, ..Memory::default() };
            let unsaved_s = Some(60.0 * (minute as f32 - 30.0).max(0.0));
            add(
                &mut usage,
                minute,
                &[Some(Used { memory, unsaved_s, ..on_cores(2.0, minute) }), None],
                Progressing,
            );
        }
        let (running, usage_by_slurm) =
            (job(2), Usage { cpu_s: Some(slurms_cpu_s), ..Usage::default() });
        let ended = Job {
            state,
            end: 7200,
            elapsed_s: 7200,
            time_limit_s: running.time_limit_s,
            resources: running.resources,
            usage: usage_by_slurm,
            ..Job::default()
        };
        Review::of(&ended, Some(&usage), AccountedMemory::default())
    }

    #[test]
    fn a_job_that_completed_is_told_to_ask_for_what_it_used() {
        let lines = review(State::Completed, 14_400.0).next_time.join(" ").replace("#SBATCH ", "");
        assert_eq!(lines, "--nodes=1 --ntasks=1 --cpus-per-task=2 --mem=300M --time=3:00:00");
        assert_eq!(review(State::Failed, 14_400.0).next_time, [""; 0]);
        assert_eq!(review(State::OutOfMemory, 0.0).next_time, ["#SBATCH --mem=2100M"]);
    }

    #[test]
    fn less_memory_is_not_advised_where_a_peak_may_have_gone_unseen() {
        for (minutes_seen, may_hide_peak) in [(120, true), (30, false)] {
            let review = review_after(minutes_seen, may_hide_peak, State::Completed, 14_400.0);
            assert!(review.may_have_held_more && !review.next_time.join(" ").contains("--mem"));
        }
    }

    #[test]
    fn where_slurm_gathers_no_cpu_time_the_part_that_was_measured_stands_for_the_run() {
        let used = [1, 30].map(|seen| review_after(seen, false, State::Completed, 0.0).cpus_used);
        assert_eq!(used, [None, Some(2.0)]);
    }

    #[test]
    fn a_timeout_keeps_the_cpu_time_that_slurm_lost_and_has_its_unsaved_hours() {
        let timeout = review(State::Timeout, 0.1);
        assert_eq!((timeout.cpus_used, timeout.unsaved_cpu_hours), (Some(2.0), Some(24.0)));
        assert_eq!(timeout.next_time.last().unwrap(), "#SBATCH --signal=USR1@300");
    }
}
