//! From a finding to a stop, and all that comes between.

use scull_cluster::Outcome::*;
use scull_engine::{Action, Brake, Scope, Settings, Sparing};

use crate::site::{Event, HUNG, MINUTE, Site, finding, lasted, plain, settings, stuck};

/// A site whose one job has just had its notice.
fn under_notice(comment: &str) -> Site {
    let mut site = Site::enforcing();
    site.hang("ann", comment);
    site.tick();
    assert_eq!(site.outcomes(0), [Grace]);
    site
}

#[test]
fn a_hung_job_is_told_and_is_cancelled_when_its_grace_period_is_up() {
    let mut site = under_notice("");
    site.tick();
    assert!(site.jobs[0].was_told("will be cancelled in 2 min") && site.jobs[0].ending.is_none());
    site.tick();
    assert_eq!((site.jobs[0].ending, site.outcomes(0)), (Some("CANCELLED"), vec![Done]));
    assert_eq!(site.disk[0].outcome_at - site.disk[0].at, 120);
}

#[test]
fn each_objection_and_each_doubt_calls_a_stop_off_and_says_why() {
    let cases: [(Event, &str); 10] = [
        (|site| site.keep(0, false), "kept with `scull keep`"),
        (|site| site.faults.keeps_at_last_look = true, "kept with `scull keep`"),
        (|site| site.call_wrong(0), "scull was wrong"),
        (|site| site.instructions.is_paused = true, "paused"),
        (|site| site.jobs[0].now.components[0].comment += " scull=notify", "no longer over"),
        (|site| site.score(0, 0.1), "it has recovered"),
        (|site| site.score(0, 0.6), "no longer over"),
        (|site| site.jobs[0].findings = None, "no readings"),
        (|site| site.faults.power_is_down = true, "no power"),
        (|site| site.shut_down(), "shutting down"),
    ];
    for (event, why) in cases {
        let mut site = under_notice("");
        event(&mut site);
        site.ticks(2);
        assert_eq!((site.outcomes(0)[0], site.jobs[0].ending), (Withdrawn, None), "{why}");
        assert!(site.jobs[0].was_told(why), "{why}: {:?}", site.jobs[0].output);
    }
}

#[test]
fn a_kept_task_runs_on_alone_and_a_kept_array_whole() {
    for (whole_array, second) in [(false, Some("CANCELLED")), (true, None)] {
        let mut site = Site::enforcing();
        let tasks = ["7_1", "7_2"].map(|id| site.start(id, ("ann", "sim"), "scull=balanced", 1));
        tasks.into_iter().for_each(|task| site.score(task, HUNG));
        site.keep(0, whole_array);
        site.ticks(5);
        assert_eq!([site.jobs[0].ending, site.jobs[1].ending], [None, second]);
    }
}

#[test]
fn a_grace_period_begins_again_after_owners_could_not_object() {
    let faults: [fn(&mut Site); 3] = [
        |site| site.faults.slurm_is_down = true,
        |site| site.faults.slurm_is_slow = true,
        |site| site.faults.disk_is_full = true,
    ];
    for fault in faults {
        let mut site = under_notice("");
        site.tick();
        fault(&mut site);
        site.ticks(3);
        site.faults = Default::default();
        site.tick();
        assert_eq!(site.jobs[0].ending, None);
        site.ticks(2);
        assert_eq!(site.jobs[0].ending, Some("CANCELLED"));
    }
}

#[test]
fn a_clock_that_jumps_ahead_cuts_no_grace_period_short() {
    let mut site = under_notice("");
    site.now.time += 7200;
    site.tick();
    assert_eq!(site.outcomes(0), [Grace]);
}

#[test]
fn a_restart_gives_a_new_notice_but_no_step_gets_a_fourth() {
    let mut site = under_notice("");
    for _ in 0..4 {
        site.restart();
        site.tick();
    }
    assert_eq!((site.outcomes(0), site.jobs[0].ending), (vec![Withdrawn; 3], None));
}

