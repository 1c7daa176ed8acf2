//! What monitoring finds, and how it is put in words.

use std::{collections::BTreeMap, mem::take};

use serde::{Deserialize, Serialize};

/// The kind of a reading that was held to other hardware's, for want of peers.
pub(super) const OTHER_KINDS: &str = "other kinds";

/// A reading, judged.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Outlier {
    pub node: String,
    pub sensor: String,
    pub value: f64,
    pub unit: String,
    /// 0 for a BMC's alarm about a reading that has nothing to be compared with.
    pub sigma: f64,
    pub expected: Option<f64>,
    /// The other quantity that the expected value follows from, and its value.
    pub given: Option<(String, f64)>,
    /// Of a reading at least this far off, under the Bayesian engine.
    pub probability: Option<f64>,
    pub kind: String,
    /// Whether the node's own BMC calls it out of bounds.
    pub alarm: bool,
}

/// Many nodes of a kind that read apart from the rest in the same way.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs)]
pub struct Crowd {
    pub kind: String,
    pub sensor: String,
    pub is_high: bool,
    pub nodes: Vec<String>,
}

/// What monitoring found.
#[derive(Debug, Default, Serialize)]
pub struct Findings {
    /// The most urgent first.
    pub outliers: Vec<Outlier>,
    /// No outliers, though perhaps a cooling fault or two kinds taken for one.
    pub crowds: Vec<Crowd>,
    /// For each node, the sensors that its kind can read and it can't.
    pub missing: BTreeMap<String, Vec<String>>,
    /// Nodes with no good reading at all.
    pub silent: Vec<String>,
    /// Nodes with too few of their kind to be compared with.
    pub peerless: Vec<String>,
    /// For each node that was judged, how many σ its furthest reading is off.
    #[serde(skip)]
    pub furthest: BTreeMap<String, f64>,
}

impl Findings {
    /// Of kinds that share no node.
    pub(super) fn joined(mut kinds: Vec<Findings>) -> Findings {
        Findings {
            outliers: kinds.iter_mut().flat_map(|it| take(&mut it.outliers)).collect(),
            crowds: kinds.iter_mut().flat_map(|it| take(&mut it.crowds)).collect(),
            missing: kinds.iter_mut().flat_map(|it| take(&mut it.missing)).collect(),
            furthest: kinds.into_iter().flat_map(|it| it.furthest).collect(),
            ..Findings::default()
        }
    }

    pub(super) fn add_missing(&mut self, node: &str, sensor: &str) {
        self.missing.entry(node.to_owned()).or_default().push(sensor.to_owned());
    }

    pub(super) fn put_in_order(&mut self) {
        self.outliers.sort_by(|a, b| {
            let by_urgency = b.alarm.cmp(&a.alarm).then(b.sigma.abs().total_cmp(&a.sigma.abs()));
            by_urgency.then_with(|| (&a.node, &a.sensor).cmp(&(&b.node, &b.sensor)))
        });
        for sensors in self.missing.values_mut() {
            sensors.sort();
            sensors.dedup();
        }
        self.crowds.iter_mut().for_each(|crowd| crowd.nodes.sort());
        self.silent.sort();
        self.peerless.sort();
    }
}

impl Outlier {
    /// In a sentence.
    pub fn words(&self) -> String {
        let mut words = format!("{} reads {} {}", self.sensor, digits(self.value), self.unit);
        words.truncate(words.trim_end().len());
        if let Some(expected) = self.expected {
            let whose = if self.kind == OTHER_KINDS { "other kinds'" } else { "its kind's" };
            words += &format!(", {:+.1}σ from {whose} {}", self.sigma, digits(expected));
        }
        if let Some((other, value)) = &self.given {
            words += &format!(" at {other} {}", digits(*value));
        }
        words + if self.alarm { ", and its BMC raises an alarm" } else { "" }
    }
}

/// Four significant digits, which `1.96 V` needs and `10450 RPM` has room for.
pub fn digits(value: f64) -> String {
    let decimals = (3.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    let text = format!("{value:.decimals$}");
    if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
}
