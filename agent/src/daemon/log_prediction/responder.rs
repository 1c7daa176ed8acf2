//! Records each prediction, and acts on those that may be acted on.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, mpsc::Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use log::{info, warn};
use scull_checkpoint::{Intervention, Kind};
use scull_cluster::{ActiveJob, Allocation, HOUR_S, Outcome, Timestamp, hostlist, printable, span};
use scull_engine::{Choices, Outage, OutageBrake};
use scull_logs::{NodeFault, Noted, Prediction};
use scull_store::Store;

use super::{acting::Actor, drains, reader::News, requeues::Requeues};
use crate::{
    config::Config,
    context::now,
    daemon::{agent::Agent, effects::Decider, error_log::ErrorLog, schedule::Schedule},
    log_site,
};

const NAP: Duration = Duration::from_millis(50);
/// Predictions within this of each other count towards many at once.
const TOGETHER_S: i64 = 300;
const MOST_FAULTS_MAILED: usize = 10;

pub struct Responder {
    agent: Arc<Agent>,
    decider: Arc<Decider>,
    store: Store,
    news: Receiver<News>,
    /// When each node last had a vouched prediction.
    warned: HashMap<String, Timestamp>,
    /// When the admin was mailed of each node's fault.
    told: HashMap<String, Timestamp>,
    outage: OutageBrake,
    /// The predictions whose window is still open, and whose node has not gone down.
    standing: Vec<Noted>,
    requeues: Requeues,
}

