//! Trains the model of one moment.

use std::sync::Arc;

use anyhow::{Result, ensure};
use itertools::Itertools;
use scull_cluster::{Accounting, Inventory, Job, Unit};
use scull_engine::{self, Moment};
use scull_hours::metrics;
use serde::Serialize;

use super::{
    dataset::Dataset,
    feature::FeatureSet,
    learner::Learner,
    model::{Kind, MomentModel},
    stakes::Stakes,
};

/// A cluster's history and nodes.
#[derive(Debug, Clone, Copy)]
pub struct Site<'a> {
    /// Finished jobs, in order of submission, without scull's own stops.
    pub jobs: &'a [Job],
    /// May be empty.
    pub inventory: &'a Inventory,
}

impl Site<'_> {
    /// Fails if no job says what it held in this unit.
    pub(crate) fn ensure_has(&self, unit: Unit) -> Result<()> {
        let has = |job: &Job| match unit {
            Unit::Cpu => true,
            Unit::Gpu => job.resources.gpus > 0,
            Unit::Billing => job.resources.billing.is_some(),
        };
        ensure!(
            self.jobs.is_empty() || self.jobs.iter().any(has),
            "hours.unit asks for {}, and no job has any on record; import again with sacct's AllocTRES column",
            unit.label()
        );
        Ok(())
    }
}

/// How to fit.
#[derive(Debug, Clone)]
pub struct Settings {
    /// Which kind of model decides.
    pub kind: Kind,
    /// Which features it may read.
    pub sets: Vec<FeatureSet>,
    /// The depth of the readable tree.
    pub depth: usize,
    /// The fewest jobs in one of its leaves.
    pub min_leaf: usize,
    /// Past so many values of features, training reads a random share of the jobs.
    pub most_values: usize,
    /// Boosting reads only so many of the latest cases.
    pub most_boosted: usize,
    /// What counts as hours, and as a good job.
    pub accounting: Accounting,
    /// What the engine goes by when it is asked which jobs it would stop.
    pub engine: Arc<scull_engine::Settings>,
    pub(crate) stakes: Stakes,
}

impl Settings {
    /// The paper's tree on every live feature. A job that is expected to fail in less than
    /// `shortest_failure_s` is left alone.
    pub fn new(accounting: Accounting, shortest_failure_s: u64) -> Settings {
        let stakes = Stakes { shortest_failure_s, unit: accounting.unit };
        Settings {
            kind: Kind::Tree,
            sets: FeatureSet::LIVE.to_vec(),
            depth: 5,
            min_leaf: 100,
            most_values: 175_000_000,
            most_boosted: 200_000,
            accounting,
            engine: Arc::default(),
            stakes,
        }
    }

    /// Fails if a set is known only once a job has ended.
    pub fn ensure_live(&self) -> Result<()> {
        let late = self.sets.iter().filter(|set| !FeatureSet::LIVE.contains(set));
        let late = late.map(|set| format!("{set:?}")).join(" and ");
        ensure!(
            late.is_empty(),
            "feature set {late} is known only once a job has ended, so no live model may use it; \
             `scull replay static --features` analyses it"
        );
        Ok(())
    }
}

/// A trained model, and what it was trained on.
#[derive(Debug, Clone)]
pub struct Fit {
    /// The model.
    pub model: MomentModel,
    /// How many jobs or steps it saw.
    pub samples: usize,
    /// How many of them failed.
    pub failures: usize,
    /// How each kind of model did on the folds, in the order of [`Kind`].
    pub quality: Vec<Quality>,
}

/// How well one kind of model told failures from the rest, on jobs later than those it was fitted on.
#[derive(Debug, Clone, Copy, Serialize)]
#[allow(missing_docs)]
pub struct Quality {
    pub model: Kind,
    pub auc: Option<f64>,
}

/// Trains the model of one moment, or says why the history can't support one.
pub fn train(site: Site<'_>, moment: Moment, settings: &Settings) -> Result<Fit> {
    settings.ensure_live()?;
    site.ensure_has(settings.accounting.unit)?;
    let data = Dataset::for_training(site, moment, settings);
    let all = data.by_submission();
    data.ensure_enough(&all)?;
    let best = |kind| Learner::best(&data, kind, &all);
    let learners: [_; 2] = rayon::join(|| best(Kind::Tree), || best(Kind::Boosting)).into();
    let learner = &learners[settings.kind as usize];
    let (predictor, (calibration, thresholds)) =
        rayon::join(|| learner.fit(&all), || learner.tune());
    let quality =
        |it: &Learner<'_>| Quality { model: it.kind, auc: metrics::auc(&it.folds.scores) };
    Ok(Fit {
        model: MomentModel::new(&data, predictor, calibration, thresholds),
        samples: all.len(),
        failures: all.iter().filter(|&&sample| data.failed(sample)).count(),
        quality: learners.iter().map(quality).collect(),
    })
}
