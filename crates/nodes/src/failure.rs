//! Node failures, sifted from what Slurm records about nodes and jobs.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use regex::{Regex, RegexBuilder};
use scull_cluster::{Timestamp, hostlist};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// A job's ending and its node's event are the same failure if they lie this close.
const SAME_FAILURE_S: i64 = 600;
const MAINTENANCE: &str = "maint|upgrad|patch|firmware|reinstall|decommission|planned|scheduled|\
    reboot (asap|requested|issued)|power(ed)? ?(down|off|sav)|^test$|^change$|scull nodes check";

/// One node failing once.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Failure {
    /// When it was noticed.
    pub at: Timestamp,
    /// The node's name.
    pub node: String,
    /// Slurm's reason, or the file's word for it. May be empty.
    pub kind: String,
}

/// A period in which Slurm had a node out of service.
#[derive(Debug, Clone, PartialEq, Default)]
#[allow(missing_docs)]
pub struct Event {
    pub node: String,
    pub start: Timestamp,
    /// `None` while it lasts.
    pub end: Option<Timestamp>,
    /// Such as `DOWN*` or `DRAIN`. A maintenance reservation is `MAINT`, on a host list.
    pub state: String,
    pub reason: String,
}

/// A job that ended NODE_FAIL.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub struct LostJob {
    pub end: Timestamp,
    pub node_list: String,
}

/// What counts as a failure: the `[nodes.failures]` table.
#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sieve {
    /// Reasons that mean planned work.
    #[default(MAINTENANCE.to_owned())]
    pub maintenance: String,
    /// Reasons for which a drain is a failure too.
    #[default("^NHC")]
    pub failing_drain: String,
    /// So many nodes going down together are an outage.
    #[default(10)]
    pub outage_nodes: usize,
    /// What together means.
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(600))]
    pub outage_within: Duration,
}

/// The failures in a record, and a count of what was left out.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Sifted {
    /// Oldest first.
    #[serde(skip)]
    pub failures: Vec<Failure>,
    /// Planned work.
    pub maintenance: usize,
    /// Nodes that went down in a mass outage.
    pub in_outages: usize,
    /// NODE_FAIL jobs of several nodes, of which no event says which one failed.
    pub unattributed_jobs: usize,
}

impl Sieve {
    /// Fails on a pattern or a bound that can't be used.
    pub fn validate(&self) -> Result<()> {
        anyhow::ensure!(self.outage_nodes >= 2, "outage_nodes must be at least 2");
        self.patterns().map(drop)
    }

    fn patterns(&self) -> Result<[Regex; 2]> {
        // An empty pattern is meant to match nothing, not everything.
        let compile = |pattern: &str| {
            RegexBuilder::new(if pattern.is_empty() { r"[^\s\S]" } else { pattern })
                .case_insensitive(true)
                .build()
        };
        Ok([
            compile(&self.maintenance).context("maintenance")?,
            compile(&self.failing_drain).context("failing_drain")?,
        ])
    }

    /// A plain list of failures, less maintenance and outages.
    pub fn sift_list(&self, mut failures: Vec<Failure>) -> Result<Sifted> {
        let ([maintenance, _], all) = (self.patterns()?, failures.len());
        failures.retain(|failure| !maintenance.is_match(&failure.kind));
        let sifted = Sifted { maintenance: all - failures.len(), failures, ..Sifted::default() };
        Ok(self.without_outages(sifted))
    }

    /// The failures in Slurm's record.
    pub fn sift_record(&self, events: &[Event], jobs: &[LostJob]) -> Result<Sifted> {
        let [maintenance, failing_drain] = self.patterns()?;
        let mut by_node = HashMap::<String, Vec<&Event>>::new();
        for event in events {
            for node in hostlist::expand(&event.node)? {
                by_node.entry(node).or_default().push(event);
            }
        }
        let is_planned =
            |event: &Event| event.state.contains("MAINT") || maintenance.is_match(&event.reason);
        let is_failure = |event: &Event| {
            ["DOWN", "FAIL"].iter().any(|state| event.state.starts_with(state))
                || (event.state.starts_with("DRAIN") && failing_drain.is_match(&event.reason))
        };
        let mut sifted = Sifted::default();
        for (node, events) in &mut by_node {
            events.sort_by_key(|event| (event.start, !is_planned(event)));
            // Slurm opens a new event whenever the state or reason of a node that is out changes.
            let (mut out_until, mut is_explained) = (Timestamp::MIN, false);
            for event in events.iter() {
                let is_new_absence = event.start > out_until;
                is_explained &= !is_new_absence;
                out_until = out_until.max(event.end.unwrap_or(Timestamp::MAX));
                if is_planned(event) {
                    is_explained = true;
                    sifted.maintenance += usize::from(is_new_absence);
                } else if is_failure(event) && !std::mem::replace(&mut is_explained, true) {
                    let (node, kind) = (node.clone(), event.reason.clone());
                    sifted.failures.push(Failure { at: event.start, node, kind });
                }
            }
        }

        let mut last_lost = HashMap::new();
        for job in jobs.iter().sorted_by_key(|job| job.end) {
            let nodes = hostlist::expand(&job.node_list).unwrap_or_default();
            let explains = |event: &&Event| {
                let end = if is_planned(event) { event.end } else { Some(event.start) };
                (is_planned(event) || is_failure(event))
                    && event.start - SAME_FAILURE_S <= job.end
                    && end.is_none_or(|end| job.end <= end + SAME_FAILURE_S)
            };
            if nodes.iter().filter_map(|node| by_node.get(node)).flatten().any(explains) {
                continue;
            }
            let [node] = &nodes[..] else {
                sifted.unattributed_jobs += 1;
                continue;
            };
            let before = last_lost.insert(node.clone(), job.end);
            if before.is_none_or(|at| job.end - at > SAME_FAILURE_S) {
                let (node, kind) = (node.clone(), "a job ended NODE_FAIL".to_owned());
                sifted.failures.push(Failure { at: job.end, node, kind });
            }
        }
        Ok(self.without_outages(sifted))
    }

