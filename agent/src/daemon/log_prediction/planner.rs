//! Signals the jobs that checkpoint, at their planned times.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use scull_checkpoint::{Costs, HALF, Intervention, Kind, Law, Method, Mode, Past, Plan};
use scull_cluster::{ActiveJob, Allocation, Run, Timestamp, number, span};
use scull_engine::{CheckpointRequest, Choices, asked_by};
use scull_logs::replay::Replay;
use scull_progress::State;
use scull_store::Store;

use super::acting::Actor;
use crate::{
    config::{Checkpoint, Config},
    context::now,
    daemon::{agent::Agent, schedule::Schedule},
    log_site,
    node_site::RECORD_S,
};

const REFIT_EVERY_S: i64 = 6 * 3600;
/// The rest wait for the next tick, which also spreads an array's writing.
const MOST_SIGNALS_A_TICK: usize = 200;
/// No interval is planned as if every failure would be foreseen.
const MOST_RECALL: f64 = 0.9;

pub struct Planner {
    agent: Arc<Agent>,
    store: Store,
    /// From the cluster's record, and when it was fitted.
    fitted: Option<(Timestamp, Option<Law>)>,
    /// Until then a run needs no second look.
    quiet_until: HashMap<Run, Timestamp>,
    /// The config that those times came from.
    config: Arc<Config>,
}

/// What every job's plan is made from.
struct Premises<'a> {
    config: &'a Checkpoint,
    law: Law,
    cluster_nodes: usize,
    /// In the mode that plans by recall, if predictions are acted on.
    replay: Option<Replay>,
}

impl Planner {
    pub fn new(agent: Arc<Agent>, store: Store) -> Planner {
        Planner { config: agent.config(), agent, store, fitted: None, quiet_until: HashMap::new() }
    }

    pub fn tick(&mut self, schedule: &Schedule) -> Result<()> {
        let config = self.agent.config();
        if !Arc::ptr_eq(&std::mem::replace(&mut self.config, config.clone()), &config) {
            self.quiet_until.clear();
        }
        if !config.checkpoint.enabled || self.store.paused_since()?.is_some() {
            return Ok(());
        }
        let choices = self.agent.choices(&self.store)?;
        let asks = |job: &ActiveJob| asked_by(job, &choices).is_some();
        if choices.values().all(|it| it.checkpoint.is_none())
            && !self.agent.recent_jobs().values().any(asks)
        {
            return Ok(());
        }
        let (premises, mut due) = (self.premises(&config)?, Vec::new());
        let actor = Actor { agent: &self.agent, store: &self.store };
        self.quiet_until.retain(|_, until| *until > now());
        for allocation in &*self.agent.allocations_at(schedule.current())? {
            let run = allocation.leader().run();
            if self.quiet_until.contains_key(&run) || !allocation.is_running() {
                continue;
            }
            let Some(request) = actor.request(allocation, &choices)? else {
                // A young job may just not have reached its first step.
                if now() - run.start >= premises.shortest_s().max(premises.warm_up_s()) {
                    let reason = "it asked for planned signals".to_owned();
                    let act =
                        |holder| Intervention::new(now(), Kind::Planned, Some(holder), reason);
                    actor.excuse(allocation, &choices, act)?;
                }
                continue;
            };
            let (at, _) = premises.next(allocation, &request, &actor.past(&run)?);
            if at > now() {
                self.quiet_until.insert(run, at.min(now() + premises.shortest_s()));
            } else if !self.is_hung(&run)? {
                due.push((at, run));
            }
        }
        due.sort_by_key(|(at, _)| *at);
        let first =
            due.into_iter().take(MOST_SIGNALS_A_TICK).take_while(|_| !schedule.is_stopping());
        first.map(|(_, run)| self.signal(run, &premises, &choices)).fold(Ok(()), Result::and)
    }

    /// Such a job can't save, and its handler's work would hide the hang from the probes.
    fn is_hung(&self, run: &Run) -> Result<bool> {
        let states = self.store.progress_under(&run.id)?;
        Ok(states.iter().any(|it| matches!(it.2.answer.state, State::Stuck | State::Blocked)))
    }

    fn signal(&mut self, run: Run, premises: &Premises<'_>, choices: &Choices) -> Result<()> {
        // The tick's list is seconds old by now, and its step may have given way to another.
        let fresh = self.agent.slurm.allocation_of(&run.id)?;
        let Some(allocation) = fresh.filter(|it| it.is_run(&run) && it.is_running()) else {
            return Ok(());
        };
        let actor = Actor { agent: &self.agent, store: &self.store };
        let Some(request) = actor.request(&allocation, choices)? else {
            return Ok(());
        };
        let ends_at =
            allocation.leader().time_limit_s.map_or(Timestamp::MAX, |limit| run.start + limit);
        let sent = actor.signal_if(&request, |past, job| {
            let (at, reason) = premises.next(&allocation, &request, past);
            (at <= now() && now() + request.cost_s() <= ends_at)
                .then(|| Intervention::new(now(), Kind::Planned, Some(job), reason))
        })?;
        // Or one that Slurm refuses would be tried at every tick.
        self.quiet_until.extend(sent.map(|act| (run, act.at + premises.shortest_s())));
        Ok(())
    }

    fn premises<'a>(&mut self, config: &'a Config) -> Result<Premises<'a>> {
        let Checkpoint { mtbf, shape, mode, .. } = config.checkpoint;
        let law = match mtbf {
            Some(mtbf) => Law { mtbf_s: mtbf.as_secs_f64(), shape: 1.0 },
            None => self.fitted_law(config)?,
        };
        let warrant = (mode == Mode::Recall).then(|| log_site::warrant(&self.store, &config.logs));
        Ok(Premises {
            config: &config.checkpoint,
            law: Law { shape: shape.unwrap_or(law.shape), ..law },
            cluster_nodes: self.agent.knowledge().inventory.len(),
            replay: warrant.transpose()?.and_then(Result::ok),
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

impl Premises<'_> {
    fn shortest_s(&self) -> i64 {
        self.config.shortest_interval.as_secs() as i64
    }

    fn warm_up_s(&self) -> i64 {
        self.config.warm_up.as_secs() as i64
    }

    /// When a job's next planned signal is due, and why then.
    fn next(
        &self,
        allocation: &Allocation,
        request: &CheckpointRequest<'_>,
        past: &Past,
    ) -> (Timestamp, String) {
        let (config, cost_s) = (self.config, request.cost_s() as f64);
        let share =
            f64::from(allocation.resources().nodes.max(1)) / self.cluster_nodes.max(1) as f64;
        let recall =
            self.replay.as_ref().map_or(0.0, |replay| replay.recall_with_lead(request.cost_s()));
        let law = self.law.for_share(share).less_predicted(recall.min(MOST_RECALL));
        let restart_s = config.restart.map_or(cost_s, |restart| restart.as_secs_f64());
        let plan = Plan::new(law, Costs { cost_s, restart_s }, HALF);
        let method = if config.lazy { Method::Lazy } else { Method::Optimal };
        let (at, interval_s) = past.next(&plan, method, config.mode, self.shortest_s());
        let reason = format!(
            "its interval of {} is up, for a checkpoint of {} and {} failure every {} (shape {})",
            span(interval_s as f64),
            span(cost_s),
            if recall > 0.0 { "an unforeseen" } else { "a" },
            span(law.mtbf_s),
            number(law.shape)
        );
        (at.max(request.since() + self.warm_up_s()), reason)
    }
}
