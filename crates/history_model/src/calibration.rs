//! Makes a model's scores mean what they say on later jobs (Platt scaling).

use scull_hours::metrics::Scored;
use serde::{Deserialize, Serialize};

/// How many jobs' worth of belief there is that the scores are right as they stand.
const PRIOR: f64 = 5.0;

/// A rising line in log-odds, so it never changes which job scores higher.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Calibration {
    slope: f32,
    shift: f32,
}

impl Calibration {
    /// From the scores of jobs that the model was not fitted on.
    pub fn fit(scores: &[Scored], weights: &[f32]) -> Calibration {
        let (mut slope, mut shift) = (1.0f64, 0.0f64);
        for _ in 0..50 {
            let (mut by_slope, mut by_shift) = (PRIOR * (1.0 - slope), -PRIOR * shift);
            let (mut xx, mut x1, mut ones) = (PRIOR, 0.0, PRIOR);
            for (&(score, failed), &weight) in scores.iter().zip(weights) {
                let (x, weight) = (f64::from(logit(score)), f64::from(weight));
                let p = f64::from(logistic((slope * x + shift) as f32));
                let (residual, curvature) =
                    (weight * (f64::from(failed) - p), weight * p * (1.0 - p));
                (by_slope, by_shift) = (by_slope + residual * x, by_shift + residual);
                (xx, x1, ones) = (xx + curvature * x * x, x1 + curvature * x, ones + curvature);
            }
            let determinant = xx * ones - x1 * x1;
            let slope_step = (ones * by_slope - x1 * by_shift) / determinant;
            let shift_step = (xx * by_shift - x1 * by_slope) / determinant;
            // A full Newton step can overshoot where scores are far from right.
            let length = slope_step.hypot(shift_step);
            let scale = (0.5 / length).min(1.0);
            if slope + scale * slope_step < 0.05 {
                (slope, shift) =
                    (0.05, shift + ((by_shift - x1 * (0.05 - slope)) / ones).clamp(-0.5, 0.5));
            } else {
                (slope, shift) = (slope + scale * slope_step, shift + scale * shift_step);
            }
            if length < 1e-4 {
                break;
            }
        }
        Calibration { slope: slope as f32, shift: shift as f32 }
    }

    /// The log loss of these scores once they are calibrated.
    pub fn loss(self, scores: &[Scored], weights: &[f32]) -> f64 {
        let surprise = |(&(score, failed), &weight): (&Scored, &f32)| {
            let p = if failed { self.apply(score) } else { 1.0 - self.apply(score) };
            f64::from(weight) * -f64::from(p).max(1e-6).ln()
        };
        scores.iter().zip(weights).map(surprise).sum()
    }

    pub fn apply(self, score: f32) -> f32 {
        logistic(self.slope * logit(score) + self.shift)
    }
}

pub(crate) fn logit(p: f32) -> f32 {
    let p = p.clamp(1e-5, 1.0 - 1e-5);
    (p / (1.0 - p)).ln()
}

pub(crate) fn logistic(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}

/// The mean gap between the chance of failure that was given and the share that failed, over ten
/// bands of score.
pub(crate) fn calibration_error(scores: &[Scored]) -> f64 {
    let mut gaps = [0.0f64; 10];
    scores.iter().for_each(|&(p, failed)| {
        gaps[((p * 10.0) as usize).min(9)] += f64::from(p) - f64::from(failed)
    });
    gaps.iter().map(|gap| gap.abs()).sum::<f64>() / scores.len().max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calibrated(bands: [(f32, usize); 2]) -> [f32; 2] {
        let scores: Vec<_> = bands
            .iter()
            .flat_map(|&(score, failures)| (0..2000).map(move |n| (score, n < failures)))
            .collect();
        let calibration = Calibration::fit(&scores, &vec![1.0; scores.len()]);
        bands.map(|(score, _)| (calibration.apply(score) * 20.0).round() / 20.0)
    }

    #[test]
    fn an_overconfident_score_is_brought_to_the_share_that_failed() {
        assert_eq!(calibrated([(0.01, 200), (0.99, 1200)]), [0.1, 0.6]);
    }

    #[test]
    fn a_score_that_means_nothing_becomes_the_base_rate() {
        assert_eq!(calibrated([(0.3, 420), (0.7, 380)]), [0.2, 0.2]);
    }
}
