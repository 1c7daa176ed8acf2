//! What the static policy would have done on the last fifth of a history.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use scull_cluster::{Accounting, Ending, Job, Level, Thresholds, Timestamp, Unit};
use scull_engine::Moment;
use scull_hours::{Crossing, Exposure, Tally, tuning::intervals};
use serde::Serialize;

use super::{
    advice::Recommendation,
    comparison::{Accuracy, Learned, NamedAccuracy},
    dataset::{Dataset, crossing},
    feature::Feature,
    level_replay::{Hours, LevelReplay},
    settings::{Kind, Settings},
    site::Site,
    track::Class,
    tree::Branch,
};

/// The share of a history that comes before the test period.
pub(crate) const KNOWN_SHARE: f64 = 0.8;
const CURVE: [f32; 11] = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99];

/// The result of a replay. Every ending is known but not how users would have answered, so the
/// savings are an upper bound.
#[derive(Debug, Clone, Serialize)]
pub struct Replay {
    /// What the figures add up to.
    pub recommendation: Recommendation,
    /// The moment replayed.
    pub at: Moment,
    /// The kind of model that the levels use.
    pub model: Kind,
    /// The unit of every figure that doesn't name CPU-hours.
    pub unit: Unit,
    /// The first and last submission in the test period.
    pub period: [Timestamp; 2],
    /// How many jobs ran in it.
    pub jobs: usize,
    /// How many of them failed or stalled.
    pub failed_jobs: usize,
    /// The hours of all of them.
    pub delivered_hours: f64,
    /// The hours of those that failed or stalled.
    pub failed_hours: f64,
    /// The same in CPU-hours.
    pub failed_cpu_hours: f64,
    /// How well the model tells failures from the rest.
    #[serde(flatten)]
    pub accuracy: Accuracy,
    /// The mean gap between the chance given and the share that failed.
    pub calibration_error: Option<f64>,
    /// The same accuracy for each model and baseline.
    pub models: Vec<NamedAccuracy>,
    /// What each level would have done.
    pub levels: BTreeMap<Level, LevelReplay>,
    /// What doing nothing, stopping everything and the previous-job rule would have done.
    pub baselines: Vec<Baseline>,
    /// What each fixed threshold would have done.
    pub curve: Vec<CurvePoint>,
    /// The tree that was replayed; empty for another kind of model.
    #[serde(skip)]
    pub tree: Vec<Branch>,
    /// The jobs that each level would have stopped.
    #[serde(skip)]
    pub stops: BTreeMap<Level, Vec<ReplayedStop>>,
}

