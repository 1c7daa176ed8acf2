//! Gathers what every detector holds against one job's steps, for the engine.

use std::collections::HashSet;

use scull_cluster::{Allocation, Run, Target, span};
use scull_engine::{
    Assessed, Assessment, Choices, Finding, GpuJob, GpuWatch, Instructions, JobPolicy, Script,
    Settings, Skipped,
};
use scull_progress::State;
use scull_slurm::Client;

use super::{progress::Followed, scoring::Scoring, scripts::Scripts};
use crate::{
    agent_status::Watched,
    config::Config,
    daemon::series::{ON_CPUS, Traces},
};

const NO_POWER: &str = "its power can't be read just now";
const BETWEEN_STEPS: &str = "it is between srun steps";
const OFF: &str = "the dynamic policy is off";

/// One tick's evidence.
pub struct Assessor<'a> {
    pub config: &'a Config,
    pub settings: &'a Settings,
    pub slurm: &'a Client,
    pub instructions: &'a Instructions,
    pub choices: &'a Choices,
    /// `None` where the site has named no source of power.
    pub traces: Option<&'a Traces>,
    /// Whether that source failed at this tick.
    pub is_power_down: bool,
    pub scoring: Option<&'a mut Scoring>,
    pub had_steps: &'a mut HashSet<Run>,
    /// For the series' findings, and for the probes' and the GPUs'.
    pub scripts: &'a mut [Scripts; 2],
}

type Held = (Vec<Finding>, Script);

