//! A step or a job is judged by the nodes that it has now, which may not be those it was first seen on.

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE};

use crate::faults::wrap;

const TWO_COMPONENTS: &str = "-N1 --exclusive : -N1 --exclusive";

fn wait_until_judged_busy(agent: &Agent, job_id: &str, step: Option<u64>) {
    agent.wait_for_row(job_id, "judged busy", |row| {
        row["step"].as_u64() == step && row["lasted_s"] == 0
    });
}

#[test]
fn a_hang_is_found_in_a_component_that_slurm_listed_late() {
    let cluster = Cluster::shared();
    // srun creates the components' steps one by one, and a listing may fall between them.
    let second = cluster.first_job_id() + 1;
    let hide = format!(r"if [ -e listed ]; then cat; else sed '/^{second}\./d'; fi");
    wrap(&cluster, "squeue", &format!("set -o pipefail; /usr/bin/squeue \"$@\" | {hide}"));
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let script = format!("srun {HANGS} --hang-rank 1 : {HANGS} --hang-rank 1");
    let job = cluster.submit("alice", TWO_COMPONENTS, &script);
    wait_until_judged_busy(&agent, &job.part("+0").id, Some(0));
    cluster.write("home/slurm/listed", "");
    assert_eq!(job.part("+0").ending(), "CANCELLED");
}

#[test]
fn a_component_that_has_finished_is_not_taken_for_a_hang() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}stop.grace = \"10s\""));
    let script = "srun simulated-rank --until done : simulated-rank --until half_done";
    let job = cluster.submit("alice", TWO_COMPONENTS, script);
    wait_until_judged_busy(&agent, &job.part("+0").id, Some(0));
    cluster.write("home/alice/half_done", "");
    assert_eq!(job.part("+1.0").ending(), "COMPLETED");

    assert_eq!(cluster.hang("bob", "").ending(), "CANCELLED");
    cluster.write("home/alice/done", "");
    assert_eq!(job.part("+0").ending(), "COMPLETED");
}

#[test]
fn a_job_that_gives_up_its_idle_node_has_its_stop_called_off() {
    let cluster = Cluster::start();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}stop.grace = \"1h\""));
    let job = cluster.submit("alice", "-N2 --exclusive", "simulated-rank");
    agent.wait_for_stop(&job.id, "grace");
    cluster.run("alice", &format!("scontrol update JobId={} NumNodes=1", job.id));
    agent.wait_for_stop(&job.id, "withdrawn");
    wait_until_judged_busy(&agent, &job.id, None);
}
