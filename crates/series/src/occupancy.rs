//! Who else was on a node, and when. A node's power is a step's own only while it has no company.

use std::collections::HashMap;

use scull_cluster::{Allocation, Job, JobId, Step, Target, Timestamp, hostlist};

use super::NodeSize;

/// Slurm's times are whole seconds, and a job may be listed a moment after its successor starts.
const HANDOVER_S: i64 = 1;

#[derive(Debug, Clone, PartialEq)]
struct Stay {
    job: String,
    part: Part,
    start: Timestamp,
    end: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Part {
    /// The job's hold on the node.
    Hold(NodeSize),
    Step(u32),
}

/// A period in which something else ran on a target's node.
#[derive(Debug, PartialEq)]
pub struct Company {
    /// When it began and ended.
    pub period: [Timestamp; 2],
    /// It is another step of the target's own job.
    pub is_sibling: bool,
}

/// Each node's jobs and steps.
#[derive(Default)]
pub struct Occupancy(HashMap<String, Vec<Stay>>);

impl Occupancy {
    /// Adds jobs and steps that held their nodes until `end`, as far as is known.
    pub fn add_active(&mut self, allocations: &[Allocation], end: Timestamp) {
        for allocation in allocations {
            for job in &allocation.components {
                let size = NodeSize { has_gpus: job.has_gpus(), ..NodeSize::of(job.resources) };
                self.add(&job.node_list, &job.id, Part::Hold(size), job.start, end);
            }
            for part in allocation.step_parts() {
                self.add(&part.node_list, &part.job_id, Part::Step(part.number), part.start, end);
            }
        }
    }

    /// Adds steps that have ended in jobs that may still run.
    pub fn add_ended_steps(&mut self, steps: &[(JobId, Step)]) {
        for (id, step) in steps {
            self.add(&step.node_list, id, Part::Step(step.number), step.start, step.end);
        }
    }

    /// Adds finished jobs.
    pub fn add_ended(&mut self, jobs: &[Job]) {
        for job in jobs {
            let hold = Part::Hold(NodeSize::of(job.resources));
            self.add(&job.node_list, &job.id, hold, job.start.unwrap_or(job.end), job.end);
        }
    }

    fn add(&mut self, node_list: &str, id: &JobId, part: Part, start: Timestamp, end: Timestamp) {
        for node in hostlist::expand(node_list).unwrap_or_default() {
            self.0.entry(node).or_default().push(Stay {
                job: id.whole().to_owned(),
                part,
                start,
                end,
            });
        }
    }

    /// What jobs held of a node at a time. `None` if none was on it then, or in the tick before.
    pub fn held(&self, node: &str, time: Timestamp, tick_s: i64) -> Option<NodeSize> {
        let stays = self.0.get(node)?;
        stays.iter().find(|stay| (stay.start..=stay.end + tick_s).contains(&time))?;
        // A job may be here twice, as running and as ended.
        let holds = stays.iter().filter_map(|stay| match stay.part {
            Part::Hold(size) if stay.start + HANDOVER_S < time && time <= stay.end => {
                Some((&stay.job, size))
            }
            _ => None,
        });
        let by_job: HashMap<_, _> = holds.collect();
        Some(by_job.into_values().fold(NodeSize::default(), NodeSize::plus))
    }

    /// The periods in which another job, or another step of the same job, was on a target's node.
    pub fn company(&self, target: &Target<'_>, node: &str) -> Vec<Company> {
        let (own_job, own_step) = (target.job().id.whole(), target.step_number());
        let is_company = |stay: &&Stay| {
            let is_other_step = matches!(stay.part, Part::Step(step) if Some(step) != own_step);
            let is_other = stay.job != own_job || is_other_step;
            is_other && stay.end > target.start() + HANDOVER_S
        };
        self.0
            .get(node)
            .into_iter()
            .flatten()
            .filter(is_company)
            .map(|stay| Company { period: [stay.start, stay.end], is_sibling: stay.job == own_job })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use scull_cluster::{ActiveJob, ActiveStep};

    use super::*;

    #[test]
    fn other_jobs_and_sibling_steps_are_company_but_the_job_before_is_not() {
        let job = ActiveJob {
            id: "7".into(),
            start: 100,
            node_list: "n[1-3]".into(),
            ..ActiveJob::default()
        };
        let step = |number, start, nodes: &str| ActiveStep {
            job_id: "7".into(),
            number,
            start,
            node_list: nodes.into(),
            ..ActiveStep::default()
        };
        let allocations =
            Allocation::group(vec![job], vec![step(0, 100, "n[1-3]"), step(1, 150, "n3")]);
        let ended = |id: &str, end, nodes: &str| Job {
            id: id.into(),
            start: Some(0),
            end,
            node_list: nodes.into(),
            ..Job::default()
        };
        let mut occupancy = Occupancy::default();
        occupancy.add_active(&allocations, 900);
        occupancy.add_ended(&[ended("5", 100, "n1"), ended("6", 400, "n2")]);
        let first =
            Step { number: 2, start: 120, end: 300, node_list: "n1".into(), ..Step::default() };
        occupancy.add_ended_steps(&[("7".into(), first)]);
        let target = Target { allocation: &allocations[0], step: allocations[0].steps.first() };
        assert_eq!(
            ["n1", "n2", "n3"].map(|node| occupancy.company(&target, node)),
            [
                vec![Company { period: [120, 300], is_sibling: true }],
                vec![Company { period: [0, 400], is_sibling: false }],
                vec![Company { period: [150, 900], is_sibling: true }]
            ]
        );
    }
}
