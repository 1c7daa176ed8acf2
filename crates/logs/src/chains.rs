//! Doomsday's failure chains: the ranked phrases that a node wrote before it failed, in order.
//!
//! A chain matches when a node writes its last phrase, and has lately written enough of it in any
//! order. So pruning the tail gives an earlier warning on less evidence.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use scull_cluster::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Map, NodeId, PhraseId, Settings,
    downs::{Cause, Outcomes, while_up},
    event::{Event, PerNode},
    topics::{self, Document},
};

/// A set of phrases is the bits of one number.
pub const MOST_PHRASES: usize = u128::BITS as usize;
const SHORTEST_CHAIN: usize = 3;
/// The latest are learned from.
const MOST_FAILURES: usize = 3000;
/// About so many windows with no failure are drawn, to compare with.
const ORDINARY_WINDOWS: f64 = 4000.0;
const LONGEST_DOCUMENT: usize = 200;

/// One way in which nodes have failed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Chain {
    /// Less its pruned tail.
    pub phrases: Vec<PhraseId>,
    /// How often it matched in training.
    pub matches: u32,
    /// How often the node then failed.
    pub failures: u32,
    /// The median time from a match to the failure.
    pub lead_s: i64,
}

impl Chain {
    /// The chance of a failure after a match. The one that it was made from is no evidence.
    pub fn confidence(&self) -> f32 {
        self.failures as f32 / (self.matches + 1) as f32
    }
}

/// The unpruned chain of each failure that had one.
pub fn whole_chains(
    events: &[Event],
    outcomes: &Outcomes,
    settings: &Settings,
) -> Vec<Vec<PhraseId>> {
    let documents = documents(events, outcomes, settings);
    let top = topics::rank(&documents, settings.top_phrases);
    let failures = documents.into_iter().filter(|document| document.ends_in_failure);
    failures
        .map(|it| it.phrases.into_iter().filter(|phrase| top.contains(phrase)).collect())
        .collect()
}

fn documents(events: &[Event], outcomes: &Outcomes, settings: &Settings) -> Vec<Document> {
    let (Some(first), Some(last)) = (events.first(), events.last()) else { return Vec::new() };
    let (window_s, period_s) = (settings.window_s(), (last.at - first.at).max(1) as f64);
    let mut latest = outcomes.all.iter().rev().filter(|down| down.cause == Cause::Failure);
    let since = latest.nth(MOST_FAILURES).map_or(Timestamp::MIN, |down| down.at);

    let mut open = PerNode::<Option<i64>>::default();
    let opens_window = |event: &&Event| {
        open.of(event.node).replace(event.at / window_s) != Some(event.at / window_s)
    };
    let chance = ORDINARY_WINDOWS / events.iter().filter(opens_window).count() as f64;
    let (mut dice, mut drawn) = (ChaCha8Rng::seed_from_u64(0), PerNode::<(i64, bool)>::default());
    let mut windows = BTreeMap::<(Timestamp, NodeId, bool), Vec<PhraseId>>::new();
    for event in while_up(events, settings) {
        let (time, ends_in_failure) = match outcomes.after(event.node, event.at) {
            Some(down) if down.cause == Cause::Failure && down.at > since.max(event.at) => {
                (down.at, true)
            }
            Some(_) => continue,
            None => {
                let (window, is_drawn) = drawn.of(event.node);
                if std::mem::replace(window, event.at / window_s) != *window {
                    *is_drawn = dice.random::<f64>() < chance;
                }
                if !*is_drawn {
                    continue;
                }
                (*window * window_s, false)
            }
        };
        let phrases = windows.entry((time, event.node, ends_in_failure)).or_default();
        if phrases.len() < LONGEST_DOCUMENT && !phrases.contains(&event.phrase) {
            phrases.push(event.phrase);
        }
    }
    let document = |((time, _, ends_in_failure), phrases): ((Timestamp, _, _), _)| Document {
        time: ((time - first.at) as f64 / period_s).max(0.0),
        phrases,
        ends_in_failure,
    };
    windows.into_iter().map(document).collect()
}

/// Prunes the chains, and finds how each would have fared on the events that it came from.
pub fn prune_and_weigh(
    whole: &[Vec<PhraseId>],
    events: &[Event],
    outcomes: &Outcomes,
    settings: &Settings,
) -> Vec<Chain> {
    let mut pruned: Vec<_> = (whole.iter())
        .map(|chain| &chain[..chain.len() - (chain.len() as f32 * settings.prune).round() as usize])
        .filter(|chain| chain.len() >= SHORTEST_CHAIN)
        .collect();
    pruned.sort_unstable();
    pruned.dedup();
    let unweighed =
        |phrases: &[_]| Chain { phrases: phrases.to_vec(), matches: 0, failures: 0, lead_s: 0 };
    let mut chains: Vec<_> = pruned.into_iter().map(unweighed).collect();

    let mut matcher = Matcher::new(&chains, settings);
    let (mut leads, mut quiet_until) = (vec![Vec::new(); chains.len()], Map::default());
    for event in while_up(events, settings) {
        for (place, _) in matcher.observe(event) {
            let until = quiet_until.entry((place, event.node)).or_insert(Timestamp::MIN);
            let down = outcomes.after(event.node, event.at);
            if event.at < *until || down.is_some_and(|down| down.cause != Cause::Failure) {
                continue;
            }
            *until = event.at + settings.window_s();
            chains[place].matches += 1;
            leads[place].extend(down.map(|down| down.at - event.at));
        }
    }
    for (chain, mut leads) in chains.iter_mut().zip(leads) {
        leads.sort_unstable();
        chain.failures = leads.len() as u32;
        chain.lead_s = leads.get(leads.len() / 2).copied().unwrap_or(0);
    }
    chains.retain(|chain| chain.failures > 0);
    chains.sort_by_key(|chain| std::cmp::Reverse(chain.failures));
    chains
}

