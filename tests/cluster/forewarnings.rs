//! Owners are warned once of trouble to come, and their healthy twins are not. A tick is a second here.

use scull_tests::Cluster;

use crate::top::{LOAD, site};

#[test]
fn a_leak_is_told_before_its_limit_once_and_not_to_an_owner_who_turned_that_off() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    let leaking = format!("{LOAD} 0.01 0 60 4");
    let quiet = cluster.submit("bob", "--mem=160 --comment=scull-warn=off", &leaking);
    let steady = cluster.submit("carol", "--mem=160", &format!("{LOAD} 0.01 130 60"));
    let leak = cluster.submit("alice", "--mem=160", &leaking);
    let warning = format!("At this rate job {} reaches its 160 MB in about", leak.id);
    leak.wait_for_output(&warning);
    agent.end_with("TERM");
    agent.start();
    assert_eq!(leak.ending(), "COMPLETED");
    assert_eq!(leak.output().matches("scull:").count(), 1, "{}", leak.output());
    assert!(!(quiet.output() + &steady.output()).contains("scull:"));
    assert!(agent.ask("alice", &format!("explain {}", leak.id)).stdout.contains(&warning));
}

#[test]
fn a_timeout_with_nothing_saved_is_told_and_counted_and_a_job_that_saves_is_not() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    let works = |also: &str| {
        format!(
            "{LOAD} 0.02 0 600 & for step in {{1..600}}; do echo step $step; {also} sleep 1; done"
        )
    };
    // They have names of their own, since earlier jobs of one name that finished in time would
    // silence the warning, and other tests leave such jobs on a shared cluster.
    let saves = cluster.submit("bob", "-t1 -J saves", &works("echo $step >state;"));
    let signalled = cluster.submit("carol", "-t1 -J signalled --signal=URG@5", &works(""));
    let unsaved = cluster.submit("alice", "-t1 -J unsaved", &works(""));
    unsaved.wait_for_output("reaches its time limit in about");
    assert_eq!(unsaved.ending(), "TIMEOUT");
    assert!(!(saves.output() + &signalled.output()).contains("scull:"));
    scull_tests::wait_until("its unsaved hours", || {
        let waste = agent.json("waste --user alice");
        waste["findings"]["unsaved"]["cpu_hours"].as_f64() > Some(45.0 / 3600.0)
    });
    let said = agent.ask("alice", &format!("explain {}", unsaved.id)).stdout;
    assert!(said.contains("were not saved") && said.contains("#SBATCH --signal="), "{said}");
}

#[test]
fn a_loop_that_only_retries_is_idle_and_told_and_a_log_whose_figures_change_is_work() {
    let cluster = Cluster::shared();
    let agent = site(&cluster, "");
    let prints = |text: &str| {
        format!(
            "python3 -uc 'import time\nfor n in range(9999): print(time.strftime(\"%T\"), f\"{text}\"); time.sleep(0.5)'"
        )
    };
    let counts = cluster.submit("alice", "", &prints("step {n}"));
    let retries = cluster.submit("bob", "", &prints("no licence, attempt {n}"));
    let on_two_nodes =
        cluster.submit("carol", "-N2", &format!("srun {}", prints("refused, retry {n}")));
    for (user, job) in [("bob", &retries), ("carol", &on_two_nodes)] {
        job.wait_for_output("has printed the same lines for");
        agent.wait_for_progress(user, job, "idle");
    }
    agent.wait_for_progress("alice", &counts, "progressing");
    assert!(!counts.output().contains("scull:"), "{}", counts.output());
}

#[test]
fn processes_on_one_core_and_nodes_that_run_nothing_are_told() {
    let cluster = Cluster::shared();
    let _agent = site(&cluster, "");
    let light = format!("{LOAD} 0.02 0 600");
    let spread = cluster.submit("alice", "-N2", &format!("srun true; {light}"));
    let serial = cluster.submit("bob", "-N3", &light);
    let spins = "nice -n 19 taskset -c 0 sha1sum /dev/zero &";
    let crowded = cluster.submit("carol", "-c4", &format!("{spins} {spins} wait"));
    crowded
        .wait_for_output("has 2 busy processes sharing 1 core, while 3 of its 4 cores there rest");
    cluster.run("carol", &format!("scancel {}", crowded.id));
    serial.wait_for_output("has run nothing on 2 of its 3 nodes");
    assert!(!spread.output().contains("scull:"), "{}", spread.output());
}
