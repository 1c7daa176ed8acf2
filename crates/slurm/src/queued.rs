//! Some users' waiting batch jobs, task by task, for holds.

use anyhow::Result;
use scull_cluster::{ActiveJob, RawJobId, Resources};
use scull_engine::QueuedJob;

use crate::{Client, values};

const FIELDS: [&str; 19] = [
    "JobArrayID",
    "UserID",
    "UserName",
    "Name",
    "Comment",
    "Account",
    "Partition",
    "QOS",
    "Reservation",
    "NumNodes",
    "NumCPUs",
    "TimeLimit",
    "SubmitTime",
    "EligibleTime",
    "PriorityLong",
    "BatchFlag",
    "Dependency",
    "Deadline",
    "JobID",
];

fn parse(row: [&str; 19]) -> Result<Option<QueuedJob>> {
    let [id, uid, user, name, comment, account, partition, qos, reservation, rest @ ..] = row;
    let [nodes, cpus, limit, submit, begin, priority, batch, dependency, deadline, raw_id] = rest;
    // Someone waits at a terminal for the first, and an update would reach all of the second.
    if batch == "0" || id.contains('+') {
        return Ok(None);
    }
    let text = |field: &str| if values::is_blank(field) { String::new() } else { field.to_owned() };
    let least = |range: &str| values::count(range.split('-').next().unwrap_or(range));
    let job = ActiveJob {
        id: id.into(),
        uid: uid.parse()?,
        user: user.to_owned(),
        name: name.to_owned(),
        comment: text(comment),
        account: text(account),
        partition: partition.to_owned(),
        qos: text(qos),
        reservation: text(reservation),
        raw_id: RawJobId(raw_id.parse()?),
        can_requeue: true,
        has_deadline: deadline.parse::<i64>().is_ok(),
        submit: submit.parse()?,
        time_limit_s: values::time_limit(limit)?,
        resources: Resources { nodes: least(nodes)?, cpus: least(cpus)?, ..Resources::default() },
        ..ActiveJob::default()
    };
    Ok(Some(QueuedJob {
        job,
        begin: begin.parse().ok(),
        is_held: priority == "0",
        conditions: text(dependency),
    }))
}

impl Client {
    /// In order of submission.
    pub fn queued_jobs_of(&self, users: &[&str]) -> Result<Vec<QueuedJob>> {
        let users = format!("--user={}", users.join(","));
        self.squeue(FIELDS, &["--array", "--states=PENDING", "--sort=i", &users], parse)
    }
}
