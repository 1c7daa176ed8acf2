//! The nodes as the scheduler has them now.

use std::collections::BTreeMap;

use anyhow::Result;
use scull_nodes::Slot;

use crate::{client::Client, inventory::gpus};

impl Client {
    /// Every node that is in a partition.
    pub fn slots(&self) -> Result<BTreeMap<String, Slot>> {
        let rows = self.sinfo(["%N", "%R", "%w", "%C", "%m", "%G", "%f"])?;
        let mut slots = BTreeMap::<_, Slot>::new();
        for [name, partition, weight, cpus, memory, gres, features] in rows {
            let counts: Vec<u32> = cpus.split('/').flat_map(str::parse).collect();
            let (&[held, _, unusable, all], Ok(weight)) = (&counts[..], weight.parse()) else {
                anyhow::bail!("can't read sinfo's row for {name}");
            };
            let slot = slots.entry(name).or_insert_with(|| Slot {
                hardware: format!("{all} CPUs, {memory} MB, {} GPUs", gpus(&gres)),
                // A job may ask for a type of GPU as it would for a feature.
                features: format!("{features} {gres}"),
                partitions: Vec::new(),
                weight,
                is_up: unusable == 0,
                is_withheld: false,
                busy: f64::from(held) / f64::from(all.max(1)),
            });
            slot.partitions.push(partition);
        }
        Ok(slots)
    }
}
