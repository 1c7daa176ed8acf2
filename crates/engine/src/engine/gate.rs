//! The brakes that every act passes: the pause, outages, objections and caps, and then the mode.

use std::collections::{HashMap, HashSet};

use scull_checkpoint::Intervention;
use scull_cluster::{ActiveJob, Alert, HOUR_S, Outcome, Timestamp};
use scull_nodes::Act;

use super::{Effect, Engine, Observations};
use crate::{Action, Brake, Cap, Decision, JobPolicy, Moment, Outage, Work};

/// An act that is called for, as far as the brakes go by it.
#[derive(Clone, Copy, Default)]
pub(super) struct Proposal<'a> {
    /// The outage that would make its evidence worthless.
    pub rests_on: Option<Outage>,
    /// The work that it ends or delays.
    pub work: Option<Work<'a>>,
    /// When that work was submitted.
    pub submit: Option<Timestamp>,
    /// Whether it is a refusal at submit, which the cluster's caps count apart.
    pub is_refusal: bool,
    /// The nodes that it takes out of use, its cause, and those that are out already.
    pub withholds: Option<(&'a [String], &'a str, &'a Withheld)>,
    /// Whether it only tells someone, which a pause allows.
    pub only_tells: bool,
}

/// The nodes that scull keeps out of use, by reservations and drains alike.
#[derive(Debug, Clone, Default)]
pub struct Withheld {
    pub(super) nodes: HashSet<String>,
    /// When each recent cause first had nodes withheld.
    causes: HashMap<String, Timestamp>,
    pub(super) cluster_nodes: usize,
}

impl Withheld {
    pub(super) fn add(&mut self, nodes: &[String], cause: &str, at: Timestamp) {
        self.nodes.extend(nodes.iter().cloned());
        self.causes.entry(cause.to_owned()).or_insert(at);
    }
}

impl Engine {
    /// From the acts on nodes and the drains that stand, or ended within the hour.
    pub fn withheld(
        &self,
        acts: &[Act],
        drains: &[Intervention],
        cluster_nodes: usize,
    ) -> Withheld {
        let mut withheld = Withheld { cluster_nodes, ..Withheld::default() };
        for act in acts.iter().filter(|act| act.withholds() && self.is_under_way(act.stage)) {
            withheld.add(if act.ended.is_none() { &act.nodes } else { &[] }, &act.cause, act.at);
        }
        for drain in drains.iter().filter(|drain| self.is_under_way(drain.outcome)) {
            let nodes = if drain.ended.is_none() { drain.node.as_slice() } else { &[] };
            withheld.add(nodes, &format!("drain of {:?} at {}", drain.node, drain.at), drain.at);
        }
        withheld
    }

    /// Whether an act with this outcome is done, or in shadow mode would be.
    pub(super) fn is_under_way(&self, outcome: Outcome) -> bool {
        if self.settings.is_shadow { outcome == Outcome::Shadow } else { outcome.is_live() }
    }

    /// How an act begins, given whether anything holds it back.
    pub(super) fn course(&self, is_held_back: bool) -> Outcome {
        match (is_held_back, self.settings.is_shadow) {
            (true, _) => Outcome::HeldBack,
            (false, true) => Outcome::Shadow,
            (false, false) => Outcome::Acting,
        }
    }

    /// What forbids an act now, even once it has been announced.
    pub(super) fn halt(&self, seen: &Observations<'_>, act: Proposal<'_>) -> Option<Brake> {
        let said = seen.instructions;
        let outage = act.rests_on.and_then(|outage| self.outages[outage as usize].brake());
        let is_called_wrong = act.work.is_some_and(|work| said.was_called_wrong(work));
        let may_be_kept = act.submit.is_some_and(|submit| said.may_lack_words_on(submit));
        (said.is_paused && !act.only_tells)
            .then_some(Brake::Paused)
            .or(outage)
            .or(is_called_wrong.then_some(Brake::CalledWrong))
            .or(may_be_kept.then_some(Brake::Restored))
    }

