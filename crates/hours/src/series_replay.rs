//! What detectors, and the engine behind them, would have done to finished jobs.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use anyhow::Result;
use scull_cluster::{Ending, Level, Thresholds};
use scull_engine::{
    Settings,
    replay::{ScoredJob, replay},
};
use scull_series::{Class, Judgement, Scorer, StepPower, WatchedJob, describe};

use crate::{
    Chance, Crossing, Exposure, Tally,
    metrics::{ClassScore, auc},
};

impl Crossing {
    /// What stopping a step at one tick would do.
    pub fn in_series(
        watched: &WatchedJob,
        power: &StepPower,
        tick: usize,
        p_failed: f32,
    ) -> Crossing {
        let now = power.time_of(tick).min(watched.job.end);
        let [used_s, freed_s] = watched.used_and_freed_s(power, tick);
        Crossing { at: now, step: power.step, p_failed, used_s, freed_s }
    }

    /// What the step's power showed then.
    pub fn reason(&self, watched: &WatchedJob) -> Result<String> {
        let power = watched.steps.iter().rfind(|it| it.step == self.step && it.start <= self.at);
        let Some(power) = power else { return Ok(String::new()) };
        let ticks = (self.at - power.start) / power.tick_s + 1;
        Ok(describe(&power.series.unpack()?.prefix(ticks as usize), power.tick_s))
    }
}

/// The scores that some jobs got. Those of the first detector are the ones that are measured.
#[derive(Default)]
pub struct Replay<'a> {
    jobs: Vec<ScoredJob<'a>>,
    /// Each step's class, and its score at the last tick that had evidence.
    whole_steps: Vec<(Class, (Class, f32))>,
}

/// What one policy does to the jobs of a replay.
pub struct Stops<'a> {
    /// For each job, where it is stopped and the share of the step that had run.
    pub each: Vec<(&'a WatchedJob, Option<(Crossing, f32)>)>,
}

impl<'a> Replay<'a> {
    /// Scores every tick of every step of one more job.
    pub fn add(&mut self, watched: &'a WatchedJob, detectors: &[&dyn Scorer]) -> Result<()> {
        let mut scores = Vec::new();
        for power in &watched.steps {
            let (series, mut rows) = (power.series.unpack()?, Vec::new());
            for detector in detectors {
                let judgements = detector.judge_every_tick(&series)?;
                let last = judgements.iter().rev().find_map(Judgement::classified);
                let last = last.filter(|_| rows.is_empty());
                self.whole_steps.extend(last.map(|last| (watched.class(power), last)));
                let score = |(judgement, age): (&Judgement, _)| {
                    let counted = |score| if series.supports_finding(age) { score } else { 0.0 };
                    judgement.stop_score().map_or(f32::NAN, counted)
                };
                rows.push(judgements.iter().zip(1..).map(score).collect());
            }
            scores.push(rows);
        }
        self.jobs.push(ScoredJob { watched, scores });
        Ok(())
    }

    /// Takes in the replay of other jobs.
    pub fn append(&mut self, mut other: Replay<'a>) {
        self.jobs.append(&mut other.jobs);
        self.whole_steps.append(&mut other.whole_steps);
    }

    /// What the engine does at a level, with these thresholds for each detector.
    pub fn stops(
        &self,
        settings: &Arc<Settings>,
        level: Level,
        thresholds: &[Thresholds],
    ) -> Stops<'a> {
        let each = self.jobs.iter().zip(replay(settings, &self.jobs, level, thresholds)).map(
            |(job, stop)| {
                let (watched, steps) = (job.watched, &job.watched.steps);
                let progress = |step: usize, tick| tick as f32 / job.scores[step][0].len() as f32;
                (
                    watched,
                    stop.map(|it| {
                        (
                            Crossing::in_series(watched, &steps[it.step], it.tick, it.score),
                            progress(it.step, it.tick),
                        )
                    }),
                )
            },
        );
        Stops { each: each.collect() }
    }

    /// What it does with the first detector alone, at one threshold.
    pub fn stops_at(&self, settings: &Arc<Settings>, threshold: f32) -> Stops<'a> {
        self.stops(settings, Level::Aggressive, &[Thresholds::all(threshold)])
    }

    /// Each job's ending, with its highest score.
    pub fn highest_scores(&self) -> Vec<(Ending, f32)> {
        let highest = |job: &ScoredJob<'_>| {
            job.scores.iter().flat_map(|rows| &rows[0]).copied().fold(0.0, f32::max)
        };
        self.jobs.iter().map(|job| (job.watched.ending, highest(job))).collect()
    }

    /// How well the likeliest class of a whole series names this one: the paper's table 3.
    pub fn class_score(&self, class: Class) -> ClassScore {
        let steps = self.whole_steps.iter();
        ClassScore::of(steps.map(|(actual, score)| (score.0 == class, *actual == class)))
    }

    /// Of P(failed) on whole series.
    pub fn auc(&self) -> Option<f64> {
        let steps = self.whole_steps.iter();
        auc(&steps.map(|(class, score)| (score.1, *class == Class::Failed)).collect::<Vec<_>>())
    }
}

