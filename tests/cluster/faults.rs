//! Faults that must cause no wrong or repeated stop, and lose no record.

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE, wait_until};

/// Has the agent run `script` in place of one of Slurm's commands.
pub fn wrap(cluster: &Cluster, command: &str, script: &str) {
    cluster.write("home/slurm/agent.env", "export PATH=$PWD/wrappers:$PATH");
    cluster.run("slurm", "mkdir -p wrappers");
    cluster.write(&format!("home/slurm/wrappers/{command}"), &format!("#!/bin/bash\n{script}\n"));
    cluster.run("root", "chmod 755 home/slurm/wrappers/*");
}

fn outcomes(agent: &Agent, job_id: &str) -> Vec<String> {
    let own = agent.decisions().into_iter().filter(|decision| decision["job"]["id"] == job_id);
    own.map(|decision| decision["outcome"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_agent_killed_just_before_or_after_its_cancel_stops_the_job_once_and_knows_it() {
    let cluster = Cluster::shared();
    wrap(
        &cluster,
        "scancel",
        "[[ ! -e after ]] || /usr/bin/scancel \"$@\"; kill -KILL $PPID; touch killed",
    );
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let job = cluster.hang("alice", "");
    for (next, state) in [("touch after", "RUNNING"), ("true", "CANCELLED")] {
        wait_until("the agent to be killed", || {
            cluster.path("home/slurm/killed").exists() && job.state() == state
        });
        cluster.run("slurm", &format!("rm killed; {next}"));
        agent.start();
    }
    agent.wait_for_stop(&job.id, "done");
    assert_eq!(outcomes(&agent, &job.id), ["withdrawn", "done"]);
    let later = cluster.submit("bob", "", "true");
    wait_until("a later ending", || agent.history().contains(&later.id));
    assert_eq!(agent.history(), [later.id]);
}

#[test]
fn a_step_that_ends_just_before_its_cancel_takes_nothing_with_it() {
    let cluster = Cluster::shared();
    let end_the_step =
        "/usr/bin/scancel $2.0; while squeue -hs -j $2 -o %i | grep -qx $2.0; do sleep 0.2; done";
    wrap(
        &cluster,
        "scontrol",
        &format!(
            "if [[ $3 == *cancelling* ]]; then {end_the_step}; fi; exec /usr/bin/scontrol \"$@\""
        ),
    );
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let job = cluster.submit("alice", "--exclusive", &format!("srun {HANGS}; srun simulated-rank"));
    agent.wait_for_stop(&job.id, "overtaken");
    job.part(".1").wait_until_running();
    assert_eq!(job.state(), "RUNNING");
}

#[test]
fn a_notice_to_one_run_is_no_notice_to_the_next_with_its_id() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}stop.grace = \"10s\""));
    let script = format!("[[ $SLURM_RESTART_COUNT ]] && srun simulated-rank || srun {HANGS}");
    let job = cluster.submit("alice", "--exclusive --requeue", &script);
    agent.wait_for_stop(&job.id, "grace");
    cluster.run("root", &format!("scontrol requeue {}", job.id));
    agent.wait_for_stop(&job.id, "overtaken");
    // Slurm holds a requeued job back for two minutes, unless it is told otherwise.
    wait_until("the second run", || {
        cluster.try_run("root", &format!("scontrol update jobid={} starttime=now", job.id));
        cluster.run("root", &format!("squeue -h -o %T -j {}", job.id)) == "RUNNING"
    });
    assert_eq!(cluster.hang("bob", "").ending(), "CANCELLED");
    assert_eq!(
        (job.state(), outcomes(&agent, &job.id)),
        ("RUNNING".into(), vec!["overtaken".into()])
    );
}

#[test]
fn with_each_server_stuck_in_turn_no_healthy_job_is_stopped_and_no_ending_is_lost() {
    let cluster = Cluster::start();
    let agent = Agent::enforcing(
        &cluster,
        &format!("{IDLE_RULE}slurm.timeout = \"4s\"\npower.timeout = \"2s\""),
    );
    let healthy = cluster.submit("alice", "--exclusive", "srun simulated-rank");
    healthy.part(".0").wait_until_running();
    let mut ended = Vec::new();
    for (daemon, complaint) in [
        ("prometheus", "watching running jobs:"),
        ("slurmdbd", "reading sacct:"),
        ("slurmctld", "squeue gave no answer"),
        ("munged", ""),
    ] {
        // A stuck server can hold this job up until it looks idle.
        ended.push(cluster.submit("bob", "--scull=off", "sleep 2").id);
        cluster.signal_daemon(daemon, "STOP");
        wait_until(daemon, || {
            agent.log().contains(complaint)
                && (daemon != "munged" || !agent.json("status")["trouble"].is_null())
        });
        cluster.signal_daemon(daemon, "CONT");
        wait_until("the agent to recover", || agent.json("status")["trouble"].is_null());
    }
    cluster.signal_daemon("slurmctld", "TERM");
    wait_until("slurmctld to end", || !cluster.try_run("root", "pgrep -x slurmctld").succeeded);
    cluster.spawn("slurm", "/usr/sbin/slurmctld -D");

    let hung = cluster.hang("carol", "");
    agent.wait_for_stop(&hung.id, "done");
    wait_until("every ending", || agent.history() == ended);
    assert_eq!((healthy.state(), agent.jobs_to_stop()), ("RUNNING".into(), vec![hung.id]));
    cluster.assert_no_node_is_drained();
}

