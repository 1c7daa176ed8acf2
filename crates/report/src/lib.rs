//! Results as people read them: the live report, its page, and what training and replay print.

mod amount;
pub mod checkpoints;
pub mod explanation;
pub mod hold_replay;
mod layout;
pub mod live;
pub mod logs;
pub mod nodes;
pub mod page;
pub mod review;
pub mod static_replay;
pub mod static_training;
pub mod waste;

pub use layout::{Columns, LongTable, SIMULATED, date, date_and_time, table};
