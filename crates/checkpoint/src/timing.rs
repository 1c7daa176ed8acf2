//! When a running job's next checkpoint is due, and whether a prediction is worth one now.

use scull_cluster::{Timestamp, span};
use serde::Deserialize;

use crate::{Intervention, Kind, Method, Plan};

const HOUR_S: i64 = 3600;
const MOST_PROACTIVE_AN_HOUR: usize = 3;

/// How predictions bear on the planned times, after Gainaru and others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// They don't.
    Fixed,
    /// A checkpoint on a prediction starts the interval again.
    #[default]
    Reset,
    /// The interval is planned for the failures that go unpredicted.
    Recall,
}

/// The signals that one run has had.
#[derive(Debug, Clone, Default)]
pub struct Past {
    start: Timestamp,
    last_planned: Option<Timestamp>,
    proactive: Vec<Timestamp>,
    /// When the job last said that a checkpoint was whole.
    written: Option<Timestamp>,
}

impl Past {
    /// From the run's start, and the acts that count, oldest first.
    pub fn of<'a>(start: Timestamp, acts: impl Iterator<Item = &'a Intervention>) -> Past {
        let mut past = Past { start, ..Past::default() };
        for act in acts {
            match act.kind {
                Kind::Planned => past.last_planned = Some(act.at),
                Kind::Proactive => past.proactive.push(act.at),
                Kind::Requeue | Kind::Drain => {}
            }
        }
        past
    }

    /// The same, for a job that says when it has written one, asked or not.
    pub fn with_written(self, written: Option<Timestamp>) -> Past {
        Past { written, ..self }
    }

    fn last(&self) -> Option<Timestamp> {
        self.last_planned.max(self.proactive.last().copied())
    }

    /// When the next planned signal is due, and the interval that it ends.
    pub fn next(&self, plan: &Plan, method: Method, mode: Mode, least_s: i64) -> (Timestamp, i64) {
        let whole_at =
            |signal: Option<i64>| signal.map_or(self.start, |at| at + plan.costs.cost_s as i64);
        let begins = whole_at(if mode == Mode::Reset { self.last() } else { self.last_planned });
        let begins =
            self.written.filter(|_| mode == Mode::Reset).map_or(begins, |at| at.max(begins));
        let interval_s =
            (plan.interval_s(method, (begins - self.start) as f64) as i64).max(least_s);
        ((begins + interval_s).max(whole_at(self.last())), interval_s)
    }

    /// The work that a failure would now lose. Negative while a checkpoint is being written.
    pub fn unsaved_s(&self, now: Timestamp, cost_s: i64) -> i64 {
        let assumed = self.last().map_or(self.start, |at| at + cost_s);
        match self.written {
            Some(at) if Some(at) >= self.last() || now > assumed + cost_s => now - at,
            _ => now - assumed,
        }
    }

    /// Why a prediction with this chance and time left is worth no checkpoint, if it isn't. A true
    /// one saves the unsaved work, and a false one wastes a checkpoint.
    pub fn objection(
        &self,
        now: Timestamp,
        cost_s: i64,
        chance: f64,
        lead_s: i64,
    ) -> Option<String> {
        let (unsaved_s, cost) = (self.unsaved_s(now, cost_s), span(cost_s as f64));
        let lately = self.proactive.iter().filter(|&&at| at > now - HOUR_S).count();
        if lead_s < cost_s {
            Some(format!("a checkpoint of {cost} would not be whole in time"))
        } else if unsaved_s < 0 {
            Some("it is writing one already".to_owned())
        } else if chance * unsaved_s as f64 <= (1.0 - chance) * cost_s as f64 {
            Some(format!("so little doesn't pay for a checkpoint of {cost}"))
        } else {
            (lately >= MOST_PROACTIVE_AN_HOUR)
                .then(|| format!("it has had {lately} such signals within the hour"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Costs, HALF, Law};

    fn past(signals: &[(Timestamp, Kind)]) -> Past {
        let act = |&(at, kind): &(_, _)| Intervention::new(at, kind, None, String::new());
        Past::of(1000, signals.iter().map(act).collect::<Vec<_>>().iter())
    }

    #[test]
    fn each_mode_plans_its_own_way_after_a_prediction() {
        let (law, costs) =
            (Law { mtbf_s: 4950.0, shape: 1.0 }, Costs { cost_s: 100.0, restart_s: 0.0 });
        let due = |past: &Past, law, mode| {
            past.next(&Plan::new(law, costs, HALF), Method::Lazy, mode, 0).0
        };
        assert_eq!(due(&past(&[]), law, Mode::Reset), 2000);
        let predicted = past(&[(2000, Kind::Planned), (2500, Kind::Proactive)]);
        assert_eq!([Mode::Fixed, Mode::Reset].map(|mode| due(&predicted, law, mode)), [3100, 3600]);
        // The square root of 100² + 2 × 100 × 19,800.
        assert_eq!(due(&predicted, law.less_predicted(0.75), Mode::Recall), 2100 + 1992);
        assert_eq!(due(&past(&[(1950, Kind::Proactive)]), law, Mode::Fixed), 2050);
    }

    #[test]
    fn a_prediction_needs_the_time_to_finish_and_enough_at_stake() {
        let pays = |past: &Past, now, lead_s| past.objection(now, 60, 0.75, lead_s).is_none();
        let (fresh, saved) = (past(&[]), past(&[(5000, Kind::Planned)]));
        assert_eq!([pays(&fresh, 9000, 59), pays(&fresh, 9000, 60)], [false, true]);
        assert_eq!([5030, 5080, 5081].map(|now| pays(&saved, now, 99)), [false, false, true]);
        let pestered = past(&[2000, 3000, 4000].map(|at| (at, Kind::Proactive)));
        assert_eq!([5599, 5600].map(|now| pays(&pestered, now, 99)), [false, true]);
    }
}
