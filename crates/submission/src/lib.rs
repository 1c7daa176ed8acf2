//! The parts of a submission that the plugin and the agent must read alike.

mod signal;
mod work;

pub use self::{signal::*, work::*};
