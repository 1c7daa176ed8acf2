//! The observations behind each of the probes' notices.

use anyhow::Result;
use rusqlite::params;
use scull_cluster::JobId;
use scull_engine::Decision;

use crate::{ActId, Store, sql::json_column};

/// A piece fits in one of the agent's replies, even if each of its bytes takes two there.
const PIECE_BYTES: usize = 23_000;

impl Store {
    /// Keeps the text of a recording for as long as its decision is kept.
    pub fn put_recording(&self, decision: ActId, text: &str) -> Result<()> {
        self.atomically(|| {
            let (mut rest, mut number) = (text, 0);
            while !rest.is_empty() {
                let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
                self.write(
                    "INSERT INTO recordings VALUES (?, ?, ?)",
                    params![decision.0, number, piece],
                )?;
                (rest, number) = (after, number + 1);
            }
            Ok(())
        })
    }

    /// The decisions that have a recording, about a whole job or the tasks under its id, and how
    /// many pieces each recording has. The oldest is first.
    pub fn recordings_under(&self, id: &JobId) -> Result<Vec<(ActId, Decision, u32)>> {
        let query = "SELECT id, record, (SELECT count(*) FROM recordings WHERE decision = id) AS pieces
                     FROM acts WHERE (job = ?1 OR job BETWEEN ?1 || '_0' AND ?1 || '_:') AND pieces > 0
                     ORDER BY +id";
        self.rows(query, [id.whole()], |row| {
            Ok((ActId(row.get(0)?), json_column(row, 1)?, row.get(2)?))
        })
    }

    /// One piece of a recording, counted from 0, and the decision that says whose it is.
    pub fn recording_piece(
        &self,
        decision: ActId,
        piece: u32,
    ) -> Result<Option<(Decision, String)>> {
        let query = "SELECT record, text FROM recordings JOIN acts ON id = decision
                     WHERE decision = ? AND piece = ?";
        let read = |row: &rusqlite::Row<'_>| Ok((json_column(row, 0)?, row.get(1)?));
        let mut found: Vec<_> = self.rows(query, params![decision.0, piece], read)?;
        Ok(found.pop())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recording_is_whole_in_a_backup_and_is_forgotten_with_its_decision() {
        let [folder, backup] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let store = Store::open(folder.path()).unwrap();
        let decisions = r#"INSERT INTO acts (kind, record) VALUES
            ('decision', '{"at": 1000, "outcome": "done"}'), ('decision', '{"at": 9000, "outcome": "done"}')"#;
        store.connection.execute_batch(decisions).unwrap();
        let text = "…".repeat(20_000);
        store.put_recording(ActId(1), &text).unwrap();
        store.put_recording(ActId(2), "later").unwrap();
        store.copy_into(backup.path()).unwrap();
        store.forget_before(5000, || true).unwrap();

        let pieces = |store: &Store| -> Vec<String> {
            let query = "SELECT text FROM recordings ORDER BY decision, piece";
            store.rows(query, [], |row| row.get(0)).unwrap()
        };
        let copied = pieces(&Store::open(backup.path()).unwrap());
        assert_eq!((copied.len(), copied.concat()), (4, text + "later"));
        assert_eq!(pieces(&store), ["later"]);
    }
}
