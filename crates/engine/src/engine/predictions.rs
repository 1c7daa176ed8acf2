//! From a prediction that a node will fail to saved work: a checkpoint, and then a requeue.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use scull_checkpoint::{CheckpointedJob, Intervention, Kind, Written};
use scull_cluster::{Alert, Allocation, NodeState, Outcome, Target, Timestamp, span};
use scull_logs::{Noted, Prediction};

use super::{
    Effect, Engine, Observations,
    checkpoints::{Intervening, holder_of, signals},
    gate::Proposal,
};
use crate::{Action, Outage, REPEAT_WINDOW_S, Saves, StopOrder, Work, policy_of};

/// Predictions within this of each other count towards many at once.
const TOGETHER_S: i64 = 300;
/// A checkpoint gets at most so many times its cost before the requeue.
const PATIENCE: u32 = 2;
const MOST_REQUEUES: usize = 2;

#[derive(Default)]
pub(super) struct Predictions {
    /// When each node last had a vouched prediction.
    warned: HashMap<String, Timestamp>,
    /// The nodes that the admin has yet to be told of.
    fresh: HashSet<String>,
    /// Those whose window is still open and whose node is up, each with whether it may be acted on.
    standing: Vec<(Prediction, bool)>,
    /// Why the site's predictions only inform, if they do.
    objection: Option<String>,
    /// The signals after which a requeue is due, each with its latest uptime. A restart forgets
    /// them, and leaves their jobs be.
    saving: Vec<(Duration, Intervention)>,
}

/// What Slurm says of a job that may be requeued, and of its node.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct RequeueFacts<'a> {
    pub job: &'a Allocation,
    pub saves: &'a Saves,
    /// The nodes that it asked for by name.
    pub required_nodes: &'a [String],
    pub node_state: NodeState,
}

impl Engine {
    /// Takes in new predictions, if there are any. `objection` is why the site's only inform.
    pub fn hear(
        &mut self,
        seen: &Observations<'_>,
        noted: &[Noted],
        objection: Option<String>,
    ) -> Vec<Effect> {
        self.now = seen.now;
        let (state, time) = (&mut self.predictions, self.now.time);
        state.warned.retain(|_, at| time - *at < TOGETHER_S);
        let nodes =
            noted.iter().filter(|noted| noted.vouched).map(|noted| noted.prediction.node.clone());
        state.fresh =
            nodes.filter(|node| state.warned.insert(node.clone(), time).is_none()).collect();
        let outage = &mut self.outages[Outage::Predictions as usize];
        let alert = outage.observe(state.warned.len(), self.settings.predictions.many_nodes);
        let may_act = objection.is_none() && !outage.is_on();
        state
            .standing
            .extend(noted.iter().map(|noted| (noted.prediction.clone(), noted.vouched && may_act)));
        state.objection = objection;
        Vec::from_iter(alert.map(Effect::Alert))
    }

    /// Tells the admin of each node that was predicted to fail at the last call, and not just before.
    pub fn tell_of_predictions(&mut self, noted: &[Noted]) -> Vec<Effect> {
        let (is_calm, state) = (!self.sees(Outage::Predictions), &mut self.predictions);
        let standing = state
            .objection
            .as_ref()
            .map_or(String::new(), |why| format!("Nothing is done, since {why}. "));
        let advice = Some(format!("{standing}See `scull logs status`."));
        let fresh = noted
            .iter()
            .filter(|noted| is_calm && noted.vouched && state.fresh.remove(&noted.prediction.node));
        fresh
            .map(|noted| {
                Effect::Alert(Alert {
                    headline: noted.prediction.headline(),
                    advice: advice.clone(),
                })
            })
            .collect()
    }

    /// The predictions whose window is still open, and whose node has not gone down.
    pub fn standing_predictions(&self) -> impl Iterator<Item = &Prediction> {
        self.predictions.standing.iter().map(|(prediction, _)| prediction)
    }

