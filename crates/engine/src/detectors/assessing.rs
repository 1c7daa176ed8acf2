//! Runs the detectors on one job's steps, and gathers what they hold against each.

use scull_cluster::{Allocation, Target, Verdict, span};
use scull_progress::State;

use super::{Detector, Evidence, GpuWatch, Probed, Readings, Source, Watched};
use crate::{Assessed, Assessment, Finding, JobPolicy, Observations, Settings, Skipped, policy_of};

/// Why a job's series is not judged while only its CPUs may be at work.
pub const ON_CPUS: &str =
    "its GPUs are idle while its CPUs may be at work, which is for [gpu] to judge";
const NO_POWER: &str = "its power can't be read just now";
const BETWEEN_STEPS: &str = "it is between srun steps";

/// Gives a target's series that have evidence now, or says why it has none.
pub type SeriesOf<'a> = &'a dyn Fn(&Target<'_>) -> Result<Vec<Readings<'a>>, Skipped>;

/// The site's source of power at one tick.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Power<'a> {
    NotSetUp,
    Down,
    Read(SeriesOf<'a>),
}

/// A running job, with what is known of it as a whole.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct RunningJob<'a> {
    pub allocation: &'a Allocation,
    /// Its steps; or else the job itself, unless it is between steps.
    pub targets: &'a [Target<'a>],
    pub probed: Option<&'a Probed>,
    pub gpus: Option<&'a GpuWatch>,
}

/// An assessment for the engine and a row of `scull status`. Either may be missing.
pub type Look<'a> = (Option<Assessment<'a>>, Option<Watched>);

/// One tick's detectors, and what applies to every job.
#[allow(missing_docs)]
pub struct Assessor<'a> {
    pub settings: &'a Settings,
    pub seen: Observations<'a>,
    pub power: Power<'a>,
    pub detectors: &'a mut [Box<dyn Detector>],
}

