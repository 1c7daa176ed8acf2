//! An agent that isn't doing what its config seems to say tells the admin, outside its log too.

use scull_tests::{Agent, Cluster, IDLE_RULE, wait_for, wait_until};

/// Waits for `status --json` to give a reason under `key`, which `status` and `check` must print.
#[track_caller]
fn wait_for_complaint(cluster: &Cluster, agent: &Agent<'_>, key: &str) -> String {
    let why = wait_for(key, || agent.json("status")[key].as_str().map(String::from));
    let checked = cluster.try_run("slurm", "scull --config sound.toml check").stdout;
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for text in [agent.scull("status"), checked] {
        assert!(words(&text).contains(&words(&why)), "{why}: {text}");
    }
    why
}

#[track_caller]
fn wait_for_gauges(agent: &Agent<'_>, can_stop: u8, reload_refused: u8) {
    let wanted =
        [format!("scull_can_stop {can_stop}"), format!("scull_reload_refused {reload_refused}")];
    wait_until(&wanted.join(" and "), || {
        let metrics = agent.metrics();
        wanted.iter().all(|wanted| metrics.lines().any(|line| line == wanted))
    });
}

#[test]
fn a_refused_reload_and_an_agent_that_can_stop_nothing_show_in_status_check_and_the_metrics() {
    let cluster = Cluster::shared();
    // It has no tree, and the shipped CNN only notifies.
    let agent = Agent::enforcing(&cluster, "");
    cluster.run("slurm", "cp scull.toml sound.toml");
    wait_for_complaint(&cluster, &agent, "cannot_stop");
    wait_for_gauges(&agent, 0, 0);

    Agent::configure_enforcing(&cluster, &format!("{IDLE_RULE}tick = \"2s\""));
    agent.signal("HUP");
    let why = wait_for_complaint(&cluster, &agent, "reload_refused");
    assert!(why.contains("tick needs a restart"), "{why}");
    wait_for_gauges(&agent, 0, 1);

    Agent::configure_enforcing(&cluster, IDLE_RULE);
    agent.signal("HUP");
    wait_for_gauges(&agent, 1, 0);
    wait_until("status to have no complaint", || {
        let status = agent.json("status");
        ["cannot_stop", "reload_refused"].iter().all(|key| status.get(key).unwrap().is_null())
    });
}
