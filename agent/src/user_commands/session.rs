//! Who asks, what they may see, and which job they mean.

use anyhow::{Context as _, Result, ensure};
use nix::unistd::{Uid, User, geteuid};
use scull_cluster::{JobId, Outcome, RawJobId, Timestamp};
use scull_engine::Decision;
use scull_store::Store;

use crate::{agent_status::Snapshot, config::Config};

pub struct Caller {
    pub(super) name: String,
    pub(super) is_admin: bool,
    /// Whether the answer has to fit in one message.
    pub(super) is_remote: bool,
}

impl Caller {
    /// Someone who asks the agent.
    pub fn remote(uid: u32, config: &Config) -> Result<Caller> {
        let uid = Uid::from_raw(uid);
        let name = User::from_uid(uid)?
            .with_context(|| format!("user {uid} isn't known on the agent's host"))?
            .name;
        let is_admin = uid.is_root() || uid == geteuid() || config.access.admins.contains(&name);
        Ok(Caller { name, is_admin, is_remote: true })
    }

    /// Whoever runs this process, who may write the store.
    pub fn local() -> Caller {
        let name = User::from_uid(geteuid()).ok().flatten().map_or(String::new(), |user| user.name);
        Caller { name, is_admin: true, is_remote: false }
    }

    pub(super) fn may_see(&self, owner: &str) -> bool {
        self.is_admin || self.name == owner
    }

    /// An owner who knew that their job was spared could steer the estimate.
    pub(super) fn may_know_of(&self, decision: &Decision) -> bool {
        self.is_admin || self.name == decision.user && decision.outcome != Outcome::Spared
    }
}

/// One command's view of the store.
pub struct Session<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub caller: Caller,
}

/// A result as JSON and as text.
pub type Output = (serde_json::Value, String);

impl Session<'_> {
    /// Another user's job is answered like one that doesn't exist.
    pub(super) fn decisions_under(&self, id: &str) -> Result<Vec<Decision>> {
        let mut decisions: Vec<Decision> = self.store.acts_under(id, Timestamp::MIN)?;
        decisions.retain(|decision| self.caller.may_know_of(decision));
        Ok(decisions)
    }

    /// The caller's waiting or running job, or array, that any spelling stands for, and its owner.
    pub fn present_job(&self, spelling: &str) -> Result<(JobId, String)> {
        let id = checked(spelling)?;
        // A job under notice needs no answer from Slurm, which may be just what is failing.
        let rows = Snapshot::load_fresh(self.store)?.unwrap_or_default().watched;
        let noticed = rows
            .into_iter()
            .filter(|row| row.has_notice)
            .map(|row| (row.job, row.raw_id, row.user));
        let mut jobs: Vec<_> = noticed
            .filter(|(job, raw_id, _)| job.is_under(id) || id.parse() == Ok(raw_id.0))
            .collect();
        if jobs.is_empty() {
            jobs = self.config.slurm_client().jobs_named(id)?;
            // squeue takes `7+1` for job 7, whatever that is.
            jobs.retain(|job| !id.contains('+') || job.0.leader().is_some());
        }
        let owner =
            jobs.first().map(|job| job.2.clone()).filter(|owner| self.caller.may_see(owner));
        let owner =
            owner.with_context(|| format!("you have no job {id} that is waiting or running"))?;
        Ok((resolve(id, jobs.into_iter().map(|job| (job.0, job.1))), owner))
    }

    /// The job or array that any spelling stands for, whether or not it still runs.
    pub fn past_job(&self, spelling: &str) -> Result<JobId> {
        let id = checked(spelling)?;
        let Ok(raw_id) = id.parse().map(RawJobId) else { return Ok(id.into()) };
        let watched =
            Snapshot::load(self.store)?.watched.into_iter().find(|row| row.raw_id == raw_id);
        let mut known = watched.map(|row| row.job).or(self.store.job_with_raw_id(raw_id)?);
        if known.is_none() && self.decisions_under(id)?.is_empty() {
            // With no Slurm here, the id is taken as it is.
            known = self.config.slurm_client().job_with_raw_id(raw_id).ok().flatten();
        }
        Ok(resolve(id, known.into_iter().map(|job| (job, raw_id))))
    }
}

/// An array's own id is also the raw id of its last task, and stands for the array.
fn resolve(id: &str, mut jobs: impl Iterator<Item = (JobId, RawJobId)>) -> JobId {
    let by_raw_id = jobs.find(|(job, raw_id)| id.parse() == Ok(raw_id.0) && !job.is_under(id));
    by_raw_id.map_or(id.into(), |(job, _)| job)
}

/// It goes into a Slurm command. `7_*` is how Slurm spells a whole array. A step stands for its job.
fn checked(spelling: &str) -> Result<&str> {
    let is_number = |part: &str| part.parse::<u32>().is_ok_and(|number| number.to_string() == part);
    let of_step = spelling.split_once('.').filter(|(_, step)| is_number(step)).map(|it| it.0);
    let id = of_step.or(spelling.strip_suffix("_*")).unwrap_or(spelling);
    ensure!(
        id.splitn(2, ['_', '+']).all(is_number),
        "{spelling:?} is not a job id such as 7, 7_2 or 8+1"
    );
    Ok(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_raw_id_stands_for_its_task_or_component_and_an_arrays_own_for_the_array() {
        let jobs = [("72_1", 74), ("72_2", 72), ("8+0", 8), ("8+1", 9)]
            .map(|(id, raw)| (id.into(), RawJobId(raw)));
        let named = ["74", "72", "72_2", "72_*", "9", "8", "74.0"]
            .map(|id| resolve(checked(id).unwrap(), jobs.iter().cloned()));
        assert_eq!(named, ["72_1", "72", "72_2", "72", "8+1", "8", "72_1"]);
    }
}
