//! `scull logs`, on small files and simulated logs.

use std::fs;

use serde_json::{Value, json};

use crate::Admin;

const DYING_DISK: &str = "\
    2026-03-01T10:00:00Z c0-0c0s1n2 kernel: ata1.00: exception Emask 0x0 SAct 0x4 SErr 0x0 action 0x6\n\
    2026-03-01T10:00:30Z c0-0c0s1n2 kernel: ata1.00: failed command: READ FPDMA QUEUED\n\
    2026-03-01T10:00:40Z c0-0c0s1n3 kernel: ata1: hard resetting link\n\
    2026-03-01T10:01:00Z c0-0c0s1n2 kernel: ata1: hard resetting link\n\
    2026-03-01T10:01:30Z c0-0c0s1n2 kernel: blk_update_request: I/O error, dev sda, sector 8\n\
    2026-03-01T10:02:00Z c0-0c0s1n2 kernel: Aborting journal on device sda1-8.\n";

fn admin_with_log(options: &str) -> Admin {
    let admin = Admin::new();
    admin.write("past.log", &admin.text(&format!("logs simulate {options}")));
    admin
}

/// Job 7 holds the dying node from 10:00:15 to 10:01:15.
fn import_cray_job(admin: &Admin) {
    admin.write("cray.toml", "logs.cabinets_in_a_row = 4");
    admin.write(
        "jobs.txt",
        "JobID|User|JobName|Submit|Start|End|Timelimit|NNodes|AllocCPUS|NodeList|State\n\
         7|ann|a|2026-03-01T10:00:00|2026-03-01T10:00:15|2026-03-01T10:01:15|1:00:00|1|1|nid00006|FAILED\n",
    );
    admin.text("import jobs.txt");
}

#[test]
fn bad_lines_are_counted_and_no_escape_code_reaches_the_terminal() {
    let admin = Admin::new();
    let good = "Mar  1 10:00:00 n1 app[7]: wrote 4 \x1b[Jfiles\nMar  1 10:00:01 n2 app[9]: wrote 12 \x1b[Jfiles\n";
    let bytes = [good.as_bytes(), b"\xff\xfe\n", &[b'x'; 20_000]].concat();
    fs::write(admin.0.path().join("messages"), bytes).unwrap();
    let mined = admin.json("logs templates messages");
    assert_eq!([&mined["lines"], &mined["overlong"], &mined["undecodable"]], [2, 1, 1]);
    assert_eq!(mined["templates"], json!([{"id": 0, "count": 2, "template": "wrote <*> [Jfiles"}]));
    let text = admin.text("logs templates messages");
    assert!(text.contains("wrote <*>") && !text.contains('\x1b'), "{text}");
}

#[test]
fn on_a_simulated_log_both_predictors_are_more_precise_than_the_list_and_pruning_buys_lead() {
    let admin = admin_with_log("--nodes 60 --days 42");
    let replay = admin.json("logs replay past.log");
    let figure = |score: &Value, name: &str| score[name].as_f64().unwrap();
    for predictor in ["doomsday", "elsa", "acting"] {
        let (score, list) = (&replay[predictor], &replay["known_bad"]);
        assert!(figure(score, "precision") > figure(list, "precision"), "{predictor}: {score}");
        // Some failures give no warning, so a recall near 1 would mean a look at the future.
        assert!((0.5..0.95).contains(&figure(score, "recall")), "{predictor}: {score}");
    }
    let (whole, pruned) = (&replay["pruned"][0], &replay["pruned"][3]);
    assert!(figure(pruned, "median_lead_s") > figure(whole, "median_lead_s"));
    assert!(figure(pruned, "precision") < figure(whole, "precision"));
    assert!(replay["simulated"] == true && replay["windows"] == 2);
    assert_eq!(replay["downs"]["mass_shutdowns"], 60);
    assert!(replay["downs"]["maintenance"].as_u64().unwrap() > 0);
}

#[test]
fn a_prediction_names_the_node_the_lead_the_chain_and_the_job() {
    let admin = admin_with_log("--nodes 30 --days 28");
    import_cray_job(&admin);
    admin.write("today.log", DYING_DISK);
    assert!(admin.complaint("logs predict today.log", 1).contains("run `scull logs learn`"));
    assert!(admin.text("logs learn past.log").starts_with("These logs are simulated"));

    let predicted = admin.json("--config cray.toml logs predict today.log");
    let predictions = predicted["predictions"].as_array().unwrap();
    assert!(predictions.iter().all(|it| it["node"] == "nid00006"), "{predicted}");
    let by_chain = predictions.iter().find(|it| it["method"] == "doomsday").unwrap();
    assert!((30..600).contains(&by_chain["lead_s"].as_i64().unwrap()), "{by_chain}");
    assert!(by_chain["chain"].as_array().unwrap().contains(&"<*> hard resetting link".into()));
    assert_eq!(by_chain["jobs"], json!(["7"]));
}

