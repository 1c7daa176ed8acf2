//! Which nodes should be out of ordinary use now, and the brakes on taking them.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use itertools::Itertools;
use scull_cluster::Timestamp;
use serde::Deserialize;
use smart_default::SmartDefault;

use crate::{
    Act, Failure, Fleet, HOUR_S, Health, NodeAction, Size,
    quarantine::{Rule, Term},
};

/// The `[nodes.quarantine]` table.
#[derive(Debug, Clone, Copy, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Quarantine {
    pub enabled: bool,
    pub size: Size,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(24 * 3600))]
    pub duration: Duration,
    /// For a node that failed before; `None` for the same duration.
    #[serde(with = "humantime_serde")]
    pub repeat_duration: Option<Duration>,
    /// Jobs with a limit up to this may still run.
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(1800))]
    pub short_jobs: Duration,
}

impl Quarantine {
    /// The rule that replay knows it by.
    pub fn rule(&self) -> Rule {
        let hours = |duration: Duration| duration.as_secs_f64() / HOUR_S;
        let repeat_hours = hours(self.repeat_duration.unwrap_or(self.duration));
        Rule { size: self.size, hours: hours(self.duration), repeat_hours }
    }

    /// How far back an act can still bear on what is called for.
    pub fn longest_term_s(&self) -> i64 {
        self.duration.max(self.repeat_duration.unwrap_or_default()).as_secs() as i64
    }

    /// The terms that have not run out. The `recent` acts, in order, show where a quarantine did not
    /// hold for a later failure, which then gets its own.
    pub fn called_for(
        &self,
        failures: &[Failure],
        fleet: &Fleet,
        recent: &[Act],
        now: Timestamp,
    ) -> Vec<Act> {
        let cause_of = |failure: &Failure| format!("failure of {} at {}", failure.node, failure.at);
        let recent: HashMap<_, _> = recent.iter().map(|act| (&act.cause, act)).collect();
        let terms = self.rule().terms(failures, fleet, |first, later| {
            let missed = |act: &&Act| {
                !act.nodes.contains(&later.node)
                    || act.overruled_at.is_some_and(|at| at <= later.at)
            };
            recent.contains_key(&cause_of(later))
                || recent.get(&cause_of(first)).is_some_and(missed)
        });
        let act = |term: &Term<'_>| {
            let Failure { node, kind, .. } = term.cause;
            let again = if term.is_repeat { " again within 30 days" } else { "" };
            let mut reason = format!("{node} failed{again}");
            reason.extend((!kind.is_empty()).then(|| format!(" ({kind})")));
            if term.nodes.len() > 1 {
                reason += &format!(" in {} {}", self.size.name(), term.place);
            }
            let action = NodeAction::Quarantine { short_jobs_s: self.short_jobs.as_secs() as i64 };
            let act = Act::new(now, action, cause_of(term.cause), term.nodes.to_vec(), reason);
            Act { until: Some(term.until), failed_node: Some(node.clone()), ..act }
        };
        terms.iter().filter(|term| self.enabled && term.until > now).map(act).collect()
    }
}

/// One for each outlier whose evidence is fresh enough, the worst first.
pub fn outliers_to_leave_out(ranking: &[Health], now: Timestamp) -> Vec<Act> {
    let leave_out = |health: &Health| {
        let until = health.outlier_until().filter(|&until| until > now)?;
        let cause = format!("outlier {}", health.node);
        Some(Act { until: Some(until), ..about_outlier(health, NodeAction::LeaveOut, cause, now) })
    };
    ranking.iter().rev().filter_map(leave_out).collect()
}

/// An act whose evidence is a node's outlying readings.
pub fn about_outlier(health: &Health, action: NodeAction, cause: String, now: Timestamp) -> Act {
    let reason = health.outliers.iter().take(3).map(|it| it.words()).join("; ");
    let act = Act::new(now, action, cause, vec![health.node.clone()], reason);
    Act { readings: health.outliers.clone(), ..act }
}

/// The `[nodes.brakes]` table.
#[derive(Debug, Clone, Copy, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Brakes {
    /// The most of the cluster that may be withheld at once.
    #[default(0.05)]
    pub share: f64,
    /// How many quarantines and outliers may be taken in an hour.
    #[default(10)]
    pub per_hour: usize,
}

impl Brakes {
    /// A small cluster may still withhold one node, unless the share is 0.
    pub fn most_nodes(&self, cluster: usize) -> usize {
        ((self.share * cluster as f64) as usize).max(usize::from(self.share > 0.0))
    }

    /// So many outliers at once point to the sensors or the room.
    pub fn many_sick(&self, cluster: usize) -> usize {
        self.most_nodes(cluster).max(3) + 1
    }

    /// Whether the cap lets `nodes` join those that are withheld.
    pub fn has_room(&self, nodes: &[String], withheld: &HashSet<String>, cluster: usize) -> bool {
        let after = withheld.len() + nodes.iter().filter(|node| !withheld.contains(*node)).count();
        after <= self.most_nodes(cluster)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_after_an_admin_has_lifted_the_quarantine_begins_another() {
        let failures = [100, 200, 300].map(|at| Failure { at, node: "a".into(), kind: "".into() });
        let (rule, fleet) =
            (Quarantine { enabled: true, ..Quarantine::default() }, Fleet::default());
        let mut acts = rule.called_for(&failures, &fleet, &[], 400);
        assert_eq!(acts.len(), 1);
        acts[0].overruled_at = Some(250);
        let acts = rule.called_for(&failures, &fleet, &acts, 400);
        assert_eq!(acts[1].cause, "failure of a at 300");
        let after_the_first = rule.called_for(&failures, &fleet, &acts[1..], 86_600);
        assert_eq!((after_the_first.len(), after_the_first[0].until), (1, Some(86_700)));
    }

    #[test]
    fn a_node_that_is_withheld_already_does_not_count_twice_against_the_cap() {
        let [a, b, c] = ["a", "b", "c"].map(String::from);
        let (brakes, withheld) = (Brakes { share: 0.02, per_hour: 3 }, HashSet::from([a.clone()]));
        let has_room =
            |nodes: [&String; 2]| brakes.has_room(&nodes.map(String::clone), &withheld, 100);
        assert_eq!([has_room([&a, &b]), has_room([&b, &c])], [true, false]);
    }
}
