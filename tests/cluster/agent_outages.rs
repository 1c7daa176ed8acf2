//! The agent killed, hung, restarted and shut down.

use std::{os::unix::net::UnixDatagram, time::Duration};

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE, wait_until};

#[test]
fn jobs_run_with_the_agent_hung_or_killed() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    cluster.assert_jobs_run("the agent answered Pass");

    cluster.add_plugin_arguments("deadline_ms=250");
    agent.signal("STOP");
    cluster.assert_jobs_run("the deadline passed");
    agent.end_with("KILL");
    cluster.add_plugin_arguments("deadline_ms=20000");
    cluster.assert_jobs_run("Connection refused");
}

#[test]
fn an_agent_killed_in_a_grace_period_gives_fresh_notice_and_remembers_each_owners_level() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}stop.grace = \"10s\""));
    let off = cluster.submit("alice", "--exclusive --scull=off", &format!("srun {HANGS}"));
    let hung = cluster.submit("bob", "--exclusive", &format!("srun {HANGS}"));
    hung.wait_for_output("scull:");
    agent.end_with("KILL");
    agent.start();

    assert_eq!(hung.ending(), "CANCELLED");
    agent.wait_for_stop(&hung.id, "withdrawn");
    agent.wait_for_stop(&hung.id, "done");
    assert_eq!(hung.output().matches("will be cancelled in").count(), 2, "{}", hung.output());
    assert_eq!([off.state(), off.output()], ["RUNNING", "rank 0 hangs\n"]);
    assert_eq!(agent.jobs_to_stop(), [hung.id.as_str(); 2]);
}

#[test]
fn the_agent_logs_to_syslog_and_shuts_down_without_waiting_for_its_tick() {
    let cluster = Cluster::start();
    let syslog = UnixDatagram::bind(cluster.path("syslog")).unwrap();
    syslog.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
    // The cluster has its own mounts, so this /dev/log is not the machine's.
    cluster.run(
        "root",
        "chmod 777 syslog && mkdir dev && mount -t tmpfs none dev && cp -a /dev/{null,urandom} dev &&
        ln -s $PWD/syslog dev/log && mount --bind dev /dev",
    );
    let agent = Agent::configure(&cluster, "tick = \"1h\"\nlog.target = \"syslog\"");
    agent.spawn();

    wait_until("a record of the daemon facility, at info, that says ready", || {
        let mut record = [0; 4096];
        let length = syslog.recv(&mut record).unwrap_or(0);
        let record = String::from_utf8_lossy(&record[..length]);
        record.starts_with("<30>") && record.contains("scull[") && record.contains("ready")
    });
    assert_eq!((agent.end_with("TERM"), agent.log()), (0, String::new()));
}
