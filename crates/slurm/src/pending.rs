//! The jobs that wait for nodes.

use std::collections::HashMap;

use anyhow::{Context, Result};
use scull_cluster::{JobId, Timestamp};
use scull_engine::Facts;
use scull_nodes::{Concerned, Waiting};

use crate::{
    client::{Client, Delimiter},
    values,
};

/// A plain job that names no nodes and no reservation. An update to an array or a heterogeneous
/// job would reach all of it.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct PendingJob {
    pub waiting: Waiting,
    comment: String,
    account: String,
    qos: String,
    cpus: u32,
    /// Whether its begin time is all that it waits for.
    pub waits_for_begin: bool,
}

impl PendingJob {
    /// What the site's rules ask of it.
    pub fn facts(&self) -> Facts<'_> {
        let Waiting { job, partitions, nodes, .. } = &self.waiting;
        Facts {
            user: &job.user,
            name: &job.name,
            comment: &self.comment,
            partition: partitions.first().filter(|_| partitions.len() == 1).map(String::as_str),
            account: Some(&self.account),
            qos: Some(&self.qos),
            reservation: Some(""),
            nodes: Some(*nodes),
            cpus: Some(self.cpus),
            ..Facts::default()
        }
    }

    fn parse(row: [&str; 15]) -> Result<Option<PendingJob>> {
        let [id, user, name, partitions, nodes, limit, required, excluded, rest @ ..] = row;
        let [reservation, reason, comment, submit, account, qos, cpus] = rest;
        if id.parse::<u32>().is_err() || ![required, reservation].into_iter().all(values::is_blank)
        {
            return Ok(None);
        }
        let text =
            |field: &str| if values::is_blank(field) { String::new() } else { field.to_owned() };
        let blocks = ["Held", "held", "Hold", "Dependency"];
        Ok(Some(PendingJob {
            waiting: Waiting {
                job: Concerned { id: id.into(), user: user.to_owned(), name: name.to_owned() },
                submit: submit.parse()?,
                partitions: partitions.split(',').map(str::to_owned).collect(),
                // Of a range, the most that it may take.
                nodes: values::count(nodes.rsplit('-').next().unwrap_or(nodes))?,
                time_limit_s: values::time_limit(limit)?,
                own_exclusions: text(excluded),
                is_blocked: blocks.iter().any(|it| reason.contains(it)),
            },
            comment: text(comment),
            account: text(account),
            qos: text(qos),
            cpus: values::count(cpus)?,
            waits_for_begin: reason == "BeginTime",
        }))
    }
}

impl Client {
    /// In order of priority.
    pub fn pending_jobs(&self) -> Result<Vec<PendingJob>> {
        let delimiter = Delimiter::random();
        // Only this short form has the excluded nodes.
        let format = "--format=%i %u %j %P %D %l %n %x %v %r %k %V %a %q %C "
            .replace(' ', delimiter.as_str());
        let options =
            ["--all", "--local", "--noheader", "--noconvert", "--states=PENDING", "--sort=-p"];
        let output = self.run("squeue", &[&options[..], &[&format]].concat())?;
        let parse = |row: [&str; 15]| {
            PendingJob::parse(row)
                .with_context(|| format!("can't read squeue's row for {}", row[0]))
        };
        let rows = delimiter.rows(&output).context("squeue")?;
        rows.into_iter().filter_map(|row| parse(row).transpose()).collect()
    }

    /// When each pending job may begin, where that is known.
    pub fn begin_times(&self) -> Result<HashMap<JobId, Timestamp>> {
        let pairs =
            self.squeue(["JobArrayID", "EligibleTime"], &["--states=PENDING"], |[id, time]| {
                Ok(time.parse().ok().map(|time| (id.into(), time)))
            })?;
        Ok(pairs.into_iter().collect())
    }
}
