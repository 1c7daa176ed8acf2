//! A job whose step has ended since its warning signal. Its paused script would take that for
//! success and release dependents, so only the owner or a rule lets it go on; or a step that
//! completed while scull wasn't watching.

use scull_cluster::{Allocation, Outcome, Target, WholeStep};

use super::{
    Effect, Engine, Observations,
    open::{Next, Open, Phase},
};
use crate::{Decision, Scope, notice, policy_of};

impl Decision {
    /// Its step, if that has ended behind a paused script.
    pub(super) fn ended_step(&self, job: &Allocation) -> Option<WholeStep> {
        let (run, number) = self.job.as_ref().zip(self.step)?;
        let has_ended = job.is_run(run) && job.step(&run.id, number).is_none();
        (self.script_paused && has_ended).then(|| WholeStep::of(&run.id, number))
    }
}

impl Engine {
    /// One more tick of its grace period. A pause or a brake only puts the stop off.
    pub(super) fn follow_paused(
        &mut self,
        seen: &Observations<'_>,
        open: &mut Open,
        target: Target<'_>,
    ) -> Next {
        let (it, said) = (&open.decision, seen.instructions);
        let policy = policy_of(&target, &self.settings, said, seen.choices);
        let stands = policy.is_ok_and(|now| now.level == it.level && now.allows(it));
        if !stands || said.was_called_wrong(&it.user, &it.name) || self.settings.is_shadow {
            open.decision.scope = Scope::Step;
            self.tell(open, notice::script_goes_on);
            return Next::End(Outcome::Done);
        }
        if matches!(open.phase, Phase::Inherited) {
            (open.phase, open.wait) = (Phase::Grace(self.now.uptime), self.settings.grace);
        }
        if let Some(step) = it.step.filter(|_| open.was_unwatched) {
            self.effects.push(Effect::AskEnding(open.id, target.job().clone(), step));
        } else if open.is_due(self.now.uptime) && self.halt_of(said, it).is_none() {
            open.phase = Phase::Due(it.clone().into());
            self.effects.push(Effect::LookAgain(open.id, target.allocation.leader().id.clone()));
        }
        Next::Wait
    }
}
