//! Whether Slurm answers.

use anyhow::Result;
use scull_cluster::count;

use super::finding::{Finding, Status};
use crate::context::{Context, now};

pub fn check(context: &Context) -> Result<Option<Finding>> {
    let slurm = context.config.slurm_client();
    Ok(Some(match slurm.inventory().and_then(|nodes| Ok((nodes, slurm.active_jobs()?))) {
        Ok((nodes, jobs)) => {
            let (nodes, jobs) =
                (count(nodes.len() as u64, "node"), count(jobs.len() as u64, "job"));
            Finding::new(format!("{nodes}, held by {jobs}"))
        }
        Err(error) => {
            let finding = Finding::new("can't read the nodes and the queue");
            let fix = "run scull where sinfo and squeue work, or name slurm.conf in [slurm] conf";
            finding.with_problem(Status::Failed, format!("{error:#}"), fix)
        }
    }))
}

pub fn check_accounting(context: &Context) -> Result<Option<Finding>> {
    let answered = context.config.slurm_client().finished_between(now() - 60, now());
    let fix = "start slurmdbd; scull reads job history from it";
    Ok(Some(Finding::of(answered.map(|_| "sacct answers".to_owned()), Status::Failed, fix)))
}
