//! Measures the predictors on a sliding window: learn from some weeks, test on the days after.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use scull_cluster::{Timestamp, count, percent, span};
use serde::{Deserialize, Serialize};

use crate::{
    Corpus, DownCounts, Dropped, Map, Method, Model, NodeId, Settings,
    chains::{prune_and_weigh, whole_chains},
    downs::{Cause, Outcomes, while_up},
    event::{Event, Marks},
    forecast::{Alarm, Elsa, Forecaster},
};

const DAY_S: i64 = 86_400;
/// Those of Doomsday's paper.
const PRUNINGS: [f32; 4] = [0.0, 0.2, 0.3, 0.4];
/// On fewer failures a replay shows nothing.
const FEWEST_FAILURES: usize = 10;
const LEAST_PRECISION: f64 = 0.5;
const NOTABLE_F1: f64 = 0.02;

/// How one predictor did. A figure with nothing to count is `None`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// One for a node in a window. Those before maintenance or a mass shutdown aren't counted.
    pub alarms: usize,
    /// The share of alarms after which the node failed within the window.
    pub precision: Option<f64>,
    /// The share of failures that had an alarm.
    pub recall: Option<f64>,
    /// The share of failures that had one a minute or more ahead.
    pub recall_a_minute_ahead: Option<f64>,
    /// The share of the node-days with no failure that had a false alarm.
    pub false_alarm_rate: Option<f64>,
    /// From the first alarm to the failure.
    pub median_lead_s: Option<i64>,
    /// That time for each failure that had an alarm, shortest first.
    pub leads_s: Vec<i64>,
}

/// Doomsday with so much of each chain's tail pruned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Pruned {
    pub prune: f32,
    #[serde(flatten)]
    pub score: Score,
}

/// The result of a replay.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// Whether the logs came from the simulator.
    pub simulated: bool,
    /// Those that were measured.
    pub settings: Settings,
    /// The first and last second that was tested.
    pub tested: [Timestamp; 2],
    /// How many times it learned and tested.
    pub windows: usize,
    /// Of the tested days.
    pub downs: DownCounts,
    /// The baseline: an alarm at any of the known bad phrases.
    pub known_bad: Score,
    /// At the settings' pruning.
    pub doomsday: Score,
    /// At the paper's.
    pub pruned: Vec<Pruned>,
    /// It goes on learning through the tested days, as it does live.
    pub elsa: Score,
    /// What ELSA held back.
    pub elsa_dropped: Dropped,
    /// Both predictors as the agent acts on them: no weak alarm, and no line that a user can provoke.
    pub acting: Score,
}

impl Replay {
    /// Tests all but the corpus's first `train_s`, and learns afresh after each `test_s`.
    pub fn of(mut corpus: Corpus, train_s: i64, test_s: i64) -> Result<Replay> {
        let [first, last] = corpus.sort()?;
        ensure!(
            last - first > train_s,
            "these logs cover {}, and a replay learns from the first {}; give more, or a shorter --train",
            span((last - first) as f64),
            span(train_s as f64)
        );
        let (settings, tested) = (&corpus.settings, [first + train_s, last]);
        let mut alarms = Alarms::default();
        let (mut from, mut windows) = (tested[0], 0);
        while let Some(next) = corpus.between(from, last + 1).first() {
            // Over any stretch with no line, such as a wrong clock leaves.
            from += (next.at - from) / test_s * test_s;
            let test = corpus.between(from, from + test_s);
            alarms.add_window(corpus.between(from - train_s, from), test, settings);
            (from, windows) = (from + test_s, windows + 1);
        }
        let test = corpus.between(tested[0], last + 1);
        let judge = Judge::new(test, settings);
        let bad = while_up(test, settings).filter(|event| event.marks.has(Marks::KNOWN_BAD));
        let pruned = |(prune, alarms)| Pruned { prune, score: judge.score(alarms) };
        Ok(Replay {
            simulated: corpus.simulated,
            settings: settings.clone(),
            tested,
            windows,
            downs: judge.outcomes.counts(),
            known_bad: judge.score(bad.map(|event| (event.at, event.node)).collect()),
            doomsday: judge.score(alarms.doomsday),
            pruned: PRUNINGS.into_iter().zip(alarms.pruned).map(pruned).collect(),
            elsa: judge.score(alarms.elsa),
            elsa_dropped: alarms.dropped,
            acting: judge.score(alarms.acting),
        })
    }

