//! Questions about one job that are asked only when it is at stake.

use anyhow::Result;
use scull_cluster::{ActiveJob, JobId, RawJobId, hostlist};
use scull_engine::Dependent;

use crate::{Client, queue::none_if_purged, values};

impl Client {
    /// The waiting and running jobs that any spelling of an id stands for, with their owners.
    pub fn jobs_named(&self, id: &str) -> Result<Vec<(JobId, RawJobId, String)>> {
        let row = |[id, raw_id, user]: [&str; 3]| {
            Ok(Some((id.into(), RawJobId(raw_id.parse()?), user.into())))
        };
        none_if_purged(self.squeue(
            ["JobArrayID", "JobID", "UserName"],
            &[&format!("--jobs={id}")],
            row,
        ))
    }

    /// The nodes that a job asked for by name.
    pub fn nodes_required_by(&self, job: &ActiveJob) -> Result<Vec<String>> {
        let filter = format!("--jobs={}", job.id.whole());
        let lists = self.squeue(["ReqNodes"], &[&filter], |[list]| Ok(hostlist::expand(list).ok()));
        Ok(none_if_purged(lists)?.concat())
    }

    /// Every waiting job that depends on another, or is held. Slurm may drop a held job's dependency.
    pub fn dependents(&self) -> Result<Vec<Dependent>> {
        let row = |[id, conditions, priority, user]: [&str; 4]| {
            let conditions = if values::is_blank(conditions) { "" } else { conditions };
            // scontrol takes a list of tasks without their throttle, as in `9_[1-40%4]`.
            let id = id.split_once('%').map_or(id.to_owned(), |(tasks, _)| format!("{tasks}]"));
            let job = Dependent {
                id: id.into(),
                conditions: conditions.into(),
                is_held: priority == "0",
                user: user.into(),
            };
            Ok(Some(job).filter(|job| job.is_held || !job.conditions.is_empty()))
        };
        self.squeue(
            ["JobArrayID", "Dependency", "PriorityLong", "UserName"],
            &["--states=PENDING"],
            row,
        )
    }

    /// The same owner's waiting jobs that depend on this one.
    pub fn dependents_of(&self, user: &str, id: &JobId) -> Result<Vec<String>> {
        let row = |[own, conditions]: [&str; 2]| {
            let job = Dependent { conditions: conditions.into(), ..Dependent::default() };
            Ok(job.waits_for(id).then(|| own.to_owned()))
        };
        self.squeue(
            ["JobArrayID", "Dependency"],
            &["--states=PENDING", &format!("--user={user}")],
            row,
        )
    }
}
