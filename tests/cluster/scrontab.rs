//! Slurm disables the scrontab entry of a job that is cancelled or signalled.

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE, wait_until};

#[test]
#[ignore = "scripts/releases runs this on the releases for which Debian has scrontab"]
fn a_stopped_job_keeps_its_entry_even_if_it_asks_for_a_signal() {
    let cluster = Cluster::start();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    // An entry has none of its owner's PATH.
    let hangs = cluster.path("bin").join(HANGS).display().to_string();
    let entry = |options: &str| format!("#SCRON --exclusive {options}\n* * * * * srun {hangs}\n");
    let entries = entry("-J plain") + &entry("-J signal --comment=scull-signal=USR1");
    cluster.write("home/alice/entries", &entries);
    cluster.run("alice", "scrontab entries");

    for job in [0, 1].map(|index| cluster.nth_job("alice", index)) {
        assert_eq!(agent.wait_for_stop(&job.id, "done")["signalled"], false);
        let squeue = format!("squeue --noheader --format=%r --jobs={}", job.id);
        wait_until("it to wait for its next time", || cluster.run("root", &squeue) == "BeginTime");
    }
    assert_eq!(cluster.run("alice", "scrontab -l"), entries.trim());
}
