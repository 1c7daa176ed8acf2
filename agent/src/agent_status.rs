//! What the agent leaves in the store for others to see.

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::{Timestamp, printable};
use scull_engine::{Cap, Watched};
use scull_progress::Facilities;
use scull_store::Store;
use scull_telemetry::Reports;
use serde::{Deserialize, Serialize};

use crate::context::now;

/// The name under which the store says whether many nodes look sick at once.
pub const MANY_NODES_SICK: &str = "many_nodes_sick";
/// The name under which it has the hours that the probes could and could not judge.
pub const COVERAGE: &str = "probe_coverage";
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
    /// Why the latest reload was refused.
    pub reload_refused: Option<String>,
    /// Why nothing may stop a job, in enforce mode.
    pub cannot_stop: Option<String>,
    pub caps_reached: Vec<Cap>,
    pub watched: Vec<Watched>,
}

/// The nodes whose probes reported at the latest tick, with those that see the same together.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct ProbedNodes(pub Vec<AlikeNodes>);

#[derive(PartialEq, Serialize, Deserialize)]
pub struct AlikeNodes {
    pub nodes: Vec<String>,
    pub sees: Facilities,
}

impl ProbedNodes {
    pub fn of(reports: &Reports) -> ProbedNodes {
        let by_sight =
            reports.iter().map(|(node, it)| (&it.facilities, node.clone())).into_group_map();
        let alike = |(sees, nodes): (&Facilities, Vec<_>)| AlikeNodes {
            nodes: nodes.into_iter().sorted().collect(),
            sees: sees.clone(),
        };
        ProbedNodes(by_sight.into_iter().sorted_by_key(|it| it.0).map(alike).collect())
    }

    pub fn save(&self, store: &Store) -> Result<()> {
        store.set_json_fact("probed_nodes", self)
    }

    pub fn load(store: &Store) -> Result<ProbedNodes> {
        Ok(store.json_fact("probed_nodes")?.unwrap_or_default())
    }
}

impl Snapshot {
    pub fn save(&self, store: &Store) -> Result<()> {
        store.set_json_fact("snapshot", self)
    }

    pub fn load(store: &Store) -> Result<Snapshot> {
        Ok(store.json_fact("snapshot")?.unwrap_or_default())
    }

    /// `None` if the agent seems to be down.
    pub fn load_fresh(store: &Store) -> Result<Option<Snapshot>> {
        Ok(Some(Snapshot::load(store)?).filter(Snapshot::is_fresh))
    }

    /// The same without reading its rows, which may be many.
    pub fn is_agent_up(store: &Store) -> Result<bool> {
        #[derive(Deserialize)]
        struct Times {
            at: Timestamp,
            tick_s: i64,
        }
        let times = store.json_fact("snapshot")?;
        Ok(times.is_some_and(|Times { at, tick_s }| {
            Snapshot { at, tick_s, ..Snapshot::default() }.is_fresh()
        }))
    }

    /// What keeps the agent from acting as its admin expects.
    pub fn warnings(&self) -> Vec<String> {
        let refused = self.reload_refused.iter().map(|why| {
            format!("The last reload was refused, and the old config and models stay: {why}")
        });
        let unarmed = self
            .cannot_stop
            .iter()
            .map(|why| format!("It is in enforce mode, but can stop no job: {why}."));
        let caps = self
            .caps_reached
            .iter()
            .map(|cap| format!("{} has held stops back within the hour.", cap.key()));
        refused.chain(unarmed).chain(caps).map(|line| printable(&line.replace('\n', " "))).collect()
    }

    pub fn is_fresh(&self) -> bool {
        now() - self.at <= SILENT_TICKS * self.tick_s + 30
    }
}
