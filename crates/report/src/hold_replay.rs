//! What holding repeated failures would have done in a replay's test period.

use std::collections::BTreeMap;

use itertools::Itertools;
use scull_cluster::{Accounting, Job, Level, Timestamp, Unit, count, number, percent};
use scull_engine::hold::{self, Ended, HoldRule, HoldTally};
use serde::Serialize;

use crate::Columns;

/// At `balanced`, and at each level.
#[derive(Serialize)]
pub struct HoldReplay {
    #[serde(flatten)]
    balanced: HoldTally,
    pays: bool,
    levels: BTreeMap<Level, HoldTally>,
    #[serde(skip)]
    failed: (f64, Unit),
}

impl HoldReplay {
    /// It lives through all the jobs, and counts those submitted from a time on.
    pub fn of(
        jobs: &[Job],
        from: Timestamp,
        rule: &HoldRule,
        accounting: Accounting,
    ) -> HoldReplay {
        let ran = jobs.iter().filter_map(|it| Some((it, Ended::of(it)?))).collect_vec();
        let tally = |level| {
            let (mut tally, held) = (
                HoldTally::default(),
                hold::replay(ran.len(), |place| ran[place].1, (rule, level), accounting),
            );
            for (job, held) in ran
                .iter()
                .zip(held)
                .filter_map(|(it, held)| Some((it.0, held?)))
                .filter(|it| it.0.submit >= from)
            {
                tally.add(held, job.hours(accounting.unit), job.hours(Unit::Cpu));
            }
            (level, tally)
        };
        let failed = jobs
            .iter()
            .filter(|it| it.submit >= from && it.failed())
            .fold(0.0, |sum, it| sum + it.hours(accounting.unit));
        let levels = BTreeMap::from(Level::STOPPING.map(tally));
        let balanced = levels[&Level::Balanced];
        HoldReplay {
            balanced,
            pays: balanced.pays(failed),
            levels,
            failed: (failed, accounting.unit),
        }
    }

    /// Whether it pays.
    pub fn advice(&self) -> String {
        let ((failed, unit), HoldTally { saved, delayed, .. }) = (self.failed, self.balanced);
        format!(
            "Holding jobs that keep failing {} here. At balanced it would have saved {} of the failed hours ({} {}), and delayed {} good hours.",
            if self.pays { "pays" } else { "doesn't pay" },
            percent(saved / failed.max(f64::MIN_POSITIVE)),
            number(saved),
            unit.label(),
            number(delayed),
        )
    }

    pub(crate) fn text(&self) -> String {
        let table = Columns::of(&self.levels)
            .with("Holding at", |it| it.0)
            .with(">Jobs held", |it| count(it.1.held_jobs, ""))
            .with(">Saved", |it| number(it.1.saved))
            .with(">Delayed", |it| number(it.1.delayed));
        format!("{}\n{}", self.advice().replacen(". ", ".\n", 1), table.text())
    }
}