#[test]
fn a_job_whose_owner_cannot_be_told_is_left_alone() {
    let mut site = Site::enforcing();
    site.faults.messages_are_lost = true;
    site.hang("ann", "scull-signal=USR1");
    site.ticks(9);
    assert_eq!((site.outcomes(0), site.jobs[0].signals.len()), (vec![Undelivered; 3], 0));
}

#[test]
fn a_cancel_is_tried_at_three_ticks_and_then_recorded_as_failed() {
    let mut site = under_notice("");
    site.faults.cancels_fail = true;
    site.ticks(3);
    assert_eq!(site.outcomes(0), [Acting]);
    site.tick();
    site.faults.cancels_fail = false;
    site.ticks(5);
    assert_eq!((site.outcomes(0), site.jobs[0].ending), (vec![Failed], None));
}

#[test]
fn a_job_or_step_that_ends_by_itself_takes_nothing_with_it() {
    let mut site = under_notice("");
    site.jobs[0].now.steps.clear();
    site.ticks(5);
    assert_eq!((site.outcomes(0), site.jobs[0].ending), (vec![Withdrawn], None));

    let mut site = under_notice("");
    site.jobs[0].now.components[0].start += 60;
    site.score(0, 0.1);
    site.ticks(5);
    assert_eq!(
        (site.disk[0].outcome, site.jobs[0].ending),
        (Overtaken, None),
        "a later run of its id"
    );
}

#[test]
fn the_notice_gives_the_time_that_a_checkpoint_takes_if_that_is_longer() {
    let mut site = under_notice("scull-checkpoint=USR2@10m");
    site.ticks(9);
    assert!(site.jobs[0].was_told("cancelled in 10 min") && site.jobs[0].ending.is_none());
    site.tick();
    assert_eq!(site.jobs[0].ending, Some("CANCELLED"));
}

#[test]
fn each_action_does_what_it_says_and_notify_ends_nothing() {
    use Action::*;
    for (action, ending, steps) in [
        (CancelJob, Some("CANCELLED"), 1),
        (CancelStep, None, 0),
        (Requeue, Some("requeued"), 1),
        (Hold, Some("held"), 1),
        (Notify, None, 1),
    ] {
        let mut site = Site::enforcing();
        site.settings.rules.action = action;
        site.hang("ann", "");
        site.ticks(5);
        assert_eq!(
            (site.jobs[0].ending, site.jobs[0].now.steps.len()),
            (ending, steps),
            "{action:?}"
        );
    }
}

#[test]
fn a_step_in_company_is_stopped_alone() {
    let mut site = Site::enforcing();
    let job = site.start("7", ("ann", "sim"), "scull=balanced", 2);
    site.score(job, HUNG);
    site.ticks(3);
    assert_eq!(site.disk[0].scope, Scope::Step);
}

#[test]
fn of_detectors_side_by_side_one_that_may_stop_the_job_comes_first() {
    let mut site = Site::enforcing();
    let [warned, stopped] = [(); 2].map(|()| site.hang("ann", ""));
    let rule = lasted("idle-rule");
    site.jobs[warned].findings = Some(vec![finding("cnn", HUNG, false)]);
    site.jobs[stopped].findings = Some(vec![finding("cnn", HUNG, false), rule]);
    site.ticks(5);
    assert!(
        site.jobs[warned].was_told("has not been validated") && site.jobs[warned].ending.is_none()
    );
    assert_eq!(
        (site.disk[1].model.as_str(), site.jobs[stopped].ending),
        ("idle-rule", Some("CANCELLED"))
    );
    assert!(site.jobs[stopped].was_told("idle for 30 min") && !site.jobs[stopped].was_told("%"));
    assert_eq!((site.disk[1].p_failed, site.disk[1].threshold), (None, None));
}

#[test]
fn a_job_is_left_alone_until_its_script_is_read_and_for_good_if_that_exempts_it() {
    for (is_exempt, ending) in [(false, Some("CANCELLED")), (true, None)] {
        let mut site = Site::enforcing();
        site.settings.rules.exempt_idle_by_design = true;
        site.hang("ann", "");
        site.jobs[0].record = None;
        site.ticks(5);
        assert_eq!(site.disk, []);
        site.jobs[0].record = Some(plain());
        if is_exempt {
            site.jobs[0].make_head_job();
        }
        site.ticks(5);
        assert_eq!(site.jobs[0].ending, ending);
    }
}

