//! What the commands about nodes print.

pub mod acts;
pub mod failures;
pub mod quarantine;
pub mod ranking;
pub mod sensors;

use scull_cluster::{hostlist, printable};

const MOST_ROWS: usize = 20;
const SIZE_UNKNOWN: &str =
    "Only the nodes that failed are known; give the cluster's size with --nodes.";

/// At most so many characters of a text.
fn clipped(text: &str, most: usize) -> String {
    let mut clipped: String = text.chars().take(most).collect();
    clipped.extend((clipped.len() < text.len()).then_some('…'));
    clipped
}

/// Enough of a list of nodes to know it by.
fn some_of(nodes: &[String]) -> String {
    let (named, rest) = nodes.split_at(nodes.len().min(200));
    let more = if rest.is_empty() { "" } else { ",…" };
    printable(&clipped(&(hostlist::fold(named) + more), 60))
}
