//! The record of a checkpoint signal, a requeue or a drain. It is written before scull acts.

use scull_cluster::{Allocation, Outcome, Record, Resources, Run, Timestamp};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// What is done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A signal at a planned time.
    Planned,
    /// A signal on a prediction.
    Proactive,
    /// A requeue after that.
    Requeue,
    /// A drain of the node that may fail.
    Drain,
}

/// The job that is acted on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct CheckpointedJob {
    #[serde(flatten)]
    pub run: Run,
    pub user: String,
    pub resources: Resources,
    /// As the owner asked for it, such as `B:USR1`.
    pub signal: String,
    /// What its checkpoint is said to take.
    pub cost_s: i64,
}

/// One act.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, SmartDefault)]
#[allow(missing_docs)]
pub struct Intervention {
    pub at: Timestamp,
    #[default(Kind::Planned)]
    pub kind: Kind,
    /// `None` for a drain.
    pub job: Option<CheckpointedJob>,
    /// The node that may fail.
    pub node: Option<String>,
    /// The figures behind it, in words.
    pub reason: String,
    /// The templates that the node wrote.
    pub evidence: Vec<String>,
    #[default(Outcome::Acting)]
    pub outcome: Outcome,
    /// What held it back, what Slurm said, or how a drain ended.
    pub note: Option<String>,
    /// When a drain ceased to be scull's to undo.
    pub ended: Option<Timestamp>,
}

impl CheckpointedJob {
    /// A running job that asked for this signal.
    pub fn of(allocation: &Allocation, signal: String, cost_s: i64) -> CheckpointedJob {
        let (leader, resources) = (allocation.leader(), allocation.resources());
        CheckpointedJob { run: leader.run(), user: leader.user.clone(), resources, signal, cost_s }
    }
}

impl Record for Intervention {
    const KIND: &str = "intervention";
}

impl Intervention {
    /// One that is about to be made.
    pub fn new(at: Timestamp, kind: Kind, job: Option<CheckpointedJob>, reason: String) -> Self {
        Intervention { at, kind, job, reason, ..Intervention::default() }
    }

    /// What was done and why, in one sentence.
    pub fn words(&self) -> String {
        let (job, signal) = self.job.as_ref().map_or(("", ""), |it| (&*it.run.id, &*it.signal));
        let (verb, past, object) = match self.kind {
            Kind::Planned | Kind::Proactive => {
                ("ask", "asked", format!("job {job} to checkpoint ({signal})"))
            }
            Kind::Requeue => ("requeue", "requeued", format!("job {job}")),
            Kind::Drain => ("drain", "drained", self.node.clone().unwrap_or_default()),
        };
        let did = match self.outcome {
            Outcome::Acting => format!("began to {verb}"),
            Outcome::Done => past.to_owned(),
            Outcome::Shadow => format!("would, but for shadow mode, {verb}"),
            Outcome::Failed => format!("failed to {verb}"),
            _ => format!("did not {verb}"),
        };
        let note = self.note.as_ref().map_or(String::new(), |note| format!("; {note}"));
        format!("scull {did} {object}: {}{note}", self.reason)
    }
}
