//! What the site has configured, as far as the engine goes by it.

use std::time::Duration;

use scull_cluster::Accounting;
use scull_nodes::{
    Placement,
    withholding::{self, Quarantine},
};
use smart_default::SmartDefault;

use crate::{Brakes, CheckpointRule, ProgressRule, Rulebook, hold::HoldRule};

/// What the site has configured.
#[derive(Debug, Clone, SmartDefault)]
pub struct Settings {
    /// Which jobs are exempt, their levels, and what a stop is.
    pub rules: Rulebook,
    /// `None` in a replay that leaves them out.
    pub brakes: Option<Brakes>,
    /// `None` where no job is really stopped.
    pub sparing: Option<Sparing>,
    /// The time from a notice to its stop.
    pub grace: Duration,
    /// The time from one tick to the next.
    pub tick: Duration,
    /// Whether the detectors run at all.
    #[default(true)]
    pub judges_running_jobs: bool,
    /// When a job that makes no progress is warned or stopped.
    pub progress: ProgressRule,
    /// Which warnings of coming trouble are given.
    pub warnings: crate::WarningRule,
    /// When queued jobs are held.
    pub hold: HoldRule,
    /// Which endings are good.
    pub accounting: Accounting,
    /// When jobs are asked to checkpoint.
    pub checkpoint: CheckpointRule,
    /// What is done when a node is predicted to fail.
    pub predictions: PredictionRule,
    /// What is done about weak and failed nodes.
    pub nodes: NodeRules,
    /// Whether a plugin reports each job's level. One that it missed is then left alone.
    pub has_plugin: bool,
    /// Whether users' commands reach the agent.
    pub has_commands: bool,
    /// Whether nothing is really done, so that a refused submission enters the queue all the same.
    pub is_shadow: bool,
}

/// How the jobs that are left alone at random are drawn.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Sparing {
    pub share: f32,
    pub secret: [u8; 16],
}

/// What is done on a prediction that may be acted on, beside asking jobs to checkpoint.
#[derive(Debug, Clone, Copy, SmartDefault)]
pub struct PredictionRule {
    /// Whether its node is drained.
    pub drains: bool,
    /// For how long, if the node doesn't fail.
    pub drain_for: Duration,
    /// Whether its jobs are requeued once they have saved.
    pub requeues: bool,
    /// So many nodes that are predicted to fail at once make an outage.
    #[default(usize::MAX)]
    pub many_nodes: usize,
}

/// The acts on nodes that the site has turned on.
#[derive(Debug, Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct NodeRules {
    pub quarantine: Quarantine,
    pub placement: Placement,
    pub brakes: withholding::Brakes,
    pub leaves_out_outliers: bool,
    pub tells_of_outliers: bool,
}
