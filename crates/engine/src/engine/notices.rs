//! A running step's way from a finding to a notice, through the grace period and a last look, to
//! a stop.

use scull_cluster::{Allocation, Outcome, Target, Verdict};
use scull_progress::State;

use super::{
    Effect, Engine, Observations, Reply,
    open::{Next, Open, Phase},
};
use crate::{
    Action, Brake, CheckpointRequest, Decision, Finding, JobPolicy, Moment, Scope, Skipped,
    StopOrder, notice, policy_of,
};

const MOST_ATTEMPTS: u32 = 3;
/// A job that hangs once more after so many is cancelled.
const MOST_RESTARTS: usize = 2;
const CHANGED: &str = "its level, its rules or its state changed";
pub(super) const TOO_OLD: &str = "the agent was so slow that its readings are old";

/// A target at one tick, with what applies to it and the finding that counts.
pub(super) struct Case<'a> {
    pub target: Target<'a>,
    pub finding: Result<(JobPolicy, Finding), Doubt>,
}

/// Why there is no case against a target.
pub(super) enum Doubt {
    /// Which calls off a stop at once.
    Firm(Skipped),
    /// Which does so only once its time is up, since the evidence may return.
    Passing(&'static str),
    /// The detectors no longer hold anything against it, or can't see it.
    Cleared(Skipped),
}

impl Engine {
    fn propose_for(&self, target: Target<'_>, policy: &JobPolicy, finding: &Finding) -> Decision {
        let (job, step, finding) = (target.job(), target.step_number(), finding.clone());
        let mut decision = Decision::new(self.now.time, Moment::Tick, job, step, policy, finding);
        if let Some(state) =
            decision.state().filter(|_| self.ledger.restarts_of(job) < MOST_RESTARTS)
        {
            decision.action = policy.action_for(state);
        }
        self.with_scope(decision, policy, Some(target.allocation))
    }

    /// Whether it sent a message.
    pub(super) fn begin(&mut self, seen: &Observations<'_>, case: Case<'_>) -> bool {
        let Case { target, finding: Ok((policy, finding)) } = case else { return false };
        // Owners can do nothing about a sick cluster, so they aren't even warned.
        if self.sees(crate::Outage::Steps) || !policy.is_confirmed {
            return false;
        }
        let decision = self.propose_for(target, &policy, &finding);
        let Some(mut open) = self.enter(seen, decision, (target.job(), &policy), &finding) else {
            return false;
        };
        // A stuck job can't save, and its handler's work would pass for a recovery.
        let checkpoint =
            CheckpointRequest::of(target.allocation, seen.choices, self.settings.checkpoint.cost)
                .filter(|_| open.decision.state() != Some(State::Stuck));
        open.wait =
            checkpoint.iter().map(|request| request.cost).fold(self.settings.grace, Ord::max);
        if open.decision.outcome == Outcome::Grace {
            self.plan_signals(seen, &mut open, target, checkpoint);
        }
        let is_told = open.is_told();
        if is_told {
            self.effects.push(Effect::Notify(open.id, self.notice(&open)));
        } else {
            open.phase = Phase::Grace(self.now.uptime);
        }
        self.open.insert(open.id, open);
        is_told
    }

