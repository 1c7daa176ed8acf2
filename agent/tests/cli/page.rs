//! `--html` in Chromium, and `--csv`.

use std::fs;

use scull_cluster::number;
use scull_engine::Decision;
use scull_store::Store;
use serde_json::{Value, json};

use crate::{Admin, browser::Browser};

const HOSTILE: &str = "=</script><img src=x onerror=alert(1)><!--";
const DAY: i64 = 86_400;
/// 2024-01-01.
const MONDAY: i64 = 1_704_067_200;

fn open(admin: &Admin, command: &str) -> Browser {
    admin.text(&format!("{command} --html page.html --csv stops.csv"));
    Browser::open(&admin.0.path().join("page.html"))
}

fn tiles(page: &Browser) -> Vec<String> {
    page.texts(".tile > .figure")
}

/// Each job holds 2 nodes, 10 CPUs and a GPU for 5 of its 8 hours at 500 W a node, and would have
/// been stopped after one. Only ann's fail.
fn site_with(stops: &[(&str, i64, &str)]) -> Admin {
    let admin = Admin::new();
    let mut jobs = "JobID|User|Account|Partition|JobName|Submit|Start|End|NNodes|AllocTRES|NodeList|ConsumedEnergyRaw|State\n".to_owned();
    let store = Store::open(&admin.0.path().join("state")).unwrap();
    for (id, &(user, day, outcome)) in (1..).zip(stops) {
        let (start, state) =
            (MONDAY + day * DAY, if user == "ann" { "FAILED" } else { "COMPLETED" });
        let (account, end) = (format!("of-{user}"), start + 5 * 3600);
        jobs += &format!(
            "{id}|{user}|{account}|batch|{HOSTILE}|{start}|{start}|{end}|2|cpu=10,gres/gpu=1|r{day}{user}[1-2]|18000000|{state}\n"
        );
        let decision: Decision = serde_json::from_value(json!({
            "at": start + 3600, "outcome_at": start + 3600, "moment": "tick", "step": null,
            "job": { "id": id.to_string(), "start": start }, "user": user, "name": HOSTILE,
            "account": account, "partition": "batch", "time_limit_s": 8 * 3600,
            "resources": { "nodes": 2, "cpus": 10, "gpus": 1, "billing": null },
            "level": "balanced", "model": "m", "p_failed": 0.9, "threshold": 0.8, "verdict": "stop",
            "scope": "job", "reason": HOSTILE, "inputs": [], "held": null, "called_off": null,
            "spare_chance": 0.5, "outcome": outcome,
        }))
        .unwrap();
        store.record(&decision).unwrap();
    }
    admin.write("jobs.txt", &jobs);
    admin.text("import jobs.txt");
    admin
}

#[test]
fn a_shadow_page_counts_in_each_measure_follows_each_filter_and_keeps_a_name_as_text() {
    let admin = site_with(&[("ann", 0, "shadow"), ("ann", 2, "shadow"), ("bob", 2, "shadow")]);
    admin.write(
        "rates.toml",
        "slurm.node_group_pattern = '^r\\d+'\n\
         [rates]\ncurrency = 'EUR'\nper_cpu_hour = 0.5\nper_gpu_hour = 2\nco2_kg_per_kwh = 0.25",
    );
    let page = open(&admin, "report --config rates.toml");
    assert_eq!(tiles(&page), ["80", "10", "50"]);
    assert!(page.text("#headline").starts_with("Shadow mode: no job was touched"));
    assert!(
        page.text("#sureness").contains("overrun its budget")
            && page.text("#sureness").contains("50 for 80, and 1 of 1")
    );
    assert_eq!(page.texts(".job-name"), [HOSTILE; 3]);
    assert!(page.text("#summary").starts_with("3 stops: 2 going to fail, 1 good."));
    assert_eq!(page.texts("#waste-by-account td"), ["of-ann", "100", "100%", "80"]);
    assert!(page.text("#earliness tbody tr:last-child").starts_with("1 to 3 hours3"));
    assert_eq!(page.texts("#racks .name"), ["r0", "r2"]);
    assert_eq!(page.texts("#curves tbody tr:first-child .figure"), ["≈ 80", "≈ 10", "≈ 50"]);

    for (measure, saved) in
        [("GPU-hours", "8"), ("kWh", "≈ 8"), ("kg CO₂", "≈ 2"), ("EUR", "56"), ("node-hours", "16")]
    {
        page.choose("measure", measure);
        assert_eq!(tiles(&page)[0], saved, "{measure}");
    }
    for (list, option, hours) in [
        ("from", "2024-01-02", ["8", "2", "10"]),
        ("partition", "batch", ["8", "2", "10"]),
        ("user", "bob", ["0", "2", "10"]),
        ("account", "of-ann", ["0", "0", "0"]),
    ] {
        page.choose(list, option);
        assert_eq!(tiles(&page), hours, "{list}");
    }
    page.assert_console_is_empty();

    let sheet = fs::read_to_string(admin.0.path().join("stops.csv")).unwrap();
    let rows: Vec<Vec<_>> = sheet.lines().map(|row| row.split(',').collect()).collect();
    let cell = |title| rows[1][rows[0].iter().position(|it| *it == title).unwrap()];
    let cells = ["name", "saved_cpu_hours_at_least", "saved_eur_at_most"].map(cell);
    assert_eq!((rows.len(), cells), (4, [&format!("'{HOSTILE}"), "40.0000", "28.0000"]));
}

