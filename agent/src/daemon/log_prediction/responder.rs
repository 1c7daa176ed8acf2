//! Records each prediction, and gathers what the engine needs to act on it.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, mpsc::Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use itertools::Itertools;
use log::{info, warn};
use scull_checkpoint::Intervention;
use scull_cluster::{
    ActiveJob, Allocation, HOUR_S, NodeState, Outcome, Timestamp, hostlist, printable,
};
use scull_engine::{DrainedNode, Engine, Needed, Outage, RequeueFacts};
use scull_logs::{NodeFault, Noted, Prediction};
use scull_store::Store;

use super::reader::News;
use crate::{
    context::{engine_now, now},
    daemon::{
        agent::Agent,
        effects::Decider,
        error_log::ErrorLog,
        recorder::{Occasion, entries},
        schedule::Schedule,
        submit_records::RecordReader,
    },
    log_site,
};

const NAP: Duration = Duration::from_millis(50);
const MOST_FAULTS_MAILED: usize = 10;

pub struct Responder {
    agent: Arc<Agent>,
    decider: Arc<Decider>,
    store: Store,
    news: Receiver<News>,
    /// When the admin was mailed of each node's fault.
    told: HashMap<String, Timestamp>,
}

impl Responder {
    pub fn new(decider: Arc<Decider>, store: Store, news: Receiver<News>) -> Responder {
        Responder { agent: decider.agent.clone(), decider, store, news, told: HashMap::new() }
    }

    pub fn run(mut self, schedule: &Schedule) {
        let (mut error_log, mut tended) = (ErrorLog::new("undoing drains"), Instant::now());
        let complain = |result: Result<()>| {
            result.unwrap_or_else(|error| {
                warn!("acting on a prediction: {}", printable(&format!("{error:#}")))
            });
        };
        while !schedule.is_stopping() {
            thread::sleep(NAP);
            let news: Vec<_> = self.news.try_iter().collect();
            if !news.is_empty() {
                complain(self.hear(news));
            }
            complain(self.follow_checkpoints());
            if tended.elapsed() >= self.agent.config().tick {
                error_log.report(self.tend_drains().and(self.follow_up()));
                tended = Instant::now();
            }
        }
    }

