//! The estimate from spared jobs, on real job sizes. docs/results/static.md quotes what this prints.

use std::{collections::HashMap, fs};

use scull_engine::is_spared;
use scull_hours::{
    Tally,
    sparing::{Estimate, Trial, estimate},
};
use serde_json::Value;

use crate::{Admin, public_data};

const RUNS: u16 = 2000;

/// A stop at launch of a job whose ending is known.
fn trial(job: &Value) -> Trial<'_> {
    let hours = |key: &str| job["cpus"].as_f64().unwrap() * job[key].as_f64().unwrap() / 3600.0;
    let (ran, most) = (hours("elapsed_s"), hours("time_limit_s").max(hours("elapsed_s")));
    let outcome = match job["state"].as_str().unwrap() {
        "FAILED" => Tally { saved: ran, ..Tally::default() },
        "CANCELLED" => Tally::default(),
        _ => Tally { denied: ran, ..Tally::default() },
    };
    Trial {
        user: job["user"].as_str().unwrap(),
        chance: 0.1,
        most: [most, 0.0, most],
        outcome: Some(outcome),
    }
}

/// The runs come in tens that spare each job exactly once, so an unbiased estimate's errors cancel
/// and a bias can't hide in the noise of a few huge jobs.
fn check(name: &str, all: &[Trial<'_>], figures: &[usize]) {
    let (mut covered, mut errors, mut widths, mut truths) =
        ([0.0; 3], [0.0; 3], [0.0; 3], [0.0; 3]);
    for run in 0..RUNS {
        let (secret, turn) = (u128::from(run / 10).to_be_bytes(), f32::from(run % 10));
        let is_its_turn = |ticket: String| {
            is_spared(&secret, &ticket, (turn + 1.0) / 10.0)
                && !is_spared(&secret, &ticket, turn / 10.0)
        };
        let (mut seen, mut truth) = (all.to_vec(), Tally::default());
        for (_, stopped) in
            seen.iter_mut().enumerate().filter(|(number, _)| !is_its_turn(number.to_string()))
        {
            truth += stopped.outcome.take().unwrap();
        }
        let truth = [truth.saved, truth.lost, truth.denied];
        for (figure, Estimate { hours, low, high }) in
            estimate(&seen).unwrap().into_iter().enumerate()
        {
            covered[figure] += f64::from((low..=high.unwrap()).contains(&truth[figure]));
            errors[figure] += hours - truth[figure];
            widths[figure] += high.unwrap() - low;
            truths[figure] += truth[figure];
        }
    }
    for &figure in figures {
        let (bias, width) = (errors[figure] / truths[figure], widths[figure] / truths[figure]);
        let (what, coverage) =
            (["saved", "lost", "denied"][figure], covered[figure] / f64::from(RUNS));
        println!("{name}, {what}: bias {bias:.0e}, covers {coverage:.3}, width {width:.1}");
        assert!(bias.abs() < 1e-9 && coverage >= 0.93, "{name}, {what}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_estimate_is_unbiased_and_its_interval_covers_on_mira_and_theta() {
    for trace in ["mira", "theta"] {
        let file = fs::read_to_string(public_data(&format!("jobs/{trace}.sacct"))).unwrap();
        let admin = Admin::new();
        admin.write(trace, &file);
        admin.text(&format!("import {trace}"));
        let jobs = admin.json("jobs");
        let jobs = jobs.as_array().unwrap();
        let test_period = &jobs[jobs.len() * 4 / 5..];

        let failed: Vec<_> =
            test_period.iter().filter(|job| job["state"] == "FAILED").map(trial).collect();
        check(&format!("{trace}, every failure"), &failed, &[0]);
        let mut last_states = HashMap::new();
        let follows_failure = |job: &&Value| {
            last_states.insert(job["user"].to_string(), job["state"] == "FAILED") == Some(true)
        };
        check(
            &format!("{trace}, every job after a failure"),
            &test_period.iter().filter(follows_failure).map(trial).collect::<Vec<_>>(),
            &[0, 2],
        );
    }
}
