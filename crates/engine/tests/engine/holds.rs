//! Holding the queued jobs that are like some which have failed.

use crate::site::{Event, Site};

/// A site whose user has queued two jobs named `sweep`.
fn site() -> Site {
    let mut site = Site::enforcing();
    site.settings.hold.enabled = true;
    (0..2).for_each(|_| _ = site.submit("ann", "sweep"));
    site
}

fn held_after_failures(mut site: Site) -> Vec<bool> {
    site.fail("ann", 3);
    site.tick();
    (0..site.queue.len()).map(|place| site.is_delayed(place)).collect()
}

#[test]
fn no_job_is_held_that_has_opted_out_or_may_have_or_that_a_delay_could_cost_its_run() {
    assert_eq!(held_after_failures(site()), [true, true]);
    let cases: [Event; 7] = [
        |site| site.queue[0].0.job.has_deadline = true,
        |site| site.queue[0].0.job.reservation = "class".into(),
        |site| site.queue[0].0.job.name = "other".into(),
        |site| site.queue[0].0.job.comment = "proj:scull = off".into(),
        |site| site.queue[0].1.as_mut().unwrap().flag = Some("off".into()),
        |site| site.queue[0].1.as_mut().unwrap().may_hide_level = true,
        |site| site.keep_id("ann", "80000"),
    ];
    for (number, event) in cases.into_iter().enumerate() {
        let mut site = site();
        event(&mut site);
        assert_eq!(held_after_failures(site), [false, true], "case {number}");
    }
}

#[test]
fn a_job_is_not_held_while_one_with_a_deadline_waits_for_it_however_indirectly() {
    let mut site = site();
    let [middle, last] = [(); 2].map(|()| site.submit("ann", "post"));
    site.queue[middle].0.conditions = "afterok:80000(unfulfilled)".into();
    site.queue[last].0.conditions = "afterany:80002(unfulfilled)".into();
    site.queue[last].0.job.has_deadline = true;
    assert_eq!(held_after_failures(site), [false, true, false, false]);
}

#[test]
fn a_job_whose_record_is_read_later_is_held_then_and_one_that_its_owner_released_is_not_again() {
    let mut site = site();
    let record = site.queue[0].1.take();
    site.submit("ann", "sweep");
    site.fail("ann", 3);
    site.tick();
    assert_eq!([0, 1, 2].map(|place| site.is_delayed(place)), [false, true, true]);
    (site.queue[0].1, site.queue[1].0.begin) = (record, None);
    site.tick();
    assert_eq!([0, 1, 2].map(|place| site.is_delayed(place)), [true, false, true]);
    assert_eq!(site.mail.len(), 1);
}

#[test]
fn a_pause_releases_what_is_held() {
    let mut site = site();
    site.fail("ann", 3);
    site.tick();
    site.instructions.is_paused = true;
    site.tick();
    assert_eq!((site.counts.holds, site.is_delayed(0), site.is_delayed(1)), (2, false, false));
}
