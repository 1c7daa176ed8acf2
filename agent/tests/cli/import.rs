//! `scull import` and `scull jobs`.

use std::{fs::File, io::Write, process::Stdio};

use scull_cluster::Job;
use scull_store::Store;
use serde_json::json;

use crate::{Admin, history};

const SAMPLE: &str = include_str!("../../../crates/slurm/tests/import/sample.sacct");

#[test]
fn importing_twice_changes_nothing() {
    let admin = Admin::new();
    let file = admin.write("jobs.txt", SAMPLE);
    let counts = admin.json("import jobs.txt");
    assert_eq!([&counts["jobs"], &counts["steps"], &counts["skipped"]], [6, 1, 2]);
    let jobs = admin.json("jobs");
    for (key, value) in json!({ "id": "8_2", "user": "bob", "state": "OUT_OF_MEMORY", "time_limit_s": null, "elapsed_s": 93_600, "nodes": 1024 }).as_object().unwrap() {
        assert_eq!(jobs[1].get(key), Some(value));
    }
    let again = admin.command("import -").stdin(File::open(file).unwrap()).output().unwrap();
    assert!(
        String::from_utf8_lossy(&again.stdout)
            .starts_with("Read 6 finished jobs (0 new) and 1 srun step (0 new).")
    );
    assert_eq!(admin.json("jobs"), jobs);
}

#[test]
fn the_same_file_in_another_time_zone_is_refused_and_not_stored_twice() {
    let admin = Admin::new();
    admin.write("jobs.txt", SAMPLE);
    admin.text("import jobs.txt --timezone -05:00");
    assert_eq!(admin.json("jobs")[0]["start"], 1_773_479_100 + 5 * 3600);
    assert!(admin.complaint("import jobs.txt", 1).contains("5 h later"));
    assert_eq!(admin.json("jobs").as_array().unwrap().len(), 6);
}

#[test]
fn an_import_that_is_killed_or_meets_an_unreadable_file_leaves_the_store_as_it_was() {
    let admin = Admin::new();
    admin.write("jobs.txt", SAMPLE);
    admin.write("more.txt", &history(10));
    admin.text("import jobs.txt");
    let before = admin.json("jobs");
    assert!(
        admin
            .complaint("import more.txt absent.txt", 1)
            .contains("nothing was imported: absent.txt")
    );

    let mut import = admin.command("import -").stdin(Stdio::piped()).spawn().unwrap();
    // More than is read ahead, so rows have been taken by the time that the pipe takes the last.
    import.stdin.as_mut().unwrap().write_all(history(70_000).as_bytes()).unwrap();
    import.kill().unwrap();
    import.wait().unwrap();
    assert_eq!(admin.json("jobs"), before);
}

#[test]
fn a_name_full_of_escape_codes_stays_text() {
    let admin = Admin::new();
    admin.write("jobs.txt", &SAMPLE.replace("mesh", "\x1b[2Jmesh"));
    admin.text("import jobs.txt");
    assert!(admin.text("jobs").contains("\\u{1b}[2Jmesh"));
    assert_eq!(admin.json("jobs")[0]["name"], "\x1b[2Jmesh");
}

const HEADER: &str =
    "JobID|User|Partition|Submit|Start|End|Timelimit|State|AllocCPUS|ReqCPUS|JobName\n";
/// Jobs 7 and 8_1 as sacct shows them just after they end, and a real job of root's.
const FIRST_ROWS: &str = "7|root||1798508913|1798508915|1798508916||COMPLETED|1|0|allocation
9|root||1798508913|1798508915|1798508917||COMPLETED|1|0|allocation
10|root|main|1798508913|1798508915|1798508917|UNLIMITED|COMPLETED|1|1|allocation
";
const FINAL_ROWS: &str = "7|alice|main|1798508913|1798508915|1798508916|05:00|COMPLETED|1|1|wrap
8_1|bob|main|1798508913|1798508915|1798508917|05:00|COMPLETED|1|1|wrap
";

fn owners(admin: &Admin) -> String {
    let jobs = admin.json("jobs");
    let owner = |job: &serde_json::Value| format!("{}:{}", job["id"], job["user"]).replace('"', "");
    let mut owners: Vec<_> = jobs.as_array().unwrap().iter().map(owner).collect();
    owners.sort();
    owners.join(" ")
}

#[test]
fn saccts_placeholder_rows_are_not_stored() {
    let without_requested_cpus = |text: &str| text.replace("ReqCPUS", "Priority");
    for header in [HEADER.to_owned(), without_requested_cpus(HEADER)] {
        let admin = Admin::new();
        admin.write("first.txt", &format!("{header}{FIRST_ROWS}"));
        admin.write("final.txt", &format!("{header}{FINAL_ROWS}"));
        assert_eq!(admin.json("import first.txt")["unfinished"], 2);
        assert_eq!(owners(&admin), "10:root");
        admin.text("import final.txt");
        assert_eq!(owners(&admin), "10:root 7:alice 8_1:bob");
    }
}

#[test]
fn an_import_repairs_a_store_that_holds_placeholders() {
    for requested_cpus in [Some(0), None] {
        let admin = Admin::new();
        let store = Store::open(&admin.0.path().join("state")).unwrap();
        let stored = |id: &str, name: &str, end| Job {
            id: id.into(),
            user: "root".into(),
            name: name.into(),
            submit: 1_798_508_913,
            start: Some(1_798_508_915),
            end,
            requested_cpus,
            ..Job::default()
        };
        // The released agent corrected a name, but never a user.
        store.put_job(&stored("7", "wrap", 1_798_508_916)).unwrap();
        store.put_job(&stored("9", "allocation", 1_798_508_917)).unwrap();
        let real = Job { requested_cpus: None, ..stored("10", "allocation", 1_798_508_999) };
        store.put_job(&real).unwrap();
        let seen = store.last_arrival().unwrap();

        admin.write("final.txt", &format!("{HEADER}{FINAL_ROWS}"));
        admin.text("import final.txt");
        assert_eq!(owners(&admin), "10:root 7:alice 8_1:bob");
        let mut news = Vec::new();
        store.each_after(seen, |job| news.push((job.id.clone(), job.requested_cpus))).unwrap();
        assert_eq!(news, [("7".into(), Some(1)), ("8_1".into(), Some(1))]);
    }
}
