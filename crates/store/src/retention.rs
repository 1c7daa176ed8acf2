//! Forgetting what is old, so that the store levels off. SQLite uses the freed pages again.

use anyhow::Result;
use rusqlite::params;
use scull_cluster::Timestamp;

use crate::{ModelRecord, ModelState, Policy, Store};

/// A write holds up every other, so each takes only so many rows.
const BATCH: usize = 5000;

/// A table, its key, and which rows are old. `?1` is the limit.
const OLD_JOBS: (&str, &str, &str) = ("jobs", "arrival", "end < ?1");
/// These go by the oldest job that is left: without its decision, a job that scull stopped would
/// pass for one that ended by itself.
const OLD_RECORDS: [(&str, &str, &str); 16] = [
    ("steps", "job_id, start, number", "start < ?1"),
    ("polled", "job_id, start, step", "start < ?1"),
    ("submissions", "uid, at, name, level", "at < max(?1, unixepoch() - 60 * 86400)"),
    ("acts", "id", "kind = 'hold' AND ended < ?1"),
    ("hangs", "job_id, start, since", "start < ?1"),
    ("labels", "job_id, start", "start < ?1"),
    ("opinions", "job_id, start, by_admin", "start < ?1"),
    ("acts", "id", "kind = 'decision' AND at < ?1 - 60 AND outcome NOT IN ('grace', 'acting')"),
    ("acts", "id", "kind IN ('intervention', 'written') AND at < ?1"),
    ("node_faults", "rowid", "at < max(?1, unixepoch() - 90 * 86400)"),
    ("coverage", "day, user, basis", "day < ?1 / 86400"),
    ("node_events", "node, start, state", "end < ?1"),
    ("acts", "id", "kind = 'node' AND ended < ?1"),
    ("node_downs", "at, node", "at < ?1"),
    ("node_health", "node", "at < ?1"),
    // A node's last change before the limit still says how it stood after it.
    (
        "node_concern",
        "node, at",
        "EXISTS (SELECT 1 FROM node_concern AS later
                 WHERE later.node = node_concern.node AND later.at > node_concern.at AND later.at < ?1)",
    ),
];

impl Store {
    /// Forgets the jobs that ended before a time, and the records of that period. It gives up early
    /// once `may_go_on` says no. Gives how many jobs they were.
    pub fn forget_before(&self, time: Timestamp, may_go_on: impl Fn() -> bool) -> Result<usize> {
        let forget = |rows, limit| self.forget(rows, limit, &may_go_on);
        let jobs = forget(OLD_JOBS, time)?;
        let query = "SELECT min(?1, coalesce(min(submit), ?1)) FROM jobs";
        let oldest = self.value(query, [time])?;
        OLD_RECORDS.into_iter().try_for_each(|table| forget(table, oldest).map(drop))?;
        Ok(jobs)
    }

    /// Forgets the power of steps that began before a time, and says how many they were.
    pub fn forget_power_before(&self, time: Timestamp) -> Result<usize> {
        self.forget(("power_series", "rowid", "start < ?1"), time, || true)
    }

