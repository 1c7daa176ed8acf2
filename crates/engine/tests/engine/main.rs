//! The engine, on a cluster that exists only in memory.

mod brakes;
mod modes;
mod notices;
mod promises;
mod requests;
mod site;
