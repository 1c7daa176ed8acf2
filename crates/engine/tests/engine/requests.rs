//! Work that is judged before it runs.

use scull_cluster::{Outcome, Verdict};
use scull_engine::{Action, Brake, Moment, Scope, Settings, Sparing};

use crate::site::{HUNG, Site, settings};

#[test]
fn a_doomed_step_takes_its_job_with_it_unless_another_runs() {
    for (other_steps, scope, ending) in [(0, Scope::Job, Some("CANCELLED")), (1, Scope::Step, None)]
    {
        let mut site = Site::enforcing();
        let job = site.start("7", ("ann", "sim"), "scull=balanced", other_steps);
        site.ask(job, Moment::Step, HUNG);
        assert_eq!(
            (site.disk[0].scope, site.disk[0].outcome, site.jobs[job].ending),
            (scope, Outcome::Done, ending)
        );
    }
}

#[test]
fn a_requeue_waits_for_the_launch_and_a_job_of_many_steps_is_warned_once() {
    let mut site = Site::enforcing();
    site.settings.rules.action = Action::Requeue;
    let job = site.start("7", ("ann", "sim"), "scull=balanced", 0);
    site.ask(job, Moment::Submit, HUNG);
    (0..3).for_each(|_| site.ask(job, Moment::Step, 0.6));
    site.ask(job, Moment::Launch, HUNG);
    assert_eq!(
        (site.disk[0].held, site.disk.len(), site.jobs[job].ending),
        (Some(Brake::UntilLaunch), 3, Some("requeued"))
    );
}

#[test]
fn a_launch_runs_if_its_script_could_not_be_read_or_the_verdict_came_too_late() {
    let mut site = Site::enforcing();
    site.settings.rules.exempt_idle_by_design = true;
    let [unread, late] = [(); 2].map(|()| site.hang("ann", ""));
    site.jobs[unread].record = None;
    site.ask(unread, Moment::Launch, HUNG);
    site.faults.messages_are_lost = true;
    site.ask(late, Moment::Launch, HUNG);
    assert_eq!([site.outcomes(unread), site.outcomes(late)], [vec![], vec![Outcome::Undelivered]]);
}

#[test]
fn a_submission_that_was_spared_or_in_shadow_mode_refused_is_not_stopped_later() {
    let sparing = Some(Sparing { share: 1.0, secret: [0; 16] });
    for (mut site, outcome) in [
        (Site::new(Settings { sparing, ..settings() }, true), Outcome::Spared),
        (Site::new(settings(), false), Outcome::Shadow),
    ] {
        let job = site.hang("ann", "");
        Moment::STATIC.into_iter().for_each(|moment| site.ask(job, moment, HUNG));
        site.ticks(5);
        let stops = site.disk.iter().filter(|decision| decision.verdict == Verdict::Stop);
        assert_eq!(
            (Vec::from_iter(stops.map(|stop| stop.outcome)), site.jobs[job].ending),
            (vec![outcome], None)
        );
    }
}