impl Stops<'_> {
    /// One for each job. A stop that is made is a chance that any threshold takes.
    pub fn exposures(&self) -> Vec<Exposure> {
        let expose = |&(watched, stop): &(&WatchedJob, Option<(Crossing, f32)>)| {
            let mut owner = DefaultHasher::new();
            watched.job.user.hash(&mut owner);
            let chance = |(at, _): (Crossing, _)| Chance {
                p_failed: 1.0,
                ..at.chance(&watched.job, watched.unit)
            };
            Exposure {
                owner: owner.finish() as u32,
                time: watched.start(),
                ending: watched.ending,
                hours: watched.hours(),
                chances: Vec::from_iter(stop.map(chance)),
            }
        };
        self.each.iter().map(expose).collect()
    }

    /// What they come to.
    pub fn tally(&self) -> Tally {
        Tally::at(&self.exposures(), 1.0)
    }

    /// For each failing job that is stopped, the share of the step that had run.
    pub fn progress(&self) -> Vec<f32> {
        self.each
            .iter()
            .filter(|(job, _)| job.ending.is_failure())
            .filter_map(|it| Some(it.1?.1))
            .collect()
    }

    /// For each labelled cause: how many jobs had it, and how many of them are stopped.
    pub fn by_cause(&self) -> BTreeMap<&str, [u64; 2]> {
        let mut causes = BTreeMap::<_, [u64; 2]>::new();
        for (cause, stop) in
            self.each.iter().filter_map(|(job, stop)| Some((job.cause.as_deref()?, stop)))
        {
            let [jobs, stopped] = causes.entry(cause).or_default();
            (*jobs, *stopped) = (*jobs + 1, *stopped + u64::from(stop.is_some()));
        }
        causes
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use scull_cluster::{Accounting, Job, Resources, State, Step, Timestamp, Unit};
    use scull_series::{IdleRule, PackedSeries, PowerSeries};

    use super::*;

    /// A one-node job of 60 CPUs with no srun step, so that a minute costs one CPU-hour.
    fn example(start: Timestamp, state: State, watts: &[(f32, usize)]) -> WatchedJob {
        let readings = watts.iter().flat_map(|&(watts, ticks)| vec![watts; ticks]);
        let series = PowerSeries::from_rows([("n1".to_owned(), readings.collect())]);
        let elapsed_s = 60 * series.ticks() as i64;
        let resources = Resources { nodes: 1, cpus: 60, ..Default::default() };
        let end = start + elapsed_s;
        let job = Job { start: Some(start), end, elapsed_s, resources, state, ..Job::default() };
        let power = StepPower { step: None, start, tick_s: 60, series: PackedSeries::new(&series) };
        WatchedJob::new(job, vec![power], None, Accounting::default()).unwrap()
    }

    #[test]
    fn a_stop_frees_nothing_while_another_step_runs() {
        let mut watched = example(0, State::Failed, &[(200.0, 100)]);
        watched.job.steps = vec![Step { number: 1, start: 0, end: 600, ..Step::default() }];
        let chance = |tick| {
            Crossing::in_series(&watched, &watched.steps[0], tick, 1.0)
                .chance(&watched.job, Unit::Cpu)
        };
        assert_eq!((chance(5).used, chance(5).freed), (5.0, 0.0));
        assert_eq!((chance(30).used, chance(30).freed), (30.0, 70.0));
    }

    #[test]
    fn hours_are_counted_from_the_end_of_the_grace_period_and_classes_from_the_last_tick() {
        let hung = example(0, State::Timeout, &[(200.0, 25), (50.0, 75)]);
        let dips = example(0, State::Completed, &[(200.0, 6), (50.0, 3), (200.0, 11)]);
        let crashes = example(0, State::Failed, &[(200.0, 10)]);
        let (rule, mut replay) = (
            IdleRule { ticks: Some(1.into()), below_share: Some(0.6), ..IdleRule::default() },
            Replay::default(),
        );
        [&hung, &dips, &crashes].into_iter().for_each(|job| replay.add(job, &[&rule]).unwrap());
        let with_grace = |minutes: u64| {
            let settings =
                Settings { grace: Duration::from_secs(60 * minutes), ..Settings::default() };
            replay.stops_at(&settings.for_replay(false), 0.9)
        };
        let (short, long) = (with_grace(2).tally(), with_grace(5).tally());
        assert_eq!(
            (short.saved, short.saved_stalled, short.lost, short.denied),
            (73.0, 73.0, 8.0, 20.0)
        );
        assert_eq!((long.saved, long.denied, with_grace(5).progress()), (70.0, 0.0, vec![0.3]));
        let failed = replay.class_score(Class::Failed);
        assert_eq!((failed.precision, failed.recall), (1.0, 0.5));
    }
}
