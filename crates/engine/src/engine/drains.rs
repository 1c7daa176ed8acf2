//! Drains a node that is predicted to fail, and returns it to service if it doesn't.

use scull_checkpoint::{Intervention, Kind};
use scull_cluster::{Change, NodeState, Outcome};
use scull_logs::Prediction;

use super::{
    Awaited, Effect, Engine, Entry, EntryId, Observations, Reply, Withheld,
    checkpoints::Intervening, gate::Proposal, predictions::act_on,
};

/// What has become of a drained node.
#[derive(Debug, Clone, Copy)]
pub struct DrainedNode {
    /// Its state now.
    pub state: NodeState,
    /// Whether it has been down at any time since the drain.
    pub went_down: bool,
}

impl Engine {
    /// Drains a predicted node. `open` has the drains that stand, or in shadow mode would.
    pub fn drain(
        &mut self,
        seen: &Observations<'_>,
        (prediction, state): (&Prediction, NodeState),
        open: &[Intervention],
        withheld: &Withheld,
    ) -> Vec<Effect> {
        self.now = seen.now;
        let node = &prediction.node;
        // A node that is out already has someone's reason, which a drain would overwrite.
        let is_out = state != NodeState::InService
            || open.iter().any(|drain| drain.node.as_ref() == Some(node));
        if !self.settings.predictions.drains || !self.acts_on(prediction) || is_out {
            return Vec::new();
        }
        let act = Intervening::of(act_on(self.now.time, prediction, Kind::Drain, None));
        let proposal = Proposal {
            withholds: Some((std::slice::from_ref(node), "", withheld)),
            ..Proposal::default()
        };
        self.intervene(seen, act, proposal, |id| {
            vec![Effect::Apply(id, vec![Change::Drain(node.clone())])]
        });
        self.take_effects()
    }

    /// Ends a drain whose time is up, or that is no longer scull's. That is done while scull is paused
    /// or in shadow mode too, since it only undoes scull's own act.
    pub fn tend_drain(
        &mut self,
        seen: &Observations<'_>,
        (id, drain): (EntryId, Intervention),
        node: DrainedNode,
    ) -> Vec<Effect> {
        self.now = seen.now;
        let is_due =
            self.now.time >= drain.at + self.settings.predictions.drain_for.as_secs() as i64;
        let (why, is_sculls) = match node.state {
            _ if drain.outcome == Outcome::Shadow => (is_due.then_some("its time is up"), false),
            _ if node.went_down => {
                (Some("the node went down, and is the admin's to resume"), false)
            }
            NodeState::InService | NodeState::DrainedByOther => {
                (Some("the node's state is no longer scull's"), false)
            }
            NodeState::DrainedByScull if is_due => {
                (Some("the node did not fail, and is back in service"), true)
            }
            _ => (None, false),
        };
        let Some(why) = why else { return Vec::new() };
        let note = drain.note.clone().or(Some(why.to_owned()));
        let ended = Intervention { ended: Some(self.now.time), note, ..drain };
        match ended.node.clone().filter(|_| is_sculls) {
            Some(node) => {
                self.awaited.insert(id, Awaited::Intervention(Intervening::of(ended).into()));
                self.effects.push(Effect::Apply(id, vec![Change::Undrain(node)]));
            }
            None => self.finish_undraining(id, ended, Reply::Applied(Ok(()))),
        }
        self.take_effects()
    }

    /// If Slurm refused, the next tick tries again.
    pub(super) fn finish_undraining(&mut self, id: EntryId, ended: Intervention, reply: Reply) {
        if reply.failure().is_none() {
            let [node, why] =
                [&ended.node, &ended.note].map(|text| text.as_deref().unwrap_or_default());
            self.effects.push(Effect::Log(format!("the drain of {node} is over: {why}")));
            self.record(id, Entry::Intervention(ended));
        }
    }
}
