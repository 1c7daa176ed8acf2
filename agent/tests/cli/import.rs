//! `scull import` and `scull jobs`.

use std::{fs::File, io::Write, process::Stdio};

use scull_cluster::Job;
use scull_series::{PackedSeries, PowerSeries, StepPower};
use scull_store::Store;
use serde_json::json;

use crate::{Admin, history, power_of_two_nodes};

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
fn a_job_that_is_stored_as_roots_arrives_anew_once_its_owner_is_known() {
    let admin = Admin::new();
    let store = Store::open(&admin.0.path().join("state")).unwrap();
    let (submit, start, end) = (1_798_508_913, Some(1_798_508_915), 1_798_508_916);
    let roots = Job { id: "7".into(), user: "root".into(), submit, start, end, ..Job::default() };
    store.put_job(&roots).unwrap();
    let seen = store.last_arrival().unwrap();

    admin.write("final.txt", &format!("{HEADER}{FINAL_ROWS}"));
    admin.text("import final.txt");
    assert_eq!(owners(&admin), "7:alice 8_1:bob");
    let mut news = Vec::new();
    store.each_after(seen, |job| news.push(job.id.clone())).unwrap();
    assert_eq!(news, ["7", "8_1"]);
}

#[test]
fn imported_jobs_and_power_stay_though_the_agent_had_them_too() {
    let admin = Admin::new();
    let store = Store::open(&admin.0.path().join("state")).unwrap();
    let (start, end) = (1_700_000_000, 1_700_003_600);
    let on = |id: &str, node: &str| Job {
        id: id.into(),
        submit: start,
        start: Some(start),
        end,
        node_list: node.into(),
        ..Job::default()
    };
    let jobs = [on("1", "n1"), on("2", "n2"), on("3", "n3"), on("4", "n4")];
    jobs.iter().for_each(|job| assert!(store.put_job(job).unwrap()));
    let series = PackedSeries::new(&PowerSeries::from_rows([("n2".into(), vec![200.0; 5])]));
    store.put_step_power("2", &StepPower { step: None, start, tick_s: 60, series }).unwrap();

    admin.write("power.csv", &power_of_two_nodes(start));
    assert_eq!(admin.json("import-power power.csv")["steps"], 1);
    admin.write("jobs.txt", &format!("JobID|Start|End|AllocCPUS|State\n3|{start}|{end}|1|CD\n"));
    assert_eq!(admin.json("import jobs.txt")["new_jobs"], 0);

    store.forget_gathered_power_before(2 * end, || true).unwrap();
    assert_eq!(store.forget_gathered_before(2 * end, || true).unwrap(), 1);
    assert_eq!(owners(&admin), "1: 2: 3:");
    assert_eq!(jobs.map(|job| store.has_power(&job).unwrap()), [true, true, false, false]);
}

#[test]
fn it_warns_of_deleting_old_jobs_only_where_the_admin_has_set_a_retention() {
    let admin = Admin::new();
    admin.write("jobs.txt", &history(3));
    let warning = |config: &str| {
        admin.write("scull.toml", config);
        String::from_utf8(admin.run("import jobs.txt --config scull.toml").stderr).unwrap()
    };
    assert_eq!([warning(""), warning("retention.gathered = '90d'")], ["", ""]);
    assert!(warning("retention.history = '90d'").contains("it deletes 3 of these"));
    let both = warning("retention = { history = '90d', gathered = '91d' }");
    assert!(both.contains("retention.gathered is longer than retention.history"), "{both}");
}
