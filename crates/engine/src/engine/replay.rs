//! Runs the engine with nothing carried out: in shadow mode, and on finished jobs.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use scull_cluster::{
    ActiveJob, Allocation, Job, Level, Outcome, State, Target, Thresholds, Timestamp, Verdict,
    WholeStep,
};
use scull_series::WatchedJob;

use super::{
    Assessed, Assessment, Effect, Engine, Entry, EntryId, Now, Observations, Reply, Request, Tick,
};
use crate::{
    Action, Asked, Choices, Decision, Facts, Finding, Instructions, JobPolicy, Levels, Moment,
    Settings, SubmitRecords,
};

impl Engine {
    /// What is left to do of some effects: all of them, unless this is shadow mode.
    pub fn in_its_mode(
        &mut self,
        seen: &Observations<'_>,
        allocations: &[Allocation],
        effects: Vec<Effect>,
    ) -> Vec<Effect> {
        if self.settings.is_shadow { self.rehearse(seen, allocations, effects) } else { effects }
    }

    /// Goes on as if each effect of a new decision had worked, and gives what is left to do: the
    /// records as shadow mode keeps them, the alerts, and the undoing of what an enforcing agent did.
    fn rehearse(
        &mut self,
        seen: &Observations<'_>,
        allocations: &[Allocation],
        effects: Vec<Effect>,
    ) -> Vec<Effect> {
        let (mut queue, mut left) = (VecDeque::from(effects), Vec::new());
        while let Some(effect) = queue.pop_front() {
            let (id, reply) = match effect {
                Effect::Record(id @ EntryId::New(_), Entry::Decision(decision)) => {
                    left.extend(
                        decision.in_shadow().map(|kept| Effect::Record(id, Entry::Decision(kept))),
                    );
                    continue;
                }
                _ if matches!(effect, Effect::Record(..))
                    || !matches!(effect.entry(), Some(EntryId::New(_))) =>
                {
                    left.push(effect);
                    continue;
                }
                Effect::Notify(id, _)
                | Effect::Answer(id, _)
                | Effect::Tell(id, _)
                | Effect::TellAdmin(id, _) => (id, Reply::Delivered(true)),
                Effect::Apply(id, _) => (id, Reply::Applied(Ok(()))),
                Effect::LookAgain(id, job) => (
                    id,
                    Reply::Found(
                        allocations.iter().find(|all| all.component(&job).is_some()).cloned(),
                    ),
                ),
                Effect::ListDependents(id) => (id, Reply::Dependents([].into())),
                Effect::AskEnding(id, _) => (id, Reply::Ending(Some(State::Cancelled))),
                Effect::Stop(id, _) => (id, Reply::Ended(Outcome::Done)),
                Effect::Record(..)
                | Effect::Email(..)
                | Effect::Try(..)
                | Effect::Alert(_)
                | Effect::Log(_) => continue,
            };
            // First, as the agent has it, so that each decision is seen through before the next.
            self.reply(seen, id, reply).into_iter().rev().for_each(|next| queue.push_front(next));
        }
        left
    }

    /// Whether it would stop a finished job before the job, or one of its steps, ran; or else
    /// whether a brake is why not.
    pub fn replay_request(
        &mut self,
        (moment, at): (Moment, Timestamp),
        (job, step): (&Job, Option<u32>),
        level: Level,
        finding: Finding,
    ) -> Result<(), bool> {
        let (job, instructions) = (&ActiveJob::of_history(job), &Instructions::default());
        let (choices, records) = (&Choices::new(), &SubmitRecords::default());
        let seen = &Observations { now: now_at(at), instructions, choices, records };
        let asked = Asked { flag: Some(level.name()), ..Asked::default() };
        let policy =
            JobPolicy::of(&self.settings.rules, instructions, &Facts::of(job), None, asked);
        let policy = JobPolicy {
            is_confirmed: true,
            ..policy.ok().filter(JobPolicy::may_stop).ok_or(false)?
        };
        let is_stop = finding.verdict(policy.level) == Verdict::Stop;
        let request =
            Request { moment, job, allocation: None, step, policy, was_warned: false, finding };
        let effects = self.request(seen, request);
        stops(self.rehearse(seen, &[], effects)).next().map(drop).ok_or(is_stop)
    }
}

