//! What applies to a running step, or to a job that has none.

use scull_cluster::{ActiveJob, Resources, Target};

use crate::{
    Action, Asked, Facts, JobPolicy, Observations, Options, Settings, Skipped, choice_of,
    comment_values,
};

/// Why a job is left alone when its owner's options can't be known.
pub(crate) const MAY_HAVE_OPTED_OUT: &str =
    "neither the plugin nor Slurm's record shows its level, so its owner may have opted out";

/// What applies to a target. The plugin's reports count first, and Slurm's record fills their gaps.
pub fn policy_of(
    target: &Target<'_>,
    settings: &Settings,
    seen: &Observations<'_>,
) -> Result<JobPolicy, Skipped> {
    let (allocation, number) = (target.allocation, target.step_number());
    if number.is_none() && !allocation.steps.is_empty() {
        let of_step = |step| policy_of(&Target { step: Some(step), ..*target }, settings, seen);
        return mildest(allocation.steps.iter().map(of_step).collect::<Result<_, _>>()?);
    }
    let (leader, choice) =
        (allocation.leader(), |job: &ActiveJob, step| choice_of(seen.choices, job, step));
    let of_job = choice(leader, None);
    let of_step: Vec<_> =
        target.jobs().filter(|_| number.is_some()).filter_map(|job| choice(job, number)).collect();
    let is_reported = if number.is_some() { !of_step.is_empty() } else { of_job.is_some() };
    // A restored store has lost the later reports, and such a job is only warned in any case.
    if settings.has_plugin && !is_reported && !seen.instructions.may_lack_words_on(leader.submit) {
        return Err("the plugin never reported it, so its level isn't known".to_owned());
    }

    let record = seen.records.of(&leader.id);
    let step_flags: Vec<_> = of_step.iter().map(|choice| choice.level.as_deref()).collect();
    let needs_job = of_job.is_none() && (step_flags.is_empty() || step_flags.contains(&None));
    let (job_record, mut recorded) = (record.filter(|_| needs_job), Vec::new());
    let job_flag = of_job.and_then(|choice| choice.level.as_deref());
    let job_flag = job_flag.or(job_record.and_then(|record| record.flag.as_deref()));
    let mut is_hidden = false;
    if let Some(record) = job_record {
        // The environment has the last word on the level, where it has any.
        recorded.push(Options {
            level: record.options.level.filter(|_| job_flag.is_none()),
            ..record.options
        });
        // salloc has no launch to report, and what it inherited reaches its sruns.
        let is_settled = leader.interactive && is_reported && record.has_submit_line;
        is_hidden = record.may_hide_level && !is_settled;
    }
    if let Some((record, number)) = record.zip(number).filter(|_| !is_reported) {
        recorded.extend(record.step(number));
        is_hidden |= record.steps_may_choose && record.step(number).is_none();
    }
    let at_most = recorded.iter().filter_map(|options| options.level).min();

    let comments = allocation.components.iter().map(|job| job.comment.as_str());
    let comment = &comments.collect::<Vec<_>>().join(" ");
    let Resources { nodes, cpus, .. } = allocation.resources();
    let flags = if step_flags.is_empty() { vec![None] } else { step_flags };
    let mut all = Vec::new();
    // The rules may differ between components, and any one's exemption covers the whole.
    for job in &allocation.components {
        let facts = Facts {
            comment,
            nodes: Some(nodes),
            cpus: Some(cpus),
            interactive: Some(leader.interactive),
            can_requeue: Some(leader.can_requeue),
            ..Facts::of(job)
        };
        for flag in &flags {
            let asked = Asked { flag: flag.or(job_flag), at_most, record };
            all.push(JobPolicy::of(
                &settings.rules,
                seen.instructions,
                &facts,
                Some(&job.id),
                asked,
            )?);
        }
    }
    if is_hidden {
        return Err(MAY_HAVE_OPTED_OUT.to_owned());
    }
    let (policy, reported) = (mildest(all)?, of_step.into_iter().chain(of_job));
    let asks = |scope: &str| {
        comment_values(comment, "scull-stop").any(|value| value.eq_ignore_ascii_case(scope))
    };
    let step_only = reported.clone().any(|choice| choice.step_only)
        || recorded.iter().any(|options| options.step_only);
    let requeue = asks("requeue")
        || reported.clone().any(|choice| choice.requeue)
        || recorded.iter().any(|options| options.requeue);
    Ok(JobPolicy {
        step_only: policy.step_only || step_only,
        wants_requeue: requeue && leader.can_requeue && !leader.interactive,
        ..policy
    })
}

