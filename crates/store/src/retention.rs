//! Forgetting what is old, so that the store levels off. SQLite uses the freed pages again.
//!
//! What an admin has given is kept apart from what the agent has gathered, and goes only where the
//! admin asks for that.

use anyhow::Result;
use rusqlite::params;
use scull_cluster::Timestamp;

use crate::{ModelRecord, ModelState, Policy, Store, sql::json_column};

/// A write holds up every other, so each takes only so many rows.
const BATCH: usize = 5000;
const FORGOTTEN_FACT: &str = "jobs_forgotten";

/// Some rows of a table, and the conditions in SQL on which one is forgotten. `?1` is the limit.
#[derive(Clone, Copy)]
struct Rows {
    table: &'static str,
    key: &'static str,
    is_old: &'static str,
    /// Whether the job that the row, named `record`, is about is still stored.
    has_job: &'static str,
    /// Whether it owes nothing to an admin.
    is_gathered: &'static str,
}

impl Rows {
    /// Rows that only the agent writes, and that no job needs.
    const fn gathered(table: &'static str, key: &'static str, is_old: &'static str) -> Rows {
        Rows { table, key, is_old, has_job: "false", is_gathered: "true" }
    }

    /// Rows with a `job_id` and a `start`, which stay for as long as that run does.
    const fn of_run(table: &'static str, key: &'static str, is_gathered: &'static str) -> Rows {
        let has_job = "EXISTS (SELECT 1 FROM jobs WHERE id = record.job_id
                               AND record.start BETWEEN jobs.start - 5 AND jobs.end)";
        Rows { table, key, is_old: "start < ?1", has_job, is_gathered }
    }

    /// Acts that stay for as long as their job does. Without them, a job that scull stopped would
    /// pass for one that ended by itself. At submit a job has no id, and goes by its owner and name.
    const fn acts_on_job(is_old: &'static str) -> Rows {
        let has_job = "(EXISTS (SELECT 1 FROM jobs
                           WHERE (id = record.job OR id BETWEEN record.job || '+0' AND record.job || '+:')
                             AND record.at BETWEEN submit - 60 AND end + 3600)
                       OR record.job IS NULL AND EXISTS (SELECT 1 FROM jobs
                           WHERE user = record.user AND name = record.record ->> 'name'
                             AND submit BETWEEN record.at - 60 AND record.at + 60))";
        Rows { table: "acts", key: "id", is_old, has_job, is_gathered: "true" }
    }
}

/// A label, or an imported step or power, would be of no use without its job.
const JOBS: Rows = Rows {
    is_gathered: "NOT is_imported
        AND NOT EXISTS (SELECT 1 FROM labels WHERE job_id = record.id AND labels.start = record.start)
        AND NOT EXISTS (SELECT 1 FROM steps WHERE job_id = record.id AND steps.is_imported
                        AND steps.start BETWEEN record.start AND record.end)
        AND NOT EXISTS (SELECT 1 FROM power_series AS power WHERE job_id = record.id AND power.is_imported
                        AND power.start BETWEEN record.start AND record.end)",
    ..Rows::gathered("jobs", "arrival", "end < ?1")
};

/// The network learns a label from the power of its job.
const POWER: Rows = Rows::of_run(
    "power_series",
    "rowid",
    "NOT is_imported AND NOT EXISTS (
         SELECT 1 FROM labels JOIN jobs ON id = job_id AND jobs.start = labels.start
         WHERE job_id = record.job_id AND record.start BETWEEN jobs.start AND jobs.end)",
);

const RECORDS: [Rows; 17] = [
    POWER,
    Rows::of_run("steps", "job_id, start, number", "NOT is_imported"),
    Rows::of_run("polled", "job_id, start, step", "NOT is_imported"),
    Rows::of_run("job_use", "rowid", "true"),
    Rows::of_run("hangs", "job_id, start, since", "true"),
    Rows::of_run("labels", "job_id, start", "false"),
    Rows::of_run("opinions", "job_id, start, by_admin", "NOT by_admin"),
    Rows::acts_on_job("kind = 'decision' AND at < ?1 - 60 AND outcome NOT IN ('grace', 'acting')"),
    Rows::acts_on_job("kind IN ('intervention', 'written', 'remark') AND at < ?1"),
    Rows::gathered("acts", "id", "kind IN ('dependents', 'hold', 'node') AND ended < ?1"),
    Rows::gathered("submissions", "uid, at, name, level", "at < max(?1, unixepoch() - 60 * 86400)"),
    Rows::gathered("node_faults", "rowid", "at < max(?1, unixepoch() - 90 * 86400)"),
    Rows::gathered("coverage", "day, user, basis", "day < ?1 / 86400"),
    Rows::gathered("node_events", "node, start, state", "end < ?1"),
    Rows::gathered("node_downs", "at, node", "at < ?1"),
    Rows::gathered("node_health", "node", "at < ?1"),
    // A node's last change before the limit still says how it stood after it.
    Rows::gathered(
        "node_concern",
        "node, at",
        "EXISTS (SELECT 1 FROM node_concern AS later
                 WHERE later.node = record.node AND later.at > record.at AND later.at < ?1)",
    ),
];

