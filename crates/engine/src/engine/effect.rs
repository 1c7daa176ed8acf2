//! What the engine asks for, and how it hears back.

use scull_cluster::{ActiveJob, Alert, Allocation, Change, JobId, Outcome};

use crate::{Decision, StopOrder, notice::Notice};

/// Names a decision for as long as one engine lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId(pub(super) u64);

/// Something to do. Of the effects of one call, every record must be on disk before any other is
/// carried out; if that fails, the engine is to be built afresh from what is on disk.
#[derive(Debug, Clone)]
pub enum Effect {
    /// Write a decision down, in place of any earlier record of it.
    Record(EntryId, Decision),
    /// Tell the owner of a running job, in its output and by email, and reply `Delivered`.
    Notify(EntryId, Notice),
    /// Give the plugin that waits its verdict, and reply `Delivered`.
    Answer(EntryId, Notice),
    /// Tell an owner by email alone.
    Email(EntryId, Notice),
    /// Fetch the job as it stands now, and reply `Found`.
    LookAgain(EntryId, JobId),
    /// Find out how this step of a job ended, and reply `Succeeded`.
    AskEnding(EntryId, ActiveJob, u32),
    /// End it, see that it is gone, and reply `Ended` or `RequeuedWithout`.
    Stop(EntryId, StopOrder),
    /// Send a job the signals that it asked for, and reply `Delivered`: false only if none was.
    Signal(EntryId, JobId, Vec<Change>),
    /// Let a paused script go on, and reply `Delivered`.
    Resume(EntryId, Change),
    /// Make a change whose failure alters nothing.
    Apply(EntryId, Change),
    /// Tell the admin.
    Alert(Alert),
}

impl Effect {
    /// The decision that it belongs to.
    pub fn entry(&self) -> Option<EntryId> {
        use Effect::*;
        match *self {
            Record(id, _)
            | Notify(id, _)
            | Answer(id, _)
            | Email(id, _)
            | LookAgain(id, _)
            | AskEnding(id, ..)
            | Stop(id, _)
            | Signal(id, ..)
            | Resume(id, _)
            | Apply(id, _) => Some(id),
            Alert(_) => None,
        }
    }
}

/// How an effect went.
#[derive(Debug, Clone)]
pub enum Reply {
    /// Whether it got through.
    Delivered(bool),
    /// `None` if the job is gone.
    Found(Option<Allocation>),
    /// Whether the step completed; `None` if the accounts don't say.
    Succeeded(Option<bool>),
    /// Slurm didn't say.
    NoAnswer,
    /// `Done` if it is gone now, `Overtaken` if it had ended by itself, and else `Failed`.
    Ended(Outcome),
    /// It is back in the queue, and will keep off this node.
    RequeuedWithout(String),
}
