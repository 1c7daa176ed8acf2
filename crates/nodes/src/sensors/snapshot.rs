//! One reading of each sensor of each node.

use anyhow::{Result, ensure};
use regex::Regex;
use scull_cluster::Map;

use super::quantity::Quantity;

/// A hundred thousand nodes with hundreds of sensors each stay under it.
const MOST_CELLS: usize = 100_000_000;

/// What a sensor said.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reading<'a> {
    /// `None` if it gave no number.
    pub value: Option<f64>,
    /// May be empty.
    pub unit: &'a str,
    /// Whether the node's own BMC says that it is out of bounds.
    pub alarm: bool,
}

#[derive(Debug)]
pub(super) struct Sensor {
    pub name: String,
    pub unit: String,
    pub quantity: Quantity,
    /// By node, from the first that lists it to the last, with NaN for a missing or bad reading.
    values: Vec<f64>,
    first_node: usize,
}

impl Sensor {
    pub fn value(&self, node: usize) -> Option<f64> {
        self.values.get(node.wrapping_sub(self.first_node)).copied().filter(|value| !value.is_nan())
    }

    /// With NaN for each gap.
    pub fn values_of(&self, nodes: &[usize]) -> Vec<f64> {
        nodes.iter().map(|&node| self.value(node).unwrap_or(f64::NAN)).collect()
    }

    #[inline]
    fn set(&mut self, node: usize, value: f64) {
        match node == self.first_node + self.values.len() {
            true => self.values.push(value),
            false => self.set_out_of_turn(node, value),
        }
    }

    fn set_out_of_turn(&mut self, node: usize, value: f64) {
        if self.values.is_empty() {
            self.first_node = node;
        } else if node < self.first_node {
            let first = std::mem::take(&mut self.first_node);
            self.values.splice(..0, std::iter::repeat_n(f64::NAN, first));
        }
        let place = node - self.first_node;
        if place < self.values.len() {
            self.values[place] = value;
        } else {
            self.values.resize(place, f64::NAN);
            self.values.push(value);
        }
    }

    pub fn was_ever_read(&self) -> bool {
        self.values.iter().any(|value| !value.is_nan())
    }
}

#[derive(Debug, Default)]
pub(super) struct Node {
    pub name: String,
    /// Its kind of hardware as someone has stated it, or empty.
    pub declared: String,
    /// The sensors that it has, read or not.
    pub listed: Vec<u32>,
    pub alarms: Vec<(usize, f64)>,
}

/// The readings of a cluster.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub(super) nodes: Vec<Node>,
    pub(super) sensors: Vec<Sensor>,
    node_places: Map<String, usize>,
    sensor_places: Map<String, usize>,
}

impl Snapshot {
    /// Adds a node, which may have no readings, and gives its number.
    pub fn add_node(&mut self, name: &str) -> usize {
        if let Some(&place) = self.node_places.get(name) {
            return place;
        }
        self.node_places.insert(name.to_owned(), self.nodes.len());
        let listed = Vec::with_capacity(self.nodes.last().map_or(0, |last| last.listed.len()));
        self.nodes.push(Node { name: name.to_owned(), listed, ..Node::default() });
        self.nodes.len() - 1
    }

    /// Says what hardware a node is.
    pub fn declare(&mut self, node: usize, kind: &str) {
        kind.clone_into(&mut self.nodes[node].declared);
    }

    /// Adds a sensor, and gives its number.
    pub fn add_sensor(&mut self, name: &str) -> usize {
        self.sensor_places.get(name).copied().unwrap_or_else(|| {
            self.sensor_places.insert(name.to_owned(), self.sensors.len());
            let (name, quantity) = (name.to_owned(), Quantity::of(name, ""));
            self.sensors.push(Sensor {
                name,
                unit: String::new(),
                quantity,
                values: Vec::new(),
                first_node: 0,
            });
            self.sensors.len() - 1
        })
    }

    /// Adds a reading, in place of an earlier one.
    pub fn add(&mut self, node: usize, name: &str, reading: Reading<'_>) -> Result<()> {
        let sensor = self.add_sensor(name);
        self.set(node, sensor, reading)
    }

    /// The same by the sensor's number.
    #[inline(always)]
    pub fn set(&mut self, node: usize, place: usize, reading: Reading<'_>) -> Result<()> {
        ensure!(
            self.nodes.len() * self.sensors.len() <= MOST_CELLS,
            "nodes × sensors is past the limit of {MOST_CELLS}; does each node name its sensors differently?"
        );
        let (sensor, own) = (&mut self.sensors[place], &mut self.nodes[node]);
        if sensor.unit.is_empty() && !reading.unit.is_empty() {
            (sensor.unit, sensor.quantity) =
                (reading.unit.into(), Quantity::of(&sensor.name, reading.unit));
        }
        let value = reading.value.filter(|&value| sensor.quantity.can_be(value));
        sensor.set(node, value.unwrap_or(f64::NAN));
        if own.listed.last().is_none_or(|&last| last < place as u32) {
            own.listed.push(place as u32);
        } else if let Err(before) = own.listed.binary_search(&(place as u32)) {
            own.listed.insert(before, place as u32);
        }
        own.alarms.retain(|alarm| alarm.0 != place);
        own.alarms.extend(value.filter(|_| reading.alarm).map(|value| (place, value)));
        Ok(())
    }

    /// Adds a number from each node's name, such as its height in the rack, as if it were a sensor.
    pub fn add_from_names(&mut self, name: &str, pattern: &Regex) -> Result<()> {
        let mut found = false;
        for node in 0..self.nodes.len() {
            let parts = pattern.captures(&self.nodes[node].name);
            let value =
                parts.and_then(|parts| parts.get(1).or(parts.get(0))?.as_str().parse().ok());
            found |= value.is_some();
            if !self.nodes[node].listed.is_empty() {
                self.add(node, name, Reading { value, ..Reading::default() })?;
            }
        }
        ensure!(found, "the pattern for {name:?} picks no number out of any node's name");
        Ok(())
    }

    /// The number of a node.
    pub fn node(&self, name: &str) -> Option<usize> {
        self.node_places.get(name).copied()
    }

    /// Every node's name.
    pub fn node_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.nodes.iter().map(|node| node.name.as_str())
    }

    /// Whether there is no good reading at all.
    pub fn is_empty(&self) -> bool {
        !self.sensors.iter().any(Sensor::was_ever_read)
    }

    /// Whether a node has a good reading.
    pub fn was_read(&self, node: usize) -> bool {
        let is_good = |&sensor: &u32| self.sensors[sensor as usize].value(node).is_some();
        self.nodes[node].listed.iter().any(is_good)
    }

    /// Whether any sensor says how hard a node works.
    pub fn has_load(&self) -> bool {
        self.sensors.iter().any(|sensor| sensor.quantity == Quantity::Load)
    }

    /// A good reading.
    pub fn value(&self, node: &str, sensor: &str) -> Option<f64> {
        self.sensor(sensor)?.value(self.node(node)?)
    }

    pub(super) fn sensor(&self, name: &str) -> Option<&Sensor> {
        Some(&self.sensors[*self.sensor_places.get(name)?])
    }
}
