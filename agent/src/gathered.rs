//! How much of a site's own power has been gathered, and how much more training needs.

use scull_cluster::{Ending, count, span};
use scull_hours::tuning::FEWEST_FAILURES;
use scull_series::{Periods, SeriesKind, WatchedJob};
use serde::Serialize;

/// A period with fewer good jobs or fewer failures than this can teach nothing.
const FEWEST_JOBS: usize = 3;
/// The periods that validate and tune are each one part in so many of the jobs.
const PARTS: usize = 10;
/// A shorter time says too little of how fast jobs come.
const SHORTEST_RATE_S: i64 = 86_400;
const OUTLAST: &str = "Above all it takes time, and so maybe more jobs than that. A job does not \
    count if it was still running when the next period began, and many were. That passes once the \
    history is about thirty times as long as a usual job.";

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
    /// The failed jobs in the period that tunes the thresholds.
    failed_in_tuning: usize,
    /// Whether many jobs count for nothing, since they outlast the period in which they started.
    is_short_beside_its_jobs: bool,
}

/// CPU use falls in other ways than power does, so one model learns one kind. Gives that kind.
pub fn keep_one_kind(jobs: &mut Vec<WatchedJob>, asked: Option<SeriesKind>) -> SeriesKind {
    let kinds: Vec<_> = jobs.iter().flat_map(|job| &job.steps).map(|it| it.series.kind()).collect();
    let commonest = SeriesKind::ALL
        .into_iter()
        .max_by_key(|kind| kinds.iter().filter(|&it| it == kind).count());
    let kind = asked.or(commonest).unwrap_or_default();
    let fits = |own| kind == SeriesKind::Unknown || [kind, SeriesKind::Unknown].contains(&own);
    jobs.retain_mut(|job| {
        job.steps.retain(|step| fits(step.series.kind()));
        !job.steps.is_empty()
    });
    let left_out = kinds.iter().filter(|&&own| !fits(own)).count();
    if left_out > 0 {
        note!(
            "Learning from {}, and leaving out {left_out} steps of other kinds; see `train dynamic --series`",
            kind.name()
        );
    }
    kind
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
            failed_in_tuning: counts[2][0],
            is_short_beside_its_jobs: [&periods.validate, &periods.tune]
                .iter()
                .any(|period| 3 * period.len() < 2 * (jobs.len() / PARTS)),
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
        lines.extend(self.lack_for_tuning());
        let lacks_any = !self.is_enough_to_train || self.lack_for_tuning().is_some();
        lines.extend((lacks_any && self.is_short_beside_its_jobs).then(|| OUTLAST.to_owned()));
        lines.join("\n")
    }

    /// Why no level can get a threshold yet, if none can.
    pub fn lack_for_tuning(&self) -> Option<String> {
        let lacking = (FEWEST_FAILURES as usize).saturating_sub(self.failed_in_tuning);
        let in_all = (PARTS * FEWEST_FAILURES as usize).saturating_sub(self.failed);
        let more = if in_all > 0 { in_all } else { PARTS * lacking };
        (lacking > 0).then(|| {
            format!(
                "A model can only warn until the tenth of the jobs that tunes it holds {FEWEST_FAILURES} failures that it can see. That tenth has {} in all, so it takes about {} at the least.{}",
                count(self.failed_in_tuning as u64, "failure"),
                count(more as u64, "more failed job"),
                self.time_for([(more, self.failed)])
            )
        })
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
