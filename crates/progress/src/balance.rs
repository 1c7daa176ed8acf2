//! Who waits for whom in a job that works: the share of their time that its ranks wait, and the rank
//! or the node that the rest keep waiting for.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::known::Role;

/// A node reports so many of its ranks one by one, and the rest as one.
const RANKS_REPORTED: usize = 3;
/// A straggler takes so much longer over its own work than the usual rank. A quarter is to be found.
const SLOWER: f32 = 1.13;
/// It takes so much longer than the next slowest, or else the work is only uneven.
const SLOWER_THAN_NEXT: f32 = 1.06;
/// The others lose at least this share of their time to it.
const LEAST_LOSS: f32 = 0.05;
/// That loss is so many times what chance in the samples would give.
const STANDARD_ERRORS: f32 = 3.5;
/// With a larger error than this, a share says nothing.
const LARGEST_ERROR: f32 = 0.1;

/// What the code of a file means for a rank that runs it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RankCode {
    /// It is the program's own work.
    Work,
    /// It waits for other ranks.
    Ranks,
    /// It waits for a GPU, which may be waiting for other ranks.
    Gpu,
    /// It does either, for whoever called it.
    System,
}

impl RankCode {
    /// By the file's name.
    pub fn of(file: &str) -> RankCode {
        let roles = [
            (Role::Messages, RankCode::Ranks),
            (Role::Gpu, RankCode::Gpu),
            (Role::Plumbing, RankCode::System),
        ];
        roles
            .into_iter()
            .find(|(role, _)| role.has_file(file))
            .map_or(RankCode::Work, |(_, code)| code)
    }

    /// Whether a rank that has loaded this file may wait for others asleep, as PyTorch's do.
    pub fn waits_asleep(file: &str) -> bool {
        Role::ServesRanks.has_file(file)
    }
}

/// The shares of its time that a rank's main thread has lately spent in each way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RankTime {
    /// Its number.
    pub rank: u32,
    /// How many ranks its launcher started.
    pub size: u32,
    /// How many ranks it stands for.
    pub count: u32,
    /// Waiting for other ranks, or for its GPU.
    pub waiting: f32,
    /// The part of that which was for its GPU.
    pub on_gpu: f32,
    /// Ready for its own work, with no CPU to run on.
    pub queued: f32,
    /// Asleep by its own wish.
    pub sleeping: f32,
    /// Waiting for storage.
    pub on_storage: f32,
    /// The standard error of `waiting`.
    pub error: f32,
}

/// How a working job's ranks spend their time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Balance {
    /// The share of their time that they wait, on average.
    pub waiting: f32,
    /// Whether much of that is for their GPUs, of which the host can't tell whether they wait too.
    pub is_on_gpus: bool,
    /// Who the rest keep waiting for.
    pub straggler: Option<Straggler>,
}

/// A rank, or all of one node's ranks, that the rest keep waiting for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Straggler {
    /// It is `None` where there is only this machine.
    pub node: Option<String>,
    /// It is `None` if the whole node is slow.
    pub rank: Option<u32>,
    /// How much longer it takes over its own work than the usual rank, as a share of that one's.
    pub slower_by: f32,
    /// Why, as far as that shows.
    pub cause: String,
}

impl RankTime {
    fn own_work(&self) -> f32 {
        1.0 - self.waiting
    }

    /// The ranks that wait least, and then one entry for the rest. That has the median's times.
    pub(crate) fn summary(ranks: &[RankTime]) -> Vec<RankTime> {
        if !ranks.iter().map(|time| time.rank).all_unique() {
            return Vec::new();
        }
        let mut all =
            ranks.iter().copied().sorted_by(|a, b| a.waiting.total_cmp(&b.waiting)).collect_vec();
        let rest = all.split_off(all.len().min(RANKS_REPORTED));
        all.extend(median(&rest).map(|usual| RankTime { count: rest.len() as u32, ..usual }));
        all
    }

    /// How much slower it is than the others, if that is plain.
    fn straggles_behind(&self, others: &[RankTime]) -> Option<(f32, &'static str)> {
        let usual = median(others)?;
        let next = others.iter().map(RankTime::own_work).fold(0.0, f32::max);
        let loss = self.own_work() - usual.own_work();
        let is_plain = self.own_work() >= (SLOWER * usual.own_work()).max(SLOWER_THAN_NEXT * next)
            && loss >= LEAST_LOSS.max(STANDARD_ERRORS * self.error.hypot(usual.error));
        let causes = [
            (self.queued - usual.queued, "has to share its CPU with other threads"),
            (self.on_storage - usual.on_storage, "waits for storage"),
            (self.sleeping - usual.sleeping, "sleeps"),
        ];
        let shown = causes.into_iter().find(|&(excess, _)| excess > loss / 2.0);
        let cause = shown
            .map_or("computes for longer, so it has more work or a slower CPU", |(_, cause)| cause);
        is_plain.then(|| (loss / usual.own_work().max(0.01), cause))
    }
}

/// Of two in the middle it is the one that works more, so that a master who only waits blames nobody.
fn median(all: &[RankTime]) -> Option<RankTime> {
    let (total, mut seen) = (all.iter().map(|time| u64::from(time.count)).sum::<u64>(), 0);
    all.iter().copied().sorted_by(|a, b| a.waiting.total_cmp(&b.waiting)).find(|time| {
        seen += u64::from(time.count);
        2 * seen >= total
    })
}

