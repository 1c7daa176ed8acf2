//! The evidence about the site's nodes, gathered the same way for the agent and the commands.

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::{Context, Result};
use scull_cluster::Timestamp;
use scull_nodes::{
    Slot,
    sensors::{Findings, Memory, Model, Reading, Recipe, Snapshot},
    suspects::{self, Suspect},
};
use scull_store::Store;
use scull_telemetry::sensors::SensorServer;

use crate::config::Nodes;

pub use crate::config::RECORD_S;

/// A node that broke jobs longer ago has most likely been mended.
const SUSPECT_FOR_S: i64 = 14 * 86_400;

/// The nodes that broke jobs in the fortnight before `time`.
pub fn suspects(store: &Store, time: Timestamp) -> Result<Vec<Suspect>> {
    let mut jobs = store.history_since(time - SUSPECT_FOR_S)?;
    jobs.retain(|job| job.end <= time);
    Ok(suspects::find(&jobs))
}

/// The server's latest readings, with what Slurm knows of each node's hardware and load.
pub fn read_sensors(
    nodes: &Nodes,
    slots: &BTreeMap<String, Slot>,
    within: Duration,
) -> Result<Snapshot> {
    let server = nodes.prometheus.as_ref().context("the config has no [nodes.prometheus]")?;
    let mut snapshot = SensorServer::open(server)?.read(within)?;
    let has_load = snapshot.has_load();
    for (name, slot) in slots {
        let node = snapshot.add_node(name);
        snapshot.declare(node, &slot.hardware);
        if !has_load && snapshot.was_read(node) {
            let load = Reading { value: Some(100.0 * slot.busy), unit: "%", alarm: false };
            snapshot.add(node, "CPUs in use", load)?;
        }
    }
    Ok(snapshot)
}

pub fn recipe(nodes: &Nodes) -> Recipe {
    let (min_peers, ignore) = (nodes.sensors.min_peers, nodes.sensors.ignore.clone());
    Recipe { min_peers, ignore, ..Recipe::default() }
}

pub fn load_model(path: &Path) -> Result<Model> {
    let load = || {
        let model: Model = serde_json::from_slice(&scull_input::MiB(256).read_file(path)?)
            .context("it is not one that `scull nodes sensors --learn` wrote")?;
        model.check_format().map(|()| model)
    };
    load().with_context(|| format!("the sensor model {}", path.display()))
}

/// Holds readings to the site's model, or else to each other, at the threshold that [`Memory`] wants.
pub fn monitor(nodes: &Nodes, snapshot: &mut Snapshot) -> Result<Findings> {
    let model = match &nodes.sensors.model {
        Some(path) => load_model(path)?,
        None => Model::learn(snapshot, recipe(nodes))?,
    };
    model.recipe.prepare(snapshot)?;
    Ok(model.monitor(snapshot, Memory::lower_threshold(nodes.sensors.sigma)))
}