    /// What keeps one more act from beginning.
    pub(super) fn brake(&mut self, seen: &Observations<'_>, act: Proposal<'_>) -> Option<Brake> {
        self.halt(seen, act).or_else(|| self.node_cap(act)).or_else(|| {
            let cap = self.cap(act)?;
            self.tell_of_cap(Some(cap), act.work?.user);
            Some(cap.brake())
        })
    }

    fn cap(&self, act: Proposal<'_>) -> Option<Cap> {
        let (brakes, user) = (self.settings.brakes.as_ref()?, act.work?.user);
        self.ledger.cap_reached(brakes, (user, self.now.time, act.is_refusal), self.running_jobs)
    }

    fn node_cap(&self, act: Proposal<'_>) -> Option<Brake> {
        let ((nodes, cause, withheld), brakes) = (act.withholds?, self.settings.nodes.brakes);
        let this_hour = withheld.causes.values().filter(|&&at| at > self.now.time - HOUR_S).count();
        // A cause counts once, however often a pause or an admin's reservation breaks into it.
        let is_too_often = !withheld.causes.contains_key(cause) && this_hour >= brakes.per_hour;
        let has_room = brakes.has_room(nodes, &withheld.nodes, withheld.cluster_nodes);
        (!has_room).then_some(Brake::NodeShare).or(is_too_often.then_some(Brake::NodeCap))
    }

    /// What forbids this stop now, even once it has been announced.
    pub(super) fn halt_of(&self, seen: &Observations<'_>, stop: &Decision) -> Option<Brake> {
        let is_over = seen.instructions.is_over_budget(&stop.model, stop.moment, stop.level);
        self.halt(seen, Proposal::of(stop)).or(is_over.then_some(Brake::OverBudget))
    }

    /// What turns a new stop into a warning, with the cap if that is what does.
    pub(super) fn brake_on_stop(
        &self,
        seen: &Observations<'_>,
        stop: &Decision,
        (job, policy): (&ActiveJob, &JobPolicy),
        held: Option<Brake>,
    ) -> (Option<Brake>, Option<Cap>) {
        let (brakes, due) =
            (self.settings.brakes.as_ref(), stop.at + self.settings.grace.as_secs() as i64);
        let proposal =
            Proposal { submit: stop.job.as_ref().map(|_| job.submit), ..Proposal::of(stop) };
        let is_near_limit = || {
            stop.moment == Moment::Tick
                && brakes.is_some_and(|brakes| brakes.is_near_limit(stop, due))
        };
        let is_third =
            || brakes.is_some() && self.ledger.was_stopped_twice(stop, policy.wants_requeue);
        let brake = (stop.action == Action::Notify)
            .then_some(Brake::SiteRule)
            .or(held)
            .or_else(|| self.halt(seen, proposal))
            .or_else(|| self.halt_of(seen, stop))
            .or_else(|| is_near_limit().then_some(Brake::NearLimit))
            .or_else(|| is_third().then_some(Brake::StoppedTwice));
        let cap = brake.is_none().then(|| self.cap(proposal)).flatten();
        (brake.or(cap.map(Cap::brake)), cap)
    }

    /// The admin is told of each cap that holds work back, once an hour.
    pub(super) fn tell_of_cap(&mut self, cap: Option<Cap>, user: &str) {
        let Some(cap) = cap.filter(|cap| !self.caps_reached(self.now.time).contains(cap)) else {
            return;
        };
        self.caps_reached.insert(cap, self.now.time);
        let advice = "Work that would pass it, which may be that user's alone, is only warned. \
                      `scull decisions` lists them.";
        self.effects.push(Effect::Alert(Alert {
            headline: format!("{} is reached, first for a job of {user}", cap.key()),
            advice: Some(advice.into()),
        }));
    }
}

impl Proposal<'_> {
    pub fn of(stop: &Decision) -> Proposal<'_> {
        Proposal {
            rests_on: Some(Outage::Steps),
            work: Some(stop.work()),
            is_refusal: stop.job.is_none(),
            ..Proposal::default()
        }
    }
}
