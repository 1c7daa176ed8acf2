//! Decisions about work that has yet to run: at submit, at launch and before a step.

use scull_cluster::{Outcome, Verdict};

use super::{
    Effect, Engine, Observations, Reply, Request,
    open::{Next, Open, Phase},
};
use crate::{Action, Brake, Decision, Moment, Scope, StopOrder};

impl Engine {
    /// Decides on a request. With no `Answer` among the effects, it passes.
    pub fn request(&mut self, seen: &Observations<'_>, request: Request<'_>) -> Vec<Effect> {
        self.now = seen.now;
        let entered = self.consider(&request).and_then(|decision| {
            self.enter(seen, decision, (request.job, &request.policy), &request.finding)
        });
        if let Some(open) =
            entered.filter(|open| open.is_told() && !(open.is_spared() && request.was_warned))
        {
            self.effects.push(Effect::Answer(open.id, self.notice(&open)));
            self.open.insert(open.id, open);
        }
        self.take_effects()
    }

    /// Forgets what no longer bears on a request, for a caller that has no ticks.
    pub fn forget_old(&mut self) {
        self.ledger.forget(self.now.time, |_| false);
    }

    fn consider(&self, request: &Request<'_>) -> Option<Decision> {
        let Request { moment, job, allocation, step, ref policy, was_warned, .. } = *request;
        let decision =
            Decision::new(self.now.time, moment, job, step, policy, request.finding.clone());
        let mut decision = self.with_scope(decision, policy, allocation);
        if moment == Moment::Submit {
            // A stop that can't be made yet, or that a rule may yet forbid, is left to the launch.
            if decision.verdict == Verdict::Stop
                && (decision.action.requeues() || decision.action == Action::Notify)
            {
                (decision.verdict, decision.held) = (Verdict::Warn, Some(Brake::UntilLaunch));
            }
        } else if self.has_ended(job, step)
            || self.ledger.was_spared(job) && moment == Moment::Launch
        {
            return None;
        }
        match decision.verdict {
            Verdict::Pass => None,
            Verdict::Warn => (!was_warned).then_some(decision),
            Verdict::Stop => (policy.is_confirmed || moment == Moment::Submit).then_some(decision),
        }
    }

    pub(super) fn go_on_with_request(&mut self, open: &mut Open, reply: Reply) -> Next {
        if open.is_spared() {
            return Next::End(Outcome::Spared);
        } else if matches!(open.phase, Phase::Guarding) {
            return Next::End(Outcome::Done);
        }
        let decision = &mut open.decision;
        // The plugin ends a script or a step by itself, but not a job around decision.
        let needs_slurm = if decision.moment == Moment::Step {
            decision.scope == Scope::Job
        } else {
            decision.action.requeues()
        };
        match (
            reply,
            StopOrder::of(decision).filter(|_| decision.verdict == Verdict::Stop && needs_slurm),
        ) {
            (Reply::Delivered(false), _) => return Next::End(Outcome::Undelivered),
            (Reply::Delivered(true), Some(order)) => {
                self.effects.push(Effect::Stop(open.id, order));
                return Next::Wait;
            }
            (Reply::Ended(Outcome::Failed), _) => {
                decision.action = Action::CancelStep;
                decision.scope = if decision.step.is_some() { Scope::Step } else { Scope::Job };
            }
            _ => {}
        }
        // The script goes on without its step, and could end COMPLETED.
        if decision.verdict == Verdict::Stop
            && decision.scope == Scope::Step
            && !open.policy.step_only
        {
            self.guard(open);
            return Next::Wait;
        }
        Next::End(Outcome::Done)
    }
}
