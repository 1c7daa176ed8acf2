//! `--scull` and `--scull-stop`: where they can be given, and how far they travel.

use scull_protocol::{Answer, Request};
use scull_tests::{Cluster, StandIn};

fn levels(requests: &[Request]) -> Vec<&str> {
    requests.iter().map(|request| request.level.as_deref().unwrap_or("none")).collect()
}

#[test]
fn each_command_offers_the_options_and_refuses_a_wrong_value() {
    let cluster = Cluster::shared();
    for (command, job) in [("sbatch", "--wrap true"), ("salloc", "true"), ("srun", "true")] {
        let help = cluster.run("alice", &format!("{command} --help"));
        assert!(help.contains("--scull=LEVEL") && help.contains("--scull-stop=step|job"), "{help}");
        for (option, choices) in [
            ("--scull=brutal", "off, notify, cautious, balanced, aggressive"),
            ("--scull-stop=node", "step, job"),
        ] {
            let ran = cluster.try_run("alice", &format!("{command} {option} {job}"));
            assert!(!ran.succeeded && ran.stderr.contains(choices), "{command}: {ran:?}");
        }
    }
    let in_script = r"printf '#!/bin/sh\n#SBATCH --scull=brutal\ntrue\n' | sbatch";
    assert!(cluster.try_run("alice", in_script).stderr.contains(r#"can't be "brutal""#));
    let first = cluster.submit("alice", "", "true");
    assert_eq!(first.id, cluster.nth_job("alice", 0).id, "an earlier job was submitted");
}

#[test]
fn the_owners_choice_reaches_the_agent_at_every_moment() {
    let cluster = Cluster::shared();
    let agent = StandIn::start(&cluster, |_| Answer::Pass);
    let batch = |options, script| {
        assert_eq!(cluster.submit("alice", options, script).ending(), "COMPLETED");
        agent.take()
    };

    assert_eq!(levels(&batch("", "srun true")), ["none"; 3]);
    assert_eq!(levels(&batch("", "#SBATCH --scull=Cautious\nsrun true")), ["cautious"; 3]);
    assert_eq!(levels(&batch("--scull=off", "#SBATCH --scull=cautious\nsrun true")), ["off"; 3]);
    assert_eq!(
        levels(&batch("--scull=balanced", "srun --scull=off true; srun true")),
        ["balanced", "balanced", "off", "balanced"]
    );

    let unexported = batch("--export=NONE --scull=off --scull-stop=step", "srun /bin/true");
    assert_eq!(levels(&unexported), ["off"; 3]);
    assert!(unexported.iter().all(|request| request.step_only));
    let nested = batch("--scull=balanced", "sbatch --wait --export=NONE --scull=off --wrap true");
    assert_eq!(levels(&nested), ["balanced", "balanced", "off", "off"]);
    let overridden = batch("--scull-stop=step", "srun --scull-stop=job true");
    assert_eq!(overridden.iter().map(|r| r.step_only).collect::<Vec<_>>(), [true, true, false]);

    // One submission, then a launch and a step for each task.
    let array = cluster.submit("alice", "--scull=aggressive --array=1-2", "srun true");
    assert_eq!([array.part("_1").ending(), array.part("_2").ending()], ["COMPLETED"; 2]);
    assert_eq!(levels(&agent.take()), ["aggressive"; 5]);

    // One submission and one launch, then a step for each component.
    for (options, script) in [
        ("--scull=off -n1 : -n1", "srun true : true"),
        ("", "#SBATCH --scull=off\n#SBATCH hetjob\n#SBATCH -n1\nsrun true : true"),
    ] {
        let heterogeneous = cluster.submit("alice", options, script);
        assert_eq!(heterogeneous.part("+0").ending(), "COMPLETED");
        assert_eq!(levels(&agent.take()), ["off"; 4], "{options}");
    }

    cluster.run("alice", "salloc --scull=notify srun true");
    assert_eq!(levels(&agent.take()), ["notify"; 2]);
    cluster.run("alice", "srun --scull=balanced true");
    assert_eq!(levels(&agent.take()), ["balanced"]);
}
