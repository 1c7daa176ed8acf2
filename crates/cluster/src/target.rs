//! What the dynamic policy judges: each srun step, or a job that has none.

use std::collections::HashSet;

use anyhow::Result;

use crate::{ActiveJob, Allocation, Run, Timestamp, WholeStep, hostlist};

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
}
