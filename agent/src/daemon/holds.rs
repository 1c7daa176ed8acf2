//! Each tick, gathers what the engine needs to hold jobs that keep failing, and to release them.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::HOUR_S;
use scull_engine::{
    HoldRound, QueuedJob,
    hold::{LEASE_TICKS, RecentFailures, STREAK_LASTS_S},
};
use scull_store::{Arrival, Store};

use super::{
    agent::lock,
    effects::Decider,
    error_log::ErrorLog,
    recorder::{Occasion, entries},
    submit_records::RecordReader,
};
use crate::context::now;

pub struct Holds {
    decider: Arc<Decider>,
    store: Store,
    seen: Arrival,
    failures: RecentFailures,
    reader: RecordReader,
    error_log: ErrorLog,
}

impl Holds {
    pub fn new(decider: Arc<Decider>) -> Result<Holds> {
        let (store, accounting) = (decider.agent.open_store()?, decider.agent.config().hours);
        Ok(Holds {
            seen: store.last_arrival()?,
            failures: RecentFailures::after(
                &store.history_since(now() - STREAK_LASTS_S)?,
                accounting,
            ),
            reader: RecordReader::default(),
            error_log: ErrorLog::new("holding jobs that keep failing"),
            decider,
            store,
        })
    }

    pub fn tend(&mut self) {
        let result = self.read_endings().and_then(|()| self.run_round());
        self.error_log.report(result);
    }

    fn read_endings(&mut self) -> Result<()> {
        let submitted = lock(&self.decider.agent.submissions).take();
        if !submitted.is_empty() {
            self.store.atomically(|| {
                submitted.iter().try_for_each(|each| self.store.put_submitted(each))
            })?;
        }
        let (settings, mut jobs) = (self.decider.agent.config().engine_settings(), Vec::new());
        let horizon = RecentFailures::horizon(&settings, now());
        self.seen = self
            .store
            .each_after(self.seen, |job| jobs.extend((job.end >= horizon).then(|| job.clone())))?;
        self.failures.observe(jobs, &settings, now());
        Ok(())
    }

    fn run_round(&mut self) -> Result<()> {
        let (agent, time) = (&*self.decider.agent, now());
        let lease_s = LEASE_TICKS * agent.config().tick.as_secs() as i64;
        let mut standing = self.store.holds_standing_since(time - HOUR_S.max(2 * lease_s))?;
        standing.retain(|(_, hold)| hold.needs_steps(time));
        let likes = standing.iter().map(|(_, hold)| (&*hold.user, &hold.like));
        let likes = likes.chain(self.failures.repeated()).into_group_map();
        let users = likes.keys().copied().collect_vec();
        if !users.is_empty() {
            let is_alike = |queued: &QueuedJob| {
                likes
                    .get(&*queued.job.user)
                    .is_some_and(|own| own.iter().any(|like| queued.is(like)))
            };
            let queue = &self.reader.queue_of((agent, &self.store), &users, is_alike)?;
            let recent = agent.recent_jobs();
            let running =
                recent.values().filter(|job| job.running && likes.contains_key(&*job.user));
            let running = &running.unique_by(|job| &job.user).cloned().collect_vec();
            drop(recent);
            let (failures, occasion) =
                (&self.failures, Occasion { records: &self.reader.records, ..Occasion::default() });
            self.decider.run(occasion, |engine, seen, store| {
                let holds = entries(
                    users.iter().map(|user| store.holds_of(user)).flatten_ok().try_collect()?,
                );
                Ok(engine.tend_holds(seen, HoldRound { failures, queue, holds, running }))
            })?;
        }
        self.failures.clear();
        Ok(())
    }
}
