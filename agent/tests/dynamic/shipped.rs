//! The shipped model, on power like the test cluster's.

use crate::site::{LEVELS, Site, noisy, runs};

#[test]
fn it_says_that_it_was_trained_on_simulated_power() {
    let site = Site::new();
    assert_eq!(site.score(&[runs(&[(200.0, 5)])]).0["trained_on_simulated_power"], true);
    assert!(site.text("score power.csv").contains("shipped-3 (trained on simulated power)"));
}

#[test]
fn one_node_that_falls_beside_busy_ones_is_stopped_within_ten_minutes_and_its_score_stays_high() {
    let site = Site::new();
    for (nodes, launch, busy) in
        [2, 4, 16].into_iter().flat_map(|n| [(n, 0, 8), (n, 1, 8), (n, 1, 60)])
    {
        let hang = launch + busy;
        let node = |number| {
            runs(&[(50.0, launch), (200.0, busy), (if number == 0 { 50.0 } else { 200.0 }, 120)])
        };
        let scores = site.score(&noisy((0..nodes).map(node).collect(), hang as u32));
        let case = format!("1 of {nodes} at minute {hang}: {}", scores.0);
        let stop = scores.stop_minute("aggressive");
        assert!(stop.is_some_and(|minute| (hang..=hang + 10).contains(&minute)), "{case}");
        assert!(scores.stop_minute("cautious").is_some(), "{case}");
        let threshold = scores.0["thresholds"]["aggressive"].as_f64();
        assert!(scores.p_failed()[hang + 12..].iter().all(|&p| p >= threshold), "{case}");
    }
}

#[test]
fn a_lone_node_may_pause_for_an_hour_or_work_on_one_core_but_not_sleep_for_good() {
    let site = Site::new();
    let after_work = |watts, minutes| site.score(&[runs(&[(200.0, 60), (watts, minutes)])]);
    assert!(after_work(50.0, 55).is_never_stopped());
    assert!(after_work(50.0 + 150.0 / 16.0, 900).is_never_stopped());
    let asleep = after_work(50.0, 720);
    let [cautious, balanced, aggressive] =
        LEVELS.map(|level| asleep.stop_minute(level).unwrap() - 60);
    assert!(aggressive < 120 && 120 < balanced && balanced < cautious, "{}", asleep.0);
}

/// As a BMC gives them: in steps of 4 W, and each held for three minutes.
fn as_a_bmc(rows: Vec<Vec<f32>>) -> Vec<Vec<f32>> {
    let held = |row: Vec<f32>| {
        row.iter().step_by(3).flat_map(|watts| [(watts / 4.0).round() * 4.0; 3]).collect()
    };
    rows.into_iter().map(held).collect()
}

#[test]
fn with_idle_power_known_to_2_percent_a_lone_hang_is_stopped_in_time_and_one_core_never() {
    let site = Site::new();
    for (idle, full) in [(50.0, 200.0), (130.0, 420.0)] {
        for (error, is_bmc) in [(0.98, false), (1.02, false), (0.98, true), (1.02, true)] {
            let after_work = |watts| {
                let rows = noisy(vec![runs(&[(full, 90), (watts, 720)])], 7);
                site.score_with_idle(&if is_bmc { as_a_bmc(rows) } else { rows }, idle * error)
            };
            let (hung, case) = (after_work(idle), format!("{idle} W × {error}, BMC {is_bmc}"));
            for (level, minutes) in [("balanced", 90..=180), ("aggressive", 45..=120)] {
                let delay = hung.stop_minute(level).map(|minute| minute - 90);
                assert!(
                    delay.is_some_and(|it| minutes.contains(&it)),
                    "{case}, {level}: {delay:?}"
                );
            }
            // Too many real jobs go on after such a rest.
            assert_eq!(hung.stop_minute("cautious"), None, "{case}");
            assert!(after_work(idle + (full - idle) / 16.0).is_never_stopped(), "{case}");
        }
    }
}

#[test]
fn an_idle_power_that_is_plainly_wrong_stops_no_work_and_one_that_is_no_number_is_refused() {
    let (site, rows) = (Site::new(), noisy(vec![runs(&[(200.0, 90), (90.0, 720)])], 7));
    for idle_watts in [5.0, 150.0, 200.0, 900.0] {
        assert!(site.score_with_idle(&rows, idle_watts).is_never_stopped(), "{idle_watts}");
    }
    for watts in ["0", "nan", "50W"] {
        let refusal = site.output(&format!("score power.csv --idle-watts {watts}")).stderr;
        assert!(String::from_utf8_lossy(&refusal).contains("a number of watts above 0"), "{watts}");
    }
}

#[test]
fn healthy_look_alikes_are_never_stopped() {
    let (site, busy) = (Site::new(), runs(&[(200.0, 600)]));
    for (name, rows) in [
        ("one steady node", vec![busy.clone()]),
        ("four steady nodes", vec![busy.clone(); 4]),
        ("an idle master", vec![runs(&[(50.0, 600)]), busy.clone(), busy.clone()]),
        ("a slow start", vec![runs(&[(50.0, 25), (200.0, 300)]); 4]),
        ("checkpoints", vec![runs(&[(200.0, 56), (70.0, 4)]).repeat(10); 4]),
        ("a lighter phase", vec![runs(&[(200.0, 60), (130.0, 500)]); 4]),
        ("a burst", vec![runs(&[(200.0, 90), (500.0, 10), (200.0, 500)])]),
        ("a busier start", vec![runs(&[(360.0, 10), (200.0, 590)]), busy.clone(), busy.clone()]),
        ("mixed hardware", vec![busy.clone(), runs(&[(90.0, 600)])]),
    ] {
        assert!(site.score(&noisy(rows, 1)).is_never_stopped(), "{name}");
    }
}

#[test]
fn a_step_with_a_silent_sensor_is_not_scored() {
    let scores = Site::new().score(&[runs(&[(200.0, 60)]), runs(&[(200.0, 20), (0.0, 40)])]);
    let scored = |minute: &usize| scores.p_failed()[*minute].is_some();
    assert_eq!((0..60).filter(scored).collect::<Vec<_>>(), (2..24).collect::<Vec<_>>());
    assert!(scores.is_never_stopped());
}

#[test]
fn a_hang_is_caught_from_a_sample_every_three_minutes() {
    let every_third = |mut row: Vec<f32>| {
        (0..row.len()).filter(|minute| minute % 3 > 0).for_each(|minute| row[minute] = f32::NAN);
        row
    };
    let (busy, hung) = (runs(&[(200.0, 200)]), runs(&[(200.0, 90), (50.0, 110)]));
    let rows = noisy([busy.clone(), busy.clone(), busy, hung].map(every_third).into(), 1);
    let stop = Site::new().score(&rows).stop_minute("aggressive");
    assert!(stop.is_some_and(|minute| (90..135).contains(&minute)), "{stop:?}");
}

#[test]
fn a_hang_is_stopped_in_power_that_is_exactly_constant() {
    let (site, busy) = (Site::new(), runs(&[(200.0, 120)]));
    let hung = runs(&[(200.0, 60), (50.0, 60)]);
    assert!(site.score(&[busy.clone(), busy.clone()]).is_never_stopped());
    for rows in [vec![busy, hung.clone()], vec![hung; 4]] {
        let stop = site.score(&rows).stop_minute("aggressive");
        assert!(stop.is_some_and(|minute| (60..90).contains(&minute)), "{stop:?}");
    }
}
