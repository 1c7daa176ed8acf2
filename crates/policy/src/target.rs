//! What the dynamic policy judges: each srun step, or a job that has none.

use std::collections::HashSet;

use anyhow::Result;
use scull_signal::SignalRequest;

use crate::{
    Action, ActiveJob, Allocation, Change, CheckpointRequest, Choices, Facts, Instructions,
    JobPolicy, Resources, Run, Scope, Skipped, Timestamp, WholeStep, comment_values,
    engine::Settings, hostlist,
};

/// Pauses a batch shell. With STOP, Slurm would show the whole job as stopped.
pub const PAUSE_SIGNAL: &str = "TTIN";

/// Names a target from tick to tick.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct TargetId {
    pub run: Run,
    pub step: Option<u32>,
}

/// One srun step, or a job that has none.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// Its job.
    pub allocation: &'a Allocation,
    /// `None` for a job that is judged as a whole. Only the probes do that while it has steps.
    pub step: Option<&'a WholeStep>,
}

impl<'a> Target<'a> {
    /// Those of an allocation. A job that has `had_steps` and is between them is running its
    /// script, which says nothing by being idle.
    pub fn all(
        allocation: &'a Allocation,
        had_steps: &HashSet<Run>,
    ) -> impl Iterator<Item = Target<'a>> + use<'a> {
        let is_whole =
            allocation.steps.is_empty() && !had_steps.contains(&allocation.leader().run());
        let steps = allocation.steps.iter().map(Some).chain(is_whole.then_some(None));
        steps
            .filter(|_| !allocation.leader().completing)
            .map(move |step| Target { allocation, step })
    }

    /// The target with this key, if it still runs in the allocation.
    pub fn find(allocation: &'a Allocation, key: &TargetId) -> Option<Target<'a>> {
        let step = match key.step {
            Some(number) => Some(allocation.step(&key.run.id, number)?),
            None if allocation.steps.is_empty() => None,
            None => return None,
        };
        allocation.is_run(&key.run).then_some(Target { allocation, step })
    }

    /// The components that it runs in.
    pub fn jobs(&self) -> impl Iterator<Item = &'a ActiveJob> {
        let step = self.step;
        self.allocation.components.iter().filter(move |job| {
            step.is_none_or(|step| step.parts.iter().any(|part| part.job_id == job.id))
        })
    }

    /// The first of those.
    pub fn job(&self) -> &'a ActiveJob {
        self.jobs().next().unwrap_or(self.allocation.leader())
    }

    /// Its name.
    pub fn id(&self) -> TargetId {
        TargetId { run: self.job().run(), step: self.step_number() }
    }

    /// `None` for a job that is judged as a whole.
    pub fn step_number(&self) -> Option<u32> {
        self.step.map(|step| step.number)
    }

    /// When it began.
    pub fn start(&self) -> Timestamp {
        self.step.map_or(self.job().start, |step| step.start)
    }

    /// Its nodes, as Slurm lists them for each component. They change when a job shrinks, and when
    /// a component of a step starts or ends before another.
    pub fn node_lists(&self) -> Vec<&'a str> {
        match self.step {
            Some(step) => step.parts.iter().map(|part| &*part.node_list).collect(),
            None => self.jobs().map(|job| &*job.node_list).collect(),
        }
    }

    /// Its nodes, sorted.
    pub fn nodes(&self) -> Result<Vec<String>> {
        let lists = self.node_lists().into_iter().map(hostlist::expand);
        let mut nodes = lists.collect::<Result<Vec<_>>>()?.concat();
        nodes.sort_unstable();
        nodes.dedup();
        Ok(nodes)
    }

    /// What applies to it.
    pub fn policy(
        &self,
        settings: &Settings,
        instructions: &Instructions,
        choices: &Choices,
    ) -> Result<JobPolicy, Skipped> {
        let (leader, number) = (self.allocation.leader(), self.step_number());
        if number.is_none() && !self.allocation.steps.is_empty() {
            let of_step =
                |step| Target { step: Some(step), ..*self }.policy(settings, instructions, choices);
            return mildest(self.allocation.steps.iter().map(of_step).collect::<Result<_, _>>()?);
        }
        let choice = |job: &ActiveJob, step| job.choice(choices, step);
        let of_job = choice(leader, None);
        let mut own: Vec<_> = if number.is_some() {
            self.jobs().map(|job| choice(job, number)).collect()
        } else {
            vec![of_job]
        };
        if own.iter().any(Option::is_some) {
            own.retain(Option::is_some);
        } else if settings.has_plugin {
            return Err("the plugin never reported it, so its level isn't known".to_owned());
        }
        let comments = self.allocation.components.iter().map(|job| job.comment.as_str());
        let comment = &comments.collect::<Vec<_>>().join(" ");
        let Resources { nodes, cpus, .. } = self.allocation.resources();
        let mut all = Vec::new();
        // The rules may differ between components, and any one's exemption covers the whole.
        for (job, choice) in self
            .allocation
            .components
            .iter()
            .flat_map(|job| own.iter().map(move |choice| (job, choice)))
        {
            let flag = choice
                .and_then(|choice| choice.level.as_deref())
                .or_else(|| of_job?.level.as_deref());
            let facts = Facts {
                comment,
                nodes: Some(nodes),
                cpus: Some(cpus),
                interactive: Some(leader.interactive),
                can_requeue: Some(leader.can_requeue),
                ..job.facts()
            };
            let id = instructions.kept_as(job);
            all.push(JobPolicy::of(&settings.rules, instructions, &facts, Some(&id), flag)?);
        }
        let (policy, asked) = (mildest(all)?, own.into_iter().chain([of_job]).flatten());
        let step_only = policy.step_only || asked.clone().any(|choice| choice.step_only);
        let by_comment =
            comment_values(comment, "scull-stop").any(|it| it.eq_ignore_ascii_case("requeue"));
        let wants_requeue = (by_comment || asked.clone().any(|choice| choice.requeue))
            && leader.can_requeue
            && !leader.interactive;
        Ok(JobPolicy { step_only, wants_requeue, ..policy })
    }

    /// The signals that its job has asked to get with a notice. If they could end the step behind
    /// the script's back, the script is paused first: it would go on, and could end COMPLETED.
    pub(crate) fn warning_signals(
        &self,
        scope: Scope,
        checkpoint: Option<CheckpointRequest<'a>>,
    ) -> Vec<Change> {
        let leader = self.allocation.leader();
        let mut signals = checkpoint.map_or(Vec::new(), |it| it.signals);
        // A step that is stopped alone takes no other's work with it.
        signals.retain(|&(step, _)| scope == Scope::Job || step.is_none() || step == self.step);
        let asked = comment_values(&leader.comment, "scull-signal").next();
        let warning = asked.and_then(|text| SignalRequest::parse(text).ok()?);
        let is_new = |new: &SignalRequest| {
            signals.iter().all(|(_, old)| (old.signal, old.to_shell) != (new.signal, new.to_shell))
        };
        signals.extend(warning.filter(is_new).map(|it| (self.step.filter(|_| !it.to_shell), it)));
        let pauses = scope == Scope::Job
            && !leader.interactive
            && !signals.is_empty()
            && signals.iter().all(|(step, _)| step.is_some());
        let pause = Change::to_shell(&leader.id, PAUSE_SIGNAL);
        pauses
            .then_some(pause)
            .into_iter()
            .chain(signals.into_iter().map(|it| leader.signal(it)))
            .collect()
    }
}

