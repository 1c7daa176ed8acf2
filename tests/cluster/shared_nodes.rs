//! Jobs that share a node are judged by the series that carry their id.

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE};

const JOB_SERIES: &str = r#"
    power.job_cpu.preset = "jobstats"
    power.job_gpu.preset = "jobstats"
"#;

#[test]
fn of_two_jobs_on_one_node_only_the_hung_one_is_stopped() {
    let cluster = Cluster::with_gpus();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}{JOB_SERIES}"));
    let healthy = cluster.submit("alice", "-w n3", "srun simulated-rank");
    // Its CPUs are idle all along.
    let on_gpu = cluster.submit("carol", "-w n4 -G1", "srun env SIMULATED_GPU=1 simulated-rank");
    healthy.part(".0").wait_until_running();
    on_gpu.part(".0").wait_until_running();
    // Slurm's last task of an array has the array's id, and the others have ids of their own.
    let script = format!("[[ $SLURM_ARRAY_TASK_ID == 1 ]] && srun {HANGS} || srun simulated-rank");
    let array = cluster.submit("bob", "-w n3 --array=1-2", &script);
    let (hung, twin) = (array.part("_1"), array.part("_2"));
    let script = format!("SIMULATED_GPU=1 {HANGS}");
    let idle_gpu = cluster.submit("dave", "-w n4 -G1", &script);

    assert_eq!([hung.ending(), idle_gpu.ending()], ["CANCELLED"; 2]);
    assert!(hung.output().contains("the job's CPU use on n3 has been under"), "{}", hung.output());
    assert!(idle_gpu.output().contains("the job's GPU use on n4"), "{}", idle_gpu.output());
    assert_eq!([healthy.state(), twin.state(), on_gpu.state()], ["RUNNING"; 3]);
    assert_eq!([healthy.output(), twin.output(), on_gpu.output()], [""; 3]);
    assert_eq!(agent.jobs_to_stop(), [hung.id, idle_gpu.id]);

    let judged = &agent.json("report --user bob")["judged"];
    let hours = |name: &str| judged[name].as_f64().unwrap();
    assert!(hours("by_job_hours") > 0.0 && hours("by_nodes_hours") == 0.0, "{judged}");
    assert_eq!(hours("share"), hours("by_job_hours") / hours("running_hours"));
    assert!(agent.scull("report").contains("CPU-hours that the agent saw run, scull can judge"));

    agent.wait_for_check("judged_hours", |check| check["share"] == 1.0);
    agent.wait_for_check("job_gpu", |check| check["summary"] == "covers the jobs on n4");
    // By power alone, only the job that is now alone on n4 can be judged: one CPU of three.
    let by_power = Agent::configure(&cluster, "");
    by_power.wait_for_check("judged_hours", |check| check["share"] == 1.0 / 3.0);
}
