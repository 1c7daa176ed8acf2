//! What the cluster's nodes are made of and where they sit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// One node's hardware and place.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Node {
    /// Its leaf switch, or the part of its name that the site's pattern picks out.
    pub group: Option<String>,
    /// `None` for a node known only by name.
    pub hardware: Option<Hardware>,
    /// Each change in its health as the agent saw it, oldest first: 0 is sound, 1 weak and 2 an
    /// outlier.
    #[serde(skip)]
    pub concern: Vec<(Timestamp, Option<f32>)>,
}

impl Node {
    /// Its health as it was known before `time`.
    pub fn concern_before(&self, time: Timestamp) -> Option<f32> {
        self.concern[..self.concern.partition_point(|change| change.0 < time)].last()?.1
    }
}

/// A node as Slurm describes it.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Hardware {
    pub cpus: u32,
    pub memory_mib: u64,
    pub gpus: u32,
    pub features: Vec<String>,
}

/// Nodes by name.
pub type Inventory = BTreeMap<String, Node>;
