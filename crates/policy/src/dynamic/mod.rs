//! The dynamic policy: what a running step's power says about how it will end.

pub mod backfill;
pub mod contract;
mod describe;
mod evidence;
pub mod follow;
pub mod history;
pub mod idle;
mod judgement;
pub mod kind;
pub mod matrix;
pub mod occupancy;
mod packed;
pub mod replay;
pub mod samples;
mod series;
mod tracker;

pub use describe::{describe, quietest_nodes};
pub use evidence::{NoEvidence, evidence_at};
pub use judgement::{Class, Judgement, Probabilities};
pub use kind::SeriesKind;
pub use packed::PackedSeries;
pub use series::PowerSeries;
