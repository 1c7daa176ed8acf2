//! Whether nodes may take jobs: their states, and the reservations on them.

use crate::Timestamp;

/// As much of a node's state as bears on a drain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeState {
    /// It takes jobs.
    InService,
    /// Up, and drained with scull's reason.
    DrainedByScull,
    /// Up, and drained with another.
    DrainedByOther,
    /// It doesn't answer, and isn't yet set down.
    Silent,
    /// Down.
    Down,
}

/// A reservation of anyone's.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub struct Reservation {
    pub name: String,
    pub nodes: Vec<String>,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Its start keeps ahead of the clock, so no job ever runs in it.
    pub floats: bool,
    /// As scull makes its own.
    pub is_for_root_alone: bool,
}
