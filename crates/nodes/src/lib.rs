//! What scull decides about nodes: which are sick, how they fail, and who may run on them. No I/O
//! and no clock.

mod act;
mod failure;
mod fleet;
mod health;
pub mod law;
pub mod locality;
mod placement;
pub mod quarantine;
pub mod sensors;
pub mod suspects;
pub mod withholding;

pub use self::{act::*, failure::*, fleet::*, health::*, placement::*};

const HOUR_S: f64 = 3600.0;
const DAY_S: i64 = 86_400;
