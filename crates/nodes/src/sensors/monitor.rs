//! Holding readings to a model: which of them break it, and whether it fits them at all.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
};

use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use statrs::function::erf::erfc;

use super::{
    findings::{Crowd, Findings, OTHER_KINDS, Outlier},
    load::Loads,
    model::{Engine, Kind, Model, Norm},
    quantity::Quantity,
    snapshot::{Sensor, Snapshot},
};

/// When more than this share of a kind, and more than a few nodes, are off the same way, the
/// cause is not in any one node.
const CROWD_SHARE: f64 = 0.1;
const FEW: usize = 3;
/// A sensor that fewer of a kind can read is an empty slot, not a missing reading.
pub(super) const USUALLY_READ: f64 = 0.5;
/// Kinds whose batteries lie within this share of each other have the same cell.
const SAME_CELL: f64 = 0.1;

/// How well one sensor's norm fits a set of readings.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs)]
pub struct Adequacy {
    pub kind: String,
    pub sensor: String,
    pub readings: usize,
    /// How many σ off the middle reading is.
    pub shift: f64,
    /// A model that fits has nearly all readings within 3σ.
    pub share_within_3_sigma: f64,
    pub fits: bool,
}

/// A reading, what was expected of it and on what grounds, and one σ.
struct Miss {
    value: f64,
    expected: f64,
    given: Option<f64>,
    spread: f64,
}

impl Miss {
    fn sigma(&self) -> f64 {
        if self.spread > 0.0 { (self.value - self.expected) / self.spread } else { 0.0 }
    }
}

/// One sensor of one kind.
struct Column<'a> {
    kind: &'a Kind,
    norm: &'a Norm,
    sensor: Option<&'a Sensor>,
    against: Option<&'a Sensor>,
}

/// What other than a fault accounts for a reading that is off.
enum Excuse<'a> {
    Good,
    /// This load would have told.
    Unread(&'a str),
}

impl Column<'_> {
    fn excuse<'a>(&self, loads: &'a Loads<'_>, node: usize, miss: &Miss) -> Option<Excuse<'a>> {
        let (sensor, side) = (self.sensor?, miss.sigma().signum());
        match sensor.quantity {
            // A fast fan is at work, and often for a whole chassis. No load stops one.
            Quantity::Fan if side > 0.0 => Some(Excuse::Good),
            Quantity::Fan if miss.value == 0.0 => None,
            Quantity::Temperature | Quantity::Inlet if side < 0.0 => Some(Excuse::Good),
            _ if loads.excuse(node, sensor, side, 3.0 * self.norm.spread) => Some(Excuse::Good),
            _ => loads.unread(node, sensor).map(Excuse::Unread),
        }
    }

    #[inline]
    fn miss(&self, node: usize) -> Option<Miss> {
        let (norm, value) = (self.norm, self.sensor?.value(node)?);
        let Some(relation) = &norm.relation else {
            return Some(Miss { value, expected: norm.centre, given: None, spread: norm.spread });
        };
        let x = self.against?.value(node)?;
        let (expected, spread) = (relation.expect(x), relation.spread(x));
        Some(Miss { value, expected, given: Some(x), spread })
    }
}

impl Kind {
    fn columns<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = Column<'a>> {
        self.norms.iter().map(move |norm| Column {
            kind: self,
            norm,
            sensor: snapshot.sensor(&norm.sensor),
            against: norm.relation.as_ref().and_then(|it| snapshot.sensor(&it.against)),
        })
    }
}

impl Model {
    /// The readings that lie more than `threshold` σ off or, under the Bayesian engine, are as
    /// improbable as that. With 0, every reading.
    pub fn monitor(&self, snapshot: &Snapshot, threshold: f64) -> Findings {
        let members = self.members(snapshot);
        let kinds = self.kinds.par_iter().zip(&members);
        let found = kinds.map(|(kind, nodes)| self.monitor_kind(snapshot, kind, nodes, threshold));
        let mut findings = Findings::joined(found.collect());
        let mut has_kind = vec![false; snapshot.nodes.len()];
        members.iter().flatten().for_each(|&node| has_kind[node] = true);

        let batteries = self.batteries(snapshot);
        for (place, node) in snapshot.nodes.iter().enumerate() {
            if !snapshot.was_read(place) {
                findings.missing.remove(&node.name);
                findings.silent.push(node.name.clone());
            } else if !has_kind[place] {
                findings.peerless.push(node.name.clone());
                findings
                    .outliers
                    .extend(self.low_batteries(snapshot, &batteries, place, threshold));
            }
        }
        self.add_alarms(snapshot, &mut findings);
        findings.put_in_order();
        findings
    }

