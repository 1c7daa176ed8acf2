//! What keeping jobs off a place for a while after it fails would have avoided, and cost.

use std::collections::HashMap;

use scull_cluster::Timestamp;
use serde::Serialize;

use crate::{DAY_S, Failure, Fleet, HOUR_S, Size};

/// A failure is a repeat if its node had another within this long.
pub const REPEAT_WITHIN_S: i64 = 30 * DAY_S;
const GRID_HOURS: [f64; 8] = [1.0, 3.0, 6.0, 12.0, 24.0, 48.0, 96.0, 168.0];

/// What is withheld after a failure, and for how long.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Rule {
    pub size: Size,
    pub hours: f64,
    /// For a node that has failed before.
    pub repeat_hours: f64,
}

/// One place withheld once.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub struct Term<'a> {
    pub cause: &'a Failure,
    pub is_repeat: bool,
    pub place: &'a str,
    pub nodes: &'a [String],
    pub until: Timestamp,
    /// The failures that fell within it. They don't extend it.
    pub avoided: Vec<Timestamp>,
}

/// What a site weighs a rule by.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Stakes {
    /// The node-hours of work that one failure under an ordinary job destroys.
    pub failure_cost: f64,
    /// The most of the cluster's time that may be withheld.
    pub most_share: f64,
}

/// How a rule did over a period.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs)]
pub struct Score {
    #[serde(flatten)]
    pub rule: Rule,
    pub failures: usize,
    pub avoided: usize,
    pub node_hours: f64,
    /// Of all the cluster's node-hours.
    pub share_withheld: f64,
    /// The cost of the failures avoided, less the node-hours withheld.
    pub net_node_hours: f64,
}

impl Rule {
    /// The same time for every failure.
    pub fn fixed(size: Size, hours: f64) -> Rule {
        Rule { size, hours, repeat_hours: hours }
    }

    /// The terms that failures, in order, begin. The agent and replay both go by this. A failure
    /// within a term begins another only if `escaped` says, of the term's cause and of it, that the
    /// term did not hold for it.
    pub fn terms<'a>(
        &self,
        failures: &'a [Failure],
        fleet: &'a Fleet,
        escaped: impl Fn(&Failure, &Failure) -> bool,
    ) -> Vec<Term<'a>> {
        let mut terms = Vec::<Term<'_>>::new();
        let (mut latest_term, mut latest_failure) = (HashMap::<_, usize>::new(), HashMap::new());
        for failure in failures {
            let before = latest_failure.insert(&failure.node, failure.at);
            let (place, nodes) = fleet.place(&failure.node, self.size);
            let latest = latest_term.get(place).map(|&index| &mut terms[index]);
            match latest.filter(|term| !escaped(term.cause, failure)) {
                // No quarantine could have come between two failures of one instant.
                _ if before == Some(failure.at) => {}
                Some(term) if failure.at == term.cause.at => {}
                Some(term) if failure.at <= term.until => term.avoided.push(failure.at),
                _ => {
                    let is_repeat = before.is_some_and(|at| failure.at - at <= REPEAT_WITHIN_S);
                    let hours = if is_repeat { self.repeat_hours } else { self.hours };
                    let until = failure.at + (hours * HOUR_S) as i64;
                    latest_term.insert(place, terms.len());
                    let avoided = Vec::new();
                    terms.push(Term { cause: failure, is_repeat, place, nodes, until, avoided });
                }
            }
        }
        terms
    }
}

/// A record of failures, replayed.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Replay<'a> {
    /// In order.
    pub failures: &'a [Failure],
    pub fleet: &'a Fleet,
    pub stakes: Stakes,
}

/// The best rule of each sort on the earlier half of the record, scored on the later half.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs)]
pub struct Contest {
    pub later_half_from: Timestamp,
    /// `None` where no rule of the sort paid on the earlier half.
    pub fixed: Option<Score>,
    pub by_record: Option<Score>,
    pub by_record_wins: bool,
}

