//! ELSA's correlations: an outlier, another after its usual lag, and then the node's failure.
//!
//! Every outlier, and every pair of them on a node, is watched until the node fails or the window
//! ends. Either result updates its correlation, also when it was too weak to predict from.

use std::collections::VecDeque;

use scull_cluster::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Map, NodeId, PhraseId, Settings,
    downs::{Cause, Down, TOGETHER_S},
    event::{Event, PerNode},
    signals::Moments,
};

const FEWEST_FAILURES: f32 = 3.0;
/// Older trials fade, so that a correlation follows the cluster.
const MOST_TRIALS: f32 = 100.0;
const LAG_SIGMAS: f32 = 3.0;
const LAG_SLACK_S: f32 = 30.0;
const MOST_CORRELATIONS: usize = 200_000;
/// An outlier is paired with so many before it on its node.
const MOST_PAIRED: usize = 8;
const MOST_WATCHED_ON_A_NODE: usize = 128;

/// Two signals in order. One alone is paired with itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pair(u64);

impl Pair {
    fn new(first: PhraseId, second: PhraseId) -> Pair {
        Pair(u64::from(first.0) << 32 | u64::from(second.0))
    }

    pub fn phrases(self) -> Vec<PhraseId> {
        let mut phrases = vec![PhraseId((self.0 >> 32) as u32), PhraseId(self.0 as u32)];
        phrases.dedup();
        phrases
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Correlation {
    trials: f32,
    failures: f32,
    /// From the first outlier to the second, where a failure followed.
    lag: Moments,
    /// From the second to the failure.
    pub lead: Moments,
}

impl Correlation {
    pub fn confidence(&self) -> f32 {
        if self.failures < FEWEST_FAILURES { 0.0 } else { self.failures / (self.trials + 1.0) }
    }

    fn fits(&self, lag_s: f32) -> bool {
        (lag_s - self.lag.mean).abs() <= LAG_SIGMAS * self.lag.deviation() + LAG_SLACK_S
    }
}

pub type Table = Map<Pair, Correlation>;

/// The outliers that ELSA made no prediction of, though failures had followed their like.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Dropped {
    pub too_early: u64,
    pub too_late: u64,
    pub too_weak: u64,
}

#[derive(Clone)]
struct Watched {
    pair: Pair,
    at: Timestamp,
    lag_s: f32,
}

#[derive(Clone, Default)]
struct Suspect {
    outliers: VecDeque<(PhraseId, Timestamp)>,
    /// In order of time.
    watched: Vec<Watched>,
}

/// What an outlier foretells.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Omen {
    pub pair: Pair,
    pub confidence: f32,
    pub lead_s: f32,
}

#[derive(Clone, Default)]
pub struct Correlations {
    pub table: Table,
    /// If set, no correlation counts for more than it does here.
    ceilings: Option<Table>,
    pub dropped: Dropped,
    settings: Settings,
    suspects: PerNode<Suspect>,
    due: VecDeque<(Timestamp, NodeId)>,
}

impl Correlations {
    pub fn new(table: Table, settings: &Settings) -> Correlations {
        Correlations { table, settings: settings.clone(), ..Correlations::default() }
    }

    /// From now on the logs can weaken a correlation, but never strengthen or add one.
    pub fn cap_as_they_are(&mut self) {
        self.ceilings = Some(self.table.clone());
    }

    /// Takes an outlier, and gives the strongest prediction that is neither too early nor too late.
    pub fn observe(&mut self, event: &Event) -> Option<Omen> {
        let window_s = self.settings.window_s();
        let Suspect { outliers, watched } = self.suspects.of(event.node);
        outliers.retain(|&(phrase, at)| phrase != event.phrase && at > event.at - window_s);
        if outliers.len() > MOST_PAIRED {
            outliers.pop_front();
        }
        outliers.push_back((event.phrase, event.at));
        let (before, mut omens) = (watched.len(), Vec::new());
        for &(first, at) in &*outliers {
            let (pair, lag_s) = (Pair::new(first, event.phrase), (event.at - at) as f32);
            if watched.len() >= MOST_WATCHED_ON_A_NODE || watched.iter().any(|it| it.pair == pair) {
                continue;
            }
            watched.push(Watched { pair, at: event.at, lag_s });
            let known = self.table.get(&pair).filter(|it| it.failures > 0.0 && it.fits(lag_s));
            omens.extend(known.map(|known| {
                let ceiling = |all: &Table| all.get(&pair).map_or(0.0, Correlation::confidence);
                let confidence =
                    known.confidence().min(self.ceilings.as_ref().map_or(1.0, ceiling));
                Omen { pair, confidence, lead_s: known.lead.mean }
            }));
        }
        if watched.len() > before {
            self.due.push_back((event.at + window_s + TOGETHER_S, event.node));
        }
        self.choose(omens)
    }

