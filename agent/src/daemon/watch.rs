//! One tick of the dynamic policy: list what runs, read its power, and judge it.

mod pulse;
mod scripts;

use std::{collections::HashSet, path::PathBuf, sync::Arc, time::Instant};

use anyhow::{Context as _, Result, ensure};
use log::{error, info};
use scull_policy::{decision::Run, job::Timestamp};
use scull_slurm::{Allocation, by_raw_id};
use scull_store::Policy;
use scull_telemetry::Source;

use self::{pulse::Pulse, scripts::Scripts};
use super::{
    Agent,
    coverage::Coverage,
    judge::{Scored, Scorer},
    metrics::METRICS,
    occupancy::Occupancy,
    power::{MOST_TICKS_FETCHED, Traces},
    schedule::Schedule,
    stops::Stops,
    target::{Choices, Target},
    terms::{Finding, Skipped},
};
use crate::{
    config::{Config, Mode},
    context::{Context, now},
    user_commands::status::{Snapshot, Watched},
};

/// How long a choice outlives its job, which may not have been listed yet when it was made.
const CHOICE_LINGERS_S: i64 = 600;
const NO_POWER: &str = "its power can't be read just now";
const TOO_OLD: &str = "the tick ran so long that its readings are old";
const SCRIPT_UNREAD: &str = "its script has not been read yet";
const BETWEEN_STEPS: &str = "it is between srun steps";

pub struct Watch {
    agent: Arc<Agent>,
    state_dir: PathBuf,
    stops: Stops,
    /// `None` where the site has named no source of power.
    traces: Option<Traces>,
    /// `None` if the model could not be loaded.
    scorer: Option<Scorer>,
    /// The site's trained model when the scorer was loaded.
    trained: Option<String>,
    /// Such a job between steps is running its script, which says nothing by being idle.
    had_steps: HashSet<Run>,
    scripts: Scripts,
    pulse: Pulse,
    previous: (Timestamp, Arc<[Allocation]>),
}

impl Watch {
    pub fn new(agent: &Arc<Agent>, context: &Context) -> Result<Watch> {
        let mut watch = Watch {
            agent: agent.clone(),
            state_dir: context.state_dir.clone(),
            stops: Stops::new(agent.clone())?,
            traces: open_traces(&context.config)?,
            scorer: None,
            trained: None,
            had_steps: HashSet::new(),
            scripts: Scripts::default(),
            pulse: Pulse::default(),
            previous: Default::default(),
        };
        watch.trained = watch.trained_model()?;
        if watch.traces.is_some() {
            watch.load_scorer();
        } else {
            info!("the config has no [power], so running steps are not judged");
        }
        Ok(watch)
    }

    /// Takes up a new config's source and model, or neither.
    pub fn replace(&mut self, new: &Config, scorer: Scorer) -> Result<()> {
        if format!("{:?}", new.power) != format!("{:?}", self.agent.config().power) {
            self.traces = open_traces(new)?;
        }
        self.scorer.insert(scorer).announce();
        Ok(())
    }

    fn trained_model(&self) -> Result<Option<String>> {
        Ok(self.agent.store().active_model(Policy::Dynamic)?.map(|record| record.name))
    }

    fn load_scorer(&mut self) {
        let config = Config::clone(&self.agent.config());
        match Scorer::load(&Context { config, state_dir: self.state_dir.clone(), json: false }) {
            Ok(scorer) => self.scorer.insert(scorer).announce(),
            Err(error) if self.scorer.is_some() => error!("the old dynamic model stays: {error:#}"),
            Err(error) => error!(
                "running steps are not judged until the model is mended and SIGHUP is sent: {error:#}"
            ),
        }
    }

    pub fn tick(&mut self, time: Timestamp, schedule: &Schedule) -> Result<()> {
        let (config, began) = (self.agent.config(), Instant::now());
        let mut snapshot = Snapshot {
            at: now(),
            tick_s: config.tick.as_secs() as i64,
            enforces: config.mode == Mode::Enforce,
            ..Snapshot::default()
        };
        let watched = self.agent.allocations_at(time).and_then(|allocations| {
            // It stays empty if the source can't be read.
            let mut coverage = Coverage::default();
            let watched =
                self.tick_with(&allocations, time, schedule, &mut coverage, &mut snapshot.watched);
            let tallied = coverage.record(&self.agent.store(), &allocations, time, snapshot.tick_s);
            self.previous = (time, allocations);
            watched.and(tallied)
        });
        snapshot.many_sick = self.pulse.many_are_sick();
        snapshot.trouble = watched.as_ref().err().map(|error| format!("{error:#}"));
        METRICS.note_tick(&snapshot, began.elapsed().as_secs_f64());
        watched.and(snapshot.save(&self.agent.store()))
    }

