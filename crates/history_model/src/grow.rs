//! Grows one tree on binned features: the readable tree, or one round of boosting.

use std::ops::{Add, Sub};

use rayon::prelude::*;

use super::{
    bins::{Column, MISSING},
    tree::{Side, Split, Tree},
};

/// Rows are summed in blocks whose labels stay in the cache.
const BLOCK: usize = 1024;
/// So many cells are worth a thread of their own.
const CELLS_A_TASK: usize = 500_000;
/// Less than any sample weighs, and more than subtraction leaves behind.
const ROUNDING: f64 = 1e-8;

/// What a column's samples add up to in each of its bins.
type Histogram = [Sums; 256];

/// What a set of samples adds up to.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Sums {
    /// The weight of failures, or in boosting the residual.
    pub signal: f64,
    /// In boosting, the curvature of the loss.
    pub curvature: f64,
    pub weight: f64,
}

impl Add for Sums {
    type Output = Sums;

    fn add(self, other: Sums) -> Sums {
        Sums {
            signal: self.signal + other.signal,
            curvature: self.curvature + other.curvature,
            weight: self.weight + other.weight,
        }
    }
}

impl Sub for Sums {
    type Output = Sums;

    fn sub(self, other: Sums) -> Sums {
        Sums {
            signal: self.signal - other.signal,
            curvature: self.curvature - other.curvature,
            weight: self.weight - other.weight,
        }
    }
}

/// What makes one split better than another, and what a node then predicts.
pub(crate) trait Objective: Sync {
    /// A split gains its children's merit less its parent's.
    fn merit(&self, sums: Sums) -> f64;
    fn value(&self, sums: Sums, parent: Option<f32>) -> f32;
}

pub(crate) struct Grower<'a, O> {
    pub objective: &'a O,
    pub columns: &'a [&'a Column],
    pub samples: &'a [Sums],
    pub min_leaf: f64,
    pub min_gain: f64,
}

struct Candidate<'a> {
    gain: f64,
    column: &'a Column,
    /// The highest bin that goes below.
    bin: u8,
    missing: Option<Side>,
}

impl<'a, O: Objective> Grower<'a, O> {
    /// A tree on the samples in these places.
    pub fn grow(&self, rows: Vec<u32>, depth: usize) -> Tree {
        self.node(self.histograms(&rows), rows, depth, None)
    }

    fn histograms(&self, rows: &[u32]) -> Vec<Histogram> {
        let mut histograms = vec![[Sums::default(); 256]; self.columns.len()];
        // Each column is summed by one thread, so the result is the same on any number of them.
        let group = (CELLS_A_TASK / rows.len().max(1)).max(16).next_multiple_of(4);
        let groups = self.columns.par_chunks(group).zip(histograms.par_chunks_mut(group));
        groups.for_each(|(columns, histograms)| self.add_columns(columns, rows, histograms));
        histograms
    }

    fn add_columns(&self, columns: &[&Column], rows: &[u32], histograms: &mut [Histogram]) {
        let mut samples = Vec::with_capacity(BLOCK);
        for rows in rows.chunks(BLOCK) {
            samples.clear();
            samples.extend(rows.iter().map(|&row| self.samples[row as usize]));
            // Four columns at once, or each sum would wait for the one before it in the same bin.
            let ((fours, ones), (of_fours, of_ones)) =
                (columns.as_chunks::<4>(), histograms.as_chunks_mut());
            for (columns, histograms) in fours.iter().zip(of_fours) {
                add_up(columns, rows, &samples, histograms);
            }
            for (&column, histogram) in ones.iter().zip(of_ones) {
                add_up(&[column], rows, &samples, std::array::from_mut(histogram));
            }
        }
    }

    /// Only the smaller side is summed; the other is what remains of the whole.
    fn divide(
        &self,
        mut whole: Vec<Histogram>,
        below: &[u32],
        above: &[u32],
    ) -> [Vec<Histogram>; 2] {
        let is_below_smaller = below.len() <= above.len();
        let smaller = self.histograms(if is_below_smaller { below } else { above });
        for (rest, &taken) in whole.as_flattened_mut().iter_mut().zip(smaller.as_flattened()) {
            *rest =
                if rest.weight - taken.weight > ROUNDING { *rest - taken } else { Sums::default() };
        }
        if is_below_smaller { [smaller, whole] } else { [whole, smaller] }
    }

    fn node(
        &self,
        histograms: Vec<Histogram>,
        rows: Vec<u32>,
        depth: usize,
        parent: Option<f32>,
    ) -> Tree {
        let total =
            rows.iter().fold(Sums::default(), |sums, &row| sums + self.samples[row as usize]);
        let value = self.objective.value(total, parent);
        let can_split = depth > 0 && total.weight >= 2.0 * self.min_leaf;
        let columns = self.columns.iter().zip(&histograms).filter(|_| can_split);
        let candidates = columns.filter_map(|(column, bins)| self.best_split(column, bins, total));
        // On a tie the earlier feature wins, and the plainer features come first.
        let best =
            candidates.reduce(|best, next| if next.gain > best.gain + 1e-9 { next } else { best });
        let split = best.map(|Candidate { gain, column, bin, missing }| {
            let [below, above] = column.part(&rows, bin, missing);
            let halves = (depth > 1).then(|| self.divide(histograms, &below, &above));
            let [of_below, of_above] = halves.unwrap_or_default();
            Box::new(Split {
                feature: column.feature,
                threshold: column.cuts.get(usize::from(bin) - 1).copied(),
                missing,
                gain: gain as f32,
                below: self.node(of_below, below, depth - 1, Some(value)),
                above: self.node(of_above, above, depth - 1, Some(value)),
            })
        });
        Tree { value, samples: rows.len() as u32, failures: 0, split }
    }

