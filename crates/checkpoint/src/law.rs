//! The law of the time between the failures that one job meets.

use scull_nodes::{
    Failure,
    law::{Weibull, gaps_hours},
};
use serde::{Deserialize, Serialize};
use statrs::function::gamma::{gamma, gamma_ur, ln_gamma};

/// A Weibull law, by its mean.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Law {
    /// M.
    pub mtbf_s: f64,
    /// k.
    pub shape: f64,
}

impl Law {
    /// The shapes for which the formulas stay within a float.
    pub const SHAPES: std::ops::RangeInclusive<f64> = 0.1..=10.0;

    /// Of failures in order. `None` if they are too few.
    pub fn fit(failures: &[Failure]) -> Option<Law> {
        let gaps = gaps_hours(failures);
        let shape = Weibull::fit(&gaps)?.shape.clamp(*Law::SHAPES.start(), *Law::SHAPES.end());
        Some(Law { mtbf_s: 3600.0 * gaps.iter().sum::<f64>() / gaps.len() as f64, shape })
    }

    /// For a job that meets this share of the failures. It misses most of each burst, so its law is
    /// nearer the exponential: the shape is the one that gives its gaps their variance.
    pub fn for_share(self, share: f64) -> Law {
        if share >= 1.0 {
            return self;
        }
        let spread = |k: f64| (ln_gamma(1.0 + 2.0 / k) - 2.0 * ln_gamma(1.0 + 1.0 / k)).exp() - 1.0;
        let thinned = share * spread(self.shape) + 1.0 - share;
        let shape = bisect([self.shape.min(1.0), self.shape.max(1.0)], |k| spread(k) > thinned);
        Law { mtbf_s: self.mtbf_s / share, shape }
    }

    /// Of the failures that are left when this share of them is predicted.
    pub fn less_predicted(self, recall: f64) -> Law {
        self.for_share(1.0 - recall)
    }

    /// λ.
    pub fn scale_s(self) -> f64 {
        self.mtbf_s / gamma(1.0 + 1.0 / self.shape)
    }

    /// The chance of no failure for so long.
    pub(crate) fn survival(self) -> impl Fn(f64) -> f64 {
        let scale_s = self.scale_s();
        move |time_s| (-(time_s / scale_s).powf(self.shape)).exp()
    }

    /// The part of a mean gap that lies after this time.
    pub(crate) fn mean_beyond_s(self, time_s: f64) -> f64 {
        let hazard = (time_s / self.scale_s()).powf(self.shape).clamp(1e-300, 1e300);
        self.mtbf_s * gamma_ur(1.0 / self.shape, hazard)
    }
}

/// Where `is_below` stops holding.
pub(crate) fn bisect([mut low, mut high]: [f64; 2], is_below: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..60 {
        let middle = (low + high) / 2.0;
        *(if is_below(middle) { &mut low } else { &mut high }) = middle;
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_smaller_job_fails_less_often_and_less_in_bursts() {
        // At shape 1/2 the variance is five times the mean squared, so half of the failures have three.
        let law = Law { mtbf_s: 1000.0, shape: 0.5 }.for_share(0.5);
        assert!(law.mtbf_s == 2000.0 && (law.shape - 0.6072).abs() < 1e-3, "{law:?}");
        assert!(law.for_share(1e-4).shape > 0.999);
        assert_eq!(Law { mtbf_s: 1.0, shape: 1.0 }.for_share(0.1).shape, 1.0);
    }
}
