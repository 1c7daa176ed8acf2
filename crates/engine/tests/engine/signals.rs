//! A signal before a stop, and the jobs that wait for the signalled one to succeed.

use scull_cluster::{Outcome::*, WholeStep};
use scull_engine::Action;

use crate::site::{Event, HUNG, OnSignal, Site, stuck};

/// A site whose one job, which another follows, is about to get its notice.
fn hung(comment: &str, on_signal: OnSignal) -> Site {
    let mut site = Site::enforcing();
    site.hang("ann", comment);
    site.jobs[0].on_signal = on_signal;
    site.follow(0);
    site
}

#[test]
fn a_job_that_saves_and_ends_completed_releases_nothing_until_its_owner_keeps_it() {
    let mut site = hung("scull-signal=USR1", OnSignal::EndsJob);
    site.ticks(2);
    site.restart();
    site.ticks(5);
    assert_eq!((site.jobs[0].ending, site.outcomes(0)), (Some("COMPLETED"), vec![Done]));
    assert!(site.followers[0].is_held && site.jobs[0].was_told("release them with: scull keep 0"));
    assert_eq!(site.mail.iter().filter(|mail| mail.contains("may be unfinished")).count(), 1);
    site.keep(0, false);
    site.tick();
    assert!(site.followers[0].has_started);
}

#[test]
fn a_save_is_no_recovery_and_one_that_outlasts_the_grace_period_still_releases_nothing() {
    let mut site = hung("scull-signal=USR1", OnSignal::GoesOn);
    site.tick();
    site.score(0, 0.1);
    site.tick();
    assert_eq!(site.outcomes(0), [Grace]);
    site.follow(0);
    site.ticks(5);
    site.jobs[0].ending = Some("COMPLETED");
    site.ticks(3);
    assert_eq!(site.outcomes(0), [Withdrawn]);
    assert!(site.followers.iter().all(|follower| follower.is_held), "a later one too");
}

#[test]
fn the_dependents_of_a_cancelled_job_are_left_to_slurm() {
    let mut site = hung("scull-signal=USR1", OnSignal::GoesOn);
    site.ticks(5);
    assert_eq!((site.jobs[0].ending, site.counts.held_dependents), (Some("CANCELLED"), 1));
    assert!(!site.followers[0].is_held && !site.followers[0].has_started);
}

#[test]
fn no_signal_is_sent_while_a_dependent_could_escape() {
    let cases: [(Event, &str); 2] = [
        (|site| site.faults.changes_fail = true, "could not be held"),
        (
            |site| {
                site.followers.clear();
                site.jobs[0].record.as_mut().unwrap().script.submits_dependent =
                    Some(scull_engine::SubmitTime::MaybeBeforeWork);
            },
            "could then submit an afterok job",
        ),
    ];
    for (event, why) in cases {
        let mut site = hung("scull-signal=USR1", OnSignal::EndsJob);
        event(&mut site);
        site.ticks(3);
        assert_eq!((site.jobs[0].signals.len(), site.jobs[0].ending), (0, Some("CANCELLED")));
        assert!(site.jobs[0].was_told(why), "{:?}", site.jobs[0].output);
    }
}

#[test]
fn a_step_that_its_signal_ends_takes_its_job_with_it_unless_the_script_may_have_a_use() {
    let cases: [(Event, _); 6] = [
        (|_| (), Some("CANCELLED")),
        (|site| site.jobs[0].now.steps.push(WholeStep::of(&"0".into(), 1)), None),
        (Site::restart, None),
        (|site| site.instructions.is_paused = true, None),
        (|site| site.keep(0, false), None),
        (|site| site.call_wrong(0), None),
    ];
    for (event, ending) in cases {
        let mut site = hung("scull-signal=USR1", OnSignal::EndsStep);
        site.tick();
        assert_eq!((site.jobs[0].now.steps.len(), site.jobs[0].ending), (0, None));
        site.score(0, 0.1);
        event(&mut site);
        site.ticks(5);
        assert_eq!((site.jobs[0].ending, site.outcomes(0)), (ending, vec![Done]));
        assert_eq!(site.jobs[0].was_told("may not have finished"), ending.is_none());
        assert_eq!(site.followers[0].is_held, ending.is_none() && site.kept.is_empty());
    }
}

#[test]
fn a_signal_that_would_kill_the_shell_comes_after_the_grace_period_with_time_to_save() {
    let stepless = || {
        let mut site = Site::enforcing();
        site.start("7", ("ann", "stepless"), "scull=balanced scull-signal=USR1", 0);
        site.score(0, HUNG);
        site
    };
    let mut site = stepless();
    site.ticks(2);
    assert!(site.jobs[0].signals.is_empty() && site.jobs[0].was_told("would kill the batch shell"));
    site.ticks(2);
    assert_eq!((&site.jobs[0].signals[..], site.jobs[0].ending), (&["TTIN", "USR1"][..], None));
    site.score(0, 0.1);
    site.restart();
    site.ticks(3);
    assert_eq!((site.jobs[0].ending, site.outcomes(0)), (Some("CANCELLED"), vec![Done]));

    let mut site = stepless();
    site.jobs[0].record.as_mut().unwrap().script.handles = vec!["USR1"];
    site.tick();
    assert_eq!(site.jobs[0].signals, ["USR1"], "a script with a trap gets it with the notice");
}

#[test]
fn a_job_that_asked_for_a_requeue_gets_it_even_if_its_signal_has_ended_it() {
    let mut site = hung("scull-signal=USR1 scull-stop=requeue", OnSignal::EndsJob);
    site.jobs[0].findings = Some(vec![stuck()]);
    site.ticks(4);
    assert_eq!(
        (site.jobs[0].ending, site.disk[0].action),
        (Some("requeued after its end"), Action::Requeue)
    );
    assert!(!site.followers[0].is_held && !site.followers[0].has_started);
}

#[test]
fn a_step_that_is_stopped_alone_releases_nothing_unless_the_site_or_owner_chose_that() {
    for (action, is_held) in [(Action::CancelJob, true), (Action::CancelStep, false)] {
        let mut site = Site::enforcing();
        site.settings.rules.action = action;
        site.start("7", ("ann", "sim"), "scull=balanced", 2);
        site.follow(0);
        site.score(0, HUNG);
        site.ticks(3);
        assert_eq!((site.counts.held_dependents, site.counts.stops), (usize::from(is_held), 2));
    }
}
