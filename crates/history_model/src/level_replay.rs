//! What the stops of one level came to in a replay.

use scull_hours::Tally;
use serde::Serialize;

/// What a set of stops came to, in the site's unit and in CPU-hours.
#[derive(Debug, Clone, Copy, Serialize)]
#[allow(missing_docs)]
pub struct Hours {
    pub saved_cpu_hours: f64,
    pub lost_cpu_hours: f64,
    pub denied_cpu_hours: f64,
    #[serde(flatten)]
    pub tally: Tally,
}

impl Hours {
    pub(crate) fn new(tally: Tally, in_cpu_hours: Tally) -> Hours {
        let Tally { saved, lost, denied, .. } = in_cpu_hours;
        Hours { saved_cpu_hours: saved, lost_cpu_hours: lost, denied_cpu_hours: denied, tally }
    }
}

/// What one level would have done.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct LevelReplay {
    /// `None` if it only notifies.
    pub threshold: Option<f32>,
    /// The one that training on the whole history gives it.
    pub threshold_today: Option<f32>,
    /// 90% intervals for the hours that it saved and denied.
    pub intervals: ([f64; 2], [f64; 2]),
    /// The share of good jobs that it stopped.
    pub good_jobs_stopped: f64,
    /// Its stops.
    #[serde(flatten)]
    pub hours: Hours,
    /// The share of its stops that were failures; `None` with no stops.
    pub precision: Option<f64>,
    /// The share of failed jobs that it stopped.
    pub recall: f64,
    /// Whether it kept both parts of its budget in the test period.
    pub kept_budget: bool,
}
