//! What the agent remembers from one reading of the sensors to the next. One bad reading is a
//! glitch, and a reading that goes missing is no recovery.

use std::collections::BTreeMap;

use scull_cluster::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Findings, Outlier, Snapshot, findings::OTHER_KINDS};
use crate::DAY_S;

/// A reading that lies this share of the way to being an outlier makes its node a weak one.
const WEAK_SHARE: f64 = 0.8;

/// A sensor that has been off at every reading for a while.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Deviation {
    /// The latest reading.
    pub reading: Outlier,
    /// When that was.
    pub at: Timestamp,
    /// For how many readings in a row it has been off at all, and far enough for an outlier.
    off_for: u32,
    outlier_for: u32,
}

/// The sensors' evidence.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Memory {
    /// When they were last read.
    pub at: Timestamp,
    /// How many readings in a row count.
    pub readings: u32,
    /// By node.
    deviations: BTreeMap<String, Vec<Deviation>>,
    /// As in [`Findings`], at the last reading.
    pub furthest: BTreeMap<String, f64>,
    /// As in [`Findings`], at the last reading.
    pub missing: BTreeMap<String, Vec<String>>,
    /// For each node of a crowd, the sensor on which it reads apart.
    pub crowded: BTreeMap<String, String>,
}

impl Memory {
    /// The threshold to monitor at, so that weak nodes show too.
    pub fn lower_threshold(threshold: f64) -> f64 {
        WEAK_SHARE * threshold
    }

    /// Takes in what was found at the lower threshold. An outlier is `sigma` off.
    pub fn observe(&mut self, snapshot: &Snapshot, found: Findings, sigma: f64, now: Timestamp) {
        let mut before = std::mem::take(&mut self.deviations);
        for reading in found.outliers {
            let own = before.entry(reading.node.clone()).or_default();
            let last = own.extract_if(.., |old| old.reading.sensor == reading.sensor).next();
            let (off_for, outlier_for) = last.map_or((0, 0), |it| (it.off_for, it.outlier_for));
            // Once it is an outlier, it stays one until it is well back, so that it doesn't flap.
            let is_outlier =
                reading.alarm || reading.sigma.abs() >= sigma || outlier_for >= self.readings;
            let outlier_for = if is_outlier { outlier_for.saturating_add(1) } else { 0 };
            let off_for = off_for.saturating_add(1);
            let deviations = self.deviations.entry(reading.node.clone()).or_default();
            deviations.push(Deviation { reading, at: now, off_for, outlier_for });
        }
        for old in before.into_values().flatten() {
            let Outlier { node, sensor, given, kind, .. } = &old.reading;
            let needs_no_peers = kind.is_empty() || kind == OTHER_KINDS;
            let is_read = |sensor: &str| snapshot.value(node, sensor).is_some();
            let was_judged = (needs_no_peers || found.furthest.contains_key(node))
                && is_read(sensor)
                && given.as_ref().is_none_or(|(other, _)| is_read(other));
            if !was_judged && now - old.at <= DAY_S {
                self.deviations.entry(node.clone()).or_default().push(old);
            }
        }
        let crowds = found.crowds.iter();
        let members =
            crowds.flat_map(|it| it.nodes.iter().map(|node| (node.clone(), it.sensor.clone())));
        self.crowded = members.collect();
        (self.at, self.furthest, self.missing) = (now, found.furthest, found.missing);
    }

    /// A node's lasting deviations, each with whether it is an outlier.
    pub fn lasting(&self, node: &str) -> impl Iterator<Item = (&Deviation, bool)> {
        let own = self.deviations.get(node).into_iter().flatten();
        own.filter(|it| it.off_for >= self.readings).map(|it| (it, it.outlier_for >= self.readings))
    }
}
