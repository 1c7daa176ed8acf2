//! ELSA's signals: how often a node writes each template in a minute, and when that is an outlier.
//!
//! A silent signal is one that a node seldom writes at all, so any line of it is an outlier. A
//! noisy one is an outlier only in a burst.

use scull_cluster::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Map, PhraseId,
    event::{Event, PerNode},
};

const SAMPLE_S: i64 = 60;
const DAY_S: i64 = 86_400;
/// The past weighs half as much after two weeks.
const KEPT_EACH_DAY: f64 = 0.95;
/// Samples a node and day, under which a signal is silent.
const SILENT_BELOW: f64 = 0.2;
const OUTLIER_SIGMAS: f32 = 4.0;
/// A longer silence of every node is taken for a gap in the log.
const LONGEST_SILENCE_S: i64 = 3600;
const MOST_SIGNALS: usize = 100_000;
const MOST_OPEN_ON_A_NODE: usize = 32;

/// A mean and deviation that follow the latest values.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Moments {
    weight: f32,
    pub mean: f32,
    variance: f32,
}

impl Moments {
    const MEMORY: f32 = 200.0;

    pub fn add(&mut self, value: f32) {
        self.weight = (self.weight + 1.0).min(Moments::MEMORY);
        let (gap, share) = (value - self.mean, 1.0 / self.weight);
        self.mean += share * gap;
        self.variance = (1.0 - share) * (self.variance + share * gap * gap);
    }

    pub fn deviation(&self) -> f32 {
        self.variance.sqrt()
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Signal {
    /// How many samples had a line of it.
    samples: f64,
    /// Of the lines in such a sample.
    lines: Moments,
}

impl Signal {
    fn most_usual_lines(&self) -> f32 {
        self.lines.mean + OUTLIER_SIGMAS * self.lines.deviation() + 2.0
    }
}

/// What is normal for each template.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Normal {
    signals: Map<PhraseId, Signal>,
    node_days: f64,
}

#[derive(Clone)]
struct Sample {
    phrase: PhraseId,
    start: Timestamp,
    lines: f32,
    was_outlier: bool,
}

/// Finds the outliers among events in order of time, and learns what is normal from them.
#[derive(Clone, Default)]
pub struct Signals {
    pub normal: Normal,
    open: PerNode<Option<Vec<Sample>>>,
    nodes: f64,
    now: Timestamp,
}

impl Signals {
    pub fn new(normal: Normal) -> Signals {
        Signals { normal, ..Signals::default() }
    }

    /// Whether this line makes its sample an outlier. Only one line of a sample does.
    pub fn is_outlier(&mut self, event: &Event) -> bool {
        self.advance_to(event.at);
        let Normal { signals, node_days } = &mut self.normal;
        let open = self.open.of(event.node).get_or_insert_with(|| {
            self.nodes += 1.0;
            Vec::new()
        });
        let ended = open.partition_point(|sample| sample.start + SAMPLE_S <= event.at);
        for sample in open.drain(..ended.max(open.len().saturating_sub(MOST_OPEN_ON_A_NODE))) {
            if let Some(signal) = signals.get_mut(&sample.phrase) {
                // Or one burst would hide the next.
                signal.lines.add(sample.lines.min(signal.most_usual_lines()));
            }
        }
        if signals.len() >= MOST_SIGNALS && !signals.contains_key(&event.phrase) {
            return false;
        }
        let signal = signals.entry(event.phrase).or_default();
        let is_silent = signal.samples < SILENT_BELOW * *node_days;
        let place = open.iter().position(|it| it.phrase == event.phrase).unwrap_or_else(|| {
            signal.samples += 1.0;
            let (phrase, start) = (event.phrase, event.at);
            open.push(Sample { phrase, start, lines: 0.0, was_outlier: false });
            open.len() - 1
        });
        let sample = &mut open[place];
        sample.lines += 1.0;
        (is_silent || sample.lines > signal.most_usual_lines())
            && !std::mem::replace(&mut sample.was_outlier, true)
    }

    fn advance_to(&mut self, now: Timestamp) {
        if now <= self.now {
            return;
        }
        let passed_s = (now - self.now).min(LONGEST_SILENCE_S);
        self.normal.node_days += self.nodes * passed_s as f64 / DAY_S as f64;
        if std::mem::replace(&mut self.now, now) / DAY_S != now / DAY_S {
            self.normal.node_days *= KEPT_EACH_DAY;
            self.normal.signals.retain(|_, signal| {
                signal.samples *= KEPT_EACH_DAY;
                signal.samples > 0.1
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::event;

    #[test]
    fn one_line_of_a_silent_signal_is_an_outlier_and_of_a_noisy_one_only_a_burst() {
        let mut signals = Signals::default();
        for step in 0..500 {
            signals.is_outlier(&event(600 * i64::from(step), step % 5, 1, 0));
        }
        let mut burst = |phrase| [0; 5].map(|_| signals.is_outlier(&event(300_000, 0, phrase, 0)));
        // One line a sample is usual, and up to two more are let pass.
        assert_eq!(burst(1), [false, false, false, true, false]);
        assert_eq!(burst(2), [true, false, false, false, false]);
    }

    #[test]
    fn moments_are_the_mean_and_deviation() {
        let mut moments = Moments::default();
        [2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0].into_iter().for_each(|value| moments.add(value));
        assert!((moments.mean - 5.0).abs() < 1e-5 && (moments.deviation() - 2.0).abs() < 1e-5);
    }
}
