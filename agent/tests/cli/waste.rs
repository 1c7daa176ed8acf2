//! `scull waste`, `report --by`, and holds in a replay.

use std::fs;

use scull_cluster::Run;
use scull_engine::Hang;
use scull_progress::State;
use scull_store::Store;
use serde_json::{Value, json};

use crate::{Admin, public_data};

/// In January, two jobs share n1 for two hours at 800 W, and one of them sleeps on after its step has
/// failed. In February a GPU job fails on a node of its own.
const JOBS: &str = "\
JobID|User|Account|Start|End|NNodes|AllocTRES|NodeList|ConsumedEnergyRaw|State
1|ann|=a|2026-01-05T10:00:00|2026-01-05T12:00:00|1|cpu=12|n1|5760000|COMPLETED
2|bob|b|2026-01-05T10:00:00|2026-01-05T12:00:00|1|cpu=4|n1|5760000|TIMEOUT
2.0|||2026-01-05T10:00:00|2026-01-05T10:30:00|1|cpu=4|n1||FAILED
3|bob|b|2026-02-05T10:00:00|2026-02-05T11:00:00|1|cpu=8,gres/gpu=2|g1|3600000|FAILED
";

fn admin() -> Admin {
    let admin = Admin::new();
    admin.write("jobs.txt", JOBS);
    admin.write("rates.toml", "[rates]\ncurrency = 'EUR'\nper_cpu_hour = 0.5\nper_gpu_hour = 2");
    admin
}

fn figures(row: &Value) -> Value {
    json!(
        ["cpu_hours", "gpu_hours", "money", "kwh"]
            .map(|key| (row[key].as_f64().unwrap() * 1e6).round() / 1e6)
    )
}

#[test]
fn every_hour_is_in_one_row_from_overlapping_files_and_the_store_alike() {
    let admin = admin();
    let waste = admin.json("waste jobs.txt jobs.txt --config rates.toml --by user");
    assert_eq!(figures(&waste), json!([40.0, 2.0, 24.0, 2.6]));
    let states = ["COMPLETED", "TIMEOUT", "FAILED"].map(|it| figures(&waste["states"][it]));
    assert_eq!(
        json!(states),
        json!([[24.0, 0.0, 12.0, 1.2], [8.0, 0.0, 4.0, 0.4], [8.0, 2.0, 8.0, 1.0]])
    );
    let parts = [
        &waste["findings"]["after_failed_step"],
        &waste["certainly_wasted"],
        &waste["perhaps_wasted"],
    ];
    assert_eq!(parts.map(|it| &it["cpu_hours"]), [6.0, 14.0, 2.0]);
    assert_eq!(
        [&waste["groups"][1]["name"], &figures(&waste["groups"][1])],
        [&json!("bob"), &json!([16.0, 2.0, 12.0, 1.4])]
    );

    admin.text("import jobs.txt");
    assert_eq!(admin.json("waste --config rates.toml --by user"), waste);
    assert_eq!(admin.json("report --config rates.toml --by user")["groups"], waste["groups"]);
}

#[test]
fn a_period_and_a_grouping_apply_to_the_text_and_the_csv() {
    let admin = admin();
    let months = admin.json("waste jobs.txt --by month")["groups"].take();
    assert_eq!([&months[0]["name"], &months[1]["name"]], ["2026-01", "2026-02"]);
    let text = admin.text("waste jobs.txt --by account --until 2026-02-01 --csv out.csv");
    assert!(text.contains("2 jobs used 32 CPU-hours. 19% of that was certainly wasted"), "{text}");
    let sheet = fs::read_to_string(admin.0.path().join("out.csv")).unwrap();
    let starts =
        ["account,jobs,cpu_hours,gpu_hours,money,kwh,", "'=a,1,24,0,,1.2,", "b,1,8,0,,0.4,"];
    assert!(
        sheet.lines().count() == 3
            && sheet.lines().zip(starts).all(|(row, start)| row.starts_with(start)),
        "{sheet}"
    );
    assert!(admin.text("waste jobs.txt --user nobody").starts_with("No finished job"));
}

