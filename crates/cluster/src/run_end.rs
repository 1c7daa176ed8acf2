//! Tells jobs apart that have one id and one start.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{Job, State, Timestamp, hostlist};

/// When, how and where a run ended. Some exports give all the tasks of an array one id, and many
/// of those start in the same second. Only this tells them from a row that is given twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunEnd {
    /// When it ended.
    pub end: Timestamp,
    /// How it ended.
    pub state: State,
    /// A number that stands for the name of its first node, or 0 if the row names no node.
    pub first_node: u32,
}

impl RunEnd {
    /// That of a run on the nodes of this host list.
    pub fn new(end: Timestamp, state: State, node_list: &str) -> RunEnd {
        let mut hasher = DefaultHasher::new();
        hostlist::first(node_list).hash(&mut hasher);
        let first_node = if node_list.is_empty() { 0 } else { (hasher.finish() as u32).max(1) };
        RunEnd { end, state, first_node }
    }

    /// That of a job.
    pub fn of(job: &Job) -> RunEnd {
        RunEnd::new(job.end, job.state, &job.node_list)
    }

    /// Whether two rows with one id and one start are of the same job. An export may lack the nodes.
    pub fn agrees_with(self, other: RunEnd) -> bool {
        let nodes = [self.first_node, other.first_node];
        (self.end, self.state) == (other.end, other.state)
            && (nodes[0] == nodes[1] || nodes.contains(&0))
    }
}
