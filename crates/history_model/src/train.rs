//! Trains the model of one moment.

use anyhow::Result;
use scull_engine::Moment;
use scull_hours::metrics;
use serde::Serialize;

use super::{
    dataset::Dataset,
    learner::Learner,
    model::MomentModel,
    settings::{Kind, Settings},
    site::Site,
};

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
