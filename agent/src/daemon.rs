//! `scull agent`. Its threads share one [`Agent`]; docs/architecture.md says what each does.

mod budgets;
mod carry_out;
mod checkpointing;
pub mod coverage;
mod door;
pub mod foresight;
mod gate;
mod history;
mod job_use;
mod judge;
mod ledger;
mod messages;
mod metrics;
pub mod nodes;
pub mod occupancy;
pub mod power;
mod retraining;
mod schedule;
mod steward;
mod stops;
mod systemd;
pub mod target;
mod terms;
mod verdicts;
mod watch;

use std::{
    collections::HashMap,
    fs::File,
    sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, atomic::AtomicBool},
    thread,
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use log::{error, info};
use scull_policy::{job::Timestamp, text::count};
use scull_slurm::{ActiveJob, Allocation, Client};
use scull_store::Store;

pub use self::budgets::{OverBudget, forgive};
use self::{
    history::{Follower, Knowledge},
    judge::Scorer,
    metrics::METRICS,
    nodes::Warden,
    retraining::Retraining,
    schedule::{ErrorLog, Schedule},
    steward::Steward,
    watch::Watch,
};
use crate::{
    config::{Config, Mode},
    context::{Context, now},
    logging,
    notify::Notifier,
};

pub struct Agent {
    /// What SIGHUP replaces.
    settings: Mutex<(Arc<Config>, Arc<Notifier>)>,
    slurm: Client,
    /// For decisions and choices. The history thread has a connection of its own.
    store: Mutex<Store>,
    /// For what a verdict reads, which must not wait for a write.
    reader: Mutex<Store>,
    knowledge: RwLock<Knowledge>,
    /// The jobs of the latest tick, which spare slurmctld a query for each step that passes.
    recent_jobs: Mutex<HashMap<u32, ActiveJob>>,
    /// The latest tick's listing, and that tick's time.
    listing: Mutex<(Timestamp, Arc<[Allocation]>)>,
    many_are_sick: AtomicBool,
    /// Held for reading while a request is served, so that shutdown can wait for it.
    serving: RwLock<()>,
}

/// A panic in one request must not take the others with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Agent {
    fn config(&self) -> Arc<Config> {
        lock(&self.settings).0.clone()
    }

    fn notifier(&self) -> Arc<Notifier> {
        lock(&self.settings).1.clone()
    }

    fn store(&self) -> MutexGuard<'_, Store> {
        lock(&self.store)
    }

    fn recent_jobs(&self) -> MutexGuard<'_, HashMap<u32, ActiveJob>> {
        lock(&self.recent_jobs)
    }

    /// What runs at a tick. Each listing has slurmctld pack its whole queue, so the threads share one.
    fn allocations_at(&self, tick: Timestamp) -> Result<Arc<[Allocation]>> {
        let mut listing = lock(&self.listing);
        if listing.0 != tick {
            *listing = (tick, self.slurm.allocations()?.into());
        }
        Ok(listing.1.clone())
    }

    fn enforces(&self) -> bool {
        self.config().mode == Mode::Enforce
    }
}

pub fn run(context: &Context) -> Result<()> {
    let config = &context.config;
    logging::start(&config.log)?;
    let schedule = Schedule::until_signalled(config.tick)?;
    let open_store = || Store::open(&context.state_dir);
    let store = open_store()?;
    let _sole_agent = lock_state(context)?;
    ensure!(
        !store.is_simulated()?,
        "{} holds a simulated history; give the agent a folder of its own",
        context.state_dir.display()
    );
    let agent = Arc::new(Agent {
        settings: Mutex::new((Arc::new(config.clone()), Arc::new(Notifier::open(config)?))),
        slurm: config.slurm_client(),
        store: Mutex::new(store),
        reader: Mutex::new(open_store()?),
        knowledge: RwLock::default(),
        recent_jobs: Mutex::default(),
        listing: Mutex::default(),
        many_are_sick: AtomicBool::new(false),
        serving: RwLock::default(),
    });
    let mut watch = Watch::new(&agent, context)?;
    let mut follower = Follower::new(agent.clone(), open_store()?);
    let mut retraining = Retraining::new(agent.clone(), context.state_dir.clone());
    // First, so that owners' levels are heard while the history loads.
    door::open(&agent)?;
    if config.metrics.enabled {
        metrics::serve(&config.metrics);
    }
    follower.follow();
    let foresight = foresight::start(&agent, &schedule)?;
    info!("ready, in {} mode", if agent.enforces() { "enforce" } else { "shadow" });
    systemd::ready();

    let history = thread::spawn({
        let schedule = schedule.clone();
        move || {
            while schedule.wait(|| ()).is_some() {
                follower.follow();
                retraining.tend();
            }
        }
    });
    let warden = thread::spawn({
        let (schedule, mut warden) = (schedule.clone(), Warden::new(agent.clone(), open_store()?));
        move || {
            while schedule.wait(|| ()).is_some() {
                warden.tend();
            }
        }
    });
    let steward = thread::spawn({
        let (agent, store, schedule) = (agent.clone(), open_store()?, schedule.clone());
        let steward = Steward { agent, store, schedule };
        move || steward.run()
    });
    let mut trouble = ErrorLog::new("watching running jobs");
    let mut overruns = ErrorLog::new("keeping to the tick");
    while let Some(time) = schedule.wait(|| {
        systemd::feed_watchdog();
        if schedule.take_hangup() {
            match reload(&agent, &mut watch, context) {
                Ok(()) => info!("reloaded the config and the models"),
                Err(error) => {
                    error!("the reload is refused, and the old config and models stay: {error:#}")
                }
            }
        }
    }) {
        trouble.report(watch.tick(time, &schedule));
        let skipped = schedule.ticks_since(time);
        METRICS.count_skipped(skipped);
        overruns.log(match skipped {
            0 => Ok(()),
            _ => {
                Err(anyhow!("a tick took {} s; skipping {}", now() - time, count(skipped, "tick")))
            }
        });
        let has_ended = [&history, &warden, &steward].iter().any(|thread| thread.is_finished());
        if has_ended || foresight.has_broken_down() {
            break;
        }
    }
    systemd::stopping();
    schedule.stop();
    watch.close();
    std::mem::forget(agent.serving.write());
    history.join().map_err(|_| anyhow!("the thread that follows sacct broke down"))?;
    warden.join().map_err(|_| anyhow!("the thread that tends the nodes broke down"))?;
    steward.join().map_err(|_| anyhow!("the thread that keeps house broke down"))?;
    foresight.join()?;
    info!("stopped");
    Ok(())
}

/// Everything is loaded before anything is replaced.
fn reload(agent: &Agent, watch: &mut Watch, started_with: &Context) -> Result<()> {
    let config = Config::load(started_with.config.path.as_deref())?;
    if let Some(key) = agent.config().fixed_difference(&config) {
        bail!("a change to {key} needs a restart");
    }
    let context = Context { config, state_dir: started_with.state_dir.clone(), json: false };
    let (notifier, scorer) = (Notifier::open(&context.config)?, Scorer::load(&context)?);
    watch.replace(&context.config, scorer)?;
    *lock(&agent.settings) = (Arc::new(context.config), Arc::new(notifier));
    Ok(())
}

/// Two agents would each stop the same job, and each count only half of the stops.
fn lock_state(context: &Context) -> Result<File> {
    let path = context.state_dir.join("agent.lock");
    let file = File::create(&path).with_context(|| format!("can't write {}", path.display()))?;
    file.try_lock()
        .with_context(|| format!("another agent is running on {}", context.state_dir.display()))?;
    Ok(file)
}
