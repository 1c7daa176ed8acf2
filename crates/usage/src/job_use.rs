//! One run's use of all of its nodes, and what it has wasted.

use scull_cluster::{ActiveJob, HOUR_S, Timestamp};
use scull_progress::{Report, State};
use serde::{Deserialize, Serialize};

use crate::{NodeUse, node_use::Metered};

/// A job that ends within so many ticks of its last report was seen to its end.
const LAST_TICKS: f64 = 3.0;
/// Slurm ends a job up to a minute after its limit, and may take half a minute over that.
const ENDING_S: f64 = 90.0;

/// What one run of a job has used. Each component of a heterogeneous job has its own.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobUse {
    /// Each of its nodes.
    pub nodes: Vec<NodeUse>,
    /// The memory that Slurm gave it on each node, on average.
    pub memory_asked: Option<u64>,
    /// The most ranks that it was seen to have.
    pub ranks: u32,
    /// Whether its threads were ever crowded for long, so that its use says little of its needs.
    pub was_crowded: bool,
    /// The seconds of cores and of GPUs that it kept busy while it made no progress.
    hung_s: [f64; 2],
    /// Whether some of its work may be saved elsewhere: it is interactive, or one component of several.
    may_save_elsewhere: bool,
    tick_s: f64,
}

/// When a job last saved, as far as the probes saw.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsaved {
    /// It has written no file since then.
    pub since: Timestamp,
    /// Whether it wrote one then. If not, that is when it was first looked at.
    pub has_written: bool,
    /// Whether it handles a signal on which it could still save.
    pub may_save_on_signal: bool,
    /// What was seen holds for a job that has ended by this time.
    pub holds_until: Timestamp,
}

impl JobUse {
    /// Takes in a tick's reports of these nodes, and the state that the probes find the job in.
    pub fn add<'a>(
        &mut self,
        (job, nodes): (&ActiveJob, Vec<String>),
        report_of: impl Fn(&str) -> Option<&'a Report>,
        state: Option<State>,
        tick_s: f64,
    ) {
        if !self.nodes.iter().map(|used| &used.node).eq(&nodes) {
            self.nodes = nodes.into_iter().map(NodeUse::new).collect();
        }
        self.memory_asked =
            job.memory_bytes.map(|bytes| bytes / u64::from(job.resources.nodes.max(1)));
        (self.tick_s, self.may_save_elsewhere) =
            (tick_s, job.interactive || job.id.leader().is_some());
        let is_hung = matches!(state, Some(State::Stuck | State::Idle | State::Blocked));
        let mut ranks = 0;
        for used in &mut self.nodes {
            let report = report_of(&used.node);
            let seconds = used.add(job, report, tick_s);
            for (hung_s, metered) in
                self.hung_s.iter_mut().zip([used.cores, used.gpus]).filter(|_| is_hung)
            {
                *hung_s += seconds * f64::from(metered.now.unwrap_or(0.0));
            }
            let parts = report
                .iter()
                .flat_map(|report| &report.jobs)
                .filter(|part| part.id == job.raw_id.0);
            ranks = parts
                .flat_map(|part| &part.look.ranks)
                .fold(ranks, |sum: u32, time| sum.saturating_add(time.count));
        }
        self.ranks = self.ranks.max(ranks);
        self.was_crowded |= self.lasting_crowd().is_some();
    }

    /// Whether any node has reported on it.
    pub fn is_measured(&self) -> bool {
        self.nodes.iter().any(|used| used.seen_at().is_some())
    }

    /// The sum over its nodes, if each has a figure.
    fn total(&self, figure: impl Fn(&NodeUse) -> Option<f64>) -> Option<f64> {
        self.nodes.iter().map(figure).sum::<Option<f64>>().filter(|_| !self.nodes.is_empty())
    }

    /// The cores and the GPUs that it kept busy over the latest tick.
    pub fn busy_now(&self) -> [Option<f64>; 2] {
        METERS.map(|meter| self.total(|used| meter(used).now.map(f64::from)))
    }

    /// The cores and the GPUs that it has kept busy on average.
    pub fn busy_on_average(&self) -> [Option<f64>; 2] {
        METERS.map(|meter| self.total(|used| meter(used).mean()))
    }

    /// The CPU-hours and the GPU-hours that it has held and not used, or used without progress.
    /// Time that was not measured counts as no waste.
    pub fn wasted_hours(&self, job: &ActiveJob) -> [Option<f64>; 2] {
        let held = [job.resources.cpus, job.resources.gpus];
        [0, 1].map(|kind| {
            let all = || self.nodes.iter().map(METERS[kind]);
            let held_s = all().map(|metered| metered.measured_s).sum::<f64>()
                * f64::from(held[kind])
                / self.nodes.len() as f64;
            let useful_s = all().map(|metered| metered.used_s).sum::<f64>() - self.hung_s[kind];
            (held_s > 0.0).then(|| (held_s - useful_s.max(0.0)).max(0.0) / HOUR_S as f64)
        })
    }

    /// The share of their time that its ranks have waited for each other.
    pub fn waiting_share(&self) -> Option<f64> {
        let sum = |figure: fn(&Metered) -> f64| {
            self.nodes.iter().map(|used| figure(&used.waiting)).sum::<f64>()
        };
        Some(sum(|metered| metered.used_s) / sum(|metered| metered.measured_s))
            .filter(|share| share.is_finite())
    }

    /// What it may hold on one node. A cgroup knows that better than Slurm's average does.
    pub fn memory_limit(&self, used: &NodeUse) -> Option<u64> {
        used.memory.limit_bytes.or(self.memory_asked)
    }

    /// It is `None` unless every node on which the job may have run has been watched.
    pub fn unsaved(&self) -> Option<Unsaved> {
        let in_use =
            || self.nodes.iter().filter(|used| used.may_have_run || used.seen_at().is_none());
        let all: Vec<_> = in_use().map(|used| used.unsaved_since).collect::<Option<_>>()?;
        let (since, has_written) = all.into_iter().max().filter(|_| !self.may_save_elsewhere)?;
        let seen_at = in_use().filter_map(NodeUse::seen_at).fold(f64::MAX, f64::min);
        Some(Unsaved {
            since,
            has_written,
            may_save_on_signal: in_use().any(|used| used.may_save_on_signal),
            holds_until: (seen_at + LAST_TICKS * self.tick_s + ENDING_S) as Timestamp,
        })
    }

    pub(crate) fn tick_s(&self) -> f64 {
        self.tick_s
    }
}

