//! A static replay as a page.

use itertools::Itertools;
use scull_cluster::{Accounting, Job, Level, count, number};
use scull_history_model::{LevelReplay, Recommendation, Replay, ReplayedStop, WalkForward};
use scull_report::{
    page::{Curve, Scenario, Stop, Tree},
    static_replay::StaticReplay,
};

use crate::{filter::Filter, report_builder::ReportBuilder};

pub fn of<'a>(
    result: &StaticReplay,
    replay: &Replay,
    jobs: &'a [Job],
    accounting: Accounting,
    filter: &'a Filter,
) -> ReportBuilder<'a> {
    let at = replay.at.name();
    let mut builder = ReportBuilder::new(format!("A replay of the static policy, at {at}"), filter);
    for job in jobs.iter().filter(|job| job.start.is_some() && job.submit >= replay.period[0]) {
        builder.add_job(job, job.ending(accounting), 1 + job.stands_for);
    }
    let page = &mut builder.page;
    page.notes.extend(result.opening(replay).split("\n\n").next().map(|it| it.replace('\n', " ")));
    page.notes.extend(result.hold.as_ref().map(|it| it.advice()));
    page.notes.push(format!(
        "The replay is of the last fifth of the {}; the model learned from the rest. With no power to go \
         by, a job that hung until its limit counts as failed only if its last step did.",
        count(jobs.len() as u64, "job")
    ));
    page.notes.extend(result.walk_forward.as_ref().map(|levels| {
        let words = |(level, lived): (&Level, &WalkForward)| {
            let (saved, denied) =
                (number(lived.hours.tally.saved), number(lived.hours.tally.denied));
            let kept = if lived.kept_budget { "within" } else { "OVER" };
            format!("{level} saved {saved} and denied {denied}, {kept} its budget")
        };
        let (unit, each) = (replay.unit.label(), levels.iter().map(words).join("; "));
        format!("Over the whole history, retrained each week, in {unit}: {each}.")
    }));
    for level in Level::STOPPING {
        let stop = |it: &ReplayedStop| {
            let job = &jobs[it.job];
            let (ended, weight) = ((job, job.ending(accounting)), 1 + job.stands_for);
            Stop::replayed(ended, (replay.at, level), it.crossing, it.reason.clone(), weight)
        };
        let LevelReplay { threshold, kept_budget, .. } = replay.levels[&level];
        let stops = replay.stops[&level].iter().map(stop).collect();
        page.scenarios.push(Scenario::replayed(level, threshold, kept_budget, stops));
    }
    let is_advised = |level: &Level| match replay.recommendation {
        Recommendation::Enforce(it)
        | Recommendation::TooFewStops(it)
        | Recommendation::TooLittleSaved(it)
        | Recommendation::NoLongerHolds(it) => it == *level,
        _ => !replay.stops[level].is_empty(),
    };
    page.opens_with = Level::STOPPING.iter().position(is_advised).unwrap_or(0);

    let fixed = replay.curve.iter().map(|point| (point.threshold, point.hours.tally));
    let levels = Level::STOPPING
        .map(|level| (level, replay.levels[&level].threshold, replay.levels[&level].hours.tally));
    page.curves
        .extend((!replay.curve.is_empty()).then(|| Curve::replayed(replay.at, fixed, levels)));
    page.trees.push(Tree { title: format!("As replayed, at {at}"), branches: replay.tree.clone() });
    builder
}
