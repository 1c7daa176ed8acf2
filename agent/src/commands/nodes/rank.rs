//! `scull nodes rank`: the nodes in order of health.

use std::path::PathBuf;

use anyhow::Result;
use scull_cluster::Timestamp;
use scull_nodes::{HealthInputs, rank, sensors::Memory};
use scull_report::nodes::ranking::Ranking;
use scull_store::Store;

use super::{record, sensors};
use crate::{
    context::{Context, now, parse_since},
    node_site,
};

#[derive(clap::Args)]
pub struct Args {
    /// Go by these readings, as `scull nodes sensors` takes them, and not by the live cluster
    #[arg(long, value_name = "PATH", num_args = 1..)]
    sensors: Vec<PathBuf>,
    /// Go by this record, as `scull nodes failures` takes it, and not by the live cluster
    #[arg(long, value_name = "FILE")]
    failures: Option<PathBuf>,
    /// Rank as of this time [default: the file's last failure]
    #[arg(long, value_name = "WHEN", requires = "failures", value_parser = parse_since)]
    at: Option<Timestamp>,
    #[command(flatten)]
    record: record::Args,
    /// List every node
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let nodes = &context.config.nodes.clone().unwrap_or_default();
    let is_live = args.sensors.is_empty() && args.failures.is_none();
    let mut record = match is_live || args.failures.is_some() {
        true => args.record.load(args.failures.as_deref(), context)?,
        false => args.record.empty(context)?,
    };
    let failures = &mut record.sifted.failures;
    let at = args.at.or(failures.last().filter(|_| !is_live).map(|last| last.at)).unwrap_or(now());
    failures.retain(|failure| failure.at <= at);

    let store = (is_live && Store::is_writable(&context.state_dir))
        .then(|| Store::open_existing(&context.state_dir))
        .transpose()?;
    let suspects = store.as_ref().map(|store| node_site::suspects(store, at)).transpose()?;
    let remembered = store.map(|store| store.sensor_memory()).transpose()?.flatten();
    let is_fresh =
        |memory: &Memory| at - memory.at <= 2 * nodes.sensors.every.as_secs() as i64 + 300;
    let memory = match remembered.filter(is_fresh) {
        None if !args.sensors.is_empty() || (is_live && nodes.prometheus.is_some()) => {
            let mut snapshot = sensors::read((&args.sensors, None), nodes, context)?;
            let findings = node_site::monitor(nodes, &mut snapshot)?;
            record.names.extend(snapshot.node_names().filter(|_| !is_live).map(str::to_owned));
            let mut memory = Memory::default();
            memory.readings = 1;
            memory.observe(&snapshot, findings, nodes.sensors.sigma, at);
            Some(memory)
        }
        memory => memory,
    };
    let suspects = &suspects.unwrap_or_default();
    let unnamed = record.fleet.count.saturating_sub(record.names.len());
    let evidence = HealthInputs { failures, unnamed, suspects, sensors: memory.as_ref() };
    let ranking = Ranking { at, unnamed, nodes: rank(&record.names, evidence, at) };
    context.print(&ranking, |it| it.text(args.all))
}
