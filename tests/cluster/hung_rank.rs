//! The main path: the shipped CNN stops LAMMPS when one of its ranks freezes.
//! The power is simulated from the ranks' real CPU use.

use std::fs;

use scull_tests::{Agent, Cluster, Job, repository, wait_until};

/// Submits the demo's job, on two nodes with a limit of one hour.
fn lammps<'a>(cluster: &'a Cluster, user: &str) -> Job<'a> {
    for file in ["melt.sh", "melt.lmp"] {
        let source = repository().join("scripts/demo.d").join(file);
        fs::copy(source, cluster.path(&format!("home/{user}/{file}"))).unwrap();
    }
    cluster.job(user, &cluster.run(user, "sbatch --parsable --exclusive melt.sh"))
}

fn has_done_step(cluster: &Cluster, user: &str, step: &str) -> bool {
    let log = cluster.read(&format!("home/{user}/log.lammps"));
    log.lines().any(|line| line.split_whitespace().next() == Some(step))
}

#[test]
fn the_cnn_stops_lammps_with_a_frozen_rank_and_leaves_a_healthy_run_and_a_job_that_is_off() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, r#"dynamic.trust_model = "shipped-3""#);
    let hangs = "srun simulated-rank --hang-after 8 --hang-rank 1";
    let off = cluster.submit("carol", "-N2 --exclusive -t 60 --scull=off", hangs);
    // So that it has hung for longer than its twin, when that is stopped.
    off.part(".0").wait_until_running();
    let [healthy, hung] = ["alice", "bob"].map(|user| lammps(&cluster, user));
    let next = cluster.submit("bob", &format!("-d afterok:{}", hung.id), "true");
    wait_until("step 100", || has_done_step(&cluster, "bob", "100"));
    assert_eq!(hung.output(), "");
    cluster.run("bob", "kill -STOP $(<rank1.pid)");

    assert_eq!(hung.ending(), "CANCELLED");
    let stop = agent.wait_for_stop(&hung.id, "done");
    assert_eq!([&stop["moment"], &stop["model"], &stop["user"]], ["tick", "shipped-3", "bob"]);
    assert!(stop["p_failed"].as_f64().unwrap() >= stop["threshold"].as_f64().unwrap(), "{stop}");
    let ended: i64 = hung.field("end").parse().unwrap();
    assert!(ended >= stop["at"].as_i64().unwrap() + 2, "no grace before {ended}: {stop}");

    let output = hung.output();
    let nodes = cluster.run("root", &format!("scontrol show hostnames {}", hung.field("nodelist")));
    let quiet_node = nodes.lines().nth(1).unwrap();
    assert!(
        output.contains("scull:") && output.contains(&format!("{quiet_node} fell")),
        "{output}"
    );
    assert!(!output.contains("LAMMPS has ended"), "{output}");

    next.wait_until_pending_for("DependencyNeverSatisfied");
    assert_eq!([off.state(), off.output()], ["RUNNING", "rank 1 hangs\n"]);
    assert_eq!([healthy.ending(), healthy.output()], ["COMPLETED", "LAMMPS has ended\n"]);
    assert!(has_done_step(&cluster, "alice", "300"));
    // A score that dips under the threshold calls a notice off, and the job gets another.
    let mut to_stop = agent.jobs_to_stop();
    to_stop.dedup();
    assert_eq!(to_stop, [hung.id.as_str()]);
    assert_report_bounds_the_stop(&agent, &hung);
    cluster.assert_no_node_is_drained();
}

/// Nobody can know how the job would have ended, but its limit was one hour.
fn assert_report_bounds_the_stop(agent: &Agent, job: &Job) {
    let [cpus, elapsed_s] =
        ["alloccpus", "elapsedraw"].map(|f| job.field(f).parse::<f64>().unwrap());
    let used = cpus * elapsed_s / 3600.0;
    let report = &agent.json("report")["enforced"];
    for (table, row) in [("by_policy", "dynamic"), ("by_level", "aggressive"), ("by_user", "bob")] {
        let figures = &report[table][row];
        assert_eq!(figures["stops"], 1, "{report}");
        for (hours, most) in [("saved", cpus - used), ("lost", used), ("denied", cpus)] {
            assert_eq!(figures[hours]["at_least"], 0.0, "{figures}");
            // The agent sees the job's end a little after Slurm does.
            let error_s = (figures[hours]["at_most"].as_f64().unwrap() - most) / cpus * 3600.0;
            assert!(error_s.abs() < 12.0, "{hours} should be at most {most}: {figures}");
        }
        assert!(agent.scull("report").contains(row));
    }
}
