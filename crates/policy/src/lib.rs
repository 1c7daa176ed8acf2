//! What scull decides about jobs and how it counts the result. No I/O and no clock, so the live
//! agent and replay run the same code.

pub mod act;
pub mod brakes;
pub mod checkpoint_request;
pub mod decision;
pub mod detector;
pub mod dynamic;
pub mod engine;
pub mod hostlist;
pub mod instructions;
pub mod inventory;
pub mod job;
pub mod job_id;
pub mod job_policy;
pub mod level;
pub mod metrics;
pub mod notice;
pub mod outage_brake;
pub mod promotion;
pub mod queue;
pub mod rules;
pub mod savings;
pub mod sparing;
pub mod static_policy;
pub mod stop_order;
pub mod stop_outcome;
pub mod target;
pub mod text;
pub mod tuning;

/// For look-ups made once a line or a sample, where the standard hasher would take most of the time.
/// It is seeded afresh in each process, since anyone may choose the keys.
pub type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
