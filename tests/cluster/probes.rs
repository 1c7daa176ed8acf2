//! What the agent makes of the probes' reports beyond one job: outages, bad nodes and who
//! may report. These jobs sleep, so they need no core.

use scull_tests::{Agent, Cluster, wait_until};
use serde_json::{Value, json};

const QUICK: &str = r#"
    power.source = "none"
    progress.stop = true
    progress.stuck = { warn = "2s", cautious = "1h", balanced = "1h", aggressive = "2s" }
"#;
/// Rank 1 stops itself, and rank 0 waits on a lock.
const FREEZES: &str =
    "srun -n2 bash -c '((SLURM_PROCID == 0)) || kill -STOP $$; exec ../scratch/locked'";

fn site<'a>(cluster: &'a Cluster, settings: &str) -> Agent<'a> {
    cluster.compile("cc -pthread", "hangs/locked.c", "locked");
    let agent = Agent::enforcing(cluster, &format!("{QUICK}\n{settings}"));
    agent.start_probe("");
    agent
}

#[test]
fn a_node_that_is_the_suspect_in_three_users_hangs_is_quarantined() {
    let cluster = Cluster::start();
    let agent = site(&cluster, "nodes.quarantine.enabled = true\nnodes.brakes.share = 0.25");
    let hang = |(user, first)| cluster.submit(user, &format!("-N2 -w {first},n6"), FREEZES);
    for job in [("alice", "n1"), ("bob", "n2"), ("bob", "n3")].map(hang) {
        assert_eq!(job.ending(), "CANCELLED");
    }
    assert_eq!(agent.json("nodes acts --since 1d"), json!([]));
    hang(("carol", "n5"));
    agent.wait_for_act("quarantine", "n6", "in_force");
    assert!(agent.scull("explain n6").contains("the suspect in 3 users' hangs"));
    assert!(agent.scull("nodes rank").contains("the suspect in 3 users' hangs"));
}

#[test]
fn many_blocked_or_stuck_jobs_are_an_outage_in_which_none_is_stopped() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "brakes.sick_jobs = 3\nstop.grace = \"30s\"");
    cluster.compile("cc", "hangs/alone.c", "alone");
    let blocked = ["alice", "bob"].map(|user| cluster.submit(user, "", "../scratch/alone block"));
    agent.wait_for_log("Blocked on storage, a device or the network: job");
    agent.wait_for_progress("bob", &blocked[1], "blocked");
    let stuck = cluster.submit("carol", "-n2", FREEZES);
    agent.wait_for_log("look hung at once");
    wait_until("it to have lasted", || {
        agent.wait_for_progress("carol", &stuck, "stuck")["lasted_s"].as_i64() > Some(6)
    });
    assert_eq!(agent.decisions(), Vec::<Value>::new());

    cluster.run("root", &format!("scancel {} {}", blocked[0].id, blocked[1].id));
    agent.wait_for_stop(&stuck.id, "grace");
}

#[test]
fn a_handler_that_writes_is_no_recovery_and_gets_no_second_signal() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "stop.grace = \"8s\"");
    let script = format!("trap 'echo saved' USR1\n{FREEZES} &\nuntil wait; do :; done");
    let job = cluster.submit("alice", "-n2 --comment=scull-signal=B:USR1", &script);
    assert_eq!(job.ending(), "CANCELLED");
    assert_eq!(job.output().matches("saved").count(), 1, "{}", job.output());
    agent.wait_for_stop(&job.id, "done");
}

#[test]
fn only_roots_reports_count() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, QUICK);
    let [address, munge] = ["AGENT_ADDRESS", "MUNGE_SOCKET"].map(|it| cluster.setting(it));
    for (user, node) in [("bob", "n1"), ("slurm", "n2"), ("root", "n3")] {
        let report = json!({ "version": 1, "nonce": "n", "body": { "moment": { "at": "report", "node": node } } });
        let send = format!(
            "munge --socket {munge} --string '{report}' >/dev/tcp/{}",
            address.replace(':', "/")
        );
        cluster.spawn(
            user,
            &format!("bash -c \"while sleep 1; do {}; done\"", send.replace('"', "\\\"")),
        );
    }
    agent.wait_for_log("only root's count");
    agent.wait_for_check("probes", |it| it["probes"].is_array());
    agent.wait_for_tick();
    let check = agent.wait_for_check("probes", |it| it["probes"].is_array());
    assert_eq!([&check["probes"][0]["nodes"], &check["probes"][1]], [&json!(["n3"]), &Value::Null]);
}
