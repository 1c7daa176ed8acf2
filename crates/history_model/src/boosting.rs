//! Gradient boosting with the logistic loss. It shares the tree's grower, so both treat unknown
//! values and weights alike.

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::{
    bins::{Column, MISSING},
    calibration::{logistic, logit},
    dataset::Dataset,
    grow::{Grower, Objective, Sums},
    tree::Tree,
};

/// Pulls the value of a small leaf towards zero.
const RIDGE: f64 = 10.0;
/// The share of the samples that each round reads.
const SAMPLE_SHARE: f64 = 0.6;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Boosting {
    base_log_odds: f32,
    pub trees: Vec<Tree>,
}

/// How many trees of what kind.
pub(crate) struct Recipe {
    rounds: usize,
    depth: usize,
    learning_rate: f64,
    /// The share of the features that each round may use.
    feature_share: f64,
}

impl Recipe {
    /// For a model that decides.
    pub const FULL: Recipe =
        Recipe { rounds: 300, depth: 5, learning_rate: 0.03, feature_share: 0.15 };
    /// For the one that teaches the readable tree.
    pub const QUICK: Recipe =
        Recipe { rounds: 50, depth: 4, learning_rate: 0.1, feature_share: 0.3 };
}

impl Objective for Recipe {
    fn merit(&self, sums: Sums) -> f64 {
        sums.signal * sums.signal / (sums.curvature + RIDGE)
    }

    fn value(&self, sums: Sums, _parent: Option<f32>) -> f32 {
        (self.learning_rate * sums.signal / (sums.curvature + RIDGE)) as f32
    }
}

impl Boosting {
    /// `labels` holds each sample's weight, and that weight again as its signal if it is in the class.
    pub fn fit(
        recipe: &Recipe,
        data: &Dataset<'_>,
        subset: &[usize],
        columns: &[&Column],
        labels: &[Sums],
        min_leaf: f64,
    ) -> Boosting {
        let total = labels.iter().fold(Sums::default(), |total, &label| total + label);
        let base_log_odds = logit((total.signal / total.weight.max(1e-9)) as f32);
        let mut log_odds = vec![base_log_odds; subset.len()];
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let per_round = ((columns.len() as f64 * recipe.feature_share) as usize).max(8);
        let all_rows: Vec<_> = (0..subset.len() as u32).collect();
        let round = |_| {
            let residual = |(label, &log_odds): (&Sums, &f32)| {
                let p = f64::from(logistic(log_odds));
                let (signal, curvature) =
                    (label.signal - label.weight * p, label.weight * p * (1.0 - p));
                Sums { signal, curvature, ..*label }
            };
            let samples: Vec<_> = labels.iter().zip(&log_odds).map(residual).collect();
            let columns: Vec<_> = columns.sample(&mut rng, per_round).copied().collect();
            let rows = all_rows.iter().copied().filter(|_| rng.random_bool(SAMPLE_SHARE)).collect();
            let (columns, samples) = (&columns, &samples);
            let grower = Grower { objective: recipe, columns, samples, min_leaf, min_gain: 0.0 };
            let tree = grower.grow(rows, recipe.depth);
            let in_full = |row: u32| data.row(subset[row as usize]);
            add_predictions(&tree, columns, &all_rows, &in_full, &mut log_odds);
            tree
        };
        Boosting { base_log_odds, trees: (0..recipe.rounds).map(round).collect() }
    }

    pub fn predict(&self, row: &[f32]) -> f32 {
        logistic(self.base_log_odds + self.trees.iter().map(|tree| tree.predict(row)).sum::<f32>())
    }
}

/// Adds [`Tree::predict`] to each row's sum, from the bins, which unlike the rows fit in the cache.
fn add_predictions<'a>(
    tree: &Tree,
    columns: &[&Column],
    rows: &[u32],
    in_full: &impl Fn(u32) -> &'a [f32],
    sums: &mut [f32],
) {
    let Some(split) = &tree.split else {
        return rows.iter().for_each(|&row| sums[row as usize] += tree.value);
    };
    let column = columns.iter().find(|column| column.feature == split.feature);
    let column = column.expect("a tree splits on the columns that it was grown on");
    let bin = split.threshold.map_or(u8::MAX, |threshold| column.bin_of(threshold));
    let [below, mut above] = column.part(rows, bin, split.missing);
    if split.missing.is_none() {
        let unforeseen = above.extract_if(.., |row| column.bins[*row as usize] == MISSING);
        unforeseen.for_each(|row| sums[row as usize] += tree.predict(in_full(row)));
    }
    add_predictions(&split.below, columns, &below, in_full, sums);
    add_predictions(&split.above, columns, &above, in_full, sums);
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn predictions_from_the_bins_are_those_from_the_rows() {
        const ROWS: u32 = 2000;
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        // The tree is grown on the first half, in which the first feature is always known.
        let mut value = |row, feature| match rng.random_range(0..12u8) {
            0 | 1 if feature > 0 || row >= ROWS / 2 => f32::NAN,
            value => f32::from(value),
        };
        let rows: Vec<_> = (0..ROWS).map(|row| [0, 1, 2].map(|it| value(row, it))).collect();
        let columns = [0, 1, 2].map(|feature| {
            let mut column = Column { feature, cuts: vec![2.5, 4.0, 7.5, 9.0], bins: Vec::new() };
            let bin = |value: f32| if value.is_nan() { MISSING } else { column.bin_of(value) };
            column.bins = rows.iter().map(|row| bin(row[feature])).collect();
            column
        });
        let sample = |row: &[f32; 3]| {
            let signal = row.iter().map(|&value| f64::from(value.max(-9.0))).product();
            Sums { signal, curvature: 1.0, weight: 1.0 }
        };
        let (columns, samples) = (columns.each_ref(), rows.iter().map(sample).collect::<Vec<_>>());
        let objective = &Recipe::FULL;
        let tree = Grower {
            objective,
            columns: &columns,
            samples: &samples,
            min_leaf: 5.0,
            min_gain: 0.0,
        }
        .grow((0..ROWS / 2).collect(), 6);
        let (all, mut sums): (Vec<_>, _) = ((0..ROWS).collect(), vec![0.0; rows.len()]);
        add_predictions(&tree, &columns, &all, &|row| &rows[row as usize], &mut sums);
        assert_eq!(sums, rows.iter().map(|row| tree.predict(row)).collect::<Vec<_>>());
        assert!(sums.iter().map(|sum| sum.to_bits()).collect::<HashSet<_>>().len() > 20);
    }
}
