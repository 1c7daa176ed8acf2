//! Learning: what is normal for each sensor on each kind of hardware.

use std::cell::LazyCell;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{
    correlation::Summed,
    descriptive::{Moments, robust},
    kinds::{self, Signature},
    quantity::Quantity,
    relation::Relation,
    snapshot::{Sensor, Snapshot},
};

const FORMAT: u32 = 1;
/// A load that a sensor follows less closely than this explains too little of it.
const LEAST_CORRELATION: f64 = 0.7;

/// How a reading is judged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    /// Load is not judged, a sensor that follows it is judged given it, and the rest as they are.
    Auto,
    /// Against the same sensor of the other nodes.
    Descriptive,
    /// Against a line in another sensor.
    #[allow(missing_docs)]
    Correlative { against: String },
    /// By its probability, given a polynomial in another quantity.
    #[allow(missing_docs)]
    Bayesian { against: String, degree: usize },
}

/// What a σ is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    /// From medians, so that one wild node can't hide the next.
    Robust,
    /// The standard deviation about the mean.
    Classic,
}

/// How a model is learned.
#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Recipe {
    #[default(Engine::Auto)]
    pub engine: Engine,
    #[default(Scale::Robust)]
    pub scale: Scale,
    /// Whether a node is compared only with its own kind.
    #[default(true)]
    pub grouped: bool,
    /// A kind or sensor with fewer readings is not judged.
    #[default(8)]
    pub min_peers: usize,
    /// The sensors to judge; all if it is empty.
    pub only: Vec<String>,
    pub ignore: Vec<String>,
    /// Numbers in the nodes' names that count as sensors: each one's name and pattern.
    pub from_names: Vec<(String, String)>,
}

/// What is normal for one sensor.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Norm {
    pub sensor: String,
    #[serde(flatten)]
    pub moments: Moments,
    pub centre: f64,
    /// One σ.
    pub spread: f64,
    pub relation: Option<Relation>,
}

/// One kind of hardware.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Kind {
    /// As it was declared, or else after its first node.
    pub name: String,
    pub nodes: usize,
    pub(super) signature: Signature,
    pub norms: Vec<Norm>,
}

/// What is normal on a cluster. It may be kept in a file, and later readings held to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Model {
    format: u32,
    pub recipe: Recipe,
    pub kinds: Vec<Kind>,
}

impl Recipe {
    /// Adds the numbers that it takes from the nodes' names.
    pub fn prepare(&self, snapshot: &mut Snapshot) -> Result<()> {
        (self.from_names.iter())
            .try_for_each(|(name, pattern)| snapshot.add_from_names(name, &pattern.parse()?))
    }

    fn against(&self) -> Option<(&str, usize)> {
        match &self.engine {
            Engine::Correlative { against } => Some((against, 1)),
            Engine::Bayesian { against, degree } => Some((against, *degree)),
            Engine::Auto | Engine::Descriptive => None,
        }
    }

    pub(super) fn judges(&self, sensor: &Sensor) -> bool {
        let is_among =
            |names: &[String]| names.iter().any(|it| it.eq_ignore_ascii_case(&sensor.name));
        let is_symptom = (sensor.quantity.is_symptom() || self.engine == Engine::Descriptive)
            && self.from_names.iter().all(|(name, _)| *name != sensor.name);
        !is_among(&self.ignore)
            && if self.only.is_empty() { is_symptom } else { is_among(&self.only) }
    }
}

impl Model {
    /// From a snapshot that the recipe has prepared.
    pub fn learn(snapshot: &Snapshot, recipe: Recipe) -> Result<Model> {
        ensure!(recipe.min_peers >= 3, "min_peers must be at least 3");
        for name in &recipe.only {
            named(snapshot, name)?;
        }
        let against =
            recipe.against().map(|(name, degree)| anyhow::Ok((named(snapshot, name)?, degree)));
        let learner = Learner { snapshot, recipe: &recipe, against: against.transpose()? };
        let groups = match recipe.grouped {
            true => kinds::find(snapshot, recipe.min_peers),
            false => vec![(Signature::default(), (0..snapshot.nodes.len()).collect())],
        };
        let kinds =
            groups.into_par_iter().map(|(signature, nodes)| learner.kind(signature, &nodes));
        Ok(Model { format: FORMAT, kinds: kinds.collect(), recipe })
    }

    /// Fails for a model from a later release.
    pub fn check_format(&self) -> Result<()> {
        ensure!(self.format <= FORMAT, "a newer scull wrote it (format {})", self.format);
        Ok(())
    }

