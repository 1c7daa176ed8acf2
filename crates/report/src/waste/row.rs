//! The hours of some jobs, which are one row of a table of waste.

use std::collections::BTreeMap;

use scull_cluster::{State, count};
use scull_hours::waste::{Finding, Wasted};
use serde::Serialize;

use crate::amount::Amount;

#[derive(Clone, Default, Serialize)]
pub(super) struct Row {
    pub(super) jobs: u64,
    #[serde(flatten)]
    pub(super) all: Amount,
    pub(super) certainly_wasted: Amount,
    pub(super) perhaps_wasted: Amount,
    pub(super) findings: BTreeMap<Finding, Amount>,
    pub(super) unused: Unused,
    /// By mode, and then saved, lost and denied.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) stops: BTreeMap<String, BTreeMap<&'static str, Range>>,
}

/// The hours of cores and of GPUs that jobs held and left unused, among those whose use is known.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Unused {
    /// It is `None` if no job's use is known.
    pub(super) cpu_hours: Option<f64>,
    pub(super) gpu_hours: Option<f64>,
    pub(super) measured_cpu_hours: f64,
    pub(super) measured_gpu_hours: f64,
}

impl Unused {
    /// From the shares that one job left unused, and all that it held.
    pub(super) fn of([cores, gpus]: [Option<f64>; 2], held: Amount) -> Unused {
        Unused {
            cpu_hours: cores.map(|share| share * held.cpu_hours),
            gpu_hours: gpus.map(|share| share * held.gpu_hours),
            measured_cpu_hours: cores.map_or(0.0, |_| held.cpu_hours),
            measured_gpu_hours: gpus.map_or(0.0, |_| held.gpu_hours),
        }
    }

    fn add(&mut self, more: Unused) {
        let sum = |own: Option<f64>, more: Option<f64>| {
            own.into_iter().chain(more).reduce(|own, more| own + more)
        };
        (self.cpu_hours, self.gpu_hours) =
            (sum(self.cpu_hours, more.cpu_hours), sum(self.gpu_hours, more.gpu_hours));
        self.measured_cpu_hours += more.measured_cpu_hours;
        self.measured_gpu_hours += more.measured_gpu_hours;
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Range {
    pub(super) at_least: Amount,
    /// Infinite, and so null in JSON, where nothing bounds it.
    pub(super) at_most: Amount,
}

impl Row {
    /// `none` has the measures that can be given.
    pub(super) fn empty(none: Amount) -> Row {
        Row { all: none, certainly_wasted: none, perhaps_wasted: none, ..Row::default() }
    }

    pub(super) fn add(
        &mut self,
        state: State,
        parts: &[(Option<Finding>, Amount)],
        unused: Unused,
    ) {
        self.jobs += 1;
        self.unused.add(unused);
        for &(finding, amount) in parts {
            self.all += amount;
            match Wasted::of(state, finding) {
                Wasted::Certainly => self.certainly_wasted += amount,
                Wasted::Perhaps => self.perhaps_wasted += amount,
                Wasted::NoSign => {}
            }
            if let Some(finding) = finding {
                *self.findings.entry(finding).or_default() += amount;
            }
        }
    }

    pub(super) fn found(&self, finding: Finding) -> f64 {
        self.findings.get(&finding).map_or(0.0, |it| it.hours)
    }

    /// The hours of jobs that failed, or for which there is a finding. A timeout alone is neither, and
    /// a lost node is not its owner's doing.
    pub(super) fn with_evidence(&self, state: State) -> f64 {
        match state.is_failure() {
            true => self.all.hours,
            false => {
                self.findings.values().map(|it| it.hours).sum::<f64>() - self.found(Finding::Saved)
            }
        }
    }
}

#[derive(Serialize)]
pub(super) struct Group {
    pub(super) name: String,
    #[serde(flatten)]
    pub(super) row: Row,
}

/// Several groups as one.
pub(super) fn rest(groups: &[Group]) -> Group {
    let mut row = Row::default();
    for more in groups.iter().map(|it| &it.row) {
        row.jobs += more.jobs;
        row.all += more.all;
        row.unused.add(more.unused);
        row.certainly_wasted += more.certainly_wasted;
        row.perhaps_wasted += more.perhaps_wasted;
        more.findings
            .iter()
            .for_each(|(&finding, &it)| *row.findings.entry(finding).or_default() += it);
    }
    Group { name: format!("({} more)", count(groups.len() as u64, "")), row }
}