    fn forget(
        &self,
        (table, key, is_old): (&str, &str, &str),
        limit: Timestamp,
        may_go_on: impl Fn() -> bool,
    ) -> Result<usize> {
        let mut delete = self.connection.prepare(&format!(
                "DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE {is_old} LIMIT {BATCH})"
            ))?;
        let mut rows = 0;
        while may_go_on() {
            let batch = delete.execute([limit])?;
            rows += batch;
            if batch < BATCH {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        Ok(rows)
    }

    /// Forgets all but so many of each policy's retired models, and as many of its discarded ones.
    /// `remove` is first given each that has a file.
    pub fn forget_models(&self, kept: usize, remove: impl Fn(&str) -> Result<()>) -> Result<()> {
        let (records, mut old) = (self.models()?, Vec::<&ModelRecord>::new());
        for policy in [Policy::Static, Policy::Dynamic, Policy::Logs] {
            for states in
                [&[ModelState::Retired][..], &[ModelState::Rejected, ModelState::RolledBack]]
            {
                let is_one = |it: &&ModelRecord| it.policy == policy && states.contains(&it.state);
                old.extend(records.iter().rev().filter(is_one).skip(kept));
            }
        }
        for ModelRecord { name, policy, .. } in old {
            if *policy == Policy::Dynamic {
                remove(name)?;
            }
            self.atomically(|| {
                let delete = |statement| self.connection.execute(statement, params![name]);
                delete("DELETE FROM static_models WHERE 'static-' || id = ?")?;
                delete(
                    "DELETE FROM facts WHERE name IN ('log_model ' || ?1, 'log_model_card ' || ?1)",
                )?;
                Ok(delete("DELETE FROM lineage WHERE name = ?")?)
            })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    fn column(store: &Store, query: &str) -> Vec<i64> {
        let mut select = store.connection.prepare(query).unwrap();
        select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    #[test]
    fn every_table_is_bounded() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        // Each is trimmed as it is written, has a row for each user or node, or goes with its act.
        let otherwise = "choices facts kept letters lineage log_lines nodes power_series predictions \
                         progress recordings sqlite_sequence static_models user_levels";
        let query = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name";
        let mut select = store.connection.prepare(query).unwrap();
        let tables = select.query_map([], |row| row.get::<_, String>(0)).unwrap().flatten();
        let left: Vec<_> =
            tables.filter(|it| it != "jobs" && OLD_RECORDS.iter().all(|old| old.0 != it)).collect();
        assert_eq!(left.join(" "), otherwise);
    }

    #[test]
    fn a_job_that_is_left_keeps_its_steps_and_the_record_that_scull_stopped_it() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        for (id, start, end) in [("1", 1000, 2000), ("2", 3000, 9000)] {
            let steps = vec![scull_cluster::Step { start, end, ..Default::default() }];
            let (id, submit, start) = (id.into(), start, Some(start));
            let job = scull_cluster::Job { id, submit, start, end, steps, ..Default::default() };
            store.put_job(&job).unwrap();
        }
        let rows = r#"
            INSERT INTO acts (kind, record) VALUES
                ('decision', '{"at": 1500, "verdict": "stop", "outcome": "done", "job": {"id": "1", "start": 1000}}'),
                ('decision', '{"at": 4000, "verdict": "stop", "outcome": "done", "job": {"id": "2", "start": 3000}}');
            INSERT INTO node_concern VALUES ('n1', 10, 0), ('n1', 20, 1), ('n1', 8000, 0);
            INSERT INTO node_events VALUES ('n1', 10, 'DOWN', 20, ''), ('n2', 30, 'DOWN', NULL, '')"#;
        store.connection.execute_batch(rows).unwrap();

        assert_eq!(store.forget_before(5000, || true).unwrap(), 1);
        assert_eq!(column(&store, "SELECT start FROM steps"), [3000]);
        assert_eq!(column(&store, "SELECT at FROM acts"), [4000]);
        assert_eq!(column(&store, "SELECT at FROM node_concern"), [20, 8000]);
        assert_eq!(column(&store, "SELECT start FROM node_events"), [30]);
        assert_eq!(store.history().unwrap(), []);
    }

    #[test]
    fn models_that_did_no_better_never_push_out_the_one_that_a_rollback_needs() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let states = [[ModelState::Active; 3], [ModelState::Rejected; 3]].concat();
        for (number, state) in states.into_iter().enumerate() {
            let record = ModelRecord {
                name: format!("m{number}"),
                policy: Policy::Dynamic,
                trained_at: 0,
                knows_until: 0,
                state,
                validated_auc: None,
                note: String::new(),
                drift: None,
            };
            store.put_model_record(&record).unwrap();
        }
        let removed = RefCell::new(String::new());
        let remove = |name: &str| {
            removed.borrow_mut().push_str(name);
            Ok(())
        };
        store.forget_models(1, remove).unwrap();
        let left: Vec<_> = store.models().unwrap().into_iter().map(|it| it.name).collect();
        assert_eq!((left.join(" "), removed.take()), ("m1 m2 m5".into(), "m0m4m3".into()));
    }
}
