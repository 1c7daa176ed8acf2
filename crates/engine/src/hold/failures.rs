//! Follows the jobs that end, and keeps what is news to the holds.

use scull_cluster::{Accounting, HOUR_S, Job, Timestamp};

use super::{Ended, LEASE_TICKS, Like, Repeat, Streaks};
use crate::Settings;

/// The streaks of failures, and what has happened to them since the holds were last tended.
#[derive(Default)]
pub struct RecentFailures {
    streaks: Streaks,
    pub(crate) endings: Vec<Job>,
    pub(crate) repeats: Vec<Repeat>,
}

impl RecentFailures {
    /// From the jobs that ended before the agent began, which lead to no hold by themselves.
    pub fn after(history: &[Job], accounting: Accounting) -> RecentFailures {
        let (mut streaks, mut ended) =
            (Streaks::default(), Vec::from_iter(history.iter().filter_map(Ended::of)));
        ended.sort_by_key(|job| job.end);
        ended.iter().for_each(|job| _ = streaks.observe(job, accounting));
        RecentFailures { streaks, ..RecentFailures::default() }
    }

    /// An import may bring the past, and what ended before this time says nothing of what waits now.
    pub fn horizon(settings: &Settings, now: Timestamp) -> Timestamp {
        now - HOUR_S.max(LEASE_TICKS * settings.tick.as_secs() as i64)
    }

    /// Takes in the jobs that have ended since the last call.
    pub fn observe(&mut self, jobs: Vec<Job>, settings: &Settings, now: Timestamp) {
        let (horizon, accounting) = (RecentFailures::horizon(settings, now), settings.accounting);
        self.repeats.retain(|repeat| repeat.job.end >= horizon);
        self.endings.retain(|job| job.end >= horizon);
        for job in jobs.into_iter().filter(|job| job.end >= horizon) {
            if let Some(ended) = Ended::of(&job) {
                let streaks =
                    Like::of(&job).into_iter().zip(self.streaks.observe(&ended, accounting));
                for (like, failures) in
                    streaks.filter_map(|(like, failures)| Some((like?, failures)))
                {
                    if failures > 0 || ended.is_good(accounting) {
                        self.repeats.retain(|repeat| {
                            (&repeat.job.user, &repeat.like) != (&job.user, &like)
                        });
                    }
                    if failures >= settings.hold.fewest_failures() {
                        self.repeats.push(Repeat { job: job.clone(), ended, like, failures });
                    }
                }
            }
            self.endings.push(job);
        }
        self.streaks.forget(now);
    }

    /// Each user with a new repeat, and the way in which the failed jobs are alike.
    pub fn repeated(&self) -> impl Iterator<Item = (&str, &Like)> {
        self.repeats.iter().map(|repeat| (&*repeat.job.user, &repeat.like))
    }

    /// Notes that the holds have been tended.
    pub fn clear(&mut self) {
        (self.endings, self.repeats) = Default::default();
    }
}
