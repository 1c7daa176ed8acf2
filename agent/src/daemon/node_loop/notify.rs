//! Tells owners and the admin of a node that has degraded, and an owner of a hold.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use scull_cluster::{ActiveJob, Timestamp, hostlist, printable};
use scull_nodes::{Act, Concerned, Grade, Health, NodeAction, withholding::about_outlier};
use scull_notify::{Email, Kind};

use crate::{config::Nodes, daemon::agent::Agent};

/// One for each outlier, and one for each job that runs on it.
pub fn called_for(
    nodes: &Nodes,
    ranking: &[Health],
    running: &[ActiveJob],
    now: Timestamp,
) -> Vec<Act> {
    let outliers = ranking.iter().filter(|health| nodes.tell && health.standing == Grade::Outlier);
    let tell = |health: &Health, whom: &str| {
        about_outlier(health, NodeAction::Tell, format!("tell {whom} of {}", health.node), now)
    };
    let mut acts: Vec<_> = outliers.clone().map(|health| tell(health, "the admin")).collect();
    let outliers: HashMap<_, _> = outliers.map(|health| (&health.node, health)).collect();
    for job in running.iter().filter(|job| !job.completing) {
        let concerned =
            || Concerned { id: job.id.clone(), user: job.user.clone(), name: job.name.clone() };
        let own = hostlist::expand(&job.node_list).unwrap_or_default();
        acts.extend(own.iter().filter_map(|node| outliers.get(node)).map(|health| Act {
            job: Some(concerned()),
            ..tell(health, &format!("job {} from {}", job.id, job.start))
        }));
    }
    acts
}

/// Fails if the owner of a running job could be reached in no way.
pub fn tell_owner(agent: &Agent, act: &Act, running: &[ActiveJob]) -> Result<()> {
    let Some(job) = &act.job else { return Ok(()) };
    let (id, reason) = (&job.id, printable(&act.reason));
    let message = match act.action {
        NodeAction::Tell => format!(
            "Node {} of job {id} has degraded: {reason}. The job runs on; save its state if you can.",
            act.nodes.join(",")
        ),
        NodeAction::Delay => format!(
            "Job {id} is held until the nodes are healthier: {reason}. To let it start anyway: \
                 scontrol update JobId={id} StartTime=now"
        ),
        _ => return Ok(()),
    };
    let is_in_output = running
        .iter()
        .find(|it| it.id == *id)
        .is_some_and(|it| agent.try_to(&it.tell(message.clone())));
    let Concerned { id: job, user, name } = job.clone();
    let email = Email {
        kind: Kind::Nodes,
        job: job.to_string(),
        user,
        name,
        reason,
        message,
        ..Email::default()
    };
    let is_sent = agent.notifier().send(&email);
    ensure!(
        is_in_output || is_sent || act.action == NodeAction::Delay,
        "neither its output nor an email took it"
    );
    Ok(())
}

/// One alert for all the acts of a round that tell of a node or a job. Whether an email went.
pub fn tell_admin(agent: &Agent, told: &[&Act]) -> bool {
    let line = |act: &Act| match &act.job {
        Some(job) => format!("Job {} of {} runs on {}.", job.id, job.user, act.nodes.join(",")),
        None => format!("{}: {}.", act.nodes.join(","), act.reason),
    };
    let mut nodes: Vec<_> = told.iter().flat_map(|act| act.nodes.clone()).collect();
    nodes.sort();
    nodes.dedup();
    let lines: Vec<_> = told.iter().map(|act| printable(&line(act))).collect();
    let headline = format!("Degraded: {}", hostlist::fold(&nodes));
    !nodes.is_empty() && agent.notifier().alert(&headline, &lines.join("\n"))
}