impl Assessor<'_> {
    /// Those of [`Assessor::steps`], with what the GPUs show. They are judged for the job as a whole,
    /// which has no row while its steps have.
    pub fn assess<'j>(
        &mut self,
        job: &'j Allocation,
        followed: Option<&Followed>,
        gpus: Option<&GpuWatch>,
    ) -> Vec<(Option<Assessment<'j>>, Option<Watched>)> {
        let mut all: Vec<_> = self
            .steps(job, followed, gpus.is_some_and(GpuWatch::is_on_cpus))
            .into_iter()
            .map(|(it, row)| (it, Some(row)))
            .collect();
        let (target, progress) =
            (Target { allocation: job, step: None }, followed.map(|it| it.progress.answer.state));
        let Some((gpus, Ok((more, script)))) =
            gpus.map(|it| (it, self.by_gpus(&target, it, progress)))
        else {
            return all;
        };
        if let Some((waste, lasted)) = gpus.waste() {
            for row in all.iter_mut().filter_map(|it| it.1.as_mut()) {
                row.gpus = Some(format!("{} for {}", waste.words(), span(lasted.as_secs_f64())));
                row.skipped = None;
            }
        }
        match all.iter_mut().filter_map(|it| it.0.as_mut()).find(|it| it.target.step.is_none()) {
            Some(whole) => {
                whole.script = if whole.script == Script::Unread { script } else { whole.script };
                match &mut whole.assessed {
                    Assessed::Judged(findings) => findings.extend(more),
                    unjudged if !more.is_empty() => *unjudged = Assessed::Judged(more),
                    _ => {}
                }
            }
            None => all.push((
                Some(Assessment { target, assessed: Assessed::Judged(more), script, progress }),
                None,
            )),
        }
        all
    }

    /// An assessment and a row of `scull status` for each step, and then for the job as a whole if
    /// it has none, or if the probes judge several steps together.
    fn steps<'j>(
        &mut self,
        job: &'j Allocation,
        followed: Option<&Followed>,
        is_on_cpus: bool,
    ) -> Vec<(Option<Assessment<'j>>, Watched)> {
        let (own, whole) = (
            Target::all(job, self.had_steps).collect::<Vec<_>>(),
            Target { allocation: job, step: None },
        );
        let is_stepwise = match job.steps.len() {
            0 => !own.is_empty(),
            1 => true,
            _ => followed.is_some() && self.policy(&whole).is_ok_and(|it| it.step_only),
        };
        let mut all: Vec<_> = own
            .into_iter()
            .map(|it| self.one(it, Some(is_on_cpus), followed, is_stepwise))
            .collect();
        match followed {
            _ if is_stepwise => {}
            Some(_) => all.push(self.one(whole, None, followed, true)),
            None if job.steps.is_empty() && self.had_steps.contains(&job.leader().run()) => {
                all.push((
                    None,
                    Watched {
                        level: self.policy(&whole).ok().map(|it| it.level),
                        skipped: Some(BETWEEN_STEPS.into()),
                        ..Watched::of(job.leader(), None)
                    },
                ));
            }
            None => {}
        }
        all
    }

    fn policy(&self, target: &Target<'_>) -> Result<JobPolicy, Skipped> {
        scull_engine::policy_of(target, self.settings, self.instructions, self.choices)
    }

    /// `is_on_cpus` is `None` for a target that has no series.
    fn one<'j>(
        &mut self,
        target: Target<'j>,
        is_on_cpus: Option<bool>,
        followed: Option<&Followed>,
        is_probed: bool,
    ) -> (Option<Assessment<'j>>, Watched) {
        let progress = followed.map(|it| it.progress.answer.state);
        let mut row = Watched::of(target.job(), target.step_number());
        let policy = self.policy(&target);
        row.level = policy.as_ref().ok().map(|it| it.level);
        let by_series = is_on_cpus.map(|it| match it {
            true => Err(ON_CPUS.into()),
            false => self.by_series(&target, policy.clone(), progress, &mut row),
        });
        let by_probes =
            followed.filter(|_| is_probed).map(|it| self.by_probes(&target, policy, it));
        row.progress = progress.filter(|_| {
            is_probed && (matches!(by_probes, Some(Ok(_))) || matches!(by_series, Some(Ok(_))))
        });
        let (assessed, script) = match (by_series, by_probes) {
            (Some(Ok((first, script))), Some(Ok((second, other)))) => (
                Assessed::Judged([first, second].concat()),
                if script == Script::Unread { other } else { script },
            ),
            (Some(Ok((findings, script))), _) | (_, Some(Ok((findings, script)))) => {
                (Assessed::Judged(findings), script)
            }
            _ if is_on_cpus.is_some() && self.is_power_down => {
                (Assessed::Unavailable(NO_POWER), Script::Unread)
            }
            (_, Some(Err(why))) | (Some(Err(why)), None) => {
                (Assessed::Skipped(why), Script::Unread)
            }
            (None, None) => (Assessed::Skipped(BETWEEN_STEPS.into()), Script::Unread),
        };
        row.skipped = assessed.why_not().map(str::to_owned);
        (Some(Assessment { target, assessed, script, progress }), row)
    }

    fn by_series(
        &mut self,
        target: &Target<'_>,
        policy: Result<JobPolicy, Skipped>,
        progress: Option<State>,
        row: &mut Watched,
    ) -> Result<Held, Skipped> {
        let config = self.config;
        let traces = match self.traces {
            _ if self.is_power_down => Err(NO_POWER),
            _ if !config.dynamic.enabled => Err(OFF),
            None if progress.is_some() => Err("the probes judge its job as a whole"),
            traces => traces.ok_or("there is no probe on its nodes, and the config has no [power]"),
        }?;
        let scoring = self.scoring.as_mut().ok_or("the model could not be loaded")?;
        let (policy, tick_s) = (policy?, config.tick.as_secs() as i64);
        let (judgement, mut findings) = scoring.judge(traces, target, policy.level, tick_s)?;
        // The probes give their own warning, to which a model that is not validated adds nothing.
        if matches!(progress, Some(State::Stuck | State::Idle | State::Blocked)) {
            findings.retain(|it| it.is_armed);
        }
        let script = match findings.is_empty() {
            true => Script::Unread,
            false => self.scripts[0]
                .look(self.slurm, target, policy, target.step.is_none())
                .ok_or_else(|| {
                    self.had_steps.insert(target.job().run());
                    BETWEEN_STEPS
                })?,
        };
        policy.given(script)?;
        row.score(judgement, tick_s);
        let held = progress.and_then(|state| config.progress.restraint(state, policy));
        findings.iter_mut().for_each(|it| it.held = held);
        Ok((findings, script))
    }

    fn by_probes(
        &mut self,
        target: &Target<'_>,
        policy: Result<JobPolicy, Skipped>,
        it: &Followed,
    ) -> Result<Held, Skipped> {
        let policy = self.config.dynamic.enabled.then_some(policy).ok_or(OFF)??;
        if it.progress.answer.state == State::Unknown {
            return Err(format!("its progress is unknown: {}", it.progress.answer.detail));
        }
        let finding = self.config.progress.finding(
            target.job().id.whole(),
            &it.progress,
            policy.level,
            it.circumstances,
        );
        self.with_script(target, policy, finding)
    }

    fn by_gpus(
        &mut self,
        target: &Target<'_>,
        gpus: &GpuWatch,
        progress: Option<State>,
    ) -> Result<Held, Skipped> {
        let policy = self.config.dynamic.enabled.then(|| self.policy(target)).ok_or(OFF)??;
        let leader = target.allocation.leader();
        let job = GpuJob {
            id: leader.id.whole(),
            level: policy.level,
            is_interactive: leader.interactive,
            progress,
        };
        self.with_script(target, policy, self.config.gpu.finding(gpus, job, &self.config.progress))
    }

    /// Its script may exempt it, and is read only once there is something against it.
    fn with_script(
        &mut self,
        target: &Target<'_>,
        policy: JobPolicy,
        finding: Option<Finding>,
    ) -> Result<Held, Skipped> {
        let script =
            finding.as_ref().and_then(|_| self.scripts[1].look(self.slurm, target, policy, false));
        let script = script.unwrap_or(Script::Unread);
        policy.given(script)?;
        Ok((finding.into_iter().collect(), script))
    }
}
