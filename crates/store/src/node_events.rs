//! Slurm's record of nodes that were out of service, and of the jobs that they took with them.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::params;
use scull_cluster::Timestamp;
use scull_nodes::{Event, Failure, LostJob, Sieve, Sifted, suspects};

use crate::Store;

/// A broken part repeats its line, and the node often goes down soon after.
const SAME_FAILURE_S: i64 = 6 * 3600;

impl Store {
    /// Adds these events, or brings them up to date.
    pub fn put_node_events(&self, events: &[Event]) -> Result<()> {
        let mut upsert = self.connection.prepare_cached(
            "INSERT INTO node_events VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET end = ?4, reason = ?5 WHERE end IS NOT ?4 OR reason != ?5",
        )?;
        for it in events {
            upsert.execute(params![it.node, it.start, it.state, it.end, it.reason])?;
        }
        Ok(())
    }

    /// The node failures since `time`.
    pub fn node_failures(&self, sieve: &Sieve, time: Timestamp) -> Result<Sifted> {
        let mut sifted = self.failures_by_slurm(sieve, time)?;
        self.add_own_findings(&mut sifted, time)?;
        sifted.failures.retain(|failure| failure.at >= time);
        Ok(sifted)
    }

    /// Those that took a node out of service, from `time` or sooner.
    pub fn failures_by_slurm(&self, sieve: &Sieve, time: Timestamp) -> Result<Sifted> {
        let query =
            "SELECT node, start, end, state, reason FROM node_events WHERE coalesce(end, ?1) >= ?1";
        let events: Vec<_> = self.rows(query, [time], |row| {
            let (node, start, end, state, reason) = row.try_into()?;
            Ok(Event { node, start, end, state, reason })
        })?;
        let query = "SELECT end, node_list FROM jobs WHERE state = 'NODE_FAIL' AND end >= ?";
        let jobs: Vec<_> = self
            .rows(query, [time], |row| Ok(LostJob { end: row.get(0)?, node_list: row.get(1)? }))?;
        sieve.sift_record(&events, &jobs)
    }

    /// Adds the failures that scull saw by itself, from `time` or sooner: a known fault in a node's
    /// log, and being the suspect in several users' hangs.
    pub fn add_own_findings(&self, sifted: &mut Sifted, time: Timestamp) -> Result<()> {
        let blamed = self.blamed_nodes(time.saturating_sub(suspects::HANGS_WITHIN_S))?;
        sifted
            .failures
            .extend(suspects::of_hangs(&blamed, self.value("SELECT count(*) FROM nodes", [])?));
        let mut times = sifted.failures.iter().map(|it| (it.node.clone(), it.at)).into_group_map();
        for fault in self.faults_since(time)?.into_iter().filter(|it| it.counts) {
            let others = times.entry(fault.node.clone()).or_default();
            if others.iter().all(|at| (at - fault.at).abs() > SAME_FAILURE_S) {
                others.push(fault.at);
                sifted.failures.push(Failure { at: fault.at, node: fault.node, kind: fault.fault });
            }
        }
        sifted.failures.sort_by_key(|failure| failure.at);
        Ok(())
    }
}
