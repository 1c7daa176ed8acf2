//! A job's own word that it has written a checkpoint.

use std::time::Duration;

use scull_cluster::{Record, Run, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Intervention, Kind};

/// A checkpoint that ends later than both of these after a signal is one of the job's own.
const MOST_TIMES_ITS_COST: i64 = 10;
const ALWAYS_WAITED_S: i64 = 600;
const LATEST_MEASURED: usize = 3;

/// One checkpoint that exists.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Written {
    /// When it was whole.
    pub at: Timestamp,
    /// Whose it is.
    pub job: Run,
    /// That job's owner.
    pub user: String,
    /// When scull asked for it, if it did.
    pub asked_at: Option<Timestamp>,
}

impl Record for Written {
    const KIND: &str = "written";
}

impl Written {
    /// One that answers the run's latest signal, unless the one `before` it did.
    pub fn new(
        at: Timestamp,
        job: Run,
        user: String,
        acts: &[Intervention],
        before: Option<&Written>,
    ) -> Written {
        let is_signal = |it: &&Intervention| {
            matches!(it.kind, Kind::Planned | Kind::Proactive) && it.outcome.is_live()
        };
        let signal = acts.iter().filter(is_signal).rfind(|it| it.at <= at).filter(|signal| {
            let cost_s = signal.job.as_ref().map_or(0, |job| job.cost_s);
            at - signal.at <= (MOST_TIMES_ITS_COST * cost_s).max(ALWAYS_WAITED_S)
                && before.is_none_or(|it| it.at <= signal.at && !it.answers(signal))
        });
        Written { at, job, user, asked_at: signal.map(|it| it.at) }
    }

    /// Whether it is the one that this signal asked for.
    pub fn answers(&self, signal: &Intervention) -> bool {
        self.asked_at == Some(signal.at)
    }

    /// From the signal, rounded up.
    pub fn took_s(&self) -> i64 {
        self.asked_at.map_or(0, |asked_at| self.at - asked_at + 1)
    }
}

/// The longest of the last few that scull asked for, since too low a cost cuts one short.
pub fn measured_cost(oldest_first: &[Written]) -> Option<Duration> {
    let asked = oldest_first.iter().rev().filter(|it| it.asked_at.is_some()).take(LATEST_MEASURED);
    asked.map(|it| Duration::from_secs(it.took_s() as u64)).max()
}

#[cfg(test)]
mod tests {
    use scull_cluster::Outcome;

    use super::*;

    #[test]
    fn only_the_first_checkpoint_soon_after_a_signal_measures_the_cost() {
        let signal = |at| Intervention {
            outcome: Outcome::Done,
            ..Intervention::new(at, Kind::Planned, None, String::new())
        };
        let (signals, mut all) = ([1000, 2000, 3000, 4000, 5000].map(signal), Vec::new());
        let costs = [500, 1099, 1500, 2009, 3700, 4019, 5009].map(|at| {
            let job = Run { id: "7".into(), start: 0 };
            all.push(Written::new(at, job, "ann".into(), &signals, all.last()));
            measured_cost(&all).map_or(0, |cost| cost.as_secs())
        });
        assert_eq!(costs, [0, 100, 100, 100, 100, 100, 20]);
    }
}
