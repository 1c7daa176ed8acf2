//! What the engine asks for, and how it hears back.

use scull_checkpoint::Intervention;
use scull_cluster::{Alert, Allocation, Change, JobId, Outcome, Record, Run, State, Timestamp};
use scull_nodes::Act;
use serde::{Deserialize, Serialize};

use crate::{Decision, Dependent, DependentsHold, StopOrder, hold::Hold, notice::Notice};

/// Names a record. They sort by age.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EntryId {
    /// One that the engine was given, by its number in the store.
    Stored(i64),
    /// One that this engine began. The number means nothing to another engine.
    New(u64),
}

/// The record of an act, of any kind.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, clippy::large_enum_variant)]
pub enum Entry {
    Decision(Decision),
    Dependents(DependentsHold),
    Hold(Hold),
    Intervention(Intervention),
    Node(Act),
    Remark(Remark),
}

/// The record that an owner was told of a mistake in their job's options, or of trouble to come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Remark {
    pub at: Timestamp,
    pub job: Run,
    pub user: String,
    pub message: String,
    #[serde(default)]
    pub trouble: Option<scull_usage::Trouble>,
    /// Whether it was only recorded.
    #[serde(default)]
    pub in_shadow: bool,
}

impl Record for Remark {
    const KIND: &str = "remark";
}

/// What a message to an owner is about, where that is no decision.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Subject {
    #[default]
    Dependents,
    Hold,
    Nodes,
    Trouble,
}

/// A message to an owner, by mail and in a job's output.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct Message {
    pub subject: Subject,
    pub jobs: String,
    pub user: String,
    pub name: String,
    pub reason: String,
    pub text: String,
    /// What becomes of the jobs, for the mail's subject.
    pub action: &'static str,
    /// How to write it into the output of a running job.
    pub output: Option<Change>,
    /// Whether that is another job's output, and so used only if no mail goes out.
    pub prefers_mail: bool,
}

/// Something to do. Of the effects of one call, every record must be on disk before any other is
/// carried out; if that fails, the engine is to be built afresh from what is on disk.
#[derive(Debug, Clone)]
pub enum Effect {
    /// Write an act down, in place of any earlier record of it.
    Record(EntryId, Entry),
    /// Tell the owner of a running job of a decision, in its output and by email, and reply `Delivered`.
    Notify(EntryId, Notice),
    /// Give the plugin that waits its verdict, and reply `Delivered`.
    Answer(EntryId, Notice),
    /// Tell an owner of a decision by email alone.
    Email(EntryId, Notice),
    /// Tell an owner of anything else, and reply `Delivered`.
    Tell(EntryId, Message),
    /// Tell the admin, and reply `Delivered`: true if a mail or the webhook took it.
    TellAdmin(EntryId, Alert),
    /// Fetch the job as it stands now, and reply `Found`.
    LookAgain(EntryId, JobId),
    /// List the waiting jobs that are held or depend on another, and reply `Dependents`.
    ListDependents(EntryId),
    /// Find out how a run ended, and reply `Ending`.
    AskEnding(EntryId, Run),
    /// End a run or a step, see that it is gone, and reply `Ended` or `RequeuedWithout`.
    Stop(EntryId, StopOrder),
    /// Make these changes in order, up to the first that fails, and reply `Applied`.
    Apply(EntryId, Vec<Change>),
    /// Make a change whose failure alters nothing.
    Try(EntryId, Change),
    /// Tell the admin.
    Alert(Alert),
    /// Write a line in the agent's log.
    Log(String),
}

impl Effect {
    /// The record that it belongs to.
    pub fn entry(&self) -> Option<EntryId> {
        use Effect::*;
        match *self {
            Record(id, _)
            | Notify(id, _)
            | Answer(id, _)
            | Email(id, _)
            | Tell(id, _)
            | TellAdmin(id, _)
            | LookAgain(id, _)
            | ListDependents(id)
            | AskEnding(id, _)
            | Stop(id, _)
            | Apply(id, _)
            | Try(id, _) => Some(id),
            Alert(_) | Log(_) => None,
        }
    }
}

/// How an effect went.
#[derive(Debug, Clone)]
pub enum Reply {
    /// Whether it got through.
    Delivered(bool),
    /// Slurm's complaint, if it had one.
    Applied(Result<(), String>),
    /// `None` if the job is gone.
    Found(Option<Allocation>),
    /// Every waiting job that is held, or depends on another.
    Dependents(std::sync::Arc<[Dependent]>),
    /// `None` if the accounts don't say yet.
    Ending(Option<State>),
    /// Slurm didn't say.
    NoAnswer,
    /// `Done` if it is gone now, `Overtaken` if it had ended by itself, and else `Failed`.
    Ended(Outcome),
    /// It is back in the queue, and will keep off this node.
    RequeuedWithout(String),
}

impl Reply {
    /// What went wrong with a change, a message or a stop, if anything did.
    pub(super) fn failure(self) -> Option<String> {
        match self {
            Reply::Applied(result) => result.err(),
            Reply::Delivered(false) => Some("neither its output nor an email took it".into()),
            Reply::Ended(Outcome::Overtaken) => Some("it had ended by itself".into()),
            Reply::Ended(Outcome::Failed) | Reply::NoAnswer => {
                Some("Slurm did not carry it out".into())
            }
            _ => None,
        }
    }
}
