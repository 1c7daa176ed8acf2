//! A dynamic replay as a page.

use anyhow::Result;
use scull_cluster::Level;
use scull_engine::Moment;
use scull_report::page::{Curve, Scenario, Stop};

use super::results::{Replayed, Results};
use crate::{filter::Filter, report_builder::ReportBuilder};

pub fn of<'a>(
    model: &str,
    results: &Results,
    levels: &[Replayed<'a>],
    filter: &'a Filter,
) -> Result<ReportBuilder<'a>> {
    let mut builder =
        ReportBuilder::new(format!("A replay of the dynamic policy, with {model}"), filter);
    levels[0]
        .2
        .each
        .iter()
        .for_each(|(watched, _)| builder.add_job(&watched.job, watched.ending, 1));
    let threshold = |level| results.levels[&level].threshold;
    for &(level, _, ref replayed) in levels {
        let stopped: Vec<_> =
            replayed.each.iter().filter_map(|&(job, stop)| Some((job, stop?.0))).collect();
        let mut stops = Vec::new();
        // A spared job is there once more for each stopped one that it stands for.
        for copies in stopped.chunk_by(|a, b| a.0.job == b.0.job) {
            let (watched, crossing) = copies[0];
            let (ended, reason) = ((&watched.job, watched.ending), crossing.reason(watched)?);
            let weight = copies.len() as u32;
            stops.push(Stop::replayed(ended, (Moment::Tick, level), crossing, reason, weight));
        }
        let kept_budget = results.levels[&level].keeps_budget;
        builder.page.scenarios.push(Scenario::replayed(
            level,
            threshold(level),
            kept_budget,
            stops,
        ));
    }
    let is_sound =
        |level: &Level| threshold(*level).is_some() && results.levels[level].keeps_budget;
    builder.page.opens_with = Level::STOPPING.iter().position(is_sound).unwrap_or(0);

    let fixed = results.curve.iter().map(|point| (point.threshold, point.stops.tally));
    let levels =
        Level::STOPPING.map(|level| (level, threshold(level), results.levels[&level].stops.tally));
    builder.page.curves.push(Curve::replayed(Moment::Tick, fixed, levels));
    Ok(builder)
}