const METERS: [fn(&NodeUse) -> Metered; 2] = [|used| used.cores, |used| used.gpus];

#[cfg(test)]
pub(crate) mod tests {
    use scull_cluster::{RawJobId, Resources};
    use scull_progress::{Facilities, JobReport, Used};

    use super::*;

    /// Job 7, with 8 cores and 1 GB on each node, and a limit of ten hours.
    pub fn job(nodes: u32) -> ActiveJob {
        ActiveJob {
            id: "7".into(),
            raw_id: RawJobId(7),
            running: true,
            time_limit_s: Some(10 * HOUR_S),
            memory_bytes: Some(u64::from(nodes) << 30),
            resources: Resources { nodes, cpus: 8 * nodes, ..Resources::default() },
            ..ActiveJob::default()
        }
    }

    /// Adds the reports of one minute, with what each node has of the job.
    pub fn add(all: &mut JobUse, minute: u32, nodes: &[Option<Used>], state: State) {
        let report = |used: &Option<Used>| Report {
            facilities: Facilities {
                tracking: Some("process tree".into()),
                ..Facilities::default()
            },
            measured_at: 60.0 * f64::from(minute),
            jobs: used
                .iter()
                .map(|used| JobReport { id: 7, used: Some(used.clone()), ..JobReport::default() })
                .collect(),
            ..Report::default()
        };
        let reports: Vec<_> = nodes.iter().map(report).collect();
        let names = (1..=nodes.len()).map(|number| format!("n{number}")).collect();
        let report_of = |node: &str| reports.get(node[1..].parse::<usize>().unwrap() - 1);
        all.add((&job(nodes.len() as u32), names), report_of, Some(state), 60.0);
    }

    pub fn on_cores(cores: f64, minute: u32) -> Used {
        Used { cpu_s: cores * 60.0 * f64::from(minute), has_run: true, ..Used::default() }
    }

    #[test]
    fn unused_cores_are_waste_and_so_are_those_that_spin_in_a_hang() {
        let (mut one_core, mut hung) = <(JobUse, JobUse)>::default();
        for minute in 1..=120 {
            add(&mut one_core, minute, &[Some(on_cores(1.0, minute))], State::Progressing);
            let state = if minute > 90 { State::Stuck } else { State::Progressing };
            add(&mut hung, minute, &[Some(on_cores(8.0, minute))], state);
        }
        assert_eq!(one_core.wasted_hours(&job(1)), [Some(14.0), None]);
        assert_eq!(hung.wasted_hours(&job(1)), [Some(4.0), None]);
        assert_eq!([one_core.busy_now()[0], hung.busy_on_average()[0]], [Some(1.0), Some(8.0)]);
    }

    #[test]
    fn a_report_seen_twice_an_agent_that_was_down_and_a_lost_count_leave_the_mean_right() {
        let mut all = JobUse::default();
        for minute in [1, 2, 2, 3] {
            add(&mut all, minute, &[Some(on_cores(6.0, minute))], State::Progressing);
        }
        all = serde_json::from_str(&serde_json::to_string(&all).unwrap()).unwrap();
        add(&mut all, 30, &[Some(on_cores(6.0, 30))], State::Progressing);
        add(&mut all, 31, &[Some(Used { gaps: 1, ..on_cores(6.0, 30) })], State::Progressing);
        add(&mut all, 32, &[Some(on_cores(6.0, 1))], State::Progressing);
        assert_eq!(
            (all.busy_on_average()[0], all.wasted_hours(&job(1))[0]),
            (Some(6.0), Some(1.0))
        );
    }
}
