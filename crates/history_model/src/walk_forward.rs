//! A replay that lives through the history as the agent would: it retrains each week, the brakes
//! apply, and the ending of a job that it stops stays hidden from later features and fits.

use std::collections::BTreeMap;

use anyhow::Result;
use scull_cluster::{Ending, Level, Timestamp, Unit};
use scull_engine::{self, Brakes, Engine, Finding, Moment};
use scull_hours::Tally;
use serde::Serialize;

use super::{
    dataset::{Dataset, crossing},
    feature::Feature,
    feature_inputs::FeatureInputs,
    learner::Learner,
    level_replay::Hours,
    settings::Settings,
    site::Site,
    sweep::{Case, Fate, sweep},
};

const WEEK_S: i64 = 7 * 86_400;

/// What one level did with every job at that level.
#[derive(Debug, Clone, Serialize)]
pub struct WalkForward {
    /// How many times a model was trained.
    pub weeks: u32,
    /// In how many of those weeks the level had a threshold.
    pub weeks_acting: u32,
    /// The hours of all jobs from the first model on.
    pub delivered_hours: f64,
    /// Its stops.
    #[serde(flatten)]
    pub hours: Hours,
    /// How many stops the brakes held back.
    pub held_by_brakes: u64,
    /// Whether it kept both parts of its budget.
    pub kept_budget: bool,
}

/// Lives through the history once for each level that can stop a job.
pub fn walk_forward(
    site: Site<'_>,
    moment: Moment,
    settings: &Settings,
    brakes: Brakes,
) -> Result<BTreeMap<Level, WalkForward>> {
    settings.ensure_live()?;
    Ok(Level::STOPPING.map(|it| (it, live_through(site, moment, settings, brakes, it))).into())
}

fn live_through(
    site: Site<'_>,
    moment: Moment,
    settings: &Settings,
    brakes: Brakes,
    level: Level,
) -> WalkForward {
    let accounting = settings.accounting;
    let features = Feature::catalogue(moment, &settings.sets, site);
    let mut data = Dataset::empty(site, moment, features, settings);
    let mut stopped = vec![false; site.jobs.len()];
    let braked = scull_engine::Settings { brakes: Some(brakes), ..(*settings.engine).clone() };
    let mut engine = Engine::new(braked.into());
    let (mut model, mut next_training, mut first_training) = (None, None, None::<Timestamp>);
    let (mut weeks, mut weeks_acting, mut held_by_brakes, mut tallies) =
        (0, 0, 0, [Tally::default(); 2]);

    let judge = |case: Case, evidence: &mut FeatureInputs<'_>| {
        if case.time >= *next_training.get_or_insert(case.time + WEEK_S) {
            next_training = Some(case.time + WEEK_S);
            engine.forget_old();
            let mut known = data.by_submission();
            known.retain(|&sample| {
                data.job(sample).end < case.time && !stopped[data.samples[sample].case.job]
            });
            if data.ensure_enough(&known).is_ok() {
                let learner = Learner::best(&data, settings.kind, &known);
                let (calibration, thresholds) = learner.tune();
                model = Some((learner.fit(&known), calibration, thresholds));
                first_training.get_or_insert(case.time);
                weeks += 1;
                weeks_acting += u32::from(thresholds.of(level).is_some());
            }
        }
        data.push(case, evidence);
        let (sample, job) = (data.samples.len() - 1, &site.jobs[case.job]);
        let Some((predictor, calibration, thresholds)) = &model else { return Fate::Ran };
        let p_failed = calibration.apply(predictor.predict(data.row(sample)));
        let stake = data.samples[sample].stake;
        if !stake.is_worth_stopping(p_failed) || !thresholds.is_reached_by(p_failed) {
            return Fate::Ran;
        }
        let (step, thresholds) = (case.step.map(|step| job.steps[step].number), *thresholds);
        let finding = Finding::of_score(p_failed, thresholds);
        if let Err(is_held) =
            engine.replay_request((moment, case.time), (job, step), level, finding)
        {
            held_by_brakes += u64::from(is_held);
            return Fate::Ran;
        }
        stopped[case.job] = true;
        for (tally, unit) in tallies.iter_mut().zip([accounting.unit, Unit::Cpu]) {
            let chance = crossing(job, case, p_failed).chance(job, unit);
            *tally += Tally::of_stop(job.ending(accounting), job.hours(unit), &chance);
        }
        Fate::Stopped
    };
    sweep(site, moment, |_| true, judge);

    let first_training = first_training.unwrap_or(Timestamp::MAX);
    let jobs = || site.jobs.iter().filter(|job| job.start >= Some(first_training));
    let good_jobs = jobs().filter(|job| job.ending(accounting) == Ending::Good).count();
    WalkForward {
        weeks,
        weeks_acting,
        delivered_hours: jobs().map(|job| job.hours(accounting.unit)).sum(),
        hours: Hours::new(tallies[0], tallies[1]),
        held_by_brakes,
        kept_budget: tallies[0].keeps(level.budget(), good_jobs),
    }
}
