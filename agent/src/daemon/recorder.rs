//! Keeps the engine and the store in step. Each call reads the latest instructions and writes its
//! records in one transaction, so an objection is either seen or told that it came too late.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use log::info;
use scull_cluster::{Allocation, Outcome, Run};
use scull_engine::{
    Choices, Effect, Engine, EntryId, Observations, Settings, Sparing, notice::summary,
};
use scull_store::{ActId, Store};

use super::metrics::METRICS;
use crate::{config::Config, context::engine_now};

/// What one call is about.
#[derive(Clone, Copy)]
pub struct Occasion<'a> {
    /// `None` for everyone.
    pub user: Option<&'a str>,
    pub choices: &'a Choices,
    pub allocations: &'a [Allocation],
}

pub struct Recorder {
    pub store: Store,
    /// `None` after a failed write, since it then knows what the store doesn't.
    loaded: Option<Loaded>,
    /// One more with each engine, whose entries mean nothing to the next.
    pub generation: u64,
    /// The new decisions that rest on the probes, whose observations have yet to be kept.
    pub by_probes: Vec<(ActId, Run)>,
}

struct Loaded {
    engine: Engine,
    config: Arc<Config>,
    /// The real decisions that are still open, and their outcomes so far.
    records: HashMap<EntryId, (ActId, Outcome)>,
}

impl Recorder {
    pub fn new(store: Store) -> Recorder {
        Recorder { store, loaded: None, generation: 0, by_probes: Vec::new() }
    }

    pub fn engine(&mut self) -> Option<&mut Engine> {
        self.loaded.as_mut().map(|it| &mut it.engine)
    }

    /// Whether the next call would reach the same engine as the last.
    pub fn serves(&self, config: &Config) -> bool {
        self.loaded.as_ref().is_some_and(|it| it.config.mode == config.mode)
    }

    /// Has the engine decide, and gives the effects that are left once their records are on disk.
    /// In shadow mode those are only the admin's.
    pub fn decide(
        &mut self,
        config: &Arc<Config>,
        occasion: Occasion<'_>,
        call: impl FnOnce(&mut Engine, &Observations<'_>) -> Vec<Effect>,
    ) -> Result<Vec<Effect>> {
        let Loaded { mut engine, mut records, .. } = self.load(config)?;
        let (store, mut news, mut by_probes) = (&self.store, Vec::new(), Vec::new());
        let effects = store.atomically(|| {
            let now = engine_now();
            let instructions = &store.instructions(occasion.user, now.time)?;
            let seen = &Observations { now, instructions, choices: occasion.choices };
            let mut effects = call(&mut engine, seen);
            if !config.enforces() {
                effects = engine
                    .rehearse(seen, occasion.allocations, effects, |id| records.contains_key(&id));
            }
            for record in effects.extract_if(.., |it| matches!(it, Effect::Record(..))) {
                let Effect::Record(entry, decision) = record else { continue };
                let earlier = records.get(&entry).copied();
                let id = match earlier {
                    Some((id, _)) => store.amend(id, &decision).map(|()| id)?,
                    None => store.record(&decision)?,
                };
                if earlier.is_none() && decision.progress.is_some() {
                    by_probes.extend(decision.job.clone().map(|run| (id, run)));
                }
                records.insert(entry, (id, decision.outcome));
                news.extend(earlier.is_none_or(|it| it.1 != decision.outcome).then_some(decision));
            }
            Ok(effects)
        })?;
        self.by_probes.extend(by_probes);
        for decision in news {
            METRICS.count(&decision);
            if decision.outcome != Outcome::Acting || decision.outcome_at != decision.at {
                info!("{}", summary(&decision));
            }
        }
        records.retain(|&entry, (_, outcome)| *outcome != Outcome::Shadow && engine.is_open(entry));
        self.loaded = Some(Loaded { engine, config: config.clone(), records });
        Ok(effects)
    }

    /// The engine as it stands, or else as the store has it. A change of mode is like a restart.
    fn load(&mut self, config: &Arc<Config>) -> Result<Loaded> {
        let settings = || {
            let sparing = |secret| Sparing { share: config.sparing.share, secret };
            let sparing =
                config.enforces().then(|| self.store.sparing_secret().map(sparing)).transpose()?;
            anyhow::Ok(Arc::new(Settings { sparing, ..config.engine_settings() }))
        };
        if let Some(mut loaded) = self.loaded.take().filter(|it| it.config.mode == config.mode) {
            if !Arc::ptr_eq(&loaded.config, config) {
                loaded.engine.configure(settings()?);
            }
            return Ok(loaded);
        }
        self.generation += 1;
        let (mut engine, mut records) = (Engine::new(settings()?), HashMap::new());
        self.store.each_to_recall(engine_now().time, |id, decision| {
            let outcome = decision.outcome;
            let entry = decision.recalled(config.enforces()).map(|it| engine.recall(it));
            records.extend(entry.filter(|&it| engine.is_open(it)).map(|it| (it, (id, outcome))));
        })?;
        Ok(Loaded { engine, config: config.clone(), records })
    }
}