fn mildest(all: Vec<JobPolicy>) -> Result<JobPolicy, Skipped> {
    let mildest =
        all.into_iter().min_by_key(|policy| (policy.action != Action::Notify, policy.level));
    Ok(mildest.ok_or("it has no nodes")?)
}

#[cfg(test)]
mod tests {
    use scull_cluster::{ActiveStep, Allocation, Level, RawJobId};

    use super::*;
    use crate::{
        Choice, ChoiceKey, Instructions, Levels, Now, Rulebook, SubmitRecord, SubmitRecords,
        SubmitTexts,
    };

    type Report<'a> = (Option<u32>, u32, Option<&'a str>);

    fn policy_with(
        has_plugin: bool,
        reports: &[Report<'_>],
        steps: u32,
        texts: Option<SubmitTexts>,
    ) -> Option<Level> {
        let job =
            ActiveJob { id: "7".into(), raw_id: RawJobId(7), uid: 1000, ..ActiveJob::default() };
        let mut records = SubmitRecords::default();
        records
            .by_id
            .extend(texts.map(|texts| ("7".into(), SubmitRecord::of(&job, &texts).into())));
        let steps = (0..steps).map(|number| ActiveStep {
            job_id: "7".into(),
            number,
            ..ActiveStep::default()
        });
        let allocation = &Allocation::group(vec![job], steps.collect())[0];
        let report = |&(step, uid, level): &Report<'_>| {
            (
                ChoiceKey { job: RawJobId(7), step, uid },
                Choice { level: level.map(Into::into), ..Choice::default() },
            )
        };
        let levels = Levels { default: Level::Balanced, ..Levels::default() };
        let settings = Settings {
            rules: Rulebook { levels, ..Rulebook::default() },
            has_plugin,
            ..Settings::default()
        };
        let seen = Observations {
            now: Now::default(),
            instructions: &Instructions::default(),
            choices: &reports.iter().map(report).collect(),
            records: &records,
        };
        let target = Target { allocation, step: allocation.steps.first() };
        policy_of(&target, &settings, &seen).ok().map(|policy| policy.level)
    }

    fn policy(has_plugin: bool, reports: &[Report<'_>], steps: u32) -> Option<Level> {
        policy_with(has_plugin, reports, steps, None)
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

    #[test]
    fn what_the_plugin_missed_comes_from_slurms_record_and_in_doubt_the_job_is_left_alone() {
        let texts = |line: &str, variable: Option<&str>, srun: Option<&str>| SubmitTexts {
            submit_line: Some(line.into()),
            script: Some(String::new()),
            environment: variable.map(|text| vec![text.into()]),
            steps: Some(srun.map(|line| (0, line.into())).into_iter().collect()),
            may_have_plugin: true,
        };
        let (plain, inherited) = (Some("A=b"), Some("_SLURM_SPANK_OPTION_scull_scull=off"));
        let bare_srun = [(Some(0), 1000, None)];
        for (reports, texts, expected) in [
            (&[][..], texts("sbatch j", plain, Some("srun a")), Some(Level::Balanced)),
            (&[], texts("sbatch j", inherited, Some("srun a")), None),
            (&[], texts("sbatch j", plain, Some("srun --scull=notify a")), Some(Level::Notify)),
            (&[], texts("sbatch j", plain, None), None),
            (&[], texts("sbatch j", None, Some("srun a")), None),
            (
                &[],
                texts("sbatch j --scull=aggressive", plain, Some("srun a")),
                Some(Level::Balanced),
            ),
            (&bare_srun, texts("sbatch --scull=off j", None, None), None),
            (&bare_srun, texts("sbatch j", inherited, None), None),
            (&bare_srun, texts("sbatch j", plain, None), Some(Level::Balanced)),
        ] {
            assert_eq!(
                policy_with(!reports.is_empty(), reports, 1, Some(texts.clone())),
                expected,
                "{texts:?}"
            );
        }
    }
}
