//! Whatever is broken, the job runs, its owner sees nothing, and no node drains.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    os::unix::net::UnixListener,
    time::{Duration, Instant},
};

use scull_protocol::{Answer, Munge};
use scull_tests::{Cluster, StandIn};
use serde_json::{Value, json};

fn read_line(stream: &TcpStream) -> String {
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

/// Answers with a genuine stop, but for the field at `pointer`.
fn answer_with_one_flaw(cluster: &Cluster, pointer: &'static str, flaw: Value) {
    let munge = Munge::new(cluster.setting("MUNGE_SOCKET").into());
    StandIn::raw(cluster, move |mut stream| {
        let deadline = Instant::now() + Duration::from_secs(20);
        let opened = munge.open(read_line(&stream).as_bytes(), deadline).unwrap();
        let mut answer: Value = serde_json::from_slice(&opened.payload).unwrap();
        answer["body"] = json!({"verdict": "stop", "message": "refused"});
        *answer.pointer_mut(pointer).unwrap() = flaw.clone();
        let sealed = munge.seal(answer.to_string().as_bytes(), opened.uid, deadline).unwrap();
        stream.write_all(&[&sealed[..], b"\n"].concat()).unwrap();
    });
}

#[test]
fn a_job_runs_when_the_answer_is_nonsense() {
    let cluster = Cluster::shared();
    for (nonsense, reason) in [
        (Vec::new(), "the connection was closed"),
        (b"{\"verdict\":\"stop\",\"message\":\"refused\"}\n".to_vec(), "munged refused"),
        (vec![0xff; 1 << 20], "the message is over 65536 bytes"),
    ] {
        StandIn::raw(&cluster, move |mut stream| {
            read_line(&stream);
            let _ = stream.write_all(&nonsense);
        });
        cluster.assert_jobs_run(reason);
    }
    for (pointer, flaw, reason) in [
        ("/version", json!(2), "of version 2"),
        ("/body/verdict", json!("vaporise"), "unknown variant `vaporise`"),
        ("/nonce", json!("an earlier one"), "the answer is to another request"),
    ] {
        answer_with_one_flaw(&cluster, pointer, flaw);
        cluster.assert_jobs_run(reason);
    }
}

#[test]
fn a_job_runs_when_the_plugin_panics_or_is_set_up_wrongly() {
    let cluster = Cluster::shared();
    StandIn::start(&cluster, |_| Answer::Stop { message: "refused".into() });
    let working = cluster.read("etc/plugstack.conf");
    assert!(!cluster.try_run("alice", "sbatch --wrap true").succeeded);

    let _silent = UnixListener::bind(cluster.path("home/scratch/silent")).unwrap();
    cluster.run("root", "chmod 777 home/scratch/silent");
    let hung_munged =
        format!("munge_socket={} deadline_ms=250", cluster.path("home/scratch/silent").display());
    for (arguments, reason) in [
        ("panic", "the plugin panicked"),
        ("dedline=1", "unknown argument"),
        ("agent_user=nobody-at-all", "is not a user here"),
        (&hung_munged, "silent: the deadline passed"),
    ] {
        cluster.write("etc/plugstack.conf", &working);
        cluster.add_plugin_arguments(arguments);
        cluster.assert_jobs_run(reason);
    }
}