    fn hear(&mut self, news: Vec<News>) -> Result<()> {
        let (mut noted, mut downs, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for item in news {
            match item {
                News::Fault(fault) => faults.push(fault),
                News::Prediction(prediction) => noted.push(prediction),
                News::Down { node, at } => downs.push((node, at)),
            }
        }
        self.tell_engine(&noted)?;
        let new = noted.iter().map(|noted| &noted.prediction);
        let live = self.ask(|engine| {
            new.filter(|&prediction| engine.acts_on(prediction)).cloned().collect_vec()
        });
        // Where nothing is done, the last tick's jobs will serve.
        let listed = if live.is_empty() {
            Ok(self.last_ticks_jobs())
        } else {
            self.agent.slurm.allocations()
        };
        let tenants = tenants(
            listed.as_deref().unwrap_or_default(),
            noted.iter().map(|noted| &noted.prediction),
        );
        for noted in &mut noted {
            noted.jobs = tenants[&noted.prediction.node]
                .iter()
                .map(|job| job.leader().id.to_string())
                .collect();
            let caveat = noted.caveat().map_or(String::new(), |why| format!("; {why}"));
            info!("{}{caveat}", noted.prediction.headline());
        }
        self.store.atomically(|| {
            downs.iter().try_for_each(|(node, at)| self.store.put_down(node, *at))?;
            faults.iter().try_for_each(|fault| self.store.put_fault(fault))?;
            noted.iter().try_for_each(|noted| self.store.put_prediction(noted))
        })?;

        let warned = self.offer_jobs(&live, &tenants, true);
        let drained =
            live.iter().map(|prediction| self.offer_node(prediction)).fold(Ok(()), Result::and);
        // Last, since mail can be slow.
        let told = self
            .decider
            .run(Occasion::default(), |engine, _, _| Ok(engine.tell_of_predictions(&noted)));
        drop(tenants);
        self.tell_of(&faults);
        listed.map(drop).and(warned).and(drained).and(told)
    }

    fn ask<T: Default>(&self, question: impl FnOnce(&mut Engine) -> T) -> T {
        self.decider.with_engine(question).unwrap_or_default()
    }

    fn tell_engine(&self, noted: &[Noted]) -> Result<()> {
        let objection = log_site::warrant(&self.store, &self.agent.config().logs)?.err();
        self.decider
            .run(Occasion::default(), |engine, seen, _| Ok(engine.hear(seen, noted, objection)))
    }

    /// Has the engine consider each job on a predicted node.
    fn offer_jobs(
        &self,
        predictions: &[Prediction],
        tenants: &Tenants<'_>,
        are_new: bool,
    ) -> Result<()> {
        if predictions.is_empty() {
            return Ok(());
        }
        let choices = &self.agent.choices(&self.store, None)?;
        let offer = |(prediction, job): (&Prediction, &Allocation)| {
            let occasion =
                Occasion { user: Some(&job.leader().user), choices, ..Occasion::default() };
            self.decider.run(occasion, |engine, seen, store| {
                let saves = store.saves_of(job.leader(), seen.now.time)?;
                Ok(engine.warn_job(seen, (job, &saves), prediction, are_new))
            })
        };
        let pairs = predictions.iter().flat_map(|prediction| {
            tenants[&prediction.node].iter().map(move |&job| (prediction, job))
        });
        pairs.map(offer).fold(Ok(()), Result::and)
    }

    /// Has the engine consider the predicted node itself.
    fn offer_node(&self, prediction: &Prediction) -> Result<()> {
        let (state, cluster_nodes) = (
            self.agent.slurm.node_state(&prediction.node)?,
            self.agent.knowledge().inventory.len(),
        );
        self.decider.run(Occasion::default(), |engine, seen, store| {
            let since = seen.now.time - HOUR_S;
            let withheld = engine.withheld(
                &store.acts_standing_since(since)?,
                &store.drains_standing_since(since)?,
                cluster_nodes,
            );
            let open = store.open_drains()?.into_iter().map(|(_, drain)| drain).collect_vec();
            Ok(engine.drain(seen, (prediction, state), &open, &withheld))
        })
    }

    /// Takes the jobs that have saved, or have had their time, back to the engine.
    fn follow_checkpoints(&self) -> Result<()> {
        let follow = |signal: Intervention| {
            let Some(job) = &signal.job else { return Ok(()) };
            let written = self.store.acts_under(&job.run.id, signal.at).unwrap_or_default();
            let due = self.ask(|engine| engine.take_due_requeue(engine_now(), &signal, &written));
            due.map_or(Ok(()), |due| self.offer_requeue(due))
        };
        self.ask(|engine| engine.awaited_checkpoints())
            .into_iter()
            .map(follow)
            .fold(Ok(()), Result::and)
    }

    fn offer_requeue(&self, due: Intervention) -> Result<()> {
        let (slurm, Some(holder), Some(node)) = (&self.agent.slurm, &due.job, &due.node) else {
            return Ok(());
        };
        let Some(job) = &slurm.allocation_of(&holder.run.id)? else { return Ok(()) };
        let (leader, choices, mut reader) =
            (job.leader(), &self.agent.choices(&self.store, None)?, RecordReader::default());
        reader.read(&self.agent, [(leader, Needed::of(job, choices))].into_iter());
        let (required_nodes, node_state) =
            (&slurm.nodes_required_by(leader)?, slurm.node_state(node)?);
        let occasion = Occasion {
            user: Some(&leader.user),
            choices,
            records: &reader.records,
            allocations: &[],
        };
        self.decider.run(occasion, |engine, seen, store| {
            let saves = &store.saves_of(leader, seen.now.time)?;
            Ok(engine.requeue(seen, due, RequeueFacts { job, saves, required_nodes, node_state }))
        })
    }

    fn tend_drains(&self) -> Result<()> {
        let tend = |(id, drain): (_, Intervention)| {
            let node = drain.node.as_deref().unwrap_or_default();
            // Shadow mode has drained nothing, and its node may not even be Slurm's.
            let state = if drain.outcome == Outcome::Shadow {
                NodeState::InService
            } else {
                self.agent.slurm.node_state(node)?
            };
            if state == NodeState::Down {
                self.store.put_down(node, now())?;
            }
            let went_down =
                self.store.first_down(drain.node.as_slice(), [drain.at, now()])?.is_some();
            self.decider.run(Occasion::default(), |engine, seen, _| {
                Ok(engine.tend_drain(seen, (id, drain), DrainedNode { state, went_down }))
            })
        };
        entries(self.store.open_drains()?).into_iter().map(tend).fold(Ok(()), Result::and)
    }

    /// The admin is mailed of a node once a day, and of a few in an hour at most.
    fn tell_of(&mut self, faults: &[NodeFault]) {
        self.told.retain(|_, at| now() - *at < 24 * HOUR_S);
        for it in faults {
            let headline = format!("node {} reports {}", it.node, it.fault);
            info!("{headline}");
            let lately = self.told.values().filter(|&&at| now() - at < HOUR_S).count();
            if it.counts && lately < MOST_FAULTS_MAILED && !self.told.contains_key(&it.node) {
                self.told.insert(it.node.clone(), now());
                self.agent.notifier().alert(
                    &headline,
                    "It counts as a failure of the node. See `scull logs status`.",
                );
            }
        }
    }

    /// Notes which predicted nodes Slurm has lost, since a dying node seldom says so. On the others,
    /// jobs may have started, or become worth a checkpoint, since the prediction.
    fn follow_up(&mut self) -> Result<()> {
        let (standing, sees_outage) = self.ask(|engine| {
            (engine.standing_predictions().cloned().collect_vec(), engine.sees(Outage::Predictions))
        });
        if sees_outage || !standing.is_empty() {
            self.tell_engine(&[])?;
        }
        let Some(since) = standing.iter().map(|prediction| prediction.at).min() else {
            return Ok(());
        };
        let (config, store) = (self.agent.config(), &self.store);
        let window_s = log_site::card(store)?.map_or(0, |card| card.settings.window_s());
        let events = self.agent.slurm.node_events(since)?;
        store.atomically(|| store.put_node_events(&events))?;
        let sieve = config.nodes.clone().unwrap_or_default().failures;
        for failure in store.failures_by_slurm(&sieve, since)?.failures {
            let is_its = |prediction: &Prediction| {
                prediction.node == failure.node && now() <= prediction.at + window_s
            };
            if failure.at >= since && standing.iter().any(is_its) {
                store.put_down(&failure.node, failure.at)?;
            }
        }
        let downs = store.downs_since(since)?;
        let live = self.ask(|engine| {
            engine.forget_predictions(now(), window_s, &downs);
            engine
                .standing_predictions()
                .filter(|prediction| engine.acts_on(prediction))
                .cloned()
                .collect_vec()
        });
        if live.is_empty() {
            return Ok(());
        }
        let allocations = self.agent.slurm.allocations()?;
        self.offer_jobs(&live, &tenants(&allocations, live.iter()), false)
    }

    fn last_ticks_jobs(&self) -> Vec<Allocation> {
        Allocation::group(self.agent.recent_jobs().values().cloned().collect(), Vec::new())
    }
}

/// The allocations on each node that is predicted to fail.
type Tenants<'a> = HashMap<String, Vec<&'a Allocation>>;

fn tenants<'a, 'p>(
    allocations: &'a [Allocation],
    predictions: impl Iterator<Item = &'p Prediction>,
) -> Tenants<'a> {
    let mut tenants: Tenants<'a> =
        predictions.map(|prediction| (prediction.node.clone(), Vec::new())).collect();
    let nodes_of = |job: &ActiveJob| hostlist::expand(&job.node_list).unwrap_or_default();
    for allocation in if tenants.is_empty() { &[] } else { allocations } {
        for node in allocation.components.iter().flat_map(nodes_of).collect::<HashSet<_>>() {
            tenants.entry(node).and_modify(|all| all.push(allocation));
        }
    }
    tenants
}
