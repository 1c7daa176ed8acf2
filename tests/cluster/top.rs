//! `scull top` shows what running jobs waste, in a pipe and in a real terminal, and `scull explain`
//! what a finished one used.

use scull_tests::{Agent, Cluster, repository, wait_for, wait_until};
use serde_json::Value;

pub const LOAD: &str = "python3 ../scratch/load.py";

/// Its agent only warns.
pub fn site<'a>(cluster: &'a Cluster, settings: &str) -> Agent<'a> {
    let load = std::fs::read_to_string(repository().join("tests/programs/loads/load.py")).unwrap();
    cluster.write("home/scratch/load.py", &load);
    let agent = Agent::enforcing(cluster, &format!("power.source = \"none\"\n{settings}"));
    agent.start_probe("");
    wait_until("the probe", || agent.metrics().contains("scull_probes 8"));
    agent
}

fn rows(agent: &Agent<'_>, user: &str) -> Vec<Value> {
    serde_json::from_str(&agent.ask(user, "--json top").stdout).unwrap()
}

#[test]
fn top_lists_jobs_by_their_waste_shows_users_their_own_and_works_in_a_terminal() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "progress.stuck = { warn = \"2s\" }");
    cluster.compile("cc -g -pthread", "hangs/locked.c", "locked");
    let hung = cluster.submit("bob", "-c8 -J $'hung\\e[2J'", "../scratch/locked");
    hung.wait_until_running();
    let light = cluster.submit("alice", "-c2 -J light", &format!("{LOAD} 0.1 10 600"));
    let all = wait_for("both jobs' rows", || {
        Some(rows(&agent, "root")).filter(|all| {
            all.len() == 2 && all[0]["action"] == "warned" && all[1]["cpus_used"].is_f64()
        })
    });
    assert_eq!(
        [&all[0]["id"], &all[0]["state"], &all[1]["id"]],
        [&*hung.id, "stuck", &*light.id],
        "{all:?}"
    );
    assert!(
        all[0]["wasted_cpu_hours"].as_f64() > all[1]["wasted_cpu_hours"].as_f64()
            && all[0]["cpus"] == 8
    );
    assert_eq!(
        rows(&agent, "alice").iter().map(|row| &row["id"]).collect::<Vec<_>>(),
        [&*light.id]
    );
    let piped = agent.scull("top --filter 'BOB stuck' | cat");
    assert!(
        piped.contains("hung\\u{1b}[2J")
            && piped.contains("at locked.c:7")
            && !piped.contains("alice"),
        "{piped}"
    );

    let tmux = |command: &str| {
        cluster.run("slurm", &format!("SHELL=/bin/bash tmux -u -S tmux.socket {command}"))
    };
    let after = |keys: &str, what: &str, is_shown: &dyn Fn(&str) -> bool| {
        tmux(&format!("send-keys {keys}"));
        wait_until(what, || is_shown(&tmux("capture-pane -p")));
    };
    tmux(
        "new-session -d -x 80 -y 24 'scull --config scull.toml top; echo ended with $?; sleep 600'",
    );
    after("Home", "bob's job first", &|screen| {
        screen.contains("alice")
            && screen.find("bob").is_some_and(|bob| Some(bob) < screen.find("alice"))
    });
    after("Enter", "its stack", &|screen| screen.contains("(locked.c:7)"));
    after("Escape", "the list", &|screen| screen.contains("2 running jobs"));
    after("s s s s s s", "alice's job first", &|screen| {
        screen.contains("sort (user)") && screen.find("alice") < screen.find("bob")
    });
    after("/ l i g h t Enter", "her job alone", &|screen| {
        screen.contains("1 running job,") && !screen.contains("bob")
    });
    agent.ask("alice", &format!("keep {}", light.id));
    after("Home", "a refresh", &|screen| screen.contains("kept"));
    after("q", "its end", &|screen| screen.contains("ended with 0"));
}

#[test]
fn explain_gives_a_cancelled_jobs_use_by_node_which_slurm_has_lost_to_its_owner_alone() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    let job = cluster.submit(
        "alice",
        "-N2 -c4 --mem=1000",
        &format!("srun bash -c 'exec {LOAD} 0.0$((4 + 4 * SLURM_PROCID)) 200 600'"),
    );
    job.wait_until_running();
    cluster.wait_for_clock(cluster.clock() + 25);
    cluster.run("alice", &format!("scancel {}", job.id));
    let explain = format!("--json explain {}", job.id);
    let review = wait_for("its review", || {
        let answer: Value = serde_json::from_str(&agent.ask("alice", &explain).stdout).ok()?;
        Some(answer["use"][0].clone())
            .filter(|review| review["measured_share"].as_f64() > Some(0.7))
    });
    // The tests starve each other, so the figures to 5% are those of `scripts/bench usage`.
    let is_near =
        |figure: &Value, known: f64| (figure.as_f64().unwrap() / known - 1.0).abs() < 0.35;
    assert!(
        is_near(&review["cpus_used"], 0.12) && is_near(&review["by_node"][1]["cpus_used"], 0.08),
        "{review}"
    );
    assert!(
        is_near(&review["memory_peak_bytes"], 210e6) && review["memory_asked_bytes"] == 1000 << 20,
        "{review}"
    );
    assert!(!agent.ask("bob", &explain).succeeded);
}

#[test]
fn forked_workers_count_what_they_share_once_and_an_ended_process_may_have_held_more() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    let forks = "import os, time; shared = b'x' * 10**8; os.fork(); os.fork(); time.sleep(8); \
        del shared; time.sleep(4)";
    let script = format!("{LOAD} 0.5 0 1; python3 -c \"{forks}\"; true");
    let job = cluster.submit("alice", "--mem=2000", &script);
    let review = wait_for("its review", || {
        let answer = agent.ask("alice", &format!("--json explain {}", job.id)).stdout;
        let review = serde_json::from_str::<Value>(&answer).ok()?["use"][0].clone();
        Some(review).filter(|review| review["memory_peak_bytes"].as_f64() > Some(1e8))
    });
    assert!(review["memory_peak_bytes"].as_f64() < Some(1.5e8), "{review}");
    assert!(!review["next_time"].to_string().contains("--mem"), "{review}");
}
