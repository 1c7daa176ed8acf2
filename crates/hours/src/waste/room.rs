//! How much of a history fits in memory. An allocation that fails aborts the program with no word of
//! why, so the large ones are tried first.

use std::hint::black_box;

use anyhow::{Result, anyhow, ensure};
use scull_cluster::count;

/// So many jobs take about 8 GB.
pub const MOST_JOBS: usize = 50_000_000;
/// For all that doesn't grow with the history.
const SPARE_BYTES: usize = 64 << 20;

const ADVICE: &str = "split it into shorter periods";

/// Fails if a history of so many jobs is past the limit.
pub(super) fn ensure_within_limit(jobs: usize) -> Result<()> {
    ensure!(
        jobs <= MOST_JOBS,
        "the history has more than the limit of {}; {ADVICE}",
        count(MOST_JOBS as u64, "job")
    );
    Ok(())
}

/// Fails unless this process may take so many more bytes, for a history of so many jobs.
pub(super) fn ensure_free(bytes: usize, jobs: usize) -> Result<()> {
    // The pages are never touched, so this costs neither time nor memory.
    let mut trial = Vec::<u8>::new();
    trial.try_reserve_exact(bytes.saturating_add(SPARE_BYTES)).map_err(|_| no_room(jobs))?;
    black_box(&trial);
    Ok(())
}

/// Makes room for one more item, and says whether the list had to grow. It grows by a little at a
/// time, since doubling would leave gigabytes unused.
pub(super) fn make_room<T>(list: &mut Vec<T>, jobs: usize) -> Result<bool> {
    let is_full = list.len() == list.capacity();
    if is_full {
        list.try_reserve_exact(list.len() / 32 + 1024).map_err(|_| no_room(jobs))?;
    }
    Ok(is_full)
}

pub(super) fn no_room(jobs: usize) -> anyhow::Error {
    anyhow!(
        "a history of {} or more doesn't fit in the memory that this process may have, at about 160 bytes a job; \
         raise `ulimit -v` or `ulimit -d`, or {ADVICE}",
        count(jobs as u64, "job")
    )
}
