//! The static policy: judges a job at submit, at launch and before each step, on what is known
//! before it runs.

mod advice;
mod bins;
mod boosting;
mod calibration;
mod comparison;
mod dataset;
mod feature;
mod feature_inputs;
mod grow;
mod history;
mod learner;
mod model;
mod phrase;
mod reasons;
mod recent;
mod replay;
mod stakes;
mod subject;
mod sweep;
mod tables;
mod track;
mod train;
mod tree;
mod trial;
mod walk_forward;

pub use advice::Recommendation;
pub use comparison::Accuracy;
pub use feature::{Feature, FeatureSet};
pub use history::{History, Kin};
pub use model::{Assessment, Kind, MomentModel, StaticModel};
pub use recent::Comparison;
pub use replay::{Hours, LevelReplay, Replay, ReplayedStop, replay};
pub use subject::{StepSubject, Subject};
pub use sweep::sweep_features;
pub use tables::{StateTable, state_tables};
pub use track::{Class, Measure};
pub use train::{Fit, Quality, Settings, Site, train};
pub use tree::Branch;
pub use trial::showing;
pub use walk_forward::{WalkForward, walk_forward};
