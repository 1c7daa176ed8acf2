//! How much of what runs can be judged, and by what.

use std::collections::HashMap;

use anyhow::Result;
use scull_cluster::{Allocation, RawJobId, Target, Timestamp, Unit};
use scull_store::{Basis, Store};

use super::series::Traces;

/// For each job, by its leader's raw id: how many of its nodes are judged on each basis.
#[derive(Default)]
pub struct Coverage(HashMap<(RawJobId, Basis), usize>);

impl Coverage {
    pub fn of(targets: &[Target<'_>], traces: &Traces) -> Coverage {
        let mut nodes = HashMap::new();
        for target in targets {
            if let Some(evidence) = traces.evidence(&target.id()).first() {
                let basis = if evidence.is_own { Basis::Job } else { Basis::Nodes };
                let key = (target.allocation.leader().raw_id, basis);
                *nodes.entry(key).or_default() += evidence.series.nodes().len();
            }
        }
        Coverage(nodes)
    }

    /// Counts a job whose progress is known, or whose GPUs are idle, as judged by its own evidence.
    pub fn add_whole(&mut self, job: &Allocation) {
        self.0.insert((job.leader().raw_id, Basis::Job), job.resources().nodes as usize);
    }

    /// The shares of a job on each basis. They add up to 1.
    pub fn shares(&self, allocation: &Allocation) -> [(Basis, f64); 3] {
        let share = |basis| {
            let judged = self.0.get(&(allocation.leader().raw_id, basis)).copied().unwrap_or(0);
            judged as f64 / f64::from(allocation.resources().nodes.max(1))
        };
        let nodes = share(Basis::Nodes).min(1.0);
        let job = share(Basis::Job).min(1.0 - nodes);
        [(Basis::Nodes, nodes), (Basis::Job, job), (Basis::None, 1.0 - nodes - job)]
    }

    /// Adds `seconds` of every running job to the store's tally.
    pub fn record(
        &self,
        store: &Store,
        allocations: &[Allocation],
        time: Timestamp,
        seconds: i64,
    ) -> Result<()> {
        // Added up first, since a verdict that must be recorded waits for this write.
        let mut totals = HashMap::<_, [f64; 3]>::new();
        for allocation in allocations.iter().filter(|allocation| allocation.is_running()) {
            let (user, held) = (&allocation.leader().user, allocation.resources());
            for (basis, share) in self.shares(allocation).into_iter().filter(|it| it.1 > 0.0) {
                let hours = totals.entry((user, basis)).or_default();
                for unit in [Unit::Cpu, Unit::Gpu, Unit::Billing] {
                    hours[unit as usize] += share * held.hours(unit, seconds);
                }
            }
        }
        store.atomically(|| {
            let add = |((user, basis), hours): ((&String, _), _)| {
                store.add_coverage(time, user, basis, hours)
            };
            totals.into_iter().try_for_each(add)
        })
    }
}
