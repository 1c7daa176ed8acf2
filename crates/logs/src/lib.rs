//! Predicts node failures from log lines: templates, Doomsday's failure chains and ELSA's
//! correlated outliers. No I/O and no clock, so the agent and replay run the same code.

mod chains;
mod corpus;
mod correlations;
mod downs;
mod event;
mod faults;
mod forecast;
mod miner;
mod model;
mod names;
mod predictor;
pub mod replay;
mod settings;
mod shape;
mod signals;
mod tenancy;
mod topics;

pub use chains::Chain;
pub use corpus::Corpus;
pub use correlations::Dropped;
pub use downs::DownCounts;
pub use faults::{NodeFault, Severity, known_fault};
pub use forecast::Method;
pub use miner::{Miner, PhraseId, Template};
pub use model::Model;
pub use names::{Naming, NodeId, Nodes};
pub use predictor::{Learned, Noted, Prediction, Predictor};
use scull_cluster::Map;

pub use settings::Settings;
pub use tenancy::{SKEW_S, Tenancy};
