//! Which nodes have a probe that reports, and what each can see.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::{count, hostlist, printable};
use scull_progress::{Facilities, METHOD};
use scull_store::Store;
use serde_json::json;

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
    let has_gpus = |node: &String| {
        inventory
            .get(node)
            .is_some_and(|node| node.hardware.iter().any(|hardware| hardware.gpus > 0))
    };
    let (mut lines, mut kinds) = (vec![heading], Vec::new());
    for alike in &probed.0 {
        for (has_gpus, nodes) in [false, true].map(|wanted| {
            (
                wanted,
                alike.nodes.iter().filter(|node| has_gpus(node) == wanted).cloned().collect_vec(),
            )
        }) {
            if !nodes.is_empty() {
                let judged = Kinds::of(&alike.sees, has_gpus);
                lines.push(format!("{}: {}", hostlist::fold(&nodes), words(&alike.sees)));
                lines.extend(judged.lines());
                kinds.push(json!({ "nodes": nodes, "can_judge": judged.can, "cannot_judge": judged.cannot }));
            }
        }
    }
    let lacking = |lacks: fn(&Facilities) -> bool| {
        probed.0.iter().filter(|it| lacks(&it.sees)).flat_map(|it| it.nodes.clone()).collect_vec()
    };
    let mut finding = Finding::new(lines.join("\n"));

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
            lacking(|it| it.tracking.is_none() && it.memory),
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
            lacking(|sees| sees.method != METHOD),
            "the probe is of another release than the agent, so no job there is called stuck",
            "install the agent's release of scull-probe there",
        ),
        (
            lacking(|sees| sees.method == METHOD && !sees.sockets),
            "the kernel lists no sockets, so no job that waits on one is called stuck",
            "load the modules tcp_diag and unix_diag",
        ),
        (
            lacking(|sees| sees.gpu_maker.is_some() && sees.gpus == 0),
            "its GPUs don't answer, so no job that uses one is called stuck",
            "check the driver with nvidia-smi or amd-smi, and that libnvidia-ml.so.1 is installed for NVIDIA's",
        ),
    ] {
        if !nodes.is_empty() {
            finding.warn(format!("{}: {problem}", hostlist::fold(&nodes)), fix);
        }
    }
    finding.add_fact("probes", serde_json::to_value(&probed)?);
    finding.add_fact("kinds", kinds);
    finding.add_fact("silent", silent);
    Ok(Some(finding))
}

fn words(sees: &Facilities) -> String {
    let parts = [
        sees.tracking.as_ref().map_or("finds no jobs".into(), |by| format!("finds jobs by {by}")),
        sees.power.as_ref().map_or("no power meter".into(), |by| format!("power by {by}")),
        count(sees.gpus as u64, "GPU"),
    ];
    parts.join("; ")
}

/// The kinds of job whose hangs a node's probe can find, and those that it can't, with the cause.
#[derive(Default)]
struct Kinds {
    can: Vec<String>,
    cannot: Vec<String>,
}

impl Kinds {
    /// `has_gpus` is what Slurm says of the node.
    fn of(sees: &Facilities, has_gpus: bool) -> Kinds {
        let mut kinds = Kinds::default();
        let needs = [
            (sees.method == METHOD, "the probe is of another release"),
            (sees.memory, "it can't read jobs' memory"),
            (sees.tracking.is_some(), "it can't find slurmd"),
        ];
        if let Some((_, cause)) = needs.iter().find(|(is_met, _)| !is_met) {
            kinds.add("any job", false, cause);
            return kinds;
        }
        kinds.add("jobs that hang asleep", true, "");
        kinds.add("jobs that spin, as MPI does", sees.samples, "it can't profile them");
        kinds.add("containers", true, "");
        kinds.add("TCP across nodes", sees.sockets, "the kernel lists no sockets");
        if sees.fabric == Some(true) {
            kinds.add("RDMA", sees.samples, "it can't profile jobs");
        }
        for device in &sees.unread_fabric {
            kinds.add(
                &format!("RDMA over {}", printable(device)),
                false,
                "its packets can't be counted",
            );
        }
        match sees.gpu_maker.as_deref() {
            Some(_) if sees.gpus_without_use > 0 => {
                kinds.add("GPU jobs", false, "a GPU doesn't give its use, as under MIG")
            }
            Some(maker) if sees.gpus > 0 => {
                kinds.add(&format!("{} GPUs", printable(maker)), true, "");
                let cause = "they don't show that they wait, so it only warns";
                match maker {
                    "NVIDIA" => kinds.add("collectives within NVLink", false, cause),
                    _ => kinds.add("collectives on the GPUs", false, cause),
                }
            }
            Some(_) => kinds.add("GPU jobs", false, "the GPUs don't answer"),
            None if has_gpus => kinds.add(
                "GPU jobs",
                false,
                "Slurm lists GPUs, but none of NVIDIA's or AMD's is there",
            ),
            None => {}
        }
        kinds
    }

    fn add(&mut self, kind: &str, can: bool, cause: &str) {
        match can {
            true => self.can.push(kind.into()),
            false => self.cannot.push(format!("{kind} ({cause})")),
        }
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        let both = [("can", &self.can), ("can't", &self.cannot)].into_iter();
        both.filter(|(_, kinds)| !kinds.is_empty())
            .map(|(can, kinds)| format!("  {can} judge: {}", kinds.join("; ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_node_lacks_takes_only_those_kinds_of_job_from_it() {
        let able = Facilities {
            method: METHOD,
            tracking: Some("cgroup v2".into()),
            memory: true,
            samples: true,
            sockets: true,
            ..Facilities::default()
        };
        let cannot = |sees: &Facilities, has_gpus| Kinds::of(sees, has_gpus).cannot.join("; ");
        assert_eq!(cannot(&able, false), "");
        assert!(cannot(&able, true).starts_with("GPU jobs (Slurm lists GPUs"));
        let with_fabric = Facilities { unread_fabric: vec!["qedr0".into()], ..able.clone() };
        assert_eq!(cannot(&with_fabric, false), "RDMA over qedr0 (its packets can't be counted)");
        let older = Facilities { method: METHOD - 1, ..able };
        assert_eq!(cannot(&older, true), "any job (the probe is of another release)");
    }
}
