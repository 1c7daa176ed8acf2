//! Questions about one job that are asked only when it is at stake.

use anyhow::Result;
use scull_cluster::{ActiveJob, JobId, RawJobId, hostlist};
use scull_engine::{Script, idle_by_design};

use crate::{Client, queue::none_if_purged};

/// How Slurm says that it will never give this user a script.
const REFUSALS: [&str; 3] = ["Invalid user id", "permission denied", "script not specified"];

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

    /// What a batch job's script runs. Only its owner, an Operator and SlurmUser may read it.
    pub fn script_of(&self, job: &ActiveJob) -> Script {
        let id = job.id.leader().unwrap_or(job.raw_id).0.to_string();
        // scontrol may report a failure on stderr alone.
        let read = self.run_for_both("scontrol", &["write", "batch_script", &id, "-"]);
        match read.unwrap_or_else(|error| (String::new(), error.to_string())) {
            (_, complaint) if REFUSALS.iter().any(|it| complaint.contains(it)) => Script::Ordinary,
            (script, _) if script.is_empty() => Script::Unread,
            (script, _) => idle_by_design(&script).map_or(Script::Ordinary, Script::IdleByDesign),
        }
    }

    /// The same owner's waiting jobs that depend on this one.
    pub fn dependents_of(&self, user: &str, id: &JobId) -> Result<Vec<String>> {
        self.squeue(
            ["JobArrayID", "Dependency"],
            &["--states=PENDING", &format!("--user={user}")],
            |[own, conditions]| Ok(depends_on(conditions, id).then(|| own.to_owned())),
        )
    }
}

/// From conditions such as `afterok:7_*(unfulfilled),after:9+10(unfulfilled)`.
fn depends_on(conditions: &str, id: &JobId) -> bool {
    let mut named =
        conditions.split([':', ',', '?', '(']).map(|word| word.split('+').next().unwrap_or(word));
    named.any(|other| other == id.whole() || other.trim_end_matches("_*") == id.submission())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_on_an_array_is_one_on_each_task_and_a_delay_is_no_job() {
        let conditions =
            "afterok:7_*(unfulfilled),after:9+10(unfulfilled)?afterany:12_3(unfulfilled)";
        assert_eq!(
            ["7_2", "9", "12_3", "12_4", "10", "71"].map(|id| depends_on(conditions, &id.into())),
            [true, true, true, false, false, false]
        );
    }
}
