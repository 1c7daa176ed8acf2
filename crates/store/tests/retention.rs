//! What an admin has given stays, and what the agent has gathered is bounded.

use rusqlite::Connection;
use scull_cluster::{Ending, Job, Polled, Step};
use scull_series::{Label, PackedSeries, StepPower};
use scull_store::{Match, Store};
use tempfile::TempDir;

const LIMIT: i64 = 1_000_000;

struct Site {
    folder: TempDir,
    store: Store,
}

impl Site {
    fn open(folder: TempDir) -> Site {
        Site { store: Store::open(folder.path()).unwrap(), folder }
    }

    fn database(&self) -> Connection {
        Connection::open(self.folder.path().join("scull.db")).unwrap()
    }

    /// Stores all that the agent would of a job that it stopped.
    fn gather(&self, id: &str) {
        self.store.put_job(&job(id)).unwrap();
        self.store.put_polled(id, &polled()).unwrap();
        self.store.put_step_power(id, &power(1)).unwrap();
        let stop = serde_json::json!(
            { "at": 1050, "verdict": "stop", "outcome": "done", "job": { "id": id, "start": 1000 } }
        );
        let insert = "INSERT INTO acts (kind, record) VALUES ('decision', ?)";
        self.database().execute(insert, [stop.to_string()]).unwrap();
    }

    fn forget_gathered(&self) -> usize {
        self.store.forget_gathered_power_before(LIMIT, || true).unwrap();
        self.store.forget_gathered_before(LIMIT, || true).unwrap()
    }

    /// The ids of the jobs that are left, and of those whose steps, polls, power, labels and acts are.
    fn left(&self) -> [String; 6] {
        let ids_in = |(table, id): (&str, &str)| {
            let query =
                format!("SELECT coalesce(group_concat({id}, ' ' ORDER BY {id}), '') FROM {table}");
            self.database().query_one(&query, [], |row| row.get(0)).unwrap()
        };
        let [steps, polls, power, labels] =
            ["steps", "polled", "power_series", "labels"].map(|table| (table, "job_id"));
        [("jobs", "id"), steps, polls, power, labels, ("acts", "job")].map(ids_in)
    }
}

fn job(id: &str) -> Job {
    let steps = vec![Step { start: 1000, end: 1100, ..Step::default() }];
    Job { id: id.into(), submit: 900, start: Some(1000), end: 1100, steps, ..Job::default() }
}

fn polled() -> Polled {
    Polled { step: "batch".into(), start: 1000, cpu_s: Some(1.0), gpu_percent: None }
}

fn power(byte: u8) -> StepPower {
    StepPower { step: Some(0), start: 1000, tick_s: 60, series: PackedSeries(vec![byte]) }
}

#[test]
fn only_a_retention_that_the_admin_has_set_deletes_what_they_gave() {
    let site = Site::open(tempfile::tempdir().unwrap());
    let store = &site.store;
    // The agent reads job 1 after its import, and job 2 before it.
    store.import_job(&job("1"), Match::IfEndIsClose).unwrap();
    store.import_polled("1", &polled()).unwrap();
    store.import_step_power("1", &power(2)).unwrap();
    ["1", "2", "3", "4", "5", "6"].into_iter().for_each(|id| site.gather(id));
    store.import_job(&job("2"), Match::IfEndIsClose).unwrap();
    // The admin imports the power of job 3, labels job 4, and imports a step of job 5 and of job 7.
    store.mark_power_imported(&job("3")).unwrap();
    store.put_label("4", 1000, &Label { ending: Ending::Failed, cause: String::new() }).unwrap();
    for id in ["5", "7"] {
        store.import_step(id, &job(id).steps[0]).unwrap();
    }

    assert_eq!(site.forget_gathered(), 1);
    assert_eq!(site.left(), ["1 2 3 4 5", "1 2 3 4 5 7", "1 2 3 4 5", "1 3 4", "4", "1 2 3 4 5"]);
    assert_eq!(store.step_power("1", 1000, 1100).unwrap(), [power(2)]);

    assert_eq!(store.forget_before(LIMIT, || true).unwrap(), 5);
    assert_eq!((site.left(), store.jobs_forgotten().unwrap()), ([""; 6].map(String::from), 6));
}

#[test]
fn an_old_imported_job_does_not_keep_the_agents_later_records() {
    let site = Site::open(tempfile::tempdir().unwrap());
    let oldest =
        Job { submit: -9000, start: Some(-9000), end: -8000, steps: Vec::new(), ..job("1") };
    site.store.import_job(&oldest, Match::IfEndIsClose).unwrap();
    // Slurm has come round to the same id.
    site.gather("1");
    site.database().execute("INSERT INTO node_downs VALUES (1000, 'n1')", []).unwrap();
    site.forget_gathered();
    assert_eq!(site.left(), ["1", "", "", "", "", ""]);
    assert_eq!(site.store.downs_since(0).unwrap(), []);
}

#[test]
fn the_jobs_and_power_of_an_older_store_count_as_imported_and_its_placeholders_go() {
    let folder = tempfile::tempdir().unwrap();
    let old = Connection::open(folder.path().join("scull.db")).unwrap();
    old.execute_batch(include_str!("../migrations/001-initial.sql")).unwrap();
    // Rows 2 and 3 are placeholders, and the second stood for the task 8_1. Job 4 is really root's.
    old.execute_batch(
        "PRAGMA user_version = 1;
         INSERT INTO jobs (id, user, name, end, requested_cpus, account, partition, submit, start,
                           elapsed_s, nodes, cpus, gpus, node_list, state)
         SELECT *, '', '', 900, 1000, 100, 1, 1, 0, 'n1', 'COMPLETED' FROM (VALUES
             ('1', 'ann', 'sim', 1100, 1), ('2', 'root', 'allocation', 1101, 0),
             ('3', 'root', 'allocation', 1102, NULL), ('8_1', 'bob', 'sim', 1102, NULL),
             ('4', 'root', 'allocation', 1103, NULL));
         INSERT INTO steps (job_id, start, number, name, end, nodes, node_list, state)
         VALUES ('1', 1000, 0, '', 1100, 1, 'n1', 'COMPLETED');
         INSERT INTO power_series VALUES ('1', 1000, 0, 60, x'00');",
    )
    .unwrap();
    let site = Site::open(folder);
    assert_eq!(site.forget_gathered(), 0);
    assert_eq!(site.left(), ["1 4 8_1", "1", "", "1", "", ""]);
}
