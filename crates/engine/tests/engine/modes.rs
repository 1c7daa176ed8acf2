//! Shadow mode and replay decide as enforce mode does.

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use scull_cluster::{Accounting, Job, Level, Outcome};
use scull_engine::{
    Action, Decision, Settings,
    replay::{ScoredJob, replay},
};
use scull_series::{PackedSeries, PowerSeries, StepPower, WatchedJob};

use crate::{
    promises::{observe, random_settings},
    site::{HUNG, Site, THRESHOLDS, settings},
};

#[test]
fn shadow_mode_records_just_what_enforce_mode_does_and_touches_nothing() {
    let (mut stops, mut held) = (0, 0);
    for seed in 0..2000 {
        let [enforced, shadow] = [true, false].map(|enforces| {
            let rng = &mut ChaCha8Rng::seed_from_u64(seed);
            let mut site = Site::new(random_settings(rng), enforces);
            for _ in 0..60 {
                observe(&mut site, rng);
                // A signal changes what is observed next, and shadow mode sends none.
                for job in &mut site.jobs {
                    let comment = &mut job.now.components[0].comment;
                    *comment = comment.replace("scull-signal", "");
                }
            }
            site
        });
        let in_order = |mut all: Vec<Decision>| {
            all.sort_by_key(|it| (it.at, it.raw_id, it.step));
            all
        };
        let expected = in_order(enforced.disk.iter().filter_map(Decision::in_shadow).collect());
        let noted = in_order(shadow.disk);
        assert!(
            noted == expected,
            "seed {seed}: {:#?}",
            noted.iter().zip(&expected).find(|(a, b)| a != b)
        );
        assert!(shadow.jobs.iter().all(|job| job.output.is_empty() && job.signals.is_empty()));
        stops += enforced.counts.stops;
        held += expected.iter().filter(|it| it.cap.is_some()).count();
    }
    assert!(stops > 1000 && held > 100, "{stops} stops, and {held} held by a cap");
}

#[test]
fn a_job_that_shadow_mode_would_have_stopped_is_stopped_once_it_is_enforced() {
    let mut site = Site::new(settings(), false);
    let job = site.hang("ann", "");
    site.ticks(5);
    site.restart();
    site.ticks(5);
    site.enforces = true;
    site.restart();
    site.ticks(5);
    assert_eq!(site.outcomes(job), [Outcome::Shadow, Outcome::Done]);
}

#[test]
fn a_notice_is_called_off_when_the_site_goes_back_to_shadow_mode() {
    let mut site = Site::enforcing();
    let job = site.hang("ann", "scull-signal=USR1");
    site.tick();
    site.enforces = false;
    site.restart();
    site.ticks(5);
    assert_eq!(site.outcomes(job), [Outcome::Withdrawn, Outcome::Shadow]);
    assert!(site.jobs[job].was_told("after all") && !site.jobs[job].is_shell_paused);
}

#[test]
fn a_replay_stops_the_jobs_that_enforce_mode_does_at_the_same_ticks() {
    let mut stops = 0;
    for seed in 0..1000 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (mut settings, level) = (random_settings(rng), *Level::STOPPING.choose(rng).unwrap());
        settings.rules.action = Action::CancelJob;
        let settings = settings.for_replay(rng.random());
        let mut site = Site::new(Settings::clone(&settings), true);
        // One job starts at each of the first ticks, and has spells at one score or with no evidence.
        let histories: Vec<_> = (0..8)
            .map(|number| {
                let spells: Vec<_> = (0..6)
                    .map(|_| {
                        (
                            *[0.1, 0.1, 0.6, 0.92, HUNG, f32::NAN].choose(rng).unwrap(),
                            rng.random_range(1..6),
                        )
                    })
                    .collect();
                let scores: Vec<f32> =
                    spells.into_iter().flat_map(|(score, ticks)| vec![score; ticks]).collect();
                let (start, user) =
                    (site.now.time + 60 * number, format!("user{}", rng.random_range(0..4)).into());
                let end = start + 60 * (1 + scores.len() as i64);
                let job = Job {
                    id: number.to_string().into(),
                    user,
                    name: "stepless".into(),
                    start: Some(start),
                    end,
                    ..Job::default()
                };
                let series = PackedSeries::new(&PowerSeries::default());
                let steps = vec![StepPower { step: None, start: start + 60, tick_s: 60, series }];
                (WatchedJob::new(job, steps, None, Accounting::default()).unwrap(), scores)
            })
            .collect();
        for tick in 0..50 {
            if let Some((WatchedJob { job, .. }, _)) = histories.get(tick) {
                site.start(&job.id, (&job.user, &job.name), &format!("scull={level}"), 0);
            }
            for (job, (_, scores)) in histories.iter().enumerate().take(tick + 1) {
                match scores.get(tick - job) {
                    None => _ = site.jobs[job].ending.get_or_insert("COMPLETED"),
                    Some(score) if score.is_nan() => site.jobs[job].findings = None,
                    Some(&score) => site.score(job, score),
                }
            }
            site.tick();
        }
        let scored: Vec<_> = histories
            .iter()
            .map(|(watched, scores)| ScoredJob { watched, scores: vec![vec![scores.clone()]] })
            .collect();
        for (job, stop) in replay(&settings, &scored, level, &[THRESHOLDS]).into_iter().enumerate()
        {
            let replayed = stop.map(|it| histories[job].0.steps[0].time_of(it.tick));
            let enforced = site.decisions(job).find(|it| it.stopped()).map(|it| it.outcome_at);
            assert_eq!(replayed, enforced, "job {job}, seed {seed}");
        }
        stops += site.counts.stops;
    }
    assert!(stops > 1000, "{stops}");
}