    /// Forgets the predictions whose window has closed, or whose node has gone down since.
    pub fn forget_predictions(
        &mut self,
        time: Timestamp,
        window_s: i64,
        downs: &[(String, Timestamp)],
    ) {
        self.predictions.standing.retain(|(prediction, _)| {
            time <= prediction.at + window_s
                && !downs.iter().any(|(node, at)| *node == prediction.node && *at >= prediction.at)
        });
    }

    /// Whether anything may be done on a prediction now.
    pub fn acts_on(&self, prediction: &Prediction) -> bool {
        let Predictions { standing, objection, .. } = &self.predictions;
        objection.is_none()
            && !self.sees(Outage::Predictions)
            && standing.iter().rev().any(|(known, may_act)| *may_act && known == prediction)
    }

    /// Asks a job on a predicted node to checkpoint, if that pays. A job that was not there, or not
    /// worth it, when the prediction was new is looked at again at each tick.
    pub fn warn_job(
        &mut self,
        seen: &Observations<'_>,
        (job, saves): (&Allocation, &Saves),
        prediction: &Prediction,
        is_new: bool,
    ) -> Vec<Effect> {
        self.now = seen.now;
        let (rule, leader, time) = (self.settings.checkpoint, job.leader(), self.now.time);
        let (warm_up_s, enforces) = (rule.warm_up.as_secs() as i64, !self.settings.is_shadow);
        let is_paused = !is_new && self.halt(seen, Proposal::default()).is_some();
        if !rule.enabled || !job.is_running() || !self.acts_on(prediction) || is_paused {
            return Vec::new();
        }
        let Some(request) = saves.request(job, seen.choices, &rule) else {
            if time >= leader.start + warm_up_s {
                self.excuse(seen, (job, saves), |holder| {
                    act_on(time, prediction, Kind::Proactive, Some(holder))
                });
            }
            return self.take_effects();
        };
        // The other predictor has often just said the same.
        let since = leader.start.max(prediction.at - TOGETHER_S);
        let earlier =
            saves.acts_since(since).filter(|act| act.node.as_ref() == Some(&prediction.node));
        if earlier.clone().any(|act| act.outcome.counts(enforces) || act.outcome == Outcome::Failed)
        {
            return Vec::new();
        }
        let (past, cost_s) = (saves.past(leader.start, enforces), request.cost_s());
        let mut act = act_on(time, prediction, Kind::Proactive, Some(holder_of(&request)));
        act.reason +=
            &format!(", with {} of work unsaved", span(past.unsaved_s(time, cost_s).max(0) as f64));
        let lead_s = prediction.lead_s - if is_new { time - prediction.at } else { 0 };
        act.note = match time < request.since() + warm_up_s {
            true => Some("it may not yet handle the signal".to_owned()),
            false => past.objection(time, cost_s, prediction.confidence.into(), lead_s),
        };
        // That it is held back goes on record once.
        if act.note.is_none() || earlier.count() == 0 {
            let then_tell =
                Some(leader.tell(format!("asked this job to checkpoint, since {}.", act.reason)));
            let then_requeue = self.settings.predictions.requeues.then_some(request.cost);
            let intervening = Intervening { act, then_tell, then_requeue };
            self.intervene(seen, intervening, Proposal::default(), |id| signals(id, &request));
        }
        self.take_effects()
    }

    pub(super) fn await_checkpoint(&mut self, signal: Intervention, cost: Duration) {
        self.predictions.saving.push((self.now.uptime + PATIENCE * cost, signal));
    }

    /// The signals whose jobs are requeued once they have saved.
    pub fn awaited_checkpoints(&self) -> Vec<Intervention> {
        self.predictions.saving.iter().map(|(_, signal)| signal.clone()).collect()
    }

