//! How a job compares with its owner's latest finished ones.

use std::collections::VecDeque;

use scull_cluster::{Job, Resources, Timestamp};
use serde::{Deserialize, Serialize};

use super::{subject::Subject, track::Class};

const REMEMBERED: usize = 64;

/// What can be asked of a user's latest jobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    /// Of the jobs submitted within about so many seconds of this one, which often share its bug.
    BatchFailureRate(u32),
    /// How many of those have ended.
    BatchSize(u32),
    /// Its size over the last job's.
    SizeToLast,
    /// Its time limit over the last job's.
    LimitToLast,
    /// Its size over that of the largest job that completed.
    SizeToLargestCompleted,
    /// Its time limit over the run time of the last job that completed.
    LimitToLastCompleted,
}

impl Comparison {
    pub(crate) fn all() -> impl Iterator<Item = Comparison> {
        use Comparison::*;
        let batches = [60, 3600, 86_400]
            .into_iter()
            .flat_map(|within| [BatchFailureRate(within), BatchSize(within)]);
        batches.chain([SizeToLast, LimitToLast, SizeToLargestCompleted, LimitToLastCompleted])
    }
}

#[derive(Debug, Clone, Copy)]
struct Memory {
    class: Class,
    submit: Timestamp,
    resources: Resources,
    time_limit_s: Option<i64>,
    ran_s: i64,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Recent {
    latest_first: VecDeque<Memory>,
}

impl Recent {
    pub fn push(&mut self, job: &Job) {
        let Job { submit, resources, time_limit_s, elapsed_s: ran_s, .. } = *job;
        self.latest_first.truncate(REMEMBERED - 1);
        let class = Class::of_job(job);
        self.latest_first.push_front(Memory { class, submit, resources, time_limit_s, ran_s });
    }

    pub fn compare(&self, comparison: Comparison, subject: &Subject<'_>) -> Option<f32> {
        let last = self.latest_first.front()?;
        let completed = || self.latest_first.iter().filter(|job| job.class == Class::Completed);
        let ratio =
            |own: i64, other: i64| (own > 0 && other > 0).then(|| own as f32 / other as f32);
        // Standard Workload Format counts only CPUs.
        let size =
            |of: Resources| i64::from(if subject.resources.nodes > 0 { of.nodes } else { of.cpus });
        match comparison {
            Comparison::BatchFailureRate(within_s) => {
                let (failures, endings) = self.batch(subject.submit, within_s);
                Some(super::track::failure_rate(failures, endings))
            }
            Comparison::BatchSize(within_s) => Some(self.batch(subject.submit, within_s).1),
            Comparison::SizeToLast => ratio(size(subject.resources), size(last.resources)),
            Comparison::LimitToLast => ratio(subject.time_limit_s?, last.time_limit_s?),
            Comparison::SizeToLargestCompleted => {
                ratio(size(subject.resources), completed().map(|job| size(job.resources)).max()?)
            }
            Comparison::LimitToLastCompleted => {
                ratio(subject.time_limit_s?, completed().next()?.ran_s.max(1))
            }
        }
    }

    /// Failures and endings, each counting less the further its submission lies from `submit`.
    fn batch(&self, submit: Timestamp, within_s: u32) -> (f32, f32) {
        let (mut failures, mut endings) = (0.0, 0.0);
        for job in &self.latest_first {
            let distance = (submit - job.submit).abs() as f32 / within_s as f32;
            if distance < 5.0 {
                let weight = (-distance).exp();
                failures += weight * f32::from(job.class == Class::Failed);
                endings += weight;
            }
        }
        (failures, endings)
    }
}
