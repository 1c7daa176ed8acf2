//! Follows sacct into the store, and keeps what the static policy knows up to date.

use std::sync::Arc;

use anyhow::Result;
use log::{info, warn};
use scull_cluster::{Level, Timestamp, printable};
use scull_history_model::{History, StaticModel};
use scull_slurm::{Windows, import::Row};
use scull_store::{Arrival, Policy, Store};

use super::{agent::Agent, budgets::Budgets, error_log::ErrorLog, series::MOST_TICKS_FETCHED};
use crate::{context::now, static_site};

/// A job's record reaches slurmdbd a little after its end.
const OVERLAP_S: i64 = 300;
/// After an outage, slurmctld may take this long to hand over the records that it held.
const BACKLOG_S: i64 = 900;
const MOST_WINDOWS_A_TICK: usize = 4;
const UPKEEP_EVERY_S: i64 = 3600;
/// Endings further out of order than this, as after an import, mean starting the history afresh.
const TOLERATED_DISORDER_S: i64 = 3600;

/// So that the memory too lets go of the arrays and names that retention has forgotten.
const REBUILD_EVERY_S: i64 = 7 * 86_400;

pub struct Follower {
    agent: Arc<Agent>,
    store: Store,
    seen: Arrival,
    latest_end: Timestamp,
    /// When the history was last built afresh, and how many jobs had been forgotten then.
    built: (Timestamp, usize),
    model_name: Option<String>,
    budgets: Budgets,
    next_upkeep: Timestamp,
    /// Where sacct first failed, and when to read on from there once more.
    second_look: Option<(Timestamp, Timestamp)>,
    error_logs: [ErrorLog; 5],
}

impl Follower {
    pub fn new(agent: Arc<Agent>, store: Store) -> Follower {
        Follower {
            agent,
            store,
            seen: Arrival::default(),
            latest_end: Timestamp::MAX,
            built: (now(), 0),
            model_name: None,
            budgets: Budgets::default(),
            next_upkeep: 0,
            second_look: None,
            error_logs: [
                "reading sacct",
                "loading the history",
                "reading the nodes",
                "loading the static model",
                "checking the budgets",
            ]
            .map(ErrorLog::new),
        }
    }

    pub fn follow(&mut self) {
        let results = [
            self.read_sacct(),
            self.observe_endings(),
            self.keep_up(),
            self.load_model(),
            self.budgets.check(&self.agent, &self.store),
        ];
        self.error_logs
            .iter_mut()
            .zip(results)
            .for_each(|(error_log, result)| error_log.report(result));
    }

    fn read_sacct(&mut self) -> Result<()> {
        let now = now();
        let fetchable_s = MOST_TICKS_FETCHED * self.agent.config().tick.as_secs() as i64;
        let mut reached = self.store.synced_until()?.unwrap_or(now - fetchable_s).min(now);
        if let Some((failed_at, _)) = self.second_look.take_if(|(_, due)| *due <= now) {
            reached = reached.min(failed_at);
        }
        let mut windows = Windows::new(reached - OVERLAP_S, now);
        for _ in 0..MOST_WINDOWS_A_TICK {
            let failed_at = self.second_look.map_or(reached, |(earlier, _)| earlier);
            let rows = windows
                .next(&self.agent.slurm)
                .inspect_err(|_| self.second_look = Some((failed_at, now + BACKLOG_S)))?;
            let Some(rows) = rows else { break };
            self.store.atomically(|| {
                rows.iter().try_for_each(|row| self.put(row))?;
                self.store.set_synced_until(windows.reached())
            })?;
        }
        Ok(())
    }

    fn put(&self, row: &Row) -> Result<()> {
        match row {
            Row::Job(job) => drop(self.store.put_job(job)?),
            Row::Step { job_id, step } => drop(self.store.put_step(job_id, step)?),
            Row::Bad { place, why } => warn!("{}", printable(&format!("sacct: {place}: {why}"))),
            Row::ShellStep(Some((job_id, polled))) => self.store.put_polled(job_id, polled)?,
            Row::ShellStep(None) | Row::NeverStarted(_) | Row::Unfinished | Row::Note(_) => {}
        }
        Ok(())
    }

    fn observe_endings(&mut self) -> Result<()> {
        let first_end = self.store.first_end_after(self.seen)?;
        let is_disordered =
            first_end.is_some_and(|end| end < self.latest_end - TOLERATED_DISORDER_S);
        let (built_at, forgotten_then) = self.built;
        let has_forgotten =
            now() - built_at > REBUILD_EVERY_S && self.store.jobs_forgotten()? != forgotten_then;
        let mut latest_end = self.latest_end;
        if is_disordered || has_forgotten {
            // Built aside, so that verdicts go on meanwhile.
            let (mut history, built) = (History::default(), (now(), self.store.jobs_forgotten()?));
            self.seen = self.store.each_after(Arrival::default(), |job| {
                history.observe(job);
                latest_end = job.end;
            })?;
            std::mem::swap(&mut self.agent.knowledge_mut().history, &mut history);
            self.built = built;
        } else {
            // Read first, so that a failure halfway doesn't have some counted twice.
            let mut jobs = Vec::new();
            self.seen = self.store.each_after(self.seen, |job| jobs.push(job.clone()))?;
            for job in &jobs {
                self.agent.knowledge_mut().history.observe(job);
                latest_end = job.end;
            }
        }
        self.latest_end = latest_end;
        Ok(())
    }

    fn keep_up(&mut self) -> Result<()> {
        let (config, now) = (&self.agent.config(), now());
        if now < self.next_upkeep {
            return Ok(());
        }
        let nodes = self.agent.slurm.inventory()?;
        self.store.atomically(|| self.store.put_inventory(&nodes))?;
        let inventory = static_site::inventory(config, &self.store, &[])?;
        self.agent.knowledge_mut().inventory = inventory;
        self.next_upkeep = now + UPKEEP_EVERY_S;
        Ok(())
    }

    fn load_model(&mut self) -> Result<()> {
        let active = self.store.active_model(Policy::Static)?.map(|record| record.name);
        if active == self.model_name {
            return Ok(());
        }
        let Some(name) = active else {
            self.agent.knowledge_mut().model = None;
            self.model_name = None;
            info!("no static model is in force");
            return Ok(());
        };
        let Some(model) = self.store.load_model::<StaticModel>(&name)? else { return Ok(()) };
        let moments = model.moments.iter().map(|(&moment, model)| {
            let thresholds = self.agent.config().thresholds(moment).or(model.thresholds);
            let mildest = Level::STOPPING.into_iter().find(|&level| thresholds.of(level).is_some());
            format!(
                "{} ({})",
                moment.name(),
                mildest
                    .map_or("only notifies".to_owned(), |level| format!("stops from {level} up"))
            )
        });
        let moments = moments.collect::<Vec<_>>().join(", ");
        self.agent.knowledge_mut().model = Some((name.clone(), model));
        info!("the static model is {name}, at {moments}");
        self.model_name = Some(name);
        Ok(())
    }
}
