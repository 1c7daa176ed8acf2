//! Measures jobs' processes from outside, and can act on nothing. The probe runs this on each
//! compute node, and `scull inspect --pid` on a user's own processes.
//!
//! This process reads only what the kernel writes. A job's memory and files are read by a
//! [`reader`] process that has the rights of the job's owner.

mod cgroup;
mod closer_look;
mod ends;
mod forks;
mod gpu;
mod inspect;
mod job_watch;
mod mappings;
mod network;
mod node;
mod output;
mod power;
mod privileges;
mod process_table;
mod rank_times;
mod reader;
mod sampler;
mod slurm;
mod sockets;
mod sysfs;
mod threads;
mod timeout;
mod traffic;
mod usage;
mod watches;

pub use self::{
    inspect::inspect,
    node::Node,
    privileges::{drop_sys_admin, forbid_core_dumps},
    reader::serve_if_reader,
};
