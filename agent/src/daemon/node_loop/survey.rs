//! Gathers the evidence about the nodes, ranks them, and keeps the result for others to read.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use log::info;
use scull_cluster::{Timestamp, printable};
use scull_nodes::{
    Failure, Fleet, Grade, Health, HealthInputs, Slot, rank,
    sensors::{Findings, Memory, Snapshot},
    suspects::Suspect,
};
use scull_store::Store;

use crate::{
    config::Nodes,
    context::now,
    daemon::{agent::Agent, error_log::ErrorLog},
    node_site::{self, RECORD_S},
};

/// An event reaches slurmdbd a little late, and after an outage much later.
const EVENT_OVERLAP_S: i64 = 3600;
const SUSPECTS_EVERY_S: i64 = 3600;
const WRITE_ALL_EVERY_S: i64 = 1800;

#[derive(Default)]
pub struct Survey {
    pub failures: Vec<Failure>,
    pub fleet: Fleet,
    pub ranking: Vec<Health>,
}

pub struct Surveyor {
    events_read_at: Option<Timestamp>,
    memory: Option<Memory>,
    suspects: (Timestamp, Vec<Suspect>),
    written: HashMap<String, Grade>,
    all_written_at: Timestamp,
    error_logs: [ErrorLog; 2],
}

impl Surveyor {
    pub fn new() -> Surveyor {
        Surveyor {
            events_read_at: None,
            memory: None,
            suspects: (0, Vec::new()),
            written: HashMap::new(),
            all_written_at: 0,
            error_logs: ["reading the nodes' events", "reading the sensors"].map(ErrorLog::new),
        }
    }

    pub fn survey(
        &mut self,
        agent: &Agent,
        store: &Store,
        nodes: &Nodes,
        slots: &BTreeMap<String, Slot>,
    ) -> Result<Survey> {
        let events = self.read_events(agent, store);
        self.error_logs[0].report(events);
        self.read_sensors(store, nodes, slots)?;
        let now = now();
        if (now - self.suspects.0).abs() >= SUSPECTS_EVERY_S {
            self.suspects = (now, node_site::suspects(store, now)?);
        }
        let mut failures = store.node_failures(&nodes.failures, now - RECORD_S)?.failures;
        failures.retain(|failure| failure.at <= now && slots.contains_key(&failure.node));

        let (names, [blade, cabinet]) = (slots.keys().cloned().collect(), nodes.patterns()?);
        let knowledge = agent.knowledge();
        let fleet = Fleet::new(&names, &knowledge.inventory, [blade.as_ref(), cabinet.as_ref()]);
        drop(knowledge);
        let evidence = HealthInputs {
            failures: &failures,
            unnamed: 0,
            suspects: &self.suspects.1,
            sensors: self.memory.as_ref(),
        };
        let ranking = rank(&names, evidence, now);
        self.publish(agent, store, &ranking, now)?;
        Ok(Survey { failures, fleet, ranking })
    }

    fn read_events(&mut self, agent: &Agent, store: &Store) -> Result<()> {
        let now = now();
        let since = self.events_read_at.map_or(now - RECORD_S, |at| at.min(now) - EVENT_OVERLAP_S);
        let events = agent.slurm.node_events(since)?;
        store.atomically(|| store.put_node_events(&events))?;
        self.events_read_at = Some(now);
        Ok(())
    }

    fn read_sensors(
        &mut self,
        store: &Store,
        nodes: &Nodes,
        slots: &BTreeMap<String, Slot>,
    ) -> Result<()> {
        if nodes.prometheus.is_none() {
            self.memory = None;
            return Ok(());
        }
        let memory = match &mut self.memory {
            Some(memory) => memory,
            unset => unset.insert(store.sensor_memory()?.unwrap_or_default()),
        };
        let (now, sensors) = (now(), &nodes.sensors);
        if (now - memory.at).abs() < sensors.every.as_secs() as i64 {
            return Ok(());
        }
        // Nothing older than the last reading, or one bad sample would count several times.
        let read = node_site::read_sensors(nodes, slots, sensors.every).and_then(|mut snapshot| {
            node_site::monitor(nodes, &mut snapshot).map(|findings| (snapshot, findings))
        });
        let mut found = (Snapshot::default(), Findings::default());
        self.error_logs[1].report(read.map(|read| found = read));
        memory.readings = sensors.readings;
        memory.observe(&found.0, found.1, sensors.sigma, now);
        store.set_sensor_memory(memory)
    }

    /// For `explain` and NHC in the store, and for the static model in memory too.
    fn publish(
        &mut self,
        agent: &Agent,
        store: &Store,
        ranking: &[Health],
        now: Timestamp,
    ) -> Result<()> {
        let has_changed =
            |health: &&Health| self.written.get(&health.node) != Some(&health.standing);
        let changed: Vec<_> = ranking.iter().filter(has_changed).collect();
        let writes_all = (now - self.all_written_at).abs() >= WRITE_ALL_EVERY_S;
        let due = if writes_all { ranking.iter().collect() } else { changed.clone() };
        if due.is_empty() {
            return Ok(());
        }
        store.atomically(|| due.iter().try_for_each(|health| store.put_health(health, now)))?;
        self.all_written_at = if writes_all { now } else { self.all_written_at };
        for health in &changed {
            let before = self.written.insert(health.node.clone(), health.standing);
            if before.max(Some(health.standing)) >= Some(Grade::Weak) {
                let (node, standing, why) =
                    (&health.node, health.standing.name(), health.reasons.join("; "));
                info!(
                    "{}",
                    printable(format!("{node} is ranked {standing}: {why}").trim_end_matches(": "))
                );
            }
        }
        let mut knowledge = agent.knowledge_mut();
        for health in changed {
            let node = knowledge.inventory.entry(health.node.clone()).or_default();
            node.concern.push((now, health.standing.concern()));
        }
        Ok(())
    }
}
