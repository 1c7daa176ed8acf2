//! From a series' samples, at whatever times they were taken, to one reading for each tick.

use std::collections::BTreeMap;

use scull_cluster::Timestamp;

use crate::rapl;

/// An older sample is stale. The half tick allows for a scrape that came a little late.
pub(crate) const FRESH_TICKS: f64 = 1.5;
/// A rate is taken over the samples within this of the latest.
const RATE_TICKS: f64 = 1.25;
/// Two samples further apart than this give no rate.
const LONGEST_RATE_TICKS: f64 = 2.5;

pub(crate) type Labels = BTreeMap<String, String>;

/// The times `first`, `first + tick_s` and so on.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Ticks {
    pub first: Timestamp,
    pub tick_s: i64,
    pub count: usize,
}

impl Ticks {
    /// The ticks from `first` to `last`.
    pub fn between(first: Timestamp, last: Timestamp, tick_s: i64) -> Ticks {
        Ticks { first, tick_s, count: ((last - first) / tick_s + 1).max(0) as usize }
    }

    pub(crate) fn time_of(&self, tick: usize) -> Timestamp {
        self.first + tick as i64 * self.tick_s
    }

    pub(crate) fn last(&self) -> Timestamp {
        self.time_of(self.count) - self.tick_s
    }
}

/// What a series' samples are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Gauge,
    /// Joules or CPU seconds so far.
    Counter,
    /// Joules so far, on a counter that wraps.
    Rapl,
    /// The server's own answer for each tick.
    Evaluated,
}

impl Kind {
    /// The time of the earliest sample that these ticks may need.
    pub fn earliest(self, ticks: Ticks) -> Timestamp {
        let is_counter = matches!(self, Kind::Counter | Kind::Rapl);
        let reach = FRESH_TICKS + if is_counter { LONGEST_RATE_TICKS } else { 0.0 };
        ticks.first - (reach * ticks.tick_s as f64).ceil() as i64
    }
}

pub(crate) struct Series {
    pub labels: Labels,
    /// Times and values, oldest first.
    samples: Vec<(f64, f64)>,
}

impl Series {
    pub fn new(labels: Labels, samples: impl IntoIterator<Item = (f64, f64)>) -> Series {
        let mut samples: Vec<_> = samples.into_iter().collect();
        samples.sort_by(|a, b| a.0.total_cmp(&b.0));
        samples.dedup_by_key(|sample| sample.0);
        Series { labels, samples }
    }

    pub fn latest(&self) -> Option<f64> {
        self.samples.last().map(|sample| sample.1)
    }

    /// `None` where it has no fresh sample, and NaN where that gives no reading.
    pub fn reading(&self, kind: Kind, time: Timestamp, tick_s: i64) -> Option<f64> {
        let (time, tick_s) = (time as f64, tick_s as f64);
        let so_far = &self.samples[..self.samples.partition_point(|sample| sample.0 <= time)];
        let fresh_s = if kind == Kind::Evaluated { 0.0 } else { FRESH_TICKS * tick_s };
        let &(taken, value) = so_far.last().filter(|sample| time - sample.0 <= fresh_s)?;
        Some(match kind {
            Kind::Gauge | Kind::Evaluated => value,
            // Nobody knows how far a counter got before its reset.
            Kind::Counter => rate(so_far, taken, tick_s, |[a, b], _| (b >= a).then_some(b - a)),
            Kind::Rapl => {
                let highest = so_far.iter().map(|it| it.1).fold(0.0, f64::max);
                rate(so_far, taken, tick_s, |pair, seconds| rapl::joules(pair, seconds, highest))
            }
        })
    }
}

/// An interval whose `growth` isn't known is left out.
fn rate(
    samples: &[(f64, f64)],
    latest: f64,
    tick_s: f64,
    growth: impl Fn([f64; 2], f64) -> Option<f64>,
) -> f64 {
    let first = samples.partition_point(|sample| sample.0 < latest - RATE_TICKS * tick_s);
    let (seconds, growth) = samples[first.min(samples.len().saturating_sub(2))..]
        .windows(2)
        .map(|pair| (pair[1].0 - pair[0].0, [pair[0].1, pair[1].1]))
        .filter(|&(seconds, _)| seconds <= LONGEST_RATE_TICKS * tick_s)
        .filter_map(|(seconds, values)| Some((seconds, growth(values, seconds)?)))
        .fold((0.0, 0.0), |sum, more| (sum.0 + more.0, sum.1 + more.1));
    growth / seconds
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(kind: Kind, samples: &[(f64, f64)]) -> String {
        let series = Series::new(Labels::new(), samples.iter().copied());
        format!("{:?}", [60, 120, 180, 240].map(|time| series.reading(kind, time, 60)))
    }

    #[test]
    fn a_sample_serves_for_a_tick_and_a_half_and_never_before_it_is_taken() {
        assert_eq!(
            readings(Kind::Gauge, &[(241.0, 9.0), (61.0, 7.0)]),
            "[None, Some(7.0), None, None]"
        );
    }

    #[test]
    fn neither_a_reset_nor_an_outage_reads_as_a_low_rate() {
        let wraps = [(0.0, 0.0), (30.0, 300.0), (60.0, 600.0), (90.0, 5.0), (120.0, 305.0)];
        assert_eq!(readings(Kind::Counter, &wraps), "[Some(10.0), Some(10.0), Some(10.0), None]");
        assert_eq!(
            readings(Kind::Counter, &[(0.0, 900.0), (60.0, 20.0), (240.0, 30.0)]),
            "[Some(NaN), Some(NaN), None, Some(NaN)]"
        );
    }
}
