//! A decision that has not reached its outcome, and how it does.

use std::time::Duration;

use scull_cluster::{Allocation, Change, NOTIFY_ABOVE, Outcome, RawJobId, Verdict};

use super::{Effect, Engine, EntryId};
use crate::{
    Decision, JobPolicy, Moment, SubmitTime,
    notice::{self, Notice, SignalTime},
};

/// A spared job goes through its grace period too, unknown to its owner: one that recovers in it
/// would not have been stopped, and says nothing about those that are.
pub(super) struct Open {
    pub id: EntryId,
    pub decision: Decision,
    pub phase: Phase,
    /// What applied to the job when it was last looked at.
    pub policy: JobPolicy,
    /// The grace period, stretched to what the job's checkpoint takes.
    pub wait: Duration,
    /// The signals that the job asked for and has yet to get, and when it gets them.
    pub signals: Vec<Change>,
    pub signal_time: Option<SignalTime>,
    /// Whether its script may submit a job that waits for it to succeed.
    pub submits_dependent: Option<SubmitTime>,
    /// The raw ids of its job's components.
    pub raw_ids: Vec<RawJobId>,
    /// Whether its batch shell got a signal of its own, and so knows what became of its step.
    pub tells_shell: bool,
    pub attempts: u32,
    /// Whether ticks were missed since its step was last seen sick, so that it may have recovered.
    pub was_unwatched: bool,
}

pub(super) enum Phase {
    /// Its owner is being told, or it is being carried out.
    Acting,
    /// The jobs that depend on it are being held, before it is signalled or its step is stopped.
    Guarding,
    /// The job is being sent its signals.
    Signalling,
    /// Since this uptime, its owner has been able to object.
    Grace(Duration),
    /// Its time is up, and it would now be this. Only a last look at the job is left.
    Due(Box<Decision>),
    /// Its grace period is over, and since this uptime it has had its signal to save.
    Saving(Duration),
    /// Its signal has ended the job, which was to be requeued.
    Requeueing,
    /// An earlier engine left it unfinished.
    Inherited,
}

/// What becomes of an open decision.
pub(super) enum Next {
    Wait,
    End(Outcome),
    CallOff(String),
}

impl Open {
    pub fn new(id: EntryId, decision: Decision, phase: Phase) -> Open {
        Open {
            id,
            decision,
            was_unwatched: matches!(phase, Phase::Inherited),
            phase,
            policy: JobPolicy::default(),
            wait: Duration::ZERO,
            signals: Vec::new(),
            signal_time: None,
            submits_dependent: None,
            raw_ids: Vec::new(),
            tells_shell: false,
            attempts: 0,
        }
    }

    pub fn is_spared(&self) -> bool {
        self.decision.outcome == Outcome::Spared
    }

    /// A spared job's owner is warned just as at `notify`.
    pub fn is_told(&self) -> bool {
        !self.is_spared() || self.decision.p_failed.is_none_or(|chance| chance > NOTIFY_ABOVE)
    }

    /// Whether its step has ended since its signal, in a job that runs on.
    pub fn has_lost_step(&self, job: &Allocation) -> bool {
        let step =
            self.decision.job.as_ref().zip(self.decision.step).filter(|_| self.decision.signalled);
        step.is_some_and(|(run, number)| job.is_run(run) && job.step(&run.id, number).is_none())
    }

    pub fn is_due(&self, uptime: Duration) -> bool {
        matches!(self.phase, Phase::Grace(since) | Phase::Saving(since) if uptime >= since + self.wait)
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
        let Decision { moment, verdict, .. } = open.decision;
        let was_refused =
            moment != Moment::Tick && (verdict, outcome) == (Verdict::Stop, Outcome::Done);
        self.settle(&mut open, outcome);
        if expects_a_stop {
            self.tell(&open, notice::withdrawn);
        } else if was_refused && !matches!(open.phase, Phase::Inherited) {
            self.effects.push(Effect::Email(id, self.notice(&open)));
        }
    }

    pub(super) fn settle(&mut self, open: &mut Open, outcome: Outcome) {
        (open.decision.outcome, open.decision.outcome_at) = (outcome, self.now.time);
        self.record_decision(open.id, &open.decision);
    }

    pub(super) fn notice(&self, open: &Open) -> Notice {
        Notice {
            decision: open.decision.clone(),
            wait: open.wait,
            may_opt_out: open.policy.may_opt_out,
            has_commands: self.settings.has_commands,
            signal: open.signal_time,
        }
    }

    pub(super) fn tell(&mut self, open: &Open, words: fn(&Notice) -> String) {
        let tell =
            |job| Effect::Try(open.id, Change::Tell { job, message: words(&self.notice(open)) });
        let effect = open.decision.output_job().map(tell);
        self.effects.extend(effect);
    }
}
