//! Exports that give all the tasks of an array one id, in `scull import` and `scull waste`.

use serde_json::{Value, json};

use crate::{Admin, power_of_two_nodes, public_data};

const HEADER: &str = "JobID|User|Submit|Start|End|NNodes|AllocCPUS|NodeList|State\n";
const START: i64 = 1_700_000_000;
/// The seconds, node and state of tasks that start together. The last row repeats the first.
const TASKS: [(i64, &str, &str); 6] = [
    (3600, "n1", "COMPLETED"),
    (3600, "n2", "COMPLETED"),
    (3600, "n2", "FAILED"),
    (3564, "n3", "COMPLETED"),
    (7236, "n1", "FAILED"),
    (3600, "n1", "COMPLETED"),
];

fn export(tasks: &[(i64, &str, &str)]) -> String {
    let row = |(seconds, node, state): &(i64, &str, &str)| {
        format!("7|ann|{START}|{START}|{}|1|1|{node}|{state}\n", START + seconds)
    };
    HEADER.to_owned() + &tasks.iter().map(row).collect::<String>()
}

/// The jobs, their CPU-hours, and those that failed.
fn figures(waste: &Value) -> [f64; 3] {
    [&waste["jobs"], &waste["cpu_hours"], &waste["states"]["FAILED"]["cpu_hours"]]
        .map(|figure| (figure.as_f64().unwrap() * 100.0).round() / 100.0)
}

#[test]
fn tasks_that_end_apart_are_jobs_of_their_own_and_a_row_given_twice_is_counted() {
    let admin = Admin::new();
    admin.write("jobs.txt", &export(&TASKS));
    let counts = |counts: Value| json!([counts["jobs"], counts["new_jobs"], counts["repeated"]]);
    assert_eq!(counts(admin.json("import jobs.txt")), json!([5, 5, 1]));
    assert_eq!(counts(admin.json("import jobs.txt jobs.txt")), json!([5, 0, 7]));
    for command in ["waste", "waste jobs.txt", "waste jobs.txt jobs.txt"] {
        let waste = admin.json(command);
        assert_eq!(figures(&waste), [5.0, 6.0, 3.01], "{command}");
        assert_eq!(waste["findings"], json!({}), "{command}");
    }
    let notes = String::from_utf8(admin.run("waste jobs.txt").stderr).unwrap();
    assert!(notes.contains("Left out 1 repeated row"), "{notes}");
}

#[test]
fn exports_that_overlap_or_lack_the_nodes_add_only_the_tasks_that_are_new() {
    let admin = Admin::new();
    admin.write("first.txt", &export(&TASKS[..1]));
    admin.write("longest.txt", &export(&TASKS[4..5]));
    admin.write("rest.txt", &export(&TASKS[1..]));
    admin.write("no-nodes.txt", &export(&TASKS).replace("NodeList", "Reservation"));
    let files = ["first.txt", "longest.txt", "rest.txt", "no-nodes.txt"];
    let new_jobs = files.map(|file| admin.json(&format!("import {file}"))["new_jobs"].take());
    assert_eq!(new_jobs, [1, 1, 3, 0]);

    let all_at_once = Admin::new();
    let paths = files.map(|file| admin.0.path().join(file).display().to_string());
    let paths = paths.into_iter().rev().collect::<Vec<_>>().join(" ");
    let counts = all_at_once.json(&format!("import {paths}"));
    assert_eq!([&counts["jobs"], &counts["new_jobs"]], [5, 5]);
    assert_eq!(figures(&admin.json(&format!("waste {paths}"))), [5.0, 6.0, 3.01]);
}

#[test]
fn a_lone_row_that_ends_a_moment_after_a_stored_job_corrects_it_and_is_counted() {
    let admin = Admin::new();
    admin.write("first.txt", &export(&[(3599, "n1", "CANCELLED")]));
    admin.write("second.txt", &export(&[(3600, "n1", "FAILED")]));
    admin.text("import first.txt");
    let counts = admin.json("import second.txt");
    assert_eq!([&counts["new_jobs"], &counts["corrections"]], [0, 1]);
    assert_eq!(figures(&admin.json("waste")), [1.0, 1.0, 1.0]);
}

#[test]
fn waste_counts_the_steps_whose_job_it_lacks() {
    let admin = Admin::new();
    let step = format!("8.0||{START}|{START}|{}|1|1|n1|FAILED\n", START + 60);
    admin.write("jobs.txt", &(export(&TASKS[..1]) + &step));
    let notes = String::from_utf8(admin.run("waste jobs.txt").stderr).unwrap();
    assert!(notes.contains("Left out 1 step: "), "{notes}");
}

#[test]
fn the_power_of_tasks_with_one_id_is_not_mixed_up() {
    let admin = Admin::new();
    admin.write("jobs.txt", &export(&TASKS[..2]));
    admin.text("import jobs.txt");
    admin.write("power.csv", &power_of_two_nodes(START));
    let complaint = admin.complaint("import-power power.csv", 1);
    assert!(complaint.contains("the power of 2 steps can't be told apart"), "{complaint}");
}

#[test]
#[ignore = "needs ../shared"]
fn the_odd_histories_have_their_right_readings_from_a_file_and_from_the_store() {
    for (name, expected) in
        [("tasks-with-one-id.csv", [3.0, 6.0, 3.0]), ("failed-together.txt", [2.0, 16.0, 16.0])]
    {
        let (admin, path) = (Admin::new(), public_data(&format!("odd/{name}")));
        admin.text(&format!("import {}", path.display()));
        for waste in [admin.json("waste"), admin.json(&format!("waste {}", path.display()))] {
            assert_eq!((figures(&waste), &waste["findings"]), (expected, &json!({})), "{name}");
        }
    }
}
