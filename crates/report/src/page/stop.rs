//! One stop, made or replayed, and what it came to in every base.

use scull_cluster::{Ending, Job, Level, Resources, Timestamp};
use scull_engine::{Decision, Moment, notice};
use scull_hours::{Crossing, EndedRun, Tally};
use serde_json::{Value, json};

use super::{
    cube::compact,
    measure::{BASES, Base},
    owner::Owner,
};
use crate::{date_and_time, live::counted::Count};

/// How long a job had run at its stop: under so many seconds.
pub(super) const EARLINESS: [(i64, &str); 7] = [
    (1, "Before it ran"),
    (600, "Within 10 minutes"),
    (1800, "10 to 30 minutes"),
    (3600, "30 to 60 minutes"),
    (3 * 3600, "1 to 3 hours"),
    (12 * 3600, "3 to 12 hours"),
    (i64::MAX, "After 12 hours"),
];
/// Stops, those of failing jobs, of good ones and of unknown ending; the least hours; a 1 for how
/// early it was; and by how much the hours may be more.
pub(super) const FIGURES: usize = 4 + 3 * BASES + EARLINESS.len() + 3 * BASES;

/// A stop.
pub struct Stop<'a> {
    /// When it was decided.
    pub at: Timestamp,
    /// When it came, after any grace period.
    pub(super) acted_at: Timestamp,
    /// Empty for a job that was refused, and so never had an id.
    pub job: &'a str,
    /// When the job started, and a time by which the step had.
    pub run: Option<[Timestamp; 2]>,
    /// `None` for the job as a whole.
    pub step: Option<u32>,
    /// Whose it is.
    pub owner: Owner<'a>,
    pub(super) name: &'a str,
    pub(super) moment: Moment,
    pub(super) level: Level,
    pub(super) p_failed: Option<f32>,
    pub(super) reason: String,
    pub(super) resources: Resources,
    pub(super) used_s: i64,
    /// `None` where nobody knows.
    pub(super) ending: Option<Ending>,
    /// How many stops it counts as: more than one for a spared job in a replay.
    pub(super) weight: u32,
    /// The least hours saved, lost and denied.
    pub(crate) least: [[f64; BASES]; 3],
    /// The most; infinite where nothing bounds them.
    pub(crate) most: [[f64; BASES]; 3],
}

fn in_every_base(hours: impl Fn(Base) -> [f64; 3]) -> [[f64; BASES]; 3] {
    let by_base = Base::ALL.map(hours);
    std::array::from_fn(|figure| by_base.map(|hours| hours[figure]))
}

impl<'a> Stop<'a> {
    /// One that a replay made of a finished job.
    pub fn replayed(
        (job, ending): (&'a Job, Ending),
        (moment, level): (Moment, Level),
        crossing: Crossing,
        reason: String,
        weight: u32,
    ) -> Stop<'a> {
        let hours = in_every_base(|base| {
            let tally = Tally::of_stop(ending, job.hours(base), &crossing.chance(job, base));
            [tally.saved, tally.lost, tally.denied].map(|hours| hours * f64::from(weight))
        });
        Stop {
            at: crossing.at,
            acted_at: crossing.at,
            job: &job.id,
            run: job.start.map(|start| [start, job.end]),
            step: crossing.step,
            owner: Owner::of(job),
            name: &job.name,
            moment,
            level,
            p_failed: Some(crossing.p_failed),
            reason,
            resources: job.resources,
            used_s: crossing.used_s,
            ending: Some(ending),
            weight,
            least: hours,
            most: hours,
        }
    }

    pub(super) fn decided(decision: &'a Decision, count: Count<'a>) -> Stop<'a> {
        let (is_unknown, ran_on) = match count {
            Count::Known(ended_runs) => (false, ended_runs),
            other => (matches!(other, Count::Unknown), Vec::new()),
        };
        let least = in_every_base(|base| {
            let tally: Tally = ran_on.iter().map(|ended| ended.tally(decision, base)).sum();
            [tally.saved, tally.lost, tally.denied]
        });
        let first: Option<&'a EndedRun> = ran_on.first().copied();
        let own_run = decision.job.as_ref().map(|run| (&run.id, [run.start, decision.outcome_at]));
        let ended_run = first.and_then(|it| Some((&it.job.id, [it.job.start?, it.job.end])));
        let (job, run) = ended_run.or(own_run).unzip();
        let has_run = matches!(decision.moment, Moment::Step | Moment::Tick);
        Stop {
            at: decision.at,
            acted_at: decision.outcome_at,
            job: job.map_or("", |id| id),
            run,
            step: decision.step,
            owner: Owner::named_in(decision),
            name: &decision.name,
            moment: decision.moment,
            level: decision.level,
            p_failed: decision.p_failed,
            reason: decision.reason.clone(),
            resources: decision.resources,
            used_s: decision.most_seconds()[1].filter(|_| has_run).unwrap_or(0),
            ending: first.map(|ended| ended.ending),
            weight: 1,
            least,
            most: if is_unknown { in_every_base(|base| decision.most_hours(base)) } else { least },
        }
    }

    pub(super) fn figures(&self) -> impl Iterator<Item = f64> {
        let counted = |is: bool| f64::from(self.weight * u32::from(is));
        let (failed, good) = (self.ending.is_some_and(Ending::is_failure), Some(Ending::Good));
        let earliness = EARLINESS.iter().position(|&(under, _)| self.used_s < under);
        let (least, most) = (self.least.as_flattened(), self.most.as_flattened());
        ([true, failed, self.ending == good, self.ending.is_none()].map(counted).into_iter())
            .chain(least.iter().copied())
            .chain((0..EARLINESS.len()).map(move |place| counted(Some(place) == earliness)))
            .chain(most.iter().zip(least).map(|(most, least)| most - least))
    }

    pub(super) fn listing(&self, place: [u32; 4], heat_map: Option<usize>) -> Value {
        json!({
            "place": place,
            "figures": compact(&self.figures().collect::<Vec<_>>()),
            "at": self.acted_at,
            "when": date_and_time(self.acted_at),
            "job": self.job,
            "step": self.step,
            "name": self.name,
            "moment": self.moment,
            "level": self.level,
            "score": self.p_failed.map_or("by a rule".to_owned(), |score| notice::figure(score, true)),
            "reason": self.reason,
            "nodes": self.resources.nodes,
            "used": self.used_s,
            "ending": self.ending,
            "heatMap": heat_map,
        })
    }
}
