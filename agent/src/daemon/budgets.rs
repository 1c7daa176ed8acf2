//! Records the levels that overrun their budgets, for the engine to go by, and tells the admin.

use anyhow::Result;
use scull_hours::levels_over_budget;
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
        let spared = store.stop_outcomes(store.spared_since(since)?, accounting)?;
        let mut recorded = store.over_budget()?;
        for over in levels_over_budget(spared, accounting.unit, |time| store.good_jobs_since(time))?
        {
            if !recorded.contains(&over) {
                let headline = format!(
                    "level {} is over its budget with {} at {}",
                    over.level,
                    over.model,
                    over.moment.name()
                );
                recorded.push(over);
                store.set_over_budget(&recorded)?;
                agent.notifier().alert(&headline, "It only notifies until another model is in force, or `scull resume --budgets`. See `scull report`.");
            }
        }
        Ok(())
    }
}
