//! A stuck job that saves on its signal gets its time, and releases no job that waits for its success.

use scull_tests::{Agent, Cluster, Job, wait_until};

const SITE: &str = r#"
    power.source = "none"
    progress.stop = true
    progress.stuck = { warn = "2s", cautious = "1h", balanced = "1h", aggressive = "3s" }
    stop.grace = "10s"
"#;
const SIGNAL: &str = "--comment=scull-signal=USR1";

fn site(cluster: &Cluster) -> Agent<'_> {
    cluster.compile("cc -O2 -pthread", "hangs/saves_and_exits.c", "saves");
    let agent = Agent::enforcing(cluster, SITE);
    agent.start_probe("");
    agent
}

/// The job gets stuck within seconds of its start, so it is held until its followers are queued.
fn submit_held<'a>(cluster: &'a Cluster, user: &str, options: &str, script: &str) -> Job<'a> {
    cluster.submit(user, &format!("--hold {SIGNAL} {options}"), script)
}

fn release(cluster: &Cluster, job: &Job) {
    cluster.run("root", &format!("scontrol release {}", job.id));
}

fn follower_of<'a>(cluster: &'a Cluster, user: &str, condition: &str, job: &Job) -> Job<'a> {
    cluster.submit(user, &format!("--dependency={condition}:{}", job.id), "true")
}

fn is_waiting(cluster: &Cluster, job: &Job) -> bool {
    cluster.run("root", &format!("squeue --noheader --format=%T --jobs={}", job.id)) == "PENDING"
}

#[test]
fn however_the_script_is_written_the_save_is_whole_and_afterok_waits_for_the_owner() {
    let cluster = Cluster::shared();
    let agent = site(&cluster);
    let jobs = [
        ("alice", "exec srun ../scratch/saves"),
        ("bob", "srun ../scratch/saves; echo went on"),
        ("carol", "../scratch/saves; echo went on"),
        ("dave", "exec ../scratch/saves"),
    ]
    .map(|(user, script)| {
        let job = submit_held(&cluster, user, "", script);
        let [on_success, on_any] =
            ["afterok", "afterany"].map(|kind| follower_of(&cluster, user, kind, &job));
        (job, on_success, on_any)
    });
    let array = cluster.submit(
        "bob",
        &format!("--array=1-9:2%2 --dependency=afterok:{}", jobs[0].0.id),
        "true",
    );
    jobs.iter().for_each(|(job, ..)| release(&cluster, job));

    for ((job, _, on_any), ending) in
        jobs.iter().zip(["COMPLETED", "COMPLETED", "CANCELLED", "COMPLETED"])
    {
        assert_eq!([job.ending(), on_any.ending()], [ending, "COMPLETED"], "{}", job.output());
        assert!(job.output().contains("saved\n"), "{}", job.output());
        assert_eq!(agent.wait_for_stop(&job.id, "done")["signalled"], true);
    }
    agent.wait_for_log("may be unfinished");
    agent.end_with("KILL");
    agent.start();
    agent.wait_for_tick();
    assert!(
        jobs.iter()
            .map(|job| &job.1)
            .chain([&array])
            .all(|follower| is_waiting(&cluster, follower))
    );
    jobs[2].1.wait_until_pending_for("DependencyNeverSatisfied");

    let (job, on_success, _) = &jobs[0];
    let explained = agent.ask("alice", &format!("explain {}", job.id)).stdout;
    assert!(
        explained.contains(&format!("scull keep {}", job.id))
            && explained.contains("scull still holds"),
        "{explained}"
    );
    assert!(!agent.ask("bob", &format!("keep {}", job.id)).succeeded);
    let kept = agent.ask("alice", &format!("keep {}", job.id));
    assert!(kept.succeeded, "{kept:?}");
    assert_eq!([on_success.ending(), array.part("_9").ending()], ["COMPLETED"; 2]);
}

#[test]
fn a_job_that_asked_for_a_requeue_gets_it_after_its_save_and_is_still_waited_for() {
    let cluster = Cluster::shared();
    let agent = site(&cluster);
    let script = "((SLURM_RESTART_COUNT)) || exec srun ../scratch/saves";
    let job = submit_held(&cluster, "alice", "--requeue --scull-stop=requeue", script);
    let follower = follower_of(&cluster, "alice", "afterok", &job);
    release(&cluster, &job);

    assert_eq!(agent.wait_for_stop(&job.id, "done")["action"], "requeue");
    agent.wait_for_log("wait for its next run");
    follower.wait_until_pending_for("Dependency");
    wait_until("its second run", || {
        cluster.try_run("root", &format!("scontrol update JobId={} StartTime=now", job.id));
        !is_waiting(&cluster, &job)
    });
    assert_eq!(follower.ending(), "COMPLETED");
}

#[test]
fn a_dependent_that_comes_late_is_held_or_refused_and_its_own_owner_can_learn_why() {
    let cluster = Cluster::shared();
    let agent = site(&cluster);
    cluster.write("home/scratch/next.sh", "sbatch --dependency=afterok:$1 --wrap 'touch ran'");
    let chained = cluster.submit(
        "alice",
        SIGNAL,
        "srun ../scratch/saves; sh ../scratch/next.sh $SLURM_JOB_ID; true",
    );
    let both = "exec srun ../scratch/saves : ../scratch/saves";
    let heterogeneous = submit_held(&cluster, "carol", "-n1 : -n1", both);
    let second = heterogeneous.id.parse::<u32>().unwrap() + 1;
    let on_second = cluster.submit("bob", &format!("--dependency=afterok:{second}"), "true");
    release(&cluster, &heterogeneous);

    assert_eq!(chained.ending(), "COMPLETED");
    assert!(chained.output().contains("This job was not submitted"), "{}", chained.output());
    let after_it = format!("sbatch --dependency=afterok:{} --wrap true", chained.id);
    let refused = cluster.try_run("alice", &after_it);
    assert!(!refused.succeeded && refused.stderr.contains("may be unfinished"), "{refused:?}");
    wait_until("a keep of the ended job", || {
        agent.ask("alice", &format!("keep {}", chained.id)).succeeded
    });
    cluster.run("alice", &after_it);
    wait_until("a second keep to say that the first one holds", || {
        agent.ask("alice", &format!("keep {}", chained.id)).stdout.contains("is kept already")
    });

    assert_eq!(heterogeneous.part("+0").ending(), "COMPLETED");
    on_second.wait_until_pending_for("JobHeldUser");
    let explained = agent.ask("bob", &format!("explain {}", on_second.id)).stdout;
    assert!(explained.contains(&format!("scontrol release {}", on_second.id)), "{explained}");
}
