//! A store that release 0.1.0 wrote still shows all that it showed then.
//!
//! That release's agent made `released/scull.db` on the test cluster, from simulated power, and was
//! killed in job 9's grace period. The files beside it are that release's output. Never remake them.

use std::{fs, path::Path};

use serde_json::Value;

use crate::Admin;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/released");

fn admin_with_the_store() -> Admin {
    let admin = Admin::new();
    let state = admin.0.path().join("state");
    fs::create_dir(&state).unwrap();
    fs::copy(Path::new(FOLDER).join("scull.db"), state.join("scull.db")).unwrap();
    admin
}

/// Where `now` differs from `then`, other than by new keys.
pub fn differences(place: &str, then: &Value, now: Option<&Value>) -> Vec<String> {
    match (then, now) {
        (Value::Object(then), Some(Value::Object(now))) => (then.iter())
            .flat_map(|(key, then)| differences(&format!("{place}.{key}"), then, now.get(key)))
            .collect(),
        (Value::Array(then), Some(Value::Array(now))) if then.len() == now.len() => (0..then.len())
            .flat_map(|at| differences(&format!("{place}[{at}]"), &then[at], now.get(at)))
            .collect(),
        (Value::Number(then), Some(Value::Number(now)))
            if (then.as_f64().unwrap() - now.as_f64().unwrap()).abs() < 1e-6 =>
        {
            Vec::new()
        }
        (_, Some(now)) if then == now => Vec::new(),
        (_, Some(now)) => vec![format!("{place} was {then}, and is {now}")],
        (_, None) => vec![format!("{place} is missing")],
    }
}

/// Earlier releases gave each decision of a rule a chance of 1 and a threshold of 1, where there is now null.
pub fn remove_chances_of_rules(output: &mut Value) {
    match output {
        Value::Object(keys) => {
            if keys.get("model").is_some_and(|model| model == "idle-rule" || model == "progress") {
                keys.extend(["p_failed", "threshold"].map(|key| (key.into(), Value::Null)));
            }
            keys.values_mut().for_each(remove_chances_of_rules);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_chances_of_rules),
        _ => {}
    }
}

#[test]
fn each_command_gives_all_that_it_gave() {
    let admin = admin_with_the_store();
    let mut found = Vec::new();
    for (file, command) in [
        ("decisions", "decisions"),
        ("explain-stopped", "explain 1"),
        ("explain-warned", "explain 2"),
        ("explain-kept", "explain 3"),
        ("explain-checkpointed", "explain 6"),
        ("explain-array", "explain 7"),
        ("explain-in-grace", "explain 9"),
        ("jobs", "jobs"),
        ("report", "report"),
        ("node-acts", "nodes acts --since 2000-01-01"),
        ("checkpoint-acts", "checkpoint acts --since 2000-01-01"),
    ] {
        let then = fs::read(Path::new(FOLDER).join(format!("{file}.json"))).unwrap();
        let mut then: Value = serde_json::from_slice(&then).unwrap();
        if let Some(keys) = then.as_object_mut() {
            // It depends on how long ago the last tick was.
            keys.remove("now");
        }
        remove_chances_of_rules(&mut then);
        found.extend(differences(command, &then, Some(&admin.json(command))));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn its_pause_lasts_until_a_resume() {
    let admin = admin_with_the_store();
    assert_eq!(admin.json("status")["paused"], true);
    admin.text("resume");
    assert_eq!(admin.json("status")["paused"], false);
}
