//! Pearson's correlation, for many pairs of columns that have gaps.

/// What is left of a column's spread, once the other's gaps are taken out, is rounding below this.
const LEAST_SHARE_LEFT: f64 = 1e-9;
/// Sums that don't wait for each other.
const LANES: usize = 8;

/// A column with its sums worked out once, so that a pair costs one product a row.
pub(super) struct Summed {
    /// Less the first, so that sums keep their digits and are 0 where nothing varies. 0 at a gap.
    values: Vec<f64>,
    gaps: Vec<usize>,
    sum: f64,
    squares: f64,
}

impl Summed {
    /// NaN is a gap.
    pub fn of(mut values: Vec<f64>) -> Summed {
        let first = values.iter().copied().find(|value| !value.is_nan()).unwrap_or_default();
        let gaps: Vec<_> = (0..values.len()).filter(|&row| values[row].is_nan()).collect();
        values.iter_mut().for_each(|value| *value -= first);
        gaps.iter().for_each(|&row| values[row] = 0.0);
        Summed { sum: values.iter().sum(), squares: dot(&values, &values), values, gaps }
    }

    /// Over the rows that both have; 0 where either doesn't vary there.
    pub fn correlation(&self, other: &Summed) -> f64 {
        let only_theirs = other.gaps.iter().filter(|row| self.gaps.binary_search(row).is_err());
        let count = (self.values.len() - self.gaps.len() - only_theirs.count()) as f64;
        let sums = |own: &Summed, other: &Summed| {
            let left_out = other.gaps.iter().map(|&row| own.values[row]);
            let sum = own.sum - left_out.clone().sum::<f64>();
            let squares = own.squares - left_out.map(|value| value * value).sum::<f64>();
            let spread = squares - sum * sum / count;
            (count > 1.0 && spread > LEAST_SHARE_LEFT * own.squares).then_some((sum, spread))
        };
        sums(self, other).zip(sums(other, self)).map_or(0.0, |((x, xx), (y, yy))| {
            (dot(&self.values, &other.values) - x * y / count) / (xx * yy).sqrt()
        })
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let sums = a.iter().zip(b).fold([0.0; LANES], |sums, (a, b)| {
        std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane])
    });
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn correlation(xs: &[f64], ys: &[f64]) -> f64 {
        Summed::of(xs.to_vec()).correlation(&Summed::of(ys.to_vec()))
    }

    #[test]
    fn it_is_the_textbooks_over_the_rows_that_both_have() {
        let mut dice = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for rows in 20..200 {
            let mut xs: Vec<f64> = (0..rows).map(|_| dice.random_range(200.0..400.0)).collect();
            let mut ys: Vec<_> =
                xs.iter().map(|x| x / 10.0 + dice.random_range(0.0..9.0)).collect();
            xs.iter_mut()
                .chain(&mut ys)
                .filter(|_| dice.random_bool(0.2))
                .for_each(|it| *it = f64::NAN);
            let both: Vec<_> = (0..rows).filter(|&row| !(xs[row] + ys[row]).is_nan()).collect();
            let covariance = |a: &[f64], b: &[f64]| -> f64 {
                let mean =
                    |of: &[f64]| both.iter().map(|&row| of[row]).sum::<f64>() / both.len() as f64;
                let (a_mean, b_mean) = (mean(a), mean(b));
                both.iter().map(|&row| (a[row] - a_mean) * (b[row] - b_mean)).sum()
            };
            let expected =
                covariance(&xs, &ys) / (covariance(&xs, &xs) * covariance(&ys, &ys)).sqrt();
            assert!((correlation(&xs, &ys) - expected).abs() < 1e-9, "{rows} rows");
        }
    }

    #[test]
    fn a_column_that_varies_only_in_the_others_gaps_follows_nothing() {
        let gap = f64::NAN;
        assert_eq!(correlation(&[0.7, 0.1, 0.1, 0.1, 9.3], &[gap, 1.0, 2.0, 4.0, gap]), 0.0);
        assert_eq!(correlation(&[1.0, 2.0, gap, gap], &[gap, gap, 1.0, 2.0]), 0.0);
    }
}
