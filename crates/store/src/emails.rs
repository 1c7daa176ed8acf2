//! Which emails have gone out.

use anyhow::Result;
use rusqlite::params;
use scull_cluster::Timestamp;

use crate::Store;

impl Store {
    /// Whether an email on this topic has gone out since `time`.
    pub fn has_emailed(&self, topic: &str, time: Timestamp) -> Result<bool> {
        self.exists("SELECT 1 FROM letters WHERE topic = ? AND at >= ?", params![topic, time])
    }

    /// Notes an email, and forgets those from before `forget_before`.
    pub fn note_email(&self, topic: &str, at: Timestamp, forget_before: Timestamp) -> Result<()> {
        self.write("DELETE FROM letters WHERE at < ?", [forget_before])?;
        self.write("INSERT OR REPLACE INTO letters VALUES (?, ?)", params![topic, at])
    }
}
