//! Asks jobs to checkpoint at their planned times, and sees each signal, requeue and drain through.

use std::{collections::HashMap, time::Duration};

use scull_checkpoint::{CheckpointedJob, Intervention, Kind};
use scull_cluster::{Allocation, Change, Outcome, Run, Timestamp, printable};
use scull_progress::State;

use super::{Awaited, Effect, Engine, Entry, EntryId, Observations, Reply, gate::Proposal};
use crate::{CheckpointRequest, Choices, Premises, Saves, asked_by, choice_of, signal_to, unmet};

/// Until when each run needs no second look.
pub(super) type Planned = HashMap<Run, Timestamp>;

/// A signal, a requeue or a drain that is under way.
pub(super) struct Intervening {
    pub act: Intervention,
    /// What its owner is told once it is done.
    pub then_tell: Option<Change>,
    /// What its checkpoint takes, if a requeue is to follow that.
    pub then_requeue: Option<Duration>,
}

impl Intervening {
    pub fn of(act: Intervention) -> Intervening {
        Intervening { act, then_tell: None, then_requeue: None }
    }
}

impl Engine {
    /// The jobs that have asked for signals, and may be due one or a word on why they get none.
    pub fn may_be_due<'a>(
        &mut self,
        time: Timestamp,
        jobs: &'a [Allocation],
        choices: &Choices,
    ) -> Vec<&'a Allocation> {
        self.planned.retain(|_, until| *until > time);
        let step_asks = |job: &Allocation| {
            let own = |number| {
                job.components.iter().filter_map(move |part| choice_of(choices, part, Some(number)))
            };
            job.steps
                .iter()
                .flat_map(|step| own(step.number))
                .any(|choice| choice.checkpoint.is_some())
        };
        let may_be_due = |job: &&Allocation| {
            self.settings.checkpoint.enabled
                && job.is_running()
                && (asked_by(job.leader(), choices).is_some() || step_asks(job))
                && !self.planned.contains_key(&job.leader().run())
        };
        jobs.iter().filter(may_be_due).collect()
    }

    /// Since when [`Engine::plan_checkpoint`] has had something to do about a job, if it has. A stuck
    /// or blocked job can't save, and its handler's work would hide the hang from the probes.
    pub fn due_since(
        &mut self,
        seen: &Observations<'_>,
        premises: &Premises,
        (job, saves, states): (&Allocation, &Saves, &[State]),
    ) -> Option<Timestamp> {
        let (rule, run, time) = (self.settings.checkpoint, job.leader().run(), seen.now.time);
        let shortest_s = rule.shortest_interval.as_secs() as i64;
        let is_hung = states.iter().any(|state| matches!(state, State::Stuck | State::Blocked));
        if !rule.enabled || is_hung || self.halt(seen, Proposal::default()).is_some() {
            return None;
        }
        let Some(request) = saves.request(job, seen.choices, &rule) else {
            // A young job may just not have reached its first step.
            let is_old = time - run.start >= shortest_s.max(rule.warm_up.as_secs() as i64);
            let is_news =
                saves.acts_since(run.start).next().is_none() && unmet(job, seen.choices).is_some();
            return (is_old && is_news).then_some(time);
        };
        let (at, _) =
            premises.next(&rule, &request, &saves.past(run.start, !self.settings.is_shadow));
        if at > time {
            self.planned.insert(run, at.min(time + shortest_s));
        }
        (at <= time).then_some(at)
    }

    /// Sends a job its planned signal if that is due, or tells its owner why it can get none.
    pub fn plan_checkpoint(
        &mut self,
        seen: &Observations<'_>,
        premises: &Premises,
        (job, saves, states): (&Allocation, &Saves, &[State]),
    ) -> Vec<Effect> {
        self.now = seen.now;
        let (rule, leader, time) = (self.settings.checkpoint, job.leader(), self.now.time);
        if !job.is_running() || self.due_since(seen, premises, (job, saves, states)).is_none() {
            return Vec::new();
        }
        let planned = |holder, reason| Intervention::new(time, Kind::Planned, Some(holder), reason);
        match saves.request(job, seen.choices, &rule) {
            None => self.excuse(seen, (job, saves), |holder| {
                planned(holder, "it asked for planned signals".into())
            }),
            Some(request)
                if leader
                    .time_limit_s
                    .is_some_and(|limit| time + request.cost_s() > leader.start + limit) => {}
            Some(request) => {
                let past = saves.past(leader.start, !self.settings.is_shadow);
                let act = planned(holder_of(&request), premises.next(&rule, &request, &past).1);
                // Or one that Slurm refuses would be tried at every tick.
                self.planned.insert(leader.run(), time + rule.shortest_interval.as_secs() as i64);
                self.intervene(seen, Intervening::of(act), Proposal::default(), |id| {
                    signals(id, &request)
                });
            }
        }
        self.take_effects()
    }

    /// Records that a job which asked for signals can't be sent one, and tells its owner why. `act`
    /// is what would have been done; it is said once for the plan, and once for each node.
    pub(super) fn excuse(
        &mut self,
        seen: &Observations<'_>,
        (job, saves): (&Allocation, &Saves),
        act: impl FnOnce(CheckpointedJob) -> Intervention,
    ) {
        let (Some((asked, why)), leader) = (unmet(job, seen.choices), job.leader()) else { return };
        let act =
            Intervention { note: Some(why.clone()), ..act(CheckpointedJob::of(job, asked, 0)) };
        if saves
            .acts_since(leader.start)
            .all(|earlier| act.node.is_some() && earlier.node != act.node)
        {
            let id =
                self.intervene(seen, Intervening::of(act), Proposal::default(), |_| Vec::new());
            let word = leader.tell(format!("can't ask this job to checkpoint: {why}."));
            self.effects.extend((!self.settings.is_shadow).then_some(Effect::Try(id, word)));
        }
    }

    /// Records an act, and has it carried out unless its note, a brake or shadow mode forbids. The last of
    /// its effects gets the reply.
    pub(super) fn intervene(
        &mut self,
        seen: &Observations<'_>,
        mut intervening: Intervening,
        proposal: Proposal<'_>,
        effects: impl FnOnce(EntryId) -> Vec<Effect>,
    ) -> EntryId {
        let (id, act) = (self.new_id(), &mut intervening.act);
        act.note = act.note.take().or_else(|| Some(self.brake(seen, proposal)?.to_string()));
        act.outcome = self.course(act.note.is_some());
        self.record(id, Entry::Intervention(act.clone()));
        if act.outcome == Outcome::Acting {
            self.effects.extend(effects(id));
            self.awaited.insert(id, Awaited::Intervention(intervening.into()));
        } else {
            self.effects.push(Effect::Log(printable(&act.words())));
        }
        id
    }

    pub(super) fn go_on_intervening(
        &mut self,
        id: EntryId,
        intervening: Intervening,
        reply: Reply,
    ) {
        let Intervening { mut act, then_tell, then_requeue } = intervening;
        if act.ended.is_some() {
            return self.finish_undraining(id, act, reply);
        }
        act.note = reply.failure();
        act.outcome = if act.note.is_none() { Outcome::Done } else { Outcome::Failed };
        self.record(id, Entry::Intervention(act.clone()));
        self.effects.push(Effect::Log(printable(&act.words())));
        if act.outcome == Outcome::Done {
            self.effects.extend(then_tell.map(|word| Effect::Try(id, word)));
            then_requeue.into_iter().for_each(|cost| self.await_checkpoint(act.clone(), cost));
        }
    }
}

pub(super) fn holder_of(request: &CheckpointRequest<'_>) -> CheckpointedJob {
    CheckpointedJob::of(request.allocation, request.signal_name(), request.cost_s())
}

pub(super) fn signals(id: EntryId, request: &CheckpointRequest<'_>) -> Vec<Effect> {
    let each = request.signals.iter().map(|&signal| signal_to(request.allocation.leader(), signal));
    vec![Effect::Apply(id, each.collect())]
}