#[test]
fn a_page_opens_with_where_the_hours_went_and_groups_show_their_stops() {
    let admin = site_with(&[("ann", 0, "shadow"), ("ann", 2, "shadow"), ("bob", 2, "shadow")]);
    for (command, tiles) in [("waste --by user", 0), ("report --by user", 3)] {
        let page = open(&admin, command);
        assert!(page.text("section").starts_with("Where the hours went"));
        assert!(
            page.text("#hours .lead").contains("150 CPU-hours. 67% of that was certainly wasted")
        );
        assert_eq!(
            (page.texts("#hours .key")[0].as_str(), page.texts(".tile").len()),
            ("No sign of waste: 33%", tiles)
        );
        page.assert_console_is_empty();
    }
    let saved =
        &admin.json("report --by user")["groups"][0]["stops"]["shadow"]["saved"]["at_least"];
    assert_eq!([&saved["cpu_hours"], &saved["gpu_hours"], &saved["kwh"]], [80.0, 8.0, 8.0]);
}

#[test]
fn the_flags_narrow_the_text_and_the_files_alike() {
    let admin = site_with(&[("ann", 0, "shadow"), ("ann", 2, "shadow"), ("bob", 2, "shadow")]);
    for (flags, stops) in
        [("--account of-ann", 2), ("--until 2024-01-02", 1), ("--partition gpu", 0)]
    {
        let report = admin.json(&format!("report --csv stops.csv {flags}"));
        let rows = fs::read_to_string(admin.0.path().join("stops.csv")).unwrap().lines().count();
        assert_eq!((&report["shadow"]["total"]["stops"], rows), (&stops.into(), stops + 1));
    }
    assert!(admin.complaint("report --since 1d --until 2d", 1).contains("later than --since"));
    assert!(admin.complaint("report --html no/page.html", 1).contains("can't write no/page.html"));
    for line in [
        "report --html state/scull.db",
        "replay static jobs.txt --csv ./jobs.txt",
        "report --html a --csv a",
    ] {
        assert!(admin.complaint(line, 1).contains("name another file"), "{line}");
    }
    assert!(admin.complaint("replay static --user ann", 2).contains("--html"));
}

#[test]
fn enforced_stops_show_as_bounds_until_the_spared_jobs_give_an_estimate() {
    let mut stops = vec![("ann", 0, "done"); 10];
    let page = open(&site_with(&stops), "report");
    assert_eq!(tiles(&page), ["0 to 700", "0 to 100", "0 to 800"]);

    stops.extend([("ann", 1, "spared"); 10]);
    let page = open(&site_with(&stops), "report");
    assert_eq!(tiles(&page)[0], "≈ 400");
    assert!(page.text("#saved").contains("95% interval"));
    let look = "getComputedStyle(document.querySelector('#saved .figure')).fontStyle";
    assert_eq!(page.evaluate(look), "italic");
    page.assert_console_is_empty();
}

fn assert_agrees_with(page: &Browser, replay: &Value) {
    for level in ["cautious", "balanced", "aggressive"] {
        page.choose("scenario", level);
        for (shown, figure) in tiles(page).iter().zip(["saved", "lost", "denied"]) {
            let hours = replay["levels"][level][format!("{figure}_cpu_hours")].as_f64().unwrap();
            let shown: f64 = shown.replace(',', "").parse().unwrap();
            assert!((shown - hours).abs() <= 0.5, "{level} {figure}: {shown} for {hours}");
        }
    }
    page.assert_console_is_empty();
}

#[test]
fn a_sacct_file_alone_gives_a_page_that_agrees_with_the_replay() {
    let admin = Admin::new();
    let by_size = |row: &str| match row.contains("FAILED") {
        true => row.replace("|1|32|", "|2|64|"),
        false => row.to_owned(),
    };
    admin.write(
        "jobs.txt",
        &crate::history(3000).lines().map(by_size).collect::<Vec<_>>().join("\n"),
    );
    let page = open(&admin, "replay static jobs.txt");
    let replay = admin.json("replay static jobs.txt");
    assert!(!admin.0.path().join("state").exists());
    assert_agrees_with(&page, &replay);
    let high = replay["levels"]["aggressive"]["intervals"][0][1].as_f64().unwrap();
    assert!(high > 0.0 && page.text("#saved").contains(&format!("to {}", number(high))));
    assert!(page.text("#notes").starts_with("Recommendation: worth enforcing"));
    assert!(page.text("#curves .mark-name").contains("aggressive"));
    assert!(page.text("#trees .leaf").contains("failed"));
    assert!(page.text("#measure option:disabled").contains("set rates.node_watts"));
}

#[test]
fn a_simulated_replay_says_so_at_every_heading_and_draws_each_stops_power() {
    let admin = Admin::new();
    admin.text("simulate --jobs 300");
    let page = open(&admin, "replay dynamic --all");
    assert_agrees_with(&page, &admin.json("replay dynamic --all"));
    let badges =
        "[...document.querySelectorAll('h2')].map(it => getComputedStyle(it, '::after').content)";
    assert_eq!(page.evaluate(badges), json!(vec!["\"simulated\""; 11]));
    let colours = "[...document.querySelectorAll('.stop')].map(it => it.querySelector('canvas'))
        .map(it => new Set(new Uint32Array(it.getContext('2d').getImageData(0, 0, it.width, it.height).data.buffer)).size > 2)";
    assert_eq!(page.evaluate(colours), json!(vec![true; 6]));
    assert!(fs::read_to_string(admin.0.path().join("stops.csv")).unwrap().contains(",simulated,"));
}
