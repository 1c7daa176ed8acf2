//! What the engine is given.

use std::time::Duration;

use scull_cluster::{ActiveJob, Allocation, Target, Timestamp};
use scull_progress::State;

use crate::{Brakes, Choices, Finding, Instructions, JobPolicy, Moment, Rulebook, Script, Skipped};

/// What the site has configured.
#[derive(Debug, Clone, Default)]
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
    /// What a checkpoint takes, for a job that doesn't say.
    pub checkpoint_cost: Duration,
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

/// The time.
#[derive(Debug, Clone, Copy, Default)]
pub struct Now {
    /// For the record. It may jump.
    pub time: Timestamp,
    /// For grace periods. It never does.
    pub uptime: Duration,
}

/// What holds at the moment of a call.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Observations<'a> {
    pub now: Now,
    pub instructions: &'a Instructions,
    pub choices: &'a Choices,
}

/// One look at the whole cluster.
#[derive(Clone, Copy)]
pub struct Tick<'a> {
    /// The uptime at which Slurm was asked.
    pub began: Duration,
    /// How long it took to answer.
    pub slurm_took: Duration,
    /// All that runs.
    pub allocations: &'a [Allocation],
    /// One for each step, and after those one for each job that is judged as a whole.
    pub assessments: &'a [Assessment<'a>],
}

/// What is known of one target at a tick.
#[allow(missing_docs)]
pub struct Assessment<'a> {
    pub target: Target<'a>,
    pub assessed: Assessed,
    pub script: Script,
    /// Its job's, where that has a probe.
    pub progress: Option<State>,
}

/// What the detectors made of a target.
#[derive(Debug, Clone)]
pub enum Assessed {
    /// What they hold against it, which may be nothing.
    Judged(Vec<Finding>),
    /// It has no evidence of its own.
    Skipped(Skipped),
    /// The evidence can't be read just now. A notice stands until its time is up.
    Unavailable(&'static str),
}

/// The plugin asks about work that has yet to run, and a static model holds something against it.
pub struct Request<'a> {
    /// Submit, launch or step.
    pub moment: Moment,
    /// At submit, what is known of it so far.
    pub job: &'a ActiveJob,
    /// Its allocation as it stands now, where a stop could end more or less than `job`.
    pub allocation: Option<&'a Allocation>,
    /// The step that is about to run.
    pub step: Option<u32>,
    /// What applies to it.
    pub policy: JobPolicy,
    /// Its batch script.
    pub script: Script,
    /// Whether its owner was warned as they submitted it.
    pub was_warned: bool,
    /// What the model holds against it.
    pub finding: Finding,
}

impl Assessed {
    /// Why it was not judged, if it wasn't.
    pub fn why_not(&self) -> Option<&str> {
        match self {
            Assessed::Judged(_) => None,
            Assessed::Skipped(why) => Some(why),
            Assessed::Unavailable(why) => Some(why),
        }
    }
}
