//! The housekeeping: figures for the metrics, the weekly digest, and forgetting what is old.

use std::{collections::HashSet, sync::Arc};

use anyhow::Result;
use log::info;
use scull_cluster::{Timestamp, count};
use scull_nodes::Grade;
use scull_store::Store;

use super::{agent::Agent, error_log::ErrorLog, metrics::METRICS, schedule::Schedule};
use crate::{context::now, filter::Filter, model_registry, report_builder::gather, weekly_summary};

const RECENT_S: i64 = 30 * 86_400;
/// When the last digest went out.
const DIGEST_FACT: &str = "last_digest";

/// A task, with the most ticks between its turns.
type Chore = (&'static str, u64, fn(&Housekeeping) -> Result<()>);
/// However long a tick is.
const LONGEST_GAP_S: u64 = 6 * 3600;
const CHORES: [Chore; 4] = [
    ("reading the state for metrics", 1, Housekeeping::publish_state),
    ("adding up hours for metrics", 15, Housekeeping::publish_totals),
    ("mailing the digest", 15, Housekeeping::mail_digest),
    ("forgetting what is old", 360, Housekeeping::forget),
];

pub struct Housekeeping {
    pub agent: Arc<Agent>,
    pub store: Store,
    pub schedule: Schedule,
}

impl Housekeeping {
    pub fn run(self) {
        let mut error_logs = CHORES.map(|(name, ..)| ErrorLog::new(name));
        let most_ticks = LONGEST_GAP_S / self.agent.config().tick.as_secs();
        for tick in 0.. {
            for ((_, every, chore), error_log) in CHORES.iter().zip(&mut error_logs) {
                if tick % most_ticks.min(*every) == 0 {
                    error_log.report(chore(&self));
                }
            }
            if self.schedule.wait(|| ()).is_none() {
                break;
            }
        }
    }

    fn publish_state(&self) -> Result<()> {
        let (store, set) = (&self.store, |name, value: f64| METRICS.set(name, &[], value));
        set("paused", store.paused_since()?.is_some().into());
        set("levels_over_budget", store.over_budget()?.len() as f64);
        set("models_drifting", store.drifting()?.len() as f64);
        set("history_timestamp_seconds", store.synced_until()?.unwrap_or(0) as f64);
        set("store_bytes", store.bytes()? as f64);
        set("nodes_withheld", self.withheld()? as f64);
        Ok(())
    }

    fn withheld(&self) -> Result<usize> {
        let acts = self.store.open_acts()?.into_iter().map(|(_, act)| act);
        let reserved =
            acts.filter(|act| act.withholds() && act.took_effect()).flat_map(|it| it.nodes);
        let drains =
            self.store.open_drains()?.into_iter().filter(|(_, drain)| drain.outcome.is_live());
        Ok(reserved.chain(drains.filter_map(|(_, drain)| drain.node)).collect::<HashSet<_>>().len())
    }

    fn publish_totals(&self) -> Result<()> {
        let config = self.agent.config();
        if !config.metrics.enabled {
            return Ok(());
        }
        let recent = Filter { since: Some(now() - RECENT_S), ..Filter::default() };
        let (report, _) = gather(&self.store, &recent, config.hours)?;
        for ([mode, figure], [least, most]) in report.totals() {
            METRICS.set("recent_usage", &[mode, figure, "least"], least);
            METRICS.set("recent_usage", &[mode, figure, "most"], most);
        }
        let ranking = self.store.latest_ranking()?;
        for standing in [Grade::Sound, Grade::Unknown, Grade::Weak, Grade::Outlier] {
            let nodes = ranking.iter().filter(|(health, _)| health.standing == standing).count();
            METRICS.set("nodes", &[standing.name()], nodes as f64);
        }
        Ok(())
    }

    /// Each covers the time since the one before, so an agent that was down on Monday misses nothing.
    fn mail_digest(&self) -> Result<()> {
        let (config, notifier) = (self.agent.config(), self.agent.notifier());
        let is_wanted =
            config.digest.enabled && config.mail.as_ref().is_some_and(|it| it.has_admin());
        let Some(mailer) = notifier.mailer.as_ref().filter(|_| is_wanted) else { return Ok(()) };
        let (last, now) = (self.store.json_fact::<Timestamp>(DIGEST_FACT)?, now());
        match last {
            Some(last) if (weekly_summary::week_began()?..=now).contains(&last) => return Ok(()),
            Some(last) if last <= now => {
                mailer.send(&weekly_summary::compose(&self.store, &config, last)?)?;
                info!("mailed the weekly digest");
            }
            _ => {}
        }
        self.store.set_json_fact(DIGEST_FACT, &now)
    }

    fn forget(&self) -> Result<()> {
        let (config, store) = (self.agent.config(), &self.store);
        // By the latest ending too, so that a clock that jumps ahead deletes nothing.
        let time = now().min(store.latest_end()?);
        let before = |span: std::time::Duration| time.saturating_sub_unsigned(span.as_secs());
        let may_go_on = || !self.schedule.is_stopping();
        let tell = |jobs: usize, key: &str| {
            if jobs > 0 {
                info!("forgot {} older than retention.{key}", count(jobs as u64, "job"));
            }
        };
        if let Some(history) = config.retention.history {
            tell(store.forget_before(before(history), may_go_on)?, "history");
        }
        let gathered = before(config.retention.gathered());
        tell(store.forget_gathered_before(gathered, may_go_on)?, "gathered");
        store.forget_gathered_power_before(before(config.dynamic.keep_power), may_go_on)?;
        model_registry::forget(store, config.retention.models)
    }
}