    fn best_split(
        &self,
        column: &'a Column,
        bins: &Histogram,
        total: Sums,
    ) -> Option<Candidate<'a>> {
        let unknown = bins[usize::from(MISSING)];
        let sides: &[_] =
            if unknown.weight > 0.0 { &[Some(Side::Above), Some(Side::Below)] } else { &[None] };
        let (mut known_below, mut best) = (Sums::default(), None::<Candidate<'a>>);
        let parent_merit = self.objective.merit(total);
        for bin in (1..=column.cuts.len() + 1).filter(|&bin| bins[bin].weight > 0.0) {
            known_below = known_below + bins[bin];
            for &missing in sides {
                let below =
                    if missing == Some(Side::Below) { known_below + unknown } else { known_below };
                let above = total - below;
                // Weights are fractions, so allow for rounding.
                if below.weight.min(above.weight) + 1e-3 < self.min_leaf {
                    continue;
                }
                let gain = self.objective.merit(below) + self.objective.merit(above) - parent_merit;
                if gain > best.as_ref().map_or(self.min_gain.max(1e-6), |best| best.gain) {
                    best = Some(Candidate { gain, column, bin: bin as u8, missing });
                }
            }
        }
        best
    }
}

/// `samples` has one for each of `rows`.
fn add_up<const N: usize>(
    columns: &[&Column; N],
    rows: &[u32],
    samples: &[Sums],
    histograms: &mut [Histogram; N],
) {
    // Of one length, so that a row's bounds are checked once.
    let bins = columns.map(|column| &column.bins[..columns[0].bins.len()]);
    for (&row, &sample) in rows.iter().zip(samples) {
        for (bins, histogram) in bins.iter().zip(&mut *histograms) {
            let sums = &mut histogram[usize::from(bins[row as usize])];
            *sums = *sums + sample;
        }
    }
}

/// Splits by entropy, and predicts the share of failures.
pub(crate) struct FailureShare {
    /// How many jobs' worth of its parent's share a node starts with, so that a small leaf is never certain.
    pub shrinkage: f64,
}

impl Objective for FailureShare {
    fn merit(&self, sums: Sums) -> f64 {
        let term = |part: f64| if part > 1e-9 { part * (part / sums.weight).ln() } else { 0.0 };
        term(sums.signal) + term(sums.weight - sums.signal)
    }

    fn value(&self, sums: Sums, parent: Option<f32>) -> f32 {
        let prior = parent.map_or(sums.signal / sums.weight.max(1e-9), f64::from);
        ((sums.signal + self.shrinkage * prior) / (sums.weight + self.shrinkage)) as f32
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// Says how many splits it checked.
    fn check_each_split(grower: &Grower<'_, FailureShare>, tree: &Tree, rows: Vec<u32>) -> usize {
        let Some(split) = &tree.split else { return 0 };
        let afresh = grower.grow(rows.clone(), 1).split.unwrap();
        let choice = |split: &Split| (split.feature, split.threshold, split.missing);
        assert_eq!(choice(split), choice(&afresh));
        let (below, above) =
            rows.iter().partition(|&&row| match grower.columns[split.feature].bins[row as usize] {
                MISSING => split.missing == Some(Side::Below),
                bin => split.threshold.is_none_or(|threshold| f32::from(bin) <= threshold),
            });
        1 + check_each_split(grower, &split.below, below)
            + check_each_split(grower, &split.above, above)
    }

    #[test]
    fn sums_got_by_subtraction_choose_the_splits_that_fresh_sums_do() {
        const ROWS: u32 = 3000;
        for seed in 0..20 {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let column = |feature| Column {
                feature,
                cuts: (1..30u8).map(f32::from).collect(),
                bins: (0..ROWS).map(|_| rng.random_range(0..=2 + 4 * feature as u8)).collect(),
            };
            let columns: Vec<_> = (0..7).map(column).collect();
            let sample = |row| {
                let weight = rng.random_range(0.001..2.0);
                let failed = rng.random_range(0..30) < columns[3].bins[row] + columns[1].bins[row];
                Sums { signal: weight * f64::from(failed), curvature: 0.0, weight }
            };
            let grower = Grower {
                objective: &FailureShare { shrinkage: 1.0 },
                samples: &(0..ROWS as usize).map(sample).collect::<Vec<_>>(),
                columns: &columns.iter().collect::<Vec<_>>(),
                min_leaf: 20.0,
                min_gain: 0.0,
            };
            let tree = grower.grow((0..ROWS).collect(), 5);
            assert!(check_each_split(&grower, &tree, (0..ROWS).collect()) > 10);
        }
    }
}
