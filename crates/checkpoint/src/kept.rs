//! The hours that checkpoints kept from node failures, and the hours that they took.

use scull_cluster::{Outcome, Timestamp, Unit};
use serde::Serialize;

use crate::{Intervention, Kind, Written};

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
    /// Signals after which the job said that it had written a checkpoint.
    pub written: u64,
    /// Runs that had such a checkpoint when their node failed.
    pub rescued: u64,
    /// Their work up to that checkpoint.
    pub kept_hours: f64,
    /// The part of it since the last planned checkpoint.
    pub kept_by_prediction_hours: f64,
    /// What signals may have kept for jobs that never say whether they wrote one. An upper bound.
    pub unconfirmed_hours: f64,
    /// Every signal's cost, as measured or else as stated.
    pub spent_hours: f64,
}

impl Kept {
    /// Adds the acts on one run and its checkpoints, oldest first.
    pub fn add(&mut self, acts: &[Intervention], written: &[Written], fate: Fate, unit: Unit) {
        self.shadow += acts.iter().filter(|act| act.outcome == Outcome::Shadow).count() as u64;
        let is_in_time = |whole_at| matches!(fate, Fate::Struck(at) if whole_at <= at);
        // What the job saved unasked is not scull's doing.
        let own =
            written.iter().rfind(|it| it.asked_at.is_none() && is_in_time(it.at)).map(|it| it.at);
        let (mut saved_s, mut saved_by_plan_s, mut paused_s, mut holder) = (0, 0, 0, None);
        for act in acts.iter().filter(|act| act.outcome == Outcome::Done) {
            let Some(job) = &act.job else { continue };
            if act.kind == Kind::Requeue {
                self.requeued += 1;
                self.requeued_needlessly += u64::from(fate == Fate::Unharmed);
                continue;
            }
            let (is_planned, answer) =
                (act.kind == Kind::Planned, written.iter().find(|it| it.answers(act)));
            *(if is_planned { &mut self.planned } else { &mut self.proactive }) += 1;
            self.written += u64::from(answer.is_some());
            let cost_s = answer.map_or(job.cost_s, Written::took_s);
            self.spent_hours += job.resources.hours(unit, cost_s);
            let from = own.unwrap_or(job.run.start);
            if act.at < from {
                continue;
            }
            if answer
                .map(|it| it.at)
                .or(written.is_empty().then_some(act.at + cost_s))
                .is_some_and(is_in_time)
            {
                (saved_s, holder) = ((act.at - from - paused_s).max(0), Some(job));
                saved_by_plan_s = if is_planned { saved_s } else { saved_by_plan_s };
            }
            paused_s += cost_s;
        }
        let Some(job) = holder else { return };
        if written.is_empty() {
            return self.unconfirmed_hours += job.resources.hours(unit, saved_s);
        }
        self.rescued += 1;
        self.kept_hours += job.resources.hours(unit, saved_s);
        self.kept_by_prediction_hours += job.resources.hours(unit, saved_s - saved_by_plan_s);
    }
}

#[cfg(test)]
mod tests {
    use scull_cluster::{Resources, Run};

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
        let hours = |fate, written: &[(Timestamp, Option<Timestamp>)]| {
            let said = |&(at, asked_at)| Written {
                at,
                job: job.run.clone(),
                user: "ann".into(),
                asked_at,
            };
            let mut kept = Kept::default();
            kept.add(&acts, &written.iter().map(said).collect::<Vec<_>>(), fate, Unit::Cpu);
            [
                kept.kept_hours,
                kept.kept_by_prediction_hours,
                kept.unconfirmed_hours,
                kept.spent_hours,
            ]
        };
        let both = [(1099, Some(1000)), (1699, Some(1600))];
        assert_eq!(hours(Fate::Struck(1700), &both), [15.0, 5.0, 0.0, 2.0]);
        assert_eq!(hours(Fate::Struck(1698), &both), [10.0, 0.0, 0.0, 2.0]);
        assert_eq!(hours(Fate::Struck(1700), &both[..1]), [10.0, 0.0, 0.0, 2.0]);
        assert_eq!(hours(Fate::Struck(1700), &[(1400, None), both[1]]), [2.0, 2.0, 0.0, 2.0]);
        assert_eq!(hours(Fate::Struck(1700), &[]), [0.0, 0.0, 15.0, 2.0]);
        assert_eq!(hours(Fate::Unharmed, &both), [0.0, 0.0, 0.0, 2.0]);
    }
}
