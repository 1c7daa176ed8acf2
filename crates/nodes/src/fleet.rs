//! Which nodes share a blade or a cabinet.

use std::collections::{BTreeSet, HashMap};

use regex::Regex;
use scull_cluster::Inventory;
use serde::{Deserialize, Serialize};

/// How much of the machine is taken as one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Size {
    #[default]
    Node,
    Blade,
    Cabinet,
}

impl Size {
    /// Its name in the config and the output.
    pub fn name(self) -> &'static str {
        ["node", "blade", "cabinet"][self as usize]
    }
}

/// The cluster's nodes, and their places.
#[derive(Debug, Default)]
pub struct Fleet {
    /// How many nodes there are, which may be more than are known by name.
    pub count: usize,
    /// For blades and for cabinets: each node's, and each one's nodes.
    places: [HashMap<String, String>; 2],
    members: [HashMap<String, Vec<String>>; 2],
}

impl Fleet {
    /// A pattern's first group, or its whole match, names a place. With no pattern for cabinets,
    /// the inventory's groups serve.
    pub fn new(
        nodes: &BTreeSet<String>,
        inventory: &Inventory,
        [blade, cabinet]: [Option<&Regex>; 2],
    ) -> Fleet {
        let mut fleet = Fleet { count: nodes.len(), ..Fleet::default() };
        for node in nodes {
            let picked = |pattern: &Regex| {
                let parts = pattern.captures(node)?;
                Some(parts.get(1).or(parts.get(0))?.as_str().to_owned())
            };
            let in_cabinet = cabinet.map_or_else(|| inventory.get(node)?.group.clone(), picked);
            for (level, place) in [blade.and_then(picked), in_cabinet].into_iter().enumerate() {
                let Some(place) = place else { continue };
                fleet.members[level].entry(place.clone()).or_default().push(node.clone());
                fleet.places[level].insert(node.clone(), place);
            }
        }
        fleet
    }

    /// The sizes at which some node has a known place.
    pub fn sizes(&self) -> impl Iterator<Item = Size> {
        let is_known =
            |&size: &Size| size == Size::Node || !self.places[size as usize - 1].is_empty();
        [Size::Node, Size::Blade, Size::Cabinet].into_iter().filter(is_known)
    }

    /// The name and the nodes of a node's place. Where that isn't known, the node stands alone.
    pub fn place<'a>(&'a self, node: &'a String, size: Size) -> (&'a str, &'a [String]) {
        let known = (size as usize).checked_sub(1).and_then(|level| {
            let place = self.places[level].get(node)?;
            Some((place.as_str(), self.members[level][place].as_slice()))
        });
        known.unwrap_or((node, std::slice::from_ref(node)))
    }
}
