//! What is kept of the nodes' logs: known faults, and the lines to learn from.

use anyhow::Result;
use rusqlite::params;
use scull_cluster::Timestamp;
use scull_logs::NodeFault;

use crate::Store;

const KEPT_FOR_S: i64 = 90 * 86_400;
const MOST_LINES: i64 = 5_000_000;

impl Store {
    /// Records one.
    pub fn put_fault(&self, it: &NodeFault) -> Result<()> {
        let values = params![it.at, it.node, it.fault, it.vouched, it.counts];
        self.write("INSERT INTO node_faults VALUES (?, ?, ?, ?, ?)", values)
    }

    /// Oldest first.
    pub fn faults_since(&self, time: Timestamp) -> Result<Vec<NodeFault>> {
        self.rows("SELECT * FROM node_faults WHERE at >= ? ORDER BY at, rowid", [time], |row| {
            let (at, node, fault, vouched, counts) = row.try_into()?;
            Ok(NodeFault { at, node, fault, vouched, counts })
        })
    }

    /// Adds lines, each with its time and node, and forgets the oldest.
    pub fn put_log_lines(&self, lines: &[(Timestamp, String, String)]) -> Result<()> {
        let Some((latest, ..)) = lines.last() else { return Ok(()) };
        self.atomically(|| {
            for (at, node, message) in lines {
                self.write("INSERT INTO log_lines VALUES (?, ?, ?)", params![at, node, message])?;
            }
            self.write("DELETE FROM log_lines WHERE at < ?", [latest - KEPT_FOR_S])?;
            self.write("DELETE FROM log_lines WHERE rowid <= last_insert_rowid() - ?", [MOST_LINES])
        })
    }

    /// Visits those after a time, oldest first.
    pub fn each_log_line(
        &self,
        after: Timestamp,
        mut visit: impl FnMut(Timestamp, &str, &str) -> Result<()>,
    ) -> Result<()> {
        let mut select =
            self.connection.prepare_cached("SELECT * FROM log_lines WHERE at > ? ORDER BY at")?;
        let mut rows = select.query([after])?;
        while let Some(row) = rows.next()? {
            visit(row.get(0)?, row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_str()?)?;
        }
        Ok(())
    }

    /// The times of the first and the last of them.
    pub fn log_lines_span(&self) -> Result<Option<(Timestamp, Timestamp)>> {
        let query =
            "SELECT (SELECT min(at) FROM log_lines), at FROM log_lines ORDER BY at DESC LIMIT 1";
        self.first_row(query, [], |row| row.try_into())
    }
}
