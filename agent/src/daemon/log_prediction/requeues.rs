//! Moves a job off a node that may fail, once its checkpoint is written.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use scull_checkpoint::{Intervention, Kind, Written};
use scull_cluster::{Outcome, span};
use scull_engine::{Action, REPEAT_WINDOW_S, StopOrder, objection_to_requeue};
use scull_slurm::NodeState;
use scull_store::Store;

use super::acting::Actor;
use crate::{context::now, daemon::effects::Decider};

/// A checkpoint gets at most so many times its cost.
const PATIENCE: u32 = 2;
const MOST_REQUEUES: usize = 2;

/// The signals after which a requeue is due, each with its latest time. A restart forgets them,
/// and leaves their jobs be.
#[derive(Default)]
pub struct Requeues(Vec<(Instant, Intervention)>);

impl Requeues {
    pub fn add(&mut self, signal: Intervention, cost: Duration) {
        self.0.push((Instant::now() + PATIENCE * cost, signal));
    }

    pub fn carry_out_due(
        &mut self,
        decider: &Decider,
        store: &Store,
        is_outage: bool,
    ) -> Result<()> {
        let mut result = Ok(());
        for (latest, mut signal) in std::mem::take(&mut self.0) {
            let Some(job) = &signal.job else { continue };
            let written = store.acts_under::<Written>(&job.run.id, signal.at).unwrap_or_default();
            signal.reason += &match written.iter().find(|it| it.answers(&signal)) {
                Some(it) => format!("; it wrote its checkpoint in {}", span(it.took_s() as f64)),
                None if Instant::now() >= latest => {
                    "; it did not say that it wrote a checkpoint".to_owned()
                }
                None => {
                    self.0.push((latest, signal));
                    continue;
                }
            };
            result = result.and(requeue(decider, store, signal, is_outage));
        }
        result
    }
}

fn requeue(decider: &Decider, store: &Store, signal: Intervention, is_outage: bool) -> Result<()> {
    let (agent, config) = (&decider.agent, decider.agent.config());
    let (Some(job), Some(node), true) = (&signal.job, &signal.node, config.logs.requeue) else {
        return Ok(());
    };
    let fresh = agent.slurm.allocation_of(&job.run.id)?;
    let Some(allocation) = &fresh.filter(|it| it.is_run(&job.run) && it.is_running()) else {
        return Ok(());
    };
    let leader = allocation.leader();
    let earlier = store.acts_under::<Intervention>(&leader.id, now() - REPEAT_WINDOW_S)?;
    let requeues =
        earlier.iter().filter(|it| it.kind == Kind::Requeue && it.outcome.is_live()).count();
    let sees_outage = decider.with_engine(|engine| engine.sees_outage()).unwrap_or(false);
    let hindrance = match leader.can_requeue {
        false => Some("it can't be requeued".to_owned()),
        _ if requeues >= MOST_REQUEUES => Some(format!("it has been requeued {requeues} times")),
        _ if is_outage => Some("many nodes are predicted to fail at once".to_owned()),
        _ if agent.slurm.nodes_required_by(leader)?.contains(node) => {
            Some(format!("it asked for {node} by name"))
        }
        _ => (agent.slurm.node_state(node)? == NodeState::InService)
            .then(|| format!("{node} is not drained")),
    };
    let (settings, seen) =
        (&config.engine_settings(), (agent.slurm.script_of(leader), sees_outage));
    let propose = || {
        let (instructions, choices) =
            (&store.instructions(Some(&job.user), now())?, &agent.choices(store)?);
        let objection = objection_to_requeue(settings, allocation, instructions, choices, seen);
        Ok(Some(Intervention {
            at: now(),
            kind: Kind::Requeue,
            note: objection.or(hindrance),
            ..signal.clone()
        }))
    };
    let requeue = || {
        agent.try_to(&leader.tell(format!(
                "requeueing this job, to go on away from {node}, from its last checkpoint if it has one."
            )));
        let outcome = agent.slurm.stop(&StopOrder {
            suspect_node: None,
            run: job.run.clone(),
            step: None,
            action: Action::Requeue,
            note: String::new(),
        })?;
        ensure!(outcome == Outcome::Done, "it had ended by itself");
        Ok(())
    };
    Actor { agent, store }.act(propose, requeue).map(drop)
}
