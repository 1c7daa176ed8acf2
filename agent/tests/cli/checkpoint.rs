//! `scull checkpoint plan` and `scull checkpoint replay`.

use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::{Admin, public_data};

fn rounded(value: &Value) -> f64 {
    value.as_f64().unwrap().round()
}

#[test]
fn a_plan_from_flags_has_the_slides_intervals_beside_youngs_and_dalys() {
    let plan = Admin::new().json("checkpoint plan --mtbf 10h --cost 10m --restart 900 --shape 0.6");
    // The square roots of 600² + 2 × 600 × (900 + 36,000), and of 2 × 600 × 36,000.
    assert_eq!(
        ["optimal_s", "young_s", "daly_s"].map(|it| rounded(&plan[it])),
        [6681.0, 6573.0, 6179.0]
    );
    let lazy: Vec<_> = plan["lazy_s"].as_array().unwrap().iter().map(rounded).collect();
    assert!(lazy.is_sorted() && lazy[0] == 6681.0 && lazy[9] == rounded(&plan["lazy_cap_s"]));
    let writing = |method: &str| plan["expected"][method]["writing"].as_f64().unwrap();
    assert!(writing("lazy") < writing("optimal") && writing("optimal") < writing("daly"), "{plan}");
}

#[test]
fn the_law_of_a_record_is_scaled_to_the_jobs_share_of_the_nodes() {
    let admin = Admin::new();
    let row = |n: i64| format!("{},n{}\n", 1_700_000_000 + 7200 * n + 3000 * (n % 2), n % 10);
    admin.write("failures.csv", &format!("time,node\n{}", (0..=40).map(row).collect::<String>()));
    let mtbf = |more: &str| {
        rounded(&admin.json(&format!("checkpoint plan --failures failures.csv{more}"))["mtbf_s"])
    };
    assert_eq!(
        ["", " --nodes 100 --job-nodes 25", " --recall 0.5"].map(mtbf),
        [7200.0, 4.0 * 7200.0, 2.0 * 7200.0]
    );
}

#[test]
fn a_plan_that_makes_no_sense_is_refused_with_the_cause() {
    let admin = Admin::new();
    admin.write("one.csv", "time,node\n1700000000,n1\n");
    for (options, status, cause) in [
        ("--mtbf 0", 2, "at least 0.1s"),
        ("--mtbf NaN", 2, "from 0 to 1,000 years"),
        ("--mtbf 1h --cost 10M", 2, "M is months"),
        ("--mtbf 1h --shape 0", 2, "from 0.1 to 10"),
        ("--mtbf 1h --job-nodes 4", 1, "give it with --nodes"),
        ("--mtbf 1h --job-nodes 4 --nodes 2", 1, "the cluster has 2"),
        ("--failures one.csv", 1, "too few failures"),
    ] {
        let complaint = admin.complaint(&format!("checkpoint plan {options}"), status);
        assert!(complaint.contains(cause), "{options}: {complaint}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_replay_in_the_manual_holds_on_the_public_faults() {
    let faults = public_data("failures/infinitehbd.csv");
    let admin = Admin::new();
    symlink(faults, admin.0.path().join("data")).unwrap();
    let waste = |more: &str| {
        let replay = admin.json(&format!("checkpoint replay data --nodes 400 {more}"));
        ["optimal", "lazy", "lazy_uncapped", "young", "daly"].map(|method| {
            format!("{:.2}", 100.0 * replay["found"][method]["waste"].as_f64().unwrap())
        })
    };
    assert_eq!(waste("--cost 5m"), ["10.10", "10.79", "13.73", "10.06", "10.03"]);
}
