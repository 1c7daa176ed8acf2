//! What holds came to. A hold destroys nothing, so its good jobs count as delayed, never as denied.

use scull_cluster::{Accounting, Job, Outcome, Unit, count, number};
use scull_engine::hold::Hold;
use serde::Serialize;

/// Those that were made, and those of shadow mode.
#[derive(Default, Serialize)]
pub struct Holds {
    enforced: Figures,
    shadow: Figures,
    /// How often an owner was only told.
    told: u64,
}

#[derive(Default, Serialize)]
struct Figures {
    holds: u64,
    jobs: u64,
    /// The runs of those that have since been good.
    delayed_hours: f64,
    /// The runs of those that have since failed: as trials or once released, or in shadow mode.
    failed_hours: f64,
}

impl Holds {
    /// Adds one, with those of its jobs that have ended.
    pub fn add(&mut self, hold: &Hold, ended: &[Job], accounting: Accounting) {
        let figures = match hold.outcome {
            _ if hold.came_too_late() => return,
            Outcome::InForce => &mut self.enforced,
            Outcome::Shadow => &mut self.shadow,
            _ => return self.told += 1,
        };
        let hours = |is_counted: &dyn Fn(&Job) -> bool| {
            ended
                .iter()
                .filter(|it| is_counted(it))
                .fold(0.0, |sum, it| sum + it.hours(accounting.unit))
        };
        figures.holds += 1;
        figures.jobs += hold.jobs;
        figures.delayed_hours += hours(&|it| it.ending(accounting) == scull_cluster::Ending::Good);
        figures.failed_hours += hours(&Job::failed);
    }

    /// A paragraph for each kind that there is, with a blank line before it.
    pub fn text(&self, unit: Unit) -> String {
        let words = |it: &Figures| {
            (
                count(it.holds, "hold"),
                count(it.jobs, "queued job"),
                number(it.delayed_hours),
                number(it.failed_hours),
            )
        };
        let (unit, mut text) = (unit.label(), String::new());
        if self.enforced.holds > 0 {
            let (holds, jobs, delayed, failed) = words(&self.enforced);
            text += &format!(
                "\n\nAfter repeated failures, {holds} covered {jobs}. They delayed {delayed} good {unit}, and {failed} ran later and failed.\nNobody can know what those that never ran would have burned."
            );
        }
        if self.shadow.holds > 0 {
            let (holds, jobs, delayed, failed) = words(&self.shadow);
            text += &format!(
                "\n\nIn shadow mode, {holds} would have covered {jobs}, saved up to {failed} {unit} and delayed {delayed} good {unit}."
            );
        }
        if self.told > 0 {
            text += &format!(
                "\n\nOwners were only told of repeated failures {}.",
                count(self.told, "time")
            );
        }
        text
    }
}
