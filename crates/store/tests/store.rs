//! What the store keeps, and what it leaves out of the history.

use scull_cluster::{Accounting, Job, Outcome, State, Step};
use scull_engine::Decision;
use scull_store::{Opinion, Store};
use tempfile::TempDir;

fn store() -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    (folder, store)
}

fn job(id: &str, start: i64) -> Job {
    Job { id: id.into(), submit: start, start: Some(start), end: start + 100, ..Job::default() }
}

fn stop_of(id: &str, start: i64) -> Decision {
    let json = serde_json::json!({
        "at": start + 50, "moment": "tick", "job": { "id": id, "start": start }, "user": "alice", "name": "sim",
        "resources": { "nodes": 1, "cpus": 1, "gpus": 0 }, "level": "balanced", "model": "m", "p_failed": 0.9,
        "verdict": "stop", "scope": "job", "reason": "", "inputs": [], "outcome": "acting", "outcome_at": start + 50,
    });
    serde_json::from_value(json).unwrap()
}

#[test]
fn a_run_is_stored_once_with_its_own_steps_and_gains_what_it_lacked() {
    let (_folder, store) = store();
    let step = Step { start: 1010, end: 1020, ..Step::default() };
    store.put_step("7", &step).unwrap();
    let named = Job { name: "sim".into(), ..job("7", 0) };
    let were_new =
        [job("7", 0), job("7", 1000), named.clone()].map(|job| store.put_job(&job).unwrap());
    assert_eq!(were_new, [true, true, false]);
    assert_eq!(store.history().unwrap(), [named, Job { steps: vec![step], ..job("7", 1000) }]);
}

#[test]
fn only_the_runs_that_scull_stopped_are_left_out_of_the_history() {
    let (_folder, store) = store();
    for (id, start) in
        [("7", 0), ("7", 1000), ("8+0", 0), ("8+1", 1), ("9_1", 0), ("9_2", 0), ("12", 0)]
    {
        store.put_job(&job(id, start)).unwrap();
    }
    let [.., last] = ["7", "8+0", "9_2", "12"].map(|id| store.record(&stop_of(id, 0)).unwrap());
    store.amend(last, &Decision { outcome: Outcome::Withdrawn, ..stop_of("12", 0) }).unwrap();
    assert_eq!(store.history().unwrap(), [job("9_1", 0), job("12", 0), job("7", 1000)]);
}

#[test]
fn training_weights_a_spared_job_and_takes_an_admins_label_but_not_an_owners() {
    let (_folder, store) = store();
    ["1", "2", "3"].into_iter().for_each(|id| assert!(store.put_job(&job(id, 0)).unwrap()));
    store
        .record(&Decision { outcome: Outcome::Spared, spare_chance: Some(0.1), ..stop_of("1", 0) })
        .unwrap();
    for (id, by_admin) in [("2", false), ("3", true)] {
        let stop = stop_of(id, 0);
        store.record(&stop).unwrap();
        store
            .put_opinion(
                &stop,
                stop.job.as_ref().unwrap(),
                Opinion { by_admin, was_right: true },
                0,
            )
            .unwrap();
    }
    let expected =
        [Job { stands_for: 9, ..job("1", 0) }, Job { state: State::Failed, ..job("3", 0) }];
    assert_eq!(store.training_history(scull_store::StepUsage::Kept).unwrap(), expected);
}

#[test]
fn a_rerun_is_the_next_job_of_the_same_user_and_name_and_belongs_to_one_stop() {
    let (_folder, store) = store();
    for (id, user, start) in [("3", "alice", 10), ("4", "bob", 100), ("5", "alice", 200)] {
        store.put_job(&Job { user: user.into(), name: "sim".into(), ..job(id, start) }).unwrap();
    }
    let stop_outcomes =
        store.stop_outcomes(vec![stop_of("1", 0), stop_of("2", 0)], Accounting::default()).unwrap();
    let reruns: Vec<_> =
        stop_outcomes.into_iter().map(|entry| entry.rerun.map(|rerun| rerun.job.id)).collect();
    assert_eq!(reruns, [Some("5".into()), None]);
}

#[test]
fn work_that_fails_half_way_leaves_nothing() {
    let (_folder, store) = store();
    assert!(
        store
            .atomically::<()>(|| store.put_job(&job("7", 0)).and(Err(anyhow::anyhow!("cut short"))))
            .is_err()
    );
    assert_eq!(store.history().unwrap(), []);
}

#[test]
fn a_store_from_a_newer_scull_is_refused_and_left_as_it_is() {
    let (folder, _) = store();
    let database = rusqlite::Connection::open(folder.path().join("scull.db")).unwrap();
    database.pragma_update(None, "user_version", 999).unwrap();
    let error = Store::open(folder.path()).err().unwrap();
    assert!(format!("{error:#}").contains("a newer scull wrote it (format 999)"));
}

#[test]
fn a_store_of_the_first_format_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let old = rusqlite::Connection::open(folder.path().join("scull.db")).unwrap();
    old.execute_batch(include_str!("../migrations/001-initial.sql")).unwrap();
    old.execute_batch(
        r#"PRAGMA user_version = 1;
        INSERT INTO nodes VALUES ('n1', '{"group": "left", "hardware": null}');
        INSERT INTO facts VALUES ('paused_since', '7');"#,
    )
    .unwrap();
    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.inventory().unwrap()["n1"].group.as_deref(), Some("left"));
    assert_eq!((store.paused_since().unwrap(), store.open_acts().unwrap()), (Some(7), Vec::new()));
}

#[test]
fn a_later_row_corrects_a_run_but_an_earlier_ending_does_not() {
    let (_folder, store) = store();
    let first = Job { partition: "a,b".into(), state: State::Requeued, ..job("7", 0) };
    let last = Job { partition: "b".into(), end: 500, elapsed_s: 500, ..job("7", 0) };
    for row in [&first, &last, &Job { partition: "".into(), ..first.clone() }] {
        store.put_job(row).unwrap();
    }
    assert_eq!(store.history().unwrap(), [last]);
}

#[test]
fn a_long_write_that_nobody_waits_for_is_kept_whole_or_not_at_all() {
    let (_folder, store) = store();
    let slowly = |id| {
        store.put_job(&job(id, 0))?;
        anyhow::ensure!(id == "1", "cut short");
        std::thread::sleep(std::time::Duration::from_millis(1100));
        Ok(())
    };
    assert!(store.in_turns(["1", "2"], slowly).is_err());
    assert_eq!(store.history().unwrap(), []);
}
