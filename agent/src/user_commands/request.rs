//! A command, as it travels to the agent.

use scull_cluster::Level;
use scull_report::waste::By;
use serde::{Deserialize, Serialize};

use crate::filter::Filter;

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub command: Command,
    pub json: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Status,
    Top { skipped: u32 },
    Explain { job: String },
    Inspect { job: String },
    Recordings { job: String },
    RecordingPiece { decision: i64, piece: u32 },
    LatestLook { job: String },
    Keep { job: String },
    Label { job: String, was_right: bool },
    Level { user: Option<String>, level: Option<Level>, clear: bool },
    Release { job: Option<String> },
    Waste { filter: Filter, by: Option<By> },
    Pause,
    Resume { budgets: bool },
    CheckNode { node: String },
    CheckpointDone { job: String, ago_s: u16 },
}
