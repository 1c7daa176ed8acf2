//! The share of running hours for which there was evidence.

use scull_cluster::percent;
use serde::Serialize;

/// Running hours, and what they could be judged by.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Judged {
    /// From 0 to 1.
    pub share: f64,
    pub(super) running_hours: f64,
    by_nodes_hours: f64,
    by_job_hours: f64,
}

impl Judged {
    /// From the hours judged by whole nodes, by the job's own series, and not at all. `None` if
    /// nothing ran.
    pub fn new([by_nodes_hours, by_job_hours, unjudged]: [f64; 3]) -> Option<Judged> {
        let judged = by_nodes_hours + by_job_hours;
        let running_hours = judged + unjudged;
        let share = judged / running_hours;
        let judged = Judged { share, running_hours, by_nodes_hours, by_job_hours };
        (running_hours > 0.0).then_some(judged)
    }

    /// The shares in words.
    pub fn phrase(&self) -> String {
        format!(
            "scull can judge {}: {} by the power of whole nodes, {} by what each job itself does",
            percent(self.share),
            percent(self.by_nodes_hours / self.running_hours),
            percent(self.by_job_hours / self.running_hours)
        )
    }
}
