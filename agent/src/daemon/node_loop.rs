//! Each tick, ranks the nodes and gathers what the engine needs to act on them.

mod survey;

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::HOUR_S;
use scull_engine::{NodeRules, NodeScene, Outage, QueuedJob};
use scull_nodes::{Act, Grade, NodeAction};
use scull_store::{ActId, Store};

use self::survey::{Survey, Surveyor};
use super::{
    effects::Decider,
    error_log::ErrorLog,
    recorder::{Occasion, entries},
    submit_records::RecordReader,
};
use crate::{agent_status::MANY_NODES_SICK, context::now};

pub struct NodeLoop {
    decider: Arc<Decider>,
    store: Store,
    surveyor: Surveyor,
    reader: RecordReader,
    error_log: ErrorLog,
}

impl NodeLoop {
    pub fn new(decider: Arc<Decider>) -> Result<NodeLoop> {
        Ok(NodeLoop {
            store: decider.agent.open_store()?,
            decider,
            surveyor: Surveyor::new(),
            reader: RecordReader::default(),
            error_log: ErrorLog::new("tending the nodes"),
        })
    }

    pub fn tend(&mut self) {
        let result = self.round();
        self.error_log.report(result);
    }

    fn round(&mut self) -> Result<()> {
        let (agent, open) = (self.decider.agent.clone(), self.store.open_acts()?);
        let config = agent.config();
        if config.nodes.is_none() && open.is_empty() {
            return Ok(());
        }
        // With [nodes] gone from the config, nothing is called for and so all is lifted.
        let (rules, slots) = (config.engine_settings().nodes, agent.slurm.slots()?);
        let Survey { failures, fleet, ranking } = match &config.nodes {
            Some(nodes) => self.surveyor.survey(&agent, &self.store, nodes, &slots)?,
            None => Survey::default(),
        };
        let recent = self.store.acts_standing_since(now() - rules.quarantine.longest_term_s())?;
        let mut called_for = rules.to_withhold((&failures, &fleet), &ranking, &recent, now());
        let mut scene = NodeScene::new(now(), ranking, slots);
        self.ask_slurm(&mut scene, &rules, &called_for, &open)?;

        let occasion = Occasion { records: &self.reader.records, ..Occasion::default() };
        let saw_outage = self.store.json_fact(MANY_NODES_SICK)?.unwrap_or(false);
        self.decider.run(occasion, |engine, seen, store| {
            let effects = engine.review_nodes(
                seen,
                (&scene, saw_outage),
                entries(store.open_acts()?),
                &mut called_for,
            );
            if engine.sees(Outage::Sensors) != saw_outage {
                store.set_json_fact(MANY_NODES_SICK, &!saw_outage)?;
            }
            Ok(effects)
        })?;
        self.decider.run(occasion, |engine, seen, store| {
            let since = seen.now.time - HOUR_S;
            let (acts, drains) =
                (store.acts_standing_since(since)?, store.drains_standing_since(since)?);
            let withheld = engine.withheld(&acts, &drains, scene.slots.len());
            Ok(engine.act_on_nodes(
                seen,
                (&scene, withheld),
                entries(store.open_acts()?),
                called_for,
            ))
        })
    }

    /// Only what some act could need is asked for.
    fn ask_slurm(
        &mut self,
        scene: &mut NodeScene,
        rules: &NodeRules,
        withholding: &[Act],
        open: &[(ActId, Act)],
    ) -> Result<()> {
        let (agent, placement) = (&*self.decider.agent, rules.placement);
        let is_open = |is_it: fn(&Act) -> bool| open.iter().any(|(_, act)| is_it(act));
        let worst = scene.ranking.last().map(|health| health.standing);
        if !withholding.is_empty() || is_open(Act::withholds) {
            scene.reservations = agent.slurm.reservations()?;
        }
        let may_delay = placement.min_time_to_interrupt.is_some()
            || is_open(|act| act.action == NodeAction::Delay);
        let may_steer = placement.enabled && worst >= Some(Grade::Weak);
        if may_delay || may_steer || is_open(|act| matches!(act.action, NodeAction::Steer { .. })) {
            let pending = agent.slurm.pending_jobs()?;
            let large = pending
                .iter()
                .map(|job| &job.waiting)
                .filter(|job| placement.is_large(job.nodes, job.time_limit_s));
            let users = large.clone().map(|waiting| &*waiting.job.user).unique().collect_vec();
            let ids: std::collections::HashSet<_> = large.map(|waiting| &waiting.job.id).collect();
            let is_large = |queued: &QueuedJob| ids.contains(&queued.job.id);
            scene.queue = self.reader.queue_of((agent, &self.store), &users, is_large)?;
            if may_delay && !pending.is_empty() {
                scene.begin_times = agent.slurm.begin_times()?;
            }
            scene.set_pending(pending);
        }
        if rules.tells_of_outliers && worst == Some(Grade::Outlier) {
            scene.running = agent.recent_jobs().values().cloned().collect();
        }
        Ok(())
    }
}
