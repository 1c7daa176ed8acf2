//! Whether the nodes' failures and sensors can be read.

use anyhow::Result;
use scull_cluster::{count, hostlist};
use scull_nodes::{Fleet, Size};

use super::finding::Finding;
use crate::{
    context::{Context, now},
    node_site::{self, RECORD_S},
    static_site,
};

pub fn check_failures(context: &Context) -> Result<Option<Finding>> {
    let Some(nodes) = &context.config.nodes else { return Ok(None) };
    let slurm = context.config.slurm_client();
    let sifted = nodes.failures.sift_record(&slurm.node_events(now() - RECORD_S)?, &[])?;
    let failures = count(sifted.failures.len() as u64, "node failure");
    let mut finding = Finding::new(format!("Slurm's events hold {failures} in 90 days"));
    let names = slurm.slots()?;
    for pattern in nodes.patterns()?.into_iter().flatten() {
        if !names.keys().any(|name| pattern.is_match(name)) {
            let fix = "fix nodes.blade_pattern or nodes.cabinet_pattern";
            finding.fail(format!("{pattern} fits no node's name"), fix);
        }
    }
    let ([blade, cabinet], size) = (nodes.patterns()?, nodes.quarantine.size);
    if nodes.quarantine.enabled && size != Size::Node {
        let (all, mut inventory) = (names.into_keys().collect(), slurm.inventory()?);
        static_site::group_by_pattern(&context.config, &mut inventory)?;
        let fleet = Fleet::new(&all, &inventory, [blade.as_ref(), cabinet.as_ref()]);
        let largest = all.iter().map(|node| fleet.place(node, size).1.len()).max().unwrap_or(0);
        if largest > nodes.brakes.most_nodes(all.len()) {
            let problem = format!(
                "a {} of {largest} nodes is over the cap, so only its failed node is quarantined",
                size.name()
            );
            finding.warn(problem, "raise nodes.brakes.share");
        }
    }
    Ok(Some(finding))
}

pub fn check_sensors(context: &Context) -> Result<Option<Finding>> {
    let Some(nodes) = context.config.nodes.as_ref().filter(|it| it.prometheus.is_some()) else {
        return Ok(None);
    };
    let slots = context.config.slurm_client().slots()?;
    let mut snapshot = node_site::read_sensors(nodes, &slots, nodes.sensors.every)?;
    let findings = node_site::monitor(nodes, &mut snapshot)?;
    let judged = slots.keys().filter(|node| findings.furthest.contains_key(*node)).count();
    let mut finding =
        Finding::new(format!("{judged} of {} are judged", count(slots.len() as u64, "node")));
    finding.add_fact("judged", judged);
    let mut warn = |mut unjudged: Vec<String>, problem: &str, fix: &str| {
        unjudged.retain(|node| slots.contains_key(node));
        if !unjudged.is_empty() {
            finding.warn(format!("{problem}: {}", hostlist::fold(&unjudged)), fix);
        }
    };
    let fix = "check the exporters, node_pattern, and that nodes.sensors.every is no shorter than \
               the scrape interval";
    warn(findings.silent, "no fresh reading", fix);
    let fix = "lower nodes.sensors.min_peers, or learn nodes.sensors.model again";
    warn(findings.peerless, "too few of their kind", fix);
    Ok(Some(finding))
}
