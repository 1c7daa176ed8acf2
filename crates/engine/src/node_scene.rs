//! What stands in Slurm at the start of a round of acts on nodes, and the changes that do or undo
//! each act. Doing one twice does no harm.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use scull_cluster::{ActiveJob, Change, JobId, Reservation, Timestamp, hostlist};
use scull_nodes::{
    Act, Concerned, Failure, Fleet, Grade, Health, NodeAction, Slot, Waiting,
    withholding::{about_outlier, outliers_to_leave_out},
};

use crate::{NodeRules, Queue};

/// A reservation of scull's would keep out the jobs of an admin's, so it gives way this long before.
const YIELD_BEFORE_S: i64 = 3600;

/// A plain waiting job that names no nodes and no reservation. An update to an array or a
/// heterogeneous job would reach all of it.
#[derive(Debug, Clone)]
pub struct PendingJob {
    /// The job.
    pub waiting: Waiting,
    /// Whether its begin time is all that it waits for.
    pub waits_for_begin: bool,
}

/// The cluster at the start of a round. What no act could need is left empty.
#[derive(Default)]
#[allow(missing_docs)]
pub struct NodeScene {
    pub now: Timestamp,
    /// The best first.
    pub ranking: Vec<Health>,
    pub slots: BTreeMap<String, Slot>,
    pub reservations: Vec<Reservation>,
    /// In order of priority.
    pending: Vec<PendingJob>,
    places: HashMap<JobId, usize>,
    /// The waiting jobs of the users who have a large one.
    pub queue: Queue,
    pub begin_times: HashMap<JobId, Timestamp>,
    pub running: Vec<ActiveJob>,
}

/// What Slurm shows of an act.
#[derive(PartialEq)]
pub(crate) enum Shown {
    Stands,
    /// As it was before the act, which is no one's wanted: a reconfigure resets weights.
    Reset,
    /// Someone has made it theirs, in these words.
    Changed(&'static str),
    /// What it was done to is no longer there.
    Gone,
}

fn names(list: &str) -> BTreeSet<String> {
    hostlist::expand(list).unwrap_or_default().into_iter().collect()
}

fn are_the_same(a: &[String], b: &[String]) -> bool {
    BTreeSet::from_iter(a) == BTreeSet::from_iter(b)
}

impl NodeScene {
    /// One with no reservation and no job yet.
    pub fn new(now: Timestamp, ranking: Vec<Health>, slots: BTreeMap<String, Slot>) -> NodeScene {
        NodeScene { now, ranking, slots, ..NodeScene::default() }
    }

    /// Takes in the waiting jobs, in order of priority.
    pub fn set_pending(&mut self, pending: Vec<PendingJob>) {
        self.places = pending.iter().map(|job| job.waiting.job.id.clone()).zip(0..).collect();
        self.pending = pending;
    }

    /// The job of an act, if it still waits.
    pub(crate) fn pending(&self, act: &Act) -> Option<&PendingJob> {
        Some(&self.pending[*self.places.get(&act.job.as_ref()?.id)?])
    }

    pub(crate) fn weight(&self, act: &Act) -> Option<u32> {
        Some(self.slots.get(act.nodes.first()?)?.weight)
    }

    /// Those of these nodes that no admin has reserved for now or soon.
    pub(crate) fn unreserved(
        &self,
        nodes: &[String],
        is_own: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let binds = |it: &&Reservation| {
            !is_own(&it.name)
                && !it.floats
                && it.start <= self.now + YIELD_BEFORE_S
                && it.end > self.now
        };
        let mut free = nodes.to_vec();
        for reservation in self.reservations.iter().filter(binds) {
            free.retain(|node| !reservation.nodes.contains(node));
        }
        free
    }

    /// The nodes and the queue as they would be without the placement among these acts.
    pub(crate) fn without<'a>(
        &self,
        live: impl Iterator<Item = &'a Act>,
    ) -> (BTreeMap<String, Slot>, Vec<PendingJob>) {
        let (mut slots, mut pending, now) = (self.slots.clone(), self.pending.clone(), self.now);
        let mut is_held = vec![false; pending.len()];
        for act in live {
            let place = act.job.as_ref().and_then(|job| self.places.get(&job.id));
            match (&act.action, place) {
                (NodeAction::Weigh { from, .. }, _) => {
                    slots.entry(act.nodes[0].clone()).and_modify(|slot| slot.weight = *from);
                }
                (NodeAction::Steer { own_exclusions }, Some(&place)) => {
                    pending[place].waiting.own_exclusions.clone_from(own_exclusions);
                }
                (NodeAction::Delay, Some(&place)) => is_held[place] = true,
                (NodeAction::Quarantine { .. } | NodeAction::LeaveOut, _) => {
                    for node in &act.nodes {
                        slots.entry(node.clone()).and_modify(|slot| slot.is_withheld = true);
                    }
                }
                _ => {}
            }
        }
        for (job, _) in pending.iter_mut().zip(is_held).filter(|(_, is_held)| !is_held) {
            let begin = self.begin_times.get(&job.waiting.job.id);
            job.waiting.is_blocked |= begin.map_or(job.waits_for_begin, |&begin| begin > now);
        }
        (slots, pending)
    }

    fn reservation(&self, act: &Act) -> Option<&Reservation> {
        self.reservations.iter().find(|it| it.name == act.reservation)
    }

