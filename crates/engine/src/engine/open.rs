//! A decision that has not reached its outcome, and how it does.

use std::time::Duration;

use scull_cluster::{Change, Outcome, Verdict};

use super::{Effect, Engine, EntryId};
use crate::{
    Decision, Moment, PAUSE_SIGNAL, Scope,
    notice::{self, Notice},
};

/// A spared job goes through its grace period too, in silence: one that recovers in it would not
/// have been stopped, and says nothing about those that are.
pub(super) struct Open {
    pub id: EntryId,
    pub decision: Decision,
    pub phase: Phase,
    pub may_opt_out: bool,
    /// The grace period, stretched to what the job's checkpoint takes.
    pub wait: Duration,
    /// Those that the job asked for, to be sent once its owner has been told.
    pub signals: Vec<Change>,
    pub attempts: u32,
    /// Whether ticks were missed since its step was last seen sick, so that it may have recovered.
    pub was_unwatched: bool,
}

pub(super) enum Phase {
    /// Its owner is being told, or it is being carried out.
    Acting,
    /// Its owner has been told, and the job is being sent its signals.
    Signalling,
    /// Since this uptime, its owner has been able to object.
    Grace(Duration),
    /// Its time is up, and it would now be this. Only a last look at the job is left.
    Due(Box<Decision>),
    /// It is called off at shutdown, unless a last look shows that its signal has ended its step.
    Closing,
    /// An earlier engine left it unfinished.
    Inherited,
    /// It is over, but the script that it paused has yet to go on.
    Resuming,
}

/// What becomes of an open decision.
pub(super) enum Next {
    Wait,
    End(Outcome),
    CallOff(String),
    /// Its script has gone on, or its job is gone.
    Resumed,
}

impl Open {
    pub fn new(id: EntryId, decision: Decision, phase: Phase) -> Open {
        let (wait, signals) = (Duration::ZERO, Vec::new());
        let was_unwatched = matches!(phase, Phase::Inherited);
        Open { id, decision, phase, may_opt_out: false, wait, signals, attempts: 0, was_unwatched }
    }

    pub fn is_spared(&self) -> bool {
        self.decision.outcome == Outcome::Spared
    }

    pub fn pauses_script(&self) -> bool {
        matches!(self.signals.first(), Some(Change::Signal { signal: PAUSE_SIGNAL, .. }))
    }

    pub fn is_due(&self, uptime: Duration) -> bool {
        matches!(self.phase, Phase::Grace(since) if uptime >= since + self.wait)
    }

    /// Whether its owner has been told of a stop that is still to come.
    pub fn is_announced(&self) -> bool {
        matches!(self.phase, Phase::Grace(_)) && !self.is_spared()
    }
}

impl Engine {
    /// Takes one open decision a step further.
    pub(super) fn advance(
        &mut self,
        id: EntryId,
        step: impl FnOnce(&mut Engine, &mut Open) -> Next,
    ) {
        let Some(mut open) = self.open.remove(&id) else { return };
        let outcome = match step(self, &mut open) {
            Next::Wait => return drop(self.open.insert(id, open)),
            Next::Resumed => {
                return self.record(id, &Decision { script_paused: false, ..open.decision });
            }
            Next::End(outcome) => outcome,
            Next::CallOff(why) => {
                open.decision.called_off = Some(why);
                Outcome::Withdrawn
            }
        };
        let expects_a_stop = match outcome {
            Outcome::Withdrawn | Outcome::Failed => !open.is_spared(),
            Outcome::Overtaken => open.attempts > 0,
            _ => false,
        };
        let it = &mut open.decision;
        // Slurm itself wakes a script that it ends.
        it.script_paused &= (outcome, it.scope) != (Outcome::Done, Scope::Job);
        let was_refused =
            it.moment != Moment::Tick && (it.verdict, outcome) == (Verdict::Stop, Outcome::Done);
        self.settle(&mut open, outcome);
        if expects_a_stop {
            self.tell(&open, notice::withdrawn);
        } else if was_refused && !matches!(open.phase, Phase::Inherited) {
            self.effects.push(Effect::Email(id, self.notice(&open)));
        }
        if open.decision.script_paused {
            self.resume(&mut open);
            self.open.insert(id, open);
        }
    }

    /// Asks that a paused script go on. That is done at each tick, until it has.
    pub(super) fn resume(&mut self, open: &mut Open) -> Next {
        let wake = open.decision.job.as_ref().map(|run| Change::to_shell(&run.id, "CONT"));
        self.effects.extend(wake.map(|change| Effect::Resume(open.id, change)));
        open.phase = Phase::Resuming;
        Next::Wait
    }

    pub(super) fn settle(&mut self, open: &mut Open, outcome: Outcome) {
        (open.decision.outcome, open.decision.outcome_at) = (outcome, self.now.time);
        self.record(open.id, &open.decision);
    }

    pub(super) fn notice(&self, open: &Open) -> Notice {
        let (Open { may_opt_out, wait, .. }, decision) = (open, open.decision.clone());
        let (has_commands, pauses_script) = (self.settings.has_commands, open.pauses_script());
        Notice { decision, wait: *wait, may_opt_out: *may_opt_out, has_commands, pauses_script }
    }

    pub(super) fn tell(&mut self, open: &Open, words: fn(&Notice) -> String) {
        let tell =
            |job| Effect::Apply(open.id, Change::Tell { job, message: words(&self.notice(open)) });
        let effect = open.decision.output_job().map(tell);
        self.effects.extend(effect);
    }
}
