//! Metrics, the health route, the digest, backups and retention, with a live agent.

use std::{fs, process::Command};

use scull_protocol::ReservedPort;
use scull_tests::{Agent, Cluster, IDLE_RULE, MailServer, repository, wait_until};
use serde_json::Value;

/// The PromQL of the shipped dashboard.
fn dashboard_queries() -> Vec<String> {
    let text = fs::read_to_string(repository().join("packaging/grafana/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_str(&text).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    targets.map(|it| it["expr"].as_str().unwrap().replace("$instance", "agent")).collect()
}

#[test]
fn each_shipped_alert_fires_on_its_fault_alone() {
    let tests = repository().join("tests/programs/alerts-test.yml");
    let ran = Command::new("promtool").args(["test", "rules"]).arg(tests).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
}

#[test]
fn metrics_name_no_user_and_fill_the_dashboard_and_health_follows_slurm() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}slurm.timeout = \"3s\""));
    let address = agent.metrics_address();
    let get = |path| cluster.run("bob", &format!("curl -s -w %{{http_code}} {address}{path}"));
    cluster.write(
        "home/bob/prometheus.yml",
        &format!(
            "scrape_configs: [{{job_name: scull, scrape_interval: 1s,
               static_configs: [{{targets: ['{address}'], labels: {{instance: agent}}}}]}}]"
        ),
    );
    let port = ReservedPort::new().unwrap();
    let server = port.address;
    let options = "--config.file=prometheus.yml --storage.tsdb.path=tsdb";
    cluster.spawn("bob", &format!("prometheus {options} --web.listen-address={server}"));
    let has_answer = |query: &str| {
        let line = format!("promtool query instant http://{server} '{query}'");
        cluster.try_run("bob", &line).stdout.contains("=>")
    };
    wait_until("a scrape", || has_answer("scull_build_info"));

    let job = cluster.hang("alice", "--job-name=secret");
    agent.wait_for_stop(&job.id, "done");
    let counted = r#"scull_decisions_total{moment="tick",outcome="done",verdict="stop"} 1"#;
    wait_until("the stop to be counted", || get("/metrics").contains(counted));
    cluster.run("bob", &format!("curl -s {address}/metrics | promtool check metrics"));
    let metrics = get("/metrics");
    assert!(!metrics.contains("alice") && !metrics.contains("secret"), "{metrics}");
    let alerts = fs::read_to_string(repository().join("packaging/prometheus/alerts.yml")).unwrap();
    for word in alerts.split([' ', '(', '{', '[', '\n']).filter(|it| it.starts_with("scull_")) {
        assert!(metrics.contains(&format!("# TYPE {word} ")), "{word}");
    }
    for query in dashboard_queries() {
        wait_until(&query, || has_answer(&query));
    }

    wait_until("good health", || get("/healthz") == "ok\n200");
    assert!(get("/jobs").ends_with("404"));
    cluster.signal_daemon("slurmctld", "STOP");
    wait_until("bad health", || get("/healthz").ends_with("failing: watching running jobs\n503"));
    cluster.signal_daemon("slurmctld", "CONT");
    wait_until("good health again", || get("/healthz") == "ok\n200");

    agent.scull("report --html report.html --csv stops.csv");
    let sheet = cluster.read("home/slurm/stops.csv");
    assert!(
        sheet.contains(&format!(",{},0,alice,", job.id)) && sheet.contains(",secret,"),
        "{sheet}"
    );
    assert!(cluster.read("home/slurm/report.html").contains(r#""heatMap":0"#));
}

#[test]
fn the_admin_gets_one_digest_a_week_and_a_backup_of_a_running_agent_restores() {
    let cluster = Cluster::unused();
    let mail = MailServer::start(&cluster);
    let to_admin = mail.settings().replace(" }", r#", admin = "ops@example.org" }"#);
    let agent = Agent::configure_enforcing(&cluster, &format!("{IDLE_RULE}{to_admin}"));
    let old = "JobID|User|Submit|Start|End|NNodes|AllocCPUS|State\n\
               900|ann|1500000000|1500000000|1500000600|1|1|FAILED\n";
    cluster.write("home/slurm/old.txt", old);
    agent.scull("import old.txt");
    agent.start();
    let (good, job) = (cluster.submit("bob", "", "true"), cluster.hang("alice", ""));
    agent.wait_for_stop(&job.id, "done");
    wait_until("the good job's record", || agent.history().contains(&good.id));

    agent.scull("backup copy");
    assert_eq!(agent.end_with("TERM"), 0);
    let decisions = agent.decisions();
    cluster.run("slurm", "rm -r state; mv copy state");
    assert_eq!(agent.decisions(), decisions);

    let digests = || {
        let mut all = mail.received();
        all.retain(|it| {
            it.contains("To: ops@example.org") && it.contains("scull's week: 1 stop since")
        });
        all
    };
    assert_eq!(digests().len(), 0);
    let next_week = "export LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketimeMT.so.1) \
                     FAKETIME=+7d FAKETIME_DONT_FAKE_MONOTONIC=1";
    cluster.write("home/slurm/agent.env", next_week);
    // The first agent has had every chance to forget the imported job.
    assert!(agent.history().contains(&"900".to_owned()));
    Agent::configure_enforcing(
        &cluster,
        &format!("retention.history = '730d'{IDLE_RULE}{to_admin}"),
    );
    agent.start();
    agent.wait_for_log("mailed the weekly digest");
    agent.wait_for_log("forgot 1 job older than retention.history");
    assert_eq!(agent.history(), [good.id]);
    agent.end_with("TERM");
    agent.start();
    assert_eq!(agent.end_with("TERM"), 0);
    assert!(matches!(&digests()[..], [one] if one.contains("user alice")), "{:?}", digests());
}
