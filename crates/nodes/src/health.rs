//! Each node's health, from its failures, its jobs and its sensors.

use std::collections::BTreeSet;

use itertools::Itertools;
use scull_cluster::{Timestamp, count, number, span};
use serde::{Deserialize, Serialize};

use crate::{
    DAY_S, Failure,
    sensors::{Memory, Outlier},
    suspects::Suspect,
};

/// A failure says less about its node as it ages, by a factor of e in this many days.
const FADE_DAYS: f64 = 14.0;
/// The cluster's own rate counts for so many of a node's failures.
const PRIOR_FAILURES: f64 = 0.2;
/// A node that is expected to fail so many times as often as one with a clean record is weak.
const WEAK_RATIO: f64 = 3.0;
const OUTLIER_LEASE_S: i64 = 12 * 3600;

/// Where a node stands, the best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    /// Nothing speaks against it.
    #[default]
    Sound,
    /// Nothing speaks against it, but readings are missing or can't be judged.
    Unknown,
    /// Fit for short jobs.
    Weak,
    /// A sensor is far off.
    Outlier,
}

impl Grade {
    /// Its name in the output.
    pub fn name(self) -> &'static str {
        ["sound", "unknown", "weak", "outlier"][self as usize]
    }

    /// As the static model reads it.
    pub fn concern(self) -> Option<f32> {
        [Some(0.0), None, Some(1.0), Some(2.0)][self as usize]
    }
}

/// One node's health.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Health {
    pub node: String,
    pub standing: Grade,
    /// Expected, from its record and the cluster's. 0 where no failure is on record.
    pub failures_per_day: f64,
    /// How far its furthest reading is off; `None` where none was judged.
    pub sigma: Option<f64>,
    pub reasons: Vec<String>,
    /// The readings that make it an outlier.
    pub outliers: Vec<Outlier>,
    /// When the latest of them was taken.
    pub outlier_at: Option<Timestamp>,
}

/// What is known about the nodes.
#[derive(Clone, Copy)]
pub struct HealthInputs<'a> {
    /// In order, and none after the moment of ranking.
    pub failures: &'a [Failure],
    /// How many nodes the cluster has beside those that are ranked, none of which has failed.
    pub unnamed: usize,
    /// The nodes that break jobs.
    pub suspects: &'a [Suspect],
    /// `None` where the site reads no sensors.
    pub sensors: Option<&'a Memory>,
}

/// The best first.
pub fn rank(nodes: &BTreeSet<String>, evidence: HealthInputs<'_>, now: Timestamp) -> Vec<Health> {
    let days = |since: Timestamp| (now - since) as f64 / DAY_S as f64;
    let by_node = evidence.failures.iter().into_group_map_by(|it| &it.node);
    // A short record is not taken for a high rate.
    let record_days = evidence.failures.first().map_or(0.0, |it| days(it.at)).max(FADE_DAYS);
    let usual =
        evidence.failures.len() as f64 / (record_days * (nodes.len() + evidence.unnamed) as f64);
    let exposure_days =
        PRIOR_FAILURES / usual + FADE_DAYS * (1.0 - (-record_days / FADE_DAYS).exp());

    let judge = |node: &String| {
        let own = by_node.get(node).map_or(&[][..], Vec::as_slice);
        let faded: f64 = own.iter().map(|it| (-days(it.at) / FADE_DAYS).exp()).sum();
        let failures_per_day = (PRIOR_FAILURES + faded) / exposure_days;
        let mut health = Health { node: node.clone(), failures_per_day, ..Health::default() };
        if let Some(memory) = evidence.sensors {
            health.add_sensors(memory, now);
        }
        if let Some(last) = own.last() {
            let is_weak = PRIOR_FAILURES + faded >= WEAK_RATIO * PRIOR_FAILURES;
            let kind =
                if last.kind.is_empty() { String::new() } else { format!(" ({})", last.kind) };
            let (all, ago) = (count(own.len() as u64, "failure"), span((now - last.at) as f64));
            let standing = if is_weak { Grade::Weak } else { Grade::Sound };
            health.add(standing, format!("{all} on record, the last {ago} ago{kind}"));
        }
        if let Some(it) = evidence.suspects.iter().find(|suspect| suspect.node == *node) {
            let Suspect { failed, jobs, users, expected, .. } = *it;
            let here = format!("{failed} of {jobs} jobs of {users} users failed on it");
            health.add(Grade::Weak, format!("{here}, where {} would elsewhere", number(expected)));
        }
        health
    };
    let mut ranking: Vec<_> = nodes.iter().map(judge).collect();
    ranking.sort_by(|a, b| {
        let by_sigma = a.sigma.unwrap_or(0.0).total_cmp(&b.sigma.unwrap_or(0.0));
        let by_rate = a.failures_per_day.total_cmp(&b.failures_per_day);
        let is_outlier = a.standing == Grade::Outlier;
        a.standing.cmp(&b.standing).then(if is_outlier { by_sigma } else { by_rate.then(by_sigma) })
    });
    ranking
}

