//! The record of a warning or a stop, written before scull acts on it.

use serde::{Deserialize, Serialize};

use crate::{
    brakes::Brake,
    job::{Resources, Timestamp},
    level::{Level, Verdict},
    rules::Action,
};

/// How long after the plugin asks a job may reach the queue.
pub const SUBMIT_DELAY_S: i64 = 10;

/// When a job is judged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    /// In sbatch or salloc, before the job exists.
    Submit,
    /// Just before its script runs.
    Launch,
    /// Just before an srun step runs.
    Step,
    /// While it runs, on its power.
    Tick,
}

impl Moment {
    /// The moments of the static policy.
    pub const STATIC: [Moment; 3] = [Moment::Submit, Moment::Launch, Moment::Step];

    /// Its name in the config and the output.
    pub fn name(self) -> &'static str {
        match self {
            Moment::Submit => "submit",
            Moment::Launch => "launch",
            Moment::Step => "step",
            Moment::Tick => "tick",
        }
    }

    /// The policy that decides at this moment.
    pub fn policy(self) -> &'static str {
        if self == Moment::Tick { "dynamic" } else { "static" }
    }
}

/// What a stop ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// The job, with all its components.
    #[default]
    Job,
    /// The step alone; the allocation stays.
    Step,
}

impl Scope {
    /// Its name in the config and the output.
    pub fn name(self) -> &'static str {
        if self == Scope::Job { "job" } else { "step" }
    }
}

/// How far a decision got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Recorded in shadow mode; nothing was done.
    Shadow,
    /// Drawn to be left alone, to show how such jobs end. Its owner is told nothing.
    Spared,
    /// The owner has been told, and the grace period runs.
    Grace,
    /// scull has begun to act and has not yet seen the result.
    Acting,
    /// The warning was delivered, or the stop took.
    Done,
    /// The evidence went away before the stop, so the job runs on.
    Withdrawn,
    /// The job or step ended by itself before the stop.
    Overtaken,
    /// The owner could not be told, so nothing was done.
    Undelivered,
    /// Slurm did not carry out the cancel.
    Failed,
}

impl Outcome {
    /// Every outcome.
    pub const ALL: [Outcome; 9] = {
        use Outcome::*;
        [Shadow, Spared, Grace, Acting, Done, Withdrawn, Overtaken, Undelivered, Failed]
    };
}

/// One run of one job.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Run {
    /// As sacct prints it: `7`, `7_2` or `8+1`.
    pub id: String,
    /// Tells the runs of a requeued job apart.
    pub start: Timestamp,
}

/// A warning or a stop, with all that is needed to explain it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// When it was made.
    pub at: Timestamp,
    /// At which moment of the job's life.
    pub moment: Moment,
    /// `None` at submit, when no job exists yet.
    pub job: Option<Run>,
    /// `None` for a job that was judged as a whole.
    pub step: Option<u32>,
    /// The job's owner.
    pub user: String,
    /// The job's name.
    pub name: String,
    /// Empty if it isn't known, as at submit where Slurm will choose it.
    #[serde(default)]
    pub account: String,
    /// The same.
    #[serde(default)]
    pub partition: String,
    /// What the job holds. At submit, what it asked for, with 0 for what it didn't say.
    pub resources: Resources,
    /// `None` if there is none, or it isn't known.
    pub time_limit_s: Option<i64>,
    /// The level that applied.
    pub level: Level,
    /// The name of the model.
    pub model: String,
    /// The model's score.
    pub p_failed: f32,
    /// The level's threshold; `None` if it only notifies.
    pub threshold: Option<f32>,
    /// Never `Pass`: those aren't recorded.
    pub verdict: Verdict,
    /// What a stop ends.
    pub scope: Scope,
    /// What a stop of the job is.
    #[serde(default)]
    pub action: Action,
    /// The evidence in plain words.
    pub reason: String,
    /// What the model saw: each feature's value, or the quietest nodes' watts at their last 30
    /// ticks, after up to 20 means over the time before. `None` is a gap.
    pub inputs: Vec<(String, Vec<Option<f32>>)>,
    /// Why a score that reached the threshold only got a warning.
    pub held: Option<Brake>,
    /// Why a stop that was announced was not made.
    pub called_off: Option<String>,
    /// For a stop, the chance that it had of being spared.
    pub spare_chance: Option<f32>,
    /// Whether the job was sent the warning signal that it asked for.
    #[serde(default)]
    pub signalled: bool,
    /// How far it got.
    pub outcome: Outcome,
    /// When the outcome last changed.
    pub outcome_at: Timestamp,
}

impl Decision {
    /// Whether scull ended, or may have ended, the work.
    pub fn stopped(&self) -> bool {
        self.verdict == Verdict::Stop && matches!(self.outcome, Outcome::Acting | Outcome::Done)
    }

    /// Whether only shadow mode kept scull from ending the work.
    pub fn stopped_in_shadow(&self) -> bool {
        self.verdict == Verdict::Stop && self.outcome == Outcome::Shadow
    }
}
