//! What the spared jobs say the stops came to, and what became of the work that was stopped.

use std::collections::BTreeMap;

use scull_policy::{
    act::Outcome,
    job::{Ending, Meter, Unit},
    level::Level,
    sparing::{Estimate, FEWEST_SPARED, estimate},
    stop_outcome::StopOutcome,
    text::{count, number},
};
use serde::Serialize;

use crate::layout::table;

#[derive(Serialize)]
pub(super) struct Spared {
    jobs: u64,
    ended: u64,
    /// What the spared jobs that failed went on to burn.
    cost_hours: f64,
    /// `None` while they are too few.
    estimate: Option<Estimates>,
    by_policy: BTreeMap<&'static str, Estimates>,
    by_level: BTreeMap<Level, Estimates>,
    reruns: Reruns,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Estimates {
    saved: Estimate,
    /// Less what failing reruns burned.
    net_saved: Estimate,
    lost: Estimate,
    denied: Estimate,
}

#[derive(Serialize)]
struct Reruns {
    ended: u64,
    failed: u64,
    good: u64,
    burned_hours: f64,
}

impl Estimates {
    pub fn of<'a>(
        entries: impl Iterator<Item = &'a StopOutcome> + Clone,
        unit: impl Meter,
    ) -> Option<Estimates> {
        let counted =
            entries.filter_map(|entry| Some((entry.trial(unit)?, entry.burned_again(unit))));
        let (trials, burned): (Vec<_>, Vec<_>) = counted.unzip();
        let [saved, lost, denied] = estimate(&trials)?;
        let net = |hours: f64| hours - burned.iter().sum::<f64>();
        let net_saved =
            Estimate { hours: net(saved.hours), low: net(saved.low), high: saved.high.map(net) };
        Some(Estimates { saved, net_saved, lost, denied })
    }

    fn row(&self, name: String) -> Vec<String> {
        let cell = |Estimate { hours, low, high }| {
            format!(
                "{} ({} {})",
                number(hours),
                number(low),
                high.map_or("or more".to_owned(), |high| format!("to {}", number(high)))
            )
        };
        [name]
            .into_iter()
            .chain([self.saved, self.net_saved, self.lost, self.denied].map(cell))
            .collect()
    }
}

impl Spared {
    pub fn of(entries: &[StopOutcome], unit: Unit) -> Spared {
        let spared = || entries.iter().filter(|entry| entry.decision.outcome == Outcome::Spared);
        let reruns = |is: fn(Ending) -> bool| {
            entries.iter().flat_map(|entry| &entry.rerun).filter(|rerun| is(rerun.ending)).count()
                as u64
        };
        let of_policy = |policy| {
            Some((
                policy,
                Estimates::of(
                    entries.iter().filter(|entry| entry.decision.moment.policy() == policy),
                    unit,
                )?,
            ))
        };
        let of_level = |level| {
            Some((
                level,
                Estimates::of(entries.iter().filter(|entry| entry.decision.level == level), unit)?,
            ))
        };
        Spared {
            jobs: spared().count() as u64,
            ended: spared().filter(|entry| !entry.ended_runs.is_empty()).count() as u64,
            cost_hours: spared()
                .filter_map(|entry| entry.trial(unit)?.outcome)
                .fold(0.0, |cost, tally| cost + tally.saved),
            estimate: Estimates::of(entries.iter(), unit),
            by_policy: ["static", "dynamic"].into_iter().filter_map(of_policy).collect(),
            by_level: Level::STOPPING.into_iter().filter_map(of_level).collect(),
            reruns: Reruns {
                ended: reruns(|_| true),
                failed: reruns(Ending::is_failure),
                good: reruns(|ending| ending == Ending::Good),
                burned_hours: entries
                    .iter()
                    .fold(0.0, |burned, entry| burned + entry.burned_again(unit)),
            },
        }
    }

    pub fn text(&self) -> Option<String> {
        let mut text = String::new();
        if let Some(all) = self.estimate {
            let mut rows = vec![all.row("all".to_owned())];
            rows.extend(
                self.by_policy
                    .iter()
                    .map(|(policy, estimates)| estimates.row(format!("policy {policy}"))),
            );
            rows.extend(
                self.by_level
                    .iter()
                    .map(|(level, estimates)| estimates.row(format!("level {level}"))),
            );
            text += &table(
                ["Estimated (95% interval)", ">Saved", ">Net of reruns", ">Lost", ">Denied"],
                rows,
            );
        }
        if self.jobs > 0 {
            let enough = if self.estimate.is_some() {
                String::new()
            } else {
                format!(", too few for an estimate, which needs {FEWEST_SPARED}")
            };
            let (jobs, ended) = (count(self.jobs, "job"), count(self.ended, ""));
            text += &format!(
                "Spared at random: {jobs}. Ended: {ended}{enough}. Sparing cost {} hours.\n",
                number(self.cost_hours)
            );
        }
        let Reruns { ended, failed, good, burned_hours } = self.reruns;
        if ended > 0 {
            text += &format!(
                "Stopped work that was run again: {ended}. Of that, {good} ended well, and {failed} failed, burning {} hours.\n",
                number(burned_hours)
            );
        }
        Some(text).filter(|text| !text.is_empty())
    }
}
