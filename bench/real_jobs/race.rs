//! Sets the model's delay beside that of the best idle rule that knows the same idle power and
//! stops no more good jobs.

use anyhow::Result;
use scull_cluster::{Accounting, Ending, Level};
use scull_inference::Model;
use scull_series::{IdlePower, PowerSeries, Rest, Scorer, WatchedJob};
use scull_sim::{Dice, Families, simulate};
use serde_json::{Value, json};

use super::{
    jobs::{self, Changed, HANG_MINUTES, RealJobs, TICK_S, has_work_left},
    meter::{IDLE_ERROR, IDLE_WATTS, RealPower},
    stops::{GRACE_MINUTES, score, stop_minutes},
};

const SIZES: [usize; 5] = [2, 4, 8, 16, 32];
const HANGS_OF_EACH_SIZE: usize = 16;
const SIMULATED_JOBS: usize = 6000;
/// The rules that are tried, each at every length of time: the share above idle power that is idle,
/// and the readings of work that a node must have shown first.
const LIMITS: [f32; 6] = [0.03, 0.04, 0.06, 0.09, 0.15, 0.3];
const WORKED: [u32; 2] = [0, 10];

/// Jobs of one node, or of several.
struct Field<'a> {
    good: &'a [WatchedJob],
    /// Each good job's cores, where a stop is wrong only if it had work left.
    cores: Option<&'a [&'a [f32]]>,
    hung: &'a [Changed],
}

/// What one detector does to a field.
#[derive(Clone, Copy)]
struct Outcome {
    wrong_stops: usize,
    /// The mean time from a hang to its stop. A hang that is missed counts in full.
    minutes: f64,
}

#[derive(Clone, Copy)]
struct Rule {
    needs_all: bool,
    limit: f32,
    worked: u32,
}

pub fn run(model: &Model, lone: &RealJobs, real: &RealPower) -> Result<Vec<Value>> {
    let (good, hung) = (simulated_good_jobs()?, hangs_in(real)?);
    let fields = [
        Field { good: &lone.as_run, cores: Some(&lone.cores), hung: &lone.changed[0] },
        Field { good: &good, cores: None, hung: &hung },
    ];
    let mut rules = Vec::new();
    for rule in Rule::all() {
        let [lone, several] = fields.each_ref().map(|field| field.by_rule(rule));
        let both = lone?.into_iter().zip(several?).zip(GRACE_MINUTES..);
        rules.extend(both.map(|((lone, several), minutes)| (rule, minutes, [lone, several])));
    }
    let [lone, several] = fields.each_ref().map(|field| field.by_model(model));
    let mut rows = Vec::new();
    for (level, (lone, several)) in Level::STOPPING.into_iter().zip(lone?.into_iter().zip(several?))
    {
        for (sizes, part) in [("one node", 0..1), ("2 to 32 nodes", 1..2), ("all sizes", 0..2)] {
            let over = |both: [Outcome; 2]| Outcome::over(&both[part.clone()]);
            let own = over([lone, several]);
            let fair = rules.iter().filter(|it| over(it.2).wrong_stops <= own.wrong_stops);
            let best = fair.min_by(|a, b| over(a.2).minutes.total_cmp(&over(b.2).minutes));
            rows.push(json!({
                "level": level, "sizes": sizes,
                "good_jobs": fields[part.clone()].iter().map(|field| field.good.len()).sum::<usize>(),
                "wrong_stops": own.wrong_stops, "minutes": own.minutes,
                "rule": best.map(|(rule, minutes, _)| rule.words(*minutes)),
                "rule_wrong_stops": best.map(|it| over(it.2).wrong_stops),
                "rule_minutes": best.map(|it| over(it.2).minutes),
            }));
        }
    }
    Ok(rows)
}

/// No real job of several nodes that pauses is at hand. These are of families that no model saw.
fn simulated_good_jobs() -> Result<Vec<WatchedJob>> {
    let mut good = Vec::new();
    for run in simulate(Families::Unseen, SIMULATED_JOBS, 7) {
        let (mut is_known, nodes) = (true, run.job.resources.nodes as usize);
        for power in &run.steps {
            let series = power.series.unpack()?;
            is_known &= (0..nodes).all(|node| series.idle(node).is_some());
        }
        if is_known && (2..=32).contains(&nodes) && run.label.ending == Ending::Good {
            good.push(WatchedJob::new(run.job, run.steps, Some(run.label), Accounting::default())?);
        }
    }
    Ok(good)
}

