//! How large each node is, and so what share of it a job held.

use std::{cmp::Reverse, collections::BinaryHeap};

use anyhow::Result;

use super::{
    room,
    table::{Entry, JobTable},
};

/// By the number of its name: its CPUs as Slurm lists them, or else the most that the jobs which
/// begin with it held at once. 0 for a node with no name, which counts as not shared.
pub(super) fn cpus_of_nodes(ran: &[Entry], table: &JobTable) -> Result<Vec<u32>> {
    let mut order = Vec::with_capacity(ran.len());
    order.extend((0..ran.len() as u32).filter(|&place| ran[place as usize].first_node > 0));
    order.sort_unstable_by_key(|&it| (ran[it as usize].first_node, ran[it as usize].start));
    let mut sizes = vec![0; table.names.len()];
    for jobs in order.chunk_by(|&a, &b| ran[a as usize].first_node == ran[b as usize].first_node) {
        let (mut running, mut held, mut most) = (BinaryHeap::<Reverse<(u32, u64)>>::new(), 0, 0);
        for job in jobs.iter().map(|&it| &ran[it as usize]) {
            while let Some(&Reverse((_, cpus))) = running.peek().filter(|it| it.0.0 <= job.start) {
                held -= cpus;
                running.pop();
            }
            running.try_reserve(1).map_err(|_| room::no_room(ran.len()))?;
            let cpus = u64::from(job.cpus / job.nodes.max(1));
            // A suspended job holds nothing, so it is taken to have run at once.
            running.push(Reverse((job.start.saturating_add(job.elapsed_s), cpus)));
            held += cpus;
            most = most.max(held);
        }
        let node = ran[jobs[0] as usize].first_node;
        sizes[node as usize] =
            table.node_sizes.get(&node).copied().unwrap_or(most.try_into().unwrap_or(u32::MAX));
    }
    Ok(sizes)
}
