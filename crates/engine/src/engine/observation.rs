//! What the engine is given.

use std::time::Duration;

use scull_cluster::{ActiveJob, Allocation, Target, Timestamp, WholeStep};
use scull_progress::State;

use crate::{
    Choices, Finding, Instructions, JobPolicy, MAY_HAVE_OPTED_OUT, Moment, Skipped, SubmitRecords,
    Topic, choice_of,
};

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
    pub records: &'a SubmitRecords,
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

    /// Whether its owner was warned as they submitted it.
    pub was_warned: bool,
    /// What the model holds against it.
    pub finding: Finding,
}

/// How much of Slurm's record of a job is needed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needed {
    /// Its script and its environment, which slurmctld has.
    Script,
    /// Also its submit line and its steps, which only the accounts have.
    Accounts,
}

impl Assessment<'_> {
    /// What must be read of its job, or read again, before the engine can go on.
    pub fn needs_record(&self, choices: &Choices, records: &SubmitRecords) -> Option<Needed> {
        let findings = match &self.assessed {
            Assessed::Judged(findings) if !findings.is_empty() => &findings[..],
            Assessed::Skipped(why) if why == MAY_HAVE_OPTED_OUT => &[],
            _ => return None,
        };
        let (job, is_of_series) =
            (self.target.allocation, |finding: &Finding| finding.topic() == Topic::default());
        let may_have_had_steps = self.target.step.is_none() && findings.iter().any(is_of_series);
        let Some(record) = records.of(&job.leader().id) else {
            return Some(if may_have_had_steps {
                Needed::Accounts
            } else {
                Needed::of(job, choices)
            });
        };
        let is_unknown = |step: &WholeStep| {
            record.step(step.number).is_none() && !is_reported(job, step, choices)
        };
        let lacks_steps = may_have_had_steps && record.steps.is_none()
            || record.steps_may_choose && job.steps.iter().any(is_unknown);
        let lacks_line = record.may_hide_level
            && !record.has_submit_line
            && Needed::of(job, choices) == Needed::Accounts;
        (lacks_steps || lacks_line).then_some(Needed::Accounts)
    }
}

impl Needed {
    /// For a job of which nothing has been read yet.
    pub fn of(job: &Allocation, choices: &Choices) -> Needed {
        let has_reports = choice_of(choices, job.leader(), None).is_some()
            && job.steps.iter().all(|step| is_reported(job, step, choices));
        if has_reports { Needed::Script } else { Needed::Accounts }
    }
}

fn is_reported(job: &Allocation, step: &WholeStep, choices: &Choices) -> bool {
    job.components.iter().any(|part| choice_of(choices, part, Some(step.number)).is_some())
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
