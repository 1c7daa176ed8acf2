//! What the static policy is fitted on: the history, the nodes and the settings.

use std::collections::BTreeSet;

use anyhow::Result;
use scull_cluster::{Inventory, Job, hostlist};
use scull_history_model::{FeatureSet, Kind, Settings};
use scull_store::Store;

use crate::config::Config;

pub fn settings(config: &Config, model: Kind, chosen: &[FeatureSet]) -> Settings {
    let mut settings = Settings::new(config.hours, config.static_policy.shortest_failure.as_secs());
    settings.engine = config.engine_settings().for_replay(false);
    settings.depth = config.static_policy.depth;
    settings.min_leaf = config.static_policy.min_leaf;
    settings.kind = model;
    if !chosen.is_empty() {
        let mut seen = BTreeSet::new();
        settings.sets = chosen.iter().copied().filter(|&set| seen.insert(set)).collect();
    }
    settings
}

/// The stored nodes. The site's pattern groups them, and also those that only `jobs` name.
pub fn inventory(config: &Config, store: &Store, jobs: &[Job]) -> Result<Inventory> {
    let mut inventory = store.inventory()?;
    if config.slurm.node_group_pattern.is_some() {
        add_nodes_of(jobs, &mut inventory);
    }
    group_by_pattern(config, &mut inventory).map(|()| inventory)
}

pub fn add_nodes_of(jobs: &[Job], inventory: &mut Inventory) {
    for list in jobs.iter().map(|job| &job.node_list).collect::<BTreeSet<_>>() {
        for name in hostlist::expand(list).unwrap_or_default() {
            inventory.entry(name).or_default();
        }
    }
}

/// Puts the site's pattern, if it has one, in the place of Slurm's switches.
pub fn group_by_pattern(config: &Config, inventory: &mut Inventory) -> Result<()> {
    let Some(pattern) = config.node_group_pattern()? else { return Ok(()) };
    for (name, node) in inventory {
        let found = pattern.captures(name).and_then(|parts| parts.get(1).or(parts.get(0)));
        node.group = found.map(|part| part.as_str().to_owned());
    }
    Ok(())
}
