//! A dynamic replay as a page.

use anyhow::Result;
use scull_policy::{
    decision::Moment,
    dynamic::{history::WatchedJob, replay::Replay},
    level::Level,
    savings::Tally,
};
use scull_report::page::{Curve, Scenario, Stop};

use super::results::Results;
use crate::report_builder::{Filter, ReportBuilder};

pub fn of<'a>(
    model: &str,
    results: &Results,
    replay: &Replay,
    jobs: &[&'a WatchedJob],
    filter: &'a Filter,
) -> Result<ReportBuilder<'a>> {
    let mut builder =
        ReportBuilder::new(format!("A replay of the dynamic policy, with {model}"), filter);
    jobs.iter().for_each(|watched| builder.add_job(&watched.job, watched.ending, 1));
    let threshold = |level| results.levels[&level].threshold;
    let or_never = |level| threshold(level).unwrap_or(f32::INFINITY);
    for level in Level::STOPPING {
        let crossings = jobs.iter().zip(replay.stops(or_never(level)));
        let stopped: Vec<_> = crossings.filter_map(|(&job, stop)| Some((job, stop?.0))).collect();
        let mut stops = Vec::new();
        // A spared job is there once more for each stopped one that it stands for.
        for copies in stopped.chunk_by(|a, b| a.0.job == b.0.job) {
            let (watched, crossing) = copies[0];
            let (ended, reason) = ((&watched.job, watched.ending), watched.reason(&crossing)?);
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

    let tally = |threshold| Tally::at(replay.exposures(), threshold);
    let fixed = results.curve.iter().map(|point| (point.threshold, tally(point.threshold)));
    let levels = Level::STOPPING.map(|level| (level, threshold(level), tally(or_never(level))));
    builder.page.curves.push(Curve::replayed(Moment::Tick, fixed, levels));
    Ok(builder)
}
