//! What applies to a running step, or to a job that has none.

use scull_cluster::{ActiveJob, Change, Resources, Target};
use scull_signal::SignalRequest;

use crate::{
    Action, CheckpointRequest, Choices, Facts, Instructions, JobPolicy, Scope, Settings, Skipped,
    choice_of, comment_values, signal_to,
};

/// Pauses a batch shell. With STOP, Slurm would show the whole job as stopped.
pub const PAUSE_SIGNAL: &str = "TTIN";

/// What applies to a target.
pub fn policy_of(
    target: &Target<'_>,
    settings: &Settings,
    instructions: &Instructions,
    choices: &Choices,
) -> Result<JobPolicy, Skipped> {
    let (leader, number) = (target.allocation.leader(), target.step_number());
    if number.is_none() && !target.allocation.steps.is_empty() {
        let of_step = |step| {
            policy_of(&Target { step: Some(step), ..*target }, settings, instructions, choices)
        };
        return mildest(target.allocation.steps.iter().map(of_step).collect::<Result<_, _>>()?);
    }
    let choice = |job: &ActiveJob, step| choice_of(choices, job, step);
    let of_job = choice(leader, None);
    let mut own: Vec<_> = if number.is_some() {
        target.jobs().map(|job| choice(job, number)).collect()
    } else {
        vec![of_job]
    };
    if own.iter().any(Option::is_some) {
        own.retain(Option::is_some);
    } else if settings.has_plugin {
        return Err("the plugin never reported it, so its level isn't known".to_owned());
    }
    let comments = target.allocation.components.iter().map(|job| job.comment.as_str());
    let comment = &comments.collect::<Vec<_>>().join(" ");
    let Resources { nodes, cpus, .. } = target.allocation.resources();
    let mut all = Vec::new();
    // The rules may differ between components, and any one's exemption covers the whole.
    for (job, choice) in target
        .allocation
        .components
        .iter()
        .flat_map(|job| own.iter().map(move |choice| (job, choice)))
    {
        let flag =
            choice.and_then(|choice| choice.level.as_deref()).or_else(|| of_job?.level.as_deref());
        let facts = Facts {
            comment,
            nodes: Some(nodes),
            cpus: Some(cpus),
            interactive: Some(leader.interactive),
            can_requeue: Some(leader.can_requeue),
            ..Facts::of(job)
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
pub(crate) fn warning_signals<'a>(
    target: &Target<'a>,
    scope: Scope,
    checkpoint: Option<CheckpointRequest<'a>>,
) -> Vec<Change> {
    let leader = target.allocation.leader();
    let mut signals = checkpoint.map_or(Vec::new(), |it| it.signals);
    // A step that is stopped alone takes no other's work with it.
    signals.retain(|&(step, _)| scope == Scope::Job || step.is_none() || step == target.step);
    let asked = comment_values(&leader.comment, "scull-signal").next();
    let warning = asked.and_then(|text| SignalRequest::parse(text).ok()?);
    let is_new = |new: &SignalRequest| {
        signals.iter().all(|(_, old)| (old.signal, old.to_shell) != (new.signal, new.to_shell))
    };
    signals.extend(warning.filter(is_new).map(|it| (target.step.filter(|_| !it.to_shell), it)));
    let pauses = scope == Scope::Job
        && !leader.interactive
        && !signals.is_empty()
        && signals.iter().all(|(step, _)| step.is_some());
    let pause = Change::to_shell(&leader.id, PAUSE_SIGNAL);
    pauses
        .then_some(pause)
        .into_iter()
        .chain(signals.into_iter().map(|it| signal_to(leader, it)))
        .collect()
}

fn mildest(all: Vec<JobPolicy>) -> Result<JobPolicy, Skipped> {
    let mildest = all.into_iter().min_by_key(|it| (it.action != Action::Notify, it.level));
    Ok(mildest.ok_or("it has no nodes")?)
}

#[cfg(test)]
mod tests {
    use scull_cluster::{ActiveStep, Allocation, Level, RawJobId};

    use super::*;
    use crate::{Choice, ChoiceKey, Levels};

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
        policy_of(
            &Target { allocation, step: allocation.steps.first() },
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
