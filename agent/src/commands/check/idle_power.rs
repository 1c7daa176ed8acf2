//! For how many nodes the idle power is known, and on how many one busy core would show above it.

use anyhow::Result;
use scull_cluster::count;
use scull_series::NodeSize;
use scull_store::Store;
use serde_json::{Map, json};

use super::finding::Finding;
use crate::context::Context;

/// Says nothing where no node's meter has been read.
pub fn check(context: &Context) -> Result<Option<Finding>> {
    let kept = Store::open_existing(&context.state_dir).and_then(|store| store.node_powers());
    let Some(nodes) = kept.ok().filter(|nodes| !nodes.is_empty()) else { return Ok(None) };
    let known: Vec<_> = (nodes.iter())
        .filter_map(|(node, power)| Some((node, power.idle_power(NodeSize::default())?)))
        .collect();
    let watts = || known.iter().map(|(_, idle)| idle.watts.round());
    let range = match watts().reduce(f32::min).zip(watts().reduce(f32::max)) {
        None => String::new(),
        Some((least, most)) if least == most => format!(": {least} W"),
        Some((least, most)) => format!(": from {least} W to {most} W"),
    };
    let metered = count(nodes.len() as u64, "metered node");
    let mut lines =
        vec![format!("known for {} of {metered}{range}", count(known.len() as u64, ""))];
    if known.len() < nodes.len() {
        lines.push("a node's is learned once it has held no job for about ten ticks, and its meter has moved".to_owned());
    }
    let hiding = known.iter().filter(|(_, idle)| !idle.shows_one_core()).count();
    if hiding > 0 {
        lines.push(format!(
            "on {}, one busy core may not show above it, so idle power alone stops no job there; such a node has many cores or GPUs, or has not yet been seen at work",
            count(hiding as u64, "node")
        ));
    }
    let mut finding = Finding::new(lines.join("\n"));
    let facts = known.iter().map(|(node, idle)| {
        let watts = (f64::from(idle.watts) * 10.0).round() / 10.0;
        (node.to_string(), json!({ "watts": watts, "shows_one_core": idle.shows_one_core() }))
    });
    finding.add_fact("nodes", facts.collect::<Map<_, _>>());
    Ok(Some(finding))
}
