//! The site's rules, a reload, and `scull check`.

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE, wait_until};

#[test]
fn with_no_plugin_rules_exempt_warn_requeue_and_hold() {
    let cluster = Cluster::shared();
    cluster.write("etc/plugstack.conf", "");
    cluster.run(
        "root",
        "scontrol create reservation=class nodes=n8 users=dave starttime=now duration=60",
    );
    let rules = [
        r#"{ name = "teaching", reservations = ["class"], exempt = true }"#,
        r#"{ partitions = ["debug"], action = "notify" }"#,
        r#"{ users = ["bob"], job_name = "^again", action = "requeue" }"#,
        r#"{ users = ["bob"], max_nodes = 1, action = "hold" }"#,
        r#"{ interactive = true, highest = "off" }"#,
    ];
    let settings = format!(
        "{IDLE_RULE}mode = \"enforce\"\nlevels.default = \"balanced\"\nstop.grace = \"2s\"\nrule = [{}]",
        rules.join(", ")
    );
    let agent = Agent::configure(&cluster, &settings);
    agent.start();
    let reserved = cluster.hang("dave", "--reservation=class");
    let named = cluster.hang("alice", "-J jupyter");
    let head = cluster.submit("alice", "--exclusive", &format!("{HANGS}\nnextflow run main.nf"));
    let debugging = cluster.hang("carol", "-p debug -t 30");
    let (requeued, held) = (cluster.hang("bob", "-J again"), cluster.hang("bob", ""));
    cluster.spawn("carol", &format!("srun --exclusive -J typed {HANGS}"));

    agent.wait_for_skip(&reserved.id, "the site's rule teaching");
    agent.wait_for_skip(&named.id, "a Jupyter server");
    agent.wait_for_skip(&head.id, "the head job of Nextflow");
    agent.wait_for_skip(&cluster.run("root", "squeue -h -n typed -o %i"), "its level is off");
    debugging.wait_for_output("the site's rules only warn here");
    assert_eq!(agent.wait_for_stop(&requeued.id, "done")["action"], "requeue");
    agent.wait_for_stop(&held.id, "done");
    let priority = |id: &str| cluster.run("root", &format!("squeue -h -t PENDING -o %Q -j {id}"));
    wait_until("one job to be held and one to wait", || {
        priority(&held.id) == "0" && !["", "0"].contains(&priority(&requeued.id).as_str())
    });
    assert_eq!(agent.jobs_to_stop(), [requeued.id, held.id]);
}

#[test]
fn a_reload_takes_a_good_config_and_refuses_a_bad_one_or_a_bad_model() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}dynamic.enabled = false"));
    let job = cluster.hang("alice", "");
    cluster.write("home/slurm/broken.onnx", "not a model");
    for (settings, complaint) in [
        ("stop.grase = 1", "grase"),
        ("dynamic.model = \"broken.onnx\"", "not an ONNX file"),
        ("tick = \"2s\"", "tick needs a restart"),
    ] {
        Agent::configure_enforcing(&cluster, settings);
        agent.signal("HUP");
        agent.wait_for_log(complaint);
    }
    Agent::configure_enforcing(&cluster, IDLE_RULE);
    agent.wait_for_tick();
    agent.wait_for_skip(&job.id, "the dynamic policy is off");

    agent.signal("HUP");
    assert_eq!(job.ending(), "CANCELLED");
}

#[test]
fn check_passes_a_sound_site_and_says_how_to_mend_the_plugins_line() {
    let cluster = Cluster::shared();
    let rule = r#"rule = [{ partitions = ["main", "mian"], qos = ["normal"], users = ["bob"], exempt = true }]"#;
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}{rule}"));
    let mistyped = &agent.wait_for_check("rules", |_| true)["problems"];
    assert!(mistyped[0].to_string().contains("mian") && mistyped[1].is_null(), "{mistyped}");
    let checked = agent.json("check");
    let status = |name| {
        &checked["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()["status"]
    };
    assert_eq!(
        ["accounting", "rights", "plugin", "store", "models", "munge", "agent"].map(status),
        ["ok"; 7],
        "{checked}"
    );

    let line = cluster.read("etc/plugstack.conf");
    for (broken, fix) in [
        (line.replace("optional", "required"), "begin its line with `optional`"),
        (line.replace("bin/libscull", "absent/libscull"), "build it against the headers of Slurm"),
        (line.replace("agent_user=slurm", "agent_user=bob"), "mend agent_user="),
        (String::new(), "add the line"),
    ] {
        cluster.write("etc/plugstack.conf", &broken);
        agent.wait_for_check("plugin", |check| {
            check["status"] == "failed" && check.to_string().contains(fix)
        });
    }
}
