//! What a probe measures of a job's use of one node.

use serde::{Deserialize, Serialize};

/// What a job has used of one node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Used {
    /// Its CPU time since it began there, with that of its processes that have ended.
    pub cpu_s: f64,
    /// At how many ticks some of that time may have gone uncounted. Without a cgroup, the last
    /// moments of a step are lost with it.
    pub gaps: u32,
    /// Whether it has had a process there, other than the one that Slurm keeps for logins.
    pub has_run: bool,
    /// Its memory.
    pub memory: Memory,
    /// The set of CPUs on which its busy threads are most crowded.
    pub crowd: Option<Crowd>,
    /// For how long it has written no file but its output. It is `None` if that can't be seen.
    pub unsaved_s: Option<f32>,
    /// Whether that time began with a write, and not with the probe's first look.
    pub has_written: bool,
    /// Whether one of its programs handles a signal on which it could save, as its time runs out.
    pub may_save_on_signal: bool,
}

/// A job's memory on one node. The page cache is left out, since the kernel frees that.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// What it holds now.
    pub bytes: u64,
    /// What it would hold if each of its processes were at its own peak.
    pub peak_bytes: u64,
    /// Whether a process that came and went between two looks could have held more.
    pub may_hide_peak: bool,
    /// Its cgroup's limit, if that is less than the node has.
    pub limit_bytes: Option<u64>,
    /// All that the node has, which is the limit where Slurm sets none.
    pub node_bytes: Option<u64>,
    /// The sum of the heaps that its Java programs were allowed, and will fill on purpose.
    pub heap_bytes: u64,
}

/// Threads that may only run on the same few of a node's CPUs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Crowd {
    /// How many CPUs those are.
    pub cpus: u32,
    /// How many of the threads were running or ready to run, on average.
    pub ready: f32,
    /// How many processes they belong to.
    pub processes: u32,
}