#[test]
fn with_a_full_disk_nothing_is_stopped_until_it_can_be_recorded() {
    let cluster = Cluster::shared();
    cluster.run("root", "mkdir home/slurm/state && mount -t tmpfs -o size=4m,uid=$(id -u slurm) none home/slurm/state");
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let job = cluster.submit("alice", "--exclusive", "srun simulated-rank --hang-after 12");
    wait_until("the job to be watched", || agent.json("status")["watched"] == 1);
    cluster.try_run("slurm", "cat /dev/zero >state/filler");
    agent.wait_for_log("disk is full");
    job.wait_for_output("hangs");
    cluster.submit("bob", "", "sleep 10").ending();
    assert_eq!([job.state(), job.output()], ["RUNNING", "rank 0 hangs\n"]);

    cluster.run("slurm", "rm state/filler");
    assert_eq!(job.ending(), "CANCELLED");
    agent.wait_for_stop(&job.id, "done");
    cluster.run("root", "umount --lazy home/slurm/state");
}

#[test]
fn a_clock_that_jumps_ahead_cuts_no_grace_period_short() {
    let cluster = Cluster::shared();
    cluster.write("home/slurm/clock", "+0");
    cluster.write(
        "home/slurm/agent.env",
        "export LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketimeMT.so.1) FAKETIME_TIMESTAMP_FILE=$PWD/clock
         export FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1",
    );
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}stop.grace = \"1h\""));
    let job = cluster.hang("alice", "");
    let noticed = agent.wait_for_stop(&job.id, "grace")["at"].as_i64().unwrap();
    for (offset, is_ahead) in [("+7200", true), ("+0", false)] {
        // libfaketime ends a program that finds the file empty.
        cluster.run("slurm", &format!("echo {offset} >next; mv next clock"));
        wait_until("the jump", || {
            (agent.json("status")["last_tick"].as_i64() > Some(noticed + 7000)) == is_ahead
        });
        agent.wait_for_tick();
    }
    assert_eq!(job.state(), "RUNNING");
}

#[test]
fn a_tick_that_overruns_acts_on_nothing_and_the_next_is_of_the_present() {
    let cluster = Cluster::shared();
    wrap(&cluster, "squeue", "/usr/bin/squeue \"$@\"; if rm slow 2>/dev/null; then sleep 33; fi");
    let agent = Agent::enforcing(
        &cluster,
        &format!("{IDLE_RULE}stop.grace = \"25s\"\nslurm.timeout = \"2m\""),
    );
    let job = cluster.hang("alice", "");
    agent.wait_for_stop(&job.id, "grace");
    cluster.run("slurm", "touch slow");
    agent.wait_for_log("its readings are old");
    agent.wait_for_log("skipping");
    // The grace period ran out during the slow tick, and begins again after it.
    wait_until("a new notice", || outcomes(&agent, &job.id).len() == 2);
    assert_eq!(outcomes(&agent, &job.id), ["withdrawn", "grace"]);
    assert_eq!(job.state(), "RUNNING");
}

#[test]
fn a_second_agent_or_a_damaged_store_is_refused_and_a_damaged_model_judges_nothing() {
    let cluster = Cluster::shared();
    cluster.run("slurm", "mkdir state; echo junk >state/dynamic.onnx");
    let agent = Agent::enforcing(&cluster, "");
    agent.wait_for_skip(&cluster.hang("alice", "").id, "the model could not be loaded");
    let start_another = || cluster.try_run("slurm", "scull --config scull.toml agent").stderr;
    assert!(start_another().contains("another agent is running"));

    agent.end_with("TERM");
    cluster.run(
        "slurm",
        "rm -f state/scull.db-*; yes | head -c 8192 | dd of=state/scull.db conv=notrunc",
    );
    assert!(start_another().contains("can't open the store"));
    cluster.assert_jobs_run("Connection refused");
}
