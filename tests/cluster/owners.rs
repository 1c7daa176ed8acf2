//! What the owner of a job is told, and what they can do.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::mpsc,
    thread,
};

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE, MailServer, wait_until};
use serde_json::Value;

/// A server's address, and the JSON that is posted to it.
fn webhook() -> (String, mpsc::Receiver<Value>) {
    let (listener, (sender, posts)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let headers: Vec<_> = (&mut stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let length =
                headers.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let body = serde_json::from_reader((&mut stream).take(length.unwrap_or(0)));
            stream
                .get_mut()
                .write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n")
                .unwrap();
            body.map(|body| sender.send(body)).ok();
        }
    });
    (url, posts)
}

#[test]
fn an_array_gets_one_mail_with_the_reason_the_deadline_its_dependents_and_the_way_to_keep_it() {
    let cluster = Cluster::shared();
    let (mail, (url, posts)) = (MailServer::start(&cluster), webhook());
    let agent = Agent::enforcing(
        &cluster,
        &format!("{IDLE_RULE}{}\nwebhook.url = \"{url}\"\nstop.grace = \"5m\"", mail.settings()),
    );
    let array = cluster.hang("alice", "--hold --array=1-2 -J $'x\\nBcc: dave@example.org'");
    let waiting = cluster.submit("alice", &format!("--dependency=afterok:{}", array.id), "true");
    cluster.run("alice", &format!("scontrol release {}", array.id));
    let tasks = ["_1", "_2"].map(|task| array.part(task));
    tasks.iter().for_each(|task| task.wait_for_output("will be cancelled in 5 min"));
    agent.wait_for_tick();

    let [letter] = &mail.received()[..] else { panic!("not one: {:?}", mail.received()) };
    for wanted in [
        "X-RcptTo: alice@example.org\n",
        "fell from",
        "Deadline:  20",
        &format!("Jobs that depend on it: {}", waiting.id),
        &format!("scull keep {}_", array.id),
    ] {
        assert!(letter.contains(wanted), "{wanted}: {letter}");
    }
    let posts: Vec<_> = posts
        .try_iter()
        .map(|post| [post["kind"].clone(), post["dependents"][0].clone()])
        .collect();
    assert_eq!(posts, [["notice", &waiting.id]]);
    assert_eq!(agent.wait_for_check("letters", |_| true)["status"], "ok");

    assert!(agent.ask("alice", &format!("keep {}", array.id)).succeeded);
    tasks.iter().for_each(|task| task.wait_for_output("will not be cancelled after all"));
}

#[test]
fn a_job_gets_the_signal_that_it_asks_for_and_the_ending_that_follows_is_sculls() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}stop.grace = \"15s\""));
    let saving = format!("trap 'echo saved; exit' USR1; srun {HANGS} & wait");
    let shell = cluster.submit("alice", "--exclusive --comment=scull-signal=B:USR1", &saving);
    // The signal kills this step, and its script then has nothing to do.
    let goes_on = format!("srun {HANGS}; sleep 600");
    let step = cluster.submit("bob", "--exclusive --comment=scull-signal=USR1", &goes_on);
    let next = cluster.submit("bob", &format!("--dependency=afterok:{}", step.id), "true");
    let plain = cluster.submit("carol", "--exclusive", &saving);

    agent.wait_for_stop(&plain.id, "grace");
    cluster.run("carol", &format!("scancel {}", plain.id));
    shell.wait_for_output("saved");
    shell.ending();
    step.wait_for_output("User defined signal 1");
    assert_eq!(step.ending(), "CANCELLED");
    next.wait_until_pending_for("DependencyNeverSatisfied");
    assert_eq!(
        [&shell, &step].map(|job| agent.wait_for_stop(&job.id, "done")["signalled"].clone()),
        [true; 2]
    );
    wait_until("the job that ended by its owner's hand", || agent.history().contains(&plain.id));
    assert_eq!((agent.history(), plain.output().contains("saved")), (vec![plain.id], false));
}

#[test]
fn an_owner_sets_a_level_sees_the_evidence_and_calls_a_stop_wrong_and_nobody_else_can() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, &format!("{IDLE_RULE}levels.default = \"off\""));
    assert!(agent.ask("alice", "level balanced").succeeded);
    assert!(agent.ask("bob", "level off --user alice").stderr.contains("only an admin"));
    let (stopped, other) =
        (cluster.hang("alice", "-N2 -w n[1-2] -J $'solve\\e[2J'"), cluster.hang("bob", ""));
    agent.wait_for_stop(&stopped.id, "done");

    let explained = agent.ask("alice", &format!("explain {}", stopped.id)).stdout;
    for wanted in ["scull stopped step 0", "idle-rule", "for level balanced", "█"] {
        assert!(explained.contains(wanted), "{wanted}: {explained}");
    }
    let suspects: Vec<_> = explained
        .lines()
        .filter(|line| line.ends_with("◀ suspect"))
        .map(|line| &line[..2])
        .collect();
    assert_eq!(
        (suspects, explained.contains('\x1b'), agent.log().contains('\x1b')),
        (vec!["n1"], false, false)
    );
    for command in [format!("explain {}", stopped.id), format!("label {} wrong", stopped.id)] {
        let refusal = agent.ask("bob", &command).stderr;
        assert!(refusal.contains(&format!("a job {} of yours", stopped.id)), "{refusal}");
    }
    assert!(agent.ask("alice", &format!("keep {}", other.id)).stderr.contains("you have no job"));
    assert!(agent.ask("bob", "status").stdout.contains("skipped: its level is off"));
    assert!(!agent.ask("alice", "status").stdout.contains("bob"));

    assert!(agent.ask("alice", &format!("label {} wrong", stopped.id)).succeeded);
    assert_eq!(agent.json("report")["called_wrong"][0], stopped.id);
    assert!(agent.scull("digest").contains("- Labelled wrong"));
    let explained = agent.ask("alice", &format!("explain {}", stopped.id)).stdout;
    assert!(explained.contains("next: Submit the job again. For 30 days"), "{explained}");
    cluster
        .hang("alice", "-J $'solve\\e[2J'")
        .wait_for_output("you have said that scull was wrong");
}