impl Responder {
    pub fn new(decider: Arc<Decider>, store: Store, news: Receiver<News>) -> Responder {
        Responder {
            agent: decider.agent.clone(),
            decider,
            store,
            news,
            warned: HashMap::new(),
            told: HashMap::new(),
            outage: OutageBrake::new(Outage::Predictions, false),
            standing: Vec::new(),
            requeues: Requeues::default(),
        }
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
            complain(self.requeues.carry_out_due(&self.decider, &self.store, self.outage.is_on()));
            if tended.elapsed() >= self.agent.config().tick {
                error_log.report(drains::tend(&self.agent, &self.store).and(self.follow_up()));
                tended = Instant::now();
            }
        }
    }

    fn hear(&mut self, news: Vec<News>) -> Result<()> {
        let config = self.agent.config();
        let (mut noted, mut downs, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for item in news {
            match item {
                News::Fault(it) => faults.push(it),
                News::Prediction(it) => noted.push(it),
                News::Down { node, at } => downs.push((node, at)),
            }
        }
        let mut fresh = self.watch_for_outage(&config, &noted);
        let warrant = log_site::warrant(&self.store, &config.logs)?.map(drop);
        let acts = warrant.is_ok() && !self.outage.is_on() && noted.iter().any(|it| it.vouched);
        // Where nothing is done, the last tick's jobs will serve.
        let listed = if acts { self.agent.slurm.allocations() } else { Ok(self.last_ticks_jobs()) };
        let tenants = tenants(listed.as_deref().unwrap_or_default(), &noted);
        let tenants_of = |it: &Noted| tenants.get(&it.prediction.node).cloned().unwrap_or_default();
        for it in &mut noted {
            it.jobs = tenants_of(it).iter().map(|whole| whole.leader().id.to_string()).collect();
            let caveat = it.caveat().map_or(String::new(), |why| format!("; {why}"));
            info!("{}{caveat}", it.prediction.headline());
        }
        self.store.atomically(|| {
            downs.iter().try_for_each(|(node, at)| self.store.put_down(node, *at))?;
            faults.iter().try_for_each(|it| self.store.put_fault(it))?;
            noted.iter().try_for_each(|it| self.store.put_prediction(it))
        })?;

        self.standing
            .extend(noted.iter().map(|it| Noted { vouched: it.vouched && acts, ..it.clone() }));
        noted.retain(|it| it.vouched && !self.outage.is_on());
        let mut results = Vec::new();
        if acts && config.checkpoint.enabled {
            let choices = self.agent.choices(&self.store)?;
            for it in &noted {
                results.extend(
                    tenants_of(it).iter().map(|whole| {
                        self.warn_job(whole, &it.prediction, it.prediction.at, &choices)
                    }),
                );
            }
        }
        if acts && config.logs.drain {
            results.extend(
                noted.iter().map(|it| drains::begin(&self.agent, &self.store, &it.prediction)),
            );
        }
        // Last, since mail can be slow.
        for Noted { prediction, .. } in &noted {
            if fresh.remove(&prediction.node) {
                let standing = warrant
                    .as_ref()
                    .err()
                    .map_or(String::new(), |why| format!("Nothing is done, since {why}. "));
                self.agent
                    .notifier()
                    .alert(&prediction.headline(), &format!("{standing}See `scull logs status`."));
            }
        }
        drop(tenants);
        self.tell_of(&faults);
        results.into_iter().fold(listed.map(drop), Result::and)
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

    /// Notes which predicted nodes Slurm has lost, since a dying node seldom says so. On the others
    /// it signals the jobs that have started, or become worth a checkpoint, since the prediction.
    fn follow_up(&mut self) -> Result<()> {
        let Some(since) = self.standing.iter().map(|it| it.prediction.at).min() else {
            return Ok(());
        };
        let (config, store) = (self.agent.config(), &self.store);
        let window_s = log_site::card(store)?.map_or(0, |card| card.settings.window_s());
        self.standing.retain(|it| now() <= it.prediction.at + window_s);
        let events = self.agent.slurm.node_events(since)?;
        store.atomically(|| store.put_node_events(&events))?;
        let sieve = config.nodes.clone().unwrap_or_default().failures;
        for failure in store.failures_by_slurm(&sieve, since)?.failures {
            if failure.at >= since
                && self.standing.iter().any(|it| it.prediction.node == failure.node)
            {
                store.put_down(&failure.node, failure.at)?;
            }
        }
        let downs = store.downs_since(since)?;
        self.standing.retain(|Noted { prediction: it, .. }| {
            !downs.iter().any(|(node, at)| *node == it.node && *at >= it.at)
        });

        let vouched: Vec<_> = self.standing.iter().filter(|it| it.vouched).cloned().collect();
        let may_act = config.checkpoint.enabled
            && !self.outage.is_on()
            && store.paused_since()?.is_none()
            && log_site::warrant(store, &config.logs)?.is_ok();
        if vouched.is_empty() || !may_act {
            return Ok(());
        }
        let (allocations, choices) = (self.agent.slurm.allocations()?, self.agent.choices(store)?);
        let tenants = tenants(&allocations, &vouched);
        let each = vouched.iter().flat_map(|Noted { prediction, .. }| {
            tenants[&prediction.node].iter().map(move |whole| (whole, prediction))
        });
        each.map(|(whole, it)| self.warn_job(whole, it, now(), &choices)).fold(Ok(()), Result::and)
    }

    /// Gives the nodes that had no prediction just before.
    fn watch_for_outage(&mut self, config: &Config, noted: &[Noted]) -> HashSet<String> {
        self.warned.retain(|_, at| now() - *at < TOGETHER_S);
        let nodes = noted.iter().filter(|it| it.vouched).map(|it| it.prediction.node.clone());
        let fresh =
            nodes.filter(|node| self.warned.insert(node.clone(), now()).is_none()).collect();
        let alert = self.outage.observe(self.warned.len(), config.logs.predict.mass_shutdown);
        alert.inspect(|alert| self.agent.notifier().raise(alert));
        fresh
    }

    fn last_ticks_jobs(&self) -> Vec<Allocation> {
        Allocation::group(self.agent.recent_jobs().values().cloned().collect(), Vec::new())
    }

    /// The prediction's lead counts from `lead_from`.
    fn warn_job(
        &mut self,
        allocation: &Allocation,
        prediction: &Prediction,
        lead_from: Timestamp,
        choices: &Choices,
    ) -> Result<()> {
        let (config, leader) = (self.agent.config(), allocation.leader());
        let actor = Actor { agent: &self.agent, store: &self.store };
        if !allocation.is_running() {
            return Ok(());
        }
        let Some(request) = actor.request(allocation, choices)? else {
            if now() < leader.start + config.checkpoint.warm_up.as_secs() as i64 {
                return Ok(());
            }
            let act = |holder| drains::act_on(prediction, Kind::Proactive, Some(holder));
            return actor.excuse(allocation, choices, act);
        };
        // The other predictor has often just said the same.
        let mut earlier = self
            .store
            .acts_under::<Intervention>(&leader.id, leader.start.max(prediction.at - TOGETHER_S))?;
        earlier.retain(|it| it.node.as_ref() == Some(&prediction.node));
        if earlier
            .iter()
            .any(|it| it.outcome.counts(config.enforces()) || it.outcome == Outcome::Failed)
        {
            return Ok(());
        }
        let sent = actor.signal_if(&request, |past, job| {
            let (now, chance) = (now(), prediction.confidence.into());
            let unsaved = span(past.unsaved_s(now, request.cost_s()).max(0) as f64);
            let mut act = drains::act_on(prediction, Kind::Proactive, Some(job));
            act.reason += &format!(", with {unsaved} of work unsaved");
            let is_cold = now < request.since() + config.checkpoint.warm_up.as_secs() as i64;
            act.note =
                (is_cold.then(|| "it may not yet handle the signal".to_owned())).or_else(|| {
                    past.objection(
                        now,
                        request.cost_s(),
                        chance,
                        lead_from + prediction.lead_s - now,
                    )
                });
            // That it is held back goes on record once.
            Some(act).filter(|act| act.note.is_none() || earlier.is_empty())
        })?;
        if let Some(signal) = sent.filter(|it| it.outcome == Outcome::Done) {
            self.agent.try_to(
                &leader.tell(format!("asked this job to checkpoint, since {}.", signal.reason)),
            );
            if config.logs.requeue {
                self.requeues.add(signal, request.cost);
            }
        }
        Ok(())
    }
}

/// The allocations on each node that is predicted to fail.
fn tenants<'a>(
    allocations: &'a [Allocation],
    noted: &[Noted],
) -> HashMap<String, Vec<&'a Allocation>> {
    let mut tenants: HashMap<_, _> =
        noted.iter().map(|it| (it.prediction.node.clone(), Vec::new())).collect();
    let nodes_of = |job: &ActiveJob| hostlist::expand(&job.node_list).unwrap_or_default();
    for allocation in allocations.iter().take_while(|_| !noted.is_empty()) {
        for node in allocation.components.iter().flat_map(nodes_of).collect::<HashSet<_>>() {
            tenants.entry(node).and_modify(|all| all.push(allocation));
        }
    }
    tenants
}
