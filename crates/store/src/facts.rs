//! Single values about the store as a whole.

use anyhow::Result;
use scull_cluster::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use crate::Store;

impl Store {
    /// Marks the history as simulated, for every figure that comes from it.
    pub fn mark_simulated(&self) -> Result<()> {
        self.set_fact("simulated", "true")
    }

    /// Whether the history is simulated.
    pub fn is_simulated(&self) -> Result<bool> {
        Ok(self.fact("simulated")?.is_some())
    }

    /// The time up to which finished jobs have been read from the live sacct.
    pub fn synced_until(&self) -> Result<Option<Timestamp>> {
        Ok(self.fact("synced_until")?.map(|time| time.parse()).transpose()?)
    }

    /// See [`Store::synced_until`].
    pub fn set_synced_until(&self, time: Timestamp) -> Result<()> {
        self.set_fact("synced_until", &time.to_string())
    }

    /// The site's key for drawing the jobs to spare, made when it is first asked for.
    pub fn sparing_secret(&self) -> Result<[u8; 16]> {
        if self.fact("sparing_secret")?.is_none() {
            self.write(
                "INSERT OR IGNORE INTO facts VALUES ('sparing_secret', hex(randomblob(16)))",
                [],
            )?;
        }
        Ok(u128::from_str_radix(&self.fact("sparing_secret")?.unwrap_or_default(), 16)?
            .to_be_bytes())
    }

    /// A value that the agent keeps for itself or its commands.
    pub fn json_fact<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.fact(name)?.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    /// See [`Store::json_fact`].
    pub fn set_json_fact(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.set_fact(name, &serde_json::to_string(value)?)
    }

    fn fact(&self, name: &str) -> Result<Option<String>> {
        self.first_row("SELECT value FROM facts WHERE name = ?", [name], |row| row.get(0))
    }

    fn set_fact(&self, name: &str, value: &str) -> Result<()> {
        self.write("INSERT OR REPLACE INTO facts VALUES (?, ?)", [name, value])
    }
}
