//! A running step's way from a finding to a notice, through the grace period and a last look, to
//! a stop.

use scull_cluster::{Allocation, Change, Outcome, Target, Verdict};
use scull_progress::State;

use super::{
    Effect, Engine, Observations, Reply, SHUTTING_DOWN,
    open::{Next, Open, Phase},
};
use crate::{
    CheckpointRequest, Decision, Finding, JobPolicy, Moment, Scope, Script, Skipped, StopOrder,
    notice, policy_of,
};

const MOST_ATTEMPTS: u32 = 3;
/// A job that hangs once more after so many is cancelled.
const MOST_RESTARTS: usize = 2;
const CHANGED: &str = "its level, its rules or its state changed";
pub(super) const TOO_OLD: &str = "the agent was so slow that its readings are old";

/// A target at one tick, with what applies to it and the finding that counts.
pub(super) struct Case<'a> {
    pub target: Target<'a>,
    pub script: Script,
    pub finding: Result<(JobPolicy, &'a Finding), Doubt>,
}

/// Why there is no case against a target.
pub(super) enum Doubt {
    /// Which calls off a stop at once.
    Firm(Skipped),
    /// Which does so only once its time is up, since the evidence may return.
    Passing(&'static str),
}

impl Engine {
    fn propose_for(&self, target: Target<'_>, policy: JobPolicy, finding: &Finding) -> Decision {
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
        let Case { target, script, finding: Ok((policy, finding)) } = case else { return false };
        // Owners can do nothing about a sick cluster, so they aren't even warned.
        if self.outage.is_on() || script == Script::Unread || self.ledger.was_spared(target.job()) {
            return false;
        }
        let decision = self.propose_for(target, policy, finding);
        let Some(mut open) = self.enter(seen, decision, policy, finding.brake()) else {
            return false;
        };
        let (usual_cost, is_told) = (self.settings.checkpoint_cost, !open.is_spared());
        // A stuck job can't save, and its handler's work would pass for a recovery.
        let checkpoint = CheckpointRequest::of(target.allocation, seen.choices, usual_cost)
            .filter(|_| open.decision.state() != Some(State::Stuck));
        open.wait = checkpoint.iter().map(|it| it.cost).fold(self.settings.grace, Ord::max);
        if is_told {
            // A handler's own work calls a hang's stop off. If no other work has followed, a second
            // signal would do the same, and has nothing new to save.
            let handling = (open.wait + 3 * self.settings.tick).as_secs() as i64;
            let hung_at =
                finding.progress.as_ref().and(finding.lasted_s).map(|it| self.now.time - it);
            if !hung_at.is_some_and(|at| {
                self.ledger.was_signalled_since(&target.job().run(), at - handling)
            }) {
                open.signals = crate::warning_signals(&target, open.decision.scope, checkpoint);
            }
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
        if let Some(halt) = self.halt_of(seen.instructions, &open.decision) {
            return Next::CallOff(halt.to_string());
        }
        let (policy, finding) = match case.finding {
            Ok(found) => found,
            Err(Doubt::Firm(why)) => return Next::CallOff(why),
            Err(Doubt::Passing(why)) if is_due && open.attempts == 0 => {
                return Next::CallOff(why.into());
            }
            Err(Doubt::Passing(_)) => return Next::Wait,
        };
        open.was_unwatched = false;
        let is_under = finding.verdict(policy.level) != Verdict::Stop;
        let call_off = |why: &str| match policy.level == open.decision.level {
            true => Next::CallOff(why.into()),
            false => Next::CallOff(format!(
                "it is no longer over the limit of its level, which is now {}",
                policy.level
            )),
        };
        if let Some(brake) = finding.held {
            Next::CallOff(brake.to_string())
        } else if !finding.is_armed {
            Next::CallOff("scull only warns now".into())
        } else if open.decision.is_timed() && is_under {
            call_off(
                "it has shown signs of work since the notice, or could not be seen for a while",
            )
        } else if !is_due && finding.thresholds.of(policy.level).is_some() {
            // Near the threshold a score wavers, so only the last one has to reach it.
            Next::Wait
        } else if is_under {
            call_off("it is no longer over its level's threshold")
        } else if open.is_spared() {
            Next::End(Outcome::Spared)
        } else {
            open.phase = Phase::Due(self.propose_for(case.target, policy, finding).into());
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
            (Phase::Resuming, Reply::Delivered(true)) => return Next::Resumed,
            (Phase::Resuming, _) => open.phase = Phase::Resuming,
            (Phase::Closing, Reply::Found(Some(job)))
                if !job.leader().completing && open.decision.ended_step(&job).is_none() =>
            {
                return Next::CallOff(SHUTTING_DOWN.into());
            }
            (Phase::Closing, _) => {}
            (_, Reply::Succeeded(Some(true))) => {
                return Next::CallOff("its step has completed".into());
            }
            (_, Reply::Succeeded(known)) => open.was_unwatched = known.is_none(),
            (Phase::Signalling, Reply::Delivered(false)) => {
                (open.decision.signalled, open.decision.script_paused) = (false, false);
                self.record(open.id, &open.decision);
            }
            (Phase::Signalling, _) => {}
            (_, Reply::Delivered(false)) => return Next::End(Outcome::Undelivered),
            (_, Reply::Delivered(true)) if open.decision.verdict == Verdict::Stop => {
                self.send_signals(open)
            }
            (_, Reply::Delivered(true)) => return Next::End(Outcome::Done),
            (Phase::Due(latest), Reply::Found(job)) => return self.stop(seen, open, *latest, job),
            (_, Reply::Ended(Outcome::Failed)) if open.attempts < MOST_ATTEMPTS => {
                // Its grace period is over, so the next tick tries again.
                open.phase = Phase::Grace(self.now.uptime.saturating_sub(open.wait));
            }
            (_, Reply::Ended(Outcome::Overtaken)) if was_own_doing => {
                return Next::End(Outcome::Done);
            }
            (_, Reply::Ended(outcome)) => return Next::End(outcome),
            (_, Reply::RequeuedWithout(node)) => {
                open.decision.excluded = Some(node);
                return Next::End(Outcome::Done);
            }
            (_, Reply::NoAnswer | Reply::Found(_)) => self.interrupt(),
        }
        Next::Wait
    }

    fn send_signals(&mut self, open: &mut Open) {
        let (pauses, signals) = (open.pauses_script(), std::mem::take(&mut open.signals));
        let Some(Change::Signal { job, .. }) = signals.first() else { return };
        (open.decision.signalled, open.decision.script_paused) = (true, pauses);
        open.phase = Phase::Signalling;
        self.record(open.id, &open.decision);
        self.effects.push(Effect::Signal(open.id, job.clone(), signals));
    }

    /// The tick's list is seconds old by now, and so are the instructions that it was judged by.
    fn stop(
        &mut self,
        seen: &Observations<'_>,
        open: &mut Open,
        latest: Decision,
        job: Option<Allocation>,
    ) -> Next {
        let Decision { at, spare_chance, signalled, script_paused, action, .. } = open.decision;
        let job = job.as_ref().filter(|job| !job.leader().completing);
        let ended = job.and_then(|job| Some((job, open.decision.ended_step(job)?)));
        let ended = ended.as_ref().map(|(allocation, it)| Target { allocation, step: Some(it) });
        let found = job.zip(latest.target()).and_then(|(job, id)| Target::find(job, &id));
        // The probes judge a job with all of its steps, but not with one that is newer than that.
        // A new step says nothing of whether its GPUs are used.
        let is_as_judged = |job: &&Allocation| {
            latest.job.as_ref().is_some_and(|run| job.is_run(run))
                && (latest.gpus.is_some() || job.steps.iter().all(|it| it.start < at))
        };
        let whole = job.filter(|_| latest.is_timed() && latest.step.is_none()).filter(is_as_judged);
        let whole = whole.map(|allocation| Target { allocation, step: None });
        let Some(target) = found.or(ended).or(whole) else {
            let was_own_doing = open.attempts > 0 || signalled;
            return Next::End(if was_own_doing { Outcome::Done } else { Outcome::Overtaken });
        };
        let halt =
            [&open.decision, &latest].iter().find_map(|it| self.halt_of(seen.instructions, it));
        let policy =
            match (halt, policy_of(&target, &self.settings, seen.instructions, seen.choices)) {
                (Some(halt), _) => Err(halt.to_string()),
                (_, Ok(_)) if self.is_stale() => Err(TOO_OLD.into()),
                (_, Ok(it))
                    if (it.level, action) != (latest.level, latest.action)
                        || !it.allows(&latest) =>
                {
                    Err(CHANGED.into())
                }
                (_, Ok(_)) if !target.allocation.is_running() => Err(CHANGED.into()),
                (_, policy) => policy,
            };
        let policy = match policy {
            Ok(policy) => policy,
            // The next tick sees to its script.
            Err(_) if ended.is_some() => return Next::Wait,
            Err(why) => return Next::CallOff(why),
        };
        let decision = Decision { at, spare_chance, signalled, script_paused, ..latest };
        open.decision = self.with_scope(decision, policy, Some(target.allocation));
        // Whatever a paused script's children have started since rests on a step that was cut short.
        if ended.is_some() {
            open.decision.scope = Scope::Job;
        }
        self.settle(open, Outcome::Acting);
        if open.attempts == 0 {
            self.tell(open, notice::acting);
        }
        // Slurm wakes a paused shell a moment before it ends it. This is waiting for it by then.
        if script_paused && open.decision.scope == Scope::Job {
            self.effects.push(Effect::Apply(open.id, Change::to_shell(&target.job().id, "TERM")));
        }
        (open.phase, open.attempts) = (Phase::Acting, open.attempts + 1);
        self.effects
            .extend(StopOrder::of(&open.decision).map(|order| Effect::Stop(open.id, order)));
        Next::Wait
    }
}