impl Health {
    /// Until when its outlying readings may be acted on, unless a good one comes.
    pub fn outlier_until(&self) -> Option<Timestamp> {
        self.outlier_at.map(|at| at + OUTLIER_LEASE_S)
    }

    fn add(&mut self, standing: Grade, reason: String) {
        self.standing = self.standing.max(standing);
        self.reasons.push(reason);
    }

    fn add_sensors(&mut self, memory: &Memory, now: Timestamp) {
        self.sigma = memory.furthest.get(&self.node).copied();
        for (deviation, is_outlier) in memory.lasting(&self.node.clone()) {
            let mut words = deviation.reading.words();
            if deviation.at < memory.at {
                words +=
                    &format!(", at its last reading {} ago", span((now - deviation.at) as f64));
            }
            self.add(if is_outlier { Grade::Outlier } else { Grade::Weak }, words);
            if is_outlier {
                self.outliers.push(deviation.reading.clone());
                self.outlier_at = self.outlier_at.max(Some(deviation.at));
            }
        }
        if let Some(sensor) = memory.crowded.get(&self.node) {
            self.add(Grade::Unknown, format!("it and many of its kind read apart on {sensor}"));
        }
        match memory.missing.get(&self.node) {
            _ if self.sigma.is_none() => {
                self.add(Grade::Unknown, "its readings are missing, or it has too few peers".into())
            }
            Some(sensors) => {
                let more = if sensors.len() > 3 { " and more" } else { "" };
                let some = sensors[..sensors.len().min(3)].join(", ");
                self.add(Grade::Unknown, format!("missing readings: {some}{more}"))
            }
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recent_failures_weigh_more_than_old_ones_and_the_rates_add_up_to_about_the_clusters() {
        let failure = |(day, node): (i64, &str)| Failure {
            at: day * DAY_S,
            node: node.into(),
            kind: "".into(),
        };
        let failures = [(0, "n1"), (50, "n1"), (80, "n2"), (95, "n3"), (99, "n3")].map(failure);
        let nodes = (1..=100).map(|n| format!("n{n}")).collect();
        let evidence =
            HealthInputs { failures: &failures, unnamed: 0, suspects: &[], sensors: None };
        let ranking = rank(&nodes, evidence, 100 * DAY_S);
        let worst: Vec<_> =
            ranking[97..].iter().map(|it| (it.node.as_str(), it.standing)).collect();
        assert_eq!(worst, [("n1", Grade::Sound), ("n2", Grade::Sound), ("n3", Grade::Weak)]);
        assert_eq!(ranking[99].reasons, ["2 failures on record, the last 24 h ago"]);
        let all: f64 = ranking.iter().map(|it| it.failures_per_day).sum();
        assert!((0.045..0.06).contains(&all), "{all}");
    }
}
