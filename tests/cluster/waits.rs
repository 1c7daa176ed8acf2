//! A job is judged by what it waits for, and only its owner is shown where it waits.

use std::fs;

use scull_tests::{Agent, Cluster, repository, wait_for, wait_until};
use serde_json::{Value, json};

use crate::{gpus::pid_of, hangs::turn};

/// An idle job has the shipped times, but for its sooner warning.
const QUICK: &str = r#"
    power.source = "none"
    progress.stop = true
    progress.stuck = { warn = "2s", cautious = "1h", balanced = "1h", aggressive = "4s" }
    progress.idle = { warn_sooner = "3s" }
"#;

fn site<'a>(cluster: &'a Cluster, settings: &str) -> Agent<'a> {
    cluster.compile("cc -g -pthread", "hangs/locked.c", "locked");
    let agent = Agent::enforcing(cluster, &format!("{QUICK}\n{settings}"));
    agent.start_probe("");
    agent
}

fn replay(cluster: &Cluster, user: &str, file: &str) -> Value {
    let command = format!("scull --config no-such.toml --json inspect --replay {file}");
    serde_json::from_str(&cluster.run(user, &command)).unwrap()
}

#[test]
fn a_hung_python_job_beside_a_monitor_is_stopped_and_only_its_owner_gets_its_line_and_recording() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "slurm.admin_comment = true");
    let program = repository().join("tests/programs/hangs/full_pipe.py");
    fs::copy(program, cluster.path("home/alice/tally.py")).unwrap();
    let job = cluster.submit("alice", "", "vmstat 1 >vmstat.log &\npython3 tally.py");
    assert_eq!(job.ending(), "CANCELLED");
    let detail = agent.wait_for_stop(&job.id, "done")["progress"]["detail"].clone();
    let detail = detail.as_str().unwrap();
    assert!(detail.contains("full pipe") && detail.contains("tally.py:6"), "{detail}");
    assert!(job.output().contains(detail), "{}", job.output());
    let [explain, record] = [("explain", ""), ("inspect", "--record hang.json")]
        .map(|(command, options)| format!("{command} {} {options}", job.id));
    let explained = agent.ask("alice", &explain).stdout;
    assert!(
        explained.contains("<module> (tally.py:6)") && explained.contains("--record"),
        "{explained}"
    );

    wait_until("the comment", || job.field("admincomment").contains("it was stuck for"));
    let mut shown =
        [&explain, &record, "status", "--json status"].map(|command| agent.ask("bob", command));
    assert!(!shown[0].succeeded && !shown[1].succeeded, "{shown:?}");
    shown[0].stdout += &(job.field("admincomment") + &agent.metrics());
    assert!(!format!("{shown:?}").contains("tally"), "{shown:?}");
    assert!(!cluster.path("home/bob/hang.json").exists());

    let fetched = agent.ask("alice", &record);
    assert!(fetched.succeeded, "{fetched:?}");
    let replayed = replay(&cluster, "alice", "hang.json");
    assert_eq!(replayed["state"], "stuck");
    assert!(replayed["summary"].as_str().unwrap().ends_with(detail), "{replayed}");
    assert!(cluster.read("home/alice/hang.json").contains("\"observation\""));
}

#[test]
fn shadow_mode_keeps_recordings_too_and_a_job_with_no_notice_gives_its_latest_look() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "mode = \"shadow\"");
    let hung = cluster.submit("alice", "", "../scratch/locked");
    let sleeper = cluster.submit("bob", "", "sleep 600");
    agent.wait_for_stop(&hung.id, "shadow");
    cluster.run("alice", &format!("scancel {}", hung.id));
    assert_eq!(hung.ending(), "CANCELLED");
    agent.wait_for_progress("bob", &sleeper, "idle");
    for (job, owner, state) in [(&hung, "alice", "stuck"), (&sleeper, "bob", "idle")] {
        let record = format!("inspect {} --record seen.json", job.id);
        assert!(!agent.ask("carol", &record).succeeded);
        let fetched = agent.ask(owner, &record);
        assert!(fetched.succeeded, "{fetched:?}");
        agent.scull(&record);
        for user in [owner, "slurm"] {
            assert_eq!(replay(&cluster, user, "seen.json")["state"], state);
        }
    }
}

