//! Hours: where they went, what a policy saves and costs, and the thresholds that keep a budget.
//! No I/O and no clock.

mod hang_savings;
pub mod metrics;
pub mod promotion;
mod savings;
mod series_replay;
pub mod sparing;
mod stop_outcome;
pub mod tuning;
pub mod waste;

pub use self::{hang_savings::*, savings::*, series_replay::*, stop_outcome::*};
