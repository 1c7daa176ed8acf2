//! A store that commit 1be9fba wrote still shows all that it showed then.
//!
//! That commit's binary made `released_1be9fba/scull.db` on the test cluster, from a made-up history
//! and simulated power. The files beside it are that binary's output. Never remake them.
//!
//! | Jobs | What happened |
//! |---|---|
//! | 901 to 940 | They ended in 2020 and were imported, the first two with a step and its power |
//! | 1 | A tree that was trained on those warned of it, and had refused a submission before |
//! | 2 | The idle rule stopped it. Its owner labelled that wrong, and the admin right |
//! | 3 | It hung, and its owner kept it |
//! | 4 | It was signalled to checkpoint |
//! | 5 | Three tasks of this array failed, and the rest were held |
//! | 9 | The probe found it stuck, and it was warned and stopped |
//!
//! Node n8 failed, and was put in quarantine.

use std::{fs, path::Path};

use scull_cluster::{Accounting, Ending, Level, Timestamp};
use scull_history_model::StaticModel;
use scull_store::{Policy, Store};
use serde_json::Value;

use crate::{
    Admin,
    released::{differences, remove_chances_of_rules},
};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/released_1be9fba");

fn admin_with_the_store() -> (Admin, Store) {
    let admin = Admin::new();
    let state = admin.0.path().join("state");
    fs::create_dir(&state).unwrap();
    fs::copy(Path::new(FOLDER).join("scull.db"), state.join("scull.db")).unwrap();
    (admin, Store::open(&state).unwrap())
}

#[test]
fn each_command_gives_all_that_it_gave() {
    let (admin, _store) = admin_with_the_store();
    let mut found = Vec::new();
    for (file, command) in [
        ("decisions", "decisions"),
        ("explain-idle", "explain 2"),
        ("explain-checkpointed", "explain 4"),
        ("explain-held", "explain 5"),
        ("explain-stuck", "explain 9"),
        ("explain-node", "explain n8"),
        ("jobs", "jobs"),
        ("models", "models"),
        ("report", "report"),
        ("waste", "waste --by user"),
        ("node-acts", "nodes acts --since 2000-01-01"),
        ("checkpoint-acts", "checkpoint acts --since 2000-01-01"),
    ] {
        let then = fs::read(Path::new(FOLDER).join(format!("{file}.json"))).unwrap();
        let mut then: Value = serde_json::from_slice(&then).unwrap();
        remove_chances_of_rules(&mut then);
        let mut now = admin.json(command);
        if file == "waste" {
            // Advice is no stored data, and the list of losses goes on past the five that it had.
            then.as_object_mut().unwrap().remove("advice");
            now["worst_jobs"].as_array_mut().unwrap().truncate(5);
        }
        found.extend(differences(command, &then, Some(&now)));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn its_model_and_its_owners_instructions_still_stand() {
    let (_admin, store) = admin_with_the_store();
    let (name, model) = store.load_active::<StaticModel>(Policy::Static).unwrap().unwrap();
    assert_eq!((name.as_str(), model.moments.len()), ("static-1", 2));
    let instructions = store.instructions(None, store.latest_end().unwrap()).unwrap();
    assert!(instructions.kept["bob"].contains("3"));
    assert!(instructions.was_called_wrong(scull_engine::Work {
        user: "alice",
        name: "idle",
        digest: Some("any")
    }));
    assert_eq!(instructions.levels["dave"], Level::Cautious);
}

#[test]
fn its_jobs_power_and_label_outlast_any_age_under_the_default_retention() {
    let (admin, store) = admin_with_the_store();
    let in_a_century: Timestamp = store.latest_end().unwrap() + 100 * 365 * 86_400;
    store.forget_gathered_power_before(in_a_century, || true).unwrap();
    assert_eq!(store.forget_gathered_before(in_a_century, || true).unwrap(), 0);
    assert_eq!(admin.json("jobs").as_array().unwrap().len(), 46, "all but the two that it stopped");

    let watched = store.watched_jobs(Accounting::default()).unwrap();
    let ending_of = |id: &str| watched.iter().find(|job| job.job.id == id).map(|job| job.ending);
    let endings = ["901", "902", "2"].map(ending_of);
    assert_eq!(endings, [Ending::Good, Ending::Failed, Ending::Failed].map(Some));
}
