//! Each tick, gathers what the engine needs to ask jobs for their planned checkpoints.

use std::sync::Arc;

use anyhow::{Context, Result};
use scull_checkpoint::Law;
use scull_cluster::{Allocation, Timestamp};
use scull_engine::{Observations, Premises, Saves, asked_by};
use scull_progress::State;
use scull_store::Store;

use crate::{
    config::Config,
    context::{engine_now, now},
    daemon::{agent::Agent, effects::Decider, recorder::Occasion, schedule::Schedule},
    log_site,
    node_site::RECORD_S,
};

const REFIT_EVERY_S: i64 = 6 * 3600;
/// The rest wait for the next tick, which also spreads an array's writing.
const MOST_SIGNALS_A_TICK: usize = 200;

pub struct Planner {
    agent: Arc<Agent>,
    decider: Arc<Decider>,
    store: Store,
    /// From the cluster's record, and when it was fitted.
    fitted: Option<(Timestamp, Option<Law>)>,
}

impl Planner {
    pub fn new(decider: Arc<Decider>, store: Store) -> Planner {
        Planner { agent: decider.agent.clone(), decider, store, fitted: None }
    }

    pub fn tick(&mut self, schedule: &Schedule) -> Result<()> {
        let config = self.agent.config();
        if !config.checkpoint.enabled {
            return Ok(());
        }
        let choices = &self.agent.choices(&self.store, None)?;
        if choices.values().all(|choice| choice.checkpoint.is_none())
            && self.agent.recent_jobs().values().all(|job| asked_by(job, choices).is_none())
        {
            return Ok(());
        }
        let (premises, jobs) =
            (&self.premises(&config)?, self.agent.allocations_at(schedule.current())?);
        let (occasion, instructions) =
            (Occasion { choices, ..Occasion::default() }, &self.store.instructions(None, now())?);
        let seen =
            &Observations { now: engine_now(), instructions, choices, records: occasion.records };
        let mut due = Vec::new();
        for job in self
            .decider
            .with_engine(|engine| engine.may_be_due(now(), &jobs, choices))
            .unwrap_or_default()
        {
            let (saves, states) = record_of(&self.store, job)?;
            let since = self
                .decider
                .with_engine(|engine| engine.due_since(seen, premises, (job, &saves, &states)));
            due.extend(since.flatten().map(|since| (since, job.leader())));
        }
        due.sort_by_key(|(since, _)| *since);
        let first =
            due.into_iter().take(MOST_SIGNALS_A_TICK).take_while(|_| !schedule.is_stopping());
        let planned = first.map(|(_, leader)| {
            // The tick's list is seconds old by now, and its step may have given way to another.
            let fresh = self.agent.slurm.allocation_of(&leader.id)?;
            let Some(job) = fresh.filter(|job| job.is_run(&leader.run())) else { return Ok(()) };
            self.decider.run(
                Occasion { user: Some(&leader.user), ..occasion },
                |engine, seen, store| {
                    let (saves, states) = record_of(store, &job)?;
                    Ok(engine.plan_checkpoint(seen, premises, (&job, &saves, &states)))
                },
            )
        });
        planned.fold(Ok(()), Result::and)
    }

    fn premises(&mut self, config: &Config) -> Result<Premises> {
        Ok(Premises {
            law: match config.checkpoint.mtbf {
                Some(mtbf) => Law { mtbf_s: mtbf.as_secs_f64(), shape: 1.0 },
                None => self.fitted_law(config)?,
            },
            cluster_nodes: self.agent.knowledge().inventory.len(),
            replay: log_site::warrant(&self.store, &config.logs)?.ok(),
        })
    }

    fn fitted_law(&mut self, config: &Config) -> Result<Law> {
        if self.fitted.is_none_or(|(at, _)| now() - at > REFIT_EVERY_S) {
            let (since, sieve) =
                (now() - RECORD_S, config.nodes.clone().unwrap_or_default().failures);
            let events = self.agent.slurm.node_events(since)?;
            self.store.atomically(|| self.store.put_node_events(&events))?;
            self.fitted =
                Some((now(), Law::fit(&self.store.node_failures(&sieve, since)?.failures)));
        }
        let law = self.fitted.and_then(|(_, law)| law);
        law.context("Slurm's record has too few node failures to plan from; set checkpoint.mtbf")
    }
}

/// A job's checkpoints, and the states in which the probes have it.
fn record_of(store: &Store, job: &Allocation) -> Result<(Saves, Vec<State>)> {
    let states = store.progress_under(&job.leader().id)?.into_iter().map(|row| row.2.answer.state);
    Ok((store.saves_of(job.leader(), now())?, states.collect()))
}
