//! What `scull replay static` prints.

use std::collections::BTreeMap;

use itertools::Itertools;
use scull_cluster::{Level, count, number, percent};
use scull_history_model::{LevelReplay, Recommendation, Replay, StateTable, WalkForward};
use scull_hours::Tally;
use serde::Serialize;

use crate::{
    hold_replay::HoldReplay,
    layout::{Columns, SIMULATED, date, score},
};

/// A replay, with the extras that were asked for.
#[derive(Serialize)]
pub struct StaticReplay {
    /// Whether the history is simulated.
    pub simulated: bool,
    /// `None` if only end-of-job features were named.
    #[serde(flatten)]
    pub replay: Option<Replay>,
    /// What holding repeated failures would have done in the same period.
    pub hold: Option<HoldReplay>,
    /// The paper's tables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_tables: Option<Vec<StateTable>>,
    /// The closed loop, for each level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walk_forward: Option<BTreeMap<Level, WalkForward>>,
}

impl StaticReplay {
    /// For a terminal.
    pub fn text(&self) -> String {
        let mut parts = Vec::new();
        if let Some(replay) = &self.replay {
            parts.extend([self.opening(replay), levels(replay)]);
            parts.extend(self.hold.as_ref().map(HoldReplay::text));
            if let Some(calibration_error) = replay.calibration_error {
                parts.extend([models(replay, calibration_error), curve(replay)]);
            }
        }
        parts.extend(self.walk_forward.as_ref().map(walk_forward));
        parts.extend(self.state_tables.as_deref().map(state_tables));
        format!("{}{}", if self.simulated { SIMULATED } else { "" }, parts.join("\n"))
    }

    /// The recommendation, and what it rests on.
    pub fn opening(&self, replay: &Replay) -> String {
        let (at, unit) = (replay.at.name(), replay.unit.label());
        let of_all = |hours: f64| percent(hours / replay.delivered_hours.max(f64::MIN_POSITIVE));
        let result = |level: Level| {
            let Tally { saved, denied, .. } = replay.levels[&level].hours.tally;
            format!(
                "{} of all hours delivered ({} {unit}) and denied {} ({})",
                of_all(saved),
                number(saved),
                of_all(denied),
                number(denied)
            )
        };
        let boldest =
            Level::STOPPING.into_iter().rfind(|level| replay.levels[level].hours.tally.stops() > 0);
        let advice = match (replay.recommendation.clone(), boldest) {
            (Recommendation::Enforce(level), _) => {
                let LevelReplay { intervals: (saved, denied), .. } = replay.levels[&level];
                format!(
                    "worth enforcing at {at}, at level {level}.\nIt would have saved {}.\nHad the same users been more or less busy (90% range): {} saved, {} denied.",
                    result(level),
                    interval(saved),
                    interval(denied)
                )
            }
            (Recommendation::TooFewStops(level), _) => format!(
                "too few stops to tell at {at}; leave it at notify for now.\nWith {}, {level} would have saved {}.",
                count(replay.levels[&level].hours.tally.stops(), "stop"),
                result(level)
            ),
            (Recommendation::NoLongerHolds(level), _) => format!(
                "do not enforce at {at} yet: trained on the whole history, {level} only notifies.\nIn the test period it would have saved {}.",
                result(level)
            ),
            (Recommendation::TooLittleSaved(level), _) => format!(
                "not worth enforcing at {at} here; leave it at notify.\nThe best level, {level}, would have saved only {}.",
                result(level)
            ),
            (Recommendation::CannotLearn(why), _) => format!(
                "do not enforce at {at} here. No model was fitted, so it would have saved 0% of all hours delivered.\nBefore the test period, {why}."
            ),
            (Recommendation::OverBudget, Some(level)) => format!(
                "do not enforce at {at} here; leave it at notify.\nNo level that acted kept its budget: {level} would have saved {}.",
                result(level)
            ),
            _ => format!(
                "not worth enforcing at {at} here; leave it at notify.\nNo level found jobs that were both likely enough to fail and worth the hours, so it would have saved 0% of all hours delivered."
            ),
        };
        let doubt = match (replay.recommendation.clone(), &self.walk_forward) {
            (Recommendation::Enforce(level), Some(lived)) if !lived[&level].kept_budget => {
                "\nBut over the whole history, retrained each week, that level overran its budget; see below."
            }
            _ => "",
        };
        let level = match replay.recommendation {
            Recommendation::Enforce(it)
            | Recommendation::TooFewStops(it)
            | Recommendation::NoLongerHolds(it)
            | Recommendation::TooLittleSaved(it) => Some(it),
            _ => boldest,
        };
        let outcomes = level
            .map_or(String::new(), |it| format!("\n{}", replay.levels[&it].hours.tally.outcomes()));
        format!(
            "Recommendation: {advice}{outcomes}{doubt}\n\nTested on {} submitted from {} to {}: {} {unit}, of which {} went to jobs that failed.\n\
             Savings are an upper bound: a replay can't know how users would have answered a stop.\n",
            count(replay.jobs as u64, "job"),
            date(replay.period[0]),
            date(replay.period[1]),
            number(replay.delivered_hours),
            of_all(replay.failed_hours)
        )
    }
}

fn interval([low, high]: [f64; 2]) -> String {
    format!("{} to {}", number(low), number(high))
}