    /// Why this replay is no ground for acting on predictions, if it isn't.
    pub fn objection(&self) -> Option<String> {
        if self.downs.failures < FEWEST_FAILURES {
            Some(format!("the replay tested fewer than {FEWEST_FAILURES} failures"))
        } else if self.acting.precision.is_none_or(|precision| precision < LEAST_PRECISION) {
            Some("in the replay, fewer than half of the predictions came true".to_owned())
        } else {
            None
        }
    }

    /// The share of failures that the agent would have heard of so far ahead.
    pub fn recall_with_lead(&self, lead_s: i64) -> f64 {
        let in_time = self.acting.leads_s.iter().filter(|&&lead| lead >= lead_s).count();
        in_time as f64 / self.downs.failures.max(1) as f64
    }
}

/// How a model would have acted on lines that came after it was learned.
pub struct Trial {
    failures: usize,
    score: Score,
}

impl Trial {
    /// The corpus must have been gathered with the model's miner and settings.
    pub fn of(model: &Model, mut corpus: Corpus) -> Trial {
        let [first, last] = corpus.sort().unwrap_or_default();
        let events = corpus.between(first, last + 1);
        let alarms = Forecaster::guarded(&model.chains, &model.elsa, &model.settings).run(events);
        let judge = Judge::new(events, &model.settings);
        let score = judge.score(alarms.iter().map(|alarm| (alarm.at, alarm.node)).collect());
        Trial { failures: judge.outcomes.counts().failures, score }
    }

    /// Whether there were enough failures to go by.
    pub fn is_telling(&self) -> bool {
        self.failures >= FEWEST_FAILURES
    }

    /// Whether enough of its predictions came true to act on them.
    pub fn is_precise(&self) -> bool {
        self.score.precision.is_some_and(|precision| precision >= LEAST_PRECISION)
    }

    /// Whether it did that, and clearly better than the model in force on the same lines.
    pub fn beats(&self, rival: Option<&Trial>) -> bool {
        self.is_precise()
            && rival.is_none_or(|it| !it.is_precise() || self.f1() > it.f1() + NOTABLE_F1)
    }

    fn f1(&self) -> f64 {
        let [precision, recall] =
            [self.score.precision, self.score.recall].map(|it| it.unwrap_or(0.0));
        2.0 * precision * recall / (precision + recall).max(f64::MIN_POSITIVE)
    }
}

impl std::fmt::Display for Trial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (foreseen, failures) =
            (self.score.leads_s.len(), count(self.failures as u64, "failure"));
        write!(f, "{foreseen} of {failures} predicted")?;
        self.score
            .precision
            .map_or(Ok(()), |it| write!(f, ", and right {} of the time", percent(it)))
    }
}

type Raised = Vec<(Timestamp, NodeId)>;

#[derive(Default)]
struct Alarms {
    doomsday: Raised,
    pruned: [Raised; PRUNINGS.len()],
    elsa: Raised,
    acting: Raised,
    dropped: Dropped,
}

