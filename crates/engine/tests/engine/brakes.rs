//! What holds a stop back, however sure the detectors are.

use scull_cluster::{Level, Outcome};
use scull_engine::{Action, Brake, Brakes, Cap, Moment, OverBudget, Settings};

use crate::site::{Event, HUNG, Site, settings};

fn site_with(brakes: Brakes) -> Site {
    Site::new(Settings { brakes: Some(brakes), ..settings() }, true)
}

/// What holds back one more hung job, if anything does.
fn next(site: &mut Site, id: &str, work: (&str, &str)) -> Option<Brake> {
    let job = site.start(id, work, "scull=balanced", 1);
    site.score(job, HUNG);
    site.ticks(3);
    site.jobs[job].ending.get_or_insert("COMPLETED");
    site.decisions(job).next().unwrap().held
}

#[test]
fn the_same_work_is_not_stopped_a_third_time_in_thirty_days_even_after_a_restart() {
    let site = &mut Site::enforcing();
    let refused = site.start("1", ("ann", "sim"), "scull=balanced", 0);
    site.ask(refused, Moment::Submit, HUNG);
    assert_eq!(next(site, "2", ("ann", "sim")), None);
    site.restart();
    assert_eq!(next(site, "3", ("ann", "sim")), Some(Brake::StoppedTwice));
    assert_eq!([next(site, "4", ("ann", "other")), next(site, "5", ("bob", "sim"))], [None, None]);
    site.now.time += 30 * 86_400;
    assert_eq!(next(site, "6", ("ann", "sim")), None);
}

#[test]
fn a_job_that_was_requeued_twice_is_not_requeued_for_ever() {
    let site = &mut Site::enforcing();
    site.settings.rules.action = Action::Requeue;
    assert_eq!(
        [(); 3].map(|()| next(site, "1", ("ann", "sim"))),
        [None, None, Some(Brake::StoppedTwice)]
    );
}

#[test]
fn an_array_is_one_attempt_but_each_task_counts_towards_the_caps_for_an_hour() {
    let site = &mut site_with(Brakes {
        stops_per_hour: 4,
        stops_per_user_per_hour: 3,
        ..Brakes::default()
    });
    let tasks = ["1_1", "1_2", "1_3", "1_4"].map(|id| next(site, id, ("ann", "sim")));
    assert_eq!(tasks, [None, None, None, Some(Brake::UserCap)]);
    assert_eq!(
        [next(site, "2", ("bob", "a")), next(site, "3", ("bob", "b"))],
        [None, Some(Brake::ClusterCap)]
    );
    assert!(site.jobs[5].was_told("(brakes.stops_per_hour)"));
    site.now.time += 3600;
    assert_eq!(next(site, "1_5", ("ann", "sim")), None);
}

#[test]
fn one_user_cannot_use_up_the_clusters_share_and_the_admin_is_told_once_which_cap_it_was() {
    for by_refusals in [true, false] {
        let site = &mut Site::enforcing();
        site.tick();
        for _ in 0..7 {
            let job = site.hang("ann", "");
            by_refusals.then(|| site.ask(job, Moment::Submit, HUNG));
        }
        site.jobs.iter_mut().filter(|_| by_refusals).for_each(|job| job.ending = Some("COMPLETED"));
        site.ticks(3);
        assert_eq!(site.disk.iter().filter(|it| it.stopped()).count(), 5);
        assert_eq!(site.disk[5].cap, Some(Cap::ShareOfRunning));
        assert_eq!(next(site, "99", ("bob", "sim")), None);
        let [alert] = &site.alerts[..] else { panic!("{:?}", site.alerts) };
        assert_eq!(
            alert.headline,
            "brakes.share_of_running_per_hour is reached, first for a job of ann"
        );
    }
}

#[test]
fn the_share_of_running_jobs_caps_the_stops_of_many_users() {
    for (running, stops) in [(139, 6), (140, 7)] {
        let site = &mut Site::enforcing();
        (0..running).for_each(|number| _ = site.hang(&format!("user{number}"), ""));
        (9..running).for_each(|job| site.score(job, 0.1));
        site.tick();
        assert_eq!(site.disk.iter().filter(|it| it.outcome == Outcome::Grace).count(), stops);
    }
}

#[test]
fn when_many_look_sick_none_is_warned_or_stopped_until_ten_ticks_after() {
    let site = &mut site_with(Brakes { sick_jobs: 3, ..Brakes::default() });
    site.hang("ann", "");
    site.tick();
    let others = ["bob", "cy"].map(|user| site.hang(user, ""));
    site.ticks(5);
    assert_eq!((site.disk.len(), site.disk[0].outcome), (1, Outcome::Withdrawn));
    assert_eq!(site.alerts[0].headline, "3 running steps look hung at once");
    site.faults.power_is_down = true;
    site.ticks(20);
    site.faults.power_is_down = false;
    others.into_iter().for_each(|job| site.score(job, 0.1));
    site.ticks(9);
    assert_eq!(site.disk.len(), 1);
    site.ticks(3);
    assert_eq!((site.jobs[0].ending, site.alerts.len()), (Some("CANCELLED"), 2));
}

#[test]
fn a_job_near_its_limit_or_at_a_level_over_its_budget_or_in_a_pause_is_only_warned() {
    let cases: [(Event, Brake); 3] = [
        (|site| site.jobs[0].now.components[0].time_limit_s = Some(190), Brake::NearLimit),
        (|site| site.instructions.is_paused = true, Brake::Paused),
        (
            |site| {
                site.instructions.over_budget.push(OverBudget {
                    model: "cnn".into(),
                    moment: Moment::Tick,
                    level: Level::Balanced,
                })
            },
            Brake::OverBudget,
        ),
    ];
    for (event, brake) in cases {
        let mut site = Site::enforcing();
        site.hang("ann", "");
        event(&mut site);
        site.ticks(5);
        assert_eq!(
            (site.disk.len(), site.disk[0].held, site.jobs[0].ending),
            (1, Some(brake), None)
        );
    }
}

#[test]
fn a_hundred_owners_are_told_in_a_tick_and_the_rest_at_the_next() {
    let mut site = Site::enforcing();
    (0..150).for_each(|_| _ = site.hang("ann", "scull=notify"));
    let told = [(); 2].map(|()| {
        site.tick();
        site.disk.len()
    });
    assert_eq!(told, [100, 150]);
}
