//! Which of one user's jobs repeat a failure, and what holding them would have done.

use anyhow::Result;
use scull_cluster::{Accounting, Level};
use scull_engine::hold::{self, Held, HoldRule, Streaks};

use super::{room, table::Entry};

/// The most that a replay takes for each job, for each streak and for each hold, while their maps grow.
const BYTES_A_JOB: usize = 20;
const BYTES_A_STREAK: usize = 140;
const BYTES_A_HOLD: usize = 260;
/// The work on fewer jobs fits in the memory that is always kept spare.
const MANY_JOBS: usize = 50_000;

/// What the earlier failures of its owner's mean for one job.
#[derive(Clone, Copy, Default)]
pub(super) struct AfterFailures {
    /// Whether it started after a like job had failed, and failed in the same way.
    pub is_repeat: bool,
    /// What a hold at `balanced` would have done to it.
    pub held: Option<Held>,
}

/// For each of the jobs that ran, which come by user and then in order of ending. Only one user's
/// jobs are alike, so it needs memory for one user at a time.
pub(super) fn of(
    ran: &[Entry],
    rule: &HoldRule,
    accounting: Accounting,
) -> Result<Vec<AfterFailures>> {
    let mut all = Vec::with_capacity(ran.len());
    for own in ran.chunk_by(|first, next| first.user == next.user) {
        if own.len() >= MANY_JOBS {
            room::ensure_free(most_bytes_for(own), ran.len())?;
        }
        let ended = |place: usize| own[place].ended();
        let held = hold::replay(own.len(), ended, (rule, Level::Balanced), accounting);
        let mut streaks = Streaks::default();
        for (job, held) in own.iter().map(Entry::ended).zip(held) {
            all.push(AfterFailures { is_repeat: streaks.is_repeat(&job), held });
            streaks.observe(&job, accounting);
        }
    }
    Ok(all)
}

/// Each key of a failed job may have a streak, and a hold too if several such jobs have that key.
fn most_bytes_for(own: &[Entry]) -> usize {
    let failed = || own.iter().filter(|job| job.state.is_failure());
    let mut keys = Vec::with_capacity(2 * failed().count());
    keys.extend(failed().flat_map(|job| job.ended().keys).flatten());
    keys.sort_unstable();
    let for_key = |same: &[_]| BYTES_A_STREAK + if same.len() > 1 { BYTES_A_HOLD } else { 0 };
    own.len() * BYTES_A_JOB + keys.chunk_by(PartialEq::eq).map(for_key).sum::<usize>()
}
