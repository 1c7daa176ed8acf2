//! Reads the stacks of real processes, which these tests compile and start.
#![cfg(target_arch = "x86_64")]

mod corrupt;
mod lines;
mod loops;
mod memory;
mod mpi;
mod native;
mod process;
mod python;
