//! Makes a level only notify once the spared jobs show that it overruns its budget.

use anyhow::Result;
use scull_policy::{
    decision::{Decision, Moment},
    job::Timestamp,
    level::Level,
    sparing::is_over_budget,
};
use scull_store::Store;
use serde::{Deserialize, Serialize};

use super::Agent;
use crate::context::now;

const EVERY_TICKS: u32 = 10;
const REMEMBERED_S: i64 = 90 * 86_400;

/// A level that only notifies, for one model at one moment.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OverBudget {
    pub model: String,
    pub moment: Moment,
    pub level: Level,
}

impl OverBudget {
    pub fn all(store: &Store) -> Result<Vec<OverBudget>> {
        Ok(store.json_fact("over_budget")?.unwrap_or_default())
    }

    pub fn words(&self) -> String {
        let (level, moment, model) = (self.level, self.moment.name(), &self.model);
        format!("Level {level} only notifies at {moment} with {model}: it overran its budget.")
    }

    pub fn of(decision: &Decision) -> OverBudget {
        OverBudget { model: decision.model.clone(), moment: decision.moment, level: decision.level }
    }
}

/// Lets every level stop jobs again, until jobs that are spared from now on say otherwise.
pub fn forgive(store: &Store) -> Result<()> {
    store.set_json_fact("budgets_since", &now())?;
    store.set_json_fact("over_budget", &Vec::<OverBudget>::new())
}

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
        let since =
            store.json_fact::<Timestamp>("budgets_since")?.unwrap_or(0).max(now() - REMEMBERED_S);
        let mut spared = store.stop_outcomes(store.spared_since(since, None)?, accounting)?;
        spared.sort_by_cached_key(|entry| OverBudget::of(&entry.decision));
        let mut fallen = OverBudget::all(store)?;
        for entries in
            spared.chunk_by(|a, b| OverBudget::of(&a.decision) == OverBudget::of(&b.decision))
        {
            let (first, key) = (&entries[0].decision, OverBudget::of(&entries[0].decision));
            let trials: Vec<_> =
                entries.iter().filter_map(|entry| entry.trial(accounting.unit)).collect();
            if !fallen.contains(&key)
                && is_over_budget(&trials, key.level.budget(), store.good_jobs_since(first.at)?)
            {
                fallen.push(key);
                store.set_json_fact("over_budget", &fallen)?;
                agent.notifier().alert(
                    &format!("level {} is over its budget with {} at {}", first.level, first.model, first.moment.name()),
                    "It only notifies until another model is in force, or `scull resume --budgets`. See `scull report`.",
                );
            }
        }
        Ok(())
    }
}