#[test]
fn a_job_at_notify_is_warned_once_and_one_that_the_plugin_missed_is_not_judged() {
    let mut site = Site::enforcing();
    site.hang("ann", "scull=notify");
    site.ticks(5);
    assert_eq!((site.jobs[0].output.len(), site.jobs[0].was_told("only a warning")), (1, true));

    let mut site = Site::new(Settings { has_plugin: true, ..settings() }, true);
    site.hang("ann", "");
    site.ticks(5);
    assert_eq!(site.disk, []);
}

#[test]
fn a_spared_job_is_warned_once_and_counts_only_if_it_would_have_been_stopped() {
    let sparing = Some(Sparing { share: 1.0, secret: [0; 16] });
    let mut site = Site::new(Settings { sparing, grace: 3 * MINUTE, ..settings() }, true);
    let [stays, recovers] = [(); 2].map(|()| site.hang("ann", "scull-signal=USR1"));
    site.ticks(2);
    site.score(recovers, 0.1);
    site.ticks(3);
    site.restart();
    site.ticks(5);
    assert_eq!([site.outcomes(stays), site.outcomes(recovers)], [[Spared], [Withdrawn]]);
    for job in &site.jobs {
        assert!(
            job.output.len() == 1 && job.was_told("at random") && job.signals.is_empty(),
            "{:?}",
            job.output
        );
    }
}

#[test]
fn a_stuck_job_is_never_spared_if_its_owner_chose_its_level_or_asked_for_a_requeue() {
    let sparing = Some(Sparing { share: 1.0, secret: [0; 16] });
    for (comment, ending) in [
        ("", None),
        ("scull=balanced", Some("CANCELLED")),
        ("scull-stop=requeue", Some("requeued")),
    ] {
        let mut site = Site::new(Settings { sparing, ..settings() }, true);
        site.settings.rules.levels.default = scull_cluster::Level::Balanced;
        site.start("7", ("ann", "sim"), comment, 1);
        site.jobs[0].findings = Some(vec![stuck()]);
        site.ticks(5);
        assert_eq!(
            (site.jobs[0].ending, site.disk[0].spare_chance),
            (ending, Some(f32::from(ending.is_none())))
        );
        assert!(!site.jobs[0].output.is_empty());
    }
}

#[test]
fn the_same_work_is_known_by_its_script_and_not_by_its_name_alone() {
    let mut site = Site::enforcing();
    let endings = [("wrap", "a"), ("wrap", "a"), ("wrap", "b"), ("wrap", "a"), ("renamed", "a")]
        .map(|(name, work)| {
            let job = site.start(&site.jobs.len().to_string(), ("ann", name), "scull=balanced", 1);
            site.jobs[job].record.as_mut().unwrap().work = Some(work.into());
            site.score(job, HUNG);
            site.restart();
            site.ticks(4);
            site.jobs[job].ending.is_some()
        });
    assert_eq!(endings, [true, true, true, false, true]);
}

#[test]
fn after_a_restore_the_jobs_from_before_it_are_only_warned() {
    let mut site = Site::enforcing();
    let kept = site.hang("ann", "");
    site.keep(kept, false);
    site.restore();
    site.ticks(11);
    let later = site.hang("ann", "");
    site.ticks(5);
    assert_eq!([site.jobs[kept].ending, site.jobs[later].ending], [None, Some("CANCELLED")]);
    assert_eq!(site.disk[0].held, Some(Brake::Restored));
}

#[test]
fn a_misspelt_level_counts_as_off_and_its_owner_is_told_once() {
    let mut site = Site::enforcing();
    site.hang("ann", "scull=balnced");
    site.ticks(3);
    site.restart();
    site.ticks(3);
    assert_eq!((site.jobs[0].output.len(), site.jobs[0].ending), (1, None));
    assert!(site.jobs[0].was_told("scull=balnced, which is no level"));
}
