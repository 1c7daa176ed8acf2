//! Adds up the memory of a job's processes, and counts once what forked workers share.
//!
//! A fork shares its parent's pages until it writes to them, and each such write is a page fault.
//! The kernel's exact count takes too long for large processes.

use std::collections::HashMap;

use itertools::Itertools;

use crate::process_table::ProcessId;

/// A chain of forks is followed through at most so many parents.
const MOST_GENERATIONS: usize = 64;

/// The private memory of one process.
pub struct Holder {
    pub id: ProcessId,
    /// Its parent's pid, if it has run no other program since it was forked.
    pub forked_from: Option<i32>,
    pub bytes: u64,
    pub peak_bytes: u64,
    /// The most that it can have copied, by its page faults.
    pub written_bytes: u64,
}

/// What a fork may share. Its siblings still share that after the parent has freed it or ended.
#[derive(Clone, Copy)]
struct Inheritance {
    /// The first process of its family.
    ancestor: ProcessId,
    /// The most that its parent has been seen with since the fork.
    bytes: u64,
}

#[derive(Default)]
pub struct Forks(HashMap<ProcessId, Inheritance>);

impl Forks {
    /// What the processes hold together now, and what they would hold if each were at its peak.
    pub fn total(&mut self, holders: &[Holder]) -> (u64, u64) {
        self.follow(holders);
        (self.sum(holders, |holder| holder.bytes), self.sum(holders, |holder| holder.peak_bytes))
    }

    fn follow(&mut self, holders: &[Holder]) {
        let by_pid: HashMap<_, _> = holders.iter().map(|holder| (holder.id.pid, holder)).collect();
        let parent_of = |holder: &&Holder| by_pid.get(&holder.forked_from?).copied();
        let inheritance = |fork: &Holder| {
            fork.forked_from?;
            let parent = parent_of(&fork);
            let parents_bytes = parent.map_or(0, |parent| parent.bytes);
            if let Some(&known) = self.0.get(&fork.id) {
                return Some(Inheritance { bytes: known.bytes.max(parents_bytes), ..known });
            }
            let eldest = std::iter::successors(parent, parent_of).take(MOST_GENERATIONS).last()?;
            let ancestor = self.0.get(&eldest.id).map_or(eldest.id, |known| known.ancestor);
            Some(Inheritance { ancestor, bytes: parents_bytes })
        };
        self.0 = holders.iter().filter_map(|fork| Some((fork.id, inheritance(fork)?))).collect();
    }

    fn sum(&self, holders: &[Holder], size: impl Fn(&Holder) -> u64) -> u64 {
        let mut own_bytes = 0;
        let shared = holders.iter().map(|holder| {
            let bytes = size(holder);
            let Some(inherited) = self.0.get(&holder.id) else { return (holder.id, bytes) };
            let own = holder.written_bytes.max(bytes.saturating_sub(inherited.bytes)).min(bytes);
            own_bytes += own;
            (inherited.ancestor, bytes - own)
        });
        let shared_bytes: u64 = shared.into_grouping_map().max().into_values().sum();
        own_bytes + shared_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holder(pid: i32, forked_from: Option<i32>, bytes: u64, peak_bytes: u64) -> Holder {
        Holder { id: ProcessId { pid, start: 0 }, forked_from, bytes, peak_bytes, written_bytes: 2 }
    }

    /// Process 10 holds 100, and has forked 11 and 12. Process 11 has forked 13.
    fn family(bytes: [u64; 4]) -> Vec<Holder> {
        let parents = [None, Some(10), Some(10), Some(11)];
        (0..4).map(|at| holder(10 + at as i32, parents[at], bytes[at], 100)).collect()
    }

    fn watched() -> Forks {
        let mut forks = Forks::default();
        assert_eq!(forks.total(&family([100; 4])), (106, 106));
        forks
    }

    #[test]
    fn what_forks_shared_is_in_the_peak_once_after_they_have_freed_it() {
        assert_eq!(watched().total(&family([10; 4])), (16, 106));
    }

    #[test]
    fn forks_still_share_what_their_parent_has_freed_or_left_behind() {
        // Each of the three forks has copied 2 of the 100, and shares the other 98.
        assert_eq!(watched().total(&family([10, 100, 100, 100])), (98 + 3 * 2, 106));
        let orphans = [11, 12].map(|pid| holder(pid, Some(1), 100, 100));
        assert_eq!(watched().total(&orphans), (102, 102));
    }

    #[test]
    fn a_forks_own_growth_another_program_and_another_family_count_in_full() {
        let mut holders = family([100; 4]);
        holders[2] = holder(12, Some(10), 500, 500);
        holders[3] = holder(13, None, 30, 40);
        holders.extend([holder(20, None, 50, 50), holder(21, Some(20), 50, 50)]);
        assert_eq!(watched().total(&holders), (100 + 2 + 400 + 30 + 52, 100 + 2 + 400 + 40 + 52));
    }
}