    fn choose(&mut self, mut omens: Vec<Omen>) -> Option<Omen> {
        omens.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        let (settings, strongest) = (&self.settings, *omens.first()?);
        let timely = settings.shortest_lead.as_secs_f32()..=settings.longest_lead.as_secs_f32();
        let is_strong =
            |omen: &Omen| omen.confidence > 0.0 && omen.confidence >= settings.least_confidence;
        let chosen =
            omens.into_iter().find(|omen| is_strong(omen) && timely.contains(&omen.lead_s));
        match chosen {
            Some(_) => {}
            None if !is_strong(&strongest) => self.dropped.too_weak += 1,
            None if strongest.lead_s < *timely.start() => self.dropped.too_late += 1,
            None => self.dropped.too_early += 1,
        }
        chosen
    }

    /// Settles what was watched on a node that went down.
    pub fn learn_from(&mut self, down: Down) {
        for watched in std::mem::take(self.suspects.of(down.node)).watched {
            let lead_s = down.at - watched.at;
            if lead_s > self.settings.window_s() {
                self.count(&watched, None);
            } else if down.cause == Cause::Failure {
                self.count(&watched, Some(lead_s as f32));
            }
        }
    }

    /// Counts against what has been watched for a whole window with no failure.
    pub fn expire(&mut self, now: Timestamp) {
        while let Some(&(due, node)) = self.due.front().filter(|(due, _)| *due < now) {
            self.due.pop_front();
            let began_by = due - self.settings.window_s() - TOGETHER_S;
            let watched = &mut self.suspects.of(node).watched;
            let expired: Vec<_> = watched.extract_if(.., |it| it.at <= began_by).collect();
            expired.iter().for_each(|watched| self.count(watched, None));
        }
    }

    fn count(&mut self, watched: &Watched, lead_s: Option<f32>) {
        if self.table.len() >= MOST_CORRELATIONS {
            self.table.retain(|_, correlation| correlation.failures > 0.0);
            if self.table.len() >= MOST_CORRELATIONS / 2 {
                let mut ranked: Vec<_> = self.table.drain().collect();
                ranked.sort_by(|a, b| b.1.failures.total_cmp(&a.1.failures));
                self.table.extend(ranked.into_iter().take(MOST_CORRELATIONS / 2));
            }
        }
        let correlation = self.table.entry(watched.pair).or_default();
        if correlation.trials >= MOST_TRIALS {
            correlation.failures *= (MOST_TRIALS - 1.0) / correlation.trials;
            correlation.trials = MOST_TRIALS - 1.0;
        }
        correlation.trials += 1.0;
        if let Some(lead_s) = lead_s {
            correlation.failures += 1.0;
            correlation.lag.add(watched.lag_s);
            correlation.lead.add(lead_s);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::event;

    struct Node(Correlations, Timestamp);

    impl Node {
        /// Signals 1 and 2 are each common alone, and harmless.
        fn new() -> Node {
            let mut node = Node(Correlations::new(Table::default(), &Settings::default()), 0);
            for phrase in [1, 2].repeat(20) {
                node.episode(&[(0, phrase)], None);
            }
            node
        }

        /// Gives the confidence and lead that the last outlier foretold.
        fn episode(
            &mut self,
            outliers: &[(i64, u32)],
            fails_at: Option<i64>,
        ) -> Option<(f32, f32)> {
            let Node(correlations, start) = self;
            let omens = outliers.iter().map(|&(at, phrase)| event(*start + at, 0, phrase, 0));
            let omen = omens.fold(None, |_, event| correlations.observe(&event));
            if let Some(at) = fails_at {
                correlations.learn_from(Down {
                    at: *start + at,
                    node: NodeId(0),
                    cause: Cause::Failure,
                });
            }
            *start += 10_000;
            correlations.expire(*start);
            omen.map(|omen| (omen.confidence, omen.lead_s))
        }
    }

    const PAIR: &[(i64, u32)] = &[(0, 1), (100, 2)];

    #[test]
    fn a_pair_at_its_lag_is_learned_from_failures_and_unlearned_from_false_alarms() {
        let mut node = Node::new();
        assert_eq!(
            [0; 4].map(|_| node.episode(PAIR, Some(160))),
            [None, None, None, Some((0.75, 60.0))]
        );
        assert_eq!(node.episode(&[(0, 2), (100, 1)], None), None, "the other order");
        assert_eq!(node.episode(&[(0, 1), (600, 2)], None), None, "another lag");
        assert_eq!([0; 2].map(|_| node.episode(PAIR, None)), [Some((4.0 / 6.0, 60.0)), None]);
    }

    #[test]
    fn a_prediction_is_dropped_if_it_is_too_early_or_too_late() {
        for (fails_at, too_early, too_late) in [(105, 0, 2), (900, 2, 0)] {
            let mut node = Node::new();
            assert_eq!([0; 5].map(|_| node.episode(PAIR, Some(fails_at))), [None; 5]);
            let dropped = node.0.dropped;
            assert_eq!((dropped.too_early, dropped.too_late), (too_early, too_late));
            assert!(dropped.too_weak > 0);
        }
    }

    #[test]
    fn once_capped_no_lines_can_teach_it_a_new_way_to_fail() {
        let mut node = Node::new();
        node.0.cap_as_they_are();
        assert_eq!([0; 20].map(|_| node.episode(PAIR, Some(160))), [None; 20]);
    }
}