impl Assessor<'_> {
    /// One look at each step. One at the job as a whole follows if it has no step, if the probes
    /// judge several steps together, or if its GPUs are judged.
    pub fn assess<'j>(&mut self, job: RunningJob<'j>) -> Vec<Look<'j>> {
        let mut looks = self.by_steps(job);
        let (target, Some(gpus)) = (Target { allocation: job.allocation, step: None }, job.gpus)
        else {
            return looks;
        };
        let Ok(more) = self.run(Source::Gpus, job, target, &[], None) else { return looks };
        if let Some((waste, lasted)) = gpus.waste() {
            for row in looks.iter_mut().filter_map(|look| look.1.as_mut()) {
                row.gpus = Some(format!("{} for {}", waste.words(), span(lasted.as_secs_f64())));
                row.skipped = None;
            }
        }
        let mut assessments = looks.iter_mut().filter_map(|look| look.0.as_mut());
        match assessments.find(|assessment| assessment.target.step.is_none()) {
            Some(Assessment { assessed: Assessed::Judged(findings), .. }) => findings.extend(more),
            Some(unjudged) if !more.is_empty() => unjudged.assessed = Assessed::Judged(more),
            Some(_) => {}
            None => {
                let (assessed, progress) = (Assessed::Judged(more), job.state());
                looks.push((Some(Assessment { target, assessed, progress }), None));
            }
        }
        looks
    }

    fn by_steps<'j>(&mut self, job: RunningJob<'j>) -> Vec<Look<'j>> {
        let (allocation, whole) =
            (job.allocation, Target { allocation: job.allocation, step: None });
        let is_stepwise = match allocation.steps.len() {
            0 => !job.targets.is_empty(),
            1 => true,
            _ => job.probed.is_some() && self.policy(&whole).is_ok_and(|policy| policy.step_only),
        };
        let look = |&target: &Target<'j>| self.look(job, target, true, is_stepwise);
        let mut looks: Vec<_> = job.targets.iter().map(look).collect();
        match job.probed {
            _ if is_stepwise => {}
            Some(_) => looks.push(self.look(job, whole, false, true)),
            None if allocation.steps.is_empty() && !allocation.leader().completing => {
                let row = Watched {
                    level: self.policy(&whole).ok().map(|policy| policy.level),
                    skipped: Some(BETWEEN_STEPS.into()),
                    ..Watched::of(allocation.leader(), None)
                };
                looks.push((None, Some(row)));
            }
            None => {}
        }
        looks
    }

    fn look<'j>(
        &mut self,
        job: RunningJob<'j>,
        target: Target<'j>,
        has_series: bool,
        is_probed: bool,
    ) -> Look<'j> {
        let mut row = Watched::of(target.job(), target.step_number());
        row.level = self.policy(&target).ok().map(|policy| policy.level);
        let by_series = has_series.then(|| self.by_series(job, target, &mut row));
        let by_probes = (is_probed && job.probed.is_some())
            .then(|| self.run(Source::Probes, job, target, &[], None));
        let assessed = match (by_series, by_probes) {
            (Some(Ok(first)), Some(Ok(second))) => Assessed::Judged([first, second].concat()),
            (Some(Ok(findings)), _) | (_, Some(Ok(findings))) => Assessed::Judged(findings),
            _ if has_series && matches!(self.power, Power::Down) => Assessed::Unavailable(NO_POWER),
            (_, Some(Err(why))) | (Some(Err(why)), None) => Assessed::Skipped(why),
            (None, None) => Assessed::Skipped(BETWEEN_STEPS.into()),
        };
        row.skipped = assessed.why_not().map(str::to_owned);
        row.progress = job.state().filter(|_| is_probed && row.skipped.is_none());
        (Some(Assessment { target, assessed, progress: job.state() }), Some(row))
    }

    fn by_series(
        &mut self,
        job: RunningJob<'_>,
        target: Target<'_>,
        row: &mut Watched,
    ) -> Result<Vec<Finding>, Skipped> {
        let series_of = match self.power {
            _ if job.gpus.is_some_and(GpuWatch::is_on_cpus) => Err(ON_CPUS),
            Power::Down => Err(NO_POWER),
            Power::NotSetUp if job.probed.is_some() => Err("the probes judge its job as a whole"),
            Power::NotSetUp => Err("there is no probe on its nodes, and the config has no [power]"),
            Power::Read(series_of) => Ok(series_of),
        }?;
        self.may_judge(&target)?;
        if !target.allocation.is_running() {
            return Err("it is suspended, or not yet running".to_owned());
        }
        self.run(Source::Series, job, target, &series_of(&target)?, Some(row))
    }

    /// What the detectors of one source hold against a target, unless none of them can judge it.
    fn run(
        &mut self,
        source: Source,
        job: RunningJob<'_>,
        target: Target<'_>,
        series: &[Readings<'_>],
        mut row: Option<&mut Watched>,
    ) -> Result<Vec<Finding>, Skipped> {
        let level = self.may_judge(&target)?.level;
        let evidence = Evidence { target, series, probed: job.probed, gpus: job.gpus };
        let (mut findings, mut why_not) = (None, "the model could not be loaded".to_owned());
        for detector in self.detectors.iter_mut().filter(|detector| detector.source() == source) {
            let Ok(examined) = detector.examine(evidence).map_err(|why| why_not = why) else {
                continue;
            };
            if let Some((row, judgement)) = row.as_mut().zip(examined.judgement) {
                row.score(
                    judgement,
                    examined.finding.as_ref(),
                    self.settings.tick.as_secs() as i64,
                );
            }
            let counting =
                examined.finding.filter(|finding| finding.verdict(level) != Verdict::Pass);
            findings.get_or_insert_with(Vec::new).extend(counting);
        }
        findings.ok_or(why_not)
    }

    fn may_judge(&self, target: &Target<'_>) -> Result<JobPolicy, Skipped> {
        if self.settings.judges_running_jobs {
            self.policy(target)
        } else {
            Err("the dynamic policy is off".into())
        }
    }

    fn policy(&self, target: &Target<'_>) -> Result<JobPolicy, Skipped> {
        policy_of(target, self.settings, &self.seen)
    }
}

impl RunningJob<'_> {
    fn state(&self) -> Option<State> {
        self.probed.map(|probed| probed.progress.answer.state)
    }
}
