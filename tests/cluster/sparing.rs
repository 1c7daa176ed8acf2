//! Jobs that are spared at random, and what is learned from them.

use scull_tests::{Agent, Cluster, HANGS, IDLE_RULE, wait_until};

#[test]
fn spared_jobs_are_only_warned_and_put_a_level_that_is_wrong_back_to_notify() {
    let cluster = Cluster::shared();
    let agent =
        Agent::enforcing(&cluster, &format!("{IDLE_RULE}sparing.share = 1\nstop.grace = \"0s\""));
    // They only look hung: each ends well once it has been spared.
    let script = format!(
        "{HANGS} & until [[ -e done.$SLURM_ARRAY_TASK_ID ]]; do read -t 1 <> <(:); done; kill %1"
    );
    let array = cluster.submit("alice", "--exclusive --array=1-12", &script);
    for tasks in [1..=8, 9..=12] {
        tasks.clone().for_each(|task| {
            drop(agent.wait_for_stop(&array.part(&format!("_{task}")).id, "spared"))
        });
        agent.end_with("KILL");
        agent.start();
        agent.wait_for_tick();
        tasks.for_each(|task| cluster.write(&format!("home/alice/done.{task}"), ""));
    }
    agent.wait_for_log("level aggressive is over its budget");
    cluster.wait_until_idle();
    wait_until("every ending", || agent.json("report")["spared"]["ended"] == 12);
    assert_eq!(agent.json("report")["spared"]["jobs"], 12);
    let output = array.part("_4").output();
    assert!(
        output.matches("scull:").count() == 1 && output.contains("It is left to run"),
        "{output}"
    );

    let later = cluster.hang("bob", "");
    later.wait_for_output("this level has lately been wrong too often");
    agent.scull("resume --budgets");
    agent.wait_for_stop(&later.id, "spared");
}
