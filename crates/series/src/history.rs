//! Finished jobs with their steps' power: what training and replay read.

use anyhow::Result;
use scull_cluster::{Accounting, Ending, Job, State, Timestamp, Unit};

use super::{Class, PackedSeries, idle_tail};

/// A job that times out or is cancelled after this many idle ticks has stalled.
pub const STALLED_AFTER_TICKS: u32 = 30;
/// Slurm takes a little while to end a job, and the last tick falls short of the end.
const ENDING_TICKS: i64 = 5;

/// The power of one finished step.
#[derive(Debug, Clone, PartialEq)]
pub struct StepPower {
    /// `None` for a job with no srun step, which is judged as a whole.
    pub step: Option<u32>,
    /// The time of its first tick.
    pub start: Timestamp,
    /// The seconds between ticks.
    pub tick_s: i64,
    /// Its readings.
    pub series: PackedSeries,
}

impl StepPower {
    /// When a tick's readings were taken.
    pub fn time_of(&self, tick: usize) -> Timestamp {
        self.start + tick as i64 * self.tick_s
    }
}

/// How a job really ended, from someone who knows. It wins over Slurm's state.
#[derive(Debug, Clone, PartialEq)]
pub struct Label {
    /// What the ending means.
    pub ending: Ending,
    /// What happened, in a few words. Replay groups jobs by it.
    pub cause: String,
}

/// A finished job whose power was kept.
#[derive(Debug, Clone, PartialEq)]
pub struct WatchedJob {
    /// As Slurm accounts for it.
    pub job: Job,
    /// Its steps' power, in order of start.
    pub steps: Vec<StepPower>,
    /// The label's cause, if it has one.
    pub cause: Option<String>,
    /// What its ending means.
    pub ending: Ending,
    /// For how long some node had been near idle when the job ended.
    pub idle_tail_s: i64,
    /// What its hours are counted in.
    pub unit: Unit,
}

impl WatchedJob {
    /// Works out what the job's ending means: by its label, else its idle tail, else its state.
    pub fn new(
        job: Job,
        mut steps: Vec<StepPower>,
        label: Option<Label>,
        accounting: Accounting,
    ) -> Result<WatchedJob> {
        steps.sort_by_key(|step| step.start);
        let (mut idle_tail_s, mut long_tail) = (0, false);
        if let Some(last) = steps.last() {
            let series = last.series.unpack()?;
            if job.end - last.time_of(series.ticks()) <= ENDING_TICKS * last.tick_s {
                let ticks = idle_tail(&series);
                idle_tail_s = i64::from(ticks) * last.tick_s;
                long_tail = ticks >= STALLED_AFTER_TICKS;
            }
        }
        let ending = match (&label, job.state) {
            (Some(label), _) => label.ending,
            (None, State::Timeout | State::Cancelled) if long_tail => Ending::Stalled,
            (None, _) => job.ending(accounting),
        };
        let cause = label.map(|label| label.cause);
        Ok(WatchedJob { job, steps, cause, ending, idle_tail_s, unit: accounting.unit })
    }

    /// When it started.
    pub fn start(&self) -> Timestamp {
        self.job.start.unwrap_or(self.job.submit)
    }

    /// The hours of its whole run.
    pub fn hours(&self) -> f64 {
        self.job.hours(self.unit)
    }

    /// What a model should say of a step. Stopping a step ends its job, so a step that failed
    /// inside a good job counts as completed; so does one that completed before its job broke.
    pub fn class(&self, power: &StepPower) -> Class {
        let record = self.job.steps.iter().find(|step| Some(step.number) == power.step);
        match self.ending {
            _ if record.is_some_and(|step| step.state == State::Completed) => Class::Completed,
            Ending::Good => Class::Completed,
            Ending::Failed | Ending::Stalled => Class::Failed,
            Ending::Other => Class::Cancelled,
        }
    }

