//! The share of what runs now that the agent could judge, found as the agent would find it.

use anyhow::Result;
use scull_cluster::{Allocation, Target};
use scull_report::live::Judged;
use scull_series::Occupancy;
use scull_store::Basis;

use super::{
    finding::Finding,
    source::{open_source, tick},
};
use crate::{
    context::Context,
    daemon::{coverage::Coverage, series::Traces},
};

/// Enough to see whether a node is masked.
const TICKS_FETCHED: i64 = 6;
/// A younger job is not judged, however good the source.
const SETTLING_TICKS: i64 = 4;
const ENOUGH: f64 = 0.8;

/// Says nothing where the source can't be read, which the feeds' own checks report.
pub fn check(context: &Context) -> Result<Option<Finding>> {
    let Ok(source) = open_source(context) else { return Ok(None) };
    let (tick_s, time) = tick(context);
    let mut traces = Traces::new(source, tick_s, TICKS_FETCHED);
    let time = traces.latest_readable(time);
    let allocations = context.config.slurm_client().allocations()?;
    let is_settled = |allocation: &&Allocation| {
        allocation.is_running() && allocation.leader().start <= time - SETTLING_TICKS * tick_s
    };
    let settled = || allocations.iter().filter(is_settled);
    let targets: Vec<_> = settled().flat_map(|it| Target::all(it, &Default::default())).collect();
    let mut occupancy = Occupancy::default();
    occupancy.add_active(&allocations, time);
    let from = traces.earliest_lacking(&targets, time)?;
    if traces.extend(&targets, from, time, &occupancy).is_err() {
        return Ok(None);
    }

    let (coverage, unit) = (Coverage::of(&targets, &traces), context.config.hours.unit);
    let hours = |basis: Basis| {
        let of_job = |allocation: &Allocation| {
            coverage.shares(allocation)[basis as usize].1 * allocation.resources().hours(unit, 3600)
        };
        settled().map(of_job).sum()
    };
    let Some(judged) = Judged::new(Basis::ALL.map(hours)) else {
        return Ok(Some(Finding::new("no job has run for long enough to be judged")));
    };
    let mut finding =
        Finding::new(format!("of the {} now being used, {}", unit.label(), judged.phrase()));
    if judged.share < ENOUGH {
        finding.warn(
            "the rest is on nodes that are shared or have no readings, or between steps",
            "cover the nodes above; for shared ones, add [power.job_cpu] and [power.job_gpu]",
        );
    }
    finding.add_fact("share", judged.share);
    Ok(Some(finding))
}
