//! What holding would have done to a history. A held job's ending is never seen, and its owner is
//! taken to cancel it unless a trial succeeds.

use scull_cluster::{Accounting, Level, Map};
use serde::Serialize;

use super::{Cover, Ended, HoldRule, LikeKey, Streaks};

/// What became of a job that was held.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Held {
    /// It would have failed, and never ran.
    Saved,
    /// It was good.
    Delayed,
    /// It ended some other way, or was released and failed all the same.
    Neither,
}

struct Standing {
    cover: Cover,
    trial: Option<usize>,
    held: Vec<usize>,
}

/// For each of so many jobs, whether it would have been held, were all at this level.
pub fn replay(
    jobs: usize,
    job: impl Fn(usize) -> Ended,
    (rule, level): (&HoldRule, Level),
    accounting: Accounting,
) -> Vec<Option<Held>> {
    let (mut streaks, mut holds) = (Streaks::default(), Map::<LikeKey, Standing>::default());
    let mut held = vec![None; jobs];
    for (place, is_start) in events(jobs, &job) {
        let it = job(place);
        if is_start {
            let covers = |key: &&LikeKey| {
                holds.get(*key).is_some_and(|hold| it.submit <= hold.cover.queued_by)
            };
            let Some(hold) =
                it.keys.iter().flatten().find(covers).and_then(|key| holds.get_mut(key))
            else {
                continue;
            };
            if hold.trial.is_none() && it.start >= hold.cover.next_trial {
                hold.trial = Some(place);
            } else {
                hold.held.push(place);
                let unless_failed =
                    if it.is_good(accounting) { Held::Delayed } else { Held::Neither };
                held[place] = Some(if it.state.is_failure() { Held::Saved } else { unless_failed });
            }
            continue;
        } else if held[place].is_some() {
            continue;
        }
        for (key, failures) in it.keys.into_iter().zip(streaks.observe(&it, accounting)) {
            let Some(key) = key else { continue };
            let mut hold = holds.remove(&key);
            if let Some(hold) = hold.as_mut().filter(|it| it.trial == Some(place)) {
                hold.trial = None;
                if it.state.is_failure() {
                    hold.cover.next_trial = it.end + hold.cover.wait_s;
                }
            }
            if it.is_good(accounting) {
                let released =
                    hold.filter(|hold| it.submit <= hold.cover.queued_by).map(|hold| hold.held);
                for place in released.unwrap_or_default() {
                    held[place] =
                        held[place].map(|it| if it == Held::Saved { Held::Neither } else { it });
                }
            } else if failures >= rule.failures_at(level) {
                let cover =
                    Cover::after(hold.as_ref().map(|it| it.cover), &it, failures, (rule, level));
                let (trial, held) = hold.map(|it| (it.trial, it.held)).unwrap_or_default();
                holds.insert(key, Standing { cover, trial, held });
            } else {
                holds.extend(hold.map(|it| (key, it)));
            }
        }
    }
    held
}

/// Each job's start and end, in order of time. A job that ends makes room for one that starts.
fn events(jobs: usize, job: &impl Fn(usize) -> Ended) -> impl Iterator<Item = (usize, bool)> {
    // A time, a rank within it and a place, packed so that millions sort quickly in little memory.
    const PLACE_BITS: u32 = 29;
    let pack = |time: i64, rank: u64, place: usize| {
        ((time.clamp(0, u32::MAX.into()) as u64) << 2 | rank) << PLACE_BITS | place as u64
    };
    let mut all = Vec::with_capacity(2 * jobs);
    for place in 0..jobs {
        let Ended { start, end, .. } = job(place);
        all.extend([pack(start, 1, place), pack(end, if end > start { 0 } else { 2 }, place)]);
    }
    all.sort_unstable();
    all.into_iter().map(|it| ((it & ((1 << PLACE_BITS) - 1)) as usize, (it >> PLACE_BITS) & 3 == 1))
}

/// What one level's holds come to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct HoldTally {
    pub held_jobs: u64,
    /// In the site's unit.
    pub saved: f64,
    pub delayed: f64,
    pub saved_cpu_hours: f64,
    pub delayed_cpu_hours: f64,
}

impl HoldTally {
    /// Adds a job, of so many hours in the site's unit and in CPU-hours.
    pub fn add(&mut self, held: Held, hours: f64, cpu_hours: f64) {
        self.held_jobs += 1;
        let (own, cpu) = match held {
            Held::Saved => (&mut self.saved, &mut self.saved_cpu_hours),
            Held::Delayed => (&mut self.delayed, &mut self.delayed_cpu_hours),
            Held::Neither => return,
        };
        (*own, *cpu) = (*own + hours, *cpu + cpu_hours);
    }

    /// Whether it saves clearly more than it delays, and a hundredth of the failed hours at least.
    pub fn pays(&self, failed_hours: f64) -> bool {
        0.8 * self.saved > self.delayed && self.saved >= 0.01 * failed_hours
    }
}
