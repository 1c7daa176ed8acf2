//! Keeps the engine and the store in step. Each call reads the latest instructions and writes its
//! records in one transaction, so an objection is either seen or told that it came too late.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use anyhow::Result;
use log::info;
use scull_cluster::{Allocation, Outcome, Run};
use scull_engine::{
    Choices, Effect, Engine, Entry, EntryId, Observations, Settings, Sparing, SubmitRecords,
    notice::summary,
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
    pub records: &'a SubmitRecords,
    pub allocations: &'a [Allocation],
}

impl Default for Occasion<'_> {
    fn default() -> Self {
        static NOTHING: LazyLock<(Choices, SubmitRecords)> = LazyLock::new(Default::default);
        Occasion { user: None, choices: &NOTHING.0, records: &NOTHING.1, allocations: &[] }
    }
}

/// Records as the engine takes them.
pub fn entries<T>(stored: Vec<(ActId, T)>) -> Vec<(EntryId, T)> {
    stored.into_iter().map(|(id, act)| (EntryId::Stored(id.0), act)).collect()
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
    /// The acts that are still open, with the outcome so far of each that is a decision.
    records: HashMap<EntryId, (ActId, Option<Outcome>)>,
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
    /// In shadow mode those only tell the admin, or undo what was done before.
    pub fn decide(
        &mut self,
        config: &Arc<Config>,
        occasion: Occasion<'_>,
        call: impl FnOnce(&mut Engine, &Observations<'_>, &Store) -> Result<Vec<Effect>>,
    ) -> Result<Vec<Effect>> {
        let Loaded { mut engine, mut records, .. } = self.load(config)?;
        let (store, mut news, mut by_probes) = (&self.store, Vec::new(), Vec::new());
        let effects = store.atomically(|| {
            let (now, Occasion { user, choices, allocations, .. }) = (engine_now(), occasion);
            let instructions = &store.instructions(user, now.time)?;
            let seen = &Observations { now, instructions, choices, records: occasion.records };
            let effects = call(&mut engine, seen, store)?;
            let mut effects = engine.in_its_mode(seen, allocations, effects);
            for record in effects.extract_if(.., |effect| matches!(effect, Effect::Record(..))) {
                let Effect::Record(entry, act) = record else { continue };
                let earlier = records.get(&entry).copied();
                let stored =
                    if let EntryId::Stored(number) = entry { Some(ActId(number)) } else { None };
                let known = earlier.map(|(id, _)| id).or(stored);
                let id = store.put_entry(known, &act)?;
                let Entry::Decision(decision) = act else {
                    records.insert(entry, (id, None));
                    continue;
                };
                if known.is_none() && decision.progress.is_some() {
                    by_probes.extend(decision.job.clone().map(|run| (id, run)));
                }
                records.insert(entry, (id, Some(decision.outcome)));
                news.extend(
                    earlier
                        .is_none_or(|(_, outcome)| outcome != Some(decision.outcome))
                        .then_some(decision),
                );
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
        records.retain(|&entry, _| engine.is_open(entry));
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
        let mut engine = Engine::new(settings()?);
        self.store.each_to_recall(engine_now().time, |id, entry| engine.recall(id.0, entry))?;
        Ok(Loaded { engine, config: config.clone(), records: HashMap::new() })
    }
}
