//! Decisions about work that has yet to run: at submit, at launch and before a step.

use scull_cluster::{Outcome, Verdict};

use super::{
    Effect, Engine, Observations, Reply, Request,
    open::{Next, Open},
};
use crate::{Action, Brake, Decision, Moment, Scope, Script, StopOrder};

impl Engine {
    /// Decides on a request. With no `Answer` among the effects, it passes.
    pub fn request(&mut self, seen: &Observations<'_>, request: Request<'_>) -> Vec<Effect> {
        self.now = seen.now;
        let (held, policy) = (request.finding.brake(), request.policy);
        let entered = self.consider(request).and_then(|it| self.enter(seen, it, policy, held));
        if let Some(open) = entered.filter(|open| !open.is_spared()) {
            self.effects.push(Effect::Answer(open.id, self.notice(&open)));
            self.open.insert(open.id, open);
        }
        std::mem::take(&mut self.effects)
    }

    /// Forgets what no longer bears on a request, for a caller that has no ticks.
    pub fn forget_old(&mut self) {
        self.ledger.forget(self.now.time, |_| false);
    }

    fn consider(&self, request: Request<'_>) -> Option<Decision> {
        let Request { moment, job, allocation, step, policy, script, was_warned, finding } =
            request;
        let it = Decision::new(self.now.time, moment, job, step, policy, finding);
        let mut it = self.with_scope(it, policy, allocation);
        if moment == Moment::Submit {
            // A stop that can't be made yet, or that a rule may yet forbid, is left to the launch.
            if it.verdict == Verdict::Stop && (it.action.requeues() || it.action == Action::Notify)
            {
                (it.verdict, it.held) = (Verdict::Warn, Some(Brake::UntilLaunch));
            }
        } else if self.ledger.was_spared(job) || self.has_ended(job, step) {
            return None;
        }
        match it.verdict {
            Verdict::Pass => None,
            Verdict::Warn => (!was_warned).then_some(it),
            Verdict::Stop => {
                (!policy.script_may_exempt || script == Script::Ordinary).then_some(it)
            }
        }
    }

    pub(super) fn go_on_with_request(&mut self, open: &mut Open, reply: Reply) -> Next {
        let it = &mut open.decision;
        // The plugin ends a script or a step by itself, but not a job around it.
        let needs_slurm =
            if it.moment == Moment::Step { it.scope == Scope::Job } else { it.action.requeues() };
        match (reply, StopOrder::of(it).filter(|_| it.verdict == Verdict::Stop && needs_slurm)) {
            (Reply::Delivered(false), _) => return Next::End(Outcome::Undelivered),
            (Reply::Delivered(true), Some(order)) => {
                self.effects.push(Effect::Stop(open.id, order));
                return Next::Wait;
            }
            (Reply::Ended(Outcome::Failed), _) => {
                it.action = Action::CancelStep;
                it.scope = if it.step.is_some() { Scope::Step } else { Scope::Job };
            }
            _ => {}
        }
        Next::End(Outcome::Done)
    }
}
