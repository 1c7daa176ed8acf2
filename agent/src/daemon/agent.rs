//! What the daemon's threads share.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use anyhow::Result;
use log::warn;
use scull_cluster::{ActiveJob, Allocation, Change, Inventory, RawJobId, Timestamp, printable};
use scull_engine::Choices;
use scull_history_model::{History, StaticModel};
use scull_slurm::{Client, SubmitSite};
use scull_store::Store;
use scull_telemetry::Probes;

use super::choices::{Submissions, Unverified};
use crate::{
    config::Config,
    context::{Context, now},
    notify::Notifier,
};

/// An admin may install the plugin while the agent runs.
const SUBMIT_SITE_LASTS_S: i64 = 60;

pub struct Agent {
    /// What SIGHUP replaces.
    settings: Mutex<(Arc<Config>, Arc<Notifier>)>,
    pub state_dir: PathBuf,
    pub slurm: Client,
    knowledge: RwLock<Knowledge>,
    /// The jobs of the latest tick, which spare slurmctld a query for each step that passes.
    recent_jobs: Mutex<HashMap<RawJobId, ActiveJob>>,
    /// The latest tick's listing, and that tick's time.
    listing: Mutex<(Timestamp, Arc<[Allocation]>)>,
    /// With the time at which it was read.
    submit_site: Mutex<Option<(Timestamp, SubmitSite)>>,
    pub unverified: Mutex<Unverified>,
    pub submissions: Mutex<Submissions>,
    pub probes: Arc<Probes>,
    /// Held for reading while a request is served, so that shutdown can wait for it.
    pub serving: RwLock<()>,
}

/// What a static verdict is made from.
#[derive(Default)]
pub struct Knowledge {
    pub history: History,
    pub inventory: Inventory,
    pub model: Option<(String, StaticModel)>,
}

/// A panic in one request must not take the others with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Agent {
    pub fn new(Context { config, state_dir, .. }: &Context) -> Result<Agent> {
        Ok(Agent {
            settings: Mutex::new((Arc::new(config.clone()), Arc::new(Notifier::open(config)?))),
            state_dir: state_dir.clone(),
            slurm: config.slurm_client(),
            knowledge: RwLock::default(),
            recent_jobs: Mutex::default(),
            listing: Mutex::default(),
            submit_site: Mutex::default(),
            unverified: Mutex::default(),
            submissions: Mutex::default(),
            probes: Arc::default(),
            serving: RwLock::default(),
        })
    }

    pub fn configure(&self, config: Config, notifier: Notifier) {
        *lock(&self.settings) = (Arc::new(config), Arc::new(notifier));
    }

    pub fn config(&self) -> Arc<Config> {
        lock(&self.settings).0.clone()
    }

    pub fn notifier(&self) -> Arc<Notifier> {
        lock(&self.settings).1.clone()
    }

    /// Each thread has a connection of its own.
    pub fn open_store(&self) -> Result<Store> {
        Store::open(&self.state_dir)
    }

    pub fn knowledge(&self) -> RwLockReadGuard<'_, Knowledge> {
        self.knowledge.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn knowledge_mut(&self) -> RwLockWriteGuard<'_, Knowledge> {
        self.knowledge.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn recent_jobs(&self) -> MutexGuard<'_, HashMap<RawJobId, ActiveJob>> {
        lock(&self.recent_jobs)
    }

    /// What runs at a tick. Each listing has slurmctld pack its whole queue, so the threads share one.
    pub fn allocations_at(&self, tick: Timestamp) -> Result<Arc<[Allocation]>> {
        let mut listing = lock(&self.listing);
        if listing.0 != tick {
            *listing = (tick, self.slurm.allocations()?.into());
        }
        Ok(listing.1.clone())
    }

    /// All that the plugin has reported of one running job, or of every one.
    pub fn choices(&self, store: &Store, job: Option<RawJobId>) -> Result<Choices> {
        // In this order, since a tick moves them from the first to the second.
        let latest = lock(&self.unverified).all();
        Ok(store.choices(job)?.into_iter().chain(latest).collect())
    }

    pub fn submit_site(&self) -> Result<SubmitSite> {
        let mut known = lock(&self.submit_site);
        known.take_if(|(read_at, _)| (now() - *read_at).abs() > SUBMIT_SITE_LASTS_S);
        let site = match known.take() {
            Some(site) => site,
            None => (now(), self.slurm.submit_site(self.config().plugin.is_some())?),
        };
        Ok(known.insert(site).1.clone())
    }

    /// Makes a change whose failure is only worth a line in the log, and says whether Slurm took it.
    pub fn try_to(&self, change: &Change) -> bool {
        let complain = |error: &_| warn!("{}", printable(&format!("{error:#}")));
        self.slurm.apply(change).inspect_err(complain).is_ok()
    }
}
