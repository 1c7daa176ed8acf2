//! The law of the time between failures.

use serde::{Deserialize, Serialize};
use statrs::function::erf::erfc;

use crate::{Failure, HOUR_S};

/// Fewer gaps than this fit anything.
pub const FEWEST_GAPS: usize = 5;

/// A Weibull law. A shape under 1 means that failures come in bursts; at 1 it is the exponential.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Weibull {
    pub shape: f64,
    pub scale_hours: f64,
}

impl Weibull {
    /// By maximum likelihood. `None` for too few gaps, or ones that are all alike.
    pub fn fit(gaps_hours: &[f64]) -> Option<Weibull> {
        let longest = gaps_hours.iter().copied().reduce(f64::max)?;
        // Scaled, so that no power overflows.
        let logs: Vec<_> = gaps_hours.iter().map(|gap| (gap / longest).ln()).collect();
        let mean = |of: &dyn Fn(f64) -> f64| {
            logs.iter().map(|&log| of(log)).sum::<f64>() / logs.len() as f64
        };
        let power_mean = |shape: f64| mean(&|log| (shape * log).exp());
        let slope = |shape: f64| {
            mean(&|log| log * (shape * log).exp()) / power_mean(shape)
                - 1.0 / shape
                - mean(&|log| log)
        };
        let (mut low, mut high) = (0.01, 100.0);
        if logs.len() < FEWEST_GAPS || slope(high) < 0.0 {
            return None;
        }
        for _ in 0..50 {
            let middle = (low + high) / 2.0;
            *(if slope(middle) < 0.0 { &mut low } else { &mut high }) = middle;
        }
        Some(Weibull { shape: low, scale_hours: longest * power_mean(low).powf(1.0 / low) })
    }

    /// The chance that a gap is at most this long.
    pub fn share_within(&self, hours: f64) -> f64 {
        1.0 - (-(hours / self.scale_hours).powf(self.shape)).exp()
    }

    fn log_density(&self, hours: f64) -> f64 {
        let scaled = hours / self.scale_hours;
        (self.shape / self.scale_hours).ln() + (self.shape - 1.0) * scaled.ln()
            - scaled.powf(self.shape)
    }
}

/// The hours between distinct failure times, given failures in order.
pub fn gaps_hours(failures: &[Failure]) -> Vec<f64> {
    let gaps = failures.windows(2).map(|pair| (pair[1].at - pair[0].at) as f64 / HOUR_S);
    gaps.filter(|&gap| gap > 0.0).collect()
}

/// A law, and how well it fits.
#[derive(Debug, Clone, Copy, Serialize)]
#[allow(missing_docs)]
pub struct Fit {
    #[serde(flatten)]
    pub law: Weibull,
    pub log_likelihood: f64,
    /// Kolmogorov and Smirnov's: the furthest that it lies from the gaps' own distribution.
    pub distance: f64,
}

impl Fit {
    fn of(law: Weibull, sorted_gaps: &[f64]) -> Fit {
        let count = sorted_gaps.len() as f64;
        let apart = |(rank, &gap): (usize, &f64)| {
            let above = law.share_within(gap) - rank as f64 / count;
            above.max(1.0 / count - above)
        };
        Fit {
            law,
            log_likelihood: sorted_gaps.iter().map(|&gap| law.log_density(gap)).sum(),
            distance: sorted_gaps.iter().enumerate().map(apart).fold(0.0, f64::max),
        }
    }
}

/// The two laws side by side. Each figure is `None` where there are too few failures for it.
#[derive(Debug, Clone, Default, Serialize)]
#[allow(missing_docs)]
pub struct Laws {
    pub mtbf_hours: Option<f64>,
    pub weibull: Option<Fit>,
    pub exponential: Option<Fit>,
    /// The chance that exponential gaps would favour the Weibull law this much.
    pub p_exponential: Option<f64>,
}

impl Laws {
    /// Of failures in order.
    pub fn of(failures: &[Failure]) -> Laws {
        let mut gaps = gaps_hours(failures);
        gaps.sort_by(f64::total_cmp);
        let mtbf_hours = (!gaps.is_empty()).then(|| gaps.iter().sum::<f64>() / gaps.len() as f64);
        let weibull = Weibull::fit(&gaps).map(|law| Fit::of(law, &gaps));
        let exponential = weibull
            .and(mtbf_hours)
            .map(|scale_hours| Fit::of(Weibull { shape: 1.0, scale_hours }, &gaps));
        // Twice the gain in log likelihood is chi-squared, with one degree of freedom.
        let p_exponential = weibull.zip(exponential).map(|(free, fixed)| {
            erfc((free.log_likelihood - fixed.log_likelihood).max(0.0).sqrt())
        });
        Laws { mtbf_hours, weibull, exponential, p_exponential }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Failures whose gaps are the law's own quantiles.
    fn laws(shape: f64) -> Laws {
        let mut at = 0;
        let failures: Vec<_> = (0..2000)
            .map(|n| {
                let share = (f64::from(n) + 0.5) / 2000.0;
                at += (100.0 * HOUR_S * (-(1.0 - share).ln()).powf(1.0 / shape)).ceil() as i64;
                Failure { at, node: String::new(), kind: String::new() }
            })
            .collect();
        Laws::of(&failures)
    }

    #[test]
    fn bursts_are_told_from_steady_failures() {
        let (bursty, steady) = (laws(0.6), laws(1.0));
        let law = bursty.weibull.unwrap().law;
        assert!((law.shape - 0.6).abs() < 0.01 && (law.scale_hours - 100.0).abs() < 1.0, "{law:?}");
        assert!(bursty.p_exponential.unwrap() < 1e-9 && steady.p_exponential.unwrap() > 0.5);
    }

    #[test]
    fn too_few_gaps_or_equal_ones_fit_nothing() {
        assert_eq!([Weibull::fit(&[1.0, 5.0]), Weibull::fit(&[24.0; 9])], [None; 2]);
    }
}
