//! The nodes' hardware and switches, as Slurm last described them.

use anyhow::Result;
use rusqlite::Row;
use scull_cluster::Inventory;

use crate::{Store, sql::json_column};

impl Store {
    /// Adds or updates these nodes. Retired ones stay, since old jobs ran on them.
    pub fn put_inventory(&self, inventory: &Inventory) -> Result<()> {
        let mut insert = self.connection.prepare("INSERT OR REPLACE INTO nodes VALUES (?, ?)")?;
        for (name, node) in inventory {
            insert.execute([name, &serde_json::to_string(node)?])?;
        }
        Ok(())
    }

    /// Every node ever seen, with the changes in its health.
    pub fn inventory(&self) -> Result<Inventory> {
        let read = |row: &Row<'_>| Ok((row.get(0)?, json_column(row, 1)?));
        let mut inventory = self.rows("SELECT name, node FROM nodes", [], read)?;
        self.add_concern(&mut inventory)?;
        Ok(inventory)
    }
}
