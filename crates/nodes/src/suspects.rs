//! Nodes on which the jobs of several users fail too often for chance.
//!
//! One user's failures come in bursts that chance knows nothing of, so no node is named on the
//! evidence of fewer than three users, each against their own jobs elsewhere.

use std::collections::HashMap;

use scull_policy::{Job, State, hostlist};
use serde::{Deserialize, Serialize};
use statrs::distribution::{Binomial, DiscreteCDF, Hypergeometric};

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
    fn a_node_is_named_for_several_users_failures_and_not_for_two_users_or_chance() {
        for seed in 0..10 {
            assert_eq!(named(seed, |user, node| node == 7 && user < 5), ["n7"]);
            assert_eq!(named(seed, |user, node| node == 7 && user > 5), [""; 0]);
        }
    }
}
