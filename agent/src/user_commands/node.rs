//! What the agent makes of one node: `scull explain NODE` and `scull nodes check`.

use anyhow::Result;
use scull_cluster::{Timestamp, printable};
use scull_nodes::{Act, Grade, Health};
use scull_report::{date_and_time, nodes::acts::Explained};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::session::{Output, Session};
use crate::{
    agent_status::{MANY_NODES_SICK, Snapshot},
    context::now,
};

/// The latest of many, and what fits in one message.
const MOST_ACTS: usize = 8;
const DRAINS_SHOWN_S: i64 = 30 * 86_400;
/// The agent writes each node's health down more often than this.
const STALE_AFTER_S: i64 = 2 * 3600;

/// The answer to NHC.
#[derive(Serialize, Deserialize)]
pub struct Checked {
    pub passes: bool,
    pub standing: Option<Grade>,
    pub why: String,
}

impl Session<'_> {
    pub(super) fn explain_node(&self, health: &Health, at: Timestamp) -> Result<Output> {
        let acts = self.visible(self.store.acts_on_node(&health.node)?);
        let mut text = format!(
            "{} was ranked {} at {}.\n",
            health.node,
            health.standing.name(),
            date_and_time(at)
        );
        text.extend(health.reasons.iter().map(|reason| format!("  {}\n", printable(reason))));
        text.extend(acts.iter().map(|act| format!("\n{}", act.text())));
        let mut drains = self.store.drains_standing_since(now() - DRAINS_SHOWN_S)?;
        drains.retain(|drain| drain.node.as_ref() == Some(&health.node));
        drains.drain(..drains.len().saturating_sub(MOST_ACTS));
        text.extend(
            drains.iter().map(|it| format!("\n{}", scull_report::checkpoints::explain(it))),
        );
        Ok((
            json!({ "health": health, "ranked_at": at, "node_acts": acts, "drains": drains }),
            text,
        ))
    }

    /// The latest of these acts that concern nobody else's job.
    pub(super) fn visible(&self, mut acts: Vec<Act>) -> Vec<Explained> {
        acts.retain(|act| act.job.as_ref().is_none_or(|job| self.caller.may_see(&job.user)));
        acts[acts.len().saturating_sub(MOST_ACTS)..].iter().map(Explained::of).collect()
    }

    pub(super) fn check_node(&self, node: &str) -> Result<Output> {
        let agent = Snapshot::load(self.store)?;
        let is_fresh = |(_, at): &(_, Timestamp)| agent.is_fresh() && now() - at <= STALE_AFTER_S;
        let checked = match self.store.health(node)?.filter(is_fresh) {
            None => {
                let why = format!("not judged: the agent has no fresh ranking of {node}");
                Checked { passes: true, standing: None, why }
            }
            Some((health, _)) => {
                let is_outlier = health.outlier_until().is_some_and(|until| until > now());
                let excuse = if !is_outlier {
                    None
                } else if !agent.enforces {
                    Some("it passes, since the agent is in shadow mode")
                } else if self.store.paused_since()?.is_some() {
                    Some("it passes, since scull is paused")
                } else {
                    let many_are_sick = self.store.json_fact(MANY_NODES_SICK)? == Some(true);
                    many_are_sick
                        .then_some("it passes, since many nodes have unusual readings at once")
                };
                let words = [format!("{node} is ranked {}", health.standing.name())].into_iter();
                let words = words.chain(health.reasons).chain(excuse.map(str::to_owned));
                Checked {
                    passes: !is_outlier || excuse.is_some(),
                    standing: Some(health.standing),
                    why: words.collect::<Vec<_>>().join("; "),
                }
            }
        };
        Ok((serde_json::to_value(&checked)?, checked.why))
    }
}
