//! Fits a model and its rivals on the same early jobs, and scores them on the same later ones.

use scull_cluster::Thresholds;
use scull_hours::metrics::{self, ClassScore, Scored};
use serde::Serialize;

use super::{
    calibration::calibration_error,
    dataset::Dataset,
    learner::Learner,
    model::{MomentModel, Predictor},
    settings::Kind,
    tree::Branch,
};

/// Of the first 80% of a history, 70 points fit a model and 10 choose the threshold for its F1.
const FITTED_SHARE: f64 = 7.0 / 8.0;

/// AUC, and the rest at the threshold that had the best F1 just before the test period. `None`
/// where there is no model, or no failure to find.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[allow(missing_docs)]
pub struct Accuracy {
    pub auc: Option<f64>,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct NamedAccuracy {
    pub name: &'static str,
    #[serde(flatten)]
    pub accuracy: Accuracy,
}

impl Accuracy {
    pub(crate) fn of(choosing: &[Scored], test: &[Scored]) -> Accuracy {
        let score = ClassScore::at(test, metrics::best_f1_threshold(choosing).unwrap_or(0.5));
        let [precision, recall, f1] = [score.precision, score.recall, score.f1]
            .map(|value| (score.support > 0).then_some(value));
        Accuracy { auc: metrics::auc(test), precision, recall, f1 }
    }
}

/// What the known part of a history says about the test period.
pub(crate) struct Learned {
    pub thresholds: Thresholds,
    /// What training on the whole history gives. Only the advice reads these.
    pub thresholds_today: Thresholds,
    /// The test period's calibrated scores.
    pub scores: Vec<f32>,
    /// By sample, the calibrated scores of those that are worth stopping.
    pub actionable: Vec<Option<f32>>,
    pub calibration_error: f64,
    /// The chosen model first.
    pub models: Vec<NamedAccuracy>,
    pub predictor: Predictor,
    pub tree: Vec<Branch>,
}

impl Learned {
    pub fn on(data: &Dataset<'_>, known: &[usize], test: &[usize]) -> Learned {
        let (fitted_on, choosing) = data.cut(known, FITTED_SHARE);
        let try_out = |name, learner: &Learner<'_>| {
            let predictor = learner.fit(&fitted_on);
            let scores = learner.scores(&predictor, test);
            let accuracy = Accuracy::of(&learner.scores(&predictor, &choosing), &scores);
            (NamedAccuracy { name, accuracy }, scores, predictor)
        };
        let kind = data.settings.kind;
        let own = Learner::best(data, kind, known);
        let other =
            Learner::new(data, if kind == Kind::Tree { Kind::Boosting } else { Kind::Tree });
        let (calibration, thresholds) = own.tune();
        let (accuracy, mut scores, predictor) = try_out(own.kind.name(), &own);
        scores.iter_mut().for_each(|scored| scored.0 = calibration.apply(scored.0));
        let model = MomentModel::new(data, predictor.clone(), calibration, thresholds);
        Learned {
            predictor,
            tree: model.outline(),
            thresholds,
            thresholds_today: Learner::best(data, kind, &data.by_submission()).tune().1,
            scores: scores.iter().map(|scored| scored.0).collect(),
            actionable: data.actionable(test, scores.iter().map(|scored| scored.0)),
            calibration_error: calibration_error(&scores),
            models: vec![
                accuracy,
                try_out(other.kind.name(), &other).0,
                try_out("tree on the paper's features", &Learner::of_paper(data)).0,
            ],
        }
    }
}
