//! Trains the model of one moment.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{
    dataset::Dataset,
    feature::FeatureSet,
    learner::Learner,
    model::{Kind, MomentModel},
    stakes::Stakes,
};
use crate::{
    decision::Moment,
    engine,
    inventory::Inventory,
    job::{Accounting, Job, Unit},
    metrics,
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
    pub(super) fn ensure_has(&self, unit: Unit) -> Result<()> {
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
    /// What counts as hours, and as a good job.
    pub accounting: Accounting,
    /// What the engine goes by when it is asked which jobs it would stop.
    pub engine: Arc<engine::Settings>,
    pub(super) stakes: Stakes,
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
            accounting,
            engine: Arc::default(),
            stakes,
        }
    }

    /// Fails if a set is known only once a job has ended.
    pub fn ensure_live(&self) -> Result<()> {
        let late: Vec<_> = self
            .sets
            .iter()
            .filter(|set| !FeatureSet::LIVE.contains(set))
            .map(|set| format!("{set:?}"))
            .collect();
        ensure!(
            late.is_empty(),
            "feature set {} is known only once a job has ended, so no live model may use it; \
             `scull replay static --features` analyses it",
            late.join(" and ")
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
    /// How each kind of model did on the folds.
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
    ensure_enough(&data, &all, moment, settings)?;
    let (tree, boosting) = (
        Learner::best(&data, Kind::Tree, settings, &all),
        Learner::best(&data, Kind::Boosting, settings, &all),
    );
    let (learners, folds) = ([tree.0, boosting.0], [tree.1, boosting.1]);
    let (learner, own_folds) = (&learners[settings.kind as usize], &folds[settings.kind as usize]);
    let (calibration, thresholds) = learner.tune(own_folds);
    Ok(Fit {
        model: MomentModel::new(
            &data.features,
            learner.fit(&all),
            calibration,
            settings.stakes,
            thresholds,
        ),
        samples: all.len(),
        failures: all.iter().filter(|&&sample| data.failed(sample)).count(),
        quality: learners
            .iter()
            .zip(&folds)
            .map(|(learner, folds)| Quality {
                model: learner.kind,
                auc: metrics::auc(&folds.scores),
            })
            .collect(),
    })
}

pub(super) fn ensure_enough(
    data: &Dataset<'_>,
    subset: &[usize],
    moment: Moment,
    settings: &Settings,
) -> Result<()> {
    let what = if moment == Moment::Step { "srun steps" } else { "jobs" };
    let (fewest, fewest_failures) = (5 * settings.min_leaf, settings.min_leaf.div_ceil(2));
    let failures = subset.iter().filter(|&&sample| data.failed(sample)).count();
    let count = subset.len();
    ensure!(
        count >= fewest,
        "too little history: {count} finished {what} to learn from, and a model needs {fewest}"
    );
    ensure!(
        failures >= fewest_failures,
        "too few failures: {failures} of {count} {what} failed, and a model needs {fewest_failures}"
    );
    let others = count - failures;
    ensure!(
        others >= fewest_failures,
        "too few {what} that didn't fail: {others} of {count}, and a model needs {fewest_failures}"
    );
    Ok(())
}
