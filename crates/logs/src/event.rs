//! A line, reduced to what the predictors need.

use scull_cluster::Timestamp;

use crate::{NodeId, PhraseId};

#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub at: Timestamp,
    pub node: NodeId,
    pub phrase: PhraseId,
    pub marks: Marks,
}

/// Which of the admin's lists a line is on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Marks(pub u8);

impl Marks {
    pub const TERMINAL: u8 = 1;
    pub const MAINTENANCE: u8 = 2;
    pub const KNOWN_BAD: u8 = 4;
    /// A user may have written or provoked it.
    pub const UNVOUCHED: u8 = 8;

    pub fn has(self, mark: u8) -> bool {
        self.0 & mark != 0
    }
}

/// A value for each node, made when it is first asked for.
#[derive(Debug, Clone, Default)]
pub struct PerNode<T>(Vec<T>);

impl<T: Default> PerNode<T> {
    pub fn of(&mut self, node: NodeId) -> &mut T {
        let place = node.0 as usize;
        if place >= self.0.len() {
            self.0.resize_with(place + 1, T::default);
        }
        &mut self.0[place]
    }
}

#[cfg(test)]
pub fn event(at: Timestamp, node: u32, phrase: u32, marks: u8) -> Event {
    Event { at, node: NodeId(node), phrase: PhraseId(phrase), marks: Marks(marks) }
}
