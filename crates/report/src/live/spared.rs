//! What the spared jobs say the stops came to, and what became of the work that was stopped.

use std::collections::BTreeMap;

use scull_cluster::{Ending, Level, Meter, Outcome, Unit, count, number};
use scull_engine::Decision;
use scull_hours::{
    StopOutcome,
    sparing::{Estimate, FEWEST_SPARED, estimate},
};
use serde::Serialize;

use super::breakdown::breakdown;
use crate::layout::Columns;

#[derive(Default, Serialize)]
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
    pub(super) saved: Estimate,
    /// Less what failing reruns burned.
    net_saved: Estimate,
    pub(super) lost: Estimate,
    denied: Estimate,
}

#[derive(Default, Serialize)]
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
}

fn interval(Estimate { hours, low, high }: Estimate) -> String {
    let high = high.map_or("or more".to_owned(), |high| format!("to {}", number(high)));
    format!("{} ({} {high})", number(hours), number(low))
}

impl Spared {
    pub fn of(entries: &[StopOutcome], unit: Unit) -> Spared {
        let spared = || entries.iter().filter(|entry| entry.decision.outcome == Outcome::Spared);
        let reruns = || entries.iter().flat_map(|entry| &entry.rerun);
        let among = |is_in: &dyn Fn(&Decision) -> bool| {
            Estimates::of(entries.iter().filter(|entry| is_in(&entry.decision)), unit)
        };
        let of_policy = |policy| Some((policy, among(&|it| it.moment.policy() == policy)?));
        let of_level = |level| Some((level, among(&|it| it.level == level)?));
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
                ended: reruns().count() as u64,
                failed: reruns().filter(|rerun| rerun.ending.is_failure()).count() as u64,
                good: reruns().filter(|rerun| rerun.ending == Ending::Good).count() as u64,
                burned_hours: entries.iter().fold(0.0, |sum, it| sum + it.burned_again(unit)),
            },
        }
    }

    pub fn text(&self) -> Option<String> {
        let mut text = String::new();
        if let Some(all) = self.estimate {
            text += &Columns::of(breakdown(all, &self.by_policy, &self.by_level))
                .with("Estimated (95% interval)", |(name, _)| name.clone())
                .with(">Saved", |(_, it)| interval(it.saved))
                .with(">Net of reruns", |(_, it)| interval(it.net_saved))
                .with(">Lost", |(_, it)| interval(it.lost))
                .with(">Denied", |(_, it)| interval(it.denied))
                .text();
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
