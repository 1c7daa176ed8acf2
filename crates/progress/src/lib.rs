//! Tells a hang from work, with no I/O or clock. docs/reference/probe.md has the method.
//!
//! The probe measures, and yields an [`Observation`] of a job on a node. [`judge_node`] finds what
//! the job's work there is waiting for, and [`judge`] gives the one state of all of its nodes.

mod answer;
mod balance;
mod code;
mod coverage;
mod gpu;
mod job;
mod judge;
mod known;
mod observation;
mod packing;
mod recording;
mod report;
mod usage;

pub use self::{
    answer::*,
    balance::*,
    code::Code,
    coverage::*,
    gpu::*,
    job::*,
    judge::*,
    known::{is_known_thread, is_launcher, program_name, runs_scripts, takes_duration},
    observation::*,
    packing::*,
    recording::*,
    report::*,
    usage::*,
};
