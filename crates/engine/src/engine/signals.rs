//! The signal that a job asks to get before a stop, and what follows if that ends its step or all
//! of it. The jobs that depend on it are held first, since it may then end COMPLETED.

use scull_cluster::{Allocation, Change, Outcome, Recipient, State, Target};
use scull_submission::SignalRequest;

use super::{
    Effect, Engine, Observations, Reply,
    open::{Next, Open, Phase},
};
use crate::{
    Action, CheckpointRequest, Scope, Signal, SubmitTime, choice_of, comment_values, is_launcher,
    notice::{self, SignalTime},
    signal_to,
};

/// Pauses a batch shell. With STOP, Slurm would show the whole job as stopped.
const PAUSE: &str = "TTIN";
/// The only one of the signals on offer that kills no program.
const HARMLESS: &str = "URG";
/// The accounts have a job's ending within seconds, unless slurmdbd is down.
const ENDING_KNOWN_S: i64 = 600;

impl Engine {
    /// Works out which signals go with a notice, and when.
    pub(super) fn plan_signals<'a>(
        &self,
        seen: &Observations<'_>,
        open: &mut Open,
        target: Target<'a>,
        checkpoint: Option<CheckpointRequest<'a>>,
    ) {
        let (leader, decision) = (target.allocation.leader(), &open.decision);
        let Some(script) = seen.records.of(&leader.id).map(|record| &record.script) else { return };
        // A handler's own work calls a hang's stop off. If no other work has followed, a second
        // signal would do the same, and has nothing new to save.
        let handling = (open.wait + 3 * self.settings.tick).as_secs() as i64;
        let hung_at =
            decision.progress.as_ref().and(decision.lasted_s).map(|lasted| decision.at - lasted);
        let has_saved = hung_at
            .is_some_and(|at| self.ledger.was_signalled_since(&target.job().run(), at - handling));
        let mut signals = asked_of(target, decision.scope, checkpoint);
        // It would only kill the shell, and take the owner's time to object with it.
        signals.retain(|(_, asked)| !(asked.to_shell && script.cannot_trap));
        if signals.is_empty() || has_saved || script.is_cron {
            return;
        }
        let launch =
            choice_of(seen.choices, leader, None).filter(|choice| choice.script_ignores_signal);
        let ignored =
            launch.and_then(|choice| SignalRequest::parse(choice.checkpoint.as_ref()?).ok()?);
        let kills_shell = |&(step, asked): &Signal<'_>| {
            let is_survived = asked.signal == HARMLESS
                || script.handles.contains(&asked.signal)
                || ignored.is_some_and(|ignored| ignored.signal == asked.signal);
            step.is_none() && !asked.to_shell && !leader.interactive && !is_survived
        };
        open.signal_time = Some(if signals.iter().any(kills_shell) {
            SignalTime::AfterGrace
        } else {
            SignalTime::Now
        });
        open.submits_dependent = script.submits_dependent;
        open.raw_ids = target.allocation.components.iter().map(|job| job.raw_id).collect();
        open.signals = signals.into_iter().map(|signal| signal_to(leader, signal)).collect();
    }

    /// The jobs that depend on this one have been held, or could not be.
    pub(super) fn go_on_once_guarded(
        &mut self,
        seen: &Observations<'_>,
        open: &mut Open,
        is_guarded: bool,
    ) -> Next {
        let (time, signals) = (open.signal_time.take(), std::mem::take(&mut open.signals));
        // A job that the script has yet to submit would start before scull could hold it.
        let would_escape = open.submits_dependent.is_some_and(|time| {
            time == SubmitTime::AfterWork || !self.holds_dependents_of(&open.decision)
        });
        match time {
            Some(SignalTime::Now) if self.halt_of(seen, &open.decision).is_some() => {}
            Some(SignalTime::Now) if !is_guarded => self.tell(open, notice::no_signal),
            Some(SignalTime::Now) if would_escape => {
                self.tell(open, notice::no_signal_before_submit)
            }
            Some(SignalTime::Now) => self.send(open, signals),
            Some(SignalTime::AfterGrace) if is_guarded => {
                // The shell dies of the signal only when it next runs, so its programs can save.
                let shell = open.decision.job.as_ref().map(|run| Change::to_shell(&run.id, PAUSE));
                open.decision.script_paused = true;
                self.tell(open, notice::saving);
                self.send(open, shell.into_iter().chain(signals).collect());
            }
            None if !is_guarded => return self.try_again(open),
            Some(SignalTime::AfterGrace) | None => self.order_stop(open),
        }
        Next::Wait
    }

    fn send(&mut self, open: &mut Open, signals: Vec<Change>) {
        open.tells_shell = signals
            .iter()
            .any(|signal| matches!(signal, Change::Signal { to: Recipient::Shell, .. }));
        (open.decision.signalled, open.phase) = (true, Phase::Signalling);
        self.record_decision(open.id, &open.decision);
        self.effects.push(Effect::Apply(open.id, signals));
    }

    /// Sends a signal to a batch shell that was paused.
    pub(super) fn wake_shell(&mut self, open: &Open, signal: &'static str) {
        let paused = open.decision.job.as_ref().filter(|_| open.decision.script_paused);
        self.effects
            .extend(paused.map(|run| Effect::Try(open.id, Change::to_shell(&run.id, signal))));
    }

    /// One more tick for a job that saves behind its paused shell. Its owner's time to object is
    /// over, and its shell is doomed, so even a pause only puts the stop off.
    pub(super) fn follow_saving(&mut self, seen: &Observations<'_>, open: &mut Open) -> Next {
        if self.settings.is_shadow {
            self.wake_shell(open, "CONT");
            return Next::End(Outcome::Done);
        }
        if matches!(open.phase, Phase::Inherited) {
            (open.phase, open.wait) = (Phase::Saving(self.now.uptime), self.settings.grace);
        }
        if open.is_due(self.now.uptime) && !seen.instructions.is_paused {
            self.order_stop(open);
            open.attempts += 1;
        }
        Next::Wait
    }

    /// One more tick for a job whose step has ended since its signal. It is stopped as announced,
    /// unless its script may have a use for its time.
    pub(super) fn follow_lost_step(
        &mut self,
        seen: &Observations<'_>,
        open: &mut Open,
        (allocation, is_working): (&Allocation, bool),
    ) -> Next {
        let (decision, is_due) = (&open.decision, open.is_due(self.now.uptime));
        let policy = self.policy_for(seen, open, Target { allocation, step: None });
        let stands = policy
            .is_ok_and(|policy| policy.level == decision.level && decision.is_allowed_by(&policy))
            && self.halt_of(seen, decision).is_none()
            && decision.scope == Scope::Job;
        let goes_on = open.tells_shell || is_due && (is_working || !allocation.steps.is_empty());
        if !stands || goes_on || open.was_unwatched {
            return self.let_script_go_on(open);
        }
        if is_due {
            open.phase = Phase::Due(decision.clone().into());
            self.effects.push(Effect::LookAgain(open.id, allocation.leader().id.clone()));
        }
        Next::Wait
    }

    pub(super) fn let_script_go_on(&mut self, open: &mut Open) -> Next {
        open.decision.scope = Scope::Step;
        self.tell(open, notice::script_goes_on);
        Next::End(Outcome::Done)
    }

    /// The job is gone, and scull's signal is taken for the cause. If it was to be requeued, it still is.
    pub(super) fn after_signal_ended_job(&mut self, open: &mut Open) -> Next {
        let decision = &open.decision;
        let was_requeued =
            matches!(open.phase, Phase::Inherited) && decision.outcome == Outcome::Acting;
        let is_owed =
            decision.signalled && decision.action.requeues() && decision.scope == Scope::Job;
        let Some(run) = decision.job.clone().filter(|_| is_owed && !was_requeued) else {
            return Next::End(Outcome::Done);
        };
        open.phase = Phase::Requeueing;
        self.effects.push(Effect::AskEnding(open.id, run));
        Next::Wait
    }

    pub(super) fn go_on_requeueing(
        &mut self,
        seen: &Observations<'_>,
        open: &mut Open,
        reply: Reply,
    ) -> Next {
        open.phase = Phase::Requeueing;
        let decision = &open.decision;
        let Some(run) = decision.job.clone() else { return Next::End(Outcome::Done) };
        let may_requeue = !self.settings.is_shadow
            && !seen.instructions.is_kept(&decision.user, &run.id)
            && self.halt_of(seen, decision).is_none();
        let is_recent =
            self.now.time - decision.outcome_at < open.wait.as_secs() as i64 + ENDING_KNOWN_S;
        match reply {
            Reply::Ending(None) | Reply::NoAnswer if is_recent => return Next::Wait,
            Reply::Ending(Some(State::Completed | State::Failed)) if may_requeue => {
                let requeue =
                    Change::Requeue { job: run.id, hold: decision.action == Action::Hold };
                self.settle(open, Outcome::Acting);
                self.effects.push(Effect::Apply(open.id, vec![requeue]));
                return Next::Wait;
            }
            Reply::Applied(Ok(())) | Reply::Ending(Some(State::Requeued)) => {}
            _ => open.decision.action = Action::CancelJob,
        }
        Next::End(Outcome::Done)
    }
}

