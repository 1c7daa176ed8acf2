//! What is done when a node is predicted to fail, or has failed.

use scull_checkpoint::Kind;
use scull_cluster::{NodeState, Outcome};
use scull_engine::{PredictionRule, Settings};
use scull_nodes::Failure;

use crate::site::{Event, MINUTE, Site, settings};

/// With every act on nodes turned on, and room for two nodes to be withheld.
pub fn acting_on_nodes(mut settings: Settings) -> Settings {
    settings.checkpoint.enabled = true;
    settings.predictions =
        PredictionRule { drains: true, drain_for: 10 * MINUTE, requeues: true, many_nodes: 4 };
    (settings.nodes.quarantine.enabled, settings.nodes.quarantine.duration) = (true, 20 * MINUTE);
    settings.nodes.brakes.share = 0.25;
    settings
}

/// A site with two jobs that checkpoint, on n0 and n1, which have each run for three minutes.
fn site() -> Site {
    let mut site = Site::new(acting_on_nodes(settings()), true);
    site.settings.rules.exempt_idle_by_design = true;
    for id in ["0", "1"] {
        site.start(id, ("ann", "solve"), "scull=balanced scull-checkpoint=USR2", 1);
    }
    site.now.time += 180;
    site
}

fn note_on_requeue(site: &Site, place: usize) -> String {
    site.interventions(Kind::Requeue)[place].1.note.clone().unwrap_or_default()
}

#[test]
fn a_job_saves_and_is_requeued_and_a_node_that_does_not_fail_is_back_in_service() {
    let mut site = site();
    site.predict("n0");
    assert_eq!(
        (&site.jobs[0].signals[..], site.nodes["n0"]),
        (&["USR2"][..], NodeState::DrainedByScull)
    );
    site.ticks(2);
    assert_eq!([site.jobs[0].ending, site.jobs[1].ending], [Some("requeued"), None]);
    site.ticks(8);
    assert!(!site.withholds_nodes());
}

#[test]
fn what_forbids_a_stop_forbids_a_requeue_off_a_failing_node() {
    let cases: [(Event, &str); 7] = [
        (|site| site.jobs[0].now.components[0].comment += " scull=notify", "its level is notify"),
        (|site| site.keep(0, false), "kept"),
        (|site| site.call_wrong(0), "wrong"),
        (|site| site.instructions.is_paused = true, "paused"),
        (|site| site.jobs[0].make_head_job(), "exempt"),
        (|site| site.jobs[0].record = None, "can't be read"),
        (|site| site.jobs[0].now.components[0].has_deadline = true, "deadline"),
    ];
    for (event, why) in cases {
        let mut site = site();
        site.predict("n0");
        event(&mut site);
        site.ticks(2);
        assert!(site.jobs[0].ending.is_none() && note_on_requeue(&site, 0).contains(why), "{why}");
    }
}

#[test]
fn a_requeue_counts_towards_the_hourly_caps_even_after_a_restart() {
    let mut site = site();
    site.settings.brakes.as_mut().unwrap().stops_per_user_per_hour = 1;
    for node in ["n0", "n1"] {
        site.restart();
        site.predict(node);
        site.ticks(2);
    }
    assert_eq!([site.jobs[0].ending, site.jobs[1].ending], [Some("requeued"), None]);
    assert!(note_on_requeue(&site, 1).contains("as many of your jobs this hour"));
}

#[test]
fn drains_and_quarantines_share_one_cap() {
    let mut site = site();
    ["n5", "n6"].into_iter().for_each(|node| site.predict(node));
    site.node_failures.push(Failure { at: site.now.time, node: "n7".into(), kind: "".into() });
    site.tick();
    assert_eq!(site.node_acts()[0].1.stage, Outcome::HeldBack);
    site.ticks(10);
    assert_eq!(site.reservations[0].nodes, ["n7"]);
}

#[test]
fn shadow_mode_records_each_act_on_a_node_and_touches_nothing() {
    let mut site = site();
    site.enforces = false;
    site.predict("n0");
    site.node_failures.push(Failure { at: site.now.time, node: "n7".into(), kind: "".into() });
    site.tick();
    let [signal, drain] =
        [Kind::Proactive, Kind::Drain].map(|kind| site.interventions(kind)[0].1.outcome);
    assert_eq!([signal, drain, site.node_acts()[0].1.stage], [Outcome::Shadow; 3]);
    assert!(!site.withholds_nodes() && site.jobs[0].signals.is_empty());
}
