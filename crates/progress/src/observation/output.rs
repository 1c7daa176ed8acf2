//! What the probe measures of a job's output. The text itself never leaves its reader.

use serde::{Deserialize, Serialize};

/// Which file a process prints to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputFile {
    /// The one that Slurm opened for the job.
    Slurms,
    /// One that the job named itself, as with `> run.log`.
    Own,
}

/// What has been added to the files that a job's processes print to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Output {
    /// What Slurm's files have gained since the look before.
    pub slurms_bytes: u64,
    /// What all of them have gained.
    pub bytes: u64,
    /// What they had gained by the look before, of which no process's counter had shown the writing.
    pub unexplained_bytes: u64,
    /// The lines that they have gained.
    pub lines: u64,
    /// How many looks in a row have found no line.
    pub quiet_looks: u32,
    /// How many lines in a row have been like earlier ones, but for times and a count of tries.
    pub repeated_lines: u64,
    /// Whether a process that prints has a file mapped for writing, as `numpy.memmap` does.
    pub has_mapped_files: bool,
    /// Whether the node has a file system, such as GPFS, whose writes the kernel doesn't count.
    pub has_uncounted_files: bool,
}
