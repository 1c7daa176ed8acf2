//! One quantity as a polynomial of another, with Gaussian noise of unknown size. Under the
//! reference prior the coefficients' posterior, and the next reading's, is Student's t. The
//! correlative engine is the case of a line.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{
    correlation::Summed,
    descriptive::{Moments, robust},
};

/// A robust fit leaves out the points that lie so many spreads from its last try.
const TRIM_BEYOND: f64 = 3.5;
const TRIM_ROUNDS: usize = 4;

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Relation {
    pub against: String,
    /// Pearson's, over all the points.
    pub correlation: f64,
    /// The polynomial is in `(x - origin) / unit`.
    pub origin: f64,
    pub unit: f64,
    /// The constant first.
    pub coefficients: Vec<f64>,
    /// Times the square of `noise`, the coefficients' covariance.
    pub inverse_gram: Vec<Vec<f64>>,
    pub noise: f64,
    pub degrees_of_freedom: usize,
}

impl Relation {
    /// `None` where the points don't settle a polynomial of this degree. `least_noise` is given for
    /// a robust fit.
    pub(super) fn fit(
        against: &str,
        points: &[(f64, f64)],
        degree: usize,
        least_noise: Option<f64>,
    ) -> Option<Relation> {
        let mut relation = Relation::least_squares(points, degree)?;
        for _ in 0..if least_noise.is_some() { TRIM_ROUNDS } else { 0 } {
            let residual = |&(x, y): &(f64, f64)| y - relation.expect(x);
            let (centre, spread) = robust(points.iter().map(residual));
            let reach = TRIM_BEYOND * spread.max(least_noise.unwrap_or(0.0));
            let kept: Vec<_> =
                points.iter().copied().filter(|p| (residual(p) - centre).abs() <= reach).collect();
            relation = Relation::least_squares(&kept, degree)?;
        }
        let (xs, ys) = points.iter().copied().unzip();
        Some(Relation {
            against: against.to_owned(),
            correlation: Summed::of(xs).correlation(&Summed::of(ys)),
            noise: relation.noise.max(least_noise.unwrap_or(0.0)),
            ..relation
        })
    }

    fn least_squares(points: &[(f64, f64)], degree: usize) -> Option<Relation> {
        let terms = degree + 1;
        let degrees_of_freedom = points.len().checked_sub(terms).filter(|&spare| spare >= 3)?;
        let xs = Moments::of(&points.iter().map(|point| point.0).collect::<Vec<_>>());
        let (origin, unit) = (xs.mean, Some(xs.deviation).filter(|&unit| unit > 0.0)?);
        let (mut power_sums, mut moments) = (vec![0.0; 2 * degree + 1], vec![0.0; terms]);
        for &(x, y) in points {
            let powers = powers((x - origin) / unit);
            power_sums.iter_mut().zip(powers.clone()).for_each(|(sum, power)| *sum += power);
            moments.iter_mut().zip(powers).for_each(|(sum, power)| *sum += power * y);
        }
        let inverse_gram = invert(power_sums.windows(terms).map(<[f64]>::to_vec).collect())?;
        let coefficients =
            inverse_gram.iter().map(|row| dot(row, moments.iter().copied())).collect();
        let mut relation =
            Relation { origin, unit, coefficients, inverse_gram, ..Relation::default() };
        relation.degrees_of_freedom = degrees_of_freedom;
        let squares: f64 = points.iter().map(|&(x, y)| (y - relation.expect(x)).powi(2)).sum();
        // Rounding leaves an exact fit with a little noise, which must not make outliers.
        let rounding = 1e-9 * relation.coefficients.iter().map(|c| c.abs()).sum::<f64>();
        relation.noise = (squares / degrees_of_freedom as f64).sqrt().max(rounding);
        Some(relation)
    }

    pub(super) fn expect(&self, x: f64) -> f64 {
        dot(&self.coefficients, powers((x - self.origin) / self.unit))
    }

