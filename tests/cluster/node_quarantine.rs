//! A node that fails is kept from ordinary jobs for a while.

use scull_tests::{Agent, Cluster, wait_until};

const QUARANTINE: &str = r#"
    nodes.quarantine.enabled = true
    nodes.quarantine.duration = "2h"
    nodes.brakes.share = 0.25
"#;

/// The nodes of each reservation that has not ended.
fn reserved(cluster: &Cluster) -> Vec<String> {
    let listed = cluster.run("root", "SLURM_TIME_FORMAT=%s scontrol --oneliner show reservation");
    let now: i64 = cluster.run("root", "date +%s").parse().unwrap();
    let nodes_of = |line: &str| {
        let value = |key: &str| line.split(' ').find_map(|pair| pair.strip_prefix(key));
        (value("EndTime=")?.parse::<i64>().ok()? > now).then_some(value("Nodes=")?.to_owned())
    };
    let mut nodes: Vec<_> = listed.lines().filter_map(nodes_of).collect();
    nodes.sort();
    nodes
}

/// For the shell to work out.
fn name_of_reservation_on(node: &str) -> String {
    format!(
        "$(scontrol -o show reservation | sed -n 's/^Res[^=]*=\\([^ ]*\\) .* Nodes={node} .*/\\1/p')"
    )
}

#[test]
fn only_short_jobs_run_on_a_failed_node_until_its_time_is_up_even_with_the_agent_down() {
    let cluster = Cluster::start();
    let agent = Agent::configure(&cluster, QUARANTINE);
    agent.start();
    cluster.fail_node("n5", "BIOS upgrade");
    cluster.fail_node("n1", "bad DIMM");
    agent.wait_for_act("quarantine", "n1", "shadow");
    assert_eq!(reserved(&cluster), [""; 0]);
    let failures = agent.json("nodes failures");
    assert_eq!([&failures["failures"], &failures["left_out"]["maintenance"]], [1, 1]);

    Agent::configure_enforcing(&cluster, QUARANTINE);
    agent.end_with("TERM");
    agent.start();
    agent.wait_for_act("quarantine", "n1", "in_force");
    let ordinary = cluster.submit("alice", "-w n1 -t 60", "true");
    assert_eq!(cluster.submit("bob", "-w n1 -p debug -t 30", "true").ending(), "COMPLETED");
    assert_eq!(ordinary.state(), "PENDING");
    assert!(agent.ask("alice", "explain n1").stdout.contains("n1 failed (bad DIMM)"));

    let brief = format!("{QUARANTINE}nodes.quarantine.duration = \"25s\"");
    Agent::configure_enforcing(&cluster, &brief);
    agent.signal("HUP");
    cluster.fail_node("n2", "bad DIMM");
    agent.wait_for_act("quarantine", "n2", "in_force");
    agent.end_with("KILL");
    assert!(reserved(&cluster).contains(&"n2".to_owned()));
    assert_eq!(cluster.submit("alice", "-w n2 -t 60", "true").ending(), "COMPLETED");
    agent.start();
    assert_eq!(agent.wait_for_act("quarantine", "n2", "ended")["ended"][1], "its time was up");
    assert_eq!(ordinary.ending(), "COMPLETED");
}

#[test]
fn a_quarantine_keeps_under_the_cap_and_gives_way_to_the_admin() {
    let cluster = Cluster::start();
    let agent = Agent::enforcing(&cluster, QUARANTINE);
    for node in ["n1", "n2", "n3"] {
        cluster.fail_node(node, "bad DIMM");
    }
    let held = agent.wait_for_act("quarantine", "n3", "held_back");
    assert_eq!(held["note"], "it would withhold more of the nodes than nodes.brakes.share allows");
    assert_eq!(reserved(&cluster), ["n1", "n2"]);

    cluster.run("root", "scontrol update NodeName=n3 State=DRAIN Reason=mine");
    cluster.run(
        "root",
        "scontrol create reservation=course Nodes=n1 StartTime=now Duration=600 Users=bob",
    );
    agent.wait_for_act("quarantine", "n1", "held_back");
    agent.wait_for_act("quarantine", "n3", "in_force");
    assert_eq!(cluster.submit("bob", "--reservation=course -t 300", "true").ending(), "COMPLETED");

    let of_n2 = name_of_reservation_on("n2");
    cluster.run("root", &format!("scontrol delete ReservationName={of_n2}"));
    agent.wait_for_act("quarantine", "n2", "overruled");
    agent.scull("pause");
    wait_until("only the admin's reservation", || reserved(&cluster) == ["n1"]);
    agent.scull("resume");
    agent.wait_for_act("quarantine", "n3", "in_force");
    assert_eq!(reserved(&cluster), ["n1", "n3"]);
    assert_eq!(cluster.run("root", "sinfo --noheader --list-reasons --format='%N %E'"), "n3 mine");
}

#[test]
fn a_blade_over_the_cap_loses_only_its_failed_nodes_and_a_pause_uses_up_no_brake() {
    let cluster = Cluster::start();
    let by_blade = "nodes.quarantine.size = \"blade\"\nnodes.blade_pattern = \"^n\"";
    let config = format!("{QUARANTINE}{by_blade}\nnodes.brakes.per_hour = 2");
    let agent = Agent::enforcing(&cluster, &config);
    for node in ["n1", "n2"] {
        cluster.fail_node(node, "bad DIMM");
        agent.wait_for_act("quarantine", node, "in_force");
    }
    agent.scull("pause");
    wait_until("no reservation", || reserved(&cluster).is_empty());
    agent.scull("resume");
    wait_until("both reservations", || reserved(&cluster) == ["n1", "n2"]);

    let of_n2 = name_of_reservation_on("n2");
    cluster.run("root", &format!("scontrol update ReservationName={of_n2} Users+=bob"));
    agent.wait_for_act("quarantine", "n2", "overruled");
    agent.scull("pause");
    wait_until("only the one that the admin changed", || reserved(&cluster) == ["n2"]);
}
