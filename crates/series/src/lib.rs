//! The dynamic policy: what a running step's power says about how it will end.

pub mod backfill;
pub mod contract;
mod describe;
mod evidence;
pub mod follow;
mod history;
mod idle;
mod idle_power;
mod judgement;
mod kind;
pub mod matrix;
mod occupancy;
mod packed;
mod rest;
pub mod samples;
mod scorer;
mod series;
mod tracker;

pub use self::{history::*, idle::*, kind::*, occupancy::*, scorer::*};

pub use describe::{describe, quietest_nodes};
pub use evidence::{NoEvidence, evidence_at};
pub use idle_power::{IdlePower, NodePower, NodePowers, NodeSize};
pub use judgement::{Class, Judgement, Probabilities};
pub use packed::PackedSeries;
pub use rest::{AT_IDLE, Rest};
pub use series::PowerSeries;
