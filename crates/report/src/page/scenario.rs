//! One set of stops: those that were made, those of shadow mode, or a level's in a replay.

use std::collections::HashMap;

use itertools::Itertools;
use scull_cluster::{Ending, Level, Unit, count, number, percent};
use scull_hours::{StopOutcome, Tally, tuning::intervals_of};

use super::{
    cube::{Cube, Keys},
    measure::Measure,
    stop::{FIGURES, Stop},
};
use crate::live::{counted::Counted, spared::Estimates};

/// A page adds up every stop, and lists so many of a scenario's.
const MOST_LISTED: usize = 2000;

const ENFORCED: &str = "Nobody can know how a stopped job would have ended. Saved is at its highest \
    if every one would have run to its time limit and failed; lost and denied, if all were good.";
const SHADOW: &str = "A job that has ended counts by its real ending, and one \
    that still runs by its bounds. Savings are an upper bound: an owner might have sent the job again.";
const REPLAYED: &str = "Each job counts by its real ending. Savings are an upper bound: an owner \
    might have sent the job again.";

/// A set of stops.
pub struct Scenario<'a> {
    pub(super) name: String,
    pub(super) note: String,
    /// In order of time.
    pub stops: Vec<Stop<'a>>,
    source: Source<'a>,
}

enum Source<'a> {
    Replay,
    Shadow,
    /// With the spared jobs, which say how the stopped ones would have ended.
    Enforced(&'a [StopOutcome]),
}

impl<'a> Scenario<'a> {
    /// What a level would have done, with `None` for the threshold of one that only notifies.
    pub fn replayed(
        level: Level,
        threshold: Option<f32>,
        kept_budget: bool,
        mut stops: Vec<Stop<'a>>,
    ) -> Scenario<'a> {
        let budget = if kept_budget { "kept" } else { "overran" };
        let note = match threshold {
            Some(at) => format!("This level stops at {at:.2}, and {budget} its budget. {REPLAYED}"),
            None => "This level has no threshold here, so it only notifies.".to_owned(),
        };
        stops.sort_by_key(|stop| stop.at);
        Scenario { name: level.to_string(), note, stops, source: Source::Replay }
    }

    /// The stops that were made, and those of shadow mode; of these, the ones that have any.
    /// `good_jobs` ended meanwhile.
    pub fn live(entries: &'a [StopOutcome], unit: Unit, good_jobs: usize) -> Vec<Scenario<'a>> {
        let new = |name: &str, note: &str, source| Scenario {
            name: name.into(),
            note: note.into(),
            stops: Vec::new(),
            source,
        };
        let mut both = vec![
            new("enforced", ENFORCED, Source::Enforced(entries)),
            new("shadow mode", SHADOW, Source::Shadow),
        ];
        let mut counted = Counted::default();
        for entry in entries {
            let decision = &entry.decision;
            let is_shadow = decision.stopped_in_shadow();
            if is_shadow || decision.stopped() {
                let stop = counted.stop(entry).map(|count| Stop::decided(decision, count));
                both[usize::from(is_shadow)].stops.extend(stop);
            }
        }
        let budgets = both[1].budgets(unit, good_jobs);
        both[1].note += &budgets;
        both.retain(|scenario| !scenario.stops.is_empty());
        if both.is_empty() {
            both.push(new("live", "No stop is on record, made or in shadow mode.", Source::Shadow));
        }
        both
    }

    /// How each level's stops whose endings are known stand against its budget.
    fn budgets(&self, unit: Unit, good_jobs: usize) -> String {
        let words = |level: Level| {
            let ended = self.stops.iter().filter(|it| it.level == level && it.ending.is_some());
            let tally = |stop: &Stop<'_>| {
                let [saved, _, denied] = stop.least.map(|hours| hours[unit as usize]);
                let good_jobs = u64::from(stop.ending == Some(Ending::Good));
                Tally { saved, denied, good_jobs, ..Tally::default() }
            };
            let (tally, budget) =
                (ended.map(tally).reduce(|a, b| [a, b].into_iter().sum())?, level.budget());
            Some(format!(
                " Level {level} has so far {} its budget of {} hours denied for each one saved, and {} \
                 of good jobs stopped: {} for {}, and {} of {}.",
                if tally.keeps(budget, good_jobs) { "kept" } else { "overrun" },
                budget.denied_per_saved,
                percent(budget.good_jobs_stopped),
                number(tally.denied),
                number(tally.saved),
                count(tally.good_jobs, ""),
                count(good_jobs as u64, "")
            ))
        };
        Level::STOPPING.into_iter().filter_map(words).collect()
    }

    pub(crate) fn source_name(&self) -> &'static str {
        match self.source {
            Source::Replay => "replay",
            Source::Shadow => "shadow",
            Source::Enforced(_) => "enforced",
        }
    }

    pub(super) fn cube(&self, keys: &mut Keys) -> Cube<FIGURES> {
        let mut cube = Cube::default();
        for stop in &self.stops {
            let cell = cube.cell(keys.of(stop.at, stop.owner));
            cell.iter_mut().zip(stop.figures()).for_each(|(sum, figure)| *sum += figure);
        }
        cube
    }

    pub(super) fn largest(&self, unit: Unit) -> Vec<&Stop<'a>> {
        let stake = |stop: &Stop<'_>| stop.most[0][unit as usize].max(stop.most[2][unit as usize]);
        self.stops
            .iter()
            .sorted_by(|a, b| stake(b).total_cmp(&stake(a)))
            .take(MOST_LISTED)
            .collect()
    }

    pub(super) fn is_weighted(&self) -> bool {
        self.stops.iter().any(|stop| stop.weight > 1)
    }

    /// For a replay, the 90% intervals of saved and denied.
    pub(super) fn intervals(&self, measure: &Measure) -> Option<([f64; 2], [f64; 2])> {
        let mut by_user = HashMap::<_, Tally>::new();
        for stop in self.stops.iter().take_while(|_| matches!(self.source, Source::Replay)) {
            let [saved, _, denied] = stop.least.map(|hours| measure.of(&hours));
            *by_user.entry(stop.owner.user).or_default() +=
                Tally { saved, denied, ..Tally::default() };
        }
        (!by_user.is_empty()).then(|| intervals_of(by_user.into_values().collect()))
    }

    pub(super) fn estimates(&self, measure: &Measure) -> Option<Estimates> {
        let Source::Enforced(entries) = self.source else { return None };
        Estimates::of(entries.iter(), measure)
    }
}