/// A job that a level would have stopped.
#[derive(Debug, Clone)]
pub struct ReplayedStop {
    /// Its place in the history.
    pub job: usize,
    /// When, and on what score.
    pub crossing: Crossing,
    /// Why, in plain words.
    pub reason: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Baseline {
    pub name: &'static str,
    #[serde(flatten)]
    pub hours: Hours,
}

#[derive(Debug, Clone, Serialize)]
pub struct CurvePoint {
    pub threshold: f32,
    /// How many jobs or steps scored this high, whether or not their stakes were worth a stop.
    pub flagged: usize,
    #[serde(flatten)]
    pub hours: Hours,
    pub saved_interval: [f64; 2],
    pub denied_interval: [f64; 2],
}

/// What a threshold would have done to the test period's jobs, in the site's unit and in CPU-hours.
fn hours_at(trial: &[Vec<Exposure>; 2], threshold: f32) -> Hours {
    Hours::new(Tally::at(&trial[0], threshold), Tally::at(&trial[1], threshold))
}

/// Fits on the first 70% of a history, tunes within the first 80%, and scores the rest. Thresholds
/// set `by_hand` take the place of the tuned ones.
pub fn replay(
    site: Site<'_>,
    moment: Moment,
    settings: &Settings,
    by_hand: Thresholds,
) -> Result<Replay> {
    settings.ensure_live()?;
    site.ensure_has(settings.accounting.unit)?;
    let accounting = settings.accounting;
    let data = Dataset::of_history(site, moment, settings);
    let (known, test) = data.cut(&data.by_submission(), KNOWN_SHARE);
    let what = if moment == Moment::Step { "srun step" } else { "job" };
    ensure!(!test.is_empty(), "the history holds no {what} that ran");
    let too_little = data.ensure_enough(&known).err().map(|why| why.to_string());
    let learned = too_little.is_none().then(|| Learned::on(&data, &known, &test));
    let thresholds =
        learned.as_ref().map_or_else(Thresholds::default, |it| by_hand.or(it.thresholds));
    let try_out = |score: &dyn Fn(usize) -> Option<f32>| {
        let in_unit = |unit| data.exposures(&test, Accounting { unit, ..accounting }, score);
        [accounting.unit, Unit::Cpu].map(in_unit)
    };
    let trial = try_out(&|sample| learned.as_ref()?.actionable[sample]);
    let today = learned.as_ref().map(|it| by_hand.or(it.thresholds_today));

    let period = [test[0], test[test.len() - 1]].map(|sample| data.job(sample).submit);
    // Jobs with no srun step belong to the period too, though the step policy never sees them.
    let jobs = if moment == Moment::Step {
        site.jobs.iter().filter(|job| job.start.is_some() && job.submit >= period[0]).collect()
    } else {
        test.iter().map(|&sample| data.job(sample)).collect::<Vec<&Job>>()
    };
    let failed = || jobs.iter().filter(|job| job.failed());
    let good_jobs = jobs.iter().filter(|job| job.ending(accounting) == Ending::Good).count();
    let replay_level = |level: Level| {
        let threshold = thresholds.of(level).unwrap_or(f32::INFINITY);
        let hours = hours_at(&trial, threshold);
        let tally = hours.tally;
        LevelReplay {
            threshold: thresholds.of(level),
            threshold_today: today.and_then(|it| it.of(level)),
            intervals: intervals(&trial[0], threshold),
            good_jobs_stopped: tally.good_jobs as f64 / good_jobs.max(1) as f64,
            hours,
            precision: (tally.stops() > 0).then(|| tally.failed_jobs as f64 / tally.stops() as f64),
            recall: tally.failed_jobs as f64 / failed().count().max(1) as f64,
            kept_budget: tally.keeps(level.budget(), good_jobs),
        }
    };
    let levels = Level::ALL[1..].iter().map(|&level| (level, replay_level(level))).collect();
    let delivered_hours = total(jobs.iter(), accounting.unit);

    let previous_failed = previous_job_failed(site, moment, settings);
    let baseline = |name, trial| Baseline { name, hours: hours_at(&trial, 1.0) };
    let rule_scores: Vec<_> =
        test.iter().map(|&sample| (previous_failed[sample], data.failed(sample))).collect();
    let mut models = learned.as_ref().map_or_else(Vec::new, |it| it.models.clone());
    let accuracy = models.first().map_or_else(Accuracy::default, |own| own.accuracy);
    let of_rule = Accuracy::of(&[(1.0, true), (0.0, false)], &rule_scores);
    models.push(NamedAccuracy { name: PREVIOUS_FAILED, accuracy: of_rule });
    let point = |threshold| {
        let (saved_interval, denied_interval) = intervals(&trial[0], threshold);
        let scores = learned.iter().flat_map(|it| &it.scores);
        let flagged = scores.filter(|&&score| score >= threshold).count();
        let hours = hours_at(&trial, threshold);
        CurvePoint { threshold, flagged, hours, saved_interval, denied_interval }
    };
    let stops_of = |level| {
        let acting = learned.as_ref().zip(thresholds.of(level));
        (level, acting.map_or_else(Vec::new, |(it, at)| stops(&data, &test, it, at)))
    };
    let advice = Recommendation::of(&levels, delivered_hours);
    Ok(Replay {
        recommendation: too_little.map_or(advice, Recommendation::CannotLearn),
        at: moment,
        model: settings.kind,
        unit: accounting.unit,
        period,
        jobs: jobs.len(),
        failed_jobs: failed().count(),
        delivered_hours,
        failed_hours: total(failed(), accounting.unit),
        failed_cpu_hours: total(failed(), Unit::Cpu),
        accuracy,
        calibration_error: learned.as_ref().map(|it| it.calibration_error),
        models,
        levels,
        baselines: vec![
            baseline("do nothing", try_out(&|_| None)),
            baseline("stop everything", try_out(&|_| Some(1.0))),
            baseline(PREVIOUS_FAILED, try_out(&|sample| Some(previous_failed[sample]))),
        ],
        curve: learned.iter().flat_map(|_| CURVE).map(point).collect(),
        stops: Level::STOPPING.map(stops_of).into(),
        tree: learned.map_or_else(Vec::new, |it| it.tree),
    })
}

fn stops(data: &Dataset, test: &[usize], learned: &Learned, threshold: f32) -> Vec<ReplayedStop> {
    let stop = |&sample: &usize| {
        let p_failed = learned.actionable[sample].filter(|&score| score >= threshold)?;
        let case = data.samples[sample].case;
        Some(ReplayedStop {
            job: case.job,
            crossing: crossing(data.job(sample), case, p_failed),
            reason: learned.predictor.reason(&data.features, data.row(sample), None),
        })
    };
    let by_job = test.chunk_by(|&a, &b| data.samples[a].case.job == data.samples[b].case.job);
    by_job.filter_map(|samples| samples.iter().find_map(stop)).collect()
}

const PREVIOUS_FAILED: &str = "previous job failed";

fn total<'a>(jobs: impl Iterator<Item = &'a &'a Job>, unit: Unit) -> f64 {
    jobs.fold(0.0, |hours, job| hours + job.hours(unit))
}

/// 1 for each sample whose user's last finished job failed, whatever features the model may read.
fn previous_job_failed(site: Site<'_>, moment: Moment, settings: &Settings) -> Vec<f32> {
    let features = vec![Feature::JobShare(Class::Failed, 1)];
    let data = Dataset::of_jobs(site, moment, features, settings, |_| true);
    (0..data.samples.len()).map(|sample| f32::from(data.row(sample)[0] == 1.0)).collect()
}
