//! Whether a newer model should take over, and whether the one in force has drifted.

use scull_cluster::{Ending, Level, number, percent};
use serde::{Deserialize, Serialize};

use crate::{Tally, metrics::auc};

/// With fewer failures, or fewer good jobs, a comparison is luck.
const FEWEST_OF_EACH: u64 = 20;
const NOTABLE_AUC: f64 = 0.005;
const DRIFTED_AUC: f64 = 0.05;

/// How a model did on jobs that began after it was trained.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Showing {
    failed_jobs: u64,
    good_jobs: u64,
    /// Of each job's highest score.
    pub auc: Option<f64>,
    /// Saved less denied, added over the levels.
    net_hours: f64,
    /// A level that denied over twice its budget.
    over_budget: Option<Level>,
}

impl Showing {
    /// From each job's ending and highest score, and what each level's stops come to.
    pub fn of(scored: &[(Ending, f32)], stops_of: impl Fn(Level) -> Tally) -> Showing {
        let count = |is: fn(Ending) -> bool| scored.iter().filter(|job| is(job.0)).count() as u64;
        let highest = |&(ending, score): &(Ending, f32)| (score, ending.is_failure());
        let tallies = Level::STOPPING.map(|level| (level, stops_of(level)));
        let is_over = |(level, tally): &&(Level, Tally)| {
            tally.denied > 2.0 * level.budget().denied_per_saved * tally.saved
        };
        Showing {
            failed_jobs: count(Ending::is_failure),
            good_jobs: count(|ending| ending == Ending::Good),
            auc: auc(&scored.iter().map(highest).collect::<Vec<_>>()),
            net_hours: tallies.iter().map(|(_, tally)| tally.saved - tally.denied).sum(),
            over_budget: tallies.iter().find(is_over).map(|(level, _)| *level),
        }
    }

    /// Whether there were enough jobs to go by.
    pub fn is_telling(&self) -> bool {
        self.failed_jobs.min(self.good_jobs) >= FEWEST_OF_EACH
    }

    /// Whether no level denied over twice its budget.
    pub fn keeps_budgets(&self) -> bool {
        self.over_budget.is_none()
    }

    /// Whether it beats another model's showing on the same jobs. Hours come first; where those
    /// are level, as when neither model stops anything, the better warnings win.
    pub fn beats(&self, other: &Showing) -> bool {
        let ranks_better = self.auc.unwrap_or(0.5) > other.auc.unwrap_or(0.5) + NOTABLE_AUC;
        let margin = 0.02 * other.net_hours.abs();
        self.keeps_budgets()
            && (self.net_hours > other.net_hours + margin
                || (self.net_hours >= other.net_hours && ranks_better))
    }

    /// What has gone wrong since the model was validated with this AUC.
    pub fn drift(&self, validated_auc: Option<f64>) -> Option<String> {
        let fall = self.auc.zip(validated_auc).filter(|(now, then)| then - now > DRIFTED_AUC);
        let fallen =
            fall.map(|(now, then)| format!("its AUC has fallen from {then:.2} to {now:.2}"));
        let over = self.over_budget.map(|level| format!("{level} denies over twice its budget"));
        let signs: Vec<_> = fallen.into_iter().chain(over).collect();
        (self.is_telling() && !signs.is_empty()).then(|| signs.join(", and "))
    }
}

impl std::fmt::Display for Showing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let jobs = self.failed_jobs + self.good_jobs;
        write!(
            f,
            "AUC {}, {} hours net on {} jobs ({} failed)",
            self.auc.map_or("unknown".to_owned(), |auc| format!("{auc:.3}")),
            number(self.net_hours),
            number(jobs as f64),
            percent(self.failed_jobs as f64 / jobs.max(1) as f64)
        )?;
        self.over_budget.map_or(Ok(()), |level| write!(f, ", {level} over its budget"))
    }
}
