//! A replay that lives through the history as the agent would: it retrains each week, the brakes
//! apply, and the ending of a job that it stops stays hidden from later features and fits.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::{
    dataset::{Dataset, chance},
    feature::Feature,
    learner::Learner,
    replay::Hours,
    sweep::{Fate, sweep},
    train::{Settings, Site, ensure_enough},
};
use crate::{
    brakes::Brakes,
    decision::Moment,
    detector::Finding,
    engine::{self, Engine},
    job::{Accounting, Ending, Timestamp, Unit},
    level::Level,
    savings::Tally,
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
    Ok(Level::STOPPING
        .into_iter()
        .map(|level| (level, live_through(site, moment, settings, brakes, level)))
        .collect())
}

fn live_through(
    site: Site<'_>,
    moment: Moment,
    settings: &Settings,
    brakes: Brakes,
    level: Level,
) -> WalkForward {
    let accounting = settings.accounting;
    let mut data =
        Dataset::empty(site, Feature::catalogue(moment, &settings.sets, site.jobs, site.inventory));
    let mut stopped = vec![false; site.jobs.len()];
    let mut engine = Engine::new(
        engine::Settings { brakes: Some(brakes), ..engine::Settings::clone(&settings.engine) }
            .into(),
    );
    let (mut model, mut next_training, mut first_training) = (None, None, None::<Timestamp>);
    let (mut weeks, mut weeks_acting, mut held_by_brakes, mut tallies) =
        (0, 0, 0, [Tally::default(); 2]);

    sweep(
        site.jobs,
        site.inventory,
        moment,
        |_| true,
        |case, evidence| {
            if case.time >= *next_training.get_or_insert(case.time + WEEK_S) {
                next_training = Some(case.time + WEEK_S);
                engine.forget_old();
                let mut known = data.by_submission();
                known.retain(|&sample| {
                    data.job(sample).end < case.time && !stopped[data.samples[sample].case.job]
                });
                if ensure_enough(&data, &known, moment, settings).is_ok() {
                    let (learner, folds) = Learner::best(&data, settings.kind, settings, &known);
                    let (calibration, thresholds) = learner.tune(&folds);
                    model = Some((learner.fit(&known), calibration, thresholds));
                    first_training.get_or_insert(case.time);
                    weeks += 1;
                    weeks_acting += u32::from(thresholds.of(level).is_some());
                }
            }
            data.push(case, evidence, settings);
            let (sample, job) = (data.samples.len() - 1, &site.jobs[case.job]);
            let Some((predictor, calibration, thresholds)) = &model else { return Fate::Ran };
            let p_failed = calibration.apply(predictor.predict(data.row(sample)));
            if !data.samples[sample].stake.is_worth_stopping(p_failed)
                || !thresholds.is_reached_by(p_failed)
            {
                return Fate::Ran;
            }
            let (step, thresholds) = (case.step.map(|step| job.steps[step].number), *thresholds);
            let finding =
                Finding { stop_score: p_failed, thresholds, is_armed: true, ..Finding::default() };
            if let Err(is_held) =
                engine.replay_request((moment, case.time), (job, step), level, finding)
            {
                held_by_brakes += u64::from(is_held);
                return Fate::Ran;
            }
            stopped[case.job] = true;
            for (tally, unit) in tallies.iter_mut().zip([accounting.unit, Unit::Cpu]) {
                *tally += Tally::of_stop(
                    job.ending(accounting),
                    job.hours(unit),
                    &chance(job, case, p_failed, Accounting { unit, ..accounting }),
                );
            }
            Fate::Stopped
        },
    );

    let first_training = first_training.unwrap_or(Timestamp::MAX);
    let jobs = || site.jobs.iter().filter(|job| job.start >= Some(first_training));
    WalkForward {
        weeks,
        weeks_acting,
        delivered_hours: jobs().map(|job| job.hours(accounting.unit)).sum(),
        hours: Hours::new(tallies[0], tallies[1]),
        held_by_brakes,
        kept_budget: level.budget().is_kept(
            &tallies[0],
            jobs().filter(|job| job.ending(accounting) == Ending::Good).count(),
        ),
    }
}
