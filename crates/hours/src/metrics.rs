//! How well scores separate two classes.

use serde::{Deserialize, Serialize};

/// A score, and whether the thing scored was in the class.
pub type Scored = (f32, bool);

/// The chance that a member outscores a non-member, ties counting half. `None` without both.
pub fn auc(scores: &[Scored]) -> Option<f64> {
    let (mut wins, mut members, mut others) = (0.0, 0.0, 0.0);
    for (_, tied_members, tied_others) in descending(scores) {
        wins += tied_others * (members + tied_members / 2.0);
        members += tied_members;
        others += tied_others;
    }
    (members > 0.0 && others > 0.0).then(|| wins / (members * others))
}

/// The threshold with the best F1, midway between two scores.
pub fn best_f1_threshold(scores: &[Scored]) -> Option<f32> {
    let groups = descending(scores);
    let members: f64 = groups.iter().map(|group| group.1).sum();
    let (mut hits, mut flagged, mut best) = (0.0, 0.0, (0.0, None));
    for (index, &(score, tied_members, tied_others)) in groups.iter().enumerate() {
        hits += tied_members;
        flagged += tied_members + tied_others;
        let f1 = 2.0 * hits / (flagged + members);
        if f1 > best.0 {
            best = (f1, Some(groups.get(index + 1).map_or(score, |next| (score + next.0) / 2.0)));
        }
    }
    best.1
}

/// Each distinct score with its count of members and of others.
fn descending(scores: &[Scored]) -> Vec<(f32, f64, f64)> {
    let mut sorted = scores.to_vec();
    sorted.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let group = |tied: &[Scored]| {
        let members = tied.iter().filter(|scored| scored.1).count();
        (tied[0].0, members as f64, (tied.len() - members) as f64)
    };
    sorted.chunk_by(|a, b| a.0 == b.0).map(group).collect()
}

/// Precision, recall and F1 of one class. Each is 0 where it would divide by 0.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct ClassScore {
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
    /// How many were in the class.
    pub support: u64,
}

impl ClassScore {
    /// From pairs of (predicted to be in the class, in the class).
    pub fn of(pairs: impl IntoIterator<Item = (bool, bool)>) -> ClassScore {
        let (mut hits, mut flagged, mut support) = (0, 0, 0);
        for (predicted, actual) in pairs {
            hits += u64::from(predicted && actual);
            flagged += u64::from(predicted);
            support += u64::from(actual);
        }
        let ratio = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        ClassScore {
            precision: ratio(hits, flagged),
            recall: ratio(hits, support),
            f1: ratio(2 * hits, flagged + support),
            support,
        }
    }

    /// Of the rule "in the class if the score reaches `threshold`".
    pub fn at(scores: &[Scored], threshold: f32) -> ClassScore {
        ClassScore::of(scores.iter().map(|&(score, actual)| (score >= threshold, actual)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCORES: [Scored; 5] =
        [(0.9, true), (0.5, true), (0.5, false), (0.25, false), (0.1, false)];

    #[test]
    fn auc_counts_a_tie_as_half_a_win() {
        assert_eq!(auc(&SCORES), Some(5.5 / 6.0));
        assert_eq!(auc(&SCORES[..2]), None);
    }

    #[test]
    fn the_best_f1_lies_between_two_scores() {
        assert_eq!(best_f1_threshold(&SCORES), Some(0.375));
        let score = ClassScore::at(&SCORES, 0.375);
        assert_eq!((score.precision, score.recall, score.f1), (2.0 / 3.0, 1.0, 0.8));
    }
}
