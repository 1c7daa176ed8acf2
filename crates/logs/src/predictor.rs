//! From live lines to predictions in words.

use anyhow::Result;
use scull_cluster::{Timestamp, percent, span};
use serde::{Deserialize, Serialize};

use crate::{
    Method, Miner, Model, NodeId, Nodes, Template,
    event::{Event, Marks},
    forecast::{Alarm, Elsa, Forecaster},
    settings::Marker,
};

/// Which node will fail, how soon, and why that is thought.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    /// When it was made.
    pub at: Timestamp,
    /// The node.
    pub node: String,
    /// Which predictor made it.
    pub method: Method,
    /// How long after this the failure usually came.
    pub lead_s: i64,
    /// How often it came.
    pub confidence: f32,
    /// The templates of the chain, or of the correlated signals.
    pub chain: Vec<String>,
    /// Those of them that the node has not written.
    pub missing: Vec<String>,
}

/// A prediction with what is known around it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Noted {
    /// What was said.
    #[serde(flatten)]
    pub prediction: Prediction,
    /// Whether it rests only on lines that no user can write.
    pub vouched: bool,
    /// Whether it has come true too seldom to be acted on.
    #[serde(default)]
    pub weak: bool,
    /// Those that held the node.
    pub jobs: Vec<String>,
}

impl Noted {
    /// Why it can't be acted on, if it can't.
    pub fn caveat(&self) -> Option<&'static str> {
        match (self.vouched, self.weak) {
            (true, _) => None,
            (_, true) => Some("it only informs, since it is under least_confidence"),
            _ => Some("it only informs, since it rests on lines that a user could write"),
        }
    }
}

impl Prediction {
    pub(crate) fn of(alarm: &Alarm, miner: &Miner, nodes: &Nodes) -> Prediction {
        let text = |&(phrase, _): &(_, bool)| miner.text(phrase).to_owned();
        Prediction {
            at: alarm.at,
            node: nodes.name(alarm.node).to_owned(),
            method: alarm.method,
            lead_s: alarm.lead_s,
            confidence: alarm.confidence,
            chain: alarm.phrases.iter().map(text).collect(),
            missing: alarm.phrases.iter().filter(|(_, seen)| !seen).map(text).collect(),
        }
    }

    /// One sentence, with no text from a log.
    pub fn headline(&self) -> String {
        format!(
            "node {} may fail in about {} ({}, right {} of the time)",
            self.node,
            span(self.lead_s as f64),
            self.method.name(),
            percent(self.confidence.into())
        )
    }
}

/// What a predictor has added to its model from live lines.
#[derive(Serialize, Deserialize)]
pub struct Learned {
    templates: Vec<Template>,
    elsa: Elsa,
}

/// Follows one stream of lines with a model. It shares no state with another.
pub struct Predictor {
    miner: Miner,
    marker: Marker,
    forecaster: Forecaster,
    is_guarded: bool,
    now: Timestamp,
}

impl Predictor {
    /// One that reads every line, and so may only inform.
    pub fn open(model: &Model) -> Result<Predictor> {
        Predictor::with(model, Forecaster::new(&model.chains, &model.elsa, &model.settings), false)
    }

    /// One whose predictions may be acted on, if it is given no line that a user could write.
    pub fn guarded(model: &Model) -> Result<Predictor> {
        let forecaster = Forecaster::guarded(&model.chains, &model.elsa, &model.settings);
        Predictor::with(model, forecaster, true)
    }

    fn with(model: &Model, forecaster: Forecaster, is_guarded: bool) -> Result<Predictor> {
        let marker = Marker::new(&model.settings)?;
        Ok(Predictor { miner: model.miner(), marker, forecaster, is_guarded, now: 0 })
    }

    /// For a restart.
    pub fn learned(&self) -> Learned {
        Learned { templates: self.miner.templates().to_vec(), elsa: self.forecaster.elsa() }
    }

    /// Goes on from what one of the same model had learned.
    pub fn resume(&mut self, learned: Learned) {
        self.miner.resume(learned.templates);
        self.forecaster.resume(learned.elsa);
    }

    /// Takes Slurm's word that a node is down.
    pub fn note_down(&mut self, now: Timestamp, node: NodeId) {
        self.now = self.now.max(now);
        let (phrase, marks) = (self.miner.add("node down"), Marks(Marks::TERMINAL));
        self.forecaster.observe(&Event { at: self.now, node, phrase, marks }, &mut Vec::new());
    }

    /// Reads a line that has just come, and adds to `predictions`. True if it says that the node is
    /// down.
    pub fn read(
        &mut self,
        now: Timestamp,
        (nodes, node): (&Nodes, NodeId),
        message: &str,
        predictions: &mut Vec<Prediction>,
    ) -> bool {
        let marks = self.marker.marks(message);
        // Before the miner, so that such lines can't wear a template down either.
        if self.is_guarded && marks.has(Marks::UNVOUCHED) {
            return false;
        }
        self.now = self.now.max(now);
        let event = Event { at: self.now, node, phrase: self.miner.add(message), marks };
        let mut alarms = Vec::new();
        self.forecaster.observe(&event, &mut alarms);
        predictions.extend(alarms.iter().map(|alarm| Prediction::of(alarm, &self.miner, nodes)));
        marks.has(Marks::TERMINAL)
    }
}
