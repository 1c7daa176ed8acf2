//! What a model makes of a step at one tick.

use serde::{Deserialize, Serialize};

use super::NoEvidence;

/// How a step may end, in the order of a model's output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Class {
    Completed,
    /// Failed or stalled.
    Failed,
    Cancelled,
}

impl Class {
    /// Every class, in order.
    pub const ALL: [Class; 3] = [Class::Completed, Class::Failed, Class::Cancelled];

    /// Its name in a table.
    pub fn name(self) -> &'static str {
        ["completed", "failed", "cancelled"][self as usize]
    }
}

/// The chance of each way that a step may end.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Probabilities {
    pub completed: f32,
    pub failed: f32,
    pub cancelled: f32,
}

impl Probabilities {
    /// The class with the highest chance. Failure loses a tie.
    pub fn likeliest(&self) -> Class {
        if self.failed > self.completed && self.failed > self.cancelled {
            Class::Failed
        } else if self.cancelled > self.completed {
            Class::Cancelled
        } else {
            Class::Completed
        }
    }

    /// What is held against a threshold: P(failed) when it beats the other classes, else 0.
    pub fn stop_score(&self) -> f32 {
        if self.likeliest() == Class::Failed { self.failed } else { 0.0 }
    }
}

/// A score, or the reason that there is none.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum Judgement {
    Scored(Probabilities),
    /// A rule's: for how many ticks what it looks for has lasted, and what is held against its
    /// thresholds. That is 0 until it is too long for some level.
    Lasted {
        ticks: u32,
        stop_score: f32,
    },
    NoEvidence(NoEvidence),
}

impl Judgement {
    /// A model's score, if there was evidence. A rule has none.
    pub fn probabilities(&self) -> Option<Probabilities> {
        if let Judgement::Scored(probabilities) = *self { Some(probabilities) } else { None }
    }

    /// The class that it names, and what it ranks the step by, if there was evidence.
    pub fn classified(&self) -> Option<(Class, f32)> {
        match *self {
            Judgement::Scored(chances) => Some((chances.likeliest(), chances.failed)),
            Judgement::Lasted { stop_score: 0.0, .. } => Some((Class::Completed, 0.0)),
            Judgement::Lasted { stop_score, .. } => Some((Class::Failed, stop_score)),
            Judgement::NoEvidence(_) => None,
        }
    }

    /// What is held against a threshold, if there was evidence.
    pub fn stop_score(&self) -> Option<f32> {
        match *self {
            Judgement::Lasted { stop_score, .. } => Some(stop_score),
            _ => self.probabilities().map(|it| it.stop_score()),
        }
    }

    /// What a rule found.
    pub fn lasted_ticks(&self) -> Option<u32> {
        if let Judgement::Lasted { ticks, .. } = *self { Some(ticks) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failure_must_beat_both_other_classes_to_count() {
        let score = |completed, failed, cancelled| {
            Probabilities { completed, failed, cancelled }.stop_score()
        };
        assert_eq!(score(0.3, 0.4, 0.3), 0.4);
        assert_eq!(score(0.1, 0.4, 0.5), 0.0);
        assert_eq!(score(0.5, 0.5, 0.0), 0.0);
        assert_eq!(score(0.0, f32::NAN, 0.0), 0.0);
    }
}
