//! When a job's next planned checkpoint is due.

use std::time::Duration;

use anyhow::{Result, ensure};
use scull_checkpoint::{
    Costs, HALF, Intervention, Law, Method, Mode, Past, Plan, Written, measured_cost,
};
use scull_cluster::{Allocation, Timestamp, number, span};
use scull_logs::replay::Replay;
use serde::Deserialize;
use smart_default::SmartDefault;

use crate::{CheckpointRequest, Choices};

/// No interval is planned as if every failure would be foreseen.
const MOST_RECALL: f64 = 0.9;
/// How far back a requeued job's checkpoints say what the next will take.
const EARLIER_RUNS_S: i64 = 7 * 86_400;
const LONGEST_SPAN: Duration = Duration::from_secs(3650 * 86_400);

/// The config's `[checkpoint]`. docs/guide/checkpoints.md describes each key.
#[derive(Debug, Clone, Copy, SmartDefault, Deserialize)]
#[allow(missing_docs)]
#[serde(default, deny_unknown_fields)]
pub struct CheckpointRule {
    pub enabled: bool,
    pub mode: Mode,
    pub lazy: bool,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(60))]
    pub cost: Duration,
    #[serde(with = "humantime_serde")]
    pub restart: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub mtbf: Option<Duration>,
    pub shape: Option<f64>,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(600))]
    pub shortest_interval: Duration,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(60))]
    pub warm_up: Duration,
}

impl CheckpointRule {
    /// Fails if a time or a shape makes no sense.
    pub fn validate(&self) -> Result<()> {
        for (key, span, least_s) in [
            ("cost", Some(self.cost), 1),
            ("restart", self.restart, 0),
            ("mtbf", self.mtbf, 1),
            ("shortest_interval", Some(self.shortest_interval), 1),
            ("warm_up", Some(self.warm_up), 0),
        ] {
            let fits = |span| (Duration::from_secs(least_s)..=LONGEST_SPAN).contains(&span);
            ensure!(span.is_none_or(fits), "checkpoint.{key} must be from {least_s}s to ten years");
        }
        ensure!(
            self.shape.is_none_or(|shape| Law::SHAPES.contains(&shape)),
            "checkpoint.shape must be from 0.1 to 10"
        );
        Ok(())
    }
}

/// What is on record of one job's checkpoints and requeues, over all of its runs, oldest first.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct Saves {
    pub acts: Vec<Intervention>,
    pub written: Vec<Written>,
}

impl Saves {
    /// How a job asked to be signalled, at the cost that its checkpoints have had.
    pub(crate) fn request<'a>(
        &self,
        job: &'a Allocation,
        choices: &Choices,
        rule: &CheckpointRule,
    ) -> Option<CheckpointRequest<'a>> {
        let (request, leader) = (CheckpointRequest::of(job, choices, rule.cost)?, job.leader());
        let is_its = |written: &&Written| {
            written.user == leader.user && written.at >= leader.start - EARLIER_RUNS_S
        };
        let written: Vec<_> = self.written.iter().filter(is_its).cloned().collect();
        Some(CheckpointRequest { cost: measured_cost(&written).unwrap_or(request.cost), ..request })
    }

    /// The acts since a time.
    pub(crate) fn acts_since(
        &self,
        time: Timestamp,
    ) -> impl Iterator<Item = &Intervention> + Clone {
        self.acts.iter().filter(move |act| act.at >= time)
    }

    /// The signals of the run that began at `start`.
    pub(crate) fn past(&self, start: Timestamp, enforces: bool) -> Past {
        let past =
            Past::of(start, self.acts_since(start).filter(|act| act.outcome.counts(enforces)));
        past.with_written(
            self.written.iter().map(|written| written.at).filter(|&at| at >= start).max(),
        )
    }
}

/// What every job's plan is made from.
pub struct Premises {
    /// How the whole cluster fails.
    pub law: Law,
    /// How many nodes it has.
    pub cluster_nodes: usize,
    /// How well failures are predicted, if predictions are acted on.
    pub replay: Option<Replay>,
}

impl Premises {
    /// When a job's next planned signal is due, and why then.
    pub(crate) fn next(
        &self,
        rule: &CheckpointRule,
        request: &CheckpointRequest<'_>,
        past: &Past,
    ) -> (Timestamp, String) {
        let cost_s = request.cost_s() as f64;
        let nodes = request.allocation.resources().nodes.max(1);
        let share = f64::from(nodes) / self.cluster_nodes.max(1) as f64;
        let replay = self.replay.as_ref().filter(|_| rule.mode == Mode::Recall);
        let recall = replay.map_or(0.0, |replay| replay.recall_with_lead(request.cost_s()));
        let law = Law { shape: rule.shape.unwrap_or(self.law.shape), ..self.law };
        let law = law.for_share(share).less_predicted(recall.min(MOST_RECALL));
        let restart_s = rule.restart.map_or(cost_s, |restart| restart.as_secs_f64());
        let plan = Plan::new(law, Costs { cost_s, restart_s }, HALF);
        let method = if rule.lazy { Method::Lazy } else { Method::Optimal };
        let (at, interval_s) =
            past.next(&plan, method, rule.mode, rule.shortest_interval.as_secs() as i64);
        let reason = format!(
            "its interval of {} is up, for a checkpoint of {} and {} failure every {} (shape {})",
            span(interval_s as f64),
            span(cost_s),
            if recall > 0.0 { "an unforeseen" } else { "a" },
            span(law.mtbf_s),
            number(law.shape)
        );
        (at.max(request.since() + rule.warm_up.as_secs() as i64), reason)
    }
}
