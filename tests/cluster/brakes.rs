//! What holds a stop back, however sure the model is.

use scull_tests::{Agent, Cluster, IDLE_RULE};

#[test]
fn a_pause_calls_off_an_announced_stop_and_outlasts_a_restart() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}stop.grace = \"10s\""));
    let job = cluster.hang("alice", "");
    job.wait_for_output("will be cancelled in");
    assert!(agent.ask("alice", "pause").stderr.contains("only an admin"));
    agent.scull("pause");
    agent.wait_for_stop(&job.id, "withdrawn");

    agent.end_with("KILL");
    agent.start();
    job.wait_for_output("the admin has paused scull");
    assert_eq!((job.state(), &agent.json("status")["paused"]), ("RUNNING".into(), &true.into()));
    assert!(agent.ask("root", "resume").succeeded);
    assert_eq!(job.ending(), "CANCELLED");
}

#[test]
fn when_many_jobs_look_sick_none_is_stopped_and_the_admin_is_told() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(
        &cluster,
        &format!("{IDLE_RULE}brakes.sick_jobs = 3\nstop.grace = \"12s\""),
    );
    let jobs = ["alice", "bob", "carol"].map(|user| cluster.hang(user, ""));
    agent.wait_for_log("Suspect the file system or the sensors");
    agent.wait_for_tick();
    assert!(agent.scull("status").contains("Many jobs look hung"));
    assert!(agent.decisions().iter().all(|decision| decision["outcome"] == "withdrawn"));

    cluster.run("root", &format!("scancel {} {}", jobs[0].id, jobs[1].id));
    agent.wait_for_log("stops resume");
    assert_eq!(jobs[2].ending(), "CANCELLED");
}

#[test]
fn a_job_that_is_suspended_nearly_at_its_limit_or_past_a_cap_runs_on() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(
        &cluster,
        &format!("{IDLE_RULE}stop.grace = \"5m\"\nbrakes.stops_per_user_per_hour = 1"),
    );
    let suspended = cluster.submit("alice", "--exclusive -w n1", "srun simulated-rank");
    let short = cluster.hang("bob", "-t 5 -w n2");
    let first = cluster.hang("carol", "-J one -w n3");
    agent.wait_for_stop(&first.id, "grace");
    cluster.run("root", &format!("scontrol suspend {}", suspended.id));
    let second = cluster.hang("carol", "-J two -w n4");

    short.wait_for_output("it is nearly at its time limit");
    second.wait_for_output("as many of your jobs this hour as it may");
    agent.wait_for_skip(&suspended.id, "suspended");
    assert_eq!(agent.jobs_to_stop(), [first.id]);
}

#[test]
fn a_pause_on_a_host_whose_store_no_agent_uses_reaches_the_agent() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let login_node = format!(
        "export SCULL_CONFIG={}; mount -t tmpfs none /var/lib
        scull simulate --jobs 20; test -f /var/lib/scull/scull.db; scull pause",
        cluster.path("etc/scull-users.toml").display()
    );
    cluster.run("root", &format!("unshare --mount sh -ec '{login_node}'"));
    assert_eq!(agent.json("status")["paused"], true);
}
