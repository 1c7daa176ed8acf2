//! The warden. Each tick it ranks the nodes, works out which acts that calls for, and brings Slurm
//! and the record into line with them. It keeps nothing that a restart could lose.

mod means;
mod round;
mod sight;
mod survey;
mod telling;

use std::sync::Arc;

use anyhow::Result;
use scull_nodes::{
    act::Act,
    placement::{Scene, Waiting},
    withholding,
};
use scull_store::Store;

use self::{
    round::Round,
    sight::Sight,
    survey::{Survey, Surveyor},
};
use super::{Agent, schedule::ErrorLog, terms::JobPolicy};
use crate::{
    config::{Config, Nodes},
    context::now,
};

/// The name under which the store says whether many nodes look sick at once.
pub const MANY_SICK: &str = "many_nodes_sick";

pub struct Warden {
    agent: Arc<Agent>,
    store: Store,
    surveyor: Surveyor,
    trouble: ErrorLog,
}

impl Warden {
    pub fn new(agent: Arc<Agent>, store: Store) -> Warden {
        Warden {
            agent,
            store,
            surveyor: Surveyor::new(),
            trouble: ErrorLog::new("tending the nodes"),
        }
    }

    pub fn tend(&mut self) {
        let result = self.round();
        self.trouble.report(result);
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
        let many_are_sick = self.take_pulse(nodes, &survey)?;

        let recent = self.store.acts_standing_since(now() - nodes.quarantine.longest_term_s())?;
        let mut called_for =
            nodes.quarantine.called_for(&survey.failures, &survey.fleet, &recent, now());
        if nodes.leave_out_outliers {
            called_for.extend(withholding::outliers_to_leave_out(&survey.ranking, now()));
        }
        let sight = Sight::take(&self.agent, nodes, &survey.ranking, slots, &called_for, &open)?;
        called_for.extend(telling::called_for(nodes, &survey.ranking, &sight.running, now()));
        let round = Round::new(&self.agent, &self.store, &config, &sight, many_are_sick)?;
        round.review(&mut open)?;
        called_for.extend(self.placement(
            &config,
            nodes,
            &survey,
            &sight,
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
        sight: &Sight,
        open: impl Iterator<Item = &'a Act>,
    ) -> Result<Vec<Act>> {
        let (slots, pending) = sight.without(open.filter(|act| act.is_live()));
        let wishes = self.store.user_settings(None)?;
        let waiting: Vec<Waiting> = (pending.into_iter())
            .filter(|it| {
                JobPolicy::of(config, &wishes, &it.facts(), &it.waiting.job.id, None, &it.comment)
                    .is_ok()
            })
            .map(|it| it.waiting)
            .collect();
        let scene = Scene { ranking: &survey.ranking, slots: &slots, now: now() };
        Ok(nodes.placement.called_for(&scene, &waiting))
    }

    fn take_pulse(&self, nodes: &Nodes, survey: &Survey) -> Result<bool> {
        let are_sick = nodes.brakes.are_many_sick(&survey.ranking);
        if are_sick != self.store.json_fact(MANY_SICK)?.unwrap_or(false) {
            self.store.set_json_fact(MANY_SICK, &are_sick)?;
            if are_sick {
                self.agent.notifier().alert(
                    "Many nodes look sick at once",
                    "Suspect the sensors or the cooling. No more outliers are left out until it passes; see `scull nodes rank`.",
                );
            }
        }
        Ok(are_sick)
    }
}
