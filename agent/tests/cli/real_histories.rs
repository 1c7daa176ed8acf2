//! The figures in docs/results/static.md hold on the public traces.

use scull_cluster::Level;

use crate::{Admin, public_data};

fn the_tree_holds_up_on(trace: &str) {
    let path = public_data(&format!("jobs/{trace}"));
    let admin = Admin::new();
    std::fs::copy(path, admin.0.path().join(trace)).unwrap();
    admin.text(&format!("import {trace}"));
    let replay = admin.json("replay static");
    assert!(replay["auc"].as_f64() >= Some(0.87), "{}", replay["auc"]);
    for level in Level::STOPPING {
        let hours = |name: &str| replay["levels"][level.name()][name].as_f64().unwrap();
        assert!(
            hours("denied_cpu_hours")
                <= 2.0 * level.budget().denied_per_saved * hours("saved_cpu_hours"),
            "{level}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_tree_holds_up_on_mira() {
    the_tree_holds_up_on("mira.sacct");
}

#[test]
#[ignore = "needs ../shared"]
fn the_tree_holds_up_on_theta() {
    the_tree_holds_up_on("theta.sacct");
}
