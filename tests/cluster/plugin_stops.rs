//! What the plugin does with a stop, before the agent has cancelled anything.

use scull_protocol::{Answer, Moment, Request};
use scull_tests::{Cluster, StandIn};

const REFUSAL: &str = "scull: refused\n";

fn stop_if(doomed: bool) -> Answer {
    if doomed { Answer::Stop { message: "refused".into() } } else { Answer::Pass }
}

fn stop_doomed_steps(request: &Request) -> Answer {
    stop_if(matches!(&request.moment, Moment::Step(step) if step.name == "doomed"))
}

#[test]
fn a_stop_at_submit_makes_no_job_and_one_at_launch_runs_no_script() {
    let cluster = Cluster::shared();
    StandIn::start(&cluster, |_| stop_if(true));
    for line in ["sbatch --wrap true", "salloc true", "sbatch -n1 : -n1 --wrap true"] {
        let ran = cluster.try_run("alice", line);
        assert_eq!((ran.succeeded, &*ran.stdout, &*ran.stderr), (false, "", REFUSAL), "{line}");
    }

    let off = cluster.submit("alice", "--scull=off", "srun echo ran");
    assert_eq!([off.ending(), off.output()], ["COMPLETED", "ran\n"]);
    assert_eq!(off.id, cluster.nth_job("alice", 0).id, "an earlier job was submitted");

    StandIn::start(&cluster, |request| stop_if(matches!(request.moment, Moment::Launch { .. })));
    let job = cluster.submit("alice", "-N2", "echo ran");
    assert_eq!([job.ending(), job.output()], ["FAILED", REFUSAL]);
    cluster.assert_no_node_is_drained();
}

#[test]
fn no_task_of_a_refused_step_runs_and_the_next_step_does() {
    let cluster = Cluster::shared();
    StandIn::start(&cluster, stop_doomed_steps);
    for (options, step) in [
        ("-N2 -n4", "-J doomed touch ran"),
        ("-N2 --export=NONE", "-J doomed /bin/touch ran"),
        ("-N2", "--export=NONE -J doomed /bin/touch ran"),
        ("-n1 : -n1", "--het-group=1 -J doomed touch ran"),
    ] {
        let script = format!("srun {step} || echo failed; srun -N1 -n1 /bin/echo next");
        let job = cluster.submit("alice", options, &script);
        cluster.wait_until_idle();
        let output = job.output();
        assert!(!cluster.path("home/alice/ran").exists(), "{options}: srun {step} ran");
        assert_eq!(output.matches(REFUSAL).count(), 1, "{output}");
        assert!(output.contains("failed\n") && output.ends_with("next\n"), "{output}");
    }

    // Refusing only some of a step's tasks would leave the others hanging.
    let spanning = cluster.submit("alice", "-n1 : -n1", "srun -J doomed echo ran : echo ran");
    assert_eq!([spanning.part("+0").ending(), spanning.output()], ["COMPLETED", "ran\nran\n"]);

    let alone = cluster.try_run("alice", "srun -J doomed echo ran");
    assert!(!alone.succeeded && alone.stdout.is_empty() && alone.stderr.starts_with(REFUSAL));
    cluster.assert_no_node_is_drained();
}
