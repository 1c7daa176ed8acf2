//! The record of an act on nodes, or on a job because of its nodes. It is written before scull acts.

use scull_cluster::{JobId, Outcome, Record, Timestamp, span};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::sensors::Outlier;

/// What is done, with all that is needed to undo it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "act", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum NodeAction {
    /// A reservation that only short jobs get past.
    Quarantine { short_jobs_s: i64 },
    /// A reservation that no job gets past.
    LeaveOut,
    /// Slurm takes the nodes of lowest weight first.
    Weigh { from: u32, to: u32 },
    /// The nodes are added to those that a waiting job excludes.
    Steer { own_exclusions: String },
    /// A waiting job's begin time is put off, a few minutes at a time.
    #[serde(rename = "hold")]
    Delay,
    /// The owner of a running job is told, or with no job the admin.
    Tell,
}

/// The job that an act is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Concerned {
    pub id: JobId,
    pub user: String,
    pub name: String,
}

/// One act.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, SmartDefault)]
#[allow(missing_docs)]
pub struct Act {
    pub at: Timestamp,
    #[serde(flatten)]
    #[default(NodeAction::Tell)]
    pub action: NodeAction,
    /// Names what calls for it. The act lasts for as long as that does.
    pub cause: String,
    pub nodes: Vec<String>,
    /// Those that it named for a while, and names no more.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_nodes: Vec<String>,
    /// The one of its nodes that failed, which is withheld alone where the cap leaves no more room.
    pub failed_node: Option<String>,
    pub job: Option<Concerned>,
    /// The name of its reservation, if it makes one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reservation: String,
    /// When Slurm ends it by itself, even if the agent is down.
    pub until: Option<Timestamp>,
    /// Since when its job could have started but for the wait for nodes.
    pub delaying_since: Option<Timestamp>,
    /// The evidence in plain words.
    pub reason: String,
    /// The readings behind it.
    pub readings: Vec<Outlier>,
    #[default(Outcome::Acting)]
    pub stage: Outcome,
    /// Which brake, who overruled it, or what Slurm said.
    pub note: Option<String>,
    /// When scull saw that someone had undone it.
    pub overruled_at: Option<Timestamp>,
    /// When its cause passed, and why.
    pub ended: Option<(Timestamp, String)>,
}

impl Record for Act {
    const KIND: &str = "node";
}

impl Act {
    /// One that is called for, and not yet recorded.
    pub fn new(
        at: Timestamp,
        action: NodeAction,
        cause: String,
        nodes: Vec<String>,
        reason: String,
    ) -> Act {
        Act { at, action, cause, nodes, reason, ..Act::default() }
    }

    /// Makes it name other nodes, and keeps those that it lets go of on record.
    pub fn move_to(&mut self, nodes: Vec<String>) {
        self.former_nodes.append(&mut self.nodes);
        self.former_nodes.retain(|node| !nodes.contains(node));
        self.nodes = nodes;
    }

    /// Whether it takes nodes out of ordinary use, and so counts against the caps.
    pub fn withholds(&self) -> bool {
        matches!(self.action, NodeAction::Quarantine { .. } | NodeAction::LeaveOut)
    }

    /// Whether it may be standing in Slurm.
    pub fn is_live(&self) -> bool {
        self.stage.is_live()
    }

    /// Whether it was done, or would have been but for shadow mode.
    pub fn took_effect(&self) -> bool {
        self.stage.counts(false)
    }

    /// How far it got, in words.
    pub fn state(&self) -> String {
        state_in_words(self.stage, self.note.as_deref())
    }

    /// What it is, as in "scull would …".
    pub fn words(&self) -> String {
        let nodes = scull_cluster::hostlist::fold(&self.nodes);
        let job = self.job.as_ref().map_or("", |job| &job.id);
        let lasting = span(self.until.map_or(0, |until| until - self.at) as f64);
        match &self.action {
            NodeAction::Quarantine { short_jobs_s } => {
                let but = format!(", but for jobs of up to {}", span(*short_jobs_s as f64));
                format!(
                    "quarantine {nodes} for {lasting}{}",
                    if *short_jobs_s == 0 { "" } else { &but }
                )
            }
            NodeAction::LeaveOut => format!("leave {nodes} out of use"),
            NodeAction::Weigh { from, to } => {
                let when = if to < from { "first" } else { "last" };
                format!("have {nodes} taken {when}, with weight {to} for {from}")
            }
            NodeAction::Steer { .. } => format!("keep job {job} off {nodes}"),
            NodeAction::Delay => format!("hold job {job}"),
            NodeAction::Tell if job.is_empty() => format!("tell the admin about {nodes}"),
            NodeAction::Tell => format!("tell the owner of job {job} about {nodes}"),
        }
    }
}

/// How far an act got, in words.
pub fn state_in_words(stage: Outcome, note: Option<&str>) -> String {
    let stage = match stage {
        Outcome::Acting => "begun",
        Outcome::InForce | Outcome::Done => "done",
        Outcome::Shadow => "not done, in shadow mode",
        Outcome::HeldBack => "held back",
        Outcome::Overruled => "overruled",
        Outcome::Lapsed => "lifted",
        _ => "failed",
    };
    note.map_or(stage.to_owned(), |note| format!("{stage}: {note}"))
}