#[test]
fn an_mpi_job_that_polls_for_its_input_is_told_once_and_completes_when_the_file_comes() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    cluster.compile("mpicc.mpich -g", "hangs/awaits_input.c", "awaits_input");
    let _turn = turn();
    let job = cluster.submit("alice", "-N2", "srun --mpi=pmi2 ../scratch/awaits_input");
    job.wait_for_output("This is only a warning");
    assert!(job.output().contains("is waiting for a file"), "{}", job.output());
    let answer = wait_for("longer than a stuck job would have had", || {
        let answer = agent.wait_for_progress("alice", &job, "idle");
        (answer["lasted_s"].as_i64() > Some(8)).then_some(answer)
    });
    assert_eq!(answer["suspects"][0]["rank"], 0, "{answer}");
    cluster.run("alice", "touch input.dat");
    assert_eq!(job.ending(), "COMPLETED");
    let verdicts: Vec<_> =
        agent.decisions().iter().map(|decision| decision["verdict"].clone()).collect();
    assert_eq!(verdicts, ["warn"]);
}

#[test]
fn after_a_failed_step_light_work_is_progress_and_a_script_that_sleeps_is_only_warned() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    let lightly = "import hashlib, time\ndigest = b''\nwhile True:\n    \
                   for _ in range(5000): digest = hashlib.sha256(digest).digest()\n    time.sleep(1)";
    let worker = cluster.submit("alice", "", &format!("srun false; python3 -c \"{lightly}\""));
    let sleeper =
        cluster.submit("bob", "", "srun false; until [ -e go ]; do sleep 1; done; srun true");
    sleeper.wait_for_output("Its last step failed. This is only a warning");
    wait_until("longer than a stuck job would have had", || {
        agent.wait_for_progress("bob", &sleeper, "idle")["lasted_s"].as_i64() > Some(8)
    });
    agent.wait_for_progress("alice", &worker, "progressing");
    assert!(!worker.output().contains("scull:"), "{}", worker.output());
    cluster.run("bob", "touch go");
    assert_eq!(sleeper.ending(), "COMPLETED");
    assert_eq!(agent.jobs_to_stop(), [""; 0]);
}

#[test]
fn jobs_that_claim_millions_of_ranks_neither_grow_the_agent_nor_hide_a_hang() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    let peak_kilobytes = || -> u64 {
        cluster
            .run("slurm", "awk '/^VmHWM/ { print $2 }' /proc/$(<agent.pid)/status")
            .parse()
            .unwrap()
    };
    agent.wait_for_tick();
    let before = peak_kilobytes();
    let boasters =
        [(); 8].map(|()| cluster.submit("bob", "", "RANK=0 WORLD_SIZE=4000000 sleep 600"));
    boasters.iter().for_each(|job| drop(agent.wait_for_progress("bob", job, "idle")));
    let hung = cluster.submit("alice", "", "../scratch/locked");
    assert_eq!(hung.ending(), "CANCELLED");
    assert_eq!(agent.jobs_to_stop(), [hung.id.as_str()]);
    let after = peak_kilobytes();
    assert!(after < before + 30_000, "the agent grew from {before} kB to {after} kB");
}

#[test]
fn a_program_in_a_folder_that_only_its_owner_can_read_gets_its_functions_and_lines() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    let script = "umask 077; mkdir private; cp ../scratch/locked private; exec private/locked";
    let job = cluster.submit("alice", "--scull=notify", script);
    let answer = agent.wait_for_progress("alice", &job, "stuck");
    let stack = answer["stacks"][0]["stack"].as_array().unwrap();
    let own = [json!("add_entry (locked.c:7)"), json!("main (locked.c:11)")];
    assert!(stack.windows(2).any(|frames| frames == own), "{answer}");
}

#[test]
fn ranks_on_two_nodes_that_both_receive_are_stopped_unless_a_subshell_will_end_them() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    let program = "import os, socket, time\n\
        name = 'port.' + os.environ['SLURM_JOB_ID']\n\
        if os.environ['SLURM_PROCID'] == '0':\n    \
            server = socket.create_server(('127.0.0.1', 0))\n    \
            os.symlink(str(server.getsockname()[1]), name)\n    \
            peer = server.accept()[0]\n\
        else:\n    \
            while not os.path.islink(name): time.sleep(0.1)\n    \
            peer = socket.create_connection(('127.0.0.1', int(os.readlink(name))))\n\
        peer.recv(1)\n";
    cluster.write("home/scratch/receive.py", program);
    let step = "srun /usr/bin/python3 ../scratch/receive.py";
    let watchdog = "(until [ -e STOP ]; do sleep 1; done; scancel $SLURM_JOB_ID.0) &";
    let guarded = cluster.submit("alice", "-N2", &format!("{watchdog}\n{step}"));
    guarded.part(".0").wait_until_running();
    let hung = cluster.submit("bob", "-N2", step);
    assert_eq!([hung.ending(), guarded.state()], ["CANCELLED", "RUNNING"]);
    assert_eq!(agent.jobs_to_stop(), [hung.id]);
}

