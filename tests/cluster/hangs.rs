//! The probe finds real programs' hangs, with no source of power, and leaves their healthy twins alone.

use std::sync::{Mutex, MutexGuard, PoisonError};

use scull_tests::{Agent, Cluster, Job, wait_for, wait_until};
use serde_json::Value;

pub const QUICK: &str = r#"
    power.source = "none"
    progress.stop = true
    progress.stuck = { warn = "2s", cautious = "1h", balanced = "10s", aggressive = "4s" }
    progress.idle = { warn = "1h", stop_after_failed_step = "4s" }
"#;
const MPI: &str = "srun --mpi=pmi2 ../scratch/ranks";

/// Hung ranks keep real cores busy, so the tests that have some take turns.
pub fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn site<'a>(cluster: &'a Cluster, settings: &str) -> Agent<'a> {
    cluster.compile("mpicc.mpich -O2 -pthread", "hangs/ranks.c", "ranks");
    let agent = Agent::enforcing(cluster, &format!("{QUICK}\n{settings}"));
    agent.start_probe("");
    agent
}

/// Stops rank 1 of a job's latest run, and gives its node.
fn freeze(cluster: &Cluster, user: &str, job: &Job, run: usize) -> String {
    let pid = wait_for("rank 1", || {
        Some(job.output().split("rank 1 is pid ").nth(run)?.lines().next()?.to_owned())
    });
    cluster.run(user, &format!("kill -STOP {pid}; grep -z ^SLURMD_NODENAME= /proc/{pid}/environ | cut -d= -f2 | tr -d '\\0'"))
}

#[test]
fn a_deadlock_at_full_cpu_is_stopped_and_a_serial_phase_is_not() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    let _turn = turn();
    let serial = cluster.submit("alice", "-N2", &format!("{MPI} serial"));
    let hung = cluster.submit("bob", "-N2 -t 60", &format!("{MPI} recv; echo went on"));

    assert_eq!(hung.ending(), "CANCELLED");
    let output = hung.output();
    let told = format!("Job {} has made no progress for ", hung.id);
    assert!(
        output.contains(&told) && output.contains("2 ranks are waiting in MPI_Recv."),
        "{output}"
    );
    assert!(!output.contains("went on"), "{output}");
    assert_eq!(agent.wait_for_stop(&hung.id, "done")["model"], "progress");
    let explain = format!("explain {}", hung.id);
    assert!(agent.ask("bob", &explain).stdout.contains("    MPI_Recv\n    receive\n    main\n"));
    assert!(!agent.ask("alice", &explain).succeeded);

    agent.wait_for_progress("alice", &serial, "progressing");
    assert!(!agent.ask("bob", &format!("inspect {}", serial.id)).succeeded);
    assert!(!serial.output().contains("scull:"));
    assert_eq!(agent.jobs_to_stop(), [hung.id.as_str()]);
    let check = agent.wait_for_check("probes", |it| it["status"] == "ok");
    assert_eq!(check["probes"][0]["nodes"].as_array().unwrap().len(), 8);
    let kinds = check["kinds"][0]["can_judge"].to_string();
    assert!(kinds.contains("jobs that spin") && kinds.contains("TCP across nodes"), "{check}");
}

#[test]
fn a_rank_that_is_slow_to_start_is_not_taken_for_gone_then_or_later() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    let _turn = turn();
    cluster.compile("cc -shared -fPIC", "slow_start.c", "slow_start.so");
    let plugin = cluster.path("home/scratch/slow_start.so");
    let plugins = cluster.read("etc/plugstack.conf");
    cluster.write("etc/plugstack.conf", &format!("{plugins}required {}\n", plugin.display()));
    let slow = cluster.submit("alice", "-N2", &format!("{MPI} serial"));
    slow.wait_for_output("rank 1 begins serial");
    let hung = cluster.submit("bob", "-N2", &format!("{MPI} recv"));

    assert_eq!(hung.ending(), "CANCELLED");
    assert!(hung.output().contains("2 ranks are waiting in MPI_Recv."), "{}", hung.output());
    assert!(!slow.output().contains("scull:"), "{}", slow.output());
    assert_eq!(agent.jobs_to_stop(), [hung.id.as_str()]);
}

