//! The choices that are made before a model is trained.

use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use itertools::Itertools;
use scull_cluster::Accounting;
use serde::{Deserialize, Serialize};

use super::{feature::FeatureSet, stakes::Stakes};

/// The kinds of model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// One shallow tree that a person can read.
    Tree,
    /// Gradient boosting.
    Boosting,
}

impl Kind {
    /// Its name in flags and output.
    pub fn name(self) -> &'static str {
        if self == Kind::Tree { "tree" } else { "boosting" }
    }
}

/// How to fit.
#[derive(Debug, Clone)]
pub struct Settings {
    /// Which kind of model decides.
    pub kind: Kind,
    /// Which features it may read.
    pub sets: Vec<FeatureSet>,
    /// The depth of the readable tree.
    pub depth: usize,
    /// The fewest jobs in one of its leaves.
    pub min_leaf: usize,
    /// Past so many values of features, training reads a random share of the jobs.
    pub most_values: usize,
    /// Boosting reads only so many of the latest cases.
    pub most_boosted: usize,
    /// What counts as hours, and as a good job.
    pub accounting: Accounting,
    /// What the engine goes by when it is asked which jobs it would stop.
    pub engine: Arc<scull_engine::Settings>,
    pub(crate) stakes: Stakes,
}

impl Settings {
    /// The paper's tree on every live feature. A job that is expected to fail in less than
    /// `shortest_failure_s` is left alone.
    pub fn new(accounting: Accounting, shortest_failure_s: u64) -> Settings {
        let stakes = Stakes { shortest_failure_s, unit: accounting.unit };
        Settings {
            kind: Kind::Tree,
            sets: FeatureSet::LIVE.to_vec(),
            depth: 5,
            min_leaf: 100,
            most_values: 175_000_000,
            most_boosted: 200_000,
            accounting,
            engine: Arc::default(),
            stakes,
        }
    }

    /// Fails if a set is known only once a job has ended.
    pub fn ensure_live(&self) -> Result<()> {
        let late = self.sets.iter().filter(|set| !FeatureSet::LIVE.contains(set));
        let late = late.map(|set| format!("{set:?}")).join(" and ");
        ensure!(
            late.is_empty(),
            "feature set {late} is known only once a job has ended, so no live model may use it; \
             `scull replay static --features` analyses it"
        );
        Ok(())
    }
}
