//! A rollout or an upgrade that is half done, and the plugin switched off or removed.

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    time::{Duration, Instant},
};

use scull_protocol::{Answer, Munge};
use scull_tests::{Agent, Cluster, IDLE_RULE, StandIn, wait_until};
use serde_json::{Value, json};

/// Restarts n1's slurmd where the plugin's file is what `change` leaves of it.
fn change_plugin_on_n1(cluster: &Cluster, change: &str) {
    cluster.run("root", "pid=$(<spool/n1.pid); kill $pid; while kill -0 $pid; do sleep 0.1; done");
    cluster.run("root", &format!("cp -a bin bin-n1 && cd bin-n1 && {change}"));
    cluster.spawn(
        "root",
        "unshare --mount sh -c 'mount --bind bin-n1 bin && exec /usr/sbin/slurmd -D -N n1'",
    );
    wait_until("n1 to run jobs", || cluster.try_run("alice", "srun -I5 -w n1 true").succeeded);
}

fn assert_n1_runs_jobs_unjudged_and_other_nodes_are_served(cluster: &Cluster) {
    let agent = Agent::enforcing(cluster, IDLE_RULE);
    // Its owner's level never reaches the agent, which must not take that for the default.
    let unheard = cluster.hang("alice", "-w n1 --scull=off");
    unheard.wait_for_output("hangs");
    let heard = cluster.hang("bob", "-w n2");
    agent.wait_for_stop(&heard.id, "done");
    assert_eq!((unheard.state(), agent.jobs_to_stop()), ("RUNNING".into(), vec![heard.id]));
    cluster.run("alice", &format!("scancel {}", unheard.id));

    let spanning = cluster.run("alice", "srun --scull=balanced -w n1,n2 echo ran");
    assert_eq!(spanning, "ran\nran");
    let naming = cluster.submit("alice", "-w n1", "srun --scull=off true");
    assert_eq!(naming.ending(), "FAILED");
    assert!(naming.output().contains("unrecognized option"), "{}", naming.output());
    cluster.assert_no_node_is_drained();
}

#[test]
fn a_node_with_no_plugin_runs_its_jobs_unjudged() {
    let cluster = Cluster::start();
    change_plugin_on_n1(&cluster, "rm libscull_spank.so");
    assert_n1_runs_jobs_unjudged_and_other_nodes_are_served(&cluster);
}

#[test]
#[ignore = "scripts/releases builds the other plugin, and runs this"]
fn a_node_with_the_plugin_of_another_release_runs_its_jobs_unjudged() {
    let other = env::var("SCULL_PLUGIN_OF_ANOTHER_RELEASE").unwrap();
    let cluster = Cluster::start();
    change_plugin_on_n1(&cluster, &format!("cp {other} libscull_spank.so"));
    assert_n1_runs_jobs_unjudged_and_other_nodes_are_served(&cluster);
    let output = cluster.run("alice", "cat slurm-*.out");
    assert!(output.contains("Incompatible Slurm plugin"), "{output}");

    fs::copy(other, cluster.path("bin/other")).unwrap();
    cluster.run("root", "mv bin/other bin/libscull_spank.so");
    let agent = Agent::configure_enforcing(&cluster, IDLE_RULE);
    agent.wait_for_check("plugin", |check| check.to_string().contains("build it against"));
}

#[test]
fn switched_off_it_accepts_its_options_and_asks_nobody_but_removed_it_refuses_them() {
    let cluster = Cluster::shared();
    let agent = StandIn::start(&cluster, |_| Answer::Stop { message: "refused".into() });
    let script =
        "#SBATCH --scull=aggressive --scull-checkpoint=USR1\nsrun --scull-stop=step echo ran";
    let waiting = cluster.submit("alice", "--hold --scull=off", "srun echo ran");
    agent.take();

    cluster.add_plugin_arguments("off");
    let job = cluster.submit("alice", "", script);
    assert_eq!([job.ending(), job.output()], ["COMPLETED", "ran\n"]);
    assert_eq!(cluster.run("alice", "salloc --scull=balanced srun echo ran"), "ran");
    assert_eq!(agent.take(), []);

    cluster.write("etc/plugstack.conf", "");
    let refused = cluster.try_run("alice", "sbatch job.sh");
    assert!(!refused.succeeded && refused.stderr.contains("--scull=aggressive"), "{refused:?}");
    cluster.run("alice", &format!("scontrol release {}", waiting.id));
    assert_eq!(waiting.ending(), "COMPLETED");
}

/// The first plugin's requests, which lack every field that has been added since.
#[test]
fn the_agent_answers_the_first_plugin_in_words_that_it_knows() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    // Today's plugin says nothing, so that all the agent hears of these jobs is below.
    cluster.add_plugin_arguments("off");
    cluster.run("root", "mkdir home/root");
    let [off, bold] = ["", ""].map(|options| cluster.hang("root", options));
    let munge = Munge::new(cluster.setting("MUNGE_SOCKET").into());
    for (job, level) in [(&off, "off"), (&bold, "aggressive")] {
        job.part(".0").wait_until_running();
        let job_id: u32 = job.id.parse().unwrap();
        for moment in [
            json!({"at": "submit", "name": "job.sh", "array": false}),
            json!({"at": "launch", "job_id": job_id}),
            json!({"at": "step", "job_id": job_id, "number": 0, "name": "simulated-rank", "nodes": 1}),
        ] {
            let body = json!({"level": level, "moment": moment});
            let request = json!({"version": 1, "nonce": "n", "body": body}).to_string();
            let deadline = Instant::now() + Duration::from_secs(60);
            let sealed = munge.seal(request.as_bytes(), cluster.uid("slurm"), deadline).unwrap();
            let mut stream = TcpStream::connect(cluster.setting("AGENT_ADDRESS")).unwrap();
            stream.write_all(&[&sealed[..], b"\n"].concat()).unwrap();
            let line = BufReader::new(stream).lines().next().unwrap().unwrap();
            let answer = munge.open(line.as_bytes(), deadline).unwrap().payload;
            assert_eq!(
                serde_json::from_slice::<Value>(&answer).unwrap(),
                json!({"version": 1, "nonce": "n", "body": {"verdict": "pass"}})
            );
        }
    }
    agent.wait_for_stop(&bold.id, "done");
    assert_eq!((off.state(), agent.jobs_to_stop()), ("RUNNING".into(), vec![bold.id]));
}
