//! Jobs that are like some which have failed in a row are held, tried and released.

use scull_tests::{Agent, Cluster, Job, MailServer, wait_until};

/// Until `fixed` is there. It lasts, so that the agent can act before the array is through.
const FAILS: &str = "sleep 2; test -e fixed || exit 3";
const ARRAY: &str = "--array=1-40%1 -J import";

fn waiting(cluster: &Cluster, array: &Job, reason: &str) -> usize {
    let listed = cluster
        .run("root", &format!("squeue -h -r -t PD -j {} -O eligibletime:30,reason:30", array.id));
    listed.lines().filter(|it| it.contains(reason)).count()
}

/// Those whose begin time is still to come.
fn held(cluster: &Cluster, array: &Job) -> usize {
    let times = cluster.run(
        "root",
        &format!("SLURM_TIME_FORMAT=%s squeue -h -r -t PD -j {} -O eligibletime", array.id),
    );
    let now = cluster.clock();
    times.lines().filter(|it| it.trim().parse().is_ok_and(|begin: i64| begin > now + 1)).count()
}

#[test]
fn a_failing_array_is_held_and_its_owner_is_told_once_and_can_release_it() {
    let cluster = Cluster::shared();
    let mail = MailServer::start(&cluster);
    let agent = Agent::enforcing(&cluster, &format!("hold.enabled = true\n{}", mail.settings()));
    let array = cluster.submit("alice", &format!("{ARRAY} --hold"), FAILS);
    cluster.run("alice", &format!("scontrol release {0}; scontrol hold {0}_40", array.id));
    wait_until("the hold", || held(&cluster, &array) > 25);
    assert_eq!(
        cluster.submit("alice", "-J import", "true").ending(),
        "COMPLETED",
        "a later job runs"
    );

    wait_until("the email", || !mail.received().is_empty());
    let [letter] = &mail.received()[..] else { panic!("not one: {:?}", mail.received()) };
    let letter = letter.replace("=\n", "");
    assert!(letter.contains("exit code 3") && letter.contains("scull release"), "{letter}");
    assert!(agent.ask("alice", "status").stdout.contains("Held for alice"));
    assert!(agent.ask("alice", &format!("explain {}", array.id)).stdout.contains("in a row"));
    assert!(!agent.ask("bob", &format!("release {}", array.id)).succeeded);
    assert!(agent.ask("alice", "release").succeeded);
    wait_until("the release", || held(&cluster, &array) == 0);

    let failed = || agent.ask("alice", "waste --json").stdout.contains("repeat");
    wait_until("her own figures", failed);
    assert!(
        !agent.ask("bob", "waste").stdout.contains("alice")
            && !agent.ask("bob", "waste --user alice").succeeded
    );
    let before = agent.history().len();
    wait_until("two more failures", || agent.history().len() >= before + 2);
    agent.wait_for_tick();
    assert_eq!(
        (held(&cluster, &array), waiting(&cluster, &array, "JobHeld"), mail.received().len()),
        (0, 1, 1)
    );
    assert_eq!(agent.json("report")["holds"]["enforced"]["holds"], 1);
    agent.scull("waste --mail 4");
    assert!(
        mail.received()
            .iter()
            .any(|it| it.contains("Where your hours") && it.contains("To: alice@"))
    );
}

#[test]
fn a_trial_that_works_releases_the_rest_and_a_dead_agents_hold_runs_out() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, "hold = { enabled = true, trial_after = \"5s\" }");
    let [fixed, broken] = ["alice", "bob"].map(|user| cluster.submit(user, ARRAY, FAILS));
    wait_until("both holds", || [&fixed, &broken].iter().all(|it| held(&cluster, it) > 20));
    cluster.run("alice", "touch fixed");
    agent.wait_for_log("worked");
    wait_until("the release", || held(&cluster, &fixed) == 0);

    assert!(held(&cluster, &broken) > 0);
    agent.end_with("KILL");
    wait_until("the hold to run out", || held(&cluster, &broken) == 0);
}

#[test]
fn an_array_that_was_released_from_a_hold_by_name_is_not_held_again_as_an_array() {
    let cluster = Cluster::shared();
    let agent = Agent::enforcing(&cluster, "hold.enabled = true");
    let first = cluster.submit("alice", "-J import --hold", "exit 3");
    let array = cluster.submit("alice", ARRAY, FAILS);
    cluster.run("alice", &format!("scontrol release {}", first.id));
    wait_until("the hold", || held(&cluster, &array) > 20);
    wait_until("its record", || agent.ask("alice", "release").stdout.contains("releases"));
    wait_until("the release", || held(&cluster, &array) == 0);
    let before = agent.history().len();
    wait_until("three more failures", || agent.history().len() >= before + 3);
    agent.wait_for_tick();
    assert_eq!(held(&cluster, &array), 0);
}

#[test]
fn at_notify_the_owner_is_only_told_and_at_off_not_even_that() {
    let cluster = Cluster::shared();
    let mail = MailServer::start(&cluster);
    let agent = Agent::enforcing(&cluster, &format!("hold.enabled = true\n{}", mail.settings()));
    let off = cluster.submit("bob", &format!("{ARRAY} --scull=off"), FAILS);
    let told = cluster.submit("alice", &format!("{ARRAY} --scull=notify"), FAILS);
    wait_until("the email", || !mail.received().is_empty());
    off.part("_5").ending();
    agent.wait_for_tick();
    assert_eq!([held(&cluster, &off), held(&cluster, &told), mail.received().len()], [0, 0, 1]);
    assert!(mail.received()[0].contains("may fail too"));
}

#[test]
fn shadow_mode_holds_nothing_and_reports_what_it_would_have_saved() {
    let cluster = Cluster::shared();
    let agent = Agent::configure(&cluster, "hold.enabled = true\nlevels.default = \"balanced\"");
    agent.start();
    let array = cluster.submit("alice", ARRAY, FAILS);
    wait_until("a saving", || {
        agent.json("report")["holds"]["shadow"]["failed_hours"].as_f64() > Some(0.0)
    });
    assert_eq!(held(&cluster, &array), 0);
}

#[test]
fn with_no_plugin_in_the_config_an_array_at_off_and_a_job_with_a_deadline_are_not_held() {
    let cluster = Cluster::shared();
    let agent = Agent::configure(
        &cluster,
        "mode = \"enforce\"\nhold.enabled = true\nlevels.default = \"aggressive\"",
    );
    agent.start();
    let off = cluster.submit("bob", &format!("{ARRAY} --scull=off"), FAILS);
    let urgent = cluster.submit("carol", &format!("{ARRAY} --time=1 --deadline=now+1hour"), FAILS);
    let plain = cluster.submit("alice", ARRAY, FAILS);
    wait_until("the hold", || held(&cluster, &plain) > 20);
    [&off, &urgent].iter().for_each(|array| drop(array.part("_4").ending()));
    agent.wait_for_tick();
    assert_eq!([held(&cluster, &off), held(&cluster, &urgent)], [0, 0]);
}
