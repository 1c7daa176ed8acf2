//! Kinds of hardware, told apart by what is declared of a node and by which sensors it has.

use std::collections::BTreeSet;

use scull_cluster::Map;
use serde::{Deserialize, Serialize};

use super::snapshot::Snapshot;

/// A node that lacks more of a kind's sensors than this is other hardware, unless it is declared.
const MOST_SHARE_LACKING: f64 = 0.2;

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub(super) struct Signature {
    pub declared: String,
    pub sensors: BTreeSet<String>,
}

impl Signature {
    /// Whether a node is this kind with some readings missing.
    fn admits(&self, node: &Signature) -> bool {
        let lacking = self.sensors.len().saturating_sub(node.sensors.len());
        let may_lack = (MOST_SHARE_LACKING * self.sensors.len() as f64).max(1.0);
        self.declared == node.declared
            && (!self.declared.is_empty() || lacking as f64 <= may_lack)
            && node.sensors.is_subset(&self.sensors)
    }
}

/// Kinds, numbered as they are added, and listed under each of their sensors.
#[derive(Default)]
pub(super) struct Index<'a> {
    kinds: Vec<&'a Signature>,
    by_sensor: Map<(&'a str, &'a str), Vec<usize>>,
}

impl<'a> Index<'a> {
    pub fn add(&mut self, kind: &'a Signature) {
        for sensor in &kind.sensors {
            self.by_sensor.entry((&kind.declared, sensor)).or_default().push(self.kinds.len());
        }
        self.kinds.push(kind);
    }

    /// The closest kind that admits a node. Only those with its rarest sensor are tried.
    pub fn closest(&self, node: &'a Signature) -> Option<usize> {
        let having = |sensor: &'a String| self.by_sensor.get(&(&node.declared, sensor));
        let candidates = node.sensors.iter().map(having).min_by_key(|it| it.map(Vec::len))??;
        let fitting = candidates.iter().copied().filter(|&it| self.kinds[it].admits(node));
        fitting.min_by_key(|&it| self.kinds[it].sensors.len())
    }
}

/// The nodes that have sensors, grouped by exactly which. The largest group comes first.
pub(super) fn exact(snapshot: &Snapshot) -> Vec<(Signature, Vec<usize>)> {
    let mut groups = Map::<_, Vec<_>>::default();
    for (place, node) in snapshot.nodes.iter().enumerate().filter(|(_, it)| !it.listed.is_empty()) {
        groups.entry((&node.declared, &node.listed)).or_default().push(place);
    }
    let mut groups: Vec<_> = (groups.into_iter())
        .map(|((declared, listed), nodes)| {
            let names = listed.iter().map(|&sensor| snapshot.sensors[sensor as usize].name.clone());
            (Signature { declared: declared.clone(), sensors: names.collect() }, nodes)
        })
        .collect();
    groups.sort_by(|a, b| {
        b.1.len()
            .cmp(&a.1.len())
            .then_with(|| (&a.0.sensors, &a.0.declared).cmp(&(&b.0.sensors, &b.0.declared)))
    });
    groups
}

/// The same, with each group of fewer than `fewest` joined to a kind that admits it.
pub(super) fn find(snapshot: &Snapshot, fewest: usize) -> Vec<(Signature, Vec<usize>)> {
    let mut groups = exact(snapshot);
    let large = groups.partition_point(|(_, nodes)| nodes.len() >= fewest);
    groups[large..].sort_by_key(|(signature, _)| std::cmp::Reverse(signature.sensors.len()));
    let (mut index, mut members) = (Index::default(), Vec::<Vec<usize>>::new());
    for (signature, nodes) in &groups {
        match (nodes.len() < fewest).then(|| index.closest(signature)).flatten() {
            Some(place) => members[place].extend(nodes),
            None => {
                index.add(signature);
                members.push(nodes.clone());
            }
        }
    }
    let kinds = index.kinds.into_iter().zip(members).filter(|(_, nodes)| nodes.len() >= fewest);
    kinds.map(|(signature, nodes)| (signature.clone(), nodes)).collect()
}
