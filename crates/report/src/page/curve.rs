//! What each threshold would have done, with the levels marked.

use std::collections::HashMap;

use scull_cluster::{Level, Outcome, Thresholds, Unit};
use scull_engine::Moment;
use scull_hours::{Exposure, StopOutcome, Tally};
use serde::Serialize;

/// No lower score is put on record.
const RECORDED: [f32; 7] = [0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99];

/// One policy's curve, in the site's unit.
#[derive(Serialize)]
pub struct Curve {
    title: String,
    note: &'static str,
    estimated: bool,
    /// By threshold.
    points: Vec<Point>,
    levels: Vec<(Level, Option<f32>)>,
}

#[derive(Serialize)]
struct Point {
    threshold: f32,
    #[serde(flatten)]
    tally: Tally,
}

impl Curve {
    /// From a replay's fixed thresholds, and each level's.
    pub fn replayed(
        moment: Moment,
        fixed: impl IntoIterator<Item = (f32, Tally)>,
        levels: [(Level, Option<f32>, Tally); 3],
    ) -> Curve {
        let own = levels.iter().filter_map(|&(_, threshold, tally)| Some((threshold?, tally)));
        let point = |(threshold, tally)| Point { threshold, tally };
        let mut points: Vec<_> = fixed.into_iter().chain(own).map(point).collect();
        points.sort_by(|a, b| a.threshold.total_cmp(&b.threshold));
        points.dedup_by_key(|point| point.threshold);
        Curve {
            title: match moment {
                Moment::Tick => "The dynamic policy".to_owned(),
                _ => format!("The static policy, at {}", moment.name()),
            },
            note: "",
            estimated: false,
            points,
            levels: levels.map(|(level, threshold, _)| (level, threshold)).into(),
        }
    }

    /// From the jobs that scull flagged at this moment and that ran on; `None` if there are none.
    pub fn recorded(
        moment: Moment,
        entries: &[StopOutcome],
        thresholds: Thresholds,
        unit: Unit,
    ) -> Option<Curve> {
        let mut jobs = HashMap::new();
        for StopOutcome { decision, ended_runs, .. } in entries {
            let spare_chance =
                decision.spare_chance.filter(|_| decision.outcome == Outcome::Spared);
            // No threshold applies to what a rule finds.
            let is_scored = decision.moment == moment && decision.p_failed.is_some();
            for ended in ended_runs.iter().filter(|_| is_scored) {
                let (job, ending) = (&ended.job, ended.ending);
                let (hours, chances) = (job.hours(unit), Vec::new());
                let unscored = Exposure { owner: 0, time: decision.at, ending, hours, chances };
                let (exposure, copies) = jobs.entry((&job.id, job.start)).or_insert((unscored, 1));
                exposure.chances.push(ended.crossing(decision).chance(job, unit));
                *copies = spare_chance.map_or(*copies, |chance| chance.recip().round() as usize);
            }
        }
        let tally = |threshold| {
            let copies = |(job, copies): &(Exposure, usize)| {
                std::iter::repeat_n(job.tally(threshold), *copies)
            };
            jobs.values().flat_map(copies).sum()
        };
        let levels = Level::STOPPING.map(|level| {
            (level, thresholds.of(level), tally(thresholds.of(level).unwrap_or(f32::INFINITY)))
        });
        (!jobs.is_empty()).then(|| Curve {
            note: "From the jobs that were flagged and ran on, at the scores on record; a spared \
                   job stands for the stopped ones. A replay tries every score of every job.",
            estimated: true,
            ..Curve::replayed(moment, RECORDED.map(|at| (at, tally(at))), levels)
        })
    }
}
