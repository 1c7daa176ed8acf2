//! The idle rule, alone and beside a network.

use crate::site::{LEVELS, Site, noisy, runs};

#[test]
fn the_configured_rule_stops_a_step_at_its_last_idle_minute() {
    let rows = [runs(&[(200.0, 60)]), runs(&[(200.0, 20), (50.0, 40)])];
    let site = |nodes| {
        Site::with_config(&format!(
            "dynamic.detectors = ['idle_rule']\n[dynamic.idle_rule]\nnodes = {nodes:?}\nticks = 10\nbelow_share = 0.6"
        ))
    };
    assert_eq!(site("any").score(&rows).stop_minute("cautious"), Some(29));
    assert!(site("all").score(&rows).is_never_stopped());
}

#[test]
fn each_level_may_have_its_own_time_and_check_warns_of_one_that_real_jobs_outlast() {
    let site = |ticks| {
        Site::with_config(&format!(
            "[dynamic]\ndetectors = ['idle_rule']\nthresholds.cautious = 0.5\nidle_rule = {{ below_watts = 51, ticks = {ticks} }}"
        ))
    };
    let stops = |site: &Site| {
        let scores = site.score(&[runs(&[(200.0, 20), (50.0, 1500)])]);
        LEVELS.map(|level| Some(scores.stop_minute(level)? - 19))
    };
    let promised = "{ cautious = 360, balanced = 180, aggressive = 120 }";
    assert_eq!(
        (stops(&site(promised)), site(promised).check("promises")),
        ([360, 180, 120].map(Some), String::new())
    );
    let short = site("{ balanced = 900, aggressive = 30 }");
    assert_eq!(stops(&short), [None, Some(900), Some(30)]);
    let warning = short.check("promises");
    assert!(
        warning.contains("allows at aggressive, so") && warning.contains(promised),
        "{warning}"
    );
    assert!(
        Site::with_config("dynamic.idle_rule.below_share = 0.6")
            .check("promises")
            .contains("a few cores")
    );
    assert_eq!(Site::with_config("[dynamic.idle_rule]").check("promises"), "");
}

#[test]
fn by_idle_power_it_needs_no_key_waits_longer_at_cautious_and_leaves_one_core_alone() {
    let site = Site::with_config("dynamic.detectors = ['idle_rule']");
    let rows = |watts| noisy(vec![runs(&[(200.0, 20), (watts, 2200)])], 1);
    let hung = site.score_with_idle(&rows(50.0), 50.5);
    assert_eq!(LEVELS.map(|level| Some(hung.stop_minute(level)? - 19)), [2160, 180, 120].map(Some));
    assert!(site.score_with_idle(&rows(59.4), 51.0).is_never_stopped());
    assert!(site.score(&rows(50.0)).is_never_stopped());
}

#[test]
fn beside_the_cnn_whichever_stops_a_step_first_counts_and_the_chances_are_the_cnns() {
    let rows = [runs(&[(200.0, 20), (50.0, 40)])];
    let both =
        Site::with_config("dynamic.idle_rule = { ticks = 10, below_watts = 60 }").score(&rows);
    assert_eq!(both.stop_minute("cautious"), Some(29));
    assert_eq!(both.p_failed(), Site::with_config("").score(&rows).p_failed());
}

#[test]
fn a_limit_that_makes_no_sense_is_refused() {
    for (key, reason) in [
        ("below_share = 60", "below_share is 60"),
        ("below_watts = -5", "below_watts is -5"),
        ("below_percent = 51", "below_percent is 51"),
    ] {
        let site = Site::with_config(&format!("[dynamic.idle_rule]\n{key}"));
        site.write("power.csv", "time,node,watts\n0,n1,200\n");
        site.assert_refuses("score power.csv", reason);
    }
}

#[test]
fn a_replay_has_the_sites_grace_period_and_rules_and_if_asked_its_brakes() {
    let saved = |config: &str, options: &str| {
        let site = Site::with_config(&format!(
            "dynamic.detectors = ['idle_rule']\ndynamic.idle_rule = {{ ticks = 30, below_share = 0.6 }}\n{config}"
        ));
        site.text("simulate --jobs 150");
        let replay = site.json(format!("replay dynamic --all {options}").trim());
        replay["levels"]["balanced"]["saved_cpu_hours"].as_f64().unwrap()
    };
    let (plain, no_stops) = (saved("", ""), "brakes.stops_per_hour = 0");
    assert!((1.0..plain).contains(&saved("stop.grace = '30m'", "")), "{plain}");
    assert_eq!([saved(no_stops, ""), saved(no_stops, "--brakes")], [plain, 0.0]);
    assert_eq!(saved("rule = [{ min_nodes = 1, exempt = true }]", ""), 0.0);
}
