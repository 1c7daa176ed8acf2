//! The engine, on a cluster that exists only in memory.

mod brakes;
mod holds;
mod modes;
mod notices;
mod predictions;
mod promises;
mod requests;
mod rounds;
mod signals;
mod site;
mod slurm;
