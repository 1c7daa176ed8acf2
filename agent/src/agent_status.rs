//! What the agent leaves in the store for others to see.

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::{ActiveJob, JobId, Level, RawJobId, Timestamp, printable, span};
use scull_engine::{Cap, notice};
use scull_progress::{Facilities, State};
use scull_series::Judgement;
use scull_store::Store;
use scull_telemetry::Reports;
use serde::{Deserialize, Serialize};

use crate::context::now;

/// The name under which the store says whether many nodes look sick at once.
pub const MANY_NODES_SICK: &str = "many_nodes_sick";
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

/// One step, or one job that has none.
#[derive(Serialize, Deserialize)]
pub struct Watched {
    pub job: JobId,
    #[serde(default)]
    pub raw_id: RawJobId,
    pub step: Option<u32>,
    pub user: String,
    /// A rule's is 0 or 1.
    pub p_failed: Option<f32>,
    /// For a rule, how long the step has been idle.
    pub lasted_s: Option<i64>,
    /// Its job's, where that has a probe.
    pub progress: Option<State>,
    /// What its job's GPUs waste, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<String>,
    /// `None` for a job that is kept, exempt or at level `off`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level: Option<Level>,
    pub skipped: Option<String>,
    pub has_notice: bool,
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

impl Watched {
    pub fn of(job: &ActiveJob, step: Option<u32>) -> Watched {
        Watched {
            job: job.id.clone(),
            raw_id: job.raw_id,
            lasted_s: None,
            step,
            user: job.user.clone(),
            p_failed: None,
            progress: None,
            gpus: None,
            level: None,
            skipped: None,
            has_notice: false,
        }
    }

    pub fn score(&mut self, judgement: Judgement, tick_s: i64) {
        self.p_failed = judgement.probabilities().map(|it| it.failed);
        self.lasted_s = judgement.lasted_ticks().map(|ticks| i64::from(ticks) * tick_s);
    }

    /// A model that reads power has nothing to add to that.
    pub fn is_hung(&self) -> bool {
        matches!(self.progress, Some(State::Stuck | State::Blocked))
    }

    /// Whether its finding gives a model's chance.
    pub fn shows_chance(&self) -> bool {
        self.p_failed.is_some() && self.lasted_s.is_none() && !self.is_hung()
    }

    /// What the probes see, and a model's chance of failure or what a rule has seen.
    pub fn finding(&self) -> Option<String> {
        let chance = self.p_failed.map(|p| format!("{} chance of failing", notice::chance(p)));
        let by_series = chance.map(|chance| match self.lasted_s {
            Some(0) => "not idle".to_owned(),
            lasted => lasted.map_or(chance, |it| format!("idle for {}", span(it as f64))),
        });
        let all = self
            .progress
            .map(|it| it.name().to_owned())
            .into_iter()
            .chain(by_series.filter(|_| !self.is_hung()))
            .chain(self.gpus.clone());
        all.reduce(|first, second| format!("{first}; {second}"))
    }

    pub fn state(&self) -> String {
        match (&self.skipped, self.has_notice) {
            (Some(why), _) => format!("skipped: {why}"),
            (None, true) => "has notice of a stop".to_owned(),
            (None, false) => "watched".to_owned(),
        }
    }
}
