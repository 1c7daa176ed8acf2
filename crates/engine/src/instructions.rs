//! What owners and admins have told scull.

use std::collections::{HashMap, HashSet};

use scull_cluster::{ActiveJob, JobId, Level, RawJobId, Timestamp, is_named_by_slurm};
use serde::{Deserialize, Serialize};

use crate::Moment;

/// How far the agent's clock may lag slurmctld's.
const CLOCK_SKEW_S: i64 = 60;

/// What was said with `scull level`, `keep`, `label` and `pause`, and the levels that an admin
/// has yet to restore.
#[derive(Debug, Clone, Default)]
pub struct Instructions {
    /// Each user's level for the jobs that name none.
    pub levels: HashMap<String, Level>,
    /// Each user's jobs, tasks and arrays that are to be left running.
    pub kept: HashMap<String, HashSet<String>>,
    /// The name and digest of each user's work that scull has lately been wrong about.
    pub called_wrong: HashMap<String, Vec<(String, Option<String>)>>,
    /// When an agent first ran on this store after its last restore from a backup.
    pub restored_at: Option<Timestamp>,
    /// Whether the admin has paused all acts.
    pub is_paused: bool,
    /// The levels that only notify.
    pub over_budget: Vec<OverBudget>,
}

impl Instructions {
    /// Whether this job, or the array that it is a task of, is to be left running.
    pub fn is_kept(&self, user: &str, id: &JobId) -> bool {
        self.kept
            .get(user)
            .is_some_and(|it| it.contains(id.whole()) || it.contains(id.submission()))
    }

    /// Whether a verdict on its owner's jobs of this name has been called wrong. A name that Slurm
    /// made up covers only the same script or command.
    pub fn was_called_wrong(&self, work: Work<'_>) -> bool {
        let covers = |(name, digest): &(String, Option<String>)| {
            let is_other_work =
                digest.as_deref().zip(work.digest).is_some_and(|(wrong, own)| wrong != own);
            name == work.name && !(is_other_work && is_named_by_slurm(name))
        };
        self.called_wrong.get(work.user).is_some_and(|all| all.iter().any(covers))
    }

    /// Whether the store may have missed what was said about a job that was submitted then.
    pub fn may_lack_words_on(&self, submit: Timestamp) -> bool {
        self.restored_at.is_some_and(|restored_at| submit <= restored_at)
    }

    /// Whether this level only notifies with this model.
    pub fn is_over_budget(&self, model: &str, moment: Moment, level: Level) -> bool {
        self.over_budget
            .iter()
            .any(|it| (&*it.model, it.moment, it.level) == (model, moment, level))
    }
}

/// What one user's job does.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Work<'a> {
    pub user: &'a str,
    pub name: &'a str,
    /// Of its script or command, where that is known.
    pub digest: Option<&'a str>,
}

impl Work<'_> {
    /// Whether two of one user's jobs do the same: the same script or command, under the same name.
    /// One script often serves a sweep, whose jobs differ only in their names and variables.
    pub fn is_same_as(self, other: Work<'_>) -> bool {
        let has_one_digest = self.digest.is_some() != other.digest.is_some();
        self.name == other.name
            && (self.digest == other.digest || has_one_digest && !is_named_by_slurm(self.name))
    }
}

/// A level that only notifies, for one model at one moment.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct OverBudget {
    pub model: String,
    pub moment: Moment,
    pub level: Level,
}

impl OverBudget {
    /// For the admin.
    pub fn words(&self) -> String {
        let (level, moment, model) = (self.level, self.moment.name(), &self.model);
        format!("Level {level} only notifies at {moment} with {model}: it overran its budget.")
    }
}

/// The options of running jobs and steps, as the plugin reported them. Slurm doesn't show them.
pub type Choices = HashMap<ChoiceKey, Choice>;

/// Who spoke, and of what.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ChoiceKey {
    /// The job, task or component.
    pub job: RawJobId,
    /// `None` for the job itself.
    pub step: Option<u32>,
    /// From the munge credential. A choice counts only if this is the job's owner.
    pub uid: u32,
}

/// What the plugin reported.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Choice {
    /// When the report came.
    pub at: Timestamp,
    /// As the owner wrote it, since a newer plugin may know more levels. `None` if they chose none.
    pub level: Option<String>,
    /// Whether a stop should end the step alone.
    pub step_only: bool,
    /// Whether a stop should restart the job, if it is stuck.
    pub requeue: bool,
    /// `--scull-checkpoint`, as the owner wrote it.
    pub checkpoint: Option<String>,
    /// Whether the plugin has had the batch script ignore that signal, so that all of the job may be sent it.
    pub script_ignores_signal: bool,
}

/// What its owner reported of a job, or of one of its steps.
pub fn choice_of<'a>(
    choices: &'a Choices,
    job: &ActiveJob,
    step: Option<u32>,
) -> Option<&'a Choice> {
    let choice = choices.get(&ChoiceKey { job: job.raw_id, step, uid: job.uid });
    // An older one was about an earlier job with this id.
    choice.filter(|choice| choice.at >= job.start - CLOCK_SKEW_S)
}
