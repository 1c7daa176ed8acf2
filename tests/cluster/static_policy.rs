//! Trees fitted on jobs that really ran on the cluster, and applied to new ones.

use scull_tests::{Agent, Cluster};

const SMALL_HISTORY: &str = r#"
    static.min_leaf = 5
    static.shortest_failure = "0s"
    static.thresholds.submit.aggressive = 0.6
    static.thresholds.launch.aggressive = 0.6
    static.thresholds.step.aggressive = 0.6
    levels.default = "notify"
"#;

/// Trains on every job so far, and starts an agent that has the model.
fn learn<'a>(cluster: &'a Cluster, options: &str) -> Agent<'a> {
    let trainer = Agent::configure(cluster, SMALL_HISTORY);
    trainer.scull("import");
    trainer.scull(&format!("train static {options}"));
    Agent::enforcing(cluster, SMALL_HISTORY)
}

#[test]
fn a_user_whose_jobs_keep_failing_is_warned_or_refused_at_submit() {
    let cluster = Cluster::unused();
    // Slurm keeps times in seconds, and a job learns only from those that ended before it.
    let rounds = "for round in {1..16}; do
        setpriv --reuid alice --regid alice --clear-groups srun true &
        setpriv --reuid bob --regid bob --clear-groups srun false &
        wait; sleep 1
    done";
    cluster.run("root", rounds);
    cluster.wait_until_idle();
    let agent = learn(&cluster, "");

    let on_terminal = cluster.run("bob", "script -qec 'sbatch -J false --wrap false' /dev/null");
    assert!(on_terminal.starts_with("scull:") && on_terminal.contains("fail"), "{on_terminal}");
    assert!(on_terminal.contains("Submitted batch job"), "{on_terminal}");
    let warned = cluster.submit("bob", "-J false", "echo ran; false");
    assert_eq!(warned.ending(), "FAILED");
    let output = warned.output();
    assert!(output.starts_with("scull:") && output.ends_with("ran\n"), "{output}");

    let refused = cluster.try_run("bob", "sbatch -J false --scull=aggressive --wrap false");
    assert!(!refused.succeeded && refused.stdout.is_empty(), "{refused:?}");
    assert!(refused.stderr.contains("--scull="), "it must say how to run anyway: {refused:?}");
    let anyway = cluster.submit("bob", "-J false --scull=off", "echo ran");
    assert_eq!([anyway.ending(), anyway.output()], ["COMPLETED", "ran\n"]);
    assert_eq!(anyway.id.parse::<u32>().unwrap(), warned.id.parse::<u32>().unwrap() + 1);

    let by_comment = cluster.submit("bob", "--scull=aggressive --comment=scull=off", "echo ran");
    assert_eq!([by_comment.ending(), by_comment.output()], ["COMPLETED", "ran\n"]);

    let good = cluster.submit("alice", "-J true --scull=aggressive", "srun true");
    assert_eq!([good.ending(), good.output()], ["COMPLETED", ""]);
    let is_refusal = |d: &&serde_json::Value| d["verdict"] == "stop" && d["outcome"] == "done";
    let decisions = agent.decisions();
    let refusals: Vec<_> =
        decisions.iter().filter(is_refusal).map(|d| [&d["moment"], &d["user"]]).collect();
    assert_eq!(refusals, [["submit", "bob"]]);
}

#[test]
fn the_step_tree_stops_a_doomed_step_before_it_runs() {
    let cluster = Cluster::unused();
    // A failure this quick is worth a stop only from a chance of 90%, which takes many jobs to show.
    for _ in 0..64 {
        cluster.submit("alice", "-n2", "srun -n1 -J mesh true; srun -n2 -J solve false");
    }
    cluster.wait_until_idle();
    let agent = learn(&cluster, "--features C");

    // The level is srun's alone, so the job passes at submit and launch.
    let script = "srun -n1 -J mesh --scull=aggressive echo meshed
        srun -n2 -J solve --scull=aggressive echo solved
        sleep 600";
    let job = cluster.submit("alice", "-n2 --scull=off", script);
    assert_eq!(job.ending(), "CANCELLED");
    let output = job.output();
    assert!(output.starts_with("meshed\nscull:") && !output.contains("solved"), "{output}");
    let stop = agent.wait_for_stop(&job.id, "done");
    assert_eq!((stop["moment"].as_str(), stop["step"].as_u64()), (Some("step"), Some(1)));
    cluster.assert_no_node_is_drained();
}

/// n1 and n2 are thin and on the left switch, n7 and n8 fat and on the right. So the history
/// can't tell switch from hardware, but n3 (fat, left) and n5 (thin, right) can.
#[test]
fn topology_and_hardware_each_carry_over_to_nodes_that_have_no_history() {
    let cluster = Cluster::unused();
    let rounds = "for round in {1..10}; do
        for run in n{1,2,1,2}:true n{7,8}:false; do srun -J job -w ${run%:*} ${run#*:} & done
        wait; sleep 1
    done";
    cluster.run("alice", rounds);
    cluster.wait_until_idle();

    for (set, doomed, safe, reason) in [("T", "n5", "n3", "in group"), ("H", "n3", "n5", "node")] {
        let agent = learn(&cluster, &format!("--features {set}"));
        // They run on, so that they stay out of the next history.
        let [doomed, safe] = [doomed, safe].map(|node| {
            let job = cluster.submit("bob", &format!("-w {node}"), "echo ran; sleep 600");
            job.wait_for_output("ran\n");
            job.output()
        });
        assert!(doomed.starts_with("scull:") && doomed.contains(reason), "{set}: {doomed}");
        assert_eq!(safe, "ran\n", "{set}");
        agent.end_with("TERM");
    }

    // Nodes aren't known at submit, so only the launch can stop this one.
    let settings = SMALL_HISTORY.replace("submit.aggressive = 0.6", "submit.aggressive = 1.0");
    let agent = Agent::enforcing(&cluster, &settings);
    let stopped = cluster.submit("carol", "--scull=aggressive -w n4", "touch ran");
    assert_eq!(agent.wait_for_stop(&stopped.id, "done")["moment"], "launch");
    assert_ne!(stopped.ending(), "COMPLETED");
    assert!(stopped.output().contains("--scull="), "{}", stopped.output());
    assert!(!cluster.path("home/carol/ran").exists());
    cluster.assert_no_node_is_drained();
}
