//! How each action is done in Slurm, seen to stand, and undone. Doing one twice does no harm.

use std::collections::BTreeSet;

use anyhow::Result;
use scull_nodes::act::{Act, NodeAction};
use scull_policy::hostlist;
use scull_slurm::{Client, Reservation};
use scull_store::ActId;

use super::sight::Sight;
use crate::context::now;

const RESERVATION_PREFIX: &str = "scull-";

/// What Slurm shows of an act.
#[derive(PartialEq)]
pub enum Shown {
    Stands,
    /// As it was before the act, which is no one's wish: a reconfigure resets weights.
    Reset,
    /// Someone has made it theirs, in these words.
    Changed(&'static str),
    /// What it was done to is no longer there.
    Gone,
}

pub struct Means<'a> {
    pub slurm: &'a Client,
    pub sight: &'a Sight,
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

impl Means<'_> {
    fn reservation(&self, id: ActId, act: &Act) -> Option<&Reservation> {
        let name = reservation_name(id, act);
        self.sight.reservations.iter().find(|it| it.name == name)
    }

    pub fn shown(&self, id: ActId, act: &Act) -> Shown {
        let unless = |stands, changed| if stands { Shown::Stands } else { Shown::Changed(changed) };
        let has_run_out = act.until.is_some_and(|until| until <= now());
        match (&act.action, self.sight.pending(act)) {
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
            (NodeAction::Weigh { from, to }, _) => match self.sight.weight(act) {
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
            (NodeAction::Hold, Some(_)) if has_run_out => Shown::Reset,
            (NodeAction::Hold, Some(job)) => {
                match self.sight.begin_times.get(&job.waiting.job.id) {
                    None => Shown::Stands,
                    begin => {
                        unless(begin.copied() == act.until, "the job's begin time was changed")
                    }
                }
            }
            (NodeAction::Steer { .. } | NodeAction::Hold, None) => Shown::Gone,
            (NodeAction::Tell, _) => Shown::Stands,
        }
    }

    pub fn apply(&self, id: ActId, act: &Act) -> Result<()> {
        let job = act.job.as_ref().map_or("", |job| &job.id);
        match &act.action {
            NodeAction::Quarantine { short_jobs_s } => self.reserve(id, act, *short_jobs_s),
            NodeAction::LeaveOut => self.reserve(id, act, 0),
            NodeAction::Weigh { to, .. } => self.slurm.set_weight(&act.nodes[0], *to),
            NodeAction::Steer { own_exclusions } => {
                let all: Vec<_> =
                    names(own_exclusions).into_iter().chain(act.nodes.iter().cloned()).collect();
                self.slurm.set_exclusions(job, &all.join(","))
            }
            NodeAction::Hold => self.slurm.set_begin(job, act.until),
            NodeAction::Tell => Ok(()),
        }
    }

    fn reserve(&self, id: ActId, act: &Act, short_jobs_s: i64) -> Result<()> {
        let (name, until) = (reservation_name(id, act), act.until.unwrap_or_default());
        let Some(standing) = self.reservation(id, act) else {
            return self.slurm.reserve(&name, &act.nodes, short_jobs_s, (now(), until));
        };
        if !are_the_same(&standing.nodes, &act.nodes) {
            self.slurm.set_reservation_nodes(&name, &act.nodes)?;
        }
        if standing.end == until { Ok(()) } else { self.slurm.move_reservation_end(&name, until) }
    }

    /// Touches only what is still as scull left it.
    pub fn undo(&self, id: ActId, act: &Act) -> Result<()> {
        let job = self.sight.pending(act).map(|job| job.waiting.job.id.as_str());
        match (&act.action, job) {
            (NodeAction::Quarantine { .. } | NodeAction::LeaveOut, _) => {
                match self.reservation(id, act) {
                    Some(standing) if standing.end > now() => {
                        self.slurm.delete_reservation(&standing.name)
                    }
                    _ => Ok(()),
                }
            }
            (NodeAction::Weigh { from, to }, _) if self.sight.weight(act) == Some(*to) => {
                self.slurm.set_weight(&act.nodes[0], *from)
            }
            (NodeAction::Steer { own_exclusions }, Some(job)) => {
                self.slurm.set_exclusions(job, own_exclusions)
            }
            (NodeAction::Hold, Some(job)) if act.until > Some(now()) => {
                self.slurm.set_begin(job, None)
            }
            _ => Ok(()),
        }
    }
}
