//! Fits a model, and calibrates and tunes it on pooled walk-forward folds.

use super::{
    bins::{self, Column},
    boosting::{self, Boosting, Recipe},
    calibration::Calibration,
    dataset::{Dataset, cap},
    grow::{FailureShare, Grower, Sums},
    model::{Kind, Predictor},
    track::Class,
    train::Settings,
};
use crate::{level::Thresholds, metrics::Scored, tuning::tune_levels};

/// The bounds of the folds, as shares of the history. Each is scored by a model fitted on what
/// came before it.
const FOLDS: [f64; 7] = [0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 1.0];
/// How much of each label that a tree learns is the boosted model's score, and not the ending.
const TAUGHT_SHARE: f64 = 0.85;
/// With more samples than this, the endings alone place a tree's splits well enough.
const MOST_TAUGHT: usize = 200_000;

/// By how much a plainer recipe's loss must be lower for it to be chosen.
const CLEARLY_BETTER: f64 = 0.01;
/// In log-likelihood, about what the best of a thousand meaningless splits gains.
const BEYOND_CHANCE: f64 = 7.0;
/// The most that one user weighs in calibration.
const HEAVIEST_USER_SHARE: f32 = 0.03;

/// One recipe for a model.
pub(super) struct Learner<'a> {
    data: &'a Dataset<'a>,
    settings: &'a Settings,
    pub kind: Kind,
    /// The places in a row that it may read.
    pub features: Vec<usize>,
    /// What it tells from the rest.
    pub class: Class,
    /// Whether a tree learns from a boosted model's scores as well as from the endings.
    is_taught: bool,
    /// The least that a split of a tree must gain.
    min_gain: f64,
}

/// Samples made ready to fit on. That costs more than a tree does, so recipes share it.
struct Lesson<'s> {
    subset: &'s [usize],
    weights: Vec<f32>,
    columns: Vec<Column>,
}

/// Scores of samples that their model had not seen.
#[derive(Default)]
pub(super) struct Folds {
    samples: Vec<usize>,
    pub scores: Vec<Scored>,
}

impl<'a> Learner<'a> {
    pub fn new(data: &'a Dataset<'a>, kind: Kind, settings: &'a Settings) -> Learner<'a> {
        Learner {
            data,
            settings,
            kind,
            features: (0..data.features.len()).collect(),
            class: Class::Failed,
            is_taught: true,
            min_gain: 0.0,
        }
    }

    /// A tree on the paper's features, fitted to the bare endings.
    pub fn of_paper(data: &'a Dataset<'a>, settings: &'a Settings) -> Learner<'a> {
        let mut paper = Learner { is_taught: false, ..Learner::new(data, Kind::Tree, settings) };
        paper.features.retain(|&place| data.features[place].is_in_paper());
        paper
    }

    /// The recipe of this kind that does best on the folds, and its folds. Teaching helps a tree
    /// where failure is a matter of degree, and blurs a sharp rule; more features may be more noise.
    pub fn best(
        data: &'a Dataset<'a>,
        kind: Kind,
        settings: &'a Settings,
        subset: &[usize],
    ) -> (Learner<'a>, Folds) {
        let own = || Learner::new(data, kind, settings);
        let mut learners = vec![own()];
        if kind == Kind::Tree {
            let plain = || Learner { is_taught: false, min_gain: BEYOND_CHANCE, ..own() };
            let mut on_request = plain();
            on_request.features.retain(|&place| !data.features[place].reads_history());
            learners.extend([plain(), Learner::of_paper(data, settings), on_request]);
        }
        let all_folds = learners[0].validate(&learners, subset);
        let weights = learners[0].calibration_weights(&all_folds[0]);
        let loss =
            |folds: &Folds| Calibration::fit(&folds.scores, &weights).loss(&folds.scores, &weights);
        (learners.into_iter().zip(all_folds))
            .map(|tried| (loss(&tried.1), tried))
            .reduce(
                |best, rival| if rival.0 < (1.0 - CLEARLY_BETTER) * best.0 { rival } else { best },
            )
            .expect("there is always one recipe")
            .1
    }

    /// A user who begins to fail out of the blue says little about the scores of everyone else.
    fn calibration_weights(&self, folds: &Folds) -> Vec<f32> {
        let mut weights = self.data.weights(&folds.samples);
        let heaviest = (HEAVIEST_USER_SHARE * weights.iter().sum::<f32>())
            .max(self.settings.min_leaf as f32 / 4.0)
            .max(25.0);
        cap(
            &mut weights,
            folds.samples.iter().map(|&sample| self.data.job(sample).user.as_str()),
            heaviest,
        );
        weights
    }

    pub fn fit(&self, subset: &[usize]) -> Predictor {
        self.fit_with(&self.lesson(subset), self.settings.min_leaf as f64)
    }

    fn lesson<'s>(&self, subset: &'s [usize]) -> Lesson<'s> {
        let skipped = if self.kind == Kind::Boosting {
            subset.len().saturating_sub(boosting::MOST_SAMPLES)
        } else {
            0
        };
        let subset = &subset[skipped..];
        let columns = bins::columns(self.data, subset, &self.features);
        Lesson { subset, weights: self.data.weights(subset), columns }
    }