#[test]
fn a_file_system_that_never_answers_costs_only_its_own_jobs_evidence() {
    let cluster = Cluster::start();
    cluster.compile("cc -g -pthread", "hangs/locked.c", "locked");
    let server = repository().join("tests/programs/stalling_mount.py");
    cluster.write("home/scratch/server.py", &fs::read_to_string(server).unwrap());
    cluster.run("root", "cd home/scratch; mkdir mount; /usr/bin/python3 server.py . mount stall");
    let on_mount =
        cluster.submit("alice", "--scull=notify", "echo $$; exec ../scratch/mount/locked");
    let pid = pid_of(&on_mount);
    wait_until("its deadlock", || {
        cluster.run("root", &format!("cat /proc/{pid}/wchan")).contains("futex")
    });
    cluster.write("home/scratch/stall", "");

    let agent = site(&cluster, "");
    let other = cluster.submit("bob", "", "../scratch/locked");
    assert_eq!(other.ending(), "CANCELLED");
    wait_until("its reader to be given up on", || {
        let answer = agent.wait_for_progress("alice", &on_mount, "unknown");
        answer["summary"].as_str().unwrap().contains("could not be read in time")
    });
    let printed = cluster.run("root", &format!("scull inspect --pid {pid} --for 1s --every 1s"));
    assert!(printed.contains("could not be read in time"), "{printed}");

    fs::remove_file(cluster.path("home/scratch/stall")).unwrap();
    agent.wait_for_progress("alice", &on_mount, "stuck");
}

#[test]
fn deep_stacks_are_cut_to_fit_a_reply_and_their_recording_comes_whole_in_pieces() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, QUICK);
    let job = cluster.submit("alice", "-w n[1-4] --scull=notify", "sleep 600");
    let frame = |rank: u32, depth: u32| format!("{:x<290}_{rank}_{depth} (a.cpp:1)", "solve");
    let [address, munge] = ["AGENT_ADDRESS", "MUNGE_SOCKET"].map(|name| cluster.setting(name));
    for number in 1..=4 {
        let group = |rank| {
            let stack: Vec<_> = (0..32).map(|depth| frame(rank, depth)).collect();
            let activity = json!({ "kind": "asleep", "words": "waiting for a lock" });
            json!({ "activity": activity, "program": "solve", "stack": stack, "members": [{ "rank": rank, "pid": 9 }] })
        };
        let look = json!({ "method": scull_progress::METHOD, "quiet_s": 9, "parts": [group(2 * number), group(2 * number + 1)] });
        let jobs = json!([{ "id": job.id.parse::<u32>().unwrap(), "look": look }]);
        let moment = json!({ "at": "report", "node": format!("n{number}"), "facilities": { "tracking": "cgroup" }, "jobs": jobs });
        let file = format!("home/scratch/report{number}");
        cluster.write(
            &file,
            &json!({ "version": 1, "nonce": "n", "body": { "moment": moment } }).to_string(),
        );
        let send = format!(
            "munge --socket {munge} --input {file} >/dev/tcp/{}",
            address.replace(':', "/")
        );
        cluster.spawn("root", &format!("bash -c 'while sleep 1; do {send}; done'"));
    }
    job.wait_for_output("This is only a warning");
    for command in ["inspect", "--json inspect", "explain", "--json explain"] {
        let answer = agent.ask("alice", &format!("{command} {}", job.id));
        assert!(answer.stdout.contains(&frame(9, 0)), "{command}: {}", answer.stderr);
    }
    wait_until("the recording", || {
        agent.ask("alice", &format!("explain {}", job.id)).stdout.contains("--record")
    });
    let fetched = agent.ask("alice", &format!("inspect {} --record deep.json", job.id));
    assert!(fetched.succeeded, "{}", fetched.stderr);
    let replayed = replay(&cluster, "alice", "deep.json");
    assert_eq!(replayed["state"], "stuck");
    assert_eq!(replayed["stacks"][5]["stack"].as_array().unwrap().len(), 32);
}
