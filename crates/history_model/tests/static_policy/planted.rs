//! A cause that is there is found, and one that isn't is not.

use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use scull_cluster::{Job, Level, State, Unit};
use scull_engine::{Brakes, Moment};
use scull_history_model::{
    FeatureSet, History, Kind, Recommendation, Subject, state_tables, train, walk_forward,
};

use crate::invented::{NO_NODES, history, replayed, settings, site};

fn is_largest(job: &Job) -> bool {
    job.resources.nodes == 64
}

fn every_level_saves_most_of(jobs: usize, gap_s: i64, has_cause: fn(&Job) -> bool) {
    let jobs = history(jobs, gap_s, has_cause);
    let test_period = &jobs[jobs.len() * 4 / 5..];
    let planted: f64 =
        test_period.iter().filter(|job| has_cause(job)).map(|job| job.hours(Unit::Cpu)).sum();
    let replay = replayed(&jobs);
    for level in Level::STOPPING {
        let result = replay.levels[&level];
        assert!(
            result.hours.saved_cpu_hours >= 0.8 * planted
                && result.hours.denied_cpu_hours < 0.01 * planted,
            "{level}: {result:?} of {planted}"
        );
    }
    assert!(matches!(replay.recommendation, Recommendation::Enforce(_)));
}

#[test]
fn every_level_saves_the_hours_of_a_size_that_fails() {
    every_level_saves_most_of(2000, 900, is_largest);
}

#[test]
fn every_level_saves_the_hours_of_a_size_and_limit_that_fail_together() {
    every_level_saves_most_of(4000, 900, |job| {
        job.resources.nodes >= 8 && job.time_limit_s >= Some(8 * 3600)
    });
}

#[test]
fn every_level_saves_the_hours_of_one_failing_user_in_a_short_history() {
    every_level_saves_most_of(4000, 90, |job| job.user == "user3");
}

#[test]
fn every_level_saves_the_hours_of_a_failing_script() {
    every_level_saves_most_of(3000, 900, |job| job.name == "code2");
}

#[test]
fn every_level_saves_the_hours_of_a_failing_account() {
    every_level_saves_most_of(3000, 900, |job| job.account == "project5");
}

#[test]
fn every_level_saves_the_hours_of_a_rare_request_that_has_many_look_alikes() {
    every_level_saves_most_of(8000, 900, |job| {
        job.resources.nodes == 64 && job.time_limit_s == Some(8 * 3600)
    });
}

#[test]
fn every_level_saves_the_hours_of_jobs_submitted_at_night() {
    every_level_saves_most_of(3000, 900, |job| job.submit % 86_400 < 3 * 3600);
}

#[test]
fn with_the_endings_shuffled_no_level_acts() {
    let mut jobs = history(3000, 900, |job| job.resources.nodes >= 4);
    for seed in 0..3 {
        let mut states: Vec<_> = jobs.iter().map(|job| job.state).collect();
        states.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        jobs.iter_mut().zip(states).for_each(|(job, state)| job.state = state);
        let replay = replayed(&jobs);
        assert!(
            replay.levels.values().all(|level| level.threshold.is_none()),
            "{:?}",
            replay.levels
        );
        assert_eq!(replay.recommendation, Recommendation::NothingToStop);
    }
}

#[test]
fn jobs_that_fail_in_seconds_are_left_to_fail() {
    let mut jobs = history(2000, 900, is_largest);
    for job in jobs.iter_mut().filter(|job| job.failed()) {
        (job.elapsed_s, job.end) = (3, job.start.unwrap() + 3);
    }
    let replay = replayed(&jobs);
    assert!(replay.accuracy.auc > Some(0.85));
    assert!(replay.curve.iter().all(|point| point.hours.tally.stops() == 0));
}

