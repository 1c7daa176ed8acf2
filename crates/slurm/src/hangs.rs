//! What is asked of Slurm about a job that makes no progress.

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::{ActiveJob, Allocation, JobId, hostlist};

use crate::{Client, values};

impl Client {
    /// Whether the step of a job that ended last has failed.
    pub fn has_last_step_failed(&self, job: &Allocation) -> Result<bool> {
        let steps = self.finished_steps(&job.components.iter().collect_vec())?;
        let last = steps.iter().map(|it| &it.1).max_set_by_key(|it| (it.end, it.number));
        Ok(last.iter().any(|step| step.state.is_failure()))
    }

    /// Whether its owner has a job in the queue that may have been submitted by it: since it
    /// began, and from one of its `sessions` or nodes.
    pub fn may_have_submitted(&self, job: &ActiveJob, sessions: &[u32]) -> Result<bool> {
        let nodes = hostlist::expand(&job.node_list)?;
        let row = |[id, submit, session, host]: [&str; 4]| {
            let is_from_it = session.parse().is_ok_and(|it| sessions.contains(&it))
                || nodes.iter().any(|node| host.starts_with(node));
            let is_later = submit.parse().is_ok_and(|time: i64| time >= job.start);
            Ok((is_from_it && is_later && JobId::from(id).whole() != job.id.whole()).then_some(()))
        };
        let fields = ["JobArrayID", "SubmitTime", "AllocSID", "AllocNodes"];
        Ok(!self.squeue(fields, &[&format!("--user={}", job.user)], row)?.is_empty())
    }

    /// The host list that would keep a job off `node` too. `None` if the job named its nodes, or
    /// might never start again: no other node like that one is open to it.
    pub fn exclusions_with(&self, job: &ActiveJob, node: &str) -> Result<Option<String>> {
        if job.id.leader().is_some() || !self.nodes_required_by(job)?.is_empty() {
            return Ok(None);
        }
        // Only the short form has the excluded nodes.
        let jobs = format!("--jobs={}", job.id);
        let listed =
            self.run("squeue", &["--all", "--local", "--noheader", "--format=%x|%f", &jobs])?;
        let (excluded, features) = listed.trim().split_once('|').unwrap_or_default();
        let mut excluded =
            if values::is_blank(excluded) { Vec::new() } else { hostlist::expand(excluded)? };
        let (slots, own) = (self.slots()?, hostlist::expand(&job.node_list)?);
        let Some(suspect) = slots.get(node) else { return Ok(None) };
        let is_choosy = !values::is_blank(features) || job.resources.gpus > 0;
        let has_substitute = slots.iter().any(|(name, it)| {
            let is_alike =
                it.hardware == suspect.hardware && (!is_choosy || it.features == suspect.features);
            is_alike
                && it.is_up
                && it.partitions.contains(&job.partition)
                && !own.contains(name)
                && !excluded.contains(name)
        });
        excluded.push(node.to_owned());
        Ok((has_substitute && job.reservation.is_empty()).then(|| hostlist::fold(&excluded)))
    }
}
