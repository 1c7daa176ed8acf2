//! Where a warning goes, and that it is given once.

use scull_protocol::{Answer, Moment, Request};
use scull_tests::{Cluster, StandIn};

const WARNING: &str = "scull: this [2Jlooks risky\n";

fn warn() -> Answer {
    Answer::Warn { message: "this \x1b[2Jlooks risky".into() }
}

fn warn_at_submit(request: &Request) -> Answer {
    match &request.moment {
        Moment::Submit(job) if job.name != "safe" => warn(),
        _ => Answer::Pass,
    }
}

#[test]
fn a_submit_warning_goes_to_the_terminal_or_else_once_into_the_output() {
    let cluster = Cluster::shared();
    StandIn::start(&cluster, warn_at_submit);

    let terminal = cluster.run("alice", "script -qec 'sbatch --wrap true' /dev/null");
    let warned_already = cluster.nth_job("alice", 0);
    let submitted = format!("{WARNING}Submitted batch job {}", warned_already.id);
    assert_eq!(terminal.replace('\r', ""), submitted);
    assert_eq!((warned_already.ending(), warned_already.output()), ("COMPLETED".into(), "".into()));

    for options in ["-N2", "--export=NONE", "-n1 : -n1"] {
        let job = cluster.submit("alice", options, "srun /bin/true; srun /bin/true");
        cluster.wait_until_idle();
        assert_eq!(job.output(), WARNING, "{options}");
    }

    let array = cluster.submit("alice", "--array=1-2", "true");
    let parent = cluster.submit("alice", "", "sbatch -Q -J safe -o child.out --wrap 'echo child'");
    cluster.wait_until_idle();
    assert_eq!([array.part("_1").output(), array.part("_2").output()], [WARNING; 2]);
    assert_eq!(parent.output(), WARNING);
    assert_eq!(cluster.read("home/alice/child.out"), "child\n");

    let allocation = cluster.try_run("alice", "salloc -Q srun echo ran");
    assert_eq!((&*allocation.stderr, &*allocation.stdout), (WARNING, "ran\n"));
}

#[test]
fn the_same_warning_at_launch_is_not_repeated_and_a_step_is_warned_once() {
    let cluster = Cluster::shared();
    StandIn::start(&cluster, |_| warn());
    let job = cluster.submit("alice", "-N3 -n6", "echo script; srun true");
    assert_eq!(job.ending(), "COMPLETED");
    assert_eq!(job.output(), format!("{WARNING}script\n{WARNING}"));
}