#[test]
fn both_kinds_of_model_name_the_cause_and_one_huge_array_does_not_drown_it() {
    let mut jobs = history(1500, 900, is_largest);
    let odd_one = Job {
        state: State::Completed,
        name: "sweep".into(),
        ..jobs.iter().rfind(|job| is_largest(job)).unwrap().clone()
    };
    jobs.extend((0..3000).map(|task| Job { id: format!("9999_{task}").into(), ..odd_one.clone() }));
    let newcomer = Subject {
        user: "new",
        resources: odd_one.resources,
        time_limit_s: Some(3600),
        ..Subject::default()
    };
    for kind in [Kind::Tree, Kind::Boosting] {
        let mut settings = settings();
        (settings.kind, settings.sets) = (kind, vec![FeatureSet::C]);
        let model = train(site(&jobs), Moment::Submit, &settings).unwrap().model;
        let assessment = model.assess(&newcomer, &History::default(), &NO_NODES);
        assert!(
            assessment.p_failed > 0.5 && assessment.reason.contains("node count is 64"),
            "{assessment:?}"
        );
    }
}

#[test]
fn a_unit_that_no_job_has_is_named_and_not_counted_as_nothing() {
    let mut settings = settings();
    settings.accounting.unit = Unit::Gpu;
    let error = train(site(&history(600, 900, is_largest)), Moment::Launch, &settings).unwrap_err();
    assert!(error.to_string().contains("AllocTRES"));
}

#[test]
fn too_little_history_or_too_few_failures_fits_nothing() {
    let why =
        |jobs: &[Job]| train(site(jobs), Moment::Launch, &settings()).unwrap_err().to_string();
    assert!(
        why(&history(499, 900, is_largest)).starts_with("too little history: 499 finished jobs")
    );
    assert!(why(&history(900, 900, |_| false)).starts_with("too few failures"));
}

#[test]
fn the_end_of_job_sets_serve_the_tables_and_no_live_model() {
    let mut jobs = history(1500, 900, |_| false);
    jobs.iter_mut().filter(|job| job.elapsed_s < 3000).for_each(|job| job.state = State::Cancelled);
    let mut settings = settings();
    settings.sets = vec![FeatureSet::U, FeatureSet::S];
    settings.min_leaf = 20;
    let tables = state_tables(site(&jobs), Moment::Launch, &settings).unwrap();
    let cancelled_f1: Vec<_> = tables.iter().map(|table| table.states[2].score.f1).collect();
    assert!(cancelled_f1[0] < 0.8 && cancelled_f1[1] > 0.9, "{cancelled_f1:?}");
    assert!(
        train(site(&jobs), Moment::Launch, &settings)
            .unwrap_err()
            .to_string()
            .contains("feature set S")
    );
}

#[test]
fn walking_forward_the_brakes_let_the_same_work_through_after_two_stops() {
    let mut jobs = history(3000, 900, is_largest);
    jobs.iter_mut().for_each(|job| job.name = "".into());
    let mut settings = settings();
    settings.sets = vec![FeatureSet::C];
    let lived = &walk_forward(site(&jobs), Moment::Launch, &settings, Brakes::default()).unwrap()
        [&Level::Aggressive];
    // Each of the 20 users has one name for all their work, and the history is under 32 days long.
    assert_eq!(lived.hours.tally.stops(), 40);
    assert!(lived.held_by_brakes > 40 && lived.kept_budget, "{lived:?}");
}

#[test]
fn a_history_past_the_bound_on_memory_is_sampled_and_its_cause_still_found() {
    let (jobs, mut settings) = (history(8000, 900, is_largest), settings());
    let whole = train(site(&jobs), Moment::Launch, &settings).unwrap();
    settings.most_values = 250_000;
    let sampled = train(site(&jobs), Moment::Launch, &settings).unwrap();
    assert_eq!(whole.samples, 8000);
    assert!((1500..3000).contains(&sampled.samples), "{}", sampled.samples);
    assert_eq!(sampled.model.importances()[0].0, whole.model.importances()[0].0);
    assert!(Level::STOPPING.iter().all(|&level| sampled.model.thresholds.of(level).is_some()));
}