    /// One more tick of a grace period.
    pub(super) fn follow(
        &mut self,
        seen: &Observations<'_>,
        open: &mut Open,
        case: Case<'_>,
    ) -> Next {
        let is_due = open.is_due(self.now.uptime);
        if let Some(halt) = self.halt_of(seen, &open.decision) {
            return Next::CallOff(halt.to_string());
        }
        // A job that has had its signal works to save, and that is no recovery.
        let may_be_saving = open.decision.signalled && !is_due;
        let (policy, finding) = match case.finding {
            Ok(found) => found,
            Err(Doubt::Cleared(_)) if may_be_saving => return Next::Wait,
            Err(Doubt::Firm(why) | Doubt::Cleared(why)) => return Next::CallOff(why),
            Err(Doubt::Passing(why)) if is_due && open.attempts == 0 => {
                return Next::CallOff(why.into());
            }
            Err(Doubt::Passing(_)) => return Next::Wait,
        };
        open.was_unwatched = false;
        let (is_under, is_same_level) =
            (finding.verdict(policy.level) != Verdict::Stop, policy.level == open.decision.level);
        let call_off = |why: &str| match is_same_level {
            true => Next::CallOff(why.into()),
            false => Next::CallOff(format!(
                "it is no longer over the limit of its level, which is now {}",
                policy.level
            )),
        };
        // Only a job that is still stuck is stopped although it was spared for something else.
        let was_spared = !open.is_spared()
            && finding.topic().0 != Some(State::Stuck)
            && self.ledger.was_spared(case.target.job());
        if may_be_saving && is_same_level {
            Next::Wait
        } else if let Some(brake) = finding.held.or(was_spared.then_some(Brake::Spared)) {
            Next::CallOff(brake.to_string())
        } else if open.decision.is_timed() && is_under {
            call_off(
                "it has shown signs of work since the notice, or could not be seen for a while",
            )
        } else if !is_due && finding.strength.can_stop_at(policy.level) {
            // Near the threshold a score wavers, so only the last one has to reach it.
            Next::Wait
        } else if is_under {
            call_off("it is no longer over its level's threshold")
        } else if open.is_spared() {
            Next::End(Outcome::Spared)
        } else {
            open.phase = Phase::Due(self.propose_for(case.target, &policy, &finding).into());
            self.effects.push(Effect::LookAgain(open.id, case.target.job().id.clone()));
            Next::Wait
        }
    }

    pub(super) fn go_on_with_notice(
        &mut self,
        seen: &Observations<'_>,
        open: &mut Open,
        reply: Reply,
    ) -> Next {
        let was_own_doing = open.attempts > 1 || open.decision.signalled;
        match (std::mem::replace(&mut open.phase, Phase::Grace(self.now.uptime)), reply) {
            (Phase::Guarding, reply) => {
                return self.go_on_once_guarded(seen, open, reply.failure().is_none());
            }
            (Phase::Requeueing, reply) => return self.go_on_requeueing(seen, open, reply),
            (Phase::Signalling, _) if open.decision.script_paused => {
                open.phase = Phase::Saving(self.now.uptime)
            }
            (Phase::Signalling, _) => {}
            (_, Reply::Delivered(_)) if open.is_spared() => {}
            (_, Reply::Delivered(false)) => return Next::End(Outcome::Undelivered),
            (_, Reply::Delivered(true)) if open.decision.verdict != Verdict::Stop => {
                return Next::End(Outcome::Done);
            }
            (_, Reply::Delivered(true)) if open.signal_time == Some(notice::SignalTime::Now) => {
                self.guard(open)
            }
            (_, Reply::Delivered(true)) => {}
            (Phase::Due(latest), Reply::Found(job)) => return self.stop(seen, open, *latest, job),
            (_, Reply::Ended(Outcome::Failed)) => return self.try_again(open),
            (_, Reply::Ended(Outcome::Overtaken)) if was_own_doing => {
                return self.after_signal_ended_job(open);
            }
            (_, Reply::Ended(outcome)) => return Next::End(outcome),
            (_, Reply::RequeuedWithout(node)) => {
                open.decision.excluded = Some(node);
                return Next::End(Outcome::Done);
            }
            _ => self.interrupt(),
        }
        Next::Wait
    }

    /// Its time is up already, so the next tick tries again.
    pub(super) fn try_again(&mut self, open: &mut Open) -> Next {
        let since = self.now.uptime.saturating_sub(open.wait);
        open.phase =
            if open.decision.script_paused { Phase::Saving(since) } else { Phase::Grace(since) };
        if open.attempts < MOST_ATTEMPTS {
            return Next::Wait;
        }
        self.wake_shell(open, "CONT");
        Next::End(Outcome::Failed)
    }

