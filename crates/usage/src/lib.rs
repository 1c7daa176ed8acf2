//! What each job uses of what it holds, from the probes' reports, and the trouble that this foretells.
//! It has no I/O and no clock. docs/guide/top.md and docs/guide/warnings.md describe the results.

mod job_use;
mod leak;
mod node_use;
mod review;
mod top;
mod trouble;

pub use self::{job_use::*, node_use::NodeUse, review::*, top::*, trouble::*};

/// A size as Slurm counts it, in which 1 GB is 1,024 MB.
pub fn size(bytes: u64) -> String {
    match bytes as f64 / f64::from(1 << 20) {
        megabytes @ ..1024.0 => format!("{} MB", scull_cluster::number(megabytes.round())),
        megabytes => format!("{} GB", scull_cluster::number(megabytes / 1024.0)),
    }
}

/// So many cores or GPUs, to a tenth. Less than a tenth is given to a hundredth.
pub fn tenths(amount: f64) -> String {
    let steps = if amount < 0.1 { 100.0 } else { 10.0 };
    scull_cluster::number((steps * amount).round() / steps)
}
