//! Plans from the first half of a record of failures, and runs a long job through the second.

use std::collections::{BTreeMap, BTreeSet};

use scull_cluster::Timestamp;
use scull_nodes::Failure;
use serde::Serialize;

use crate::{Costs, Law, Method, Plan, Spending};

/// How each method fared.
#[derive(Debug, Clone, Serialize)]
pub struct Replay {
    /// From the first half.
    pub plan: Plan,
    /// The second half's first and last second.
    pub tested: [Timestamp; 2],
    /// Those of the second half that struck a job.
    pub failures: usize,
    /// How many jobs ran side by side, each on nodes of its own.
    pub jobs: usize,
    /// What the plan expected to spend.
    pub expected: BTreeMap<Method, Spending>,
    /// What it spent.
    pub found: BTreeMap<Method, Spending>,
}

impl Replay {
    /// For jobs that each hold this share of the cluster. `None` if the failures, which are in
    /// order, are too few.
    pub fn of(failures: &[Failure], share: f64, costs: Costs, epsilon: f64) -> Option<Replay> {
        let (first, last) = (failures.first()?.at, failures.last()?.at);
        let middle = first.midpoint(last);
        let (known, later) = failures.split_at(failures.partition_point(|it| it.at < middle));
        let jobs = (1.0 / share + 1e-9).max(1.0) as usize;
        let plan = Plan::new(Law::fit(known)?.for_share(share), costs, epsilon);

        // The nodes are dealt to the jobs in turn, evenly skipping those that no job has room for.
        let nodes: BTreeSet<_> = failures.iter().map(|failure| &failure.node).collect();
        let held_of = |nodes: usize| (nodes as f64 * jobs as f64 * share + 1e-6) as usize;
        let held = nodes.into_iter().enumerate().filter(|&(n, _)| held_of(n + 1) > held_of(n));
        let job_of: BTreeMap<_, _> = held.map(|(_, node)| node).zip((0..jobs).cycle()).collect();
        let (mut started, mut gaps_s) = (vec![middle; jobs], Vec::new());
        for (failure, &job) in later.iter().filter_map(|it| Some((it, job_of.get(&it.node)?))) {
            gaps_s.push((failure.at - std::mem::replace(&mut started[job], failure.at)) as f64);
        }
        let last_s: Vec<_> = started.iter().map(|start| (last - start) as f64).collect();
        Some(Replay {
            plan,
            tested: [middle, last],
            failures: gaps_s.len(),
            jobs,
            expected: Method::ALL.map(|it| (it, plan.expected(it))).into(),
            found: Method::ALL.map(|it| (it, plan.over(it, &gaps_s, &last_s))).into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HALF;

    #[test]
    fn the_plan_knows_only_the_first_half() {
        let times = [0, 100, 300, 1000, 1200, 3000, 4800, 9000, 10_000];
        let failures = times.map(|at| Failure { at, node: "a".into(), kind: String::new() });
        let replay =
            Replay::of(&failures, 1.0, Costs { cost_s: 100.0, restart_s: 50.0 }, HALF).unwrap();
        // Young's 400 s and a checkpoint fit 7 times into the gap of 4,000 s, and once into 1,000.
        assert_eq!((replay.plan.law.mtbf_s.round(), replay.failures), (800.0, 2));
        assert!((replay.found[&Method::Young].waste - (1.0 - 8.0 * 400.0 / 5000.0)).abs() < 1e-9);
    }

    #[test]
    fn a_job_meets_its_own_share_of_the_failures_and_the_records_end_is_none() {
        let failure = |n: i64| Failure {
            at: 1000 * n + n * n % 700,
            node: n.to_string(),
            kind: String::new(),
        };
        let failures: Vec<_> = (1000..1400).map(failure).collect();
        let replay = |share| {
            Replay::of(&failures, share, Costs { cost_s: 1.0, restart_s: 0.0 }, HALF).unwrap()
        };
        assert_eq!([1.0, 0.75, 0.4].map(|share| replay(share).failures), [200, 150, 160]);
        assert!(replay(1e-5).found[&Method::Young].waste < 0.0002);
    }
}
