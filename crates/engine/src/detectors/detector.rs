//! What every detector does.

use scull_cluster::{Target, Timestamp};
use scull_progress::State;
use scull_series::{Judgement, PowerSeries};

use crate::{Finding, Skipped};

/// What a detector reads. A series is each step's own, and the other two are the whole job's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Source {
    Series,
    Probes,
    Gpus,
}

/// One of a target's series.
#[derive(Clone, Copy)]
pub struct Readings<'a> {
    /// The readings.
    pub series: &'a PowerSeries,
    /// Whether they are the job's own use, and not those of its whole nodes.
    pub is_own: bool,
    /// The time of the first tick, which changes if the series begins afresh.
    pub first: Timestamp,
}

/// What is known of one target at one tick.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    /// The step, or the job as a whole.
    pub target: Target<'a>,
    /// The series that have evidence now, the one that says most first.
    pub series: &'a [Readings<'a>],
    /// What the probes make of its job, if it has any.
    pub probed: Option<&'a super::Probed>,
    /// Its job's GPUs, if all of them could be read.
    pub gpus: Option<&'a super::GpuWatch>,
}

impl Evidence<'_> {
    /// The state in which the probes found its job.
    pub fn state(&self) -> Option<State> {
        self.probed.map(|probed| probed.progress.answer.state)
    }
}

/// What a detector made of a target.
#[derive(Default)]
pub struct Examined {
    /// Its score of a series, for `scull status`.
    pub judgement: Option<Judgement>,
    /// What it holds against the target, if anything.
    pub finding: Option<Finding>,
}

/// A way to tell that a running step is going to fail.
pub trait Detector: Send {
    /// What it reads.
    fn source(&self) -> Source;

    /// Called once before each tick's targets.
    fn begin_tick(&mut self) {}

    /// Looks at one target, or says why it can't.
    fn examine(&mut self, evidence: Evidence<'_>) -> Result<Examined, Skipped>;
}
