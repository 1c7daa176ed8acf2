//! Hours saved, lost and denied, for jobs whose endings are known.

use scull_cluster::{Budget, Ending, Job, Meter, Timestamp};
use serde::{Deserialize, Serialize};

/// One finished job, with every moment at which a policy could have stopped it.
#[derive(Debug, Clone, PartialEq)]
pub struct Exposure {
    /// Jobs with the same owner hang together, so bounds resample owners, not jobs.
    pub owner: u32,
    /// When it was first judged.
    pub time: Timestamp,
    /// How it ended, left alone.
    pub ending: Ending,
    /// The hours of its whole run.
    pub hours: f64,
    /// In order of time.
    pub chances: Vec<Chance>,
}

/// One moment at which a job was scored and could have been stopped.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Chance {
    /// The score that is held against the threshold.
    pub p_failed: f32,
    /// The hours that the job had used by then.
    pub used: f64,
    /// The hours by which a stop would have shortened the allocation.
    pub freed: f64,
}

/// A [`Chance`] by the clock, so that it can be counted in any unit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Crossing {
    /// When the job was scored.
    pub at: Timestamp,
    /// `None` for the job as a whole.
    pub step: Option<u32>,
    /// The score.
    pub p_failed: f32,
    /// How long the job had run by then.
    pub used_s: i64,
    /// How much sooner a stop would have ended the allocation.
    pub freed_s: i64,
}

impl Crossing {
    /// A stop of a finished job. Unless it `ends_job`, the allocation stays and nothing is freed.
    pub fn of(job: &Job, at: Timestamp, step: Option<u32>, p_failed: f32, ends_job: bool) -> Self {
        let used_s = (at - job.start.unwrap_or(job.end)).min(job.elapsed_s).max(0);
        let freed_s = if ends_job { job.elapsed_s - used_s } else { 0 };
        Crossing { at, step, p_failed, used_s, freed_s }
    }

    /// In hours.
    pub fn chance(&self, job: &Job, unit: impl Meter) -> Chance {
        let [used, freed] = [self.used_s, self.freed_s].map(|s| job.resources.hours(unit, s));
        Chance { p_failed: self.p_failed, used, freed }
    }
}

impl Exposure {
    /// The first chance that a policy with this threshold takes.
    pub fn stop(&self, threshold: f32) -> Option<&Chance> {
        self.chances.iter().find(|chance| chance.p_failed >= threshold)
    }

    /// What a policy with this threshold does to the job.
    pub fn tally(&self, threshold: f32) -> Tally {
        self.stop(threshold)
            .map_or_else(Tally::default, |stop| Tally::of_stop(self.ending, self.hours, stop))
    }
}

/// What a set of stops gained and cost.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Tally {
    /// What stopped jobs that would have failed or stalled still had to run.
    pub saved: f64,
    /// The part of `saved` that came from stalled jobs.
    pub saved_stalled: f64,
    /// What stopped good jobs had already used.
    pub lost: f64,
    /// The whole runs of stopped good jobs.
    pub denied: f64,
    /// The whole runs of stopped jobs that count as neither.
    pub other: f64,
    /// Stopped jobs that would have failed or stalled.
    pub failed_jobs: u64,
    /// Stopped good jobs.
    pub good_jobs: u64,
    /// Stopped jobs that count as neither.
    pub other_jobs: u64,
}

impl Tally {
    /// Whether these stops, among so many good jobs, lie within a budget.
    pub fn keeps(&self, budget: Budget, good_jobs: usize) -> bool {
        self.denied <= budget.denied_per_saved * self.saved
            && self.good_jobs as f64 <= budget.good_jobs_stopped * good_jobs as f64
    }

    /// How many of the stops were right, in a sentence.
    pub fn outcomes(&self) -> String {
        let [right, wrong, unknown] = [self.failed_jobs, self.good_jobs, self.other_jobs]
            .map(|it| scull_cluster::count(it, ""));
        format!(
            "Of {}, {right} hit a job that went on to fail, {wrong} hit a good job, and {unknown} can't be known, as for a job that was cancelled or still runs.",
            scull_cluster::count(self.stops(), "stop")
        )
    }

    /// One stop of a job that would have run for `hours` and ended so.
    pub fn of_stop(ending: Ending, hours: f64, stop: &Chance) -> Tally {
        let none = Tally::default();
        match ending {
            Ending::Failed => Tally { saved: stop.freed, failed_jobs: 1, ..none },
            Ending::Stalled => {
                Tally { saved: stop.freed, saved_stalled: stop.freed, failed_jobs: 1, ..none }
            }
            Ending::Good => Tally { lost: stop.used, denied: hours, good_jobs: 1, ..none },
            Ending::Other => Tally { other: hours, other_jobs: 1, ..none },
        }
    }

    /// What a policy with this threshold does to all these jobs.
    pub fn at(exposures: &[Exposure], threshold: f32) -> Tally {
        exposures.iter().map(|exposure| exposure.tally(threshold)).sum()
    }

    /// How many jobs were stopped.
    pub fn stops(&self) -> u64 {
        self.failed_jobs + self.good_jobs + self.other_jobs
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, more: Tally) {
        self.saved += more.saved;
        self.saved_stalled += more.saved_stalled;
        self.lost += more.lost;
        self.denied += more.denied;
        self.other += more.other;
        self.failed_jobs += more.failed_jobs;
        self.good_jobs += more.good_jobs;
        self.other_jobs += more.other_jobs;
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Tally>>(tallies: I) -> Tally {
        let mut total = Tally::default();
        tallies.for_each(|tally| total += tally);
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_stopped_at_its_first_crossing_and_counted_by_its_ending() {
        let chance = |p_failed, used| Chance { p_failed, used, freed: 10.0 - used };
        let chances = vec![chance(0.2, 1.0), chance(0.8, 3.0), chance(0.9, 7.0)];
        let jobs = [Ending::Failed, Ending::Stalled, Ending::Good, Ending::Other].map(|ending| {
            Exposure { owner: 0, time: 0, ending, hours: 10.0, chances: chances.clone() }
        });
        let tally = Tally::at(&jobs, 0.8);
        assert_eq!((tally.saved, tally.saved_stalled), (14.0, 7.0));
        assert_eq!((tally.lost, tally.denied, tally.other), (3.0, 10.0, 10.0));
        assert_eq!(Tally::at(&jobs, 0.95), Tally::default());
    }
}
