//! How each action is done in Slurm, seen to stand, and undone. Doing one twice does no harm.

use std::collections::BTreeSet;

use anyhow::Result;
use scull_cluster::{Change, hostlist};
use scull_nodes::{Act, NodeAction};
use scull_slurm::{Client, Reservation};
use scull_store::ActId;

use super::slurm_state::SlurmState;
use crate::context::now;

const RESERVATION_PREFIX: &str = "scull-";

/// What Slurm shows of an act.
#[derive(PartialEq)]
pub enum Shown {
    Stands,
    /// As it was before the act, which is no one's wanted: a reconfigure resets weights.
    Reset,
    /// Someone has made it theirs, in these words.
    Changed(&'static str),
    /// What it was done to is no longer there.
    Gone,
}

pub struct Applier<'a> {
    pub slurm: &'a Client,
    pub state: &'a SlurmState,
}

/// The time keeps a new state folder from taking an old one's reservation for its own.
pub fn reservation_name(id: ActId, act: &Act) -> String {
    format!("{RESERVATION_PREFIX}{}-{}", id.0, act.at)
}

fn names(list: &str) -> BTreeSet<String> {
    hostlist::expand(list).unwrap_or_default().into_iter().collect()
}

fn are_the_same(a: &[String], b: &[String]) -> bool {
    BTreeSet::from_iter(a) == BTreeSet::from_iter(b)
}

impl Applier<'_> {
    fn reservation(&self, id: ActId, act: &Act) -> Option<&Reservation> {
        let name = reservation_name(id, act);
        self.state.reservations.iter().find(|it| it.name == name)
    }

    pub fn shown(&self, id: ActId, act: &Act) -> Shown {
        let unless = |stands, changed| if stands { Shown::Stands } else { Shown::Changed(changed) };
        let has_run_out = act.until.is_some_and(|until| until <= now());
        match (&act.action, self.state.pending(act)) {
            (NodeAction::Quarantine { .. } | NodeAction::LeaveOut, _) => match self
                .reservation(id, act)
            {
                Some(it)
                    if Some(it.end) != act.until
                        || !are_the_same(&it.nodes, &act.nodes)
                        || !it.is_for_root_alone =>
                {
                    Shown::Changed("an admin changed its reservation, which scull now leaves alone")
                }
                _ if has_run_out => Shown::Gone,
                found => unless(found.is_some(), "an admin deleted its reservation"),
            },
            (NodeAction::Weigh { from, to }, _) => match self.state.weight(act) {
                Some(weight) if weight == *from => Shown::Reset,
                Some(weight) => unless(weight == *to, "an admin gave the node another weight"),
                None => Shown::Gone,
            },
            (NodeAction::Steer { own_exclusions }, Some(job)) => {
                let mut expected = names(own_exclusions);
                expected.extend(act.nodes.iter().cloned());
                unless(
                    names(&job.waiting.own_exclusions) == expected,
                    "the job's excluded nodes were changed",
                )
            }
            (NodeAction::Delay, Some(_)) if has_run_out => Shown::Reset,
            (NodeAction::Delay, Some(job)) => {
                match self.state.begin_times.get(&job.waiting.job.id) {
                    None => Shown::Stands,
                    begin => {
                        unless(begin.copied() == act.until, "the job's begin time was changed")
                    }
                }
            }
            (NodeAction::Steer { .. } | NodeAction::Delay, None) => Shown::Gone,
            (NodeAction::Tell, _) => Shown::Stands,
        }
    }

    pub fn apply(&self, id: ActId, act: &Act) -> Result<()> {
        let job = act.job.as_ref().map(|job| job.id.clone()).unwrap_or_default();
        let change = match &act.action {
            NodeAction::Quarantine { short_jobs_s } => return self.reserve(id, act, *short_jobs_s),
            NodeAction::LeaveOut => return self.reserve(id, act, 0),
            NodeAction::Weigh { to, .. } => {
                Change::Weigh { node: act.nodes[0].clone(), weight: *to }
            }
            NodeAction::Steer { own_exclusions } => {
                let all: Vec<_> =
                    names(own_exclusions).into_iter().chain(act.nodes.iter().cloned()).collect();
                Change::Exclude { job, nodes: all.join(",") }
            }
            NodeAction::Delay => Change::Delay { job, until: act.until },
            NodeAction::Tell => return Ok(()),
        };
        self.slurm.apply(&change)
    }

    fn reserve(&self, id: ActId, act: &Act, short_jobs_s: i64) -> Result<()> {
        let (name, nodes, end) =
            (reservation_name(id, act), act.nodes.clone(), act.until.unwrap_or_default());
        let Some(standing) = self.reservation(id, act) else {
            return self.slurm.apply(&Change::Reserve {
                name,
                nodes,
                short_jobs_s,
                period: [now(), end],
            });
        };
        if !are_the_same(&standing.nodes, &nodes) {
            self.slurm.apply(&Change::ReserveOthers { name: name.clone(), nodes })?;
        }
        if standing.end == end {
            Ok(())
        } else {
            self.slurm.apply(&Change::ReserveUntil { name, end })
        }
    }

    /// Touches only what is still as scull left it.
    pub fn undo(&self, id: ActId, act: &Act) -> Result<()> {
        let job = self.state.pending(act).map(|job| job.waiting.job.id.clone());
        let change = match (&act.action, job) {
            (NodeAction::Quarantine { .. } | NodeAction::LeaveOut, _) => self
                .reservation(id, act)
                .filter(|it| it.end > now())
                .map(|it| Change::Unreserve(it.name.clone())),
            (&NodeAction::Weigh { from, to }, _) if self.state.weight(act) == Some(to) => {
                Some(Change::Weigh { node: act.nodes[0].clone(), weight: from })
            }
            (NodeAction::Steer { own_exclusions }, Some(job)) => {
                Some(Change::Exclude { job, nodes: own_exclusions.clone() })
            }
            (NodeAction::Delay, Some(job)) if act.until > Some(now()) => {
                Some(Change::Delay { job, until: None })
            }
            _ => None,
        };
        change.map_or(Ok(()), |change| self.slurm.apply(&change))
    }
}