/// The signals that a target's job has asked to get with a notice.
fn asked_of<'a>(
    target: Target<'a>,
    scope: Scope,
    checkpoint: Option<CheckpointRequest<'a>>,
) -> Vec<Signal<'a>> {
    let mut signals = checkpoint.map_or(Vec::new(), |request| request.signals);
    // A step that is stopped alone takes no other's work with it.
    signals.retain(|&(step, _)| scope == Scope::Job || step.is_none() || step == target.step);
    let asked = comment_values(&target.allocation.leader().comment, "scull-signal").next();
    let is_new = |new: &SignalRequest| {
        signals.iter().all(|(_, old)| (old.signal, old.to_shell) != (new.signal, new.to_shell))
    };
    let Some(asked) = asked.and_then(|text| SignalRequest::parse(text).ok()?).filter(is_new) else {
        return signals;
    };
    let steps: Vec<_> =
        target.step.map_or_else(|| target.allocation.steps.iter().collect(), |step| vec![step]);
    // mpirun passes a signal on, and its steps don't.
    let is_for_script = scope == Scope::Job && steps.iter().any(|step| is_launcher(step));
    if asked.to_shell || steps.is_empty() || is_for_script {
        signals.push((None, asked));
    } else {
        signals.extend(steps.into_iter().map(|step| (Some(step), asked)));
    }
    signals
}
