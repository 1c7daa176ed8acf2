//! What each node draws when idle, as the agent and `import-power` have learned it.

use anyhow::Result;
use rusqlite::params;
use scull_series::{NodePower, NodePowers};

use crate::{Store, sql::json_column};

const METER: &str = "node_power_meter";
const IMPORTS: &str = "node_power_imports";

impl Store {
    /// What is kept of each node.
    pub fn node_powers(&self) -> Result<NodePowers> {
        let query = "SELECT node, record FROM node_power";
        self.rows(query, [], |row| Ok((row.get(0)?, json_column(row, 1)?)))
    }

    /// Keeps what is now known of a node.
    pub fn put_node_power(&self, node: &str, power: &NodePower) -> Result<()> {
        let record = serde_json::to_string(power)?;
        self.write("INSERT OR REPLACE INTO node_power VALUES (?, ?)", params![node, record])
    }

    /// Says which meters the readings are from. What others showed is forgotten, since a node at
    /// work may read on one meter what it reads when idle on another.
    pub fn set_meter(&self, meter: &str) -> Result<()> {
        if self.has_other_meter(meter)? {
            self.write("DELETE FROM node_power", [])?;
        }
        self.set_json_fact(METER, &meter)
    }

    /// Whether what is kept was read from other meters than these.
    pub fn has_other_meter(&self, meter: &str) -> Result<bool> {
        Ok(self.json_fact::<String>(METER)?.is_some_and(|kept| kept != meter))
    }

    /// Keeps what past readings showed, of the nodes whose idle power is not yet known.
    pub fn import_node_powers(&self, powers: &NodePowers) -> Result<()> {
        let kept = self.node_powers()?;
        for (node, power) in powers.iter().filter(|(_, power)| power.knows_idle()) {
            if !kept.get(node).is_some_and(NodePower::knows_idle) {
                self.put_node_power(node, power)?;
            }
        }
        self.set_json_fact(IMPORTS, &(self.node_power_imports()? + 1))
    }

    /// How many times that was done, by which a running agent sees that there is news.
    pub fn node_power_imports(&self) -> Result<u64> {
        Ok(self.json_fact(IMPORTS)?.unwrap_or(0))
    }
}
