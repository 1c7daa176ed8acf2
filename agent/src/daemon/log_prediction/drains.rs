//! Drains a node that is predicted to fail, and returns it to service if it doesn't.

use std::collections::HashSet;

use anyhow::Result;
use log::info;
use scull_checkpoint::{CheckpointedJob, Intervention, Kind};
use scull_cluster::{Change, HOUR_S, Outcome};
use scull_logs::Prediction;
use scull_slurm::NodeState;
use scull_store::Store;

use super::acting::Actor;
use crate::{context::now, daemon::agent::Agent};

/// An act whose evidence is a prediction.
pub fn act_on(prediction: &Prediction, kind: Kind, job: Option<CheckpointedJob>) -> Intervention {
    let written = prediction.chain.iter().filter(|phrase| !prediction.missing.contains(phrase));
    Intervention {
        node: Some(prediction.node.clone()),
        evidence: written.cloned().collect(),
        ..Intervention::new(now(), kind, job, prediction.headline())
    }
}

pub fn begin(agent: &Agent, store: &Store, prediction: &Prediction) -> Result<()> {
    let (node, drains) = (&prediction.node, store.open_drains()?);
    let drained: Vec<_> = drains.iter().filter_map(|(_, drain)| drain.node.as_ref()).collect();
    // A node that is out already has someone's reason, which a drain would overwrite.
    if drained.contains(&node) || agent.slurm.node_state(node)? != NodeState::InService {
        return Ok(());
    }
    let others = store.open_acts()?;
    let others =
        others.iter().map(|(_, act)| act).filter(|act| act.withholds() && act.took_effect());
    let withheld: HashSet<_> = others.flat_map(|act| &act.nodes).chain(drained).cloned().collect();
    let lately = store.drains_since(now() - HOUR_S)?;
    let lately =
        lately.iter().filter(|drain| drain.outcome.counts(agent.config().enforces())).count();
    let brakes = agent.config().nodes.as_ref().map(|nodes| nodes.brakes).unwrap_or_default();
    let note = brakes.hold(
        std::slice::from_ref(node),
        &withheld,
        lately,
        agent.knowledge().inventory.len(),
    );
    let act = Intervention { note, ..act_on(prediction, Kind::Drain, None) };
    Actor { agent, store }
        .act(|| Ok(Some(act)), || agent.slurm.apply(&Change::Drain(node.clone())))
        .map(drop)
}

/// Also while scull is paused or in shadow mode, since it only undoes scull's own acts.
pub fn tend(agent: &Agent, store: &Store) -> Result<()> {
    let close = |(id, mut drain): (_, Intervention)| {
        if let Some(ending) = ending(agent, store, &drain)? {
            info!("the drain of {} is over: {ending}", drain.node.as_deref().unwrap_or_default());
            drain.note.get_or_insert(ending.to_owned());
            store.amend(id, &Intervention { ended: Some(now()), ..drain })?;
        }
        Ok(())
    };
    store.open_drains()?.into_iter().map(close).fold(Ok(()), Result::and)
}

fn ending(agent: &Agent, store: &Store, drain: &Intervention) -> Result<Option<&'static str>> {
    let node = drain.node.as_deref().unwrap_or_default();
    let is_due = now() >= drain.at + agent.config().logs.drain_for.as_secs() as i64;
    if drain.outcome == Outcome::Shadow {
        return Ok(is_due.then_some("its time is up"));
    }
    let state = agent.slurm.node_state(node)?;
    if state == NodeState::Down {
        store.put_down(node, now())?;
    }
    Ok(match state {
        _ if store.first_down(drain.node.as_slice(), [drain.at, now()])?.is_some() => {
            Some("the node went down, and is the admin's to resume")
        }
        NodeState::InService | NodeState::DrainedByOther => {
            Some("the node's state is no longer scull's")
        }
        NodeState::DrainedByScull if is_due => {
            agent.slurm.apply(&Change::Undrain(node.to_owned()))?;
            Some("the node did not fail, and is back in service")
        }
        _ => None,
    })
}
