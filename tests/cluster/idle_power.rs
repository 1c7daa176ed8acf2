//! The agent learns each node's idle power, and tells a hang from work on one core by it.
//! The meter is simulated, with 2% of noise, and no probe runs.

use scull_tests::{Agent, Cluster};

/// Waits until it knows that of every node, and checks it against the simulated 50 W.
fn wait_for_idle_power(agent: &Agent) {
    let check = agent.wait_for_check("idle_power", |check| {
        check["summary"].as_str().is_some_and(|it| it.starts_with("known for 8 of 8"))
    });
    let mut nodes = check["nodes"].as_object().unwrap().values();
    assert!(nodes.all(|node| (47.0..53.0).contains(&node["watts"].as_f64().unwrap())), "{check}");
}

#[test]
fn the_cnn_stops_a_lone_node_that_hangs_and_its_twin_on_one_core_finishes() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, r#"dynamic.trust_model = "shipped-3""#);
    wait_for_idle_power(&agent);
    let options = "--exclusive -t 60 --scull=balanced";
    let on_one_core = "simulated-rank --seconds 20; SIMULATED_CORES=1 simulated-rank --until done";
    let twin = cluster.submit("alice", options, &format!("srun sh -c '{on_one_core}'"));
    // So that it has been on one core for longer than the other has hung.
    twin.part(".0").wait_until_running();
    let hung = cluster.submit("bob", options, "srun simulated-rank --hang-after 25");
    hung.wait_for_output("rank 0 hangs");
    hung.wait_for_output("to its idle power of");
    cluster.wait_for_clock(cluster.clock() + 60);

    assert_eq!(hung.ending(), "CANCELLED");
    assert_eq!(agent.wait_for_stop(&hung.id, "done")["model"], "shipped-3");
    let (output, status) = (hung.output(), agent.scull("status"));
    assert!(output.contains("(score 0.9") && !output.contains("chance"), "{output}");
    assert!(status.contains("no warning"), "{status}");
    cluster.write("home/alice/done", "");
    assert_eq!([twin.ending(), twin.output()], ["COMPLETED", ""]);
}

#[test]
fn the_idle_rule_needs_no_watts_and_knows_them_at_once_after_a_restart() {
    let cluster = Cluster::shared();
    let rule = "dynamic.detectors = ['idle_rule']\ndynamic.idle_rule.ticks = 8";
    let agent = Agent::enforcing(&cluster, rule);
    wait_for_idle_power(&agent);
    // One core is known to show only once the node has been seen at work.
    cluster.submit("alice", "-w n1 --exclusive", "srun simulated-rank --until done");
    agent.wait_for_check("idle_power", |check| check["nodes"]["n1"]["shows_one_core"] == true);
    agent.end_with("TERM");
    // The next job follows at once, so the second agent has no free spell to learn from.
    agent.start();
    let hung = cluster.hang("bob", "-w n1");
    cluster.write("home/alice/done", "");
    assert_eq!(hung.ending(), "CANCELLED");
    assert!(hung.output().contains("its idle power of"), "{}", hung.output());
}
