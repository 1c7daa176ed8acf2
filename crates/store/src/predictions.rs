//! What the logs foretold, and which nodes then went down.

use anyhow::Result;
use rusqlite::params;
use scull_cluster::Timestamp;
use scull_logs::Noted;

use crate::{Store, sql::json_column};

const KEPT_FOR_S: i64 = 90 * 86_400;

impl Store {
    /// Records one, and forgets those of long ago. An act keeps its own evidence.
    pub fn put_prediction(&self, noted: &Noted) -> Result<()> {
        let at = noted.prediction.at;
        self.write("DELETE FROM predictions WHERE at < ?", [at - KEPT_FOR_S])?;
        self.write(
            "INSERT INTO predictions VALUES (?, ?)",
            params![at, serde_json::to_string(noted)?],
        )
    }

    /// Oldest first.
    pub fn predictions_since(&self, time: Timestamp) -> Result<Vec<Noted>> {
        let query = "SELECT noted FROM predictions WHERE at >= ? ORDER BY at, rowid";
        self.rows(query, [time], |row| json_column(row, 0))
    }

    /// Notes that a node was down at this time.
    pub fn put_down(&self, node: &str, at: Timestamp) -> Result<()> {
        self.write("INSERT OR IGNORE INTO node_downs VALUES (?, ?)", params![at, node])
    }

    /// The nodes that were down at or after a time, with when.
    pub fn downs_since(&self, time: Timestamp) -> Result<Vec<(String, Timestamp)>> {
        self.rows("SELECT node, at FROM node_downs WHERE at >= ?", [time], |row| row.try_into())
    }

    /// When one of these nodes was first down in a period.
    pub fn first_down(
        &self,
        nodes: &[String],
        [from, until]: [Timestamp; 2],
    ) -> Result<Option<Timestamp>> {
        let query = "SELECT min(at) FROM node_downs
             WHERE at BETWEEN ? AND ? AND node IN (SELECT value FROM json_each(?))";
        self.value(query, params![from, until, serde_json::to_string(nodes)?])
    }
}
