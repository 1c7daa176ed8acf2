//! A trained static model, as it is stored and as the agent asks it.

use std::collections::BTreeMap;

use scull_cluster::{Inventory, Level, NOTIFY_ABOVE, Thresholds, Timestamp, percent};
use scull_engine::{Brake, Finding, Moment, Strength};
use serde::{Deserialize, Serialize};

use super::{
    boosting::Boosting,
    calibration::Calibration,
    dataset::Dataset,
    feature::{Feature, FeatureSet},
    feature_inputs::FeatureInputs,
    history::{History, Relatives},
    reasons,
    settings::Kind,
    stakes::{Stake, Stakes},
    subject::Subject,
    tree::{Branch, Tree},
};

/// One model for each moment that had enough history. The others let everything pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StaticModel {
    /// When it was trained.
    pub trained_at: Timestamp,
    /// Whether its history was simulated, in which case it is not validated on the site's own.
    pub simulated: bool,
    /// The models.
    pub moments: BTreeMap<Moment, MomentModel>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Predictor {
    Tree(Tree),
    Boosting(Boosting),
}

impl Predictor {
    pub fn predict(&self, row: &[f32]) -> f32 {
        match self {
            Predictor::Tree(tree) => tree.predict(row),
            Predictor::Boosting(boosting) => boosting.predict(row),
        }
    }

    /// `past` lets it speak to the owner of their own last jobs.
    pub fn reason(
        &self,
        features: &[Feature],
        row: &[f32],
        past: Option<&Relatives<'_>>,
    ) -> String {
        let mut credits = vec![0.0; features.len()];
        match self {
            Predictor::Tree(tree) => tree.add_credits(row, &mut credits),
            Predictor::Boosting(it) => {
                it.trees.iter().for_each(|tree| tree.add_credits(row, &mut credits))
            }
        }
        reasons::in_words(features, row, &credits, past)
    }

    fn trees_mut(&mut self) -> &mut [Tree] {
        match self {
            Predictor::Tree(tree) => std::slice::from_mut(tree),
            Predictor::Boosting(boosting) => &mut boosting.trees,
        }
    }
}

/// The model of one moment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MomentModel {
    features: Vec<Feature>,
    predictor: Predictor,
    calibration: Calibration,
    stakes: Stakes,
    /// What tuning found for each level.
    pub thresholds: Thresholds,
}

/// A model's view of one job.
#[derive(Debug, Clone)]
pub struct Assessment {
    /// The calibrated chance that it fails.
    pub p_failed: f32,
    stake: Stake,
    /// Why, in plain words.
    pub reason: String,
    /// Each feature that the model reads, with its value if known.
    pub inputs: Vec<(String, Option<f32>)>,
}

impl Assessment {
    /// What it holds against the job, which is less, or nothing, where few hours are at stake.
    pub fn finding(self, model: &str, thresholds: Thresholds, is_armed: bool) -> Option<Finding> {
        let Assessment { p_failed, stake, reason, inputs } = self;
        let stop_score = if stake.is_worth_stopping(p_failed) { p_failed } else { 0.0 };
        stake.is_worth_warning.then(|| Finding {
            detector: model.into(),
            strength: Strength::Chance { p_failed, stop_score, thresholds },
            held: (!is_armed).then_some(Brake::UntrustedModel),
            reason,
            inputs: inputs.into_iter().map(|(feature, value)| (feature, vec![value])).collect(),
            ..Finding::default()
        })
    }
}

impl MomentModel {
    /// Keeps only the features that the predictor reads, so the agent works out no others.
    pub(crate) fn new(
        data: &Dataset<'_>,
        mut predictor: Predictor,
        calibration: Calibration,
        thresholds: Thresholds,
    ) -> Self {
        let mut features = Vec::new();
        for tree in predictor.trees_mut() {
            tree.for_each_split(&mut |split| {
                let feature = &data.features[split.feature];
                split.feature =
                    features.iter().position(|kept| kept == feature).unwrap_or(features.len());
                if split.feature == features.len() {
                    features.push(feature.clone());
                }
            });
        }
        MomentModel { features, predictor, calibration, stakes: data.settings.stakes, thresholds }
    }

    /// Scores a job against the endings seen so far.
    pub fn assess(
        &self,
        subject: &Subject<'_>,
        history: &History,
        inventory: &Inventory,
    ) -> Assessment {
        let evidence = FeatureInputs::gather(subject, history, inventory);
        let row: Vec<_> = evidence.row(&self.features).collect();
        let input =
            |(it, &value): (&Feature, &f32)| (it.to_string(), (!value.is_nan()).then_some(value));
        Assessment {
            p_failed: self.score(&row),
            stake: self.stakes.of(&evidence),
            reason: self.predictor.reason(&self.features, &row, Some(&evidence.relatives)),
            inputs: self.features.iter().zip(&row).map(input).collect(),
        }
    }

