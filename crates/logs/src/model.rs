//! What `scull logs learn` makes of past logs.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use scull_cluster::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Chain, Corpus, DownCounts, Miner, Prediction, Settings, Template,
    chains::{prune_and_weigh, whole_chains},
    downs::Outcomes,
    forecast::{Elsa, Forecaster},
};

/// Both predictors, and the templates that they speak of.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Model {
    /// Those that it was learned with.
    pub settings: Settings,
    /// Whether its logs came from the simulator.
    pub simulated: bool,
    /// The times of its first and last line.
    pub period: [Timestamp; 2],
    /// What it learned from, and what it left out.
    pub downs: DownCounts,
    /// Doomsday's, the best attested first.
    pub chains: Vec<Chain>,
    pub(crate) elsa: Elsa,
    templates: Vec<Template>,
}

impl Model {
    /// Learns from the corpus's last `train_s`.
    pub fn learn(mut corpus: Corpus, train_s: i64) -> Result<Model> {
        let [first, last] = corpus.sort()?;
        let period = [first.max(last - train_s), last];
        let (events, settings) = (corpus.between(period[0], last + 1), &corpus.settings);
        let outcomes = Outcomes::of(events, settings);
        let downs = outcomes.counts();
        ensure!(
            downs.failures > 0,
            "no node fails in the weeks to learn from, maintenance and mass shutdowns aside; name the \
             phrases that mean a node is down, in their own letter case, with --terminal (now {:?})",
            settings.terminal
        );
        let whole = whole_chains(events, &outcomes, settings);
        Ok(Model {
            settings: settings.clone(),
            simulated: corpus.simulated,
            period,
            downs,
            chains: prune_and_weigh(&whole, events, &outcomes, settings),
            elsa: Elsa::learn(events, settings),
            templates: corpus.miner.templates().to_vec(),
        })
    }

    /// One that knows its templates.
    pub fn miner(&self) -> Miner {
        Miner::knowing(self.templates.clone())
    }

    /// How many different phrases its chains have.
    pub fn phrases_in_chains(&self) -> usize {
        self.chains.iter().flat_map(|chain| &chain.phrases).collect::<HashSet<_>>().len()
    }

    /// How many of ELSA's correlations are strong enough to predict from.
    pub fn strong_correlations(&self) -> usize {
        let all = self.elsa.correlations.values().map(|correlation| correlation.confidence());
        all.filter(|&it| it > 0.0 && it >= self.settings.least_confidence).count()
    }

    /// What it predicts from a corpus that was gathered with its miner and settings.
    pub fn predict(&self, corpus: &mut Corpus) -> Result<Vec<Prediction>> {
        let [first, last] = corpus.sort()?;
        let mut forecaster = Forecaster::new(&self.chains, &self.elsa, &self.settings);
        let alarms = forecaster.run(corpus.between(first, last + 1));
        Ok(alarms.iter().map(|alarm| Prediction::of(alarm, &corpus.miner, &corpus.nodes)).collect())
    }
}
