//! Which of Slurm's nodes a feed covers, and what it holds that is no node's.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use nodeset::NodeSet;
use scull_cluster::hostlist;
use scull_slurm::Client;
use scull_telemetry::{Owner, Readings, Source, Subject, Ticks};

use super::{
    finding::{Finding, Status},
    source::{open_source, tick},
};
use crate::context::Context;

/// A node with no reading in so many ticks is masked out.
const RECENT_TICKS: usize = 5;
const MOST_NAMES_SHOWN: usize = 8;
const NAMING_FIX: &str = "set node_label, node_pattern and node_name so that they give Slurm's \
                          names; a label that node_pattern doesn't match is ignored";
const SENSORS_FIX: &str = "check their sensors (for Slurm's, AcctGatherEnergyType and \
                           AcctGatherNodeFreq); if a sensor that works really repeats itself, set \
                           trust_repeats = true; scrape RAPL at least every 90 s";

type Names = BTreeSet<String>;

pub fn check(context: &Context, subject: Subject) -> Result<Option<Finding>> {
    let Some(power) = &context.config.power else {
        let mut finding = Finding::new("the config has no [power]");
        let fix = "add [power] with source = \"probe\", or another of docs/reference/telemetry.md";
        finding.warn("the CNN and the idle rule judge no job", fix);
        return Ok((subject == Subject::Nodes).then_some(finding));
    };
    if power.is_from_probes() {
        let opened = || Source::open(power, context.config.slurm_client());
        let finding =
            |_| Finding::new("from the probes; a node with no meter gives its jobs' CPU use");
        return (subject == Subject::Nodes).then(|| opened().map(finding)).transpose();
    }
    let mut source = match open_source(context) {
        Ok(source) if source.has(subject) => source,
        // A mistake in the config is reported once.
        Err(error) if subject == Subject::Nodes => return Err(error),
        _ => return Ok(None),
    };
    let (tick_s, time) = tick(context);
    let last = time - source.delay_s(tick_s);
    // One tick more, against which the first can be seen to repeat.
    let ticks = Ticks::between(last - RECENT_TICKS as i64 * tick_s, last, tick_s);
    let readings = match source.read(subject, ticks) {
        Ok(readings) => readings,
        Err(error) => {
            let finding = Finding::new("can't be read");
            let fix = format!("check that the source is up, and the keys of {}", subject.table());
            return Ok(Some(finding.with_problem(Status::Failed, format!("{error:#}"), &fix)));
        }
    };
    let slurm = context.config.slurm_client();
    let inventory = slurm.inventory()?;
    let known: Names = inventory.keys().cloned().collect();
    let expected = match subject {
        Subject::Nodes => {
            known.iter().map(|node| Owner { node: node.clone(), job: None }).collect()
        }
        _ => running_jobs(&slurm, subject, ticks.first)?,
    };
    let mut finding = compare(subject, &readings, &known, &expected);
    let has_gpus = inventory.values().flat_map(|node| &node.hardware).any(|node| node.gpus > 0);
    if subject == Subject::JobCpu && has_gpus && !source.has(Subject::JobGpu) {
        finding.warn(
            "the CNN and the idle rule judge no GPU job on a shared node",
            "add [power.job_gpu]",
        );
    }
    if subject == Subject::JobGpu && !source.has(Subject::JobCpu) {
        let problem = "the CNN and the idle rule can't tell a hang from a phase on the CPUs, so they judge no job by its idle GPUs";
        finding.warn(problem, "add [power.job_cpu]");
    }
    Ok(Some(finding))
}

/// The jobs that should have had series on their nodes since `since`.
fn running_jobs(slurm: &Client, subject: Subject, since: i64) -> Result<Vec<Owner>> {
    let mut owners = Vec::new();
    for job in slurm.active_jobs()? {
        if job.running && job.start <= since && (subject == Subject::JobCpu || job.has_gpus()) {
            let nodes = hostlist::expand(&job.node_list)?.into_iter();
            owners.extend(nodes.map(|node| Owner { node, job: Some(job.raw_id.0) }));
        }
    }
    Ok(owners)
}

fn compare(subject: Subject, readings: &Readings, known: &Names, expected: &[Owner]) -> Finding {
    let is_read = |owner: &&Owner| {
        readings.rows.get(*owner).is_some_and(|row| row[1..].iter().any(|value| !value.is_nan()))
    };
    let names = |owners: &mut dyn Iterator<Item = &Owner>| -> Names {
        owners.map(|owner| owner.node.clone()).collect()
    };
    let seen = names(&mut readings.rows.keys());
    let covered = &names(&mut readings.rows.keys().filter(is_read)) & known;
    let uncovered = &names(&mut expected.iter().filter(|owner| !is_read(owner))) - &covered;
    let (unknown, ambiguous) = (&seen - known, &readings.ambiguous & &uncovered);
    let silent = &(&uncovered & &seen) - &ambiguous;
    let missing = &uncovered - &seen;

    let mut finding = Finding::new(match (covered.len(), subject) {
        (0, Subject::JobCpu | Subject::JobGpu | Subject::JobGpuPower) if expected.is_empty() => {
            "no job has run for long enough to try it on".to_owned()
        }
        (0, _) => "covers no node".to_owned(),
        (count, Subject::Nodes) => {
            format!("covers {count} of {} nodes: {}", known.len(), folded(&covered))
        }
        _ => format!("covers the jobs on {}", folded(&covered)),
    });
    let gravity = if covered.is_empty() { Status::Failed } else { Status::Warning };
    if !missing.is_empty() {
        let fix = match &readings.unmatched {
            Some(labels) => &format!(
                "check their exporters, or make node_label, node_pattern and job_label fit series \
                 such as {labels:?}"
            ),
            None if subject == Subject::JobGpuPower => {
                "check their exporters; under MIG there is none, and then nothing is wrong"
            }
            None => {
                "check their exporters, and the preset, metric or query; if samples reach the \
                 server late, set delay"
            }
        };
        finding.add_problem(gravity, format!("no series for {}", folded(&missing)), fix);
    }
    if !silent.is_empty() {
        let problem = format!(
            "only gaps for {}: 0 W, NaN, old or unchanging samples, or RAPL scraped too seldom",
            folded(&silent)
        );
        finding.add_problem(gravity, problem, SENSORS_FIX);
    }
    if !ambiguous.is_empty() {
        finding.fail(
            format!("several series for each of {}, so none is believed", folded(&ambiguous)),
            "select one, or name the label that tells sockets or GPUs apart in part_label",
        );
    }
    if !unknown.is_empty() {
        // Beside nodes that lack a series, they are likely those nodes under other names.
        let status = if missing.is_empty() { Status::Warning } else { Status::Failed };
        let problem = format!("no Slurm node is named {}", some(&unknown));
        finding.add_problem(status, problem, NAMING_FIX);
    }
    for (fact, names) in [("covered", covered), ("uncovered", uncovered), ("unknown", unknown)] {
        finding.add_fact(fact, Vec::from_iter(names));
    }
    finding
}

/// Slurm's names as a host list.
fn folded(names: &Names) -> String {
    let list = names.iter().join(",");
    list.parse::<NodeSet>().map_or(list, |set| set.to_string())
}

fn some(names: &Names) -> String {
    let shown = names.iter().take(MOST_NAMES_SHOWN).map(|name| format!("{name:?}")).join(", ");
    match names.len().saturating_sub(MOST_NAMES_SHOWN) {
        0 => shown,
        more => format!("{shown}, and {more} more"),
    }
}
