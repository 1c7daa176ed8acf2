//! `scull status`: what the agent watches, and what it skips and why.

use std::collections::BTreeMap;

use anyhow::Result;
use scull_cluster::{count, printable};
use scull_engine::{OverBudget, Watched};
use scull_progress::{Coverage, UnknownShare};
use scull_report::{date_and_time, table};
use scull_store::Store;
use serde_json::json;

use super::session::{Output, Session};
use crate::{
    agent_status::{COVERAGE, Snapshot},
    context::now,
};

const MOST_ROWS_SENT: usize = 150;
const MOST_HOLDS_SHOWN: usize = 20;
const GUESS: &str =
    "A score or a chance is a model's guess from power or CPU use alone. It may be far off.";

impl Session<'_> {
    pub(super) fn status(&self) -> Result<Output> {
        let mut snapshot = Snapshot::load(self.store)?;
        let (paused_since, over_budget, is_running) =
            (self.store.paused_since()?, self.store.over_budget()?, snapshot.is_fresh());
        let trouble = snapshot.trouble.take().filter(|_| self.caller.is_admin);
        if !self.caller.is_admin || !is_running {
            // These quote the config, and say nothing of an agent that is down.
            (snapshot.reload_refused, snapshot.cannot_stop) = (None, None);
        }
        let mut rows = std::mem::take(&mut snapshot.watched);
        rows.retain(|row| is_running && self.caller.may_see(&row.user));
        let gravity = |it: &Watched| if it.is_hung() { 2.0 } else { it.p_failed.unwrap_or(-1.0) };
        rows.sort_by(|a, b| gravity(b).total_cmp(&gravity(a)));
        let (all, mut skipped) = (rows.len(), BTreeMap::<_, u64>::new());
        rows.iter()
            .flat_map(|row| row.skipped.clone())
            .for_each(|why| *skipped.entry(why).or_default() += 1);
        let scored = all as u64 - skipped.values().sum::<u64>();
        rows.truncate(if self.caller.is_remote { MOST_ROWS_SENT } else { all });

        let mode = if snapshot.enforces { "enforce" } else { "shadow" };
        let mut lines = vec![match snapshot.at {
            0 => "No agent has run here yet.".to_owned(),
            at if is_running => {
                let does =
                    if snapshot.enforces { "" } else { ": it only records, and touches no job" };
                format!(
                    "The agent is in {mode} mode{does}. It last looked at {}.",
                    date_and_time(at)
                )
            }
            at => {
                format!("The agent seems to be down: it last looked at {}.", date_and_time(at))
            }
        }];
        lines.extend(
            paused_since
                .map(|time| format!("Paused since {}: it stops nothing.", date_and_time(time))),
        );
        lines.extend(snapshot.many_sick.then(|| {
            "Many jobs look hung at once, as in an outage, so it stops nothing.".to_owned()
        }));
        let is_full = Store::is_disk_full(self.store.state_dir());
        lines.extend(is_full.then(|| "Its disk is full, so it stops nothing.".to_owned()));
        lines.extend(snapshot.warnings());
        lines.extend(over_budget.iter().map(OverBudget::words));
        lines.extend(
            trouble
                .iter()
                .map(|trouble| format!("Its last look at the jobs failed: {}", printable(trouble))),
        );
        lines.push(format!(
            "{} watched, {} skipped.",
            count(scored, "step"),
            count(all as u64 - scored, "")
        ));
        let coverage: Option<Coverage> = self.store.json_fact(COVERAGE)?;
        let unknown =
            coverage.filter(|_| self.caller.is_admin).and_then(|all| all.unknown_share(now()));
        lines.extend(unknown.as_ref().map(unknown_in_words));
        if !rows.is_empty() {
            let cells = |row: &Watched| {
                let job =
                    row.step.map_or(row.job.to_string(), |step| format!("{}.{step}", row.job));
                [job, row.user.clone(), row.finding().unwrap_or_default(), row.state()]
            };
            lines.push(format!(
                "\n{}",
                table(["Step", "User", "Finding", "State"], rows.iter().map(cells))
            ));
        }
        lines.extend(rows.iter().any(Watched::shows_score).then(|| GUESS.to_owned()));
        lines.extend((rows.len() < all).then(|| format!("And {} more.", all - rows.len())));
        let holds = self
            .holds_in_force()?
            .into_iter()
            .map(|it| it.1)
            .take(MOST_HOLDS_SHOWN)
            .collect::<Vec<_>>();
        lines.extend(holds.iter().map(|it| {
            format!(
                "Held for {}: {}, because {}.",
                it.user,
                it.named(),
                it.reason().replacen("your", "their", 1)
            )
        }));
        lines.extend(holds.first().map(|_| "`scull release JOB` ends a hold.".to_owned()));
        let holds: Vec<_> = holds
            .iter()
            .map(|it| json!({ "user": it.user, "jobs": it.ids(), "reason": it.reason() }))
            .collect();
        let json = json!({
            "holds": holds, "unknown": unknown,
            "running": is_running, "mode": mode, "last_tick": (snapshot.at > 0).then_some(snapshot.at), "paused": paused_since.is_some(),
            "many_sick": snapshot.many_sick, "over_budget": over_budget, "trouble": trouble, "watched": scored, "skipped": skipped, "steps": rows,
            "reload_refused": snapshot.reload_refused, "cannot_stop": snapshot.cannot_stop, "caps_reached": snapshot.caps_reached,
        });
        Ok((json, lines.join("\n")))
    }
}

fn unknown_in_words(unknown: &UnknownShare) -> String {
    let hours = "of the CPU-hours that jobs ran in the last 24 hours";
    let Some(reason) = &unknown.commonest_reason else {
        return format!("The probes could judge all {hours}.");
    };
    let percent = 100.0 * unknown.share;
    let share = if percent < 0.1 { "under 0.1%".into() } else { format!("{percent:.1}%") };
    format!(
        "The state was unknown for {share} {hours}. The commonest reason: {}.",
        printable(reason)
    )
}
