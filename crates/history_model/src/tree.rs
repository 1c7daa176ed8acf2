//! A fitted decision tree: what it predicts, by which path, and how it reads.

use std::fmt;

use scull_cluster::{number, percent};
use serde::{Deserialize, Serialize};

use super::feature::Feature;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tree {
    pub value: f32,
    /// How many jobs or steps reached this node in training.
    pub samples: u32,
    /// In a leaf of the readable tree, how many of those failed.
    #[serde(default)]
    pub failures: u32,
    pub split: Option<Box<Split>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Split {
    pub feature: usize,
    /// Values up to this go below. With none, every known value does.
    pub threshold: Option<f32>,
    /// Where an unknown value goes; `None` if training saw none here.
    pub missing: Option<Side>,
    pub gain: f32,
    pub below: Tree,
    pub above: Tree,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Side {
    Below,
    Above,
}

impl Split {
    fn side(&self, row: &[f32]) -> Side {
        let value = row[self.feature];
        let is_below = match self.missing {
            _ if !value.is_nan() => self.threshold.is_none_or(|threshold| value <= threshold),
            Some(side) => return side,
            // With nothing to go on, the job gets the benefit of the doubt.
            None => self.below.predict(row) <= self.above.predict(row),
        };
        if is_below { Side::Below } else { Side::Above }
    }

    fn child(&self, side: Side) -> &Tree {
        if side == Side::Below { &self.below } else { &self.above }
    }

    fn condition(&self, feature: &Feature, side: Side) -> String {
        let Some(threshold) = self.threshold else {
            let answer = if side == Side::Below { "known" } else { "not known" };
            return format!("{feature}: {answer}");
        };
        let or_unknown = if self.missing == Some(side) { ", or not known" } else { "" };
        format!("{feature}: {}{or_unknown}", feature.side(threshold, side == Side::Above))
    }
}

impl Tree {
    pub fn predict(&self, row: &[f32]) -> f32 {
        self.path(row).last().map_or(self.value, |(_, _, reached)| reached.value)
    }

    /// Each split that a row passes, the side it takes, and the node it reaches.
    pub fn path<'a>(&'a self, row: &'a [f32]) -> impl Iterator<Item = (&'a Split, Side, &'a Tree)> {
        let descend = move |node: &'a Tree| {
            let split = node.split.as_deref()?;
            let side = split.side(row);
            Some((split, side, split.child(side)))
        };
        std::iter::successors(descend(self), move |&(_, _, node)| descend(node))
    }

    /// Credits each split on a row's path with the change in value from the node to the child taken.
    pub fn add_credits(&self, row: &[f32], credits: &mut [f32]) {
        let mut before = self.value;
        for (split, _, reached) in self.path(row) {
            credits[split.feature] += reached.value - std::mem::replace(&mut before, reached.value);
        }
    }

    pub fn count_failure(&mut self, row: &[f32]) {
        match &mut self.split {
            Some(split) if split.side(row) == Side::Below => split.below.count_failure(row),
            Some(split) => split.above.count_failure(row),
            None => self.failures += 1,
        }
    }

    pub fn for_each_split(&mut self, visit: &mut impl FnMut(&mut Split)) {
        if let Some(split) = &mut self.split {
            visit(split);
            split.below.for_each_split(visit);
            split.above.for_each_split(visit);
        }
    }

    /// Adds each split's gain to its feature's place.
    pub fn add_gains(&self, gains: &mut [f64]) {
        if let Some(split) = &self.split {
            gains[split.feature] += f64::from(split.gain);
            split.below.add_gains(gains);
            split.above.add_gains(gains);
        }
    }

    /// Each leaf's conditions and node.
    pub fn leaves(&self, features: &[Feature]) -> Vec<(Vec<String>, &Tree)> {
        let Some(split) = &self.split else { return vec![(Vec::new(), self)] };
        let under = |side| {
            let mut leaves = split.child(side).leaves(features);
            leaves.iter_mut().for_each(|(path, _)| {
                path.insert(0, split.condition(&features[split.feature], side))
            });
            leaves
        };
        [under(Side::Above), under(Side::Below)].concat()
    }

    /// The tree as an outline, with each leaf's chance of failure as `calibrate` gives it.
    pub fn outline(&self, features: &[Feature], calibrate: impl Fn(f32) -> f32) -> Vec<Branch> {
        let (mut branches, mut previous) = (Vec::new(), Vec::new());
        for (mut path, leaf) in self.leaves(features) {
            if path.is_empty() {
                path.push("all".to_owned());
            }
            let shared = path.iter().zip(&previous).take_while(|(a, b)| a == b).count();
            let (failures, samples) = (leaf.failures, leaf.samples);
            let leaf = Leaf { p_failed: calibrate(leaf.value), failures, samples };
            branches.extend((shared.min(path.len() - 1)..path.len()).map(|depth| Branch {
                depth,
                condition: path[depth].clone(),
                leaf: (depth + 1 == path.len()).then_some(leaf),
            }));
            previous = path;
        }
        branches
    }
}

/// One line of a tree's outline.
#[derive(Debug, Clone, Serialize)]
pub struct Branch {
    depth: usize,
    condition: String,
    leaf: Option<Leaf>,
}

#[derive(Debug, Clone, Copy, Serialize)]
struct Leaf {
    p_failed: f32,
    failures: u32,
    samples: u32,
}

impl Branch {
    /// What to say beside an outline.
    pub const WHY_CHANCES_DIFFER: &str = "A leaf's chance is not simply the share of its jobs that \
        failed in training. An array, or one user's busy day, counts as only a few jobs in it. It is \
        then corrected by how such scores did on later jobs, which the tree had not seen.";
}

impl fmt::Display for Branch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", "| ".repeat(self.depth), self.condition)?;
        let Some(leaf) = self.leaf else { return Ok(()) };
        let [failures, samples] = [leaf.failures, leaf.samples].map(|count| number(count.into()));
        write!(
            f,
            " -> {} chance for a new job (in training, {failures} of {samples} failed)",
            percent(leaf.p_failed.into())
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn long_jobs_fail() -> Tree {
        let leaf = |value| Tree { value, samples: 100, failures: 0, split: None };
        let split = Split {
            feature: 0,
            threshold: Some(7200.0),
            missing: None,
            gain: 1.0,
            below: leaf(0.1),
            above: leaf(0.9),
        };
        Tree { value: 0.5, samples: 200, failures: 0, split: Some(Box::new(split)) }
    }

    #[test]
    fn the_split_that_raised_a_score_gets_the_credit() {
        let (tree, mut credits) = (long_jobs_fail(), [0.0; 2]);
        tree.add_credits(&[10_800.0, 1.0], &mut credits);
        assert_eq!((tree.predict(&[10_800.0]), credits), (0.9, [0.9 - 0.5, 0.0]));
    }

    #[test]
    fn a_value_that_training_always_had_gets_the_benefit_of_the_doubt_when_missing() {
        assert_eq!(long_jobs_fail().predict(&[f32::NAN]), 0.1);
    }
}