    pub(crate) fn features(&self) -> &[Feature] {
        &self.features
    }

    pub(crate) fn score(&self, row: &[f32]) -> f32 {
        self.calibration.apply(self.predictor.predict(row))
    }

    /// Whether it reads how the job's earlier steps ended, which costs the agent a query.
    pub fn reads_earlier_steps(&self) -> bool {
        let of_steps = [Feature::PreviousStepFailed, Feature::EarlierStepsFailed];
        self.features.iter().any(|feature| of_steps.contains(feature))
    }

    /// Whether it reads which nodes the work has, which for a step may cost the agent a query.
    pub fn reads_nodes(&self) -> bool {
        self.features.iter().any(|feature| matches!(feature.set(), FeatureSet::T | FeatureSet::H))
    }

    /// Which kind it is.
    pub fn kind(&self) -> Kind {
        if self.tree().is_some() { Kind::Tree } else { Kind::Boosting }
    }

    fn tree(&self) -> Option<&Tree> {
        match &self.predictor {
            Predictor::Tree(tree) => Some(tree),
            Predictor::Boosting(_) => None,
        }
    }

    /// The tree, a line for each branch. Empty for boosting, which has too many to read.
    pub fn outline(&self) -> Vec<Branch> {
        let outline = |tree: &Tree| tree.outline(&self.features, |p| self.calibration.apply(p));
        self.tree().map_or_else(Vec::new, outline)
    }

    /// Each feature's share of what the splits gained, the largest first.
    pub fn importances(&self) -> Vec<(&Feature, f64)> {
        let mut gains = vec![0.0; self.features.len()];
        match &self.predictor {
            Predictor::Tree(tree) => tree.add_gains(&mut gains),
            Predictor::Boosting(boosting) => {
                boosting.trees.iter().for_each(|tree| tree.add_gains(&mut gains))
            }
        }
        let total: f64 = gains.iter().sum();
        let mut shares: Vec<_> =
            self.features.iter().zip(gains.iter().map(|gain| gain / total)).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }

    /// What differs from an earlier model, in words.
    pub fn changes_since(&self, old: &MomentModel) -> Vec<String> {
        let mut changes = Vec::new();
        let (kind, old_kind) = (self.kind().name(), old.kind().name());
        if kind != old_kind {
            changes.push(format!("the model was {old_kind} and is now {kind}"));
        }
        for level in Level::STOPPING {
            let words = |model: &MomentModel| match model.thresholds.of(level) {
                Some(threshold) => format!("stops at {threshold}"),
                None => "only notifies".to_owned(),
            };
            if words(self) != words(old) {
                changes.push(format!("{level} now {}; before: {}", words(self), words(old)));
            }
        }
        let (now, before) = (self.importances(), old.importances());
        let share = |of: &[(&Feature, f64)], feature| {
            of.iter().find(|pair| pair.0 == feature).map_or(0.0, |pair| pair.1)
        };
        let dropped = before.iter().filter(|pair| !self.features.contains(pair.0));
        for &(feature, _) in now.iter().chain(dropped) {
            let (new, was) = (share(&now, feature), share(&before, feature));
            if (new - was).abs() >= 0.03 {
                let (new, was) = (percent(new), percent(was));
                changes.push(format!("{feature}: importance {new}, was {was}"));
            }
        }
        let (new, was) = (&self.warning_rules(), &old.warning_rules());
        for (what, rules, others) in [("now likely to fail", new, was), ("rule dropped", was, new)]
        {
            let own = rules.iter().filter(|rule| !others.contains(rule));
            changes.extend(own.map(|rule| format!("{what}: {rule}")));
        }
        if changes.is_empty() && self != old {
            changes.push("only the leaves' figures and minor splits".to_owned());
        }
        changes
    }

    /// The paths to the leaves where failure is likelier than not.
    fn warning_rules(&self) -> Vec<String> {
        let leaves = self.tree().map_or_else(Vec::new, |tree| tree.leaves(&self.features));
        let warns = |leaf: &Tree| self.calibration.apply(leaf.value) > NOTIFY_ABOVE;
        leaves.iter().filter(|(_, leaf)| warns(leaf)).map(|(path, _)| path.join("; ")).collect()
    }
}