    /// How long the job had run at one tick of a step, and how much sooner a stop then would have
    /// ended it. The allocation outlives the stop while another step is running, and then nothing
    /// is freed.
    pub fn used_and_freed_s(&self, power: &StepPower, tick: usize) -> [i64; 2] {
        let now = power.time_of(tick).min(self.job.end);
        let others_run = (self.job.steps.iter())
            .any(|step| Some(step.number) != power.step && (step.start..step.end).contains(&now));
        let left_s = if others_run { 0 } else { self.job.end - now };
        [now - self.start(), left_s].map(|seconds| seconds.min(self.job.elapsed_s).max(0))
    }
}

/// A history in four periods. Only the last may know of jobs that outlast it: the others hold
/// just the jobs whose endings were known in time for their use.
pub struct Periods<'a> {
    /// The first 60%, which fit the weights.
    pub fit: Vec<&'a WatchedJob>,
    /// The next 10%, which stop the training and calibrate.
    pub validate: Vec<&'a WatchedJob>,
    /// The next 10%, which choose the thresholds.
    pub tune: Vec<&'a WatchedJob>,
    /// The last 20%, for replay alone.
    pub test: Vec<&'a WatchedJob>,
}

impl<'a> Periods<'a> {
    /// Splits jobs by their start.
    pub fn of(jobs: &'a [WatchedJob]) -> Periods<'a> {
        let mut jobs: Vec<_> = jobs.iter().collect();
        jobs.sort_by_key(|job| job.start());
        let [validate, tune, test] = [6, 7, 8].map(|tenths| jobs.len() * tenths / 10);
        let ended_before = |period: &[&'a WatchedJob], next: usize| {
            let deadline = jobs.get(next).map_or(Timestamp::MAX, |job| job.start());
            period.iter().copied().filter(|job| job.job.end <= deadline).collect()
        };
        Periods {
            fit: ended_before(&jobs[..validate], tune),
            validate: ended_before(&jobs[validate..tune], tune),
            tune: ended_before(&jobs[tune..test], test),
            test: jobs[test..].to_vec(),
        }
    }
}

#[cfg(test)]
impl WatchedJob {
    /// A one-node job of 60 CPUs with no srun step, so that a minute costs one CPU-hour.
    pub(crate) fn example(start: Timestamp, state: State, watts: &[(f32, usize)]) -> WatchedJob {
        let series = super::PowerSeries::of_runs(&[watts]);
        let elapsed_s = 60 * series.ticks() as i64;
        let resources = scull_cluster::Resources { nodes: 1, cpus: 60, ..Default::default() };
        let end = start + elapsed_s;
        let job = Job { start: Some(start), end, elapsed_s, resources, state, ..Job::default() };
        let power = StepPower { step: None, start, tick_s: 60, series: PackedSeries::new(&series) };
        WatchedJob::new(job, vec![power], None, Accounting::default()).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_after_a_long_idle_tail_is_a_stall_unless_a_label_says_otherwise() {
        let after = |state, idle| WatchedJob::example(0, state, &[(200.0, 10), (50.0, idle)]);
        assert_eq!(after(State::Timeout, 29).ending, Ending::Good);
        assert_eq!(after(State::Completed, 90).ending, Ending::Good);
        let stalled = after(State::Timeout, 30);
        assert_eq!((stalled.ending, stalled.idle_tail_s), (Ending::Stalled, 1800));
        let label = Some(Label { ending: Ending::Good, cause: "meant to wait".to_owned() });
        let labelled = WatchedJob::new(stalled.job, stalled.steps, label, Accounting::default());
        assert_eq!(labelled.unwrap().ending, Ending::Good);
    }

    #[test]
    fn a_job_still_running_when_tuning_begins_is_not_trained_on() {
        let job = |hour: i64| {
            let minutes = if hour == 2 { 600 } else { 30 };
            WatchedJob::example(hour * 3600, State::Completed, &[(200.0, minutes)])
        };
        let jobs: Vec<_> = (0..10).rev().map(job).collect();
        let periods = Periods::of(&jobs);
        let hours = |jobs: &[&WatchedJob]| jobs.iter().map(|job| job.start() / 3600).collect();
        let all: [Vec<_>; 4] =
            [periods.fit, periods.validate, periods.tune, periods.test].map(|jobs| hours(&jobs));
        assert_eq!(all, [vec![0, 1, 3, 4, 5], vec![6], vec![7], vec![8, 9]]);
    }
}
