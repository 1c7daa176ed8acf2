//! Each node's health, now and as it was.

use anyhow::Result;
use rusqlite::params;
use scull_cluster::{Inventory, Timestamp};
use scull_nodes::{Health, sensors::Memory};

use crate::{Store, sql::json_column};

impl Store {
    /// Keeps a node's health, and notes it for training if its standing has changed.
    pub fn put_health(&self, health: &Health, at: Timestamp) -> Result<()> {
        self.write(
            "INSERT OR REPLACE INTO node_health VALUES (?, ?, ?)",
            params![health.node, at, serde_json::to_string(health)?],
        )?;
        let statement = "INSERT OR REPLACE INTO node_concern SELECT ?1, ?2, ?3
                 WHERE ?3 IS NOT (SELECT concern FROM node_concern WHERE node = ?1 ORDER BY at DESC)";
        self.write(statement, params![health.node, at, health.standing.concern()])
    }

    /// A node's health, and when it was last ranked.
    pub fn health(&self, node: &str) -> Result<Option<(Health, Timestamp)>> {
        let query = "SELECT health, at FROM node_health WHERE node = ?";
        self.first_row(query, [node], |row| Ok((json_column(row, 0)?, row.get(1)?)))
    }

    /// The nodes of the latest ranking, and its time.
    pub fn latest_ranking(&self) -> Result<Vec<(Health, Timestamp)>> {
        // A node that has left the cluster is no longer written.
        let query = "SELECT health, at FROM node_health
                     WHERE at >= (SELECT max(at) FROM node_health) - 86400";
        self.rows(query, [], |row| Ok((json_column(row, 0)?, row.get(1)?)))
    }

    /// What the agent remembers of the sensors.
    pub fn sensor_memory(&self) -> Result<Option<Memory>> {
        self.json_fact("sensor_memory")
    }

    /// See [`Store::sensor_memory`].
    pub fn set_sensor_memory(&self, memory: &Memory) -> Result<()> {
        self.set_json_fact("sensor_memory", memory)
    }

    pub(crate) fn add_concern(&self, inventory: &mut Inventory) -> Result<()> {
        let mut select = self.connection.prepare("SELECT * FROM node_concern ORDER BY node, at")?;
        for row in select.query_map([], |row| row.try_into())? {
            let (node, at, concern) = row?;
            inventory.entry(node).or_default().concern.push((at, concern));
        }
        Ok(())
    }
}