    fn fit_with(&self, lesson: &Lesson<'_>, min_leaf: f64) -> Predictor {
        let subset = lesson.subset;
        let label = |(&sample, &weight): (&usize, &f32)| {
            let is_member = self.data.samples[sample].class == self.class;
            Sums {
                signal: f64::from(weight) * f64::from(is_member),
                curvature: 0.0,
                weight: weight.into(),
            }
        };
        let mut labels: Vec<_> = subset.iter().zip(&lesson.weights).map(label).collect();
        let columns: Vec<_> = lesson
            .columns
            .iter()
            .filter(|column| self.features.contains(&column.feature))
            .collect();
        let boost = |recipe, labels: &[Sums]| {
            Boosting::fit(recipe, self.data, subset, &columns, labels, (0.3 * min_leaf).max(1.0))
        };
        if self.kind == Kind::Boosting {
            return Predictor::Boosting(boost(&Recipe::FULL, &labels));
        }
        // A shallow tree that learns from bare endings spends its few splits on noise.
        if self.is_taught && subset.len() <= MOST_TAUGHT {
            let teacher = boost(&Recipe::QUICK, &labels);
            for (label, &sample) in labels.iter_mut().zip(subset) {
                let taught = label.weight * f64::from(teacher.predict(self.data.row(sample)));
                label.signal += TAUGHT_SHARE * (taught - label.signal);
            }
        }
        let objective = FailureShare { shrinkage: min_leaf / 10.0 };
        let grower = Grower {
            objective: &objective,
            columns: &columns,
            samples: &labels,
            min_leaf,
            min_gain: self.min_gain,
        };
        let mut tree = grower.grow((0..subset.len() as u32).collect(), self.settings.depth);
        subset
            .iter()
            .filter(|&&sample| self.data.failed(sample))
            .for_each(|&sample| tree.count_failure(self.data.row(sample)));
        Predictor::Tree(tree)
    }

    pub fn scores(&self, predictor: &Predictor, subset: &[usize]) -> Vec<Scored> {
        subset
            .iter()
            .map(|&sample| {
                (
                    predictor.predict(self.data.row(sample)),
                    self.data.samples[sample].class == self.class,
                )
            })
            .collect()
    }

    /// The folds of each of `rivals`, which are of this one's kind and read none but its features.
    fn validate(&self, rivals: &[Learner<'_>], subset: &[usize]) -> Vec<Folds> {
        // By weight, or one huge array would fill every fold.
        let running_total = |total: &mut f64, weight: f32| {
            *total += f64::from(weight);
            Some(*total)
        };
        let totals: Vec<_> =
            self.data.weights(subset).into_iter().scan(0.0, running_total).collect();
        let whole = totals.last().copied().unwrap_or(0.0);
        let places = FOLDS.map(|share| {
            self.data.boundary(subset, totals.partition_point(|&total| total <= share * whole))
        });

        let mut all_folds: Vec<_> = rivals.iter().map(|_| Folds::default()).collect();
        for (share, bounds) in FOLDS.into_iter().zip(places.windows(2)) {
            let (earlier, fold) =
                (self.data.known_before(subset, bounds[0]), &subset[bounds[0]..bounds[1]]);
            // Leaves shrink with the fold, so that it can find the rules that the final model will.
            let min_leaf = (self.settings.min_leaf as f64 * share).max(1.0);
            if earlier.len() as f64 >= 2.0 * min_leaf {
                let lesson = self.lesson(&earlier);
                for (rival, folds) in rivals.iter().zip(&mut all_folds) {
                    folds.scores.extend(rival.scores(&rival.fit_with(&lesson, min_leaf), fold));
                    folds.samples.extend(fold);
                }
            }
        }
        all_folds
    }

    pub fn tune(&self, folds: &Folds) -> (Calibration, Thresholds) {
        let calibration = Calibration::fit(&folds.scores, &self.calibration_weights(folds));
        let scores = self.actionable(
            &folds.samples,
            folds.scores.iter().map(|scored| calibration.apply(scored.0)),
        );
        let exposures =
            self.data.exposures(&folds.samples, self.settings.accounting, |sample| scores[sample]);
        (calibration, tune_levels(|_| &exposures))
    }

    /// Scores by sample number, with none for the samples that are not worth stopping.
    pub fn actionable(
        &self,
        subset: &[usize],
        scores: impl Iterator<Item = f32>,
    ) -> Vec<Option<f32>> {
        let mut by_sample = vec![None; self.data.samples.len()];
        for (&sample, score) in subset.iter().zip(scores) {
            by_sample[sample] =
                self.data.samples[sample].stake.is_worth_stopping(score).then_some(score);
        }
        by_sample
    }
}