    /// The tick's list is seconds old by now, and so are the instructions that it was judged by.
    fn stop(
        &mut self,
        seen: &Observations<'_>,
        open: &mut Open,
        latest: Decision,
        job: Option<Allocation>,
    ) -> Next {
        let Decision { at, spare_chance, signalled, action, .. } = open.decision;
        let job = job.as_ref().filter(|job| !job.leader().completing);
        let found = job.zip(latest.target()).and_then(|(job, id)| Target::find(job, &id));
        // The probes judge a job with all of its steps, but not with one that is newer than that.
        // A new step says nothing of whether its GPUs are used.
        let is_as_judged = |job: &&Allocation| {
            latest.job.as_ref().is_some_and(|run| job.is_run(run))
                && (latest.gpus.is_some() || job.steps.iter().all(|step| step.start < at))
        };
        let has_lost_step = job.is_some_and(|job| open.has_lost_step(job) && job.steps.is_empty());
        let is_of_whole = latest.is_timed() && latest.step.is_none() || has_lost_step;
        let whole = job.filter(|_| is_of_whole).filter(is_as_judged);
        let Some(target) = found.or(whole.map(|allocation| Target { allocation, step: None }))
        else {
            return match job {
                None if signalled => self.after_signal_ended_job(open),
                Some(_) if signalled && latest.step.is_some() => self.let_script_go_on(open),
                _ if signalled || open.attempts > 0 => Next::End(Outcome::Done),
                _ => Next::End(Outcome::Overtaken),
            };
        };
        let halt = [&open.decision, &latest].iter().find_map(|stop| self.halt_of(seen, stop));
        let policy = match (halt, self.policy_for(seen, open, target)) {
            (Some(halt), _) => Err(halt.to_string()),
            (_, Ok(_)) if self.is_stale() => Err(TOO_OLD.into()),
            (_, Ok(policy))
                if (policy.level, action) != (latest.level, latest.action)
                    || !latest.is_allowed_by(&policy) =>
            {
                Err(CHANGED.into())
            }
            (_, Ok(_)) if !target.allocation.is_running() => Err(CHANGED.into()),
            (_, policy) => policy,
        };
        open.policy = match policy {
            Ok(policy) => policy,
            Err(_) if has_lost_step => return self.let_script_go_on(open),
            Err(why) => return Next::CallOff(why),
        };
        let decision = Decision { at, spare_chance, signalled, ..latest };
        open.decision = self.with_scope(decision, &open.policy, Some(target.allocation));
        self.settle(open, Outcome::Acting);
        open.attempts += 1;
        open.raw_ids = target.allocation.components.iter().map(|job| job.raw_id).collect();
        let script_would_go_on = open.decision.scope == Scope::Step && !open.policy.step_only;
        if script_would_go_on || open.signal_time == Some(notice::SignalTime::AfterGrace) {
            self.guard(open);
        } else {
            self.order_stop(open);
        }
        Next::Wait
    }

    /// What applies to a stop's target. A job whose step is gone keeps the options of that step.
    pub(super) fn policy_for(
        &self,
        seen: &Observations<'_>,
        open: &Open,
        target: Target<'_>,
    ) -> Result<JobPolicy, Skipped> {
        let ended = open.decision.step.filter(|_| target.step.is_none());
        let ended = ended
            .zip(open.decision.job.as_ref())
            .map(|(number, run)| scull_cluster::WholeStep::of(&run.id, number));
        policy_of(&Target { step: target.step.or(ended.as_ref()), ..target }, &self.settings, seen)
    }

    pub(super) fn order_stop(&mut self, open: &mut Open) {
        if open.attempts <= 1 {
            self.tell(open, notice::acting);
        }
        // Slurm wakes a paused shell a moment before it ends it. This is waiting for it by then.
        self.wake_shell(open, "TERM");
        open.phase = Phase::Acting;
        let Some(mut order) = StopOrder::of(&open.decision) else { return };
        // The job is stopped whether or not its signal has ended the step.
        order.step =
            order.step.filter(|_| order.action == Action::CancelStep || !open.decision.signalled);
        self.effects.push(Effect::Stop(open.id, order));
    }
}
