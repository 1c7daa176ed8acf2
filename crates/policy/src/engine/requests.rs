//! Decisions about work that has yet to run: at submit, at launch and before a step.

use super::{
    Engine,
    effect::{Effect, EntryId, Reply},
    notices::{Open, Phase},
    observation::{Now, Observations, Request},
};
use crate::{
    act::Outcome,
    brakes::Brake,
    decision::{Decision, Moment, Scope},
    job_policy::Script,
    level::Verdict,
    rules::Action,
    stop_order::StopOrder,
};

impl Engine {
    /// Decides on a request. With no `Answer` among the effects, it passes.
    pub fn request(&mut self, seen: &Observations<'_>, request: Request<'_>) -> Vec<Effect> {
        let (is_armed, policy) = (request.finding.is_armed, request.policy);
        if let Some(mut decision) = self.consider(seen.now, request) {
            self.weigh(seen, &mut decision, is_armed);
            if self.ledger.is_news(&decision) {
                let id = self.enter(&decision);
                if decision.outcome == Outcome::Acting {
                    let open = Open {
                        may_opt_out: policy.may_opt_out,
                        ..Open::new(decision, Phase::Acting)
                    };
                    self.effects.push(Effect::Answer(id, open.notice(&self.settings)));
                    self.open.insert(id, open);
                }
            }
        }
        std::mem::take(&mut self.effects)
    }

    /// Forgets what no longer bears on a request, for a caller that has no ticks.
    pub fn forget_old(&mut self, now: Now) {
        self.ledger.forget(now.time, |_| false);
    }

    fn consider(&self, now: Now, request: Request<'_>) -> Option<Decision> {
        let Request { moment, job, allocation, step, policy, script, .. } = request;
        let mut it =
            self.propose((now.time, moment), (job, step), allocation, policy, request.finding);
        if moment == Moment::Submit {
            // A stop that can't be made yet, or that a rule may yet forbid, is left to the launch.
            if it.verdict == Verdict::Stop && (it.action.requeues() || it.action == Action::Notify)
            {
                (it.verdict, it.held) = (Verdict::Warn, Some(Brake::UntilLaunch));
            }
        } else if self.ledger.was_spared(job) || self.has_ended(job, step) {
            return None;
        }
        let may_be_exempt = policy.script_may_exempt && script != Script::Ordinary;
        match it.verdict {
            Verdict::Pass => None,
            Verdict::Warn => (!request.was_warned).then_some(it),
            Verdict::Stop => (!may_be_exempt).then_some(it),
        }
    }

    pub(super) fn go_on_with_request(
        &mut self,
        now: Now,
        id: EntryId,
        mut open: Open,
        reply: Reply,
    ) {
        let (notice, it) = (open.notice(&self.settings), &mut open.decision);
        // The plugin ends a script or a step by itself, but not a job around it.
        let needs_slurm = match it.moment {
            Moment::Step => it.scope == Scope::Job,
            _ => it.action.requeues(),
        };
        let order = StopOrder::of(it).filter(|_| it.verdict == Verdict::Stop && needs_slurm);
        match (reply, order) {
            (Reply::Delivered(false), _) => return self.settle(id, it, Outcome::Undelivered, now),
            (Reply::Delivered(true), Some(order)) => {
                self.effects.push(Effect::Stop(id, order));
                self.open.insert(id, open);
                return;
            }
            (Reply::Ended(Outcome::Failed), _) => {
                it.action = Action::CancelStep;
                it.scope = if it.step.is_some() { Scope::Step } else { Scope::Job };
            }
            _ => {}
        }
        self.settle(id, it, Outcome::Done, now);
        if it.verdict == Verdict::Stop {
            self.effects.push(Effect::Email(id, notice));
        }
    }
}