/// Follows what each node has lately written.
#[derive(Clone)]
pub struct Matcher {
    similarity: f32,
    window_s: i64,
    bits: Map<PhraseId, usize>,
    /// By the bit of their last phrase: each chain's place and phrases.
    ending_in: Vec<Vec<(usize, u128)>>,
    lately: PerNode<Vec<(usize, Timestamp)>>,
}

impl Matcher {
    pub fn new(chains: &[Chain], settings: &Settings) -> Matcher {
        let (mut bits, mut ending_in) = (Map::default(), vec![Vec::new(); MOST_PHRASES]);
        for (place, chain) in chains.iter().enumerate() {
            let (mut set, mut bit) = (0, 0);
            for &phrase in &chain.phrases {
                let next = bits.len();
                bit = *bits.entry(phrase).or_insert(next);
                set |= 1 << bit;
            }
            ending_in[bit].push((place, set));
        }
        let (similarity, window_s) = (settings.similarity, settings.window_s());
        Matcher { similarity, window_s, bits, ending_in, lately: PerNode::default() }
    }

    /// The place and similarity of each chain that this event completes.
    pub fn observe(&mut self, event: &Event) -> impl Iterator<Item = (usize, f32)> {
        let (mut seen, mut candidates) = (0u128, &[][..]);
        if let Some(&bit) = self.bits.get(&event.phrase) {
            let lately = self.lately.of(event.node);
            lately.retain(|&(other, at)| other != bit && at > event.at - self.window_s);
            lately.push((bit, event.at));
            seen = lately.iter().fold(0, |set, (bit, _)| set | 1 << bit);
            candidates = &self.ending_in[bit];
        }
        let least = self.similarity;
        (candidates.iter())
            .map(move |&(place, set)| {
                (place, (set & seen).count_ones() as f32 / set.count_ones() as f32)
            })
            .filter(move |&(_, similarity)| similarity >= least)
    }

    /// Whether the node had written this phrase, as of its last match.
    pub fn has_seen(&mut self, node: NodeId, phrase: PhraseId) -> bool {
        self.lately.of(node).iter().any(|(bit, _)| self.bits.get(&phrase) == Some(bit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Marks, event};

    #[test]
    fn half_of_a_chain_in_any_order_matches_at_its_last_phrase() {
        let phrases = (1..=6).map(PhraseId).collect();
        let chains = [Chain { phrases, matches: 0, failures: 0, lead_s: 0 }];
        let matches = |lines: &[(Timestamp, u32, u32)]| {
            let mut matcher = Matcher::new(&chains, &Settings::default());
            let mut found = Vec::new();
            for &(at, node, phrase) in lines {
                found.extend(matcher.observe(&event(at, node, phrase, 0)).map(|it| (at, it.1)));
            }
            found
        };
        assert_eq!(matches(&[(0, 1, 4), (1, 1, 99), (2, 1, 2), (3, 1, 6)]), [(3, 0.5)]);
        assert_eq!(matches(&[(0, 1, 4), (1, 1, 4), (3, 1, 6)]), [], "too few");
        assert_eq!(matches(&[(0, 2, 4), (2, 1, 2), (3, 1, 6)]), [], "another node's");
        assert_eq!(matches(&[(0, 1, 4), (1200, 1, 2), (1201, 1, 6)]), [], "too long ago");
        assert_eq!(matches(&[(0, 1, 1), (1, 1, 2), (2, 1, 3), (3, 1, 4)]), [], "not at its end");
    }

    #[test]
    fn pruning_buys_lead_time_with_the_nodes_that_recover() {
        // A phrase a minute. Node 0 recovers after three; the others fail a minute after five.
        let mut events = Vec::new();
        for node in 0..4 {
            let start = i64::from(node) * 10_000;
            let length = if node == 0 { 3 } else { 5 };
            events.extend((0..length).map(|n| event(start + 60 * i64::from(n), node, n, 0)));
            events.extend((node > 0).then(|| event(start + 300, node, 9, Marks::TERMINAL)));
        }
        let weighed = |prune| {
            let settings = Settings { prune, ..Settings::default() };
            let outcomes = Outcomes::of(&events, &settings);
            let whole = vec![(0..5).map(PhraseId).collect(); 3];
            let [chain] = &prune_and_weigh(&whole, &events, &outcomes, &settings)[..] else {
                panic!()
            };
            (chain.lead_s, chain.failures, chain.matches)
        };
        assert_eq!([0.0, 0.2, 0.4].map(weighed), [(60, 3, 3), (120, 3, 3), (180, 3, 4)]);
    }
}
