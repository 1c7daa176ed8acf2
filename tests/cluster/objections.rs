//! An owner's objection always wins, however it is spelt and whenever it is made.

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE, wait_until};

#[test]
fn a_task_that_keeps_its_raw_id_keeps_itself_alone_and_explain_knows_a_raw_id() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    // Task 2 begins after the others, so their stops would come before its own.
    let script = format!(
        r#"if ((SLURM_ARRAY_TASK_ID == 2)); then
            until [[ -e kept1 && -e kept3 ]]; do sleep 1; done
        else
            SCULL_CONFIG={} scull keep $SLURM_JOB_ID && touch kept$SLURM_ARRAY_TASK_ID
        fi
        srun {HANGS}"#,
        cluster.path("etc/scull-users.toml").display()
    );
    let array = cluster.submit("alice", "--exclusive --array=1-3", &script);
    let [first, stopped, last] = ["_1", "_2", "_3"].map(|task| array.part(task));

    assert_eq!(stopped.ending(), "CANCELLED");
    agent.wait_for_stop(&stopped.id, "done");
    for kept in [&first, &last] {
        agent.wait_for_skip(&kept.id, "kept");
        kept.wait_until_running();
    }
    assert_eq!(last.field("jobidraw"), array.id, "the last task has the array's id");
    assert_eq!(agent.jobs_to_stop(), [stopped.id.as_str()]);

    let explained = agent.ask("alice", &format!("explain {}", stopped.field("jobidraw")));
    let stop = format!("scull stopped step 0 of job {} ", stopped.id);
    assert!(explained.stdout.contains(&stop), "{explained:?}");
}

#[test]
fn calling_scull_wrong_in_the_grace_period_calls_the_stop_off() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}stop.grace = \"15s\""));
    let job = cluster.hang("alice", "");
    job.wait_for_output("will be cancelled in");
    let twin = cluster.hang("bob", "");
    let labelled = agent.ask("alice", &format!("label {} wrong", job.id));
    assert!(labelled.succeeded, "{labelled:?}");

    assert_eq!([twin.ending(), job.state()], ["CANCELLED", "RUNNING"]);
    agent.wait_for_stop(&job.id, "withdrawn");
    let explained = agent.ask("alice", &format!("explain {}", job.id)).stdout;
    assert!(explained.contains("next: Nothing: scull won't stop it."), "{explained}");
}

#[test]
fn explain_heeds_a_keep_at_once() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}stop.grace = \"1h\""));
    let job = cluster.hang("alice", "");
    agent.wait_for_stop(&job.id, "grace");
    let explain = || agent.ask("alice", &format!("explain {}", job.id)).stdout;
    wait_until("the notice", || explain().contains("next: It will be stopped unless it recovers"));
    assert!(agent.ask("alice", &format!("keep {}", job.id)).succeeded);
    let explained = explain();
    assert!(explained.contains("next: Nothing: scull won't stop it."), "{explained}");
}

#[test]
fn a_grace_period_does_not_run_out_while_slurmctld_is_stalled() {
    let cluster = Cluster::shared();
    let settings = format!("{IDLE_RULE}stop.grace = \"20s\"\nslurm.timeout = \"4s\"");
    let agent = Agent::enforcing(&cluster, &settings);
    let [kept, other] = ["alice", "bob"].map(|user| cluster.hang(user, ""));
    [&kept, &other].iter().for_each(|job| job.wait_for_output("will be cancelled in"));

    cluster.signal_daemon("slurmctld", "STOP");
    cluster.wait_for_clock(cluster.clock() + 22);
    let back = cluster.clock();
    cluster.signal_daemon("slurmctld", "CONT");
    wait_until("the agent to recover", || agent.json("status")["trouble"].is_null());
    agent.wait_for_tick();
    let answer = agent.ask("alice", &format!("keep {}", kept.id));
    assert!(answer.succeeded, "{answer:?}");

    assert_eq!([other.ending(), kept.state()], ["CANCELLED", "RUNNING"]);
    // A loaded machine can only make this later.
    assert!(other.field("end").parse::<i64>().unwrap() >= back + 19, "its grace was cut short");
}
