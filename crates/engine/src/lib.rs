//! Every decision to act on a job or a node. It has no I/O and no clock, so the live agent and
//! replay run the same code.

mod brakes;
mod checkpoint_request;
mod decision;
mod detector;
mod draw;
mod engine;
mod gpu;
pub mod hold;
mod instructions;
mod job_policy;
mod levels;
pub mod notice;
mod outage_brake;
mod progress;
mod rules;
mod stop_order;
mod target_policy;

pub use self::{
    brakes::*, checkpoint_request::*, decision::*, detector::*, draw::*, engine::*, gpu::*,
    instructions::*, job_policy::*, levels::*, outage_brake::*, progress::*, rules::*,
    stop_order::*, target_policy::*,
};