impl Settings {
    /// For asking what each level would do. A site that only notifies so far, or allows only the
    /// milder levels, wants to know that too; its rules for single jobs stand.
    pub fn for_replay(mut self, with_brakes: bool) -> Arc<Settings> {
        self.rules.levels = Levels::default();
        if self.rules.action == Action::Notify {
            self.rules.action = Action::CancelJob;
        }
        let brakes = self.brakes.filter(|_| with_brakes);
        Arc::new(Settings { brakes, sparing: None, has_plugin: false, is_shadow: false, ..self })
    }
}

fn now_at(time: Timestamp) -> Now {
    Now { time, uptime: Duration::from_secs(time.max(0) as u64) }
}

fn stops(effects: Vec<Effect>) -> impl Iterator<Item = Decision> {
    effects.into_iter().filter_map(|effect| match effect {
        Effect::Record(_, Entry::Decision(decision)) => {
            Some(decision).filter(Decision::stopped_in_shadow)
        }
        _ => None,
    })
}

/// A finished job, with what each detector made of it.
pub struct ScoredJob<'a> {
    /// The job.
    pub watched: &'a WatchedJob,
    /// By step, detector and tick: what is held against the threshold, or NaN with no evidence.
    pub scores: Vec<Vec<Vec<f32>>>,
}

/// Where a replayed job is stopped.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub struct ReplayedStop {
    /// The place of the step among those whose readings were kept.
    pub step: usize,
    pub tick: usize,
    pub score: f32,
}

impl ScoredJob<'_> {
    /// The place of each step that has readings at a time, with its tick.
    fn steps_at(&self, time: Timestamp) -> impl Iterator<Item = (usize, usize)> {
        self.watched.steps.iter().enumerate().filter_map(move |(place, step)| {
            let tick = usize::try_from((time - step.start).div_euclid(step.tick_s)).ok()?;
            (tick < self.scores[place][0].len()).then_some((place, tick))
        })
    }

    fn ticks(&self) -> [Timestamp; 2] {
        let steps = self.watched.steps.iter().zip(&self.scores);
        let end = steps.map(|(step, scores)| step.time_of(scores[0].len())).max();
        [self.watched.steps[0].start, end.unwrap_or_default().min(self.watched.job.end)]
    }

    fn allocation_at(&self, time: Timestamp, level: Level) -> Allocation {
        let WatchedJob { job, steps, .. } = self.watched;
        let running =
            job.steps.iter().filter(|it| (it.start..it.end).contains(&time)).map(|it| it.number);
        let mut numbers: Vec<_> =
            self.steps_at(time).filter_map(|it| steps[it.0].step).chain(running).collect();
        numbers.sort_unstable();
        numbers.dedup();
        Allocation {
            components: vec![ActiveJob {
                comment: format!("scull={level}"),
                ..ActiveJob::of_history(job)
            }],
            steps: numbers.into_iter().map(|number| WholeStep::of(&job.id, number)).collect(),
        }
    }

    fn assess<'a>(
        &self,
        (place, tick): (usize, usize),
        allocation: &'a Allocation,
        thresholds: &[Thresholds],
    ) -> Assessment<'a> {
        let scores = self.scores[place].iter().map(|row| row[tick]).zip(thresholds);
        let finding = |(score, &thresholds): (f32, _)| Finding::of_score(score, thresholds);
        let findings: Vec<_> = scores.filter(|it| !it.0.is_nan()).map(finding).collect();
        let assessed = if findings.is_empty() {
            Assessed::Skipped(String::new())
        } else {
            Assessed::Judged(findings)
        };
        let step =
            allocation.steps.iter().find(|it| Some(it.number) == self.watched.steps[place].step);
        Assessment { target: Target { allocation, step }, assessed, progress: None }
    }
}