/// Which of the old rows go.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Everything,
    OnlyGathered,
}

impl Store {
    /// Forgets all the jobs that ended before a time, imported ones too, and the records of that
    /// period. It gives up early once `may_go_on` says no. Gives how many jobs they were.
    pub fn forget_before(&self, time: Timestamp, may_go_on: impl Fn() -> bool) -> Result<usize> {
        self.forget_period(time, Reach::Everything, may_go_on)
    }

    /// The same for what the agent has gathered by itself. What an admin has imported or labelled
    /// stays, with the records of those jobs.
    pub fn forget_gathered_before(
        &self,
        time: Timestamp,
        may_go_on: impl Fn() -> bool,
    ) -> Result<usize> {
        self.forget_period(time, Reach::OnlyGathered, may_go_on)
    }

    /// Forgets the power that the agent has gathered of steps that began before a time, though their
    /// jobs stay. Gives how many steps they were.
    pub fn forget_gathered_power_before(
        &self,
        time: Timestamp,
        may_go_on: impl Fn() -> bool,
    ) -> Result<usize> {
        self.forget(Rows { has_job: "false", ..POWER }, time, Reach::OnlyGathered, may_go_on)
    }

    /// How many jobs this store has forgotten, which tells a reader when some have gone.
    pub fn jobs_forgotten(&self) -> Result<usize> {
        Ok(self.json_fact(FORGOTTEN_FACT)?.unwrap_or(0))
    }

    fn forget_period(
        &self,
        time: Timestamp,
        reach: Reach,
        may_go_on: impl Fn() -> bool,
    ) -> Result<usize> {
        let jobs = self.forget(JOBS, time, reach, &may_go_on)?;
        if jobs > 0 {
            self.set_json_fact(FORGOTTEN_FACT, &(self.jobs_forgotten()? + jobs))?;
        }
        for rows in RECORDS {
            self.forget(rows, time, reach, &may_go_on)?;
        }
        Ok(jobs)
    }

    fn forget(
        &self,
        rows: Rows,
        limit: Timestamp,
        reach: Reach,
        may_go_on: impl Fn() -> bool,
    ) -> Result<usize> {
        let Rows { table, key, is_old, has_job, is_gathered } = rows;
        let is_reached = if reach == Reach::Everything { "true" } else { is_gathered };
        let mut delete = self.connection.prepare(&format!(
            "DELETE FROM {table} WHERE ({key}) IN (
                 SELECT {key} FROM {table} AS record
                 WHERE {is_old} AND {is_reached} AND NOT {has_job} LIMIT {BATCH})"
        ))?;
        let mut forgotten = 0;
        while may_go_on() {
            let batch = delete.execute([limit])?;
            forgotten += batch;
            if batch < BATCH {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        Ok(forgotten)
    }

    /// Of the models that `scull retrain` made, forgets all but so many of each policy's retired ones,
    /// and as many of its discarded ones. `remove` is first given each that has a file.
    pub fn forget_models(&self, kept: usize, remove: impl Fn(&str) -> Result<()>) -> Result<()> {
        let query = "SELECT record FROM lineage WHERE is_retrained ORDER BY id";
        let records: Vec<ModelRecord> = self.rows(query, [], |row| json_column(row, 0))?;
        let mut old = Vec::<&ModelRecord>::new();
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
        let otherwise = "choices facts kept letters lineage log_lines node_power nodes predictions \
                         progress recordings running sqlite_sequence static_models user_levels";
        let query = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name";
        let mut select = store.connection.prepare(query).unwrap();
        let tables = select.query_map([], |row| row.get::<_, String>(0)).unwrap().flatten();
        let left: Vec<_> = tables
            .filter(|table| table != "jobs" && RECORDS.iter().all(|rows| rows.table != table))
            .collect();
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
    fn models_that_did_no_better_push_out_neither_an_admins_nor_the_one_that_a_rollback_needs() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let states = [&[ModelState::Active; 4][..], &[ModelState::Rejected; 3]].concat();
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
            if number > 0 {
                store.mark_retrained(&record.name).unwrap();
            }
        }
        let removed = RefCell::new(String::new());
        let remove = |name: &str| {
            removed.borrow_mut().push_str(name);
            Ok(())
        };
        store.forget_models(1, remove).unwrap();
        let left: Vec<_> = store.models().unwrap().into_iter().map(|it| it.name).collect();
        assert_eq!((left.join(" "), removed.take()), ("m0 m2 m3 m6".into(), "m1m5m4".into()));
    }
}
