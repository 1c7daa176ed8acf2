//! Joins lines to jobs: who held a node when it wrote one.

use scull_cluster::{Timestamp, hostlist};

use crate::{NodeId, Nodes, event::PerNode};

/// How far a node's clock may be from Slurm's.
pub const SKEW_S: i64 = 15;

#[derive(Debug, Clone, Default)]
struct Stays {
    /// Start, end and job, in order of start.
    all: Vec<(Timestamp, Timestamp, usize)>,
    longest_s: i64,
}

/// The jobs on each node over time.
#[derive(Debug, Default)]
pub struct Tenancy {
    jobs: Vec<String>,
    stays: PerNode<Stays>,
}

impl Tenancy {
    /// Adds one run of a job, and admits its nodes.
    pub fn add(&mut self, nodes: &mut Nodes, job: &str, node_list: &str, run: [Timestamp; 2]) {
        let [start, end] = run;
        for name in hostlist::expand(node_list).unwrap_or_default() {
            let stays = self.stays.of(nodes.admit(&name));
            let place = stays.all.partition_point(|stay| stay.0 <= start);
            stays.all.insert(place, (start, end, self.jobs.len()));
            stays.longest_s = stays.longest_s.max(end - start);
        }
        self.jobs.push(job.to_owned());
    }

    /// The jobs that held the node within the skew of this time.
    pub fn jobs_at(&mut self, node: NodeId, at: Timestamp) -> Vec<&str> {
        let Stays { all, longest_s } = self.stays.of(node);
        let started_by = |time| all.partition_point(|stay| stay.0 <= time);
        let near = &all[started_by(at - SKEW_S - *longest_s - 1)..started_by(at + SKEW_S)];
        near.iter().filter(|stay| stay.1 >= at - SKEW_S).map(|stay| &*self.jobs[stay.2]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_belongs_to_a_job_until_fifteen_seconds_outside_its_run() {
        let (mut nodes, mut tenancy) = (Nodes::default(), Tenancy::default());
        tenancy.add(&mut nodes, "8", "n2", [1020, 1030]);
        tenancy.add(&mut nodes, "7", "n[1-2]", [100, 1000]);
        let node = nodes.find("n2").unwrap();
        assert_eq!(
            [84, 85, 1004, 1005, 1015, 1016, 1046].map(|at| tenancy.jobs_at(node, at).join(",")),
            ["", "7", "7", "7,8", "7,8", "8", ""]
        );
    }
}
