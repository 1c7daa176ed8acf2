//! Which nodes have a probe that reports, and what each can see.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::{count, hostlist};
use scull_progress::Facilities;
use scull_store::Store;

use super::finding::Finding;
use crate::{
    agent_status::{ProbedNodes, Snapshot},
    context::Context,
};

const CAPABILITIES: &str =
    "run the probe with its own unit; see \"What it needs\" in docs/reference/probe.md";

pub fn check(context: &Context) -> Result<Option<Finding>> {
    let config = &context.config;
    let store = Store::open_existing(&context.state_dir).ok();
    let probed = store.filter(|it| Snapshot::load_fresh(it).is_ok_and(|it| it.is_some()));
    let probed = probed.map(|it| ProbedNodes::load(&it)).transpose()?.unwrap_or_default();
    if probed.0.is_empty() {
        let mut finding =
            Finding::new("no probe reports, so hangs that keep their CPUs busy are missed");
        let fix = match config.listen() {
            Some(_) => {
                "start the agent, and scull-probe on the compute nodes; its log says why it can't report"
            }
            None => "set access.listen, and start scull-probe on the compute nodes",
        };
        if config.progress.stop || config.power.as_ref().is_none_or(|it| it.is_from_probes()) {
            finding.warn("running jobs' progress is not judged", fix);
        }
        return Ok(Some(finding));
    }
    let inventory = config.slurm_client().inventory()?;
    let known: BTreeSet<_> = inventory.keys().cloned().collect();
    let reporting: BTreeSet<_> = probed.0.iter().flat_map(|it| it.nodes.iter().cloned()).collect();
    let heading = format!(
        "{} of {} report",
        reporting.intersection(&known).count(),
        count(known.len() as u64, "node")
    );
    let lines =
        probed.0.iter().map(|it| format!("{}: {}", hostlist::fold(&it.nodes), words(&it.sees)));
    let lacking = |lacks: fn(&Facilities) -> bool| {
        probed.0.iter().filter(|it| lacks(&it.sees)).flat_map(|it| it.nodes.clone()).collect_vec()
    };
    let mut unseen = lacking(|it| it.gpus == 0);
    unseen
        .retain(|it| inventory.get(it).is_some_and(|it| it.hardware.iter().any(|it| it.gpus > 0)));
    // No warning, since nothing fixes it where the GPUs are another maker's.
    let unseen = (!unseen.is_empty()).then(|| {
        let nodes = hostlist::fold(&unseen);
        format!("{nodes}: Slurm lists GPUs, which the probe can't judge without NVIDIA's driver")
    });
    let mut finding = Finding::new([heading].into_iter().chain(lines).chain(unseen).join("\n"));

    let [silent, strangers] = [(&known, &reporting), (&reporting, &known)]
        .map(|(a, b)| a.difference(b).cloned().collect_vec());
    for (nodes, problem, fix) in [
        (
            silent.clone(),
            "no report, so no job there is called stuck",
            "start scull-probe there, and read its log",
        ),
        (
            strangers,
            "not a node of this cluster",
            "give the probe Slurm's name for it, with SCULL_NODE",
        ),
        (
            lacking(|it| it.tracking.is_none()),
            "the probe can't find slurmd",
            "start slurmd, and run the probe outside any container",
        ),
        (
            lacking(|it| !it.samples),
            "can't profile jobs, so no busy job is called stuck",
            CAPABILITIES,
        ),
        (
            lacking(|it| !it.memory),
            "can't read jobs' memory, so none is called stuck",
            CAPABILITIES,
        ),
        (
            lacking(|it| it.fabric == Some(false)),
            "can't count RDMA packets",
            "none: only jobs on one node are called stuck there",
        ),
    ] {
        if !nodes.is_empty() {
            finding.warn(format!("{}: {problem}", hostlist::fold(&nodes)), fix);
        }
    }
    finding.add_fact("probes", serde_json::to_value(&probed)?);
    finding.add_fact("silent", silent);
    Ok(Some(finding))
}

fn words(it: &Facilities) -> String {
    let can = |can: bool, what: &str| format!("{} {what}", if can { "can" } else { "can't" });
    let parts = [
        it.tracking.as_ref().map_or("finds no jobs".into(), |by| format!("finds jobs by {by}")),
        can(it.samples, "profile them"),
        can(it.memory, "read their memory"),
        it.power.as_ref().map_or("no power meter".into(), |by| format!("power by {by}")),
        count(it.gpus as u64, "GPU"),
    ];
    parts.into_iter().chain(it.fabric.map(|it| can(it, "count RDMA packets"))).join("; ")
}
