//! What `scull check` says of a source, and what the agent and `import-power` get from it.

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE, wait_until};
use serde_json::json;

/// Needs to have seen the node busy.
const FALL_RULE: &str = r#"
    dynamic.detectors = ["idle_rule"]
    dynamic.idle_rule = { nodes = "any", ticks = 4, below_share = 0.6 }
    levels.default = "aggressive"
"#;

#[test]
fn check_names_the_nodes_that_a_source_misses_and_how_to_fix_it() {
    let cluster = Cluster::shared();
    let agent = Agent::configure(&cluster, "");
    agent.wait_for_check("node_power", |check| check["summary"] == "covers 8 of 8 nodes: n[1-8]");
    assert!(agent.scull("check").contains("8 nodes, held by 0 jobs"));

    let some_misnamed = r#"power.query = 'label_replace(simulated_node_power_watts, "node", "bmc$1", "node", "n([78])")'"#;
    let agent = Agent::configure(&cluster, some_misnamed);
    let check =
        agent.wait_for_check("node_power", |check| check["uncovered"] == json!(["n7", "n8"]));
    assert_eq!([&check["status"], &check["unknown"]], [&json!("failed"), &json!(["bmc7", "bmc8"])]);
    let ran = cluster.try_run("slurm", "scull --config scull.toml check; echo status $?");
    for words in ["no series for n[7-8]", "Fix: set node_label, node_pattern", "status 1"] {
        assert!(ran.stdout.contains(words), "{ran:?}");
    }

    let rule = "power.node_pattern = '([0-9]+)'\npower.node_name = 'n$1'";
    let agent = Agent::configure(&cluster, &format!("{some_misnamed}\n{rule}"));
    agent.wait_for_check("node_power", |check| check["status"] == "ok");

    let agent = Agent::configure(&cluster, "power.query = 'simulated_node_power_watts * 0'");
    agent.wait_for_check("node_power", |check| {
        check["status"] == "failed" && check.to_string().contains("only gaps for n[1-8]")
    });
}

#[test]
fn the_past_is_fetched_for_a_job_that_hung_before_the_agent_started_and_for_training() {
    let cluster = Cluster::unused();
    let agent = Agent::configure(&cluster, &format!("{FALL_RULE}dynamic.keep_power = '0s'"));
    // Its node's power fell too, but only because a step beside the light one ended.
    let overlapping = "srun --overlap sleep 600 & srun --overlap simulated-rank --seconds 5
        echo the busy step ended; wait";
    let light = cluster.submit("bob", "--exclusive -w n2", overlapping);
    let job = cluster.submit("alice", "--exclusive -w n1", "srun simulated-rank --hang-after 6");
    light.wait_for_output("the busy step ended");
    job.wait_for_output("hangs");
    let is_idle = format!(
        "curl -s --noproxy '*' {}/api/v1/query --data-urlencode \
         'query=max_over_time(simulated_node_power_watts{{node=\"n1\"}}[2s]) < 100'",
        cluster.setting("PROMETHEUS_ADDRESS")
    );
    wait_until("n1 to be idle", || cluster.run("root", &is_idle).contains("n1"));
    agent.start();
    let stop = agent.wait_for_stop(&job.id, "shadow");
    assert!(stop["reason"].as_str().unwrap().starts_with("n1 fell from"), "{stop}");
    assert_eq!(agent.jobs_to_stop(), [job.id.as_str()]);

    cluster.run("alice", &format!("scancel {}", job.id));
    wait_until("the job to be stored", || agent.history() == [job.id.as_str()]);
    assert_eq!(agent.json("import-power --days 1")["steps"], 1);
}

#[test]
fn late_samples_of_cpu_power_from_victoria_metrics_stop_a_hung_job_but_no_gpu_job() {
    let cluster = Cluster::with_gpus();
    let address = cluster.setting("SPARE_ADDRESS");
    let start = format!(
        "setsid --fork victoria-metrics -promscrape.config=etc/prometheus.yml \
         -storageDataPath=home/scratch/victoria -httpListenAddr={address} &>log/victoria-metrics.log"
    );
    cluster.run("root", &start);
    let settings = format!(
        r#"{IDLE_RULE}
        power.url = "http://{address}"
        power.metric = "simulated_node_power_watts"
        power.measures = "cpus"
        power.delay = "5s""#
    );
    let agent = Agent::enforcing(&cluster, &settings);
    agent.wait_for_check("node_power", |check| check["status"] == "ok");
    let healthy = cluster.submit("alice", "--exclusive -w n1", "srun simulated-rank");
    let on_gpu = cluster.submit("carol", "--exclusive -w n3 -G1", &format!("srun {HANGS}"));
    on_gpu.wait_for_output("hangs");
    let hung = cluster.submit("bob", "--exclusive -w n2", &format!("srun {HANGS}"));

    assert_eq!(hung.ending(), "CANCELLED");
    assert_eq!([healthy.state(), on_gpu.state()], ["RUNNING"; 2]);
    assert_eq!(agent.jobs_to_stop(), [hung.id]);
}

#[test]
fn slurms_own_watts_serve_a_site_with_no_server_and_zero_is_no_sensor() {
    let cluster = Cluster::start_with(&["--sensor-every", "1"]);
    let agent = Agent::configure(&cluster, "");
    let config = "state_dir = 'state'\ntick = '1s'\nstop.grace = '2s'\npower = { source = 'slurm', trust_repeats = true }";
    cluster.write("home/slurm/scull.toml", &format!("{config}{FALL_RULE}"));
    let draw = |watts: u64| cluster.write("sensor/aem.0/power1_average", &format!("{watts}000000"));
    agent.wait_for_check("node_power", |check| {
        check["status"] == "failed" && check.to_string().contains("AcctGatherEnergyType")
    });

    draw(200);
    agent.wait_for_check("node_power", |check| check["status"] == "ok");
    agent.start();
    let job = cluster.submit("alice", "--exclusive -w n1", "sleep 600");
    wait_until("it to be judged", || agent.json("report")["judged"]["share"].as_f64() > Some(0.0));
    draw(50);
    let stop = agent.wait_for_stop(&job.id, "shadow");
    assert!(stop["reason"].as_str().unwrap().starts_with("n1 fell from 200 W to 50 W"), "{stop}");
}
