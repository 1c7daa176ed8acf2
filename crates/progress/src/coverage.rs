//! How much of a cluster's running time the probes can't judge, and why.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{Answer, State};

const HOUR_S: i64 = 3600;
const HOURS_KEPT: i64 = 24;
/// A reason may name a device, so jobs could otherwise make up any number of them.
const MOST_REASONS: usize = 32;

/// The CPU-hours that jobs have run in each of the last 24 hours.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage(BTreeMap<i64, Hour>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Hour {
    cpu_hours: f64,
    /// Those that were `unknown`, by their reason.
    unknown: BTreeMap<String, f64>,
}

/// The part of the last day's running hours that was `unknown`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct UnknownShare {
    /// From 0 to 1.
    pub share: f64,
    /// What all jobs have run in that time.
    pub running_cpu_hours: f64,
    /// The reason that holds the most of it. It names no job, node or process.
    pub commonest_reason: Option<String>,
}

impl Coverage {
    /// Adds the hours that one job has run at the tick that ended at this time.
    pub fn add(&mut self, time: i64, cpu_hours: f64, answer: &Answer) {
        let now = time / HOUR_S;
        self.0.retain(|&hour, _| (0..HOURS_KEPT).contains(&(now - hour)));
        let hour = self.0.entry(now).or_default();
        hour.cpu_hours += cpu_hours;
        if answer.state == State::Unknown {
            let reason = in_general(&answer.detail);
            let has_room = hour.unknown.len() < MOST_REASONS || hour.unknown.contains_key(&reason);
            let reason = if has_room { reason } else { "another reason".into() };
            *hour.unknown.entry(reason).or_default() += cpu_hours;
        }
    }

    /// It is `None` if no job has run in the 24 hours before this time.
    pub fn unknown_share(&self, time: i64) -> Option<UnknownShare> {
        let hours = self.0.range(time / HOUR_S - HOURS_KEPT + 1..).map(|(_, hour)| hour);
        let running_cpu_hours: f64 = hours.clone().map(|hour| hour.cpu_hours).sum();
        let unknown = hours.flat_map(|hour| &hour.unknown).map(|(reason, &hours)| (reason, hours));
        let by_reason = unknown.into_grouping_map().sum();
        let commonest = by_reason.iter().max_by(|a, b| {
            // Every job begins so, and an admin can do nothing about it.
            let [a_is_lasting, b_is_lasting] =
                [a.0, b.0].map(|reason| !reason.contains("watched for long enough"));
            a_is_lasting.cmp(&b_is_lasting).then(a.1.total_cmp(b.1)).then(b.0.cmp(a.0))
        });
        (running_cpu_hours > 0.0).then(|| UnknownShare {
            share: by_reason.values().fold(0.0, |sum, hours| sum + hours) / running_cpu_hours,
            running_cpu_hours,
            commonest_reason: commonest.map(|(reason, _)| (*reason).clone()),
        })
    }
}

/// Leaves the node, the process and the device out of "on n3, process 7 (a.out) uses /dev/x, whose…".
fn in_general(detail: &str) -> String {
    let on_node = detail.strip_prefix("on ").and_then(|rest| rest.split_once(", "));
    let reason = on_node.map_or(detail, |(_, reason)| reason);
    let has_device = reason.contains(") uses /dev/");
    match reason.split_once("process ").zip(reason.rsplit_once(") ")) {
        _ if has_device => "a process uses a device whose work scull can't see".into(),
        Some((("", _), (_, rest))) => format!("a process {rest}"),
        Some(((whose, _), (_, rest))) => format!("{whose}process {rest}"),
        None => reason.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_is_of_cpu_hours_in_the_last_day_and_its_reason_names_nobody() {
        let mut coverage = Coverage::default();
        let mut add = |hour: i64, cpu_hours, state, detail: &str| {
            coverage.add(hour * HOUR_S, cpu_hours, &Answer::without_processes(state, detail));
        };
        add(1, 500.0, State::Unknown, "on n1, no probe reports");
        add(20, 70.0, State::Progressing, "");
        add(20, 12.0, State::Unknown, "on n1, its GPUs can't be read");
        add(24, 9.0, State::Unknown, "on n2, process 7 (my) secret) is in a debugger");
        add(25, 9.0, State::Unknown, "on n3, process 8 (solve) is in a debugger");
        let commonest_reason = Some("a process is in a debugger".into());
        let expected = UnknownShare { share: 0.3, running_cpu_hours: 100.0, commonest_reason };
        assert_eq!(coverage.unknown_share(25 * HOUR_S), Some(expected));
        assert_eq!(coverage.unknown_share(49 * HOUR_S), None);
    }
}
