//! Makes a level only notify once the spared jobs show that it overruns its budget.

use anyhow::Result;
use scull_engine::{Decision, OverBudget};
use scull_hours::sparing::is_over_budget;
use scull_store::Store;

use super::agent::Agent;
use crate::context::now;

const EVERY_TICKS: u32 = 10;
const REMEMBERED_S: i64 = 90 * 86_400;

#[derive(Default)]
pub struct Budgets {
    ticks: u32,
}

impl Budgets {
    pub fn check(&mut self, agent: &Agent, store: &Store) -> Result<()> {
        self.ticks += 1;
        if self.ticks % EVERY_TICKS != 1 {
            return Ok(());
        }
        let accounting = agent.config().hours;
        let since = store.budgets_since()?.max(now() - REMEMBERED_S);
        let mut spared = store.stop_outcomes(store.spared_since(since)?, accounting)?;
        spared.sort_by_cached_key(|entry| level_of(&entry.decision));
        let mut over = store.over_budget()?;
        for entries in spared.chunk_by(|a, b| level_of(&a.decision) == level_of(&b.decision)) {
            let (first, key) = (&entries[0].decision, level_of(&entries[0].decision));
            let trials: Vec<_> =
                entries.iter().filter_map(|entry| entry.trial(accounting.unit)).collect();
            if !over.contains(&key)
                && is_over_budget(&trials, key.level.budget(), store.good_jobs_since(first.at)?)
            {
                over.push(key);
                store.set_over_budget(&over)?;
                agent.notifier().alert(
                    &format!("level {} is over its budget with {} at {}", first.level, first.model, first.moment.name()),
                    "It only notifies until another model is in force, or `scull resume --budgets`. See `scull report`.",
                );
            }
        }
        Ok(())
    }
}

fn level_of(decision: &Decision) -> OverBudget {
    OverBudget { model: decision.model.clone(), moment: decision.moment, level: decision.level }
}
