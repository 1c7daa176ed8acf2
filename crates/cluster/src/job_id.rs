//! How a job is named.

use std::{borrow::Borrow, fmt, ops::Deref};

use serde::{Deserialize, Serialize};

use crate::{Text, Timestamp};

/// A job as sacct prints it: `7`, `7_2` for an array task, `8+1` for a heterogeneous component.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(Text);

/// The number that Slurm gives each job, task and component, as in `SLURM_JOB_ID`. The last task
/// of an array has the array's own, so nothing is cancelled or kept by it.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct RawJobId(pub u32);

/// One run of one job.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Run {
    /// The job.
    pub id: JobId,
    /// Tells the runs of a requeued job apart.
    pub start: Timestamp,
}

impl JobId {
    /// What the tasks of an array, or the components of a heterogeneous job, share.
    pub fn submission(&self) -> &str {
        self.split(['_', '+']).next().unwrap_or(self)
    }

    /// What a cancel ends: all the components of a heterogeneous job, but one task of an array.
    pub fn whole(&self) -> &str {
        self.split_once('+').map_or(self, |(leader, _)| leader)
    }

    /// For a component, the job whose script and output it shares.
    pub fn leader(&self) -> Option<RawJobId> {
        self.split_once('+')?.0.parse().ok().map(RawJobId)
    }

    /// The array that it is a task of.
    pub fn array(&self) -> Option<&str> {
        self.split_once('_').map(|(array, _)| array)
    }

    /// Whether `id` names this job, or the array or heterogeneous job that it is part of.
    pub fn is_under(&self, id: &str) -> bool {
        [&**self, self.submission()].contains(&id)
    }
}

impl Deref for JobId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for JobId {
    fn borrow(&self) -> &str {
        self
    }
}

impl<T: Into<Text>> From<T> for JobId {
    fn from(id: T) -> JobId {
        JobId(id.into())
    }
}

impl PartialEq<&str> for JobId {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}
