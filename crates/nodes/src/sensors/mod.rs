//! Sensor outliers: a model is learned from the nodes of each kind, and readings are held to it.

mod correlation;
mod descriptive;
mod findings;
mod kinds;
mod load;
mod memory;
mod model;
mod monitor;
mod quantity;
mod relation;
mod snapshot;
#[cfg(test)]
mod tests;

pub use descriptive::Moments;
pub use findings::{Findings, Outlier, digits};
pub use memory::{Deviation, Memory};
pub use model::{Engine, Model, Norm, Recipe, Scale};
pub use monitor::Adequacy;
pub use snapshot::{Reading, Snapshot};