    /// The nodes of each of its kinds.
    pub(super) fn members(&self, snapshot: &Snapshot) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.kinds.len()];
        let (groups, mut index) = (kinds::exact(snapshot), kinds::Index::default());
        self.kinds.iter().for_each(|kind| index.add(&kind.signature));
        for (signature, nodes) in &groups {
            let place = if self.recipe.grouped { index.closest(signature) } else { Some(0) };
            if let Some(members) = place.and_then(|place| members.get_mut(place)) {
                members.extend(nodes);
            }
        }
        members
    }
}

fn named<'a>(snapshot: &'a Snapshot, name: &str) -> Result<&'a Sensor> {
    let read = || snapshot.sensors.iter().filter(|sensor| sensor.was_ever_read());
    read().find(|sensor| sensor.name.eq_ignore_ascii_case(name)).with_context(|| {
        let some: Vec<_> = read().take(12).map(|sensor| &sensor.name).collect();
        format!("no node has a reading of {name:?}; among the sensors are {some:?}")
    })
}

struct Learner<'a> {
    snapshot: &'a Snapshot,
    recipe: &'a Recipe,
    against: Option<(&'a Sensor, usize)>,
}

impl Learner<'_> {
    fn kind(&self, signature: Signature, nodes: &[usize]) -> Kind {
        let mut sensors: Vec<_> = match self.recipe.grouped {
            true => {
                signature.sensors.iter().filter_map(|name| self.snapshot.sensor(name)).collect()
            }
            false => self.snapshot.sensors.iter().collect(),
        };
        sensors.sort_by_key(|sensor| &sensor.name);
        let is_load =
            |it: &&&Sensor| self.recipe.engine == Engine::Auto && it.quantity.drives(Quantity::Fan);
        let loads: Vec<_> = sensors
            .iter()
            .filter(is_load)
            .map(|&it| (it, Summed::of(it.values_of(nodes))))
            .collect();
        let judged = sensors.par_iter().filter(|sensor| self.recipe.judges(sensor));
        let norms = judged.filter_map(|sensor| self.norm(sensor, nodes, &loads)).collect();
        let first = nodes.iter().map(|&node| self.snapshot.nodes[node].name.as_str()).min();
        let name = match signature.declared.as_str() {
            _ if !self.recipe.grouped => "all nodes".to_owned(),
            "" => format!("like {}", first.unwrap_or_default()),
            declared => declared.to_owned(),
        };
        Kind { name, nodes: nodes.len(), signature, norms }
    }

    fn norm(&self, sensor: &Sensor, nodes: &[usize], loads: &[(&Sensor, Summed)]) -> Option<Norm> {
        let with_gaps = sensor.values_of(nodes);
        let mut values = with_gaps.clone();
        values.retain(|value| !value.is_nan());
        let moments = (values.len() >= self.recipe.min_peers).then(|| Moments::of(&values))?;
        let (centre, spread, least_noise) = match self.recipe.scale {
            Scale::Classic => (moments.mean, moments.deviation, None),
            Scale::Robust => {
                let is_whole = values.iter().all(|value| value.fract() == 0.0);
                let (centre, spread) = robust(values);
                let least = sensor.quantity.least_spread(centre, is_whole);
                let spread = Some(spread.max(least)).filter(|&spread| spread > 0.0);
                (centre, spread.unwrap_or(moments.deviation), Some(least))
            }
        };
        let points = |other: &Sensor| -> Vec<_> {
            nodes.iter().filter_map(|&node| other.value(node).zip(sensor.value(node))).collect()
        };
        let fit = |x: &Sensor, degree| Relation::fit(&x.name, &points(x), degree, least_noise);
        let relation = match self.against {
            Some((other, _)) if other.name == sensor.name => return None,
            Some((other, degree)) => Some(fit(other, degree)?),
            None if self.recipe.engine == Engine::Auto => {
                let loads = loads.iter().filter(|(it, _)| it.quantity.drives(sensor.quantity));
                let own = LazyCell::new(|| Summed::of(with_gaps));
                let closeness = loads.map(|(load, xs)| (xs.correlation(&own), load));
                let closest = closeness.max_by(|a, b| a.0.total_cmp(&b.0));
                closest.filter(|it| it.0 >= LEAST_CORRELATION).and_then(|(_, load)| fit(load, 1))
            }
            None => None,
        };
        Some(Norm { sensor: sensor.name.clone(), moments, centre, spread, relation })
    }
}
