//! What the agent can do with which rights, and whom it serves.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use scull_tests::{Agent, Cluster, IDLE_RULE, MailServer, wait_for, wait_until};
use serde_json::Value;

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
    let job = cluster.hang("alice", "");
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
    let connect = || TcpStream::connect(cluster.setting("AGENT_ADDRESS")).unwrap();
    let is_answered = |line: &str| {
        let (mut stream, mut answer) = (connect(), Vec::new());
        stream
            .write_all(format!("{line}\n").as_bytes())
            .and_then(|()| stream.read_to_end(&mut answer))
            .ok();
        !answer.is_empty()
    };
    let from_bob = |moment: &str| {
        let request = format!(
            r#"{{"version":1,"nonce":"n","body":{{"level":"aggressive","moment":{moment}}}}}"#
        );
        cluster.run(
            "bob",
            &format!("munge --socket {} --string '{request}'", cluster.setting("MUNGE_SOCKET")),
        )
    };
    let off = cluster.hang("alice", "--scull=off");
    off.wait_for_output("hangs");
    let about_hers = from_bob(&format!(
        r#"{{"at":"step","job_id":{},"number":0,"name":"x","nodes":1}}"#,
        off.id
    ));
    assert_eq!(
        [&about_hers, &about_hers, "MUNGE:AAAA:", &"A".repeat(100_000)].map(is_answered),
        [true, false, false, false]
    );

    let status = r#"{"at":"command","command":{"command":"status","json":true}}"#;
    let flood: Vec<_> = (0..30).map(|_| from_bob(status)).collect();
    assert!(!flood.iter().all(|request| is_answered(request)));
    let _silent: Vec<_> = (0..300).map(|_| connect()).collect();
    wait_for("carol to be served", || agent.ask("carol", "status").succeeded.then_some(()));
    assert_eq!(cluster.hang("carol", "").ending(), "CANCELLED");
    agent.wait_for_skip(&off.id, "its level is off");
}
