//! Past power is matched to finished jobs, and replayed.

use serde_json::json;

use crate::site::{Site, noisy, runs, table};

/// 2026-01-01T00:00:00Z.
const START: usize = 1_767_225_600;
const RULE: &str = "dynamic.detectors = ['idle_rule']\n[dynamic.idle_rule]\nnodes = \"any\"\nticks = 10\nbelow_share = 0.6";

#[test]
fn a_timeout_with_an_idle_tail_is_found_in_a_table_and_counted_as_a_stall() {
    let site = Site::with_config(RULE);
    site.write(
        "jobs.sacct",
        "JobID|User|Submit|Start|End|State|NNodes|NCPUS|NodeList\n\
         1|ann|2026-01-01T00:00:00|2026-01-01T00:00:00|2026-01-01T01:40:00|TIMEOUT|2|60|n[1-2]\n\
         2|bob|2026-01-01T00:00:00|2026-01-01T00:00:00|2026-01-01T01:40:00|TIMEOUT|1|60|n3\n",
    );
    let busy = runs(&[(200.0, 100)]);
    site.write("power.csv", &table(START, &[busy.clone(), runs(&[(200.0, 20), (50.0, 80)]), busy]));
    site.assert_refuses("import-power power.csv", "first run `scull import`");
    site.text("import jobs.sacct");
    let short = [runs(&[(200.0, 20)])];
    for (power, reason) in [
        (table(0, &short), "no stored job ran in the period"),
        (table(START, &short).replace("n1", "bmc1"), "such as \"bmc1\""),
        (table(START, &short), "no job lies wholly within the readings"),
    ] {
        site.write("useless.csv", &power);
        site.assert_refuses("import-power useless.csv", reason);
    }
    assert_eq!(site.json("import-power power.csv")["steps"], 2);
    assert!(site.text("import-power power.csv").contains("newly kept: 0. Kept before: 2."));

    // With 60 CPUs, a minute costs one CPU-hour. Each stop comes after five minutes of grace.
    let replay = site.json("replay dynamic --all");
    assert_eq!(replay["stalled_cpu_hours"], 100.0);
    assert_eq!(replay["idle_tail_cpu_hours"], 80.0);
    assert_eq!(replay["idle_tail_jobs"], json!([{"job": "1", "user": "ann", "cpu_hours": 80.0}]));
    assert_eq!(replay["idle_tail_users"], json!([{"user": "ann", "jobs": 1, "cpu_hours": 80.0}]));
    assert!(site.text("replay dynamic --all").contains("ann"));
    assert_eq!(replay["levels"]["cautious"]["saved_cpu_hours"], 66.0);
    assert_eq!(replay["levels"]["cautious"]["denied_cpu_hours"], 0.0);
    assert_eq!(replay["stop_everything"]["lost_cpu_hours"], 7.0);
    assert_eq!(replay["stop_everything"]["denied_cpu_hours"], 100.0);
}

#[test]
fn an_archive_gives_jobs_and_power_but_not_those_that_shared_nodes_or_still_run() {
    let site = Site::with_config(RULE);
    for (id, state, shared) in
        [(1, "failed", "none"), (2, "failed", "multi_user"), (3, "running", "none")]
    {
        let meta = json!({
            "jobId": id, "user": "ann", "startTime": START, "duration": 3600, "numNodes": 1,
            "numHwthreads": 60, "jobState": state, "shared": shared, "resources": [{"hostname": "n1"}],
        });
        let series = json!([{"hostname": "n1", "data": runs(&[(200.0, 20), (50.0, 40)])}]);
        let data = json!({"node_power": {"node": {"timestep": 60, "series": series}}});
        site.write(&format!("archive/c/0/{id}/{START}/meta.json"), &meta.to_string());
        site.write(&format!("archive/c/0/{id}/{START}/data.json"), &data.to_string());
    }
    let imported = site.json("import-power archive");
    assert_eq!(["steps", "skipped", "with_shared_id"].map(|key| &imported[key]), [1, 2, 0]);
    assert_eq!(site.json("replay dynamic --all")["levels"]["balanced"]["saved_cpu_hours"], 26.0);
}

#[test]
fn idle_power_is_learned_between_jobs_and_serves_only_the_jobs_that_started_later() {
    let site = Site::with_config("dynamic.detectors = ['idle_rule']\ndynamic.idle_rule.ticks = 20");
    site.write(
        "jobs.sacct",
        "JobID|User|Submit|Start|End|State|NNodes|NCPUS|NodeList\n\
         1|ann|2026-01-01T00:00:00|2026-01-01T00:00:00|2026-01-01T01:00:00|TIMEOUT|1|16|n1\n\
         2|ann|2026-01-01T00:00:00|2026-01-01T02:00:00|2026-01-01T03:00:00|TIMEOUT|1|16|n1\n",
    );
    // No job names n2, so nobody knows when it was free.
    let row = runs(&[(300.0, 20), (80.0, 100), (300.0, 20), (80.0, 40)]);
    site.write("power.csv", &table(START, &noisy(vec![row; 2], 1)));
    site.text("import jobs.sacct");
    assert_eq!(site.json("import-power power.csv")["nodes_with_idle_power"], 1);
    let check: serde_json::Value = serde_json::from_str(&site.check("idle_power")).unwrap();
    assert!((check["nodes"]["n1"]["watts"].as_f64().unwrap() - 80.0).abs() < 1.0, "{check}");
    let replay = site.json("replay dynamic --all");
    assert_eq!(replay["levels"]["balanced"]["share_of_failed_jobs"], 0.5);
}

#[test]
fn a_source_with_no_past_is_no_failure_and_says_what_training_needs() {
    let site = Site::with_config("access.listen = '127.0.0.1:0'\npower.source = 'probe'");
    let said = site.text("import-power --days 90");
    assert!(said.contains("keeps no past") && said.contains("30 more failed jobs"), "{said}");
}