fn levels(replay: &Replay) -> String {
    let level = |level: Level| {
        let LevelReplay { threshold, hours, kept_budget, good_jobs_stopped, .. } =
            replay.levels[&level];
        let budget = match threshold {
            None => String::new(),
            Some(_) if kept_budget => "kept".to_owned(),
            Some(_) if good_jobs_stopped > level.budget().good_jobs_stopped => {
                format!("OVER: {} of good jobs", percent(good_jobs_stopped))
            }
            Some(_) => "OVER on hours".to_owned(),
        };
        let threshold = threshold.map_or("only notifies".to_owned(), |it| it.to_string());
        (level.name(), hours.tally, threshold, budget)
    };
    let mut rows = Vec::from(Level::STOPPING.map(level));
    for baseline in &replay.baselines {
        rows.push((baseline.name, baseline.hours.tally, String::new(), String::new()));
    }
    let precision =
        |it: &Tally| (it.stops() > 0).then(|| it.failed_jobs as f64 / it.stops() as f64);
    let recall = |it: &Tally| it.failed_jobs as f64 / replay.failed_jobs.max(1) as f64;
    let table = Columns::of(&rows)
        .with("Policy", |(name, ..)| name)
        .with(">Threshold", |(_, _, threshold, _)| threshold)
        .with(">Stops", |(_, tally, ..)| count(tally.stops(), ""))
        .with(">Precision", |(_, tally, ..)| score(precision(tally)))
        .with(">Recall", |(_, tally, ..)| score(recall(tally)))
        .with(">Saved", |(_, tally, ..)| number(tally.saved))
        .with(">Lost", |(_, tally, ..)| number(tally.lost))
        .with(">Denied", |(_, tally, ..)| number(tally.denied))
        .with(">Neither", |(_, tally, ..)| number(tally.other))
        .with("Budget", |(.., budget)| budget)
        .text();
    format!(
        "{table}In {}. Lost is what stopped good jobs had used, and denied their whole runs.\n\
         Neither is the runs of stopped jobs that ended some other way, such as cancelled.\n",
        replay.unit.label()
    )
}

fn models(replay: &Replay, calibration_error: f64) -> String {
    let table = Columns::of(&replay.models)
        .with("Telling failed jobs", |it| it.name)
        .with(">AUC", |it| score(it.accuracy.auc))
        .with(">Precision", |it| score(it.accuracy.precision))
        .with(">Recall", |it| score(it.accuracy.recall))
        .with(">F1", |it| score(it.accuracy.f1))
        .text();
    let aucs = replay.models.iter().filter_map(|model| Some((model.accuracy.auc?, model.name)));
    let best = aucs.reduce(|a, b| if b.0 > a.0 { b } else { a });
    format!(
        "{table}{}The levels use the {} model, whose chances were off by {} on average.\n\
         Precision, recall and F1 are at the threshold that had the best F1 before the test period.\n",
        best.map_or_else(String::new, |(_, name)| format!("Best by AUC: {name}. ")),
        replay.model.name(),
        percent(calibration_error)
    )
}

fn curve(replay: &Replay) -> String {
    let table = Columns::of(&replay.curve)
        .with(">Threshold", |it| it.threshold)
        .with(">Over it", |it| count(it.flagged as u64, ""))
        .with(">Stops", |it| count(it.hours.tally.stops(), ""))
        .with(">Saved", |it| number(it.hours.tally.saved))
        .with(">90% interval", |it| interval(it.saved_interval))
        .with(">Lost", |it| number(it.hours.tally.lost))
        .with(">Denied", |it| number(it.hours.tally.denied))
        .with(">90% interval", |it| interval(it.denied_interval));
    table.text()
        + "A job over the threshold is not stopped if its failure would likely be too short to be worth the risk.\n\
The intervals reweight users, not jobs, since one user's jobs fail together.\n"
}

fn walk_forward(levels: &BTreeMap<Level, WalkForward>) -> String {
    if levels.values().all(|lived| lived.weeks == 0) {
        return "Walking forward, no week had enough history before it to fit a model.\n"
            .to_owned();
    }
    let of_all =
        |it: &WalkForward| it.hours.tally.saved / it.delivered_hours.max(f64::MIN_POSITIVE);
    let table = Columns::of(levels)
        .with("Level", |(level, _)| level.name())
        .with(">Weeks acting", |(_, it)| format!("{} of {}", it.weeks_acting, it.weeks))
        .with(">Stops", |(_, it)| count(it.hours.tally.stops(), ""))
        .with(">Held by brakes", |(_, it)| count(it.held_by_brakes, ""))
        .with(">Saved", |(_, it)| number(it.hours.tally.saved))
        .with(">Of all hours", |(_, it)| percent(of_all(it)))
        .with(">Lost", |(_, it)| number(it.hours.tally.lost))
        .with(">Denied", |(_, it)| number(it.hours.tally.denied))
        .with("Budget", |(_, it)| if it.kept_budget { "kept" } else { "OVER" })
        .text();
    format!(
        "Walking forward, with a new model each week and the endings of stopped jobs hidden:\n{table}The brakes are the hourly caps, and never stopping the same work a third time.\n"
    )
}

fn state_tables(tables: &[StateTable]) -> String {
    let rows = tables.iter().flat_map(|table| {
        let mut name = table.features.iter().map(|set| format!("{set:?}")).join("+");
        if let Some(last) = table.features.last().filter(|_| table.adds_nothing) {
            name += &format!(" (no {last:?} in this history)");
        }
        std::iter::once(name).chain(std::iter::repeat(String::new())).zip(&table.states)
    });
    Columns::of(rows)
        .with("Feature sets", |(name, _)| name.clone())
        .with("State", |(_, it)| it.state.verb())
        .with(">Precision", |(_, it)| score(it.score.precision))
        .with(">Recall", |(_, it)| score(it.score.recall))
        .with(">F1", |(_, it)| score(it.score.f1))
        .with(">Seen", |(_, it)| count(it.score.support, ""))
        .text()
        + "S and P are known only once a job has ended. They serve this table alone, and no decision.\n"
}
