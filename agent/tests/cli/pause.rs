//! `scull pause` works whatever else goes on, and no command keeps the store from the others.

use std::{
    io::Write,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use rusqlite::Connection;
use scull_store::Store;

use crate::{Admin, history};

fn with_a_store() -> Admin {
    let admin = Admin::new();
    admin.write("jobs.txt", &history(3));
    admin.text("import jobs.txt");
    admin
}

fn database(admin: &Admin) -> Connection {
    Connection::open(admin.0.path().join("state/scull.db")).unwrap()
}

#[test]
fn pause_works_while_another_process_holds_the_write_lock_and_a_backup_keeps_it() {
    let admin = with_a_store();
    let writer = database(&admin);
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(admin.json("pause")["paused"], true);
    assert_eq!(admin.json("status")["paused"], true);
    admin.text("backup copy");
    admin.text("resume");
    assert_eq!(admin.json("status")["paused"], false);

    let copy = Store::open_existing(&admin.0.path().join("copy")).unwrap();
    assert!(copy.paused_since().unwrap().is_some());
    copy.resume().unwrap();
    assert_eq!(copy.paused_since().unwrap(), None);
    assert!(Admin::new().complaint("pause", 1).contains("holds no scull data"));
}

#[test]
fn pause_works_on_a_disk_with_no_free_block_or_inode() {
    let admin = with_a_store();
    let script = r#"set -e
        mkdir small; mount -t tmpfs -o size=2m,nr_inodes=32 tmpfs small; cp -r state small
        cat /dev/zero >small/filler || true
        for n in $(seq 32); do touch small/$n || break; done
        "$0" --state small/state pause >&2
        "$0" --state small/state status || true
        rm small/filler small/[0-9]*
        "$0" --state small/state status --json"#;
    let output = Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_scull")])
        .current_dir(admin.0.path())
        .output()
        .unwrap();
    let [said, complaints] =
        [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(complaints.matches("No space left").count(), 2, "{complaints}");
    assert!(complaints.contains("whose disk is full"), "{complaints}");
    assert!(said.contains(r#""paused":true"#), "{said}{complaints}");
}

#[test]
fn an_import_that_waits_for_its_input_holds_no_lock() {
    let admin = with_a_store();
    let mut import =
        admin.command("import -").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    // More than is read ahead.
    import.stdin.as_mut().unwrap().write_all(history(70_000).as_bytes()).unwrap();
    database(&admin).execute_batch("BEGIN IMMEDIATE; COMMIT").unwrap();
    assert!(import.wait().unwrap().success());
    let jobs: u32 =
        database(&admin).query_row("SELECT count(*) FROM jobs", [], |it| it.get(0)).unwrap();
    assert_eq!(jobs, 70_000);
}

#[test]
fn a_long_simulation_lets_other_writers_in() {
    let admin = Admin::new();
    let store = Store::open(&admin.0.path().join("state")).unwrap();
    let mut simulation = admin.command("simulate --jobs 100000").spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while !store.is_simulated().unwrap() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    let written = store.set_json_fact("other", &1);
    let was_running = simulation.try_wait().unwrap().is_none();
    simulation.kill().and_then(|()| simulation.wait()).unwrap();
    assert!(written.is_ok() && was_running && store.is_simulated().unwrap());
}

#[test]
fn first_imports_into_a_new_folder_all_succeed() {
    for _ in 0..5 {
        let admin = Admin::new();
        admin.write("jobs.txt", &history(3));
        std::thread::scope(|scope| {
            (0..6).for_each(|_| drop(scope.spawn(|| admin.text("import jobs.txt"))));
        });
        assert_eq!(admin.json("jobs").as_array().unwrap().len(), 3);
    }
}

#[test]
fn a_damaged_store_is_reported_without_sql() {
    let admin = with_a_store();
    database(&admin).execute_batch("ALTER TABLE facts RENAME value TO other").unwrap();
    assert!(!admin.complaint("import jobs.txt", 1).contains("SELECT"));
    database(&admin).execute_batch("PRAGMA user_version = 0").unwrap();
    let complaint = admin.complaint("jobs", 1);
    assert!(complaint.ends_with("format: table facts already exists\n"), "{complaint}");
}
