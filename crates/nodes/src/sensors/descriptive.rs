//! The descriptive engine: moments, and a centre and spread that wild values can't move.

use serde::{Deserialize, Serialize};

/// Turns the median deviation of a normal law into its standard deviation.
const NORMAL_MAD: f64 = 1.4826;

/// What one sensor reads over the nodes of a kind.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Moments {
    pub count: usize,
    pub mean: f64,
    pub deviation: f64,
    pub skewness: f64,
    /// Beyond a normal law's.
    pub kurtosis: f64,
    pub least: f64,
    pub most: f64,
}

impl Moments {
    pub(super) fn of(values: &[f64]) -> Moments {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let (mut second, mut third, mut fourth) = (0.0, 0.0, 0.0);
        let (mut least, mut most) = (f64::INFINITY, f64::NEG_INFINITY);
        for &value in values {
            let square = (value - mean) * (value - mean);
            second += square;
            third += square * (value - mean);
            fourth += square * square;
            least = if value < least { value } else { least };
            most = if value > most { value } else { most };
        }
        let [second, third, fourth] = [second, third, fourth].map(|sum| sum / count);
        let if_varied = |moment: f64| if least < most { moment } else { 0.0 };
        Moments {
            count: values.len(),
            mean,
            deviation: if_varied((second * count / (count - 1.0)).sqrt()),
            skewness: if_varied(third / second.powf(1.5)),
            kurtosis: if_varied(fourth / (second * second) - 3.0),
            least,
            most,
        }
    }
}

/// The values must not be empty. They are left in another order.
pub(super) fn median(values: &mut [f64]) -> f64 {
    let is_even = values.len().is_multiple_of(2);
    let (below, &mut middle, _) = values.select_nth_unstable_by(values.len() / 2, f64::total_cmp);
    if is_even { middle.midpoint(below.iter().copied().fold(f64::MIN, f64::max)) } else { middle }
}

/// The median, and the spread about it as a normal law's deviation.
pub(super) fn robust(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let mut values: Vec<_> = values.into_iter().collect();
    let centre = median(&mut values);
    values.iter_mut().for_each(|value| *value = (*value - centre).abs());
    (centre, NORMAL_MAD * median(&mut values))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_moments_are_the_textbooks() {
        let moments = Moments::of(&[0.0, 0.0, 0.0, 4.0]);
        assert_eq!((moments.mean, moments.deviation), (1.0, 2.0));
        assert!((moments.skewness - 2.0 / 3f64.sqrt()).abs() < 1e-12);
        assert!((moments.kurtosis + 2.0 / 3.0).abs() < 1e-12);
        assert_eq!(robust([1.0, 2.0, 4.0, 1000.0]), (3.0, 1.5 * NORMAL_MAD));
    }
}
