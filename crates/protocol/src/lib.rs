//! What the plugin, the probe and users' commands say to the agent, and how.
//!
//! One TCP connection carries one exchange of up to three lines:
//!
//! 1. the request, as JSON in a munge credential that only the agent's user can open;
//! 2. the answer, in a credential that only the asker can open, with the request's nonce;
//!    or an empty line, for a probe's report that needs none;
//! 3. the nonce again, if the plugin is applying a warning or a stop.
//!
//! The two sides are upgraded apart. Each ignores fields that it doesn't know. An unknown
//! version or verdict is an error, and after any error the plugin lets the job run.

mod client;
mod message;
mod munge;
mod port;
mod server;
mod wire;

pub use client::{Agent, Reply};
pub use message::{Answer, LEVELS, Moment, Request, StepStart, Submission};
pub use munge::{Munge, Opened};
pub use port::ReservedPort;
pub use scull_submission::{SignalRequest, work_digest};
pub use server::Exchange;
pub use wire::MOST_BODY_BYTES;

/// Where `scull init` has the agent listen, and where a probe that is told nothing looks for it.
pub const USUAL_PORT: u16 = 7450;
