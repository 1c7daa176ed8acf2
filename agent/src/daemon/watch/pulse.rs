//! The brake that holds every stop while many jobs look sick at once.

use std::sync::atomic::Ordering;

use log::info;
use scull_policy::text::count;

use crate::daemon::{Agent, judge::Scored, terms::Skipped};

/// Jobs come back from an outage one by one, and the last are no sicker than the first.
const CALM_TICKS: u32 = 10;

#[derive(Default)]
pub struct Pulse {
    ticks_until_calm: u32,
}

impl Pulse {
    /// Whether many jobs look sick, or did a short while ago.
    pub fn many_are_sick(&self) -> bool {
        self.ticks_until_calm > 0
    }

    pub fn take(&mut self, agent: &Agent, scores: &[Result<Scored, Skipped>]) {
        let scored = || scores.iter().flatten();
        let sick: Vec<_> = scored()
            .filter_map(|(_, finding)| Some(finding.as_ref()?.decision.user.as_str()))
            .collect();
        let were_sick = self.many_are_sick();
        self.ticks_until_calm = match agent.config().brakes.are_many_sick(&sick, scored().count()) {
            true => CALM_TICKS,
            false => self.ticks_until_calm.saturating_sub(1),
        };
        let are_sick = self.many_are_sick();
        agent.many_are_sick.store(are_sick, Ordering::Relaxed);
        if are_sick && !were_sick {
            let headline = format!(
                "{} of {} look sick at once",
                sick.len(),
                count(scored().count() as u64, "running step")
            );
            agent.notifier().alert(
                &headline,
                "Suspect the file system or the sensors. Nothing is stopped until it passes.",
            );
        } else if were_sick && !are_sick {
            info!("few jobs look sick now, so stops resume");
        }
    }
}
