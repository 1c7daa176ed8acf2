//! Writes an act down, does it unless shadow mode or a pause forbids, and writes down how it went.

use anyhow::Result;
use log::info;
use scull_checkpoint::{Holder, Intervention, Outcome, Past};
use scull_policy::{decision::Run, text::printable};
use scull_slurm::Allocation;
use scull_store::{InterventionId, Store};

use crate::daemon::{
    Agent,
    checkpointing::{CheckpointRequest, unmet},
    target::Choices,
};

impl Agent {
    /// An act that comes with a note is held back by what that says.
    pub(super) fn intervene(
        &self,
        mut act: Intervention,
        action: impl FnOnce() -> Result<()>,
    ) -> Result<Intervention> {
        let id = self.write_down(&self.store(), &mut act)?;
        self.follow_through(id, act, action)
    }

    /// Sends a job its signals, if `decide` makes an act of its past ones.
    pub(super) fn signal_if(
        &self,
        allocation: &Allocation,
        wish: &CheckpointRequest<'_>,
        decide: impl FnOnce(&Past) -> Option<Intervention>,
    ) -> Result<Option<Intervention>> {
        // Held until it is on record, so that a plan and a prediction can't both signal.
        let store = self.store();
        let Some(mut act) = decide(&self.past(&store, &allocation.leader().run())?) else {
            return Ok(None);
        };
        let id = self.write_down(&store, &mut act)?;
        drop(store);
        let send = |&(step, signal): &_| self.slurm.signal(allocation.leader(), step, signal);
        self.follow_through(id, act, || wish.signals.iter().try_for_each(send)).map(Some)
    }

    /// Records that a job which asked for signals can't be sent one, and tells its owner why. `act`
    /// is what would have been done; it is said once for the plan, and once for each node.
    pub(super) fn excuse(
        &self,
        allocation: &Allocation,
        choices: &Choices,
        act: impl FnOnce(Holder) -> Intervention,
    ) -> Result<()> {
        let Some((holder, why)) = unmet(allocation, choices) else { return Ok(()) };
        let earlier = self.store().interventions_on(&holder.run.id, holder.run.start)?;
        let act = Intervention { note: Some(why.clone()), ..act(holder) };
        if earlier.iter().all(|it| act.node.is_some() && it.node != act.node) {
            self.intervene(act, || Ok(()))?;
            if self.enforces() {
                self.tell(
                    allocation.leader(),
                    &format!("can't ask this job to checkpoint: {why}."),
                );
            }
        }
        Ok(())
    }

    pub(super) fn past(&self, store: &Store, run: &Run) -> Result<Past> {
        let (acts, enforces) = (store.interventions_on(&run.id, run.start)?, self.enforces());
        Ok(Past::of(run.start, acts.iter().filter(|act| act.counts(enforces))))
    }

    fn write_down(&self, store: &Store, act: &mut Intervention) -> Result<InterventionId> {
        if act.note.is_none() && store.paused_since()?.is_some() {
            act.note = Some("scull is paused".to_owned());
        }
        if act.note.is_some() {
            act.outcome = Outcome::HeldBack;
        } else if !self.enforces() {
            act.outcome = Outcome::Shadow;
        }
        store.record_intervention(act)
    }

    fn follow_through(
        &self,
        id: InterventionId,
        mut act: Intervention,
        action: impl FnOnce() -> Result<()>,
    ) -> Result<Intervention> {
        if act.outcome == Outcome::Acting {
            act.note = action().err().map(|error| format!("{error:#}"));
            act.outcome = if act.note.is_none() { Outcome::Done } else { Outcome::Failed };
            self.store().amend_intervention(id, &act)?;
        }
        info!("{}", printable(&act.words()));
        Ok(act)
    }
}