#[test]
fn a_jobs_lines_are_those_of_its_nodes_within_fifteen_seconds_of_its_run() {
    let admin = Admin::new();
    import_cray_job(&admin);
    admin.write("today.log", DYING_DISK);
    let lines = admin.json("--config cray.toml logs job 7 today.log");
    let seconds: Vec<_> =
        lines.as_array().unwrap().iter().map(|it| it["at"].as_i64().unwrap() % 3600).collect();
    assert_eq!(seconds, [0, 30, 60, 90]);
}

#[test]
fn acting_takes_a_model_of_the_sites_own_logs_a_replay_of_its_settings_and_the_switch() {
    let admin = admin_with_log("--nodes 30 --days 35");
    let simulated = fs::read_to_string(admin.0.path().join("past.log")).unwrap();
    admin.write("own.log", &simulated.replace("scull simulated this log", "a new day"));
    admin.write("on.toml", "logs.act = true");
    let after = |command: &str, config: &str| {
        admin.text(command);
        admin.json(&format!("{config}logs status"))["only_informs"].to_string()
    };
    let on = "--config on.toml ";
    assert!(after("logs replay past.log", on).contains("no model"));
    assert!(after("logs learn past.log", on).contains("learned from simulated logs"));
    assert!(after("logs learn own.log", on).contains("has not measured"));
    assert!(after("logs replay own.log", "").contains("logs.act is off"));
    assert_eq!(after("logs status", on), "null");
    assert!(after("logs learn own.log --prune 0.4", on).contains("has not measured"));
    assert!(admin.complaint("logs learn past.log", 1).contains("would replace the site's own"));
}

#[test]
fn a_line_from_a_wrong_clock_changes_nothing() {
    let admin = admin_with_log("--nodes 10 --days 35");
    admin.write(
        "strays.log",
        "1970-01-01T00:00:09Z n1 kernel: x\n2037-01-01T00:00:00Z n1 kernel: x\n",
    );
    assert_eq!(admin.json("logs replay past.log strays.log"), admin.json("logs replay past.log"));
}

#[test]
fn journald_json_teaches_the_same_as_syslog() {
    let admin = admin_with_log("--nodes 10 --days 14");
    admin.write("journal.json", &admin.text("logs simulate --nodes 10 --days 14 --json"));
    let learned = admin.json("logs learn past.log");
    assert!(!learned["chains"].as_array().unwrap().is_empty());
    assert_eq!(admin.json("logs learn journal.json"), learned);
}

#[test]
fn logs_and_settings_that_cant_serve_are_refused_with_the_cause() {
    let admin = Admin::new();
    admin.write("today.log", DYING_DISK);
    admin.write("prose.txt", "no time\nand no host\n");
    admin.write("open.toml", "logs.intake.listen = \"127.0.0.1:7451\"");
    admin.write("requeue.toml", "logs.requeue = true");
    for (line, cause) in [
        ("logs learn today.log", "with --terminal"),
        ("logs learn today.log --prune 2", "prune must be from 0 to 0.9"),
        ("logs replay today.log", "a shorter --train"),
        ("logs learn prose.txt", "prose.txt: no line of it is text in a layout"),
        ("logs templates today.log --layout bgl", "no line of it is text in a layout"),
        ("logs templates absent.log", "absent.log: No such file"),
        ("--config open.toml logs status", "allow must name the hosts"),
        ("--config requeue.toml logs status", "needs checkpoint.enabled"),
    ] {
        let complaint = admin.complaint(line, 1);
        assert!(complaint.contains(cause), "{line}: {complaint}");
    }
}

#[test]
fn a_log_model_is_listed_and_rolled_back_like_any_other_even_from_an_earlier_release() {
    let admin = admin_with_log("--nodes 10 --days 14");
    admin.text("logs learn past.log");
    // As format 3 holds it: in two facts, with no record.
    let path = |name| admin.0.path().join(name);
    fs::rename(path("state"), path("newer")).unwrap();
    fs::create_dir(path("state")).unwrap();
    let old = [
        include_str!("../../../crates/store/migrations/001-initial.sql"),
        include_str!("../../../crates/store/migrations/002-nodes.sql"),
        include_str!("../../../crates/store/migrations/003-logs.sql"),
        &format!("ATTACH '{}' AS newer;", path("newer/scull.db").display()),
        "INSERT INTO facts SELECT replace(name, ' logs-1', ''), value FROM newer.facts;
         PRAGMA user_version = 3;",
    ];
    rusqlite::Connection::open(path("state/scull.db"))
        .unwrap()
        .execute_batch(&old.concat())
        .unwrap();

    let first = admin.json("logs predict past.log");
    admin.text("logs learn past.log --prune 0.6");
    assert_ne!(admin.json("logs predict past.log"), first);
    let models = admin.json("models");
    assert_eq!([&models[0]["standing"], &models[1]["name"]], ["retired", "logs-2"]);
    assert_eq!(admin.text("rollback logs"), "logs-1 is in force again.\n");
    assert_eq!(admin.json("logs predict past.log"), first);
    assert!(!admin.text("logs status").contains("no model has been learned"));
    admin.text("rollback logs");
    assert!(admin.complaint("logs predict past.log", 1).contains("no model has been learned"));
}
