//! `scull status`: what the agent watches, and what it skips and why.

use std::collections::BTreeMap;

use anyhow::Result;
use scull_policy::{
    job::Timestamp,
    text::{count, percent, printable},
};
use scull_report::{date_and_time, table};
use scull_slurm::ActiveJob;
use scull_store::Store;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Output, UserCommands};
use crate::{context::now, daemon::OverBudget};

const MOST_ROWS_SENT: usize = 150;
/// An agent that has missed this many ticks is taken for down.
const SILENT_TICKS: i64 = 5;

/// The agent's latest tick.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub at: Timestamp,
    pub tick_s: i64,
    pub enforces: bool,
    pub many_sick: bool,
    pub trouble: Option<String>,
    pub watched: Vec<Watched>,
}

/// One step, or one job that has none.
#[derive(Serialize, Deserialize)]
pub struct Watched {
    pub job: String,
    pub step: Option<u32>,
    pub user: String,
    pub p_failed: Option<f32>,
    pub skipped: Option<String>,
    pub has_notice: bool,
}

impl Snapshot {
    pub fn save(&self, store: &Store) -> Result<()> {
        store.set_json_fact("snapshot", self)
    }

    pub fn load(store: &Store) -> Result<Snapshot> {
        Ok(store.json_fact("snapshot")?.unwrap_or_default())
    }

    pub fn is_fresh(&self) -> bool {
        now() - self.at <= SILENT_TICKS * self.tick_s + 30
    }
}

impl Watched {
    pub fn of(job: &ActiveJob, step: Option<u32>) -> Watched {
        Watched {
            job: job.id.clone(),
            step,
            user: job.user.clone(),
            p_failed: None,
            skipped: None,
            has_notice: false,
        }
    }

    pub fn state(&self) -> String {
        match (&self.skipped, self.has_notice) {
            (Some(why), _) => format!("skipped: {why}"),
            (None, true) => "has notice of a stop".to_owned(),
            (None, false) => "watched".to_owned(),
        }
    }
}

impl UserCommands<'_> {
    pub(super) fn status(&self) -> Result<Output> {
        let mut snapshot = Snapshot::load(self.store)?;
        let (paused_since, fallen, is_running) =
            (self.store.paused_since()?, OverBudget::all(self.store)?, snapshot.is_fresh());
        let trouble = snapshot.trouble.take().filter(|_| self.caller.is_admin);
        let mut rows = snapshot.watched;
        rows.retain(|row| is_running && self.caller.may_see(&row.user));
        rows.sort_by(|a, b| b.p_failed.unwrap_or(-1.0).total_cmp(&a.p_failed.unwrap_or(-1.0)));
        let (all, mut skipped) = (rows.len(), BTreeMap::<_, u64>::new());
        rows.iter()
            .flat_map(|row| row.skipped.clone())
            .for_each(|why| *skipped.entry(why).or_default() += 1);
        let scored = all as u64 - skipped.values().sum::<u64>();
        rows.truncate(if self.is_remote { MOST_ROWS_SENT } else { all });

        let mode = if snapshot.enforces { "enforce" } else { "shadow" };
        let mut lines = vec![match snapshot.at {
            0 => "No agent has run here yet.".to_owned(),
            at if is_running => {
                format!("The agent is in {mode} mode. Its last tick was at {}.", date_and_time(at))
            }
            at => {
                format!("The agent seems to be down: its last tick was at {}.", date_and_time(at))
            }
        }];
        lines.extend(
            paused_since
                .map(|time| format!("Paused since {}: it stops nothing.", date_and_time(time))),
        );
        lines.extend(
            snapshot
                .many_sick
                .then(|| "Many jobs look sick at once, so it stops nothing.".to_owned()),
        );
        lines.extend(fallen.iter().map(OverBudget::words));
        lines.extend(
            trouble.iter().map(|trouble| format!("Its last tick failed: {}", printable(trouble))),
        );
        lines.push(format!(
            "{} watched, {} skipped.",
            count(scored, "step"),
            count(all as u64 - scored, "")
        ));
        if !rows.is_empty() {
            let cells = |row: &Watched| {
                let job = row.step.map_or(row.job.clone(), |step| format!("{}.{step}", row.job));
                [
                    job,
                    row.user.clone(),
                    row.p_failed.map_or(String::new(), |p| percent(p.into())),
                    row.state(),
                ]
            };
            lines.push(format!(
                "\n{}",
                table(["Step", "User", ">P(failed)", "State"], rows.iter().map(cells))
            ));
        }
        lines.extend((rows.len() < all).then(|| format!("And {} more.", all - rows.len())));
        let json = json!({
            "running": is_running, "mode": mode, "last_tick": (snapshot.at > 0).then_some(snapshot.at), "paused": paused_since.is_some(),
            "many_sick": snapshot.many_sick, "over_budget": fallen, "trouble": trouble, "watched": scored, "skipped": skipped, "steps": rows,
        });
        Ok((json, lines.join("\n")))
    }
}