fn mildest(all: Vec<JobPolicy>) -> Result<JobPolicy, Skipped> {
    let mildest = all.into_iter().min_by_key(|it| (it.action != Action::Notify, it.level));
    Ok(mildest.ok_or("it has no nodes")?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ActiveStep, Choice, ChoiceKey, Level, Levels, RawJobId};

    fn policy(
        has_plugin: bool,
        reports: &[(Option<u32>, u32, Option<&str>)],
        steps: u32,
    ) -> Option<Level> {
        let job =
            ActiveJob { id: "7".into(), raw_id: RawJobId(7), uid: 1000, ..ActiveJob::default() };
        let steps = (0..steps).map(|number| ActiveStep {
            job_id: "7".into(),
            number,
            ..ActiveStep::default()
        });
        let allocation = &Allocation::group(vec![job], steps.collect())[0];
        let levels = Levels { default: Level::Balanced, ..Levels::default() };
        let report = |&(step, uid, level): &(_, _, Option<&str>)| {
            (
                ChoiceKey { job: RawJobId(7), step, uid },
                Choice { at: 0, level: level.map(Into::into), ..Choice::default() },
            )
        };
        Target { allocation, step: allocation.steps.first() }
            .policy(
                &Settings {
                    rules: crate::Rulebook { levels, ..Default::default() },
                    has_plugin,
                    ..Settings::default()
                },
                &Instructions::default(),
                &reports.iter().map(report).collect(),
            )
            .ok()
            .map(|policy| policy.level)
    }

    const PLUGIN: bool = true;

    #[test]
    fn with_a_plugin_only_what_its_owner_reported_is_judged() {
        assert_eq!(policy(PLUGIN, &[], 0), None);
        assert_eq!(policy(PLUGIN, &[(None, 1001, Some("aggressive"))], 0), None);
        assert_eq!(policy(PLUGIN, &[(None, 1000, Some("aggressive"))], 1), None);
        assert_eq!(policy(PLUGIN, &[(None, 1000, None)], 0), Some(Level::Balanced));
        assert_eq!(policy(!PLUGIN, &[], 1), Some(Level::Balanced));
    }

    #[test]
    fn a_step_has_its_jobs_level_unless_it_names_one() {
        let job = (None, 1000, Some("cautious"));
        assert_eq!(policy(PLUGIN, &[job, (Some(0), 1000, None)], 2), Some(Level::Cautious));
        assert_eq!(policy(PLUGIN, &[job, (Some(0), 1000, Some("off"))], 1), None);
    }
}