    fn tick_with(
        &mut self,
        allocations: &[Allocation],
        time: Timestamp,
        schedule: &Schedule,
        coverage: &mut Coverage,
        rows: &mut Vec<Watched>,
    ) -> Result<()> {
        let trained = self.trained_model()?;
        if std::mem::replace(&mut self.trained, trained) != self.trained {
            self.load_scorer();
        }
        let choices = self.remember(allocations)?;
        let targets = self.targets(allocations, &choices);
        self.stops.review(allocations, &targets.iter().map(Target::key).collect())?;
        if let Err(error) = self.read_power(&targets, allocations, time) {
            for target in &targets {
                self.stops.lapse(&target.key(), NO_POWER)?;
                let row = Watched::of(target.job(), target.step.map(|step| step.number));
                rows.push(Watched {
                    skipped: Some(NO_POWER.to_owned()),
                    has_notice: self.stops.has_notice(&target.key()),
                    ..row
                });
            }
            return Err(error);
        }
        if let Some(traces) = &self.traces {
            *coverage = Coverage::of(&targets, traces);
        }

        let scores = self.score(&targets, &choices)?;
        self.pulse.take(&self.agent, &scores);
        let mut first_error = Ok(());
        for (target, scored) in targets.iter().zip(scores).take_while(|_| !schedule.is_stopping()) {
            let mut row = Watched::of(target.job(), target.step.map(|step| step.number));
            let finding = match scored {
                Ok((p_failed, finding)) => {
                    row.p_failed = Some(p_failed);
                    // Their owners can do nothing about a sick cluster, so they aren't even warned.
                    match finding.filter(|_| !self.pulse.many_are_sick()) {
                        Some(found) if self.scripts.has_read(&target.job().run()) => Ok(found),
                        Some(_) => Err(SCRIPT_UNREAD.to_owned()),
                        None => Err("it has recovered".to_owned()),
                    }
                }
                Err(why) => {
                    row.skipped = Some(why.clone());
                    Err(why)
                }
            };
            let followed = match schedule.is_stale(time) {
                true => self.stops.lapse(&target.key(), TOO_OLD),
                false => self.stops.follow(target, finding, &choices),
            };
            first_error =
                first_error.and(followed.with_context(|| format!("job {}", target.job().id)));
            rows.push(Watched { has_notice: self.stops.has_notice(&target.key()), ..row });
        }
        let between_steps = allocations.iter().filter(|whole| {
            whole.steps.is_empty() && self.had_steps.contains(&whole.leader().run())
        });
        rows.extend(between_steps.map(|whole| Watched {
            skipped: Some(BETWEEN_STEPS.to_owned()),
            ..Watched::of(whole.leader(), None)
        }));
        ensure!(!schedule.is_stale(time), "{TOO_OLD}, so it did not act on them all");
        first_error
    }

