//! What the dynamic policy judges: each srun step, or a job that has none.

use std::collections::HashMap;

use anyhow::Result;
use scull_policy::{
    decision::{Run, Scope},
    hostlist,
    job::{Resources, Timestamp},
    rules::{Action, Facts},
};
use scull_slurm::{ActiveJob, Allocation, WholeStep};
use scull_store::{Choice, ChoiceKey, UserSettings};

use super::terms::{JobPolicy, Skipped};
use crate::config::Config;

/// How far the agent's clock may lag slurmctld's.
const CLOCK_SKEW_S: i64 = 60;

pub type Choices = HashMap<ChoiceKey, Choice>;

/// What its owner reported of a job, or of one of its steps.
pub fn choice_for<'a>(
    choices: &'a Choices,
    job: &ActiveJob,
    step: Option<u32>,
) -> Option<&'a Choice> {
    let choice = choices.get(&ChoiceKey { raw_job_id: job.raw_id, step, uid: job.uid });
    // An older one was about an earlier job with this id.
    choice.filter(|choice| choice.at >= job.start - CLOCK_SKEW_S)
}

/// Names a target from tick to tick.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub run: Run,
    pub step: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub allocation: &'a Allocation,
    /// `None` for a job that is judged as a whole.
    pub step: Option<&'a WholeStep>,
}

impl<'a> Target<'a> {
    /// The target with this key, if it still runs in the allocation.
    pub fn find(allocation: &'a Allocation, key: &Key) -> Option<Target<'a>> {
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

    pub fn job(&self) -> &'a ActiveJob {
        self.jobs().next().unwrap_or(self.allocation.leader())
    }

    pub fn key(&self) -> Key {
        Key { run: self.job().run(), step: self.step.map(|step| step.number) }
    }

    pub fn start(&self) -> Timestamp {
        self.step.map_or(self.job().start, |step| step.start)
    }

    pub fn nodes(&self) -> Result<Vec<String>> {
        let lists: Vec<_> = match self.step {
            Some(step) => step.parts.iter().map(|part| &part.node_list).collect(),
            None => self.jobs().map(|job| &job.node_list).collect(),
        };
        let mut nodes = lists
            .into_iter()
            .map(|list| hostlist::expand(list))
            .collect::<Result<Vec<_>>>()?
            .concat();
        nodes.sort_unstable();
        nodes.dedup();
        Ok(nodes)
    }

    /// Its terms, and what a stop of it ends.
    pub fn terms(
        &self,
        config: &Config,
        choices: &Choices,
        wishes: &UserSettings,
    ) -> Result<(JobPolicy, Scope), Skipped> {
        let (leader, number) = (self.allocation.leader(), self.step.map(|step| step.number));
        let choice = |job: &ActiveJob, step| choice_for(choices, job, step);
        let of_job = choice(leader, None);
        let mut own: Vec<_> = if number.is_some() {
            self.jobs().map(|job| choice(job, number)).collect()
        } else {
            vec![of_job]
        };
        if own.iter().any(Option::is_some) {
            own.retain(Option::is_some);
        } else if config.plugin.is_some() {
            return Err("the plugin never reported it, so its level isn't known".to_owned());
        }
        let comments: Vec<_> =
            self.allocation.components.iter().map(|job| job.comment.as_str()).collect();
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
                nodes: Some(nodes),
                cpus: Some(cpus),
                interactive: Some(leader.interactive),
                can_requeue: Some(leader.can_requeue),
                ..job.facts()
            };
            all.push(JobPolicy::of(config, wishes, &facts, &job.id, flag, &comments.join(" "))?);
        }
        let terms = all
            .into_iter()
            .min_by_key(|terms| (terms.action != Action::Notify, terms.level))
            .ok_or("it has no nodes")?;
        let asked_for_step = terms.action == Action::CancelStep
            || own.into_iter().chain([of_job]).flatten().any(|choice| choice.step_only);
        let step_alone = number.is_some() && (asked_for_step || self.allocation.steps.len() > 1);
        Ok((terms, if step_alone { Scope::Step } else { Scope::Job }))
    }
}

#[cfg(test)]
mod tests {
    use scull_policy::level::Level;
    use scull_slurm::ActiveStep;

    use super::*;

    fn terms(
        config: &str,
        reports: &[(Option<u32>, u32, Option<&str>)],
        steps: u32,
    ) -> Option<(Level, Scope)> {
        let job = ActiveJob { id: "7".into(), raw_id: 7, uid: 1000, ..ActiveJob::default() };
        let steps = (0..steps).map(|number| ActiveStep {
            job_id: "7".into(),
            number,
            ..ActiveStep::default()
        });
        let allocation = &Allocation::group(vec![job], steps.collect())[0];
        let report = |&(step, uid, level): &(_, _, Option<&str>)| {
            (
                ChoiceKey { raw_job_id: 7, step, uid },
                Choice { at: 0, level: level.map(Into::into), step_only: false, checkpoint: None },
            )
        };
        Target { allocation, step: allocation.steps.first() }
            .terms(
                &toml::from_str(config).unwrap(),
                &reports.iter().map(report).collect(),
                &UserSettings::default(),
            )
            .ok()
            .map(|(terms, scope)| (terms.level, scope))
    }

    const PLUGIN: &str = "levels.default = 'balanced'\nplugin.listen = '127.0.0.1:1'";

    #[test]
    fn with_a_plugin_only_what_its_owner_reported_is_judged() {
        assert_eq!(terms(PLUGIN, &[], 0), None);
        assert_eq!(terms(PLUGIN, &[(None, 1001, Some("aggressive"))], 0), None);
        assert_eq!(terms(PLUGIN, &[(None, 1000, Some("aggressive"))], 1), None);
        assert_eq!(terms(PLUGIN, &[(None, 1000, None)], 0), Some((Level::Balanced, Scope::Job)));
        assert_eq!(terms("", &[], 1), Some((Level::Notify, Scope::Job)));
    }

    #[test]
    fn a_step_has_its_jobs_level_unless_it_names_one_and_stops_alone_in_company() {
        let job = (None, 1000, Some("cautious"));
        assert_eq!(
            terms(PLUGIN, &[job, (Some(0), 1000, None)], 2),
            Some((Level::Cautious, Scope::Step))
        );
        assert_eq!(terms(PLUGIN, &[job, (Some(0), 1000, Some("off"))], 1), None);
    }
}
