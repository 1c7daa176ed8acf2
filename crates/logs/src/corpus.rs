//! Past logs, gathered from any number of files to learn from or replay.

use anyhow::{Result, ensure};
use scull_cluster::Timestamp;

use crate::{
    Miner, Nodes, Settings,
    event::{Event, Marks, PerNode},
    settings::Marker,
};

/// Each takes 24 bytes, and half as much again while they are sorted.
const MOST_LINES: usize = 200_000_000;
/// A few lines so far from all the others are those of a wrong clock.
const STRAY_GAP_S: i64 = 14 * 86_400;
/// The simulator's logs say this of themselves each day.
const SIMULATED: &str = "scull simulated this log";

/// Lines as events.
pub struct Corpus {
    pub(crate) settings: Settings,
    pub(crate) miner: Miner,
    pub(crate) nodes: Nodes,
    pub(crate) simulated: bool,
    marker: Marker,
    events: Vec<Event>,
}

impl Corpus {
    /// With no line yet.
    pub fn new(settings: Settings, miner: Miner, nodes: Nodes) -> Result<Corpus> {
        settings.validate()?;
        let marker = Marker::new(&settings)?;
        Ok(Corpus { settings, miner, nodes, simulated: false, marker, events: Vec::new() })
    }

    /// Adds a line, in any order. One that names no node is of no use, and is passed over. `program`
    /// is `None` where a user is known to have written it.
    pub fn add(
        &mut self,
        at: Timestamp,
        host: &str,
        program: Option<&str>,
        message: &str,
    ) -> Result<()> {
        ensure!(
            self.events.len() < MOST_LINES,
            "these logs have more than {MOST_LINES} lines; give fewer weeks, or the kernel's lines alone"
        );
        if message == SIMULATED {
            self.simulated = true;
        } else if let Some(node) = self.nodes.find_or_admit(host) {
            let mut marks = self.marker.marks(message);
            // Or a user could teach it a chain, by saying after each that the node had failed.
            if program.is_none() || marks.has(Marks::UNVOUCHED) {
                marks.0 &= !(Marks::TERMINAL | Marks::MAINTENANCE);
            }
            if !program.is_some_and(|program| self.settings.trusts(program)) {
                marks.0 |= Marks::UNVOUCHED;
            }
            self.events.push(Event { at, node, phrase: self.miner.add(message), marks });
        }
        Ok(())
    }

    /// Adds Slurm's word that a node went down.
    pub fn add_down(&mut self, at: Timestamp, host: &str) {
        if let Some(node) = self.nodes.find_or_admit(host) {
            let (phrase, marks) = (self.miner.add("node down"), Marks(Marks::TERMINAL));
            self.events.push(Event { at, node, phrase, marks });
        }
    }

    /// Whether any of it came from the simulator.
    pub fn is_simulated(&self) -> bool {
        self.simulated
    }

    /// How many nodes have a line.
    pub fn nodes_heard(&self) -> usize {
        let mut heard = PerNode::<bool>::default();
        self.events.iter().filter(|event| !std::mem::replace(heard.of(event.node), true)).count()
    }

    /// Drops the lines that would stretch the period to a wrong clock's date, and gives their number.
    pub fn drop_strays(&mut self) -> usize {
        self.sort().ok();
        let all = self.events.len();
        let spells = || self.events.chunk_by(|a, b| b.at - a.at < STRAY_GAP_S).map(<[_]>::len);
        let is_stray = |lines: &usize| lines * 100 < all;
        let early: usize = spells().take_while(is_stray).sum();
        let late: usize = spells().rev().take_while(is_stray).sum();
        if early < all {
            self.events.truncate(all - late);
            self.events.drain(..early);
        }
        all - self.events.len()
    }

    /// The times of the first and last line.
    pub(crate) fn sort(&mut self) -> Result<[Timestamp; 2]> {
        ensure!(
            !self.events.is_empty(),
            "no line names a node; for one node's slurmd log give --node, and for its console --layout console too"
        );
        if !self.events.is_sorted_by_key(|event| event.at) {
            self.events.sort_by_key(|event| event.at);
        }
        Ok([self.events[0].at, self.events[self.events.len() - 1].at])
    }

    /// The sorted events from one time up to another.
    pub(crate) fn between(&self, from: Timestamp, until: Timestamp) -> &[Event] {
        let before = |time| self.events.partition_point(|event| event.at < time);
        &self.events[before(from)..before(until)]
    }
}
