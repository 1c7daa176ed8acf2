//! What the agent can do with which rights, and whom it serves.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use scull_tests::{Agent, Cluster, IDLE_RULE, MailServer, wait_for, wait_until};
use serde_json::Value;

fn connect(cluster: &Cluster) -> TcpStream {
    TcpStream::connect(cluster.setting("AGENT_ADDRESS")).unwrap()
}

fn is_answered(cluster: &Cluster, line: &str) -> bool {
    let (mut stream, mut answer) = (connect(cluster), Vec::new());
    stream
        .write_all(format!("{line}\n").as_bytes())
        .and_then(|()| stream.read_to_end(&mut answer))
        .ok();
    !answer.is_empty()
}

fn signed_by_bob(cluster: &Cluster, moment: &str) -> String {
    let request =
        format!(r#"{{"version":1,"nonce":"n","body":{{"level":"aggressive","moment":{moment}}}}}"#);
    let socket = cluster.setting("MUNGE_SOCKET");
    cluster.run("bob", &format!("munge --socket {socket} --string '{request}'"))
}

#[test]
fn an_ordinary_user_can_run_shadow_mode_and_an_operator_can_cancel_after_a_mail() {
    let cluster = Cluster::start();
    let mail = MailServer::start(&cluster);
    let as_dave = |settings: &str, command: &str| {
        Agent::configure(
            &cluster,
            &format!("{IDLE_RULE}levels.default = \"balanced\"\nstop.grace = \"2s\"\n{settings}"),
        );
        cluster.write("home/dave/scull.toml", &cluster.read("home/slurm/scull.toml"));
        cluster.try_run("dave", &format!("export SCULL_CONFIG=scull.toml; {command}")).stdout
    };
    let outcomes = || -> Vec<Value> {
        let decisions = cluster.try_run("dave", "scull --state state --json decisions").stdout;
        serde_json::from_str::<Vec<Value>>(&decisions)
            .unwrap_or_default()
            .iter()
            .map(|decision| decision["outcome"].clone())
            .collect()
    };
    as_dave("", "scull agent &>agent.log & echo $! >agent.pid");
    // The plugin doesn't report to dave, who can read a job's submit line but not its environment.
    let job = cluster.hang("alice", "--scull=balanced");
    wait_until("a stop in shadow mode", || outcomes() == ["shadow"]);
    assert_eq!(job.output(), "rank 0 hangs\n");
    assert!(
        as_dave("mode = \"enforce\"", "scull check")
            .contains("it can't cancel, requeue or hold a job")
    );

    cluster.run("root", "sacctmgr -i add account staff && sacctmgr -i add user dave account=staff adminlevel=operator");
    let enforcing = format!("mode = \"enforce\"\n{}", mail.settings());
    let checked = as_dave(&enforcing, "scull check && kill -HUP $(<agent.pid)");
    assert!(
        checked.contains("is an Operator")
            && checked.contains("it can't write into a job's output"),
        "{checked}"
    );
    assert_eq!(job.ending(), "CANCELLED");
    assert_eq!(mail.received().len(), 1);
}

#[test]
fn requests_that_are_unsigned_replayed_oversized_or_too_many_are_refused_and_others_are_served() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}access.requests_per_second = 1"));
    let off = cluster.hang("alice", "--scull=off");
    off.wait_for_output("hangs");
    let about_hers = signed_by_bob(
        &cluster,
        &format!(r#"{{"at":"step","job_id":{},"number":0,"name":"x","nodes":1}}"#, off.id),
    );
    assert_eq!(
        [&about_hers, &about_hers, "MUNGE:AAAA:", &"A".repeat(100_000)]
            .map(|line| is_answered(&cluster, line)),
        [true, false, false, false]
    );

    let status = r#"{"at":"command","command":{"command":"status","json":true}}"#;
    let flood: Vec<_> = (0..30).map(|_| signed_by_bob(&cluster, status)).collect();
    assert!(!flood.iter().all(|request| is_answered(&cluster, request)));
    let _silent: Vec<_> = (0..300).map(|_| connect(&cluster)).collect();
    wait_for("carol to be served", || agent.ask("carol", "status").succeeded.then_some(()));
    assert_eq!(cluster.hang("carol", "").ending(), "CANCELLED");
    agent.wait_for_skip(&off.id, "its level is off");
}

#[test]
fn a_choice_for_another_users_job_or_for_no_job_is_not_stored() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    cluster.add_plugin_arguments("off");
    let [hers, his] = ["alice", "bob"].map(|user| cluster.submit(user, "", "srun simulated-rank"));
    [&hers, &his].iter().for_each(|job| job.part(".0").wait_until_running());
    for job_id in [&hers.id, "999999", &his.id] {
        for moment in [
            format!(r#"{{"at":"launch","job_id":{job_id}}}"#),
            format!(r#"{{"at":"step","job_id":{job_id},"number":0,"name":"x","nodes":1}}"#),
        ] {
            assert!(is_answered(&cluster, &signed_by_bob(&cluster, &moment)), "{moment}");
        }
    }

    let stored = || {
        let query = "import sqlite3
for row in sqlite3.connect('state/scull.db').execute('SELECT raw_job_id FROM choices'): print(*row)";
        cluster.run("slurm", &format!("python3 -c \"{query}\""))
    };
    wait_until("both choices for his own job", || stored().matches(&his.id).count() >= 2);
    agent.end_with("TERM");
    assert_eq!(stored(), format!("{0}\n{0}", his.id));
}
