//! Sorts each feature's values into at most 255 bins, so that finding a split is a count.

use rayon::prelude::*;

use super::{dataset::Dataset, tree::Side};

/// The bin of a value that isn't known.
pub(crate) const MISSING: u8 = 0;
const MOST_CUTS: usize = 254;
/// Cuts are placed on a sample of this size.
const SAMPLE: usize = 20_000;
/// So many rows stay in the cache while each column is binned.
const BLOCK: usize = 256;
/// Two cache lines of each row.
const COLUMNS_A_TASK: usize = 32;

pub(crate) struct Column {
    /// Its place in the dataset's rows.
    pub feature: usize,
    /// Bin `b` holds the values above `cuts[b - 2]`, up to `cuts[b - 1]`.
    pub cuts: Vec<f32>,
    pub bins: Vec<u8>,
}

impl Column {
    /// These rows, in order, on each side of a split whose highest bin below is `bin`.
    pub fn part(&self, rows: &[u32], bin: u8, missing: Option<Side>) -> [Vec<u32>; 2] {
        let lowest = if missing == Some(Side::Below) { MISSING } else { MISSING + 1 };
        let (mut below, mut above, mut count) = (vec![0; rows.len()], vec![0; rows.len()], 0);
        // Each row is written to both sides, since a branch here would be guessed wrong half the time.
        for (place, &row) in rows.iter().enumerate() {
            (below[count], above[place - count]) = (row, row);
            count += usize::from(self.bins[row as usize].wrapping_sub(lowest) <= bin - lowest);
        }
        below.truncate(count);
        above.truncate(rows.len() - count);
        [below, above]
    }

    /// The bin of a known value.
    pub fn bin_of(&self, value: f32) -> u8 {
        1 + self.cuts.partition_point(|&cut| cut < value) as u8
    }
}

/// The chosen features of a subset, without those that never vary.
pub(crate) fn columns(data: &Dataset<'_>, subset: &[usize], features: &[usize]) -> Vec<Column> {
    let stride = subset.len().div_ceil(SAMPLE).max(1);
    // In one pass, since each row that is read is a trip to memory.
    let mut drawn = vec![Vec::with_capacity(subset.len() / stride + 1); features.len()];
    for row in subset.iter().step_by(stride).map(|&sample| data.row(sample)) {
        for (values, &feature) in drawn.iter_mut().zip(features) {
            values.extend(Some(row[feature]).filter(|value| !value.is_nan()));
        }
    }
    let bins = || vec![MISSING; subset.len()];
    let empty_column = |(&feature, values)| Column { feature, cuts: cuts(values), bins: bins() };
    let mut columns: Vec<_> = features.par_iter().zip(drawn).map(empty_column).collect();
    columns.par_chunks_mut(COLUMNS_A_TASK).for_each(|columns| {
        for (block, samples) in subset.chunks(BLOCK).enumerate() {
            for column in &mut *columns {
                for (place, &sample) in (block * BLOCK..).zip(samples) {
                    let value = data.row(sample)[column.feature];
                    let bin = column.bin_of(value);
                    column.bins[place] = if value.is_nan() { MISSING } else { bin };
                }
            }
        }
    });
    columns.retain(|column| column.bins.iter().any(|&bin| bin != column.bins[0]));
    columns
}

fn cuts(mut values: Vec<f32>) -> Vec<f32> {
    values.sort_unstable_by(f32::total_cmp);
    let runs: Vec<_> = values.chunk_by(|a, b| a == b).collect();
    // A common value gets a cut on both sides, hence half as many full bins as there may be cuts.
    let full = if runs.len() <= MOST_CUTS { 1 } else { values.len().div_ceil(MOST_CUTS / 2) };
    let (mut cuts, mut filled) = (Vec::new(), 0);
    for pair in runs.windows(2) {
        filled += pair[0].len();
        if filled >= full || pair[1].len() >= full {
            cuts.push(roundest_between(pair[0][0], pair[1][0]));
            filled = 0;
        }
    }
    cuts.truncate(MOST_CUTS);
    cuts
}

/// A number from `low` up to but not `high`, near their middle and with few digits, since people read it.
fn roundest_between(low: f32, high: f32) -> f32 {
    let middle = f64::from(low).midpoint(high.into());
    let magnitude = middle.abs().max(1e-9).log10().floor() as i32;
    let rounded = (0..7)
        .map(|digits| 10f64.powi(magnitude - digits))
        .map(|unit| ((middle / unit).round() * unit) as f32);
    rounded.into_iter().find(|cut| (low..high).contains(cut)).unwrap_or(low)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_value_among_many_rare_ones_gets_a_bin_of_its_own() {
        let values = (0..5000).map(|n| n as f32).chain([2500.0; 300]).collect();
        let cuts = cuts(values);
        let bin = |value: f32| cuts.partition_point(|&cut| cut < value);
        assert!(bin(2499.0) < bin(2500.0) && bin(2500.0) < bin(2501.0));
    }
}
