//! Nodes on which the jobs of several users fail, or hang, too often for chance.
//!
//! One user's failures come in bursts that chance knows nothing of, so no node is named on the
//! evidence of fewer than three users, each against their own jobs elsewhere.

use std::collections::{HashMap, HashSet};

use scull_cluster::{Job, State, Timestamp, hostlist};
use serde::{Deserialize, Serialize};
use statrs::distribution::{Binomial, DiscreteCDF, Hypergeometric};

use crate::{DAY_S, Failure};

const FEWEST_USERS: usize = 3;
/// The chance that any node of a healthy cluster is named.
const FALSE_ALARM: f64 = 0.01;
/// A larger job says next to nothing about any one of its nodes.
const MOST_NODES: u32 = 64;

/// A node that breaks jobs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    /// Its name.
    pub node: String,
    /// How many users fare worse on it than elsewhere.
    pub users: usize,
    /// Those users' jobs on it.
    pub jobs: u64,
    /// How many of them failed.
    pub failed: u64,
    /// How many would have, at those users' rates elsewhere.
    pub expected: f64,
    /// That any node of the cluster would look this bad by chance.
    pub chance: f64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    jobs: u64,
    failed: u64,
}

impl Tally {
    fn add(&mut self, failed: bool) {
        *self = Tally { jobs: self.jobs + 1, failed: self.failed + u64::from(failed) };
    }
}

/// The likeliest first.
pub fn find(jobs: &[Job]) -> Vec<Suspect> {
    // A user's work in one partition is not their work in another.
    let mut everywhere = HashMap::<_, Tally>::new();
    let mut by_node = HashMap::<String, HashMap<_, Tally>>::new();
    for job in jobs.iter().filter(|job| job.resources.nodes <= MOST_NODES && !job.user.is_empty()) {
        let failed = match job.state {
            State::Failed | State::NodeFail => true,
            State::Completed | State::Timeout => job.failed(),
            _ => continue,
        };
        let work = (job.user.as_str(), job.partition.as_str());
        everywhere.entry(work).or_default().add(failed);
        for node in hostlist::expand(&job.node_list).unwrap_or_default() {
            by_node.entry(node).or_default().entry(work).or_default().add(failed);
        }
    }
    let nodes = by_node.len() as f64;
    let judge = |(node, works): (String, HashMap<(&str, &str), Tally>)| {
        let mut evidence: Vec<_> = (works.iter().filter(|(_, here)| here.failed > 0))
            .filter_map(|(work, &here)| {
                let all = everywhere[work];
                let law = Hypergeometric::new(all.jobs, all.failed, here.jobs).ok()?;
                let elsewhere = (all.failed - here.failed) as f64 / (all.jobs - here.jobs) as f64;
                Some((law.sf(here.failed - 1), work.0, here, elsewhere * here.jobs as f64))
            })
            .collect();
        evidence.sort_by(|a, b| a.1.cmp(b.1).then(a.0.total_cmp(&b.0)));
        evidence.dedup_by_key(|found| found.1);
        evidence.sort_by(|a, b| a.0.total_cmp(&b.0));
        // The chance that so many of its users would each do at least as badly as the last of them.
        let tried = works.len() as u64;
        let chance_of = |users: usize| {
            let law = Binomial::new(evidence[users - 1].0, tried).ok()?;
            Some((users, law.sf(users as u64 - 1) * tried as f64 * nodes))
        };
        let (users, chance) = (FEWEST_USERS..=evidence.len())
            .filter_map(chance_of)
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|&(_, chance)| chance <= FALSE_ALARM)?;
        let evidence = &evidence[..users];
        Some(Suspect {
            node,
            users,
            jobs: evidence.iter().map(|found| found.2.jobs).sum(),
            failed: evidence.iter().map(|found| found.2.failed).sum(),
            expected: evidence.iter().map(|found| found.3).sum(),
            chance,
        })
    };
    let mut suspects: Vec<_> = by_node.into_iter().filter_map(judge).collect();
    suspects.sort_by(|a, b| a.chance.total_cmp(&b.chance).then(a.node.cmp(&b.node)));
    suspects
}

/// Hangs within this of each other count together.
pub const HANGS_WITHIN_S: i64 = 14 * DAY_S;

/// A hang whose suspects were all on one node.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Blame {
    pub at: Timestamp,
    pub node: String,
    pub user: String,
}

/// A failure of its node for each hang that brings one more user's word against it, once those are
/// too many for chance. A program's own bug has a suspect too, on whichever node it ran.
pub fn of_hangs(in_order: &[Blame], nodes: u32) -> Vec<Failure> {
    let judge = |(place, it): (usize, &Blame)| {
        let recent =
            in_order[..place].iter().rev().take_while(|old| it.at - old.at <= HANGS_WITHIN_S);
        let mut words: HashSet<_> = recent.map(|old| (&old.node, &old.user)).collect();
        words.insert((&it.node, &it.user)).then_some(())?;
        let (users, nodes) =
            (words.iter().filter(|word| *word.0 == it.node).count(), f64::from(nodes.max(2)));
        let chance =
            Binomial::new(1.0 / nodes, words.len() as u64).ok()?.sf(users as u64 - 1) * nodes;
        let is_named =
            users >= FEWEST_USERS && (chance <= 5.0 * FALSE_ALARM || 2 * users > words.len());
        let kind = format!("the suspect in {users} users' hangs");
        is_named.then(|| Failure { at: it.at, node: it.node.clone(), kind })
    };
    in_order.iter().enumerate().filter_map(judge).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Eight users on 50 nodes. The first fails half of the time anywhere, the rest a tenth.
    fn named(seed: u64, is_doomed: fn(u32, u32) -> bool) -> Vec<String> {
        let mut dice = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let job = |_| {
            let (user, node) = (dice.random_range(0..8), dice.random_range(0..50));
            let failed =
                is_doomed(user, node) || dice.random_bool(if user == 0 { 0.5 } else { 0.1 });
            Job {
                user: format!("u{user}").into(),
                node_list: format!("n{node}").into(),
                state: if failed { State::Failed } else { State::Completed },
                ..Job::default()
            }
        };
        find(&(0..4000).map(job).collect::<Vec<_>>()).into_iter().map(|it| it.node).collect()
    }

    #[test]
    fn a_node_fails_by_three_users_hangs_unless_hangs_are_as_common_everywhere() {
        let failed = |hangs: &[(i64, u32, u32)]| {
            let blame = |&(day, node, user): &(i64, _, _)| Blame {
                at: day * DAY_S,
                node: format!("n{node}"),
                user: format!("u{user}"),
            };
            let failures = of_hangs(&hangs.iter().map(blame).collect::<Vec<_>>(), 20);
            failures.into_iter().map(|it| (it.at / DAY_S, it.node)).collect::<Vec<_>>()
        };
        assert_eq!(
            failed(&[(1, 7, 1), (2, 7, 2), (3, 7, 2), (4, 7, 3), (5, 7, 3)]),
            [(4, "n7".into())]
        );
        assert_eq!(failed(&[(1, 7, 1), (2, 7, 2), (20, 7, 3)]), []);
        let everywhere: Vec<_> = (0..60).map(|hang| (1, hang % 20, hang / 20)).collect();
        assert_eq!(failed(&everywhere), []);
    }

    #[test]
    fn a_node_is_named_for_several_users_failures_and_not_for_two_users_or_chance() {
        for seed in 0..10 {
            assert_eq!(named(seed, |user, node| node == 7 && user < 5), ["n7"]);
            assert_eq!(named(seed, |user, node| node == 7 && user > 5), [""; 0]);
        }
    }
}
