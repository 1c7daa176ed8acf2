//! Runs the predictors over events in order of time. The agent and replay both use this.

use scull_cluster::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Chain, NodeId, PhraseId, Settings,
    chains::Matcher,
    correlations::{Correlations, Dropped, Table},
    downs::Downs,
    event::{Event, Marks, PerNode},
    signals::{Normal, Signals},
};

/// Which predictor spoke.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// A failure chain.
    Doomsday,
    /// Correlated outliers.
    Elsa,
}

impl Method {
    /// Its name in a sentence.
    pub fn name(self) -> &'static str {
        if self == Method::Elsa { "ELSA" } else { "Doomsday" }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Alarm {
    pub at: Timestamp,
    pub node: NodeId,
    pub method: Method,
    pub lead_s: i64,
    pub confidence: f32,
    /// The chain or the pair, and whether the node wrote each phrase of it.
    pub phrases: Vec<(PhraseId, bool)>,
}

/// What ELSA has learned.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Elsa {
    normal: Normal,
    pub correlations: Table,
}

impl Elsa {
    /// It learns from a log as it does live, by following it.
    pub fn learn(events: &[Event], settings: &Settings) -> Elsa {
        let mut forecaster = Forecaster::new(&[], &Elsa::default(), settings);
        forecaster.run(events);
        forecaster.elsa()
    }
}

pub struct Forecaster {
    window_s: i64,
    /// Set where only vouched lines count: the least confidence of an alarm.
    guard: Option<f32>,
    downs: Downs,
    chains: Vec<Chain>,
    matcher: Matcher,
    signals: Signals,
    correlations: Correlations,
    /// Each method raises one alarm for a node in a window.
    quiet_until: PerNode<[Timestamp; 2]>,
}

impl Forecaster {
    pub fn new(chains: &[Chain], elsa: &Elsa, settings: &Settings) -> Forecaster {
        Forecaster {
            window_s: settings.window_s(),
            guard: None,
            downs: Downs::new(settings),
            chains: chains.to_vec(),
            matcher: Matcher::new(chains, settings),
            signals: Signals::new(elsa.normal.clone()),
            correlations: Correlations::new(elsa.correlations.clone(), settings),
            quiet_until: PerNode::default(),
        }
    }

    /// One whose alarms may be acted on. It is blind to what a user can write or provoke, raises no
    /// weak alarm, and grows no bolder than it was.
    pub fn guarded(chains: &[Chain], elsa: &Elsa, settings: &Settings) -> Forecaster {
        let mut forecaster = Forecaster::new(chains, elsa, settings);
        forecaster.guard = Some(settings.least_confidence);
        forecaster.correlations.cap_as_they_are();
        forecaster
    }

    /// What ELSA has learned by now.
    pub fn elsa(&self) -> Elsa {
        Elsa { normal: self.signals.normal.clone(), correlations: self.correlations.table.clone() }
    }

    /// Goes on from that. A guard's ceilings stay the model's.
    pub fn resume(&mut self, elsa: Elsa) {
        (self.signals.normal, self.correlations.table) = (elsa.normal, elsa.correlations);
    }

    pub fn run(&mut self, events: &[Event]) -> Vec<Alarm> {
        let mut alarms = Vec::new();
        events.iter().for_each(|event| self.observe(event, &mut alarms));
        alarms
    }

    pub fn observe(&mut self, event: &Event, alarms: &mut Vec<Alarm>) {
        if self.guard.is_some() && event.marks.has(Marks::UNVOUCHED) {
            return;
        }
        while let Some(down) = self.downs.settle(event.at) {
            self.correlations.learn_from(down);
        }
        self.correlations.expire(event.at);
        if !self.downs.observe(event) {
            return;
        }
        if let Some(alarm) = self.by_chains(event) {
            self.raise(alarm, alarms);
        }
        if let Some(alarm) = self.by_correlations(event) {
            self.raise(alarm, alarms);
        }
    }

    pub fn dropped(&self) -> Dropped {
        self.correlations.dropped
    }

    fn raise(&mut self, alarm: Alarm, alarms: &mut Vec<Alarm>) {
        let until = &mut self.quiet_until.of(alarm.node)[alarm.method as usize];
        if alarm.at >= *until {
            *until = alarm.at + self.window_s;
            alarms.push(alarm);
        }
    }

    fn by_chains(&mut self, event: &Event) -> Option<Alarm> {
        let (chain, _) = (self.matcher.observe(event))
            .map(|(place, similarity)| (&self.chains[place], similarity))
            .filter(|(chain, _)| chain.confidence() >= self.guard.unwrap_or(0.0))
            .max_by(|a, b| (a.1 * a.0.confidence()).total_cmp(&(b.1 * b.0.confidence())))?;
        let seen = |&phrase: &PhraseId| (phrase, self.matcher.has_seen(event.node, phrase));
        Some(Alarm {
            at: event.at,
            node: event.node,
            method: Method::Doomsday,
            lead_s: chain.lead_s,
            confidence: chain.confidence(),
            phrases: chain.phrases.iter().map(seen).collect(),
        })
    }

    fn by_correlations(&mut self, event: &Event) -> Option<Alarm> {
        let omen = self.signals.is_outlier(event).then(|| self.correlations.observe(event))??;
        Some(Alarm {
            at: event.at,
            node: event.node,
            method: Method::Elsa,
            lead_s: omen.lead_s as i64,
            confidence: omen.confidence,
            phrases: omen.pair.phrases().into_iter().map(|phrase| (phrase, true)).collect(),
        })
    }
}
