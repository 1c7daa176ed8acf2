//! Walks through a history in order of time, so that each decision sees only earlier endings.

use scull_cluster::{Inventory, Job, Timestamp, Usage};
use scull_engine::Moment;

use super::{
    feature::{Feature, FeatureSet},
    feature_inputs::{FeatureInputs, Hindsight},
    history::History,
    site::Site,
    subject::Subject,
};

/// One job or step at its moment of decision, by its place in the history.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Case {
    pub time: Timestamp,
    pub job: usize,
    pub step: Option<usize>,
}

/// What became of a job that was visited.
#[derive(PartialEq)]
pub(crate) enum Fate {
    Ran,
    /// Its later steps never run, and nobody learns how it would have ended.
    Stopped,
}

/// Visits each wanted job that ran, or each of their steps, with the evidence of its moment. The
/// others are evidence too.
pub(crate) fn sweep(
    Site { jobs, inventory }: Site<'_>,
    moment: Moment,
    is_wanted: impl Fn(usize) -> bool,
    mut visit: impl FnMut(Case, &mut FeatureInputs<'_>) -> Fate,
) {
    let mut cases = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        let Some(start) = job.start.filter(|_| is_wanted(index)) else { continue };
        let case = |time, step| Case { time, job: index, step };
        match moment {
            Moment::Submit => cases.push(case(job.submit, None)),
            Moment::Step => cases
                .extend(job.steps.iter().enumerate().map(|(n, step)| case(step.start, Some(n)))),
            Moment::Launch | Moment::Tick => cases.push(case(start, None)),
        }
    }
    cases.sort_by_key(|case| case.time);
    let mut by_end: Vec<_> = (0..jobs.len()).collect();
    by_end.sort_by_key(|&index| jobs[index].end);

    let (mut history, mut stopped) = (History::default(), vec![false; jobs.len()]);
    let mut endings = by_end.into_iter().peekable();
    for case in cases {
        // Strictly earlier: a job that fails within its first second must not see its own ending.
        while let Some(ended) = endings.next_if(|&index| jobs[index].end < case.time) {
            if !stopped[ended] {
                history.observe(&jobs[ended]);
            }
        }
        if !stopped[case.job] {
            let subject = Subject::recall(&jobs[case.job], moment, case.step);
            stopped[case.job] =
                visit(case, &mut FeatureInputs::gather(&subject, &history, inventory))
                    == Fate::Stopped;
        }
    }
}

impl Case {
    pub fn hindsight(&self, jobs: &[Job]) -> Hindsight {
        let job = &jobs[self.job];
        if let Some(step) = self.step.map(|index| &job.steps[index]) {
            let elapsed_s = step.end - step.start;
            return Hindsight { elapsed_s, nodes: step.nodes, usage: step.usage() };
        }
        // Slurm measures steps, so a job has only what they add up to.
        let total = |of: fn(&Usage) -> Option<f64>| {
            let of_steps = job.steps.iter().filter_map(|step| of(&step.usage()));
            of(&job.usage).or(of_steps.reduce(|a, b| a + b))
        };
        let usage = Usage {
            disk_read_bytes: total(|usage| usage.disk_read_bytes),
            disk_write_bytes: total(|usage| usage.disk_write_bytes),
            virtual_memory_bytes: total(|usage| usage.virtual_memory_bytes),
            energy_joules: total(|usage| usage.energy_joules),
            ..Usage::default()
        };
        Hindsight { elapsed_s: job.elapsed_s, nodes: job.resources.nodes, usage }
    }
}

/// Calls `visit` with the time, the job's index and every live feature's value, for each decision
/// that a history holds at this moment.
pub fn sweep_features(
    jobs: &[Job],
    inventory: &Inventory,
    moment: Moment,
    mut visit: impl FnMut(Timestamp, usize, Vec<(&Feature, f32)>),
) {
    let site = Site { jobs, inventory };
    let features = Feature::catalogue(moment, &FeatureSet::LIVE, site);
    let show = |case: Case, evidence: &mut FeatureInputs<'_>| {
        visit(case.time, case.job, features.iter().zip(evidence.row(&features)).collect());
        Fate::Ran
    };
    sweep(site, moment, |_| true, show);
}