    /// The scale of the next reading at `x`, which grows where few points lay.
    pub(super) fn spread(&self, x: f64) -> f64 {
        let powers = powers((x - self.origin) / self.unit);
        let rows = self.inverse_gram.iter().zip(powers.clone());
        let leverage: f64 = rows.map(|(row, power)| power * dot(row, powers.clone())).sum();
        self.noise * (1.0 + leverage).sqrt()
    }

    /// Of a reading at least so many spreads off, to either side.
    pub(super) fn probability(&self, spreads: f64) -> f64 {
        let law = StudentsT::new(0.0, 1.0, self.degrees_of_freedom as f64);
        law.map_or(1.0, |law| 2.0 * law.sf(spreads.abs()))
    }

    /// The coefficients of the polynomial in `x` itself.
    pub fn plain_coefficients(&self) -> Vec<f64> {
        self.coefficients.iter().rev().fold(Vec::new(), |higher: Vec<f64>, &coefficient| {
            let mut product = vec![0.0; higher.len() + 1];
            for (power, factor) in higher.iter().enumerate() {
                product[power] -= factor * self.origin / self.unit;
                product[power + 1] += factor / self.unit;
            }
            product[0] += coefficient;
            product
        })
    }
}

fn powers(x: f64) -> impl Iterator<Item = f64> + Clone {
    std::iter::successors(Some(1.0), move |power| Some(power * x))
}

fn dot(a: &[f64], b: impl Iterator<Item = f64>) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Of a Gram matrix, which needs no pivoting. `None` if it is singular.
fn invert(mut matrix: Vec<Vec<f64>>) -> Option<Vec<Vec<f64>>> {
    let least_pivot = 1e-8 * matrix[0][0];
    for step in 0..matrix.len() {
        let pivot = Some(std::mem::replace(&mut matrix[step][step], 1.0));
        let pivot = pivot.filter(|&pivot| pivot > least_pivot)?;
        matrix[step].iter_mut().for_each(|cell| *cell /= pivot);
        let pivot_row = matrix[step].clone();
        for (_, row) in matrix.iter_mut().enumerate().filter(|(place, _)| *place != step) {
            let factor = std::mem::take(&mut row[step]);
            row.iter_mut().zip(&pivot_row).for_each(|(cell, above)| *cell -= factor * above);
        }
    }
    Some(matrix)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_distr::{Distribution, Normal};

    use super::*;

    fn parabola(x: f64) -> f64 {
        20.0 + 0.5 * x + 0.01 * x * x
    }

    #[test]
    fn a_robust_fit_finds_the_curve_under_wild_points() {
        let mut points: Vec<_> = (1..=40).map(|x| (x.into(), parabola(x.into()))).collect();
        (points[3].1, points[39].1) = (200.0, 150.0);
        let found = Relation::fit("height", &points, 2, Some(0.1)).unwrap().plain_coefficients();
        assert!(
            found.iter().zip([20.0, 0.5, 0.01]).all(|(a, b)| (a - b).abs() < 1e-9),
            "{found:?}"
        );
        assert_eq!(Relation::fit("height", &[(1.0, 2.0), (2.0, 5.0)].repeat(9), 2, None), None);
    }

    #[test]
    fn a_tenth_of_new_readings_have_a_probability_under_a_tenth_even_from_eight_points() {
        let mut dice = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut read = |x: f64| (x, Normal::new(parabola(x), 2.0).unwrap().sample(&mut dice));
        let is_rare = |_: &u32| {
            let points: Vec<_> = (0..8).map(|n| read(f64::from(5 * n))).collect();
            let (relation, (x, y)) = (Relation::fit("", &points, 2, None).unwrap(), read(42.0));
            relation.probability((y - relation.expect(x)) / relation.spread(x)) < 0.1
        };
        assert!((360..440).contains(&(0..4000).filter(is_rare).count()));
    }
}
