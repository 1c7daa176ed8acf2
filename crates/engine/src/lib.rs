//! Every decision to act on a job or a node. It has no I/O and no clock, so the live agent and
//! replay run the same code.

mod brakes;
mod checkpoint_request;
mod checkpoint_times;
mod decision;
mod dependents;
mod detectors;
mod draw;
mod engine;
mod finding;
pub mod hold;
mod instructions;
mod job_policy;
mod levels;
mod node_scene;
pub mod notice;
mod outage_brake;
mod queued;
mod rules;
mod settings;
mod stop_order;
mod submit_record;
mod target_policy;

pub use self::{
    brakes::*, checkpoint_request::*, checkpoint_times::*, decision::*, dependents::*,
    detectors::*, draw::*, engine::*, finding::*, instructions::*, job_policy::*, levels::*,
    node_scene::*, outage_brake::*, queued::*, rules::*, settings::*, stop_order::*,
    submit_record::*, target_policy::*,
};
