//! No set-up loses an opt-out or a keep.

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE, Job};

/// Jobs that opt out in every way, and hang once `go` is there. `srun` starts their step.
fn opted_out<'a>(cluster: &'a Cluster, srun: &str) -> Vec<Job<'a>> {
    let script = format!(
        "until [[ -e ../scratch/go ]]; do sleep 0.2; done\n{srun} $(type -p simulated-rank) --hang-after 3"
    );
    cluster.write("home/dave/child.sh", &format!("#!/bin/bash\n{script}\n"));
    let parent = cluster.submit("dave", "--scull=off", "sbatch --parsable --exclusive child.sh");
    assert_eq!(parent.ending(), "COMPLETED");
    let jobs = vec![
        cluster.job("dave", parent.output().trim()),
        cluster.submit("alice", "--exclusive --scull=off", &script),
        cluster.submit("alice", "--exclusive", &format!("#SBATCH --scull=off\n{script}")),
        cluster.submit("bob", "--exclusive --comment='scull = off'", &script),
        cluster.submit("bob", "--exclusive --comment=proj:scull=off", &script),
    ];
    jobs.iter().for_each(Job::wait_until_running);
    jobs
}

/// A plain job hangs after the others have, and is the only one that is stopped.
fn assert_only_a_plain_job_is_stopped(cluster: &Cluster, agent: &Agent, others: &[Job]) {
    cluster.write("home/scratch/go", "");
    others.iter().for_each(|job| job.wait_for_output("rank 0 hangs"));
    let plain = cluster.hang("carol", "");
    assert_eq!(plain.ending(), "CANCELLED");
    assert_eq!(agent.jobs_to_stop(), [plain.id]);
    for job in others {
        assert_eq!([job.state(), job.output()], ["RUNNING", "rank 0 hangs\n"], "job {}", job.id);
    }
}

#[test]
fn with_no_plugin_in_the_config_slurms_record_shows_each_opt_out() {
    let cluster = Cluster::shared();
    let mut jobs = opted_out(&cluster, "srun");
    jobs.push(cluster.submit("bob", "--exclusive", &format!("srun --scull=off {HANGS}")));
    let agent = Agent::configure(
        &cluster,
        &format!("{IDLE_RULE}mode = \"enforce\"\nlevels.default = \"aggressive\""),
    );
    agent.start();
    assert_only_a_plain_job_is_stopped(&cluster, &agent, &jobs);
}

#[test]
fn an_srun_with_no_environment_does_not_lose_the_level_of_a_job_that_began_unheard() {
    let cluster = Cluster::shared();
    let bare = "env -i SLURM_CONF=$SLURM_CONF SLURM_JOB_ID=$SLURM_JOB_ID $(type -p srun)";
    let jobs = opted_out(&cluster, bare);
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    assert_only_a_plain_job_is_stopped(&cluster, &agent, &jobs);
}

#[test]
fn after_a_restore_a_job_that_was_kept_since_the_backup_is_only_warned() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let script = format!("srun bash -c 'simulated-rank --until go; {HANGS}'");
    let kept = cluster.submit("alice", "--exclusive", &script);
    agent.wait_for_row(&kept.id, "watched", |row| row["step"] == 0 && row["skipped"].is_null());
    agent.scull("backup copy");
    assert!(agent.ask("alice", &format!("keep {}", kept.id)).succeeded);
    agent.end_with("TERM");
    cluster.run("slurm", "rm -r state; mv copy state");
    agent.start();
    agent.wait_for_log("The store is a copy");
    cluster.write("home/alice/go", "");

    kept.wait_for_output("restored from a backup");
    assert_eq!([cluster.hang("bob", "").ending(), kept.state()], ["CANCELLED", "RUNNING"]);
}

#[test]
fn a_misspelt_level_is_told_to_its_owner() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let job = cluster.hang("alice", "--comment=scull=balnced");
    job.wait_for_output("scull=balnced, which is no level");
    agent.wait_for_skip(&job.id, "its level is off");
}

#[test]
fn two_stops_of_one_wrapped_command_cover_that_command_alone() {
    let cluster = Cluster::shared();
    let _agent = Agent::enforcing(&cluster, IDLE_RULE);
    let wrap = |more: &str| {
        let sbatch = format!("sbatch --parsable --exclusive --wrap 'srun {HANGS} {more}'");
        cluster.job("alice", &cluster.run("alice", &sbatch))
    };
    assert_eq!([wrap(""), wrap("")].map(|job| job.ending()), ["CANCELLED"; 2]);
    let [third, other] = ["", "--seconds 500"].map(wrap);
    third.wait_for_output("will not stop it a third time");
    assert_eq!(other.ending(), "CANCELLED");
}
