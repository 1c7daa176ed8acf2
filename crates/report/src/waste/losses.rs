//! The jobs that lost the most, of every kind of loss.

use std::collections::BTreeMap;

use itertools::Itertools;
use scull_cluster::{State, Unit};
use scull_hours::waste::{Finding, JobHours};
use serde::Serialize;

use super::row::{Row, Unused};

/// The list has the largest so many, and then the largest few of each kind that those leave out.
const LARGEST: usize = 10;
const OF_EACH_KIND: usize = 2;

#[derive(Clone, Serialize)]
pub(super) struct Loss {
    pub(super) id: String,
    pub(super) user: String,
    pub(super) state: State,
    pub(super) finding: Option<Finding>,
    /// Whether the loss is of cores or GPUs that it left unused, and not of its run.
    pub(super) is_unused: bool,
    /// Those that were certainly or perhaps wasted, or else the unused ones.
    pub(super) wasted_hours: f64,
    pub(super) certainly_wasted_hours: f64,
}

/// The largest of each kind, which is an ending, or else `None` for what was left unused.
#[derive(Default)]
pub(super) struct Losses(BTreeMap<Option<State>, Vec<Loss>>);

impl Losses {
    /// `own` is a row with that job alone. It is listed for the larger of its two losses.
    pub(super) fn add(&mut self, job: &JobHours<'_>, own: &Row, unused: Unused, unit: Unit) {
        let of_run = own.certainly_wasted.hours + own.perhaps_wasted.hours;
        let unused = match unit {
            Unit::Gpu => unused.gpu_hours,
            Unit::Cpu => unused.cpu_hours,
            Unit::Billing => {
                job.unused[0].filter(|_| job.resources.gpus == 0).map(|share| share * own.all.hours)
            }
        };
        let (is_unused, wasted_hours) = (unused > Some(of_run), of_run.max(unused.unwrap_or(0.0)));
        let largest = self.0.entry((!is_unused).then_some(job.state)).or_default();
        let place = largest.partition_point(|loss| loss.wasted_hours >= wasted_hours);
        if wasted_hours > 0.0 && place < LARGEST {
            let findings = own
                .findings
                .iter()
                .filter(|(finding, _)| **finding != Finding::Saved && !is_unused);
            let finding = findings
                .max_by(|a, b| a.1.hours.total_cmp(&b.1.hours))
                .map(|(finding, _)| *finding);
            let (id, user, certainly_wasted_hours) =
                (job.id.into(), job.user.into(), own.certainly_wasted.hours);
            largest.insert(
                place,
                Loss {
                    id,
                    user,
                    state: job.state,
                    finding,
                    is_unused,
                    wasted_hours,
                    certainly_wasted_hours,
                },
            );
            largest.truncate(LARGEST);
        }
    }

    pub(super) fn largest(self) -> Vec<Loss> {
        let all = self.0.into_values().flat_map(|of_kind| of_kind.into_iter().enumerate());
        let by_size =
            all.sorted_by(|a, b| b.1.wasted_hours.total_cmp(&a.1.wasted_hours)).enumerate();
        by_size
            .filter(|&(place, (in_kind, _))| place < LARGEST || in_kind < OF_EACH_KIND)
            .map(|(_, (_, loss))| loss)
            .collect()
    }
}