    fn without_outages(&self, mut sifted: Sifted) -> Sifted {
        let failures = &mut sifted.failures;
        failures.sort();
        let within_s = self.outage_within.as_secs() as i64;
        let mut in_outage = vec![false; failures.len()];
        let mut marked_to = 0;
        for (first, failure) in failures.iter().enumerate() {
            let end = failures.partition_point(|other| other.at <= failure.at + within_s);
            let mut nodes = failures[first..end].iter().map(|failure| &failure.node).unique();
            if nodes.nth(self.outage_nodes.saturating_sub(1)).is_some() {
                in_outage[first.max(marked_to)..end].fill(true);
                marked_to = end;
            }
        }
        sifted.in_outages = in_outage.iter().filter(|&&is| is).count();
        let mut in_outage = in_outage.into_iter();
        failures.retain(|_| in_outage.next() == Some(false));
        sifted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(node: &str, (start, end): (i64, i64), state: &str, reason: &str) -> Event {
        Event {
            node: node.into(),
            start,
            end: Some(end),
            state: state.into(),
            reason: reason.into(),
        }
    }

    fn listed(sifted: &Sifted) -> Vec<(i64, &str)> {
        sifted.failures.iter().map(|failure| (failure.at, failure.node.as_str())).collect()
    }

    #[test]
    fn a_node_fails_once_an_absence_and_never_during_planned_work() {
        let events = [
            event("a", (100, 200), "DOWN*", "Not responding"),
            event("a", (200, 900), "DOWN", "bad DIMM"),
            event("a", (5000, 6000), "DRAIN", "NHC: check_hw_ib failed"),
            event("b", (100, 300), "DRAIN", "BIOS upgrade"),
            event("b", (300, 400), "DOWN*", "Not responding"),
            event("c", (100, 300), "DRAIN", "for a benchmark"),
            event("d[1-2]", (50, 9000), "MAINT", ""),
            event("d2", (7000, 8000), "DOWN*", "Not responding"),
            event("d2", (9500, 9600), "DOWN", "Node unexpectedly rebooted"),
        ];
        let sifted = Sieve::default().sift_record(&events, &[]).unwrap();
        assert_eq!(listed(&sifted), [(100, "a"), (5000, "a"), (9500, "d2")]);
        assert_eq!(sifted.maintenance, 3);
    }

    #[test]
    fn a_lost_job_blames_its_node_only_where_that_is_certain_and_news() {
        let lost = |end, nodes: &str| LostJob { end, node_list: nodes.into() };
        let jobs = [lost(90, "n[1-4]"), lost(5000, "n[2-3]"), lost(7000, "n4"), lost(7002, "n4")];
        let events = [event("n1", (100, 200), "DOWN", "Not responding")];
        let sifted = Sieve::default().sift_record(&events, &jobs).unwrap();
        assert_eq!(
            (listed(&sifted), sifted.unattributed_jobs),
            (vec![(100, "n1"), (7000, "n4")], 1)
        );
    }

    #[test]
    fn many_nodes_together_are_an_outage_but_one_node_many_times_is_not() {
        let failure = |at, node: String| Failure { at, node, kind: String::new() };
        let outage = (0..12).map(|n| failure(10_000 + 30 * n, format!("n{n}")));
        let flapping = (0..12).map(|n| failure(n, "x".into()));
        let sifted = Sieve::default().sift_list(outage.chain(flapping).collect()).unwrap();
        assert_eq!((sifted.in_outages, sifted.failures.len()), (12, 12));
        assert!(sifted.failures.iter().all(|failure| failure.node == "x"));
    }
}
