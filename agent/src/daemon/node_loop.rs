//! Each tick, ranks the nodes, works out which acts that calls for, and brings Slurm
//! and the record into line with them. It keeps nothing that a restart could lose.

mod apply;
mod notify;
mod reconcile;
mod slurm_state;
mod survey;

use std::sync::Arc;

use anyhow::Result;
use scull_engine::{JobPolicy, Outage, OutageBrake};
use scull_nodes::{Act, Grade, Health, Scene, Waiting, withholding};
use scull_store::Store;

use self::{
    reconcile::Reconciler,
    slurm_state::SlurmState,
    survey::{Survey, Surveyor},
};
use super::{agent::Agent, error_log::ErrorLog};
use crate::{
    agent_status::MANY_NODES_SICK,
    config::{Config, Nodes},
    context::now,
};

pub struct NodeLoop {
    agent: Arc<Agent>,
    store: Store,
    surveyor: Surveyor,
    outage: OutageBrake,
    error_log: ErrorLog,
}

impl NodeLoop {
    pub fn new(agent: Arc<Agent>, store: Store) -> Result<NodeLoop> {
        let outage =
            OutageBrake::new(Outage::Sensors, store.json_fact(MANY_NODES_SICK)?.unwrap_or(false));
        let error_log = ErrorLog::new("tending the nodes");
        Ok(NodeLoop { agent, store, surveyor: Surveyor::new(), outage, error_log })
    }

    pub fn tend(&mut self) {
        let result = self.round();
        self.error_log.report(result);
    }

    fn round(&mut self) -> Result<()> {
        let (config, mut open) = (self.agent.config(), self.store.open_acts()?);
        if config.nodes.is_none() && open.is_empty() {
            return Ok(());
        }
        // With [nodes] gone from the config, nothing is called for and so all is lifted.
        let nodes = &config.nodes.clone().unwrap_or_default();
        let slots = self.agent.slurm.slots()?;
        let survey = match config.nodes {
            Some(_) => self.surveyor.survey(&self.agent, &self.store, nodes, &slots)?,
            None => Survey::default(),
        };
        self.watch_for_outage(nodes, &survey.ranking)?;

        let recent = self.store.acts_standing_since(now() - nodes.quarantine.longest_term_s())?;
        let mut called_for =
            nodes.quarantine.called_for(&survey.failures, &survey.fleet, &recent, now());
        if nodes.leave_out_outliers {
            called_for.extend(withholding::outliers_to_leave_out(&survey.ranking, now()));
        }
        let state =
            SlurmState::take(&self.agent, nodes, &survey.ranking, slots, &called_for, &open)?;
        called_for.extend(notify::called_for(nodes, &survey.ranking, &state.running, now()));
        let round =
            Reconciler::new(&self.agent, &self.store, &config, &state, self.outage.is_on())?;
        round.review(&mut open)?;
        called_for.extend(self.placement(
            &config,
            nodes,
            &survey,
            &state,
            open.iter().map(|it| &it.1),
        )?);
        round.reconcile(open, called_for)
    }

    /// Judged on the queue and the weights as they would be without scull.
    fn placement<'a>(
        &self,
        config: &Config,
        nodes: &Nodes,
        survey: &Survey,
        state: &SlurmState,
        open: impl Iterator<Item = &'a Act>,
    ) -> Result<Vec<Act>> {
        let (slots, pending) = state.without(open.filter(|act| act.is_live()));
        let (rules, instructions) = (config.rulebook(), self.store.instructions(None, now())?);
        let waiting: Vec<Waiting> = (pending.into_iter())
            .filter(|it| {
                JobPolicy::of(&rules, &instructions, &it.facts(), Some(&it.waiting.job.id), None)
                    .is_ok()
            })
            .map(|it| it.waiting)
            .collect();
        let scene = Scene { ranking: &survey.ranking, slots: &slots, now: now() };
        Ok(nodes.placement.called_for(&scene, &waiting))
    }

    fn watch_for_outage(&mut self, nodes: &Nodes, ranking: &[Health]) -> Result<()> {
        let outliers = ranking.iter().filter(|health| health.standing == Grade::Outlier).count();
        let Some(alert) = self.outage.observe(outliers, nodes.brakes.many_sick(ranking.len()))
        else {
            return Ok(());
        };
        self.agent.notifier().raise(&alert);
        self.store.set_json_fact(MANY_NODES_SICK, &self.outage.is_on())
    }
}