impl Alarms {
    fn add_window(&mut self, train: &[Event], test: &[Event], settings: &Settings) {
        let outcomes = Outcomes::of(train, settings);
        let (whole, elsa) =
            (whole_chains(train, &outcomes, settings), Elsa::learn(train, settings));
        let chains_at = |prune| {
            prune_and_weigh(&whole, train, &outcomes, &Settings { prune, ..settings.clone() })
        };
        let by = |method: Option<Method>, alarms: &[Alarm]| -> Raised {
            let own = alarms.iter().filter(|alarm| method.is_none_or(|it| it == alarm.method));
            own.map(|alarm| (alarm.at, alarm.node)).collect()
        };
        for (prune, raised) in PRUNINGS.into_iter().zip(&mut self.pruned) {
            let alarms = Forecaster::new(&chains_at(prune), &elsa, settings).run(test);
            raised.extend(by(Some(Method::Doomsday), &alarms));
        }
        let chains = chains_at(settings.prune);
        let mut forecaster = Forecaster::new(&chains, &elsa, settings);
        let (alarms, dropped) = (forecaster.run(test), forecaster.dropped());
        self.doomsday.extend(by(Some(Method::Doomsday), &alarms));
        self.elsa.extend(by(Some(Method::Elsa), &alarms));
        self.dropped.too_early += dropped.too_early;
        self.dropped.too_late += dropped.too_late;
        self.dropped.too_weak += dropped.too_weak;
        self.acting.extend(by(None, &Forecaster::guarded(&chains, &elsa, settings).run(test)));
    }
}

struct Judge {
    outcomes: Outcomes,
    healthy_days: HashSet<(NodeId, i64)>,
    window_s: i64,
}

impl Judge {
    fn new(test: &[Event], settings: &Settings) -> Judge {
        let outcomes = Outcomes::of(test, settings);
        let mut healthy_days: HashSet<_> = test.iter().map(|it| (it.node, it.at / DAY_S)).collect();
        for down in outcomes.all.iter().filter(|down| down.cause == Cause::Failure) {
            healthy_days.remove(&(down.node, down.at / DAY_S));
        }
        Judge { outcomes, healthy_days, window_s: settings.window_s() }
    }

    fn score(&self, raised: Raised) -> Score {
        let (mut quiet_until, mut leads, mut spoilt_days) =
            (Map::default(), Map::default(), HashSet::new());
        let (mut alarms, mut true_alarms) = (0, 0);
        for (at, node) in raised {
            if quiet_until.get(&node).is_some_and(|&until| at < until) {
                continue;
            }
            quiet_until.insert(node, at + self.window_s);
            match self.outcomes.after(node, at) {
                Some(down) if down.cause != Cause::Failure => continue,
                Some(down) => {
                    true_alarms += 1;
                    leads.entry((node, down.at)).or_insert(down.at - at);
                }
                None => spoilt_days.extend(self.healthy_days.get(&(node, at / DAY_S)).copied()),
            }
            alarms += 1;
        }
        let mut leads_s: Vec<_> = leads.into_values().collect();
        leads_s.sort_unstable();
        let share = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        let failures = self.outcomes.counts().failures;
        let a_minute_ahead = leads_s.iter().filter(|&&lead| lead >= 60).count();
        Score {
            alarms,
            precision: share(true_alarms, alarms),
            recall: share(leads_s.len(), failures),
            recall_a_minute_ahead: share(a_minute_ahead, failures),
            false_alarm_rate: share(spoilt_days.len(), self.healthy_days.len()),
            median_lead_s: leads_s.get(leads_s.len() / 2).copied(),
            leads_s,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::event;

    #[test]
    fn an_alarm_is_true_only_for_its_own_node_and_within_the_window() {
        let mut events: Vec<_> = (0..8).map(|node| event(0, node, 0, 0)).collect();
        events.push(event(4000, 4, 0, Marks::MAINTENANCE));
        events.extend((0..5).map(|node| event(5000, node, 0, Marks::TERMINAL)));
        let raised = [(1000, 2), (3900, 4), (4900, 0), (4950, 0), (4990, 1), (4990, 7)];
        let score = Judge::new(&events, &Settings::default())
            .score(raised.map(|(at, node)| (at, NodeId(node))).to_vec());
        // Nodes 0 to 3 fail. Node 2's alarm is too early, and node 7 is one of four healthy ones.
        let expected = Score {
            alarms: 4,
            precision: Some(0.5),
            recall: Some(0.5),
            recall_a_minute_ahead: Some(0.25),
            false_alarm_rate: Some(0.25),
            median_lead_s: Some(100),
            leads_s: vec![10, 100],
        };
        assert_eq!(score, expected);
    }
}