    pub(crate) fn shown(&self, act: &Act) -> Shown {
        let unless = |stands, changed| if stands { Shown::Stands } else { Shown::Changed(changed) };
        let has_run_out = act.until.is_some_and(|until| until <= self.now);
        match (&act.action, self.pending(act)) {
            (NodeAction::Quarantine { .. } | NodeAction::LeaveOut, _) => {
                match self.reservation(act) {
                    Some(it)
                        if Some(it.end) != act.until
                            || !are_the_same(&it.nodes, &act.nodes)
                            || !it.is_for_root_alone =>
                    {
                        Shown::Changed(
                            "an admin changed its reservation, which scull now leaves alone",
                        )
                    }
                    _ if has_run_out => Shown::Gone,
                    found => unless(found.is_some(), "an admin deleted its reservation"),
                }
            }
            (NodeAction::Weigh { from, to }, _) => match self.weight(act) {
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
            (NodeAction::Delay, Some(job)) => match self.begin_times.get(&job.waiting.job.id) {
                None => Shown::Stands,
                begin => unless(begin.copied() == act.until, "the job's begin time was changed"),
            },
            (NodeAction::Steer { .. } | NodeAction::Delay, None) => Shown::Gone,
            (NodeAction::Tell, _) => Shown::Stands,
        }
    }

    /// The changes that make an act stand.
    pub(crate) fn doing(&self, act: &Act) -> Vec<Change> {
        let job = act.job.as_ref().map(|job| job.id.clone()).unwrap_or_default();
        match &act.action {
            NodeAction::Quarantine { short_jobs_s } => self.reserving(act, *short_jobs_s),
            NodeAction::LeaveOut => self.reserving(act, 0),
            NodeAction::Weigh { to, .. } => {
                vec![Change::Weigh { node: act.nodes[0].clone(), weight: *to }]
            }
            NodeAction::Steer { own_exclusions } => {
                let all: Vec<_> =
                    names(own_exclusions).into_iter().chain(act.nodes.iter().cloned()).collect();
                vec![Change::Exclude { job, nodes: all.join(",") }]
            }
            NodeAction::Delay => vec![Change::Delay { job, until: act.until }],
            NodeAction::Tell => Vec::new(),
        }
    }

    fn reserving(&self, act: &Act, short_jobs_s: i64) -> Vec<Change> {
        let (name, nodes, end) =
            (act.reservation.clone(), act.nodes.clone(), act.until.unwrap_or_default());
        let Some(standing) = self.reservation(act) else {
            return vec![Change::Reserve { name, nodes, short_jobs_s, period: [self.now, end] }];
        };
        let others = (!are_the_same(&standing.nodes, &nodes))
            .then(|| Change::ReserveOthers { name: name.clone(), nodes });
        others
            .into_iter()
            .chain((standing.end != end).then_some(Change::ReserveUntil { name, end }))
            .collect()
    }

    /// Touches only what is still as scull left it.
    pub(crate) fn undoing(&self, act: &Act) -> Option<Change> {
        let job = self.pending(act).map(|job| job.waiting.job.id.clone());
        match (&act.action, job) {
            (NodeAction::Quarantine { .. } | NodeAction::LeaveOut, _) => self
                .reservation(act)
                .filter(|it| it.end > self.now)
                .map(|it| Change::Unreserve(it.name.clone())),
            (&NodeAction::Weigh { from, to }, _) if self.weight(act) == Some(to) => {
                Some(Change::Weigh { node: act.nodes[0].clone(), weight: from })
            }
            (NodeAction::Steer { own_exclusions }, Some(job)) => {
                Some(Change::Exclude { job, nodes: own_exclusions.clone() })
            }
            (NodeAction::Delay, Some(job)) if act.until > Some(self.now) => {
                Some(Change::Delay { job, until: None })
            }
            _ => None,
        }
    }
}

impl NodeRules {
    /// The quarantines and the outliers that are called for, given the `recent` acts.
    pub fn to_withhold(
        &self,
        (failures, fleet): (&[Failure], &Fleet),
        ranking: &[Health],
        recent: &[Act],
        now: Timestamp,
    ) -> Vec<Act> {
        let mut acts = self.quarantine.called_for(failures, fleet, recent, now);
        acts.extend(
            outliers_to_leave_out(ranking, now).into_iter().filter(|_| self.leaves_out_outliers),
        );
        acts
    }

    /// One act for each outlier, and one for each job that runs on it.
    pub(crate) fn tellings(&self, NodeScene { ranking, running, now, .. }: &NodeScene) -> Vec<Act> {
        let now = *now;
        let outliers = ranking
            .iter()
            .filter(|health| self.tells_of_outliers && health.standing == Grade::Outlier);
        let tell = |health: &Health, whom: &str| {
            about_outlier(health, NodeAction::Tell, format!("tell {whom} of {}", health.node), now)
        };
        let mut acts: Vec<_> = outliers.clone().map(|health| tell(health, "the admin")).collect();
        let outliers: HashMap<_, _> = outliers.map(|health| (&health.node, health)).collect();
        for job in running.iter().filter(|job| !job.completing) {
            let concerned =
                || Concerned { id: job.id.clone(), user: job.user.clone(), name: job.name.clone() };
            let own = hostlist::expand(&job.node_list).unwrap_or_default();
            acts.extend(own.iter().filter_map(|node| outliers.get(node)).map(|health| Act {
                job: Some(concerned()),
                ..tell(health, &format!("job {} from {}", job.id, job.start))
            }));
        }
        acts
    }
}
