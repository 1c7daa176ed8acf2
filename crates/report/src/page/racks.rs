//! Node health, by rack.

use std::collections::BTreeMap;

use scull_nodes::{Fleet, Grade, Health, Size};
use serde::Serialize;

/// The nodes of each rack.
#[derive(Serialize)]
pub struct Racks {
    /// What the ranking went by.
    source: String,
    /// Whether some nodes are grouped by their names, for want of a rack.
    guessed: bool,
    racks: BTreeMap<String, Vec<(String, Grade, String)>>,
}

/// `None` where there are no nodes.
pub fn racks(mut nodes: Vec<Health>, fleet: &Fleet, source: String) -> Option<Racks> {
    let mut racks = Racks { source, guessed: false, racks: BTreeMap::new() };
    nodes.sort_by(|a, b| (a.node.len(), &a.node).cmp(&(b.node.len(), &b.node)));
    for Health { node, standing, reasons, .. } in nodes {
        let rack = match fleet.place(&node, Size::Cabinet).0 {
            own if own == node => {
                racks.guessed = true;
                format!("{}…", node.trim_end_matches(|it: char| it.is_ascii_digit()))
            }
            rack => rack.to_owned(),
        };
        racks.racks.entry(rack).or_default().push((node, standing, reasons.join("; ")));
    }
    (!racks.racks.is_empty()).then_some(racks)
}
