//! The words that every crate shares: jobs, steps, ids, nodes, host lists, levels and units.

mod act;
pub mod hostlist;
mod inventory;
mod job;
mod job_id;
mod level;
mod node_state;
mod queue;
mod run_end;
mod target;
mod text;

pub use self::{
    act::*, inventory::*, job::*, job_id::*, level::*, node_state::*, queue::*, run_end::*,
    target::*, text::*,
};

/// For look-ups made once a line or a sample, where the standard hasher would take most of the time.
/// It is seeded afresh in each process, since anyone may choose the keys.
pub type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