/// Parts of the real job, in which one node or all fall to idle and keep their noise.
fn hangs_in(real: &RealPower) -> Result<Vec<Changed>> {
    let (mut hung, dice, series) = (Vec::new(), &mut Dice::new(3), &real.series);
    for nodes in SIZES.into_iter().filter(|&nodes| nodes <= series.nodes().len()) {
        for number in 0..HANGS_OF_EACH_SIZE {
            let first = dice.below(series.nodes().len() - nodes + 1);
            let onset = dice.count(15, series.ticks().saturating_sub(HANG_MINUTES + 1));
            let row = |node: usize| {
                let mut row = series.row(node)[..onset].to_vec();
                match node == first || number % 2 == 0 {
                    true => row.extend(real.ratios[node][onset..].iter().map(|it| IDLE_WATTS * it)),
                    false => row.extend(&series.row(node)[onset..]),
                }
                row.truncate(onset + HANG_MINUTES);
                (series.nodes()[node].clone(), row)
            };
            let idle = |_: &String| {
                Some(IdlePower::stated(IDLE_WATTS * (1.0 + dice.between(-IDLE_ERROR, IDLE_ERROR))))
            };
            let part = PowerSeries::from_rows((first..first + nodes).map(row)).with_idle(idle);
            hung.push((jobs::watched(hung.len(), &part)?, onset));
        }
    }
    Ok(hung)
}

impl Outcome {
    /// Each field weighs the same.
    fn over(fields: &[Outcome]) -> Outcome {
        Outcome {
            wrong_stops: fields.iter().map(|field| field.wrong_stops).sum(),
            minutes: fields.iter().map(|field| field.minutes).sum::<f64>() / fields.len() as f64,
        }
    }
}

impl Field<'_> {
    /// From the minute at which each good job is stopped, and each hung one.
    fn outcome(&self, good: &[Option<usize>], hung: &[Option<usize>]) -> Outcome {
        let is_wrong = |(job, stop): &(usize, &Option<usize>)| {
            stop.is_some_and(|minute| self.cores.is_none_or(|all| has_work_left(all[*job], minute)))
        };
        let delay = |((_, onset), stop): (&Changed, &Option<usize>)| {
            stop.map_or(Some(HANG_MINUTES), |minute| minute.checked_sub(*onset))
        };
        let delays: Vec<_> = self.hung.iter().zip(hung).filter_map(delay).collect();
        Outcome {
            wrong_stops: good.iter().enumerate().filter(is_wrong).count(),
            minutes: delays.iter().sum::<usize>() as f64 / delays.len() as f64,
        }
    }

    /// At each level.
    fn by_model(&self, model: &Model) -> Result<[Outcome; 3]> {
        let (good, hung) =
            (score(model, self.good)?, score(model, self.hung.iter().map(|it| &it.0))?);
        Ok(Level::STOPPING.map(|level| {
            let stops = |replay| stop_minutes(replay, model.thresholds().of(level), GRACE_MINUTES);
            self.outcome(&stops(&good), &stops(&hung))
        }))
    }

    /// For each length of time from the grace period up, which is part of it.
    fn by_rule(&self, rule: Rule) -> Result<Vec<Outcome>> {
        let good = self.good.iter().map(|job| rule.reached(job)).collect::<Result<Vec<_>>>()?;
        let hung = self.hung.iter().map(|it| rule.reached(&it.0)).collect::<Result<Vec<_>>>()?;
        let after = |minutes: usize| {
            let stops = |all: &[Vec<usize>]| {
                all.iter().map(|reached| reached.get(minutes).copied()).collect::<Vec<_>>()
            };
            self.outcome(&stops(&good), &stops(&hung))
        };
        Ok((GRACE_MINUTES..=HANG_MINUTES).map(after).collect())
    }
}

impl Rule {
    fn all() -> impl Iterator<Item = Rule> {
        let limits = LIMITS.into_iter().flat_map(|limit| WORKED.map(|worked| (limit, worked)));
        limits.flat_map(|(limit, worked)| {
            [true, false].map(|needs_all| Rule { needs_all, limit, worked })
        })
    }

    /// The minute at which the job had first been idle for 1, 2, 3… minutes.
    fn reached(self, job: &WatchedJob) -> Result<Vec<usize>> {
        let mut reached = Vec::new();
        for power in &job.steps {
            let series = power.series.unpack()?;
            let rest = |node| Some(Rest::new(series.idle(node)?, self.limit));
            let mut nodes: Vec<_> = (0..series.nodes().len()).filter_map(rest).collect();
            for tick in 0..series.ticks() {
                let spells = nodes.iter_mut().zip(series.rows()).map(|(rest, row)| {
                    rest.push(row[tick]);
                    if rest.worked_ticks >= self.worked { rest.at_idle.ticks } else { 0 }
                });
                let spell = if self.needs_all { spells.min() } else { spells.max() };
                let length = reached.len().max(spell.unwrap_or(0) as usize);
                reached.resize(length, (power.time_of(tick) / TICK_S) as usize);
            }
        }
        Ok(reached)
    }

    fn words(self, minutes: usize) -> String {
        let nodes = if self.needs_all { "all nodes" } else { "any node" };
        let after = if self.worked > 0 { ", after work" } else { "" };
        let minutes = minutes + 1 - GRACE_MINUTES;
        format!("{nodes} within {:.0}% for {minutes} min{after}", 100.0 * self.limit)
    }
}