/// Where each job would be stopped, were all at this level. `thresholds` has each detector's.
pub fn replay(
    settings: &Arc<Settings>,
    jobs: &[ScoredJob<'_>],
    level: Level,
    thresholds: &[Thresholds],
) -> Vec<Option<ReplayedStop>> {
    // Only the brakes make one job's fate depend on another's.
    let together = if settings.brakes.is_some() { jobs.len().max(1) } else { 1 };
    jobs.chunks(together)
        .flat_map(|jobs| replay_together(settings, jobs, level, thresholds))
        .collect()
}

fn replay_together(
    settings: &Arc<Settings>,
    jobs: &[ScoredJob<'_>],
    level: Level,
    thresholds: &[Thresholds],
) -> Vec<Option<ReplayedStop>> {
    let tick_s =
        jobs.iter().flat_map(|job| &job.watched.steps).map(|it| it.tick_s).min().unwrap_or(1);
    let tick = Duration::from_secs(tick_s as u64);
    let mut engine = Engine::new(match settings.tick == tick {
        true => settings.clone(),
        false => Arc::new(Settings { tick, ..Settings::clone(settings) }),
    });
    // A spared job is there once more for each stopped one that it stands for, and runs once.
    let run_of = |job: &ScoredJob<'_>| (job.watched.job.id.clone(), job.watched.start());
    let unique: HashMap<_, _> = jobs.iter().map(|job| (run_of(job), job)).collect();
    let mut waiting: Vec<_> = unique.into_values().map(|job| (job.ticks(), job)).collect();
    waiting.sort_by_cached_key(|&(ticks, job)| std::cmp::Reverse((ticks, run_of(job))));
    let (mut running, mut stopped, mut time) =
        (Vec::<(_, &ScoredJob<'_>)>::new(), HashMap::new(), Timestamp::MIN);
    let (instructions, choices) = (&Instructions::default(), &Choices::new());
    let records = &SubmitRecords::plain();
    while let Some(next) =
        running.first().map(|_| time + tick_s).or(waiting.last().map(|it| it.0[0]))
    {
        time = next;
        running.extend(std::iter::from_fn(|| waiting.pop_if(|([first, _], _)| *first <= time)));
        running.retain(|([_, end], _)| time < *end);
        let calls_for_stop = |&(_, job): &(_, &ScoredJob<'_>)| {
            job.steps_at(time).any(|(place, tick)| {
                job.scores[place]
                    .iter()
                    .zip(thresholds)
                    .any(|(row, it)| it.is_reached_by(row[tick]))
            })
        };
        if settings.brakes.is_none()
            && engine.open.is_empty()
            && !running.iter().any(calls_for_stop)
        {
            continue;
        }
        let allocations: &[_] =
            &running.iter().map(|(_, job)| job.allocation_at(time, level)).collect::<Vec<_>>();
        let assessments: Vec<_> = (running.iter().zip(allocations))
            .flat_map(|((_, job), all)| {
                job.steps_at(time).map(|at| job.assess(at, all, thresholds))
            })
            .collect();
        let seen = &Observations { now: now_at(time), instructions, choices, records };
        let (began, slurm_took) = (seen.now.uptime, Duration::ZERO);
        let effects =
            engine.tick(seen, Tick { began, slurm_took, allocations, assessments: &assessments });
        for stop in stops(engine.rehearse(seen, allocations, effects)) {
            let is_it = |(_, job): &mut (_, &ScoredJob<'_>)| {
                stop.job.as_ref().is_some_and(|run| (run.id.clone(), run.start) == run_of(job))
            };
            for (_, job) in running.extract_if(.., is_it) {
                let at = job
                    .steps_at(time)
                    .find(|&(place, _)| job.watched.steps[place].step == stop.step);
                stopped.extend(at.map(|(step, tick)| {
                    (
                        run_of(job),
                        ReplayedStop { step, tick, score: stop.p_failed.unwrap_or_default() },
                    )
                }));
            }
        }
    }
    jobs.iter().map(|job| stopped.get(&run_of(job)).copied()).collect()
}
