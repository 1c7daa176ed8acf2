//! A new admin's first config, and a student who has none.

use scull_tests::{Agent, Cluster, IDLE_RULE, wait_until};

#[test]
fn init_writes_a_config_under_which_a_job_is_judged_and_replaces_none_unasked() {
    let cluster = Cluster::with_gpus();
    let init = "scull init --config scull.toml --state state";
    let said = cluster.run("slurm", init);
    assert!(said.contains("8 nodes, 4 with GPUs, which jobs may share"), "{said}");
    cluster.run("slurm", "sed -i '/^mode/a tick = \"1s\"\\nmetrics.enabled = false' scull.toml");
    assert!(cluster.try_run("slurm", init).stderr.contains("it has settings already"));
    let written = cluster.read("home/slurm/scull.toml");

    let agent = Agent::configure(&cluster, "");
    cluster.write("home/slurm/scull.toml", &written);
    agent.start();
    agent.start_probe("");
    let counts = "srun sh -c 'for step in $(seq 9999); do echo step $step; sleep 0.1; done >steps'";
    let job = cluster.submit("alice", "", counts);
    wait_until("its verdict", || {
        let status = cluster.try_run("alice", "scull status").stdout;
        status.lines().any(|line| line.starts_with(&job.id) && line.contains("progressing"))
    });
    assert_eq!(job.output(), "");

    // The probes keep no past, so the way to a site's own model is to gather.
    let gathered = || agent.scull("import-power --days 90");
    assert!(gathered().contains("needs about 30 more failed jobs and 30 more good jobs"));
    cluster.submit("bob", "", "srun simulated-rank --seconds 12");
    wait_until("its readings to be kept", || gathered().contains("and 29 more good jobs"));
    let refusal = cluster.try_run("slurm", "scull --config scull.toml train dynamic").stderr;
    assert!(refusal.contains("the readings of 1 finished job are kept"), "{refusal}");
}

#[test]
fn a_student_with_no_config_is_led_from_a_stop_to_what_to_do_next() {
    let cluster = Cluster::shared();
    let _agent = Agent::enforcing(&cluster, IDLE_RULE);
    let job = cluster.hang("alice", "");
    assert_eq!(job.ending(), "CANCELLED");
    let output = job.output();
    assert!(output.contains("error: not an error, but a notice from scull: step 0"), "{output}");
    assert!(!output.contains("likely") && !output.contains("100%"), "{output}");

    let explain = format!("scull explain {}", job.id);
    let late = cluster.try_run("alice", &format!("scull keep {}", job.id));
    assert!(late.stderr.contains(&explain), "{late:?}");
    let explained = cluster.run("alice", &explain);
    assert!(
        explained.lines().last().unwrap().starts_with("What to do next: Look in"),
        "{explained}"
    );
    assert!(!explained.contains("tick"), "{explained}");
    let refused = cluster.try_run("alice", "scull report").stderr;
    assert!(refused.contains("for an admin") && !refused.contains("import"), "{refused}");
}
