//! Whether a node is drained, and by whom.

use anyhow::{Context, Result};
use scull_cluster::NodeState;

use crate::Client;

/// Tells scull's drains from an admin's.
pub(crate) const REASON: &str = "scull: failure predicted";

impl Client {
    /// The state of one node.
    pub fn node_state(&self, node: &str) -> Result<NodeState> {
        let shown = self.run("scontrol", &["--local", "--oneliner", "show", "node", node])?;
        parse(&shown).with_context(|| format!("scontrol shows no state for {node}"))
    }
}

fn parse(shown: &str) -> Option<NodeState> {
    let state = shown.split_whitespace().find_map(|pair| pair.strip_prefix("State="))?;
    let has =
        |flags: &[&str]| flags.iter().any(|flag| state.split(['+', '*']).any(|it| it == *flag));
    Some(if has(&["DOWN"]) {
        NodeState::Down
    } else if has(&["NOT_RESPONDING"]) || state.contains('*') {
        NodeState::Silent
    } else if !has(&["DRAIN", "FAIL"]) {
        NodeState::InService
    } else if shown.contains(&format!(" Reason={REASON} [")) {
        NodeState::DrainedByScull
    } else {
        NodeState::DrainedByOther
    })
}

#[cfg(test)]
mod tests {
    use super::{NodeState::*, *};

    #[test]
    fn a_drain_is_sculls_only_while_its_reason_stands_unchanged() {
        let states = [
            "State=IDLE+POWERED_DOWN",
            "State=MIXED+DRAIN Reason=scull: failure predicted [slurm@1]",
            "State=IDLE+DRAIN Reason=scull: failure predicted; keep it out [root@1]",
            "State=IDLE+DRAIN+NOT_RESPONDING",
            "State=DOWN*+DRAIN",
        ];
        let expected = [InService, DrainedByScull, DrainedByOther, Silent, Down];
        assert_eq!(states.map(parse), expected.map(Some));
    }
}
