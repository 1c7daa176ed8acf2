//! Tells a node's failure from maintenance and from a mass shutdown.

use std::collections::VecDeque;

use scull_cluster::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Map, NodeId, Settings,
    event::{Event, Marks, PerNode},
};

/// Nodes that go down within this of each other go down together. So it takes as long to know.
pub const TOGETHER_S: i64 = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Failure,
    Maintenance,
    MassShutdown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Down {
    pub at: Timestamp,
    pub node: NodeId,
    pub cause: Cause,
}

#[derive(Debug, Clone, Default)]
struct NodeStatus {
    down_until: Timestamp,
    planned_until: Timestamp,
}

/// Follows events in order of time.
#[derive(Debug, Clone, Default)]
pub struct Downs {
    window_s: i64,
    mass: usize,
    nodes: PerNode<NodeStatus>,
    recent: VecDeque<Down>,
    settled: usize,
}

impl Downs {
    pub fn new(settings: &Settings) -> Downs {
        Downs { window_s: settings.window_s(), mass: settings.mass_shutdown, ..Downs::default() }
    }

    /// Whether the node is up, and not about to be taken down. Its last words, Slurm's notice of
    /// them and its boot are all one event, and no sign of another.
    pub fn observe(&mut self, &Event { at, node, marks, .. }: &Event) -> bool {
        let standing = self.nodes.of(node);
        if marks.has(Marks::MAINTENANCE) {
            standing.planned_until = at + self.window_s;
        }
        let is_planned = at < standing.planned_until;
        if marks.has(Marks::TERMINAL) {
            if at >= standing.down_until {
                let cause = if is_planned { Cause::Maintenance } else { Cause::Failure };
                self.recent.push_back(Down { at, node, cause });
            }
            standing.down_until = at + self.window_s;
        }
        at >= standing.down_until && !is_planned
    }

    /// The next down whose cause is known by now.
    pub fn settle(&mut self, now: Timestamp) -> Option<Down> {
        let mut down = *self.recent.get(self.settled).filter(|down| down.at + TOGETHER_S < now)?;
        while self.recent.front().is_some_and(|old| old.at < down.at - TOGETHER_S) {
            self.recent.pop_front();
            self.settled -= 1;
        }
        self.settled += 1;
        let together = self.recent.partition_point(|other| other.at <= down.at + TOGETHER_S);
        if down.cause == Cause::Failure && together >= self.mass {
            down.cause = Cause::MassShutdown;
        }
        Some(down)
    }
}

/// How often nodes went down, and why.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct DownCounts {
    pub failures: usize,
    pub maintenance: usize,
    pub mass_shutdowns: usize,
}

/// Every down of a log that has been read to its end.
pub struct Outcomes {
    pub all: Vec<Down>,
    by_node: Map<NodeId, Vec<Down>>,
    window_s: i64,
}

impl Outcomes {
    pub fn of(events: &[Event], settings: &Settings) -> Outcomes {
        let mut downs = Downs::new(settings);
        events.iter().for_each(|event| _ = downs.observe(event));
        let all: Vec<_> = std::iter::from_fn(|| downs.settle(Timestamp::MAX)).collect();
        let mut by_node = Map::<_, Vec<_>>::default();
        all.iter().for_each(|down| by_node.entry(down.node).or_default().push(*down));
        Outcomes { all, by_node, window_s: settings.window_s() }
    }

    /// The node's down that came within the window after this time.
    pub fn after(&self, node: NodeId, at: Timestamp) -> Option<Down> {
        let downs = self.by_node.get(&node)?;
        let next = downs.get(downs.partition_point(|down| down.at < at))?;
        (next.at <= at + self.window_s).then_some(*next)
    }

    pub fn counts(&self) -> DownCounts {
        let of = |cause| self.all.iter().filter(|down| down.cause == cause).count();
        DownCounts {
            failures: of(Cause::Failure),
            maintenance: of(Cause::Maintenance),
            mass_shutdowns: of(Cause::MassShutdown),
        }
    }
}

/// The events of nodes that were up.
pub fn while_up<'a>(events: &'a [Event], settings: &Settings) -> impl Iterator<Item = &'a Event> {
    let mut downs = Downs::new(settings);
    events.iter().filter(move |event| downs.observe(event))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::event;

    #[test]
    fn a_reboot_and_ten_nodes_at_once_are_no_failures_and_a_second_notice_is_no_second_one() {
        let halt = |at, node| event(at, node, 0, Marks::TERMINAL);
        let mut events = vec![halt(100, 1), halt(400, 1), event(500, 2, 0, Marks::MAINTENANCE)];
        events.push(halt(560, 2));
        events.extend((0..10).map(|n| halt(5000 + i64::from(n), n)));
        events.extend((0..9).map(|n| halt(9000, n)));
        let outcomes = Outcomes::of(&events, &Settings::default());
        assert_eq!(
            outcomes.counts(),
            DownCounts { failures: 10, maintenance: 1, mass_shutdowns: 10 }
        );
        assert_eq!(
            [101, 3800, 3801].map(|at| outcomes.after(NodeId(1), at).map(|down| down.at)),
            [None, None, Some(5001)]
        );
    }
}
