//! Learns each node's idle power from the agent's readings, and keeps it in the store.

use std::collections::HashSet;

use anyhow::Result;
use scull_cluster::Timestamp;
use scull_series::{IdlePower, NodePower, NodePowers, NodeSize, Occupancy};
use scull_store::Store;
use scull_telemetry::Readings;

#[derive(Default)]
pub struct IdlePowers {
    nodes: NodePowers,
    /// The nodes of which the store lacks something.
    unsaved: HashSet<String>,
    /// How many imports the store had seen when it was last read. `None` until it has been.
    imports: Option<u64>,
    learned_until: Timestamp,
}

impl IdlePowers {
    /// That of a node of which a step is about to hold `held`.
    pub fn of(&self, node: &str, held: NodeSize) -> Option<IdlePower> {
        self.nodes.get(node)?.idle_power(held)
    }

    /// Takes the last of each node's readings, which are those of `time`.
    pub fn learn(&mut self, watts: &Readings, occupancy: &Occupancy, time: Timestamp, tick_s: i64) {
        if std::mem::replace(&mut self.learned_until, time) == time {
            return;
        }
        for (owner, row) in &watts.rows {
            let (node, watts) = (&owner.node, row.last().copied().unwrap_or(f32::NAN));
            let power = self.nodes.entry(node.clone()).or_default();
            if power.push(watts, occupancy.held(node, time, tick_s)) {
                self.unsaved.insert(node.clone());
            }
        }
    }

    /// Takes in what an earlier agent or `import-power` has kept, and keeps what is new.
    pub fn sync(&mut self, store: &Store, meter: &str) -> Result<()> {
        if self.unsaved.is_empty() && self.imports == Some(store.node_power_imports()?) {
            return Ok(());
        }
        self.imports = Some(store.atomically(|| {
            store.set_meter(meter)?;
            let imports = store.node_power_imports()?;
            if self.imports != Some(imports) {
                let mut kept = store.node_powers()?;
                kept.retain(|node, _| !self.nodes.get(node).is_some_and(NodePower::knows_idle));
                self.nodes.extend(kept);
            }
            self.unsaved
                .iter()
                .try_for_each(|node| store.put_node_power(node, &self.nodes[node]))?;
            Ok(imports)
        })?);
        self.unsaved.clear();
        Ok(())
    }
}
