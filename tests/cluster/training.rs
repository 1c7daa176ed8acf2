//! Training the dynamic model: past power from Prometheus, and torchrun as a Slurm job.

use std::process::Command;

use scull_tests::{Agent, Cluster, IDLE_RULE, repository};
use serde_json::Value;

#[test]
fn the_power_of_jobs_that_no_agent_watched_is_fetched_and_replayed() {
    let cluster = Cluster::unused();
    let agent = Agent::configure(&cluster, IDLE_RULE);
    cluster.submit("alice", "-w n1", "srun simulated-rank --seconds 20");
    cluster.submit("bob", "-w n2", "srun timeout 20 simulated-rank --hang-after 5");
    cluster.wait_until_idle();
    agent.scull("import");
    assert_eq!(agent.json("import-power --days 1")["steps"], 2);
    let stops = &agent.json("replay dynamic --all")["levels"]["cautious"];
    assert_eq!([&stops["share_of_failed_jobs"], &stops["share_of_good_jobs"]], [1.0, 0.0]);
}

#[test]
fn a_batch_job_trains_one_model_with_a_process_on_each_of_two_nodes() {
    let python = Command::new(repository().join("models/python")).output().unwrap();
    assert!(python.status.success(), "{}", String::from_utf8_lossy(&python.stderr));
    let python = String::from_utf8(python.stdout).unwrap();

    // As root, since the checkout and its Python may be closed to the cluster's users.
    let cluster = Cluster::shared();
    let state = cluster.path("home/scratch/training").display().to_string();
    cluster.run("root", &format!("scull --state {state} simulate --jobs 1000"));
    let train = format!(
        "scull --state {state} --json train dynamic --epochs 2 --nodes 2 --python {}",
        python.trim()
    );
    let submit = format!("sbatch --wait -N2 -o {state}/out -e {state}/err --wrap '{train}'");
    let ended = cluster.as_user("root").args(["timeout", "600", "sh", "-c", &submit]).output();
    assert!(ended.unwrap().status.success(), "{}", cluster.read("home/scratch/training/err"));

    let saved: Value = serde_json::from_str(&cluster.read("home/scratch/training/out")).unwrap();
    assert_eq!(saved["training"]["processes"], 2);
    assert!(cluster.path("home/scratch/training/dynamic.onnx").exists());
}
