//! The log model's round, on the lines that the agent has kept.

use anyhow::{Context as _, Result};
use log::debug;
use scull_cluster::Timestamp;
use scull_logs::{
    Corpus, Miner, Model, Settings,
    replay::{Replay, Trial},
};
use scull_store::{ModelRecord, ModelState, Policy};

use super::round::{RECENT_S, Round};
use crate::{
    log_site,
    model_registry::{self, NewModel},
};

/// Few nodes may fail, and the lines of a longer trial would be forgotten before it ended.
const LONGEST_TRIAL_S: i64 = 60 * 86_400;

impl Round<'_> {
    pub(super) fn relearn_logs(&mut self, on_schedule: bool) -> Result<()> {
        let Some((first, last)) = self.store.log_lines_span()? else { return Ok(()) };
        // A dying node seldom says so.
        match self.context.config.slurm_client().node_events(first) {
            Ok(events) => self.store.atomically(|| self.store.put_node_events(&events))?,
            Err(error) => debug!("going by the node failures on record: {error:#}"),
        }
        if let Some(candidate) = self.store.model_in(Policy::Logs, ModelState::Shadow)? {
            self.judge_log_model(candidate, first, last)?;
        }
        if let Some(active) = self.store.active_model(Policy::Logs)? {
            let trial = self.trial(&active, active.knows_until.max(last - RECENT_S))?;
            if trial.is_telling() {
                let drift = (!trial.is_precise()).then(|| trial.to_string());
                self.note_drift(active, trial.to_string(), drift)?;
            }
        }
        if self.is_due(Policy::Logs, on_schedule, last)? {
            let learn = || {
                let settings = log_site::card(&self.store)?.map(|card| card.settings);
                let settings = settings.unwrap_or_else(|| self.context.config.logs.predict.clone());
                let since = (first - 1).max(last - RECENT_S);
                let model =
                    Model::learn(self.corpus(settings, Miner::default(), since)?, RECENT_S)?;
                model_registry::save(&self.store, NewModel::Logs(&model), None, true)
            };
            self.note_training(Policy::Logs, learn())?;
        }
        Ok(())
    }

    fn judge_log_model(
        &mut self,
        candidate: ModelRecord,
        first: Timestamp,
        last: Timestamp,
    ) -> Result<()> {
        let (since, active) = (candidate.knows_until, self.store.active_model(Policy::Logs)?);
        let own = self.trial(&candidate, since)?;
        let rival = active.map(|it| self.trial(&it, since)).transpose()?;
        let has_waited = last - since >= self.context.config.retrain.trial.as_secs() as i64;
        let is_over = has_waited && (own.is_telling() || last - since > LONGEST_TRIAL_S);
        let wins = own.is_telling() && own.beats(rival.as_ref());
        if is_over && wins {
            // Acting rests on a replay, and the one on record may be of other logs.
            let (settings, from) =
                (self.model(&candidate)?.settings, (first - 1).max(since - RECENT_S));
            let corpus = self.corpus(settings, Miner::default(), from)?;
            if let Ok(replay) = Replay::of(corpus, since - from, LONGEST_TRIAL_S) {
                log_site::put_replay(&self.store, &replay)?;
            }
        }
        let against = rival.map_or(String::new(), |rival| format!(", against {rival}"));
        self.conclude(candidate, format!("{own}{against}"), is_over, wins)
    }

    fn model(&self, record: &ModelRecord) -> Result<Model> {
        self.store
            .load_model(&record.name)?
            .with_context(|| format!("{} is not stored", record.name))
    }

    fn trial(&self, record: &ModelRecord, since: Timestamp) -> Result<Trial> {
        let model = self.model(record)?;
        Ok(Trial::of(&model, self.corpus(model.settings.clone(), model.miner(), since)?))
    }

    fn corpus(&self, settings: Settings, miner: Miner, after: Timestamp) -> Result<Corpus> {
        let (config, store) = (&self.context.config, &self.store);
        let mut corpus = Corpus::new(settings, miner, log_site::nodes(Some(store), &config.logs)?)?;
        store.each_log_line(after, |at, node, message| corpus.add(at, node, Some(""), message))?;
        let sieve = config.nodes.clone().unwrap_or_default().failures;
        for failure in
            store.failures_by_slurm(&sieve, after + 1)?.failures.iter().filter(|it| it.at > after)
        {
            corpus.add_down(failure.at, &failure.node);
        }
        Ok(corpus)
    }
}