impl Replay<'_> {
    /// Over the whole record.
    pub fn score(&self, rule: Rule) -> Score {
        self.score_from(rule, self.failures.first().map_or(0, |first| first.at))
    }

    /// Earlier failures still tell which are repeats.
    fn score_from(&self, rule: Rule, from: Timestamp) -> Score {
        let mut terms = rule.terms(self.failures, self.fleet, |_, _| false);
        terms.retain(|term| term.cause.at >= from);
        let avoided = terms.iter().map(|term| term.avoided.len()).sum();
        let node_seconds = |term: &Term<'_>| (term.until - term.cause.at) * term.nodes.len() as i64;
        let node_hours = terms.iter().map(node_seconds).sum::<i64>() as f64 / HOUR_S;
        let last = terms.iter().map(|term| term.until).chain(self.failures.last().map(|it| it.at));
        let period_hours = (last.max().unwrap_or(from) - from).max(1) as f64 / HOUR_S;
        Score {
            rule,
            failures: self.failures.iter().filter(|failure| failure.at >= from).count(),
            avoided,
            node_hours,
            share_withheld: node_hours / (period_hours * self.fleet.count.max(1) as f64),
            net_node_hours: avoided as f64 * self.stakes.failure_cost - node_hours,
        }
    }

    /// Every size at every duration.
    pub fn grid(&self) -> Vec<Score> {
        let rules = self.fleet.sizes().flat_map(|size| GRID_HOURS.map(|h| Rule::fixed(size, h)));
        rules.map(|rule| self.score(rule)).collect()
    }

    /// The one that gains most within the cap, if any gains.
    pub fn best(&self, scores: impl IntoIterator<Item = Score>) -> Option<Score> {
        let pays = |score: &Score| {
            score.net_node_hours > 0.0 && score.share_withheld <= self.stakes.most_share
        };
        scores.into_iter().filter(pays).max_by(|a, b| a.net_node_hours.total_cmp(&b.net_node_hours))
    }

    /// `None` for an empty record.
    pub fn contest(&self) -> Option<Contest> {
        let middle = self.failures.first()?.at.midpoint(self.failures.last()?.at);
        let split = self.failures.partition_point(|failure| failure.at < middle);
        let earlier = Replay { failures: &self.failures[..split], ..*self };
        let by_record = self.fleet.sizes().flat_map(|size| {
            let hours = || [0.0].into_iter().chain(GRID_HOURS);
            hours().flat_map(move |first| {
                let repeats = hours().filter(move |&repeat| repeat >= first);
                repeats.map(move |repeat_hours| Rule { size, hours: first, repeat_hours })
            })
        });
        let later = |best: Option<Score>| best.map(|best| self.score_from(best.rule, middle));
        let fixed = later(earlier.best(earlier.grid()));
        let by_record = later(earlier.best(by_record.map(|rule| earlier.score(rule))));
        let net = |score: &Option<Score>| score.as_ref().map_or(0.0, |it| it.net_node_hours);
        let by_record_wins = net(&by_record) > net(&fixed);
        Some(Contest { later_half_from: middle, fixed, by_record, by_record_wins })
    }
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use super::*;

    const STAKES: Stakes = Stakes { failure_cost: 30.0, most_share: 1.0 };

    fn record(hours_and_nodes: impl IntoIterator<Item = (i64, String)>) -> (Vec<Failure>, Fleet) {
        let failure = |(hour, node)| Failure { at: hour * 3600, node, kind: String::new() };
        let mut failures: Vec<_> = hours_and_nodes.into_iter().map(failure).collect();
        failures.sort();
        let nodes = failures.iter().map(|failure| failure.node.clone()).collect();
        let blade = Regex::new("^.").unwrap();
        (failures, Fleet::new(&nodes, &Default::default(), [Some(&blade), None]))
    }

    #[test]
    fn a_failure_within_a_term_is_avoided_and_does_not_extend_it() {
        let (failures, fleet) =
            record([(0, "a1"), (8, "a1"), (9, "a2"), (15, "a1")].map(|(h, n)| (h, n.into())));
        let replay = Replay { failures: &failures, fleet: &fleet, stakes: STAKES };
        let scores = [Size::Node, Size::Blade].map(|size| replay.score(Rule::fixed(size, 10.0)));
        assert_eq!(scores.map(|score| (score.avoided, score.node_hours)), [(1, 30.0), (2, 40.0)]);
    }

    #[test]
    fn going_by_the_record_wins_where_only_a_second_failure_brings_more() {
        let lone = (0..200).map(|n| (50 * n, format!("{n}")));
        let relapses =
            (0..10).flat_map(|n| [0, 300, 304, 306].map(|h| (1000 * n + h, format!("x{n}"))));
        let (failures, _) = record(lone.chain(relapses));
        let mut fleet = Fleet::default();
        fleet.count = 300;
        let contest =
            Replay { failures: &failures, fleet: &fleet, stakes: STAKES }.contest().unwrap();
        let won = contest.by_record.unwrap();
        assert_eq!((won.rule.hours, won.rule.repeat_hours, won.avoided), (0.0, 6.0, 10));
        assert!(contest.by_record_wins && contest.fixed.is_none());
    }
}
