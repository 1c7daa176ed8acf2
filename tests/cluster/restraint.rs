//! When a job looks hung and scull still doesn't stop it.

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE, wait_until};

#[test]
fn shadow_mode_counts_no_stop_of_a_job_that_would_have_recovered_in_its_grace_period() {
    let cluster = Cluster::shared();
    let settings = format!("{IDLE_RULE}levels.default = \"balanced\"\nstop.grace = \"25s\"");
    let agent = Agent::configure(&cluster, &settings);
    agent.start();
    let recovers = format!("srun {HANGS} --recover-on $HOME/go");
    let dips = cluster.submit("alice", "--exclusive", &recovers);
    wait_until("it to look hung", || {
        agent.json("status")["steps"][0]["lasted_s"].as_i64() >= Some(4)
    });
    cluster.write("home/alice/go", "");
    let hung = cluster.hang("bob", "");
    agent.wait_for_stop(&hung.id, "shadow");
    assert_eq!((agent.jobs_to_stop(), dips.state()), (vec![hung.id], "RUNNING".to_owned()));
}

#[test]
fn a_fresh_install_records_what_it_would_stop_and_touches_nothing() {
    let cluster = Cluster::shared();
    let agent = Agent::configure(&cluster, IDLE_RULE);
    agent.start();
    // With no plugin to hear from, the comment chooses the level.
    let first = cluster.hang("alice", "--comment=scull=aggressive");
    agent.wait_for_stop(&first.id, "shadow");
    let later = cluster.hang("bob", "--comment=scull=aggressive");
    agent.wait_for_stop(&later.id, "shadow");

    assert_eq!([first.state(), first.output()], ["RUNNING", "rank 0 hangs\n"]);
    assert_eq!(agent.jobs_to_stop(), [first.id.as_str(), later.id.as_str()]);

    let explain = || agent.scull(&format!("explain {}", first.id));
    wait_until("what to do now", || explain().contains("only watching, and won't touch it"));
    cluster.run("alice", &format!("scancel {}", first.id));
    wait_until("what was done", || explain().contains("only watching, and did not touch the job"));
}

#[test]
fn a_job_is_not_stopped_at_notify_or_on_a_shared_node_or_with_an_unknown_level() {
    let cluster = Cluster::shared();
    let unreported = cluster.hang("alice", "-w n1");
    unreported.wait_for_output("hangs");
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let notified = cluster.hang("bob", "-w n2 --scull=notify");
    cluster.submit("dave", "-w n3 --scull=off", "sleep 600").wait_until_running();
    let sharing = cluster.submit("carol", "-w n3", &format!("srun {HANGS}"));
    sharing.wait_for_output("hangs");
    notified.wait_for_output("scull:");

    let control = cluster.hang("dave", "-w n4");
    assert_eq!(control.ending(), "CANCELLED");
    assert_eq!([unreported.state(), notified.state(), sharing.state()], ["RUNNING"; 3]);
    assert_eq!([unreported.output(), sharing.output()], ["rank 0 hangs\n"; 2]);
    assert_eq!(agent.jobs_to_stop(), [control.id]);
}

#[test]
fn the_shipped_model_only_notifies_until_it_is_trusted_by_name() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, "");
    let hung = cluster.submit("bob", "-N3 --exclusive", "srun simulated-rank --hang-after 10");
    hung.wait_for_output("It is left to run");
    let warning = agent.decisions().pop().unwrap();
    assert_eq!([&warning["verdict"], &warning["held"]], ["warn", "untrusted_model"]);
    assert_eq!((hung.state(), agent.jobs_to_stop()), ("RUNNING".into(), vec![]));
}

#[test]
fn a_job_that_recovers_in_its_grace_period_runs_on() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}stop.grace = \"15s\""));
    let script = format!("srun {HANGS} --recover-on recover --until done");
    let job = cluster.submit("alice", "--exclusive", &script);
    job.wait_for_output("scull:");
    cluster.write("home/alice/recover", "");

    job.wait_for_output("after all (it has recovered)");
    agent.wait_for_stop(&job.id, "withdrawn");
    cluster.write("home/alice/done", "");
    assert_eq!(job.ending(), "COMPLETED");
}

#[test]
fn an_owner_keeps_a_job_with_the_command_that_its_notice_gives() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}stop.grace = \"15s\""));
    let plain = cluster.hang("alice", "");
    let array = cluster.hang("bob", "--array=1-2");
    let script = format!("srun --het-group=1 {HANGS}");
    let heterogeneous = cluster.submit("carol", "--exclusive : --exclusive", &script);

    for (user, job, component) in
        [("alice", &plain, ""), ("bob", &array.part("_2"), ""), ("carol", &heterogeneous, "+1")]
    {
        job.wait_for_output("To keep it running: ");
        let output = job.output();
        let command = output.lines().find_map(|line| line.split_once("To keep it running: "));
        let kept = agent.ask(user, command.unwrap().1.trim_start_matches("scull "));
        assert!(kept.succeeded, "{kept:?}");
        agent.wait_for_stop(&job.part(component).id, "withdrawn");
    }
    assert_eq!(array.part("_1").ending(), "CANCELLED");
    let kept = [plain, array.part("_2"), heterogeneous.part("+1")];
    assert_eq!(kept.map(|job| job.state()), ["RUNNING"; 3]);
}

#[test]
fn the_same_work_is_not_stopped_a_third_time() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    for stopped in [(); 2].map(|()| cluster.hang("alice", "-J solve")) {
        agent.wait_for_stop(&stopped.id, "done");
    }

    let third = cluster.hang("alice", "-J solve");
    third.wait_for_output("will not stop it a third time");
    let other_work = cluster.hang("alice", "-J mesh");
    assert_eq!([other_work.ending(), third.state()], ["CANCELLED", "RUNNING"]);
}
