//! The nodes' health for a page: as the agent last ranked them, or else by the history alone.

use std::collections::BTreeSet;

use anyhow::Result;
use scull_cluster::Inventory;
use scull_nodes::{Fleet, Health, HealthInputs, rank};
use scull_report::{
    date, date_and_time,
    page::{Racks, racks},
};
use scull_store::Store;

use crate::{
    config::{Config, Nodes},
    node_site::{self, RECORD_S},
    static_site,
};

/// A node that no job has named for so long has most likely left the cluster.
const SEEN_WITHIN_S: i64 = 30 * 86_400;

pub fn of(store: &Store, config: &Config) -> Result<Option<Racks>> {
    let (nodes, mut inventory) = (config.nodes.clone().unwrap_or_default(), store.inventory()?);
    let (ranked, times): (Vec<_>, Vec<_>) = store.latest_ranking()?.into_iter().unzip();
    let (ranking, source) = match times.into_iter().max() {
        Some(at) => (ranked, format!("As the agent ranked them at {}.", date_and_time(at))),
        None => by_history(store, &nodes, &mut inventory)?,
    };
    static_site::group_by_pattern(config, &mut inventory)?;
    let names = ranking.iter().map(|health| health.node.clone()).collect();
    let [_, cabinet] = nodes.patterns()?;
    Ok(racks(ranking, &Fleet::new(&names, &inventory, [None, cabinet.as_ref()]), source))
}

fn by_history(
    store: &Store,
    nodes: &Nodes,
    inventory: &mut Inventory,
) -> Result<(Vec<Health>, String)> {
    let at = store.latest_end()?;
    let failures = &store.node_failures(&nodes.failures, at - RECORD_S)?.failures;
    if inventory.is_empty() {
        static_site::add_nodes_of(&store.history_since(at - SEEN_WITHIN_S)?, inventory);
    }
    let names: BTreeSet<_> =
        inventory.keys().chain(failures.iter().map(|it| &it.node)).cloned().collect();
    let suspects = &node_site::suspects(store, at)?;
    let source = format!("By the endings of their jobs up to {}, with no sensors.", date(at));
    Ok((rank(&names, HealthInputs { failures, unnamed: 0, suspects, sensors: None }, at), source))
}
