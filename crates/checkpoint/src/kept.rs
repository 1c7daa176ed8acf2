//! The hours that checkpoints kept from node failures, and the hours that they took.

use scull_policy::{Outcome, Timestamp, Unit};
use serde::Serialize;

use crate::{Intervention, Kind};

/// How a run that had signals ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    /// A node failed under it, or under where it had been until scull moved it. The time is the
    /// first sign of that, or the run's end if that came sooner.
    Struck(Timestamp),
    /// It still runs, or ended some other way.
    Unharmed,
}

/// Totals over runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Kept {
    /// Signals at planned times.
    pub planned: u64,
    /// Signals on predictions.
    pub proactive: u64,
    /// Jobs requeued on predictions.
    pub requeued: u64,
    /// Those of them whose node then didn't fail.
    pub requeued_needlessly: u64,
    /// Acts that shadow mode only noted.
    pub shadow: u64,
    /// Runs that had a whole checkpoint when their node failed.
    pub rescued: u64,
    /// Their work up to that checkpoint.
    pub kept_hours: f64,
    /// The part of it since the last planned checkpoint.
    pub kept_by_prediction_hours: f64,
    /// Every signal's stated cost.
    pub spent_hours: f64,
}

impl Kept {
    /// Adds the acts on one run, oldest first.
    pub fn add(&mut self, acts: &[Intervention], fate: Fate, unit: Unit) {
        self.shadow += acts.iter().filter(|act| act.outcome == Outcome::Shadow).count() as u64;
        let (mut saved_s, mut saved_by_plan_s, mut paused_s, mut holder) = (0, 0, 0, None);
        for act in acts.iter().filter(|act| act.outcome == Outcome::Done) {
            let Some(job) = &act.job else { continue };
            if act.kind == Kind::Requeue {
                self.requeued += 1;
                self.requeued_needlessly += u64::from(fate == Fate::Unharmed);
                continue;
            }
            let is_planned = act.kind == Kind::Planned;
            *(if is_planned { &mut self.planned } else { &mut self.proactive }) += 1;
            self.spent_hours += job.resources.hours(unit, job.cost_s);
            if matches!(fate, Fate::Struck(at) if act.at + job.cost_s <= at) {
                (saved_s, holder) = (act.at - job.run.start - paused_s, Some(job));
                saved_by_plan_s = if is_planned { saved_s } else { saved_by_plan_s };
            }
            paused_s += job.cost_s;
        }
        if let Some(job) = holder {
            self.rescued += 1;
            self.kept_hours += job.resources.hours(unit, saved_s);
            self.kept_by_prediction_hours += job.resources.hours(unit, saved_s - saved_by_plan_s);
        }
    }
}

#[cfg(test)]
mod tests {
    use scull_policy::{Resources, Run};

    use super::*;
    use crate::CheckpointedJob;

    #[test]
    fn only_a_checkpoint_that_was_whole_before_a_failure_keeps_anything() {
        let job = CheckpointedJob {
            run: Run { id: "7".into(), start: 0 },
            user: "ann".into(),
            resources: Resources { cpus: 36, ..Resources::default() },
            signal: "USR1".into(),
            cost_s: 100,
        };
        let acts =
            [(1000, Kind::Planned), (1600, Kind::Proactive)].map(|(at, kind)| Intervention {
                outcome: Outcome::Done,
                ..Intervention::new(at, kind, Some(job.clone()), String::new())
            });
        let hours = |fate| {
            let mut kept = Kept::default();
            kept.add(&acts, fate, Unit::Cpu);
            [kept.kept_hours, kept.kept_by_prediction_hours, kept.spent_hours]
        };
        assert_eq!(hours(Fate::Struck(1700)), [15.0, 5.0, 2.0]);
        assert_eq!(hours(Fate::Struck(1699)), [10.0, 0.0, 2.0]);
        assert_eq!(hours(Fate::Unharmed), [0.0, 0.0, 2.0]);
    }
}