    /// The requeue that is called for, once a job has written the checkpoint that this signal asked
    /// for, or has had its time. It is given only once.
    pub fn take_due_requeue(
        &mut self,
        now: super::Now,
        signal: &Intervention,
        written: &[Written],
    ) -> Option<Intervention> {
        let saving = &mut self.predictions.saving;
        let place = saving.iter().position(|(_, awaited)| awaited == signal)?;
        let checkpoint = match written.iter().find(|written| written.answers(signal)) {
            Some(written) => {
                format!("it wrote its checkpoint in {}", span(written.took_s() as f64))
            }
            None if now.uptime >= saving[place].0 => {
                "it did not say that it wrote a checkpoint".to_owned()
            }
            None => return None,
        };
        let (_, signal) = saving.remove(place);
        Some(Intervention {
            kind: Kind::Requeue,
            reason: format!("{}; {checkpoint}", signal.reason),
            ..signal
        })
    }

    /// Moves a job off a node that may fail. That ends its run as a stop does, so whatever forbids a
    /// stop of any of its steps forbids it, and it counts as one towards the caps.
    pub fn requeue(
        &mut self,
        seen: &Observations<'_>,
        due: Intervention,
        facts: RequeueFacts<'_>,
    ) -> Vec<Effect> {
        self.now = seen.now;
        let (RequeueFacts { job, saves, required_nodes, node_state }, leader) =
            (facts, facts.job.leader());
        let (Some(holder), Some(node)) = (due.job.clone(), due.node.clone()) else {
            return Vec::new();
        };
        if !self.settings.predictions.requeues || !job.is_run(&holder.run) || !job.is_running() {
            return Vec::new();
        }
        let is_requeue = |act: &&Intervention| act.kind == Kind::Requeue && act.outcome.is_live();
        let requeues = saves.acts_since(self.now.time - REPEAT_WINDOW_S).filter(is_requeue).count();
        let policy = policy_of(&Target { allocation: job, step: None }, &self.settings, seen);
        let note = match &policy {
            Err(why) => Some(why.clone()),
            Ok(policy) if !policy.is_confirmed => {
                Some("its script, which may exempt it, can't be read".into())
            }
            Ok(_) if !leader.can_requeue => Some("it can't be requeued".into()),
            Ok(policy) if policy.action == Action::Notify => {
                Some("a rule says only to notify".into())
            }
            Ok(policy) if !policy.may_stop() => Some(format!("its level is {}", policy.level)),
            Ok(_) if leader.has_deadline => {
                Some("it has a deadline, which a second start might miss".into())
            }
            Ok(_) if requeues >= MOST_REQUEUES => {
                Some(format!("it has been requeued {requeues} times"))
            }
            Ok(_) if required_nodes.contains(&node) => Some(format!("it asked for {node} by name")),
            Ok(_) if node_state == NodeState::InService => Some(format!("{node} is not drained")),
            Ok(_) => {
                self.outages[Outage::Predictions as usize].brake().map(|brake| brake.to_string())
            }
        };
        let digest = policy.as_ref().ok().and_then(|policy| policy.work.as_deref());
        let proposal = Proposal {
            rests_on: Some(Outage::Steps),
            work: Some(Work { user: &leader.user, name: &leader.name, digest }),
            submit: Some(leader.submit),
            ..Proposal::default()
        };
        let word = format!(
            "requeueing this job, to go on away from {node}, from its last checkpoint if it has one."
        );
        let order = StopOrder {
            run: holder.run,
            step: None,
            action: Action::Requeue,
            suspect_node: None,
            note: format!("job {} requeued, since {node} was predicted to fail", leader.id.whole()),
        };
        let act = Intervening::of(Intervention { at: self.now.time, note, ..due });
        self.intervene(seen, act, proposal, |id| {
            vec![Effect::Try(id, leader.tell(word)), Effect::Stop(id, order)]
        });
        self.take_effects()
    }
}

/// An act whose evidence is a prediction.
pub(super) fn act_on(
    time: Timestamp,
    prediction: &Prediction,
    kind: Kind,
    job: Option<CheckpointedJob>,
) -> Intervention {
    let written = prediction.chain.iter().filter(|phrase| !prediction.missing.contains(phrase));
    Intervention {
        node: Some(prediction.node.clone()),
        evidence: written.cloned().collect(),
        ..Intervention::new(time, kind, job, prediction.headline())
    }
}