#[test]
fn a_frozen_rank_is_named_and_its_job_restarts_twice_without_its_node() {
    let cluster = Cluster::start_with(&["--node-timeout", "300"]);
    let agent = site(&cluster, "");
    let _turn = turn();
    let (script, options) = (format!("{MPI} work"), "-N2 --open-mode=append --scull-stop=requeue");
    let job = cluster.submit("alice", options, &script);
    let scontrol =
        |job: &Job, what: &str| cluster.run("root", &format!("scontrol {what} job={}", job.id));
    let mut suspects = Vec::new();
    for run in 1..=2 {
        suspects.push(freeze(&cluster, "alice", &job, run));
        job.wait_for_output(&format!("Rank 1 on {} is stopped.", suspects[run - 1]));
        wait_until("the exclusion", || {
            agent.decisions().iter().any(|it| it["excluded"] == suspects[run - 1])
        });
        scontrol(&job, "update StartTime=now");
    }
    let last = freeze(&cluster, "alice", &job, 3);
    assert!(suspects[0] != suspects[1] && !suspects.contains(&last), "{suspects:?} {last}");
    wait_until("the cancel", || job.state() == "CANCELLED");

    let once = cluster.submit("bob", &format!("{options} --no-requeue"), &script);
    let named = cluster.submit("carol", &format!("{options} -w n[7-8]"), &script);
    freeze(&cluster, "bob", &once, 1);
    freeze(&cluster, "carol", &named, 1);
    assert_eq!(once.ending(), "CANCELLED");
    assert_eq!(agent.wait_for_stop(&named.id, "done")["action"], "requeue");
    assert_eq!(cluster.run("root", &format!("squeue -h -j {} -o '[%x]'", named.id)), "[]");
}

#[test]
fn a_script_that_sleeps_after_a_failed_step_is_stopped_unless_it_has_submitted_a_job() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    let driver =
        cluster.submit("alice", "", "srun false; sbatch --hold --wrap true; sleep infinity");
    let sleeper = cluster.submit("carol", "", "srun false; srun true; sleep infinity");
    agent.wait_for_progress("alice", &driver, "idle");
    agent.wait_for_progress("carol", &sleeper, "idle");
    let hung = cluster.submit("bob", "", "srun false; while true; do sleep 1; done");
    assert_eq!(hung.ending(), "CANCELLED");
    assert!(hung.output().contains("Its last step failed."), "{}", hung.output());
    assert_eq!(agent.jobs_to_stop(), [hung.id.as_str()]);
}

#[test]
fn several_steps_are_judged_together_and_a_hang_left_alone_prices_those_that_are_stopped() {
    let cluster = Cluster::unused();
    let agent = site(&cluster, "");
    let _turn = turn();
    let left = cluster.submit(
        "alice",
        "-n2 -t 60 --scull=notify",
        "mpiexec.mpich -launcher fork ../scratch/ranks spin",
    );
    let answer = agent.wait_for_progress("alice", &left, "stuck");
    assert_eq!([&answer["suspects"][0]["rank"], &answer["suspects"][1]], [&1.into(), &Value::Null]);
    cluster.compile("cc -pthread", "hangs/locked.c", "locked");
    let steps = "srun -n1 --exact ../scratch/locked & srun -n2 --exact --mpi=pmi2 ../scratch/ranks recv; wait";
    let hung = cluster.submit("bob", "-N1 -n3 -t 60", steps);
    assert_eq!(hung.ending(), "CANCELLED");
    assert!(agent.wait_for_stop(&hung.id, "done")["step"].is_null());
    assert!(left.output().contains("This is only a warning"), "{}", left.output());

    agent.wait_for_tick();
    cluster.run("alice", &format!("scancel {}", left.id));
    let saved = wait_for("an estimate", || {
        Some(agent.json("report")["hangs"][0]["saved"].clone()).filter(|it| !it.is_null())
    });
    // alice took far less than the hour that bob's three CPUs had left.
    let [hours, high] = ["hours", "high"].map(|it| saved[it].as_f64().unwrap());
    assert!(hours > 0.0 && hours < 0.5 && (2.5..=3.0).contains(&high), "{saved}");
    let report = agent.scull("report");
    assert!(report.starts_with("scull's 1 stop saved about"), "{report}");
}

#[test]
fn a_silent_probe_calls_the_stop_off_and_its_cpu_use_feeds_the_cnn() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "stop.grace = \"1h\"\npower.source = \"probe\"");
    let _turn = turn();
    let hung = cluster.submit("bob", "-N2", &format!("{MPI} recv"));
    agent.wait_for_stop(&hung.id, "grace");
    wait_until("a score", || agent.json("status")["steps"][0]["p_failed"].is_number());
    cluster.signal_daemon("scull-probe", "STOP");
    agent.wait_for_stop(&hung.id, "withdrawn");
    assert_eq!(agent.wait_for_progress("bob", &hung, "unknown")["suspects"], serde_json::json!([]));
    assert_eq!(hung.state(), "RUNNING");
}
