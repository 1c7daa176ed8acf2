//! What every act has, whether it is on a job, a node or a checkpoint: a record that is written
//! before scull acts, and the change that it makes in Slurm.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{JobId, RawJobId, Timestamp};

/// The record of an act. Its JSON has `at`, and `job.id` where it concerns a job.
pub trait Record: Serialize + DeserializeOwned {
    /// What the store files it under.
    const KIND: &'static str;
}

/// How far an act got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Recorded in shadow mode; nothing was done.
    Shadow,
    /// Drawn to be left alone, to show how such jobs end. Its owner is only warned.
    Spared,
    /// The owner has been told, and the grace period runs.
    Grace,
    /// scull has begun to act and has not yet seen the result.
    Acting,
    /// The warning was delivered, or Slurm took the act.
    Done,
    /// A stop was called off, so the job runs on.
    Withdrawn,
    /// The job or step ended by itself before the stop.
    Overtaken,
    /// The owner could not be told, so nothing was done.
    Undelivered,
    /// Slurm did not carry it out.
    Failed,
    /// A brake was on, or it didn't pay.
    HeldBack,
    /// It stands in Slurm until scull undoes it.
    InForce,
    /// An admin or the job's owner undid it, so it isn't done again for the same cause.
    Overruled,
    /// It has delayed its job for as long as it may.
    Lapsed,
}

impl Outcome {
    /// Those that a warning or a stop can have.
    pub const OF_DECISIONS: [Outcome; 9] = {
        use Outcome::*;
        [Shadow, Spared, Grace, Acting, Done, Withdrawn, Overtaken, Undelivered, Failed]
    };

    /// Whether the act was, or may have been, done.
    pub fn is_live(self) -> bool {
        matches!(self, Outcome::Acting | Outcome::Done | Outcome::InForce)
    }

    /// The same; in shadow mode, also whether it would have been.
    pub fn counts(self, enforces: bool) -> bool {
        self.is_live() || (self == Outcome::Shadow && !enforces)
    }
}

/// Who gets a signal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Recipient {
    /// The ranks of one step, by its id in each component.
    Step(Vec<String>),
    /// The batch shell alone.
    Shell,
    /// The batch shell and whatever it runs.
    Script,
}

/// Everything that scull can do to a cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Change {
    /// Writes into a job's output, or onto its terminal.
    Tell { job: RawJobId, message: String },
    /// Unhandled, most signals end those who get them.
    Signal { job: JobId, to: Recipient, signal: &'static str },
    /// Kills a step, by its id in each component, and leaves its job running.
    CancelStep(Vec<String>),
    /// Ends one job or array task, or all of a heterogeneous job.
    CancelJob(JobId),
    /// Puts a running batch job back in the queue, and if `hold` keeps it there.
    Requeue { job: JobId, hold: bool },
    /// Replaces the host list that a waiting job excludes.
    Exclude { job: JobId, nodes: String },
    /// Sets the time before which waiting jobs won't start; `None` for now. `job` may be a list, or a
    /// range of an array's tasks.
    Delay { job: JobId, until: Option<Timestamp> },
    /// Holds waiting jobs so that their owner can release them. `job` may be a range of tasks.
    Hold(JobId),
    /// Undoes that.
    Release(JobId),
    /// Replaces what a waiting job depends on.
    Depend { job: JobId, conditions: String },
    /// Adds to a job's AdminComment, unless that would harm what it holds.
    Annotate { job: JobId, note: String },
    /// Keeps new jobs off a node. This replaces any reason that it has.
    Drain(String),
    /// Unlike RESUME, this leaves a node that is down as it is.
    Undrain(String),
    /// Slurm forgets it at the next `scontrol reconfigure`.
    Weigh { node: String, weight: u32 },
    /// Keeps new jobs off nodes, but for those with a limit of up to `short_jobs_s`.
    Reserve { name: String, nodes: Vec<String>, short_jobs_s: i64, period: [Timestamp; 2] },
    /// Changes which nodes a reservation holds.
    ReserveOthers { name: String, nodes: Vec<String> },
    /// Changes when a reservation ends.
    ReserveUntil { name: String, end: Timestamp },
    /// Ends a reservation now.
    Unreserve(String),
}

impl Change {
    /// A signal for a job's batch shell alone.
    pub fn to_shell(job: &JobId, signal: &'static str) -> Change {
        Change::Signal { job: job.clone(), to: Recipient::Shell, signal }
    }
}

/// Something that the admin should hear of.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Alert {
    /// What happened, with no final full stop.
    pub headline: String,
    /// What to do about it. `None` for good news, which only goes to the log.
    pub advice: Option<String>,
}
