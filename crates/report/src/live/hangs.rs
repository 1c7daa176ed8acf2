//! What the stops of jobs that made no progress saved, going by those that were left alone.

use scull_cluster::{Unit, count, number};
use scull_engine::{Decision, Scope};
use scull_hours::{HangEnd, StoppedHang, hours_saved, sparing::Estimate};
use scull_progress::State;
use serde::Serialize;

/// The stops of one kind of hang.
#[derive(Debug, Clone, Serialize)]
pub struct HangSavings {
    pub(super) state: State,
    stops: u64,
    /// The hangs that the estimate rests on.
    left_alone: u64,
    /// Those of them that work followed.
    recovered: u64,
    /// `None` until one has been left alone for as long as a stopped one.
    pub(super) saved: Option<Estimate>,
}

impl HangSavings {
    /// `None` if no job was stopped in this state.
    pub fn of(
        stops: &[&Decision],
        state: State,
        left_alone: &[(i64, HangEnd)],
        unit: Unit,
    ) -> Option<HangSavings> {
        let is_one = |it: &&Decision| it.scope == Scope::Job && it.state() == Some(state);
        let stop = |it: &Decision| StoppedHang {
            lasted_s: it.lasted_s.unwrap_or(0),
            left_s: it.most_seconds()[0],
            hours_per_s: it.resources.hours(unit, 1),
        };
        let stops: Vec<_> = stops.iter().copied().filter(is_one).map(stop).collect();
        (!stops.is_empty()).then(|| HangSavings {
            state,
            stops: stops.len() as u64,
            left_alone: left_alone.len() as u64,
            recovered: left_alone.iter().filter(|it| it.1 == HangEnd::Recovered).count() as u64,
            saved: hours_saved(&stops, left_alone),
        })
    }

    pub(super) fn saved_by_each(&self) -> f64 {
        self.saved.map_or(0.0, |saved| saved.hours / self.stops as f64)
    }

    /// The share of such hangs that would have passed.
    pub(super) fn recovered_share(&self) -> f64 {
        self.recovered as f64 / self.left_alone.max(1) as f64
    }

    /// The figure, its range, and what it rests on.
    pub fn text(&self, unit: Unit) -> String {
        let jobs = |amount| count(amount, &format!("{} job", self.state.name()));
        let Some(Estimate { hours, low, high }) = self.saved else {
            return format!(
                "scull stopped {}. To estimate what that saved, it needs one that was left alone for longer, and has ended.",
                jobs(self.stops)
            );
        };
        let high = high.map_or("or more".to_owned(), |high| format!("to {}", number(high)));
        format!(
            "Stopping {} saved about {} {} (95% range: {} {high}).\nThat goes by how long {} ran on when left alone here; {} recovered.",
            jobs(self.stops),
            number(hours),
            unit.label(),
            number(low),
            jobs(self.left_alone),
            count(self.recovered, "")
        )
    }
}
