//! Fits a model, and calibrates and tunes it on pooled walk-forward folds.

use rayon::prelude::*;
use scull_cluster::Thresholds;
use scull_hours::{metrics::Scored, tuning::tune_levels};

use super::{
    bins::{self, Column},
    boosting::{Boosting, Recipe},
    calibration::Calibration,
    dataset::{Dataset, cap},
    grow::{FailureShare, Grower, Sums},
    model::Predictor,
    settings::Kind,
    track::Class,
};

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
pub(crate) struct Learner<'a> {
    data: &'a Dataset<'a>,
    pub kind: Kind,
    /// The places in a row that it may read.
    pub features: Vec<usize>,
    /// What it tells from the rest.
    pub class: Class,
    /// Whether a tree learns from a boosted model's scores as well as from the endings.
    is_taught: bool,
    /// The least that a split of a tree must gain.
    min_gain: f64,
    /// Empty unless it was chosen as the best.
    pub folds: Folds,
}

/// Samples made ready to fit on. That costs more than a tree does, so recipes share it.
struct Lesson<'s> {
    subset: &'s [usize],
    weights: Vec<f32>,
    columns: Vec<Column>,
}

/// Scores of samples that their model had not seen.
#[derive(Default)]
pub(crate) struct Folds {
    samples: Vec<usize>,
    pub scores: Vec<Scored>,
}

impl<'a> Learner<'a> {
    pub fn new(data: &'a Dataset<'a>, kind: Kind) -> Learner<'a> {
        let (features, folds) = ((0..data.features.len()).collect(), Folds::default());
        Learner {
            data,
            kind,
            features,
            class: Class::Failed,
            is_taught: true,
            min_gain: 0.0,
            folds,
        }
    }

    /// A tree on the paper's features, fitted to the bare endings.
    pub fn of_paper(data: &'a Dataset<'a>) -> Learner<'a> {
        let mut paper = Learner { is_taught: false, ..Learner::new(data, Kind::Tree) };
        paper.features.retain(|&place| data.features[place].is_in_paper());
        paper
    }

    /// The recipe of this kind that does best on the folds. Teaching helps a tree
    /// where failure is a matter of degree, and blurs a sharp rule; more features may be more noise.
    pub fn best(data: &'a Dataset<'a>, kind: Kind, subset: &[usize]) -> Learner<'a> {
        let own = || Learner::new(data, kind);
        let mut learners = vec![own()];
        if kind == Kind::Tree {
            let plain = || Learner { is_taught: false, min_gain: BEYOND_CHANCE, ..own() };
            let mut on_request = plain();
            on_request.features.retain(|&place| !data.features[place].reads_history());
            learners.extend([plain(), Learner::of_paper(data), on_request]);
        }
        let all_folds = learners[0].validate(&learners, subset);
        let weights = learners[0].calibration_weights(&all_folds[0]);
        let loss =
            |folds: &Folds| Calibration::fit(&folds.scores, &weights).loss(&folds.scores, &weights);
        let scored = |(learner, folds)| (loss(&folds), Learner { folds, ..learner });
        let tried = learners.into_iter().zip(all_folds).map(scored);
        let best = tried.reduce(|a, b| if b.0 < (1.0 - CLEARLY_BETTER) * a.0 { b } else { a });
        best.expect("there is always one recipe").1
    }

    /// A user who begins to fail out of the blue says little about the scores of everyone else.
    fn calibration_weights(&self, folds: &Folds) -> Vec<f32> {
        let mut weights = self.data.weights(&folds.samples);
        let least = (self.data.settings.min_leaf as f32 / 4.0).max(25.0);
        let heaviest = (HEAVIEST_USER_SHARE * weights.iter().sum::<f32>()).max(least);
        let users = folds.samples.iter().map(|&sample| self.data.job(sample).user.as_str());
        cap(&mut weights, users, heaviest);
        weights
    }

    pub fn fit(&self, subset: &[usize]) -> Predictor {
        self.fit_with(&self.lesson(subset), self.data.settings.min_leaf as f64)
    }

    fn lesson<'s>(&self, subset: &'s [usize]) -> Lesson<'s> {
        let most =
            if self.kind == Kind::Boosting { self.data.settings.most_boosted } else { usize::MAX };
        let subset = &subset[subset.len().saturating_sub(most)..];
        let columns = bins::columns(self.data, subset, &self.features);
        Lesson { subset, weights: self.data.weights(subset), columns }
    }

    fn fit_with(&self, lesson: &Lesson<'_>, min_leaf: f64) -> Predictor {
        let subset = lesson.subset;
        let label = |(&sample, &weight): (&usize, &f32)| {
            let signal = f64::from(weight) * f64::from(self.is_member(sample));
            Sums { signal, curvature: 0.0, weight: weight.into() }
        };
        let mut labels: Vec<_> = subset.iter().zip(&lesson.weights).map(label).collect();
        let may_read = |column: &&Column| self.features.contains(&column.feature);
        let columns: &Vec<_> = &lesson.columns.iter().filter(may_read).collect();
        let boost = |recipe, labels: &[Sums]| {
            Boosting::fit(recipe, self.data, subset, columns, labels, (0.3 * min_leaf).max(1.0))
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
        let objective = &FailureShare { shrinkage: min_leaf / 10.0 };
        let grower =
            Grower { objective, columns, samples: &labels, min_leaf, min_gain: self.min_gain };
        let mut tree = grower.grow((0..subset.len() as u32).collect(), self.data.settings.depth);
        for &sample in subset.iter().filter(|&&sample| self.data.failed(sample)) {
            tree.count_failure(self.data.row(sample));
        }
        Predictor::Tree(tree)
    }

    fn is_member(&self, sample: usize) -> bool {
        self.data.samples[sample].class == self.class
    }

    pub fn scores(&self, predictor: &Predictor, subset: &[usize]) -> Vec<Scored> {
        let score = |&sample| (predictor.predict(self.data.row(sample)), self.is_member(sample));
        subset.iter().map(score).collect()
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

        let score_fold = |(&share, bounds): (&f64, &[usize])| {
            let (earlier, fold) =
                (self.data.known_before(subset, bounds[0]), &subset[bounds[0]..bounds[1]]);
            // Leaves shrink with the fold, so that it can find the rules that the final model will.
            let min_leaf = (self.data.settings.min_leaf as f64 * share).max(1.0);
            let lesson = (earlier.len() as f64 >= 2.0 * min_leaf).then(|| self.lesson(&earlier))?;
            let score =
                |rival: &Learner<'_>| rival.scores(&rival.fit_with(&lesson, min_leaf), fold);
            Some((fold, rivals.par_iter().map(score).collect::<Vec<_>>()))
        };
        let scored: Vec<_> =
            FOLDS.par_iter().zip(places.par_windows(2)).filter_map(score_fold).collect();
        let mut all_folds: Vec<_> = rivals.iter().map(|_| Folds::default()).collect();
        for (fold, of_rivals) in scored {
            for (folds, scores) in all_folds.iter_mut().zip(of_rivals) {
                folds.scores.extend(scores);
                folds.samples.extend(fold);
            }
        }
        all_folds
    }

    pub fn tune(&self) -> (Calibration, Thresholds) {
        let (Folds { samples, scores }, data) = (&self.folds, self.data);
        let calibration = Calibration::fit(scores, &self.calibration_weights(&self.folds));
        let scores = data.actionable(samples, scores.iter().map(|it| calibration.apply(it.0)));
        let exposures = data.exposures(samples, data.settings.accounting, |sample| scores[sample]);
        (calibration, tune_levels(|_| &exposures))
    }
}
