//! Reads Slurm and acts on it through its own commands, which unlike libslurm stay the same from
//! one release to the next. Also reads job history from files.

mod admin_comment;
mod change;
mod client;
mod drain;
mod energy;
mod events;
mod hangs;
pub mod import;
mod inventory;
mod lookup;
mod pending;
mod plugstack;
mod queue;
mod queued;
mod reservation;
mod sacct;
mod setup;
mod slots;
mod stepmgr;
mod submit_texts;
mod values;
mod windows;

pub use client::{Client, while_this_thread_waits};
pub use setup::{Rights, Setup};
pub use submit_texts::SubmitSite;
pub use windows::Windows;
