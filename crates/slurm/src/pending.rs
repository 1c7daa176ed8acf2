//! The jobs that wait for nodes.

use std::collections::HashMap;

use anyhow::{Context, Result};
use scull_cluster::{JobId, Timestamp};
use scull_engine::PendingJob;
use scull_nodes::{Concerned, Waiting};

use crate::{
    client::{Client, Delimiter},
    values,
};

/// `None` for an array, a heterogeneous job, and one that names nodes or a reservation.
fn parse(row: [&str; 11]) -> Result<Option<PendingJob>> {
    let [id, user, name, partitions, nodes, limit, required, excluded, reservation, reason, submit] =
        row;
    if id.parse::<u32>().is_err() || ![required, reservation].into_iter().all(values::is_blank) {
        return Ok(None);
    }
    let blocks = ["Held", "held", "Hold", "Dependency"];
    let waiting = Waiting {
        job: Concerned { id: id.into(), user: user.to_owned(), name: name.to_owned() },
        submit: submit.parse()?,
        partitions: partitions.split(',').map(str::to_owned).collect(),
        // Of a range, the most that it may take.
        nodes: values::count(nodes.rsplit('-').next().unwrap_or(nodes))?,
        time_limit_s: values::time_limit(limit)?,
        own_exclusions: if values::is_blank(excluded) {
            String::new()
        } else {
            excluded.to_owned()
        },
        is_blocked: blocks.iter().any(|block| reason.contains(block)),
    };
    Ok(Some(PendingJob { waiting, waits_for_begin: reason == "BeginTime" }))
}

impl Client {
    /// In order of priority.
    pub fn pending_jobs(&self) -> Result<Vec<PendingJob>> {
        let delimiter = Delimiter::random();
        // Only this short form has the excluded nodes.
        let format = "--format=%i %u %j %P %D %l %n %x %v %r %V ".replace(' ', delimiter.as_str());
        let options =
            ["--all", "--local", "--noheader", "--noconvert", "--states=PENDING", "--sort=-p"];
        let output = self.run("squeue", &[&options[..], &[&format]].concat())?;
        let parse = |row: [&str; 11]| {
            parse(row).with_context(|| format!("can't read squeue's row for {}", row[0]))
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
