//! What stands in Slurm at the start of a round. Only what some act could need is asked for.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use scull_cluster::{ActiveJob, JobId, Timestamp};
use scull_nodes::{Act, Grade, Health, NodeAction, Slot};
use scull_slurm::{PendingJob, Reservation};
use scull_store::ActId;

use crate::{config::Nodes, context::now, daemon::agent::Agent};

/// A reservation of scull's would keep out the jobs of an admin's, so it gives way this long before.
const YIELD_BEFORE_S: i64 = 3600;

#[derive(Default)]
pub struct SlurmState {
    pub slots: BTreeMap<String, Slot>,
    pub reservations: Vec<Reservation>,
    /// In order of priority.
    pending: Vec<PendingJob>,
    places: HashMap<JobId, usize>,
    pub begin_times: HashMap<JobId, Timestamp>,
    pub running: Vec<ActiveJob>,
}

impl SlurmState {
    pub fn take(
        agent: &Agent,
        nodes: &Nodes,
        ranking: &[Health],
        slots: BTreeMap<String, Slot>,
        withholding: &[Act],
        open: &[(ActId, Act)],
    ) -> Result<SlurmState> {
        let (slurm, mut state) = (&agent.slurm, SlurmState { slots, ..SlurmState::default() });
        let is_open = |is_it: fn(&Act) -> bool| open.iter().any(|(_, act)| is_it(act));
        let worst = ranking.last().map(|health| health.standing);
        if !withholding.is_empty() || is_open(Act::withholds) {
            state.reservations = slurm.reservations()?;
        }
        let may_hold = nodes.placement.min_time_to_interrupt.is_some()
            || is_open(|it| it.action == NodeAction::Delay);
        let may_steer = nodes.placement.enabled && worst >= Some(Grade::Weak);
        if may_hold || may_steer || is_open(|it| matches!(it.action, NodeAction::Steer { .. })) {
            state.pending = slurm.pending_jobs()?;
            state.places =
                state.pending.iter().map(|it| it.waiting.job.id.clone()).zip(0..).collect();
        }
        if may_hold && !state.pending.is_empty() {
            state.begin_times = slurm.begin_times()?;
        }
        if nodes.tell && worst == Some(Grade::Outlier) {
            state.running = agent.recent_jobs().values().cloned().collect();
        }
        Ok(state)
    }

    /// The job of an act, if it still waits.
    pub fn pending(&self, act: &Act) -> Option<&PendingJob> {
        Some(&self.pending[*self.places.get(&act.job.as_ref()?.id)?])
    }

    pub fn weight(&self, act: &Act) -> Option<u32> {
        Some(self.slots.get(act.nodes.first()?)?.weight)
    }

    /// Those of these nodes that no admin has reserved for now or soon.
    pub fn unreserved(&self, nodes: &[String], is_own: impl Fn(&str) -> bool) -> Vec<String> {
        let now = now();
        let binds = |it: &&Reservation| {
            !is_own(&it.name) && !it.floats && it.start <= now + YIELD_BEFORE_S && it.end > now
        };
        let mut free = nodes.to_vec();
        for reservation in self.reservations.iter().filter(binds) {
            free.retain(|node| !reservation.nodes.contains(node));
        }
        free
    }

    /// The nodes and the queue as they would be without the placement among these acts.
    pub fn without<'a>(
        &self,
        live: impl Iterator<Item = &'a Act>,
    ) -> (BTreeMap<String, Slot>, Vec<PendingJob>) {
        let (mut slots, mut pending, now) = (self.slots.clone(), self.pending.clone(), now());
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
}
