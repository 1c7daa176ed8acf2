//! One module for each command: its `Args`, and a `run` that prints its result.

pub mod backup;
pub mod check;
pub mod checkpoint;
pub mod decisions;
pub mod digest;
pub mod import;
pub mod import_power;
pub mod init;
pub mod inspect;
pub mod jobs;
pub mod logs;
pub mod models;
pub mod nodes;
pub mod reference;
pub mod replay_dynamic;
pub mod replay_static;
pub mod report;
pub mod retrain;
pub mod score;
pub mod simulate;
pub mod top;
pub mod train_dynamic;
pub mod train_static;
pub mod user;
pub mod waste;
