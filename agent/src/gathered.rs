//! How much of a site's own power has been gathered, and how much more training needs.

use scull_cluster::{Ending, count, span};
use scull_hours::tuning::FEWEST_FAILURES;
use scull_series::{Periods, WatchedJob};
use serde::Serialize;

/// A period with fewer good jobs or fewer failures than this can teach nothing.
const FEWEST_JOBS: usize = 3;
/// The periods that validate and tune are each one part in so many of the jobs.
const PARTS: usize = 10;
/// A shorter time says too little of how fast jobs come.
const SHORTEST_RATE_S: i64 = 86_400;

#[derive(Serialize)]
pub struct Gathered {
    jobs: usize,
    /// Those that failed or stalled.
    failed: usize,
    good: usize,
    /// From the first start to the last end.
    period_s: i64,
    pub is_enough_to_train: bool,
    /// About how many more jobs of each kind training needs.
    more_failed: usize,
    more_good: usize,
    /// At least how many more failed jobs are needed before a level can get a threshold.
    more_failed_for_thresholds: usize,
}

/// How many failed, and how many were good.
fn endings<'a>(jobs: impl IntoIterator<Item = &'a WatchedJob>) -> [usize; 2] {
    jobs.into_iter().fold([0, 0], |[failed, good], job| {
        let ending = job.ending;
        [failed + usize::from(ending.is_failure()), good + usize::from(ending == Ending::Good)]
    })
}

/// Whether a period has enough of both.
pub fn can_teach(period: &[&WatchedJob]) -> bool {
    endings(period.iter().copied()).iter().all(|&jobs| jobs >= FEWEST_JOBS)
}

impl Gathered {
    pub fn of(jobs: &[WatchedJob]) -> Gathered {
        let (periods, [failed, good]) = (Periods::of(jobs), endings(jobs));
        let used = [&periods.fit, &periods.validate, &periods.tune];
        let counts = used.map(|period| endings(period.iter().copied()));
        let more = |kind: usize, has: usize| {
            let lacking = counts.iter().map(|it| FEWEST_JOBS.saturating_sub(it[kind])).max();
            match lacking.unwrap_or(0) {
                0 => 0,
                _ if has < PARTS * FEWEST_JOBS => PARTS * FEWEST_JOBS - has,
                lacking => PARTS * lacking,
            }
        };
        let first = jobs.iter().map(WatchedJob::start).min();
        let last = jobs.iter().map(|watched| watched.job.end).max();
        Gathered {
            jobs: jobs.len(),
            failed,
            good,
            period_s: last.zip(first).map_or(0, |(last, first)| last - first),
            is_enough_to_train: used.iter().all(|period| can_teach(period)),
            more_failed: more(0, failed),
            more_good: more(1, good),
            more_failed_for_thresholds: (PARTS * FEWEST_FAILURES as usize).saturating_sub(failed),
        }
    }

    /// A sentence on each line.
    pub fn text(&self) -> String {
        let mut lines = vec![match self.jobs {
            0 => "So far, no finished job has its readings kept.".to_owned(),
            jobs => format!(
                "So far, the readings of {} are kept, from {}: {} failed or stalled, and {} did good work.",
                count(jobs as u64, "finished job"),
                span(self.period_s as f64),
                count(self.failed as u64, ""),
                count(self.good as u64, "")
            ),
        }];
        let kinds =
            [(self.more_failed, self.failed, "failed"), (self.more_good, self.good, "good")];
        let lacking = kinds.into_iter().filter(|&(more, ..)| more > 0);
        let words = |(more, _, kind)| count(more as u64, &format!("more {kind} job"));
        lines.push(match self.is_enough_to_train {
            true => "That is enough for `scull train dynamic`.".to_owned(),
            false => format!(
                "Training needs about {}, so that each of its three periods has {FEWEST_JOBS} of each kind.{}",
                lacking.clone().map(words).collect::<Vec<_>>().join(" and "),
                self.time_for(lacking.map(|(more, has, _)| (more, has)))
            ),
        });
        let more = self.more_failed_for_thresholds;
        lines.extend((more > 0).then(|| {
            format!(
                "A model can only warn until there are at least {}, since a threshold is tuned on {FEWEST_FAILURES} failures in a tenth of the jobs.{}",
                count(more as u64, "more failed job"),
                self.time_for([(more, self.failed)])
            )
        }));
        lines.join("\n")
    }

    /// How long it takes to get so many more of some kinds of job, of which there are so many.
    /// Empty if there is no rate to go by.
    fn time_for(&self, kinds: impl IntoIterator<Item = (usize, usize)>) -> String {
        let ratios = kinds.into_iter().map(|(more, has)| more as f64 / has as f64);
        match self.period_s as f64 * ratios.fold(0.0, f64::max) {
            seconds if seconds.is_finite() && self.period_s >= SHORTEST_RATE_S => {
                format!(" At the rate so far, that takes about {}.", span(seconds))
            }
            _ => String::new(),
        }
    }
}