    fn read_power(
        &mut self,
        targets: &[Target<'_>],
        allocations: &[Allocation],
        time: Timestamp,
    ) -> Result<()> {
        let Some(traces) = &mut self.traces else { return Ok(()) };
        let keys: HashSet<_> = targets.iter().map(Target::key).collect();
        let finished = traces.take_finished(|key| keys.contains(key));
        if !finished.is_empty() && !self.agent.config().dynamic.keep_power.is_zero() {
            let store = self.agent.store();
            store.atomically(|| {
                finished
                    .iter()
                    .try_for_each(|(key, power)| store.put_step_power(&key.run.id, power))
            })?;
        }
        if targets.is_empty() {
            return Ok(());
        }
        let time = traces.latest_readable(time);
        let lacking = traces.earliest_lacking(targets, time)?;
        let (from, occupancy) = occupancy(&self.agent, &self.previous, allocations, lacking, time)?;
        traces.extend(targets, from, time, &occupancy)
    }

    fn score(
        &mut self,
        targets: &[Target<'_>],
        choices: &Choices,
    ) -> Result<Vec<Result<Scored, Skipped>>> {
        let (config, wishes) = (self.agent.config(), self.agent.store().user_settings(None)?);
        self.scripts.begin_tick(&targets.iter().map(|target| target.job().run()).collect());
        self.scorer.iter_mut().for_each(Scorer::begin_tick);
        let score = |target: &Target<'_>| {
            let traces = self
                .traces
                .as_ref()
                .filter(|_| config.dynamic.enabled)
                .ok_or("the dynamic policy is off")?;
            let scorer = self.scorer.as_mut().ok_or("the model could not be loaded")?;
            let scored = scorer.judge(traces, target, target.terms(&config, choices, &wishes)?)?;
            scored
                .1
                .as_ref()
                .map_or(Ok(()), |finding| self.look_closer(target, finding))
                .map(|()| scored)
        };
        Ok(targets.iter().map(score).collect())
    }

    /// Questions that cost a query each, and so are asked only of a target that looks sick. One
    /// that must wait for its turn counts as sick, and is not acted on.
    fn look_closer(&mut self, target: &Target<'_>, finding: &Finding) -> Result<(), Skipped> {
        let (agent, job) = (&self.agent, target.job());
        if self.scripts.take_turn(&job.run()) {
            if target.step.is_none()
                && ran_steps(agent, target).map_err(|error| format!("{error:#}"))?
            {
                self.had_steps.insert(job.run());
                return Err(BETWEEN_STEPS.to_owned());
            }
            self.scripts.note(job.run(), agent.exempt_by_script(job, finding.terms));
        }
        self.scripts
            .idle_by_design(&job.run())
            .filter(|_| finding.terms.script_may_exempt)
            .map_or(Ok(()), |what| Err(format!("exempt: it is {what}")))
    }

    /// Shares the jobs with the gate, and gives the owners' choices for them.
    fn remember(&self, allocations: &[Allocation]) -> Result<Choices> {
        let jobs = by_raw_id(allocations);
        let raw_ids = jobs.keys().copied().collect();
        *self.agent.recent_jobs() = jobs;
        let store = self.agent.store();
        store.forget_choices(&raw_ids, now() - CHOICE_LINGERS_S)?;
        store.choices()
    }

    fn targets<'a>(&mut self, allocations: &'a [Allocation], choices: &Choices) -> Vec<Target<'a>> {
        let reported: HashSet<_> = choices
            .keys()
            .filter(|key| key.step.is_some())
            .map(|key| (key.raw_job_id, key.uid))
            .collect();
        let has_had_steps = |allocation: &&Allocation| {
            !allocation.steps.is_empty()
                || self.had_steps.contains(&allocation.leader().run())
                || allocation.components.iter().any(|job| reported.contains(&(job.raw_id, job.uid)))
        };
        self.had_steps = allocations
            .iter()
            .filter(has_had_steps)
            .map(|allocation| allocation.leader().run())
            .collect();
        let targets_of = |allocation: &'a Allocation| {
            let whole = (!self.had_steps.contains(&allocation.leader().run())).then_some(None);
            allocation
                .steps
                .iter()
                .map(Some)
                .chain(whole)
                .map(move |step| Target { allocation, step })
        };
        allocations
            .iter()
            .filter(|allocation| !allocation.leader().completing)
            .flat_map(targets_of)
            .collect()
    }

    pub fn close(self) {
        self.stops.close();
    }
}

/// Steps that began and ended unseen, between ticks or before a restart.
fn ran_steps(agent: &Agent, target: &Target<'_>) -> Result<bool> {
    for job in &target.allocation.components {
        if !agent.slurm.finished_steps(&job.id, job.start)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Who was on which node since `lacking`, and the tick from which that is known.
fn occupancy(
    agent: &Agent,
    (previous_time, previous): &(Timestamp, Arc<[Allocation]>),
    allocations: &[Allocation],
    lacking: Timestamp,
    time: Timestamp,
) -> Result<(Timestamp, Occupancy)> {
    let (tick_s, store) = (agent.config().tick.as_secs() as i64, agent.store());
    // A neighbour that left unseen would look like a fall in power, so the past is read only
    // where sacct says who was there.
    let knows_past = store.synced_until()?.is_some_and(|until| until >= time - 2 * tick_s - 60);
    let from = if knows_past { lacking } else { time };
    let mut occupancy = Occupancy::default();
    occupancy.add_active(allocations, time);
    occupancy.add_active(previous, *previous_time);
    occupancy.add_ended(&store.ended_since(from - tick_s)?);
    Ok((from, occupancy))
}

fn open_traces(config: &Config) -> Result<Option<Traces>> {
    let source = config
        .power
        .as_ref()
        .map(|power| Source::open(power, config.slurm_client()))
        .transpose()?;
    Ok(source.map(|source| Traces::new(source, config.tick.as_secs() as i64, MOST_TICKS_FETCHED)))
}
