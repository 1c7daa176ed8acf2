//! The figures of a dynamic replay, named as in its JSON. Hours are in the site's unit.

use std::{collections::BTreeMap, sync::Arc};

use scull_cluster::{Ending, Level, Unit, span};
use scull_engine::Settings;
use scull_hours::{Replay, Stops, Tally, metrics::ClassScore};
use scull_series::{Class, IdleRule};
use serde::Serialize;

use super::idle_tails::IdleTails;

const CURVE: [f32; 8] = [0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99];
/// Shares of a step's run, in percent.
pub const PROGRESS: [u8; 5] = [10, 20, 30, 50, 75];

#[derive(Serialize)]
pub struct Results {
    pub model: String,
    pub simulated: bool,
    pub grace_s: u64,
    pub tick_s: u64,
    pub brakes: bool,
    pub unit: Unit,
    pub jobs: usize,
    pub cpu_hours: f64,
    pub failed_cpu_hours: f64,
    pub stalled_cpu_hours: f64,
    #[serde(flatten)]
    pub idle_tails: IdleTails,
    pub auc: Option<f64>,
    pub f1: f64,
    pub classes: BTreeMap<&'static str, ClassScore>,
    pub levels: BTreeMap<Level, LevelResult>,
    pub curve: Vec<CurvePoint>,
    pub stop_everything: Gains,
    pub idle_rules: Vec<IdleResult>,
}

#[derive(Serialize)]
pub struct LevelResult {
    pub threshold: Option<f32>,
    #[serde(flatten)]
    pub stops: Gains,
    pub keeps_budget: bool,
    /// Of the failing steps that were stopped, the share stopped within each percent of their run.
    pub stopped_within_percent: BTreeMap<u8, f64>,
    pub causes: BTreeMap<String, CauseResult>,
}

#[derive(Serialize)]
pub struct CauseResult {
    pub jobs: u64,
    pub stopped: u64,
}

#[derive(Serialize)]
pub struct CurvePoint {
    pub threshold: f32,
    #[serde(flatten)]
    pub stops: Gains,
}

#[derive(Serialize)]
pub struct IdleResult {
    pub rule: IdleRule,
    #[serde(flatten)]
    pub stops: Gains,
}

/// What one policy's stops gain and cost.
#[derive(Serialize)]
pub struct Gains {
    #[serde(skip)]
    pub tally: Tally,
    pub saved_cpu_hours: f64,
    pub saved_stalled_cpu_hours: f64,
    pub lost_cpu_hours: f64,
    pub denied_cpu_hours: f64,
    /// The whole runs of stopped jobs that count as neither good nor failed.
    pub other_cpu_hours: f64,
    pub share_of_failed_jobs: f64,
    pub share_of_good_jobs: f64,
}

/// A level, the first detector's threshold for it, and its stops.
pub type Replayed<'a> = (Level, Option<f32>, Stops<'a>);

impl Results {
    pub fn new(
        model: &str,
        simulated: bool,
        replay: &Replay<'_>,
        settings: &Arc<Settings>,
        levels: &[Replayed<'_>],
        idle_rules: Vec<IdleResult>,
    ) -> Results {
        let jobs: Vec<_> = levels[0].2.each.iter().map(|(job, _)| *job).collect();
        let hours = |ended: fn(Ending) -> bool| {
            jobs.iter().filter(|job| ended(job.ending)).fold(0.0, |sum, job| sum + job.hours())
        };
        let at = |threshold| Gains::of(&replay.stops_at(settings, threshold));
        Results {
            model: model.to_owned(),
            simulated,
            grace_s: settings.grace.as_secs(),
            tick_s: settings.tick.as_secs(),
            brakes: settings.brakes.is_some(),
            unit: jobs.first().map(|job| job.unit).unwrap_or_default(),
            jobs: jobs.len(),
            cpu_hours: hours(|_| true),
            failed_cpu_hours: hours(Ending::is_failure),
            stalled_cpu_hours: hours(|ending| ending == Ending::Stalled),
            idle_tails: IdleTails::of(&jobs),
            auc: replay.auc(),
            f1: replay.class_score(Class::Failed).f1,
            classes: Class::ALL.map(|class| (class.name(), replay.class_score(class))).into(),
            levels: levels.iter().map(|it| (it.0, LevelResult::new(it))).collect(),
            curve: CURVE.map(|threshold| CurvePoint { threshold, stops: at(threshold) }).into(),
            stop_everything: at(0.0),
            idle_rules,
        }
    }

    pub fn method(&self) -> String {
        let brakes =
            if self.brakes { "and its brakes" } else { "but not its brakes (see --brakes)" };
        format!(
            "Each stop comes after a grace period of {}, with the site's rules {brakes}.",
            span(self.grace_s as f64)
        )
    }
}

impl LevelResult {
    fn new((level, threshold, stops): &Replayed<'_>) -> LevelResult {
        let (gains, budget, progress) = (Gains::of(stops), level.budget(), stops.progress());
        let within = |percent: u8| {
            let early = progress.iter().filter(|&&share| share * 100.0 <= f32::from(percent));
            (percent, early.count() as f64 / progress.len().max(1) as f64)
        };
        let cause = |(cause, [jobs, stopped]): (&str, [u64; 2])| {
            (cause.to_owned(), CauseResult { jobs, stopped })
        };
        LevelResult {
            threshold: *threshold,
            keeps_budget: gains.denied_cpu_hours <= budget.denied_per_saved * gains.saved_cpu_hours
                && gains.share_of_good_jobs <= budget.good_jobs_stopped,
            stops: gains,
            stopped_within_percent: PROGRESS.map(within).into(),
            causes: stops.by_cause().into_iter().map(cause).collect(),
        }
    }
}

impl Gains {
    pub fn of(stops: &Stops<'_>) -> Gains {
        let tally = stops.tally();
        let share = |stopped: u64, ended: fn(Ending) -> bool| {
            stopped as f64
                / stops.each.iter().filter(|(job, _)| ended(job.ending)).count().max(1) as f64
        };
        Gains {
            tally,
            saved_cpu_hours: tally.saved,
            saved_stalled_cpu_hours: tally.saved_stalled,
            lost_cpu_hours: tally.lost,
            denied_cpu_hours: tally.denied,
            other_cpu_hours: tally.other,
            share_of_failed_jobs: share(tally.failed_jobs, Ending::is_failure),
            share_of_good_jobs: share(tally.good_jobs, |ending| ending == Ending::Good),
        }
    }
}