    fn monitor_kind(
        &self,
        snapshot: &Snapshot,
        kind: &Kind,
        nodes: &[usize],
        threshold: f64,
    ) -> Findings {
        let (mut findings, mut furthest) = (Findings::default(), vec![None::<f64>; nodes.len()]);
        let is_auto = self.recipe.engine == Engine::Auto && threshold > 0.0;
        let loads = LazyCell::new(|| Loads::of(snapshot, nodes));
        let name = |node: usize| &snapshot.nodes[node].name;
        for column in kind.columns(snapshot) {
            let is_usually_read =
                column.norm.moments.count as f64 > USUALLY_READ * kind.nodes as f64;
            let mut sides = [Vec::new(), Vec::new()];
            for (&node, furthest) in nodes.iter().zip(&mut furthest) {
                let Some(miss) = column.miss(node) else {
                    let has_own = column.sensor.is_some_and(|it| it.value(node).is_some());
                    let given = column.norm.relation.as_ref().filter(|_| has_own);
                    let lacking = given.map_or(&column.norm.sensor, |it| &it.against);
                    if is_usually_read {
                        findings.add_missing(name(node), lacking);
                    }
                    continue;
                };
                let sigma = miss.sigma();
                let is_off = sigma.abs() >= threshold;
                if is_off
                    && is_auto
                    && let Some(excuse) = column.excuse(&loads, node, &miss)
                {
                    if let Excuse::Unread(load) = excuse {
                        findings.add_missing(name(node), load);
                    }
                    continue;
                }
                *furthest = Some(furthest.unwrap_or(0.0).max(sigma.abs()));
                if is_off {
                    let outlier = self.describe(snapshot, &column, node, &miss);
                    let is_rare = outlier.probability.is_none_or(|p| p <= normal_tail(threshold));
                    sides[usize::from(sigma > 0.0)].extend(is_rare.then_some(outlier));
                }
            }
            let crowd = FEW.max((CROWD_SHARE * nodes.len() as f64) as usize);
            for (side, is_high) in sides.into_iter().zip([false, true]) {
                if is_auto && side.len() > crowd {
                    let (kind, sensor) = (kind.name.clone(), column.norm.sensor.clone());
                    let nodes = side.into_iter().map(|outlier| outlier.node).collect();
                    findings.crowds.push(Crowd { kind, sensor, is_high, nodes });
                } else {
                    findings.outliers.extend(side);
                }
            }
        }
        let judged =
            nodes.iter().zip(furthest).filter_map(|(&node, it)| Some((name(node).clone(), it?)));
        Findings { furthest: judged.collect(), ..findings }
    }