impl Balance {
    /// It is `None` unless each rank of one launcher was measured, and no other.
    pub(crate) fn of(nodes: &[(&str, &[RankTime])]) -> Option<Balance> {
        let all = nodes.iter().flat_map(|(_, ranks)| *ranks).copied().collect_vec();
        let size = all.iter().map(|time| time.size).all_equal_value().ok()?;
        let count: u64 = all.iter().map(|time| u64::from(time.count)).sum();
        if count != u64::from(size) || all.iter().any(|time| time.error > LARGEST_ERROR) {
            return None;
        }
        let mean = |share: fn(&RankTime) -> f32| {
            all.iter().map(|time| share(time) * time.count as f32).sum::<f32>() / size as f32
        };
        let waiting = mean(|time| time.waiting);
        let slowest = all.iter().position_min_by(|a, b| a.waiting.total_cmp(&b.waiting))?;
        let (node, its_ranks) = *nodes.iter().find(|(_, ranks)| ranks.contains(&all[slowest]))?;
        let others =
            nodes.iter().filter(|other| other.0 != node).filter_map(|other| median(other.1));
        // A node is slow only if even its quickest rank is.
        let whole_node = its_ranks.last().filter(|_| its_ranks.len() > 1);
        let by_node =
            whole_node.and_then(|quickest| quickest.straggles_behind(&others.collect_vec()));
        let by_rank = || {
            let others = [&all[..slowest], &all[slowest + 1..]].concat();
            Some((Some(all[slowest].rank), all[slowest].straggles_behind(&others)?))
        };
        let straggler = by_node.map(|found| (None, found)).or_else(by_rank);
        let straggler = straggler.map(|(rank, (slower_by, cause))| Straggler {
            node: Some(node.to_owned()).filter(|node| !node.is_empty()),
            rank,
            slower_by,
            cause: cause.into(),
        });
        Some(Balance { waiting, is_on_gpus: mean(|time| time.on_gpu) > waiting / 4.0, straggler })
    }

    /// In whole sentences.
    pub fn words(&self) -> String {
        let whom = if self.is_on_gpus { "their GPUs or each other" } else { "each other" };
        let waits = format!(
            "Its ranks spend {:.0}% of their time waiting for {whom}.",
            100.0 * self.waiting
        );
        let Some(straggler @ Straggler { slower_by, cause, .. }) = &self.straggler else {
            return format!("{waits} No one rank or node holds the rest up.");
        };
        let how_much = match *slower_by {
            ..1.0 => format!("{:.0}% longer", 100.0 * slower_by),
            _ => "over twice as long".to_owned(),
        };
        format!(
            "{waits} The rest keep waiting for {}, whose own work takes {how_much}. It {cause}.",
            straggler.name()
        )
    }
}

impl Straggler {
    /// As in "rank 3 on n2".
    pub fn name(&self) -> String {
        match (self.rank, self.node.as_deref()) {
            (Some(rank), Some(node)) => format!("rank {rank} on {node}"),
            (Some(rank), None) => format!("rank {rank}"),
            (None, node) => format!("node {}", node.unwrap_or_default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From the share that each rank waits, on nodes that hold so many ranks each.
    fn balance(waits: &[f32], per_node: usize, error: f32) -> Option<Balance> {
        let size = waits.len() as u32;
        let time = |(rank, &waiting)| RankTime {
            rank,
            size,
            count: 1,
            waiting,
            error,
            ..RankTime::default()
        };
        let ranks = (0..).zip(waits).map(time).collect_vec();
        let nodes = ranks
            .chunks(per_node)
            .zip(1..)
            .map(|(own, number)| (format!("n{number}"), RankTime::summary(own)));
        let nodes = nodes.collect_vec();
        Balance::of(&nodes.iter().map(|(node, ranks)| (&**node, &ranks[..])).collect_vec())
    }

    fn named(waits: &[f32], per_node: usize) -> Option<String> {
        balance(waits, per_node, 0.01).unwrap().straggler.map(|straggler| straggler.name())
    }

    #[test]
    fn a_rank_that_is_a_quarter_slower_is_named_and_a_node_if_all_of_its_ranks_are() {
        let mut waits = [0.24; 32];
        waits[21] = 0.05;
        assert_eq!(named(&waits, 8).unwrap(), "rank 21 on n3");
        assert!(balance(&waits, 8, 0.01).unwrap().words().contains("takes 25% longer"));
        waits[16..24].fill(0.05);
        assert_eq!(named(&waits, 8).unwrap(), "node n3");
    }

    #[test]
    fn nobody_is_named_among_even_ranks_or_a_masters_workers_or_on_few_samples() {
        assert_eq!(named(&[0.30, 0.33, 0.28, 0.31], 2), None);
        assert_eq!(named(&[0.99, 0.02, 0.03], 3), None);
        let sloping = (0..16).map(|rank| 0.03 * rank as f32).collect_vec();
        assert_eq!(named(&sloping, 16), None);
        assert_eq!(balance(&[0.05, 0.24], 1, 0.06).unwrap().straggler, None);
        assert_eq!(balance(&[0.05, 0.24], 1, 0.2), None);
    }
}