#[test]
fn it_names_the_missing_columns_and_its_advice_is_config_that_loads() {
    let admin = admin();
    admin.write(
        "more.txt",
        &format!("{JOBS}4|cy|c|2026-02-06T10:00:00|2026-02-06T11:00:00|1|cpu=99|n9||NODE_FAIL\n"),
    );
    let text = admin.text("waste jobs.txt");
    assert!(
        text.contains("  TotalCPU: ")
            && text.contains("  sacct --allusers")
            && !text.contains("  NodeList: "),
        "{text}"
    );
    for file in ["jobs.txt", "more.txt"] {
        let advice = admin.json(&format!("waste {file}"))["advice"].take();
        assert_eq!(advice.as_array().unwrap().len(), 3);
        let lines = [0, 1, 2].map(|it| advice[it]["config"].as_str().unwrap());
        admin.write("advice.toml", &lines.join("\n"));
        let again = admin.text(&format!("waste {file} --config advice.toml"));
        assert!(!again.contains("[progress]"), "{again}");
    }
}

fn holding_on(trace: &str) -> (Value, String) {
    let (admin, path) = (Admin::new(), public_data(&format!("jobs/{trace}")));
    (
        admin.json(&format!("replay static {}", path.display())),
        admin.text(&format!("waste {}", path.display())),
    )
}

#[test]
#[ignore = "needs ../shared"]
fn holding_pays_on_mira_and_the_advice_says_that_it_does_not_on_theta() {
    let (replay, text) = holding_on("mira.sacct");
    let [saved, delayed] =
        ["saved_cpu_hours", "delayed_cpu_hours"].map(|it| replay["hold"][it].as_f64().unwrap());
    assert!(
        saved >= 0.07 * replay["failed_cpu_hours"].as_f64().unwrap() && delayed < 0.8 * saved,
        "{}",
        replay["hold"]
    );
    assert!(text.contains(". Hold jobs that keep failing: "), "{text}");
    let (replay, text) = holding_on("theta.sacct");
    assert!(replay["hold"]["pays"] == false && text.contains("doesn't pay here"), "{text}");
}

#[test]
fn a_timeout_is_among_the_largest_losses_and_advice_claims_only_what_its_stop_would_save() {
    let waste = admin().json("waste jobs.txt");
    let losses = waste["worst_jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|loss| json!([loss["state"], loss["wasted_hours"]]));
    assert_eq!(json!(losses.collect::<Vec<_>>()), json!([["FAILED", 8.0], ["TIMEOUT", 8.0]]));
    assert_eq!([&waste["months"][0]["cpu_hours"], &waste["months"][1]["cpu_hours"]], [32.0, 8.0]);
    // Of the 90 minutes after its failed step, an hour and the grace period would have passed.
    let saved = waste["advice"][0]["hours"].as_f64().unwrap();
    assert!(
        (saved - 4.0 * 25.0 / 60.0).abs() < 1e-9 && waste["advice"][1]["hours"].is_null(),
        "{}",
        waste["advice"]
    );
}

#[test]
fn what_a_missing_column_would_show_is_unknown_and_not_zero() {
    let admin = admin();
    admin.write(
        "bare.txt",
        "JobID|Start|End|NCPUS|State\n1|2026-01-05T10:00:00|2026-01-05T12:00:00|4|FAILED\n",
    );
    let waste = admin.json("waste bare.txt");
    let unknown = [
        &waste["gpu_hours"],
        &waste["states"]["FAILED"]["gpu_hours"],
        &waste["unused"]["cpu_hours"],
        &waste["hold"],
    ];
    assert_eq!((unknown, &waste["cpu_hours"]), ([&Value::Null; 4], &json!(8.0)));
}

#[test]
fn a_site_that_stops_hangs_late_is_advised_to_stop_them_sooner_and_a_bolder_one_is_not() {
    let admin = admin();
    admin.json("import jobs.txt");
    let start = admin
        .json("jobs")
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|job| job["start"].as_i64())
        .min()
        .unwrap();
    let hang = Hang {
        user: "bob".into(),
        state: State::Stuck,
        since: start + 3600,
        until: start + 7200,
        node: None,
        has_recovered: false,
        is_fault: true,
    };
    let store = Store::open(&admin.0.path().join("state")).unwrap();
    store.put_hang(&Run { id: "2".into(), start }, &hang, 60).unwrap();
    let first_advice = |level: &str| {
        admin.write("site.toml", &format!("progress.stop = true\nlevels.default = '{level}'"));
        admin.json("waste --config site.toml")["advice"][0].clone()
    };
    // Of its stuck hour on four cores, 15 minutes and the grace period would have passed.
    let advice = first_advice("cautious");
    assert_eq!(advice["title"], "Stop hung jobs sooner");
    assert!((advice["hours"].as_f64().unwrap() - 4.0 * 40.0 / 60.0).abs() < 1e-9, "{advice}");
    assert_ne!(first_advice("balanced")["title"], "Stop hung jobs sooner");
}
