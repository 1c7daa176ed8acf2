//! A stop ends what it was meant for, and nothing else.

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE};

#[test]
fn the_step_alone_is_stopped_if_its_owner_says_so_or_another_step_runs() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let script = format!("srun {HANGS}; srun echo went on");
    let chosen = cluster.submit("alice", "--exclusive --scull-stop=step", &script);
    let whole = cluster.submit("bob", "--exclusive", &script);
    let script = format!(
        "srun -N1 -r0 simulated-rank --until done &\nsrun -N1 -r1 {HANGS}\ntouch done\nwait $!"
    );
    let accompanied = cluster.submit("carol", "-N2 --exclusive", &script);
    let follower =
        cluster.submit("carol", &format!("--dependency=afterok:{}", accompanied.id), "true");

    assert_eq!([chosen.ending(), chosen.part(".0").ending()], ["COMPLETED", "CANCELLED"]);
    let output = chosen.output();
    assert!(output.contains("scull:") && output.ends_with("went on\n"), "{output}");
    assert_eq!(agent.wait_for_stop(&chosen.id, "done")["scope"], "step");

    assert_eq!(whole.ending(), "CANCELLED");
    assert!(!whole.output().contains("went on"), "{}", whole.output());
    assert_eq!(agent.wait_for_stop(&whole.id, "done")["scope"], "job");

    assert_eq!(accompanied.ending(), "COMPLETED");
    let mut steps = [".0", ".1"].map(|step| accompanied.part(step).ending());
    steps.sort();
    assert_eq!(steps, ["CANCELLED", "COMPLETED"]);
    follower.wait_until_pending_for("JobHeldUser");
}

#[test]
fn a_stopped_array_task_leaves_its_siblings_running_even_if_it_is_the_last() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let script = format!(
        "if ((SLURM_ARRAY_TASK_ID % 2)); then srun simulated-rank --until done; else srun {HANGS}; fi"
    );
    let array = cluster.submit("alice", "--array=1-4 --exclusive", &script);

    for hung in ["_2", "_4"].map(|task| array.part(task)) {
        assert_eq!(hung.ending(), "CANCELLED");
        assert!(hung.output().contains("scull:"), "{}", hung.output());
        agent.wait_for_stop(&hung.id, "done");
    }
    assert_eq!(array.part("_4").field("jobidraw"), array.id, "the last task has the array's id");
    cluster.write("home/alice/done", "");
    for sibling in ["_1", "_3"].map(|task| array.part(task)) {
        assert_eq!([sibling.ending(), sibling.output()], ["COMPLETED", ""]);
    }
}

#[test]
fn a_heterogeneous_job_is_stopped_whole_when_one_component_hangs() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let both = "-N1 --exclusive : -N1 --exclusive";
    // The ranks of such a step are numbered across its components.
    let hangs = format!("srun {HANGS} --hang-rank 1 : {HANGS} --hang-rank 1");
    let off = cluster.submit("carol", &format!("--scull=off {both}"), &hangs);
    let works = "srun simulated-rank --until done : simulated-rank --until done";
    let healthy = cluster.submit("alice", both, works);
    off.wait_for_output("rank 1 hangs");
    let hung = cluster.submit("bob", both, &hangs);
    let script = format!("{hangs}; srun --het-group=1 {HANGS}; echo went on");
    let step_only = cluster.submit("dave", &format!("--scull-stop=step {both}"), &script);

    assert_eq!([hung.part("+0").ending(), hung.part("+1").ending()], ["CANCELLED"; 2]);
    assert!(hung.output().contains("scull:"), "{}", hung.output());
    agent.wait_for_stop(&hung.part("+0").id, "done");
    assert_eq!(step_only.part("+0").ending(), "COMPLETED");
    assert!(step_only.output().ends_with("went on\n"), "{}", step_only.output());
    for component in ["+0", "+1"] {
        assert_eq!(agent.wait_for_stop(&step_only.part(component).id, "done")["scope"], "step");
    }
    assert_eq!([off.part("+0").state(), off.part("+1").state()], ["RUNNING"; 2]);
    cluster.write("home/alice/done", "");
    assert_eq!([healthy.part("+0").ending(), healthy.output()], ["COMPLETED", ""]);
}

#[test]
fn a_warning_signal_reaches_each_component_of_a_step_once() {
    let cluster = Cluster::shared();
    // Above any reading, or the handler's own CPU use would sometimes pass for a recovery.
    let rule = "dynamic.detectors = ['idle_rule']\ndynamic.idle_rule = { nodes = 'any', ticks = 4, below_watts = 1000 }";
    let _agent = Agent::enforcing(&cluster, rule);
    let task = "trap 'echo signal on $SLURMD_NODENAME' USR1; sleep 600 & wait; sleep 1; exit 1";
    cluster.write("home/alice/task.sh", task);
    let options = "--comment=scull-signal=USR1 -w n1 --exclusive : -w n2 --exclusive";
    let job = cluster.submit("alice", options, "srun bash task.sh : bash task.sh; sleep 600");

    assert_eq!([job.part("+0").ending(), job.part("+1").ending()], ["CANCELLED"; 2]);
    let counts = ["signal on n1", "signal on n2"].map(|line| job.output().matches(line).count());
    assert_eq!(counts, [1, 1], "{}", job.output());
}

#[test]
fn a_job_with_no_srun_step_is_judged_as_a_whole() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let healthy = cluster.submit("alice", "--exclusive", "simulated-rank --until done");
    let hung = cluster.submit("bob", "--exclusive", HANGS);

    assert_eq!(hung.ending(), "CANCELLED");
    assert!(agent.wait_for_stop(&hung.id, "done")["step"].is_null());
    cluster.write("home/alice/done", "");
    assert_eq!([healthy.ending(), healthy.output()], ["COMPLETED", ""]);
}