    /// A coin cell is the same part in any server. So where the kinds agree on it, a node with no
    /// peers is held to the most lenient of them.
    fn batteries<'a>(&'a self, snapshot: &'a Snapshot) -> HashMap<&'a str, Vec<Column<'a>>> {
        let is_battery = |it: &Sensor| {
            it.quantity == Quantity::Voltage && it.name.to_lowercase().contains("bat")
        };
        let columns = self.kinds.iter().flat_map(|kind| kind.columns(snapshot));
        let columns = columns
            .filter(|it| self.recipe.engine == Engine::Auto && it.sensor.is_some_and(is_battery));
        let mut by_name = columns.into_group_map_by(|it| it.norm.sensor.as_str());
        by_name.retain(|_, all| {
            let agrees =
                |it: &Column| (it.norm.centre / all[1].norm.centre - 1.0).abs() <= SAME_CELL;
            all.len() > 1 && all.iter().all(agrees)
        });
        by_name
    }

    fn low_batteries(
        &self,
        snapshot: &Snapshot,
        batteries: &HashMap<&str, Vec<Column>>,
        node: usize,
        threshold: f64,
    ) -> Vec<Outlier> {
        let judge = |sensor: &Sensor| {
            let columns = batteries.get(sensor.name.as_str())?;
            let misses = columns.iter().filter_map(|column| Some((column, column.miss(node)?)));
            let (column, miss) = misses.max_by(|a, b| a.1.sigma().total_cmp(&b.1.sigma()))?;
            (miss.sigma() <= -threshold).then(|| Outlier {
                kind: OTHER_KINDS.to_owned(),
                ..self.describe(snapshot, column, node, &miss)
            })
        };
        let own = snapshot.nodes[node].listed.iter().map(|&it| &snapshot.sensors[it as usize]);
        own.filter_map(judge).collect()
    }

    fn describe(&self, snapshot: &Snapshot, column: &Column, node: usize, miss: &Miss) -> Outlier {
        let (own, relation) = (&snapshot.nodes[node], column.norm.relation.as_ref());
        let is_bayesian = matches!(self.recipe.engine, Engine::Bayesian { .. });
        Outlier {
            node: own.name.clone(),
            sensor: column.norm.sensor.clone(),
            value: miss.value,
            unit: column.sensor.map(|sensor| sensor.unit.clone()).unwrap_or_default(),
            sigma: miss.sigma(),
            expected: Some(miss.expected),
            given: relation.map(|it| it.against.clone()).zip(miss.given),
            probability: relation.filter(|_| is_bayesian).map(|it| it.probability(miss.sigma())),
            kind: column.kind.name.clone(),
            alarm: own.alarms.iter().any(|it| snapshot.sensors[it.0].name == column.norm.sensor),
        }
    }

    /// A BMC knows its own bounds, so its alarm needs no peers.
    fn add_alarms(&self, snapshot: &Snapshot, findings: &mut Findings) {
        let found: HashSet<_> = findings
            .outliers
            .iter()
            .filter(|it| it.alarm)
            .map(|it| (it.node.clone(), it.sensor.clone()))
            .collect();
        for node in snapshot.nodes.iter().filter(|_| self.recipe.engine == Engine::Auto) {
            for &(sensor, value) in &node.alarms {
                let sensor = &snapshot.sensors[sensor];
                if self.recipe.judges(sensor)
                    && !found.contains(&(node.name.clone(), sensor.name.clone()))
                {
                    findings.outliers.push(Outlier {
                        node: node.name.clone(),
                        sensor: sensor.name.clone(),
                        value,
                        unit: sensor.unit.clone(),
                        alarm: true,
                        ..Outlier::default()
                    });
                }
            }
        }
    }

    /// Whether each norm fits these readings as a whole. One that doesn't is out of date, or the
    /// whole kind has changed.
    pub fn validate(&self, snapshot: &Snapshot) -> Vec<Adequacy> {
        let mut all = Vec::new();
        for (kind, nodes) in self.kinds.iter().zip(self.members(snapshot)) {
            for column in kind.columns(snapshot) {
                let mut sigmas: Vec<_> =
                    nodes.iter().filter_map(|&node| Some(column.miss(node)?.sigma())).collect();
                if sigmas.is_empty() {
                    continue;
                }
                let within = sigmas.iter().filter(|sigma| sigma.abs() <= 3.0).count();
                let share_within_3_sigma = within as f64 / sigmas.len() as f64;
                let shift = super::descriptive::median(&mut sigmas);
                all.push(Adequacy {
                    kind: kind.name.clone(),
                    sensor: column.norm.sensor.clone(),
                    readings: sigmas.len(),
                    shift,
                    share_within_3_sigma,
                    fits: shift.abs() <= 1.5 && share_within_3_sigma >= 0.75,
                });
            }
        }
        all
    }
}

fn normal_tail(sigma: f64) -> f64 {
    erfc(sigma / std::f64::consts::SQRT_2)
}
