//! One tick of the dynamic policy: list what runs, read its series and the probes' reports, run the detectors, and hand
//! all that to the engine.

mod fetching;
mod gpus;
mod looks;
mod progress;
mod recordings;
mod usage;

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use log::{error, info, warn};
use scull_cluster::{Allocation, Run, Target, TargetId, Timestamp, by_raw_id};
use scull_engine::{
    Assessor, Choices, Detector, Engine, GpuWatch, Needed, Observations, Outage, Power, RunningJob,
    SiteScorer, Tick,
};
use scull_progress::State;
use scull_store::{Policy, Store};

use self::{fetching::Fetcher, gpus::Gpus, progress::Jobs, usage::Uses};
use super::submit_records::RecordReader;

pub use self::recordings::latest_look;
use scull_engine::Watched;

use super::{
    agent::{Agent, lock},
    coverage::Coverage,
    effects::Decider,
    metrics::METRICS,
    recorder::Occasion,
};
use crate::{
    agent_status::Snapshot,
    config::Config,
    context::{engine_now, now},
    detectors,
};

/// How long a choice outlives its job, which may leave a listing for a moment.
const CHOICE_LINGERS_S: i64 = 600;

pub struct Watch {
    agent: Arc<Agent>,
    decider: Arc<Decider>,
    store: Store,
    /// `None` where the site has named no source of power.
    fetcher: Option<Fetcher>,
    /// Empty if the model could not be loaded.
    scorers: Vec<SiteScorer>,
    detectors: Vec<Box<dyn Detector>>,
    /// The site's trained model when the detectors were loaded.
    trained: Option<String>,
    had_steps: HashSet<Run>,
    reader: RecordReader,
    jobs: Jobs,
    gpus: Gpus,
    uses: Uses,
    snapshot: Snapshot,
}

impl Watch {
    pub fn new(decider: Arc<Decider>) -> Result<Watch> {
        let agent = decider.agent.clone();
        let mut watch = Watch {
            store: agent.open_store()?,
            fetcher: Fetcher::open(&agent.config(), &agent.probes)?,
            detectors: detectors::with_rules(&agent.config(), &[]),
            agent,
            decider,
            scorers: Vec::new(),
            trained: None,
            had_steps: HashSet::new(),
            reader: RecordReader::default(),
            jobs: Jobs::default(),
            gpus: Gpus::default(),
            uses: Uses::default(),
            snapshot: Snapshot::default(),
        };
        watch.trained = watch.trained_model()?;
        match watch.fetcher {
            Some(_) => watch.load_detectors(),
            None => info!("the config has no [power], so only the probes judge running jobs"),
        }
        Ok(watch)
    }

    /// Takes up a new config's source and detectors, or neither.
    pub fn replace(&mut self, new: &Config, scorers: Vec<SiteScorer>) -> Result<()> {
        if format!("{:?}", new.power) != format!("{:?}", self.agent.config().power) {
            self.fetcher = Fetcher::open(new, &self.agent.probes)?;
        }
        self.take_up(new, scorers);
        Ok(())
    }

    fn take_up(&mut self, config: &Config, scorers: Vec<SiteScorer>) {
        for site in &scorers {
            info!("the dynamic model is {}", detectors::title(&*site.scorer));
            if !site.is_armed() {
                let name = site.scorer.name();
                info!(
                    "it is not validated on this site's data, so it only warns; dynamic.trust_model = {name:?} overrides that"
                );
            }
        }
        (self.detectors, self.scorers) = (detectors::with_rules(config, &scorers), scorers);
    }

    /// At once, since the next tick may be far off.
    pub fn note_reload(&mut self, refusal: Option<String>) {
        METRICS.set("reload_refused", &[], refusal.is_some());
        self.snapshot.reload_refused = refusal;
        if self.snapshot.at > 0 {
            self.snapshot.save(&self.store).ok();
        }
    }

    fn trained_model(&self) -> Result<Option<String>> {
        Ok(self.store.active_model(Policy::Dynamic)?.map(|record| record.name))
    }

    fn load_detectors(&mut self) {
        let config = self.agent.config();
        match detectors::of_site(&config, &self.agent.state_dir) {
            Ok(scorers) => self.take_up(&config, scorers),
            Err(error) if !self.scorers.is_empty() => {
                error!("the old dynamic model stays: {error:#}")
            }
            Err(error) => error!(
                "running steps are not judged until the model is fixed and SIGHUP is sent: {error:#}"
            ),
        }
    }

    pub fn tick(&mut self, time: Timestamp) -> Result<()> {
        let (config, began) = (self.agent.config(), engine_now());
        let listed = self.agent.allocations_at(time);
        let timing = [began.uptime, engine_now().uptime - began.uptime];
        let watched = listed.and_then(|allocations| self.watch(&allocations, time, timing));
        let was_cut_short = watched.is_err();
        let watched = watched.flatten();

        let (snapshot, detectors) = (&mut self.snapshot, &self.scorers);
        for row in snapshot.watched.iter_mut().filter(|_| was_cut_short) {
            (row.p_failed, row.warning, row.lasted_s) = (None, None, None);
            row.skipped = Some("the agent's last look at it failed".to_owned());
        }
        (snapshot.at, snapshot.tick_s, snapshot.enforces) =
            (began.time, config.tick.as_secs() as i64, config.enforces());
        let brakes =
            self.decider.with_engine(|it| (it.sees(Outage::Steps), it.caps_reached(now())));
        (snapshot.many_sick, snapshot.caps_reached) = brakes.unwrap_or_default();
        snapshot.trouble = watched.as_ref().err().map(|error| format!("{error:#}"));
        snapshot.cannot_stop = detectors::why_nothing_can_stop(
            &config,
            detectors,
            self.agent.knowledge().model.as_ref(),
        );
        METRICS.note_tick(snapshot, (engine_now().uptime - began.uptime).as_secs_f64());
        let saved = snapshot.save(&self.store);
        // An objection needs Slurm or the store too.
        if was_cut_short || saved.is_err() {
            self.decider.with_engine(Engine::interrupt);
        }
        watched.and(saved)
    }

    /// The inner error is one that the engine was told of, or that came after it.
    fn watch(
        &mut self,
        allocations: &Arc<[Allocation]>,
        time: Timestamp,
        [began, slurm_took]: [Duration; 2],
    ) -> Result<Result<()>> {
        let (config, trained) = (self.agent.config(), self.trained_model()?);
        if std::mem::replace(&mut self.trained, trained) != self.trained {
            self.load_detectors();
        }
        let choices = &self.agent.choices(&self.store, None)?;
        self.remember(allocations)?;
        self.reader.keep_only(allocations.iter().map(Allocation::leader));
        self.note_steps(allocations, choices);
        let by_job: Vec<Vec<_>> =
            allocations.iter().map(|job| Target::all(job, &self.had_steps).collect()).collect();
        let targets = by_job.concat();
        let fetch =
            |it: &mut Fetcher| it.fetch(&config, &self.store, &targets, (time, allocations));
        let read = self.fetcher.as_mut().map_or(Ok(()), fetch);
        let traces = self.fetcher.as_ref().map(|it| &it.traces);

        let reports = self.agent.probes.fresh(config.tick);
        let blames = self.decider.with_engine(|it| it.sees(Outage::Steps)) != Some(true);
        self.jobs.follow((&config, &self.store), (allocations, &reports), engine_now(), blames)?;
        let series = traces.filter(|_| read.is_ok()).map(|it| &it.of_jobs);
        self.gpus.follow(allocations, (series, &reports), (time, config.tick));
        METRICS.set("probes", &[], reports.len() as f64);
        for state in State::ALL {
            METRICS.set("jobs", &[state.name()], self.jobs.count(state) as f64);
        }
        if let Some(alert) = self.jobs.alert_of_blocked(&config.progress, now()) {
            self.agent.notifier().raise(&alert);
        }

        self.detectors.iter_mut().for_each(|detector| detector.begin_tick());
        let series_of = |target: &Target<'_>| {
            let (traces, id) = (traces.ok_or("it has no readings")?, target.id());
            Some(traces.evidence(&id))
                .filter(|all| !all.is_empty())
                .ok_or_else(|| traces.why_no_evidence(&id))
        };
        let instructions = &self.store.instructions(None, now())?;
        let mut assessor = Assessor {
            settings: &config.engine_settings(),
            seen: Observations {
                now: engine_now(),
                instructions,
                choices,
                records: &self.reader.records,
            },
            power: match traces {
                None => Power::NotSetUp,
                Some(_) if read.is_err() => Power::Down,
                Some(_) => Power::Read(&series_of),
            },
            detectors: &mut self.detectors,
        };
        let looks = allocations.iter().zip(&by_job).flat_map(|(allocation, targets)| {
            let probed = self.jobs.of(allocation).map(|followed| &followed.probed);
            assessor.assess(RunningJob {
                allocation,
                targets,
                probed,
                gpus: self.gpus.of(allocation),
            })
        });
        let (assessments, rows): (Vec<_>, Vec<_>) = looks.unzip();
        let ids: Vec<_> = assessments.iter().map(|it| Some(it.as_ref()?.target.id())).collect();
        let assessments: Vec<_> = assessments.into_iter().flatten().collect();

        let needed = assessments.iter().filter_map(|assessment| {
            Some((
                assessment.target.allocation.leader(),
                assessment.needs_record(choices, &self.reader.records)?,
            ))
        });
        let needed: Vec<_> = needed.collect();
        self.reader.read(&self.agent, needed.into_iter());

        let tick = Tick { began, slurm_took, allocations, assessments: &assessments };
        let mut is_stale = false;
        let occasion = Occasion { user: None, choices, records: &self.reader.records, allocations };
        let decided = self.decider.run(occasion, |engine, seen, _| {
            let effects = engine.tick(seen, tick);
            is_stale = engine.is_stale();
            Ok(effects)
        });
        for (decision, run) in self.decider.take_probes_decisions() {
            if let Err(error) =
                recordings::keep(&self.store, (decision, &run), allocations, &reports)
            {
                warn!("keeping the observations of job {}: {error:#}", run.id);
            }
        }
        decided?;

        let under_notice = self.decider.with_engine(|it| it.under_notice());
        let has_notice = |id: &TargetId| under_notice.as_ref().is_some_and(|all| all.contains(id));
        let with_notice = |(row, id): (Option<Watched>, Option<TargetId>)| {
            let whole = id.clone().map(|id| TargetId { step: None, ..id });
            Some(Watched { has_notice: id.iter().chain(&whole).any(has_notice), ..row? })
        };
        self.snapshot.watched = rows.into_iter().zip(ids).filter_map(with_notice).collect();
        let coverage = traces.filter(|_| read.is_ok()).map(|it| Coverage::of(&targets, it));
        let mut coverage = coverage.unwrap_or_default();
        let is_known = |it: &&Allocation| {
            self.jobs.of(it).is_some_and(|it| it.probed.progress.answer.state != State::Unknown)
                || self.gpus.of(it).and_then(GpuWatch::waste).is_some()
        };
        allocations.iter().filter(is_known).for_each(|it| coverage.add_whole(it));
        coverage.record(&self.store, allocations, time, config.tick.as_secs() as i64)?;
        self.uses.follow((&config, &self.store), (allocations, &reports, &self.jobs), now())?;
        self.forewarn_and_list(allocations, choices)?;
        Ok(read.and_then(|()| {
            ensure!(
                !is_stale,
                "the agent was so slow that its readings are old, so it did not act on them"
            );
            Ok(())
        }))
    }

    /// Warns owners of the trouble that their jobs are heading for, and stores the rows of `scull top`.
    fn forewarn_and_list(&mut self, allocations: &[Allocation], choices: &Choices) -> Result<()> {
        let mut coming = self.uses.coming(allocations);
        self.decider.with_engine(|engine| {
            coming.retain(|(_, job, warning)| engine.would_forewarn(job, warning.trouble))
        });
        let leaders = coming.iter().map(|(allocation, ..)| allocation.leader());
        let unread: Vec<_> =
            leaders.filter(|job| self.reader.records.of(&job.id).is_none()).collect();
        self.reader.read(&self.agent, unread.into_iter().map(|job| (job, Needed::Accounts)));
        let occasion = Occasion { user: None, choices, records: &self.reader.records, allocations };
        self.decider.run(occasion, |engine, seen, _| Ok(engine.forewarn(seen, &coming)))?;

        let instructions = &self.store.instructions(None, now())?;
        let seen = &Observations {
            now: engine_now(),
            instructions,
            choices,
            records: &self.reader.records,
        };
        let standing =
            |job: &Allocation| self.decider.with_engine(|engine| engine.standing(seen, job))?;
        let rows = self.uses.rows(allocations, &self.jobs, standing, now());
        self.store.atomically(|| self.store.set_running(&rows))
    }

    /// Shares the jobs with the other threads, and stores what their owners have reported of them.
    fn remember(&self, allocations: &[Allocation]) -> Result<()> {
        let (jobs, verified) =
            (by_raw_id(allocations), lock(&self.agent.unverified).listed_in(allocations));
        let raw_ids = jobs.keys().copied().collect();
        *self.agent.recent_jobs() = jobs;
        self.store.atomically(|| {
            verified.iter().try_for_each(|(key, choice)| self.store.put_choice(*key, choice))?;
            self.store.forget_choices(&raw_ids, now() - CHOICE_LINGERS_S)
        })?;
        lock(&self.agent.unverified).forget(&verified);
        Ok(())
    }

    /// Notes which jobs have had a step.
    fn note_steps(&mut self, allocations: &[Allocation], choices: &Choices) {
        let reported: HashSet<_> =
            choices.keys().filter(|key| key.step.is_some()).map(|key| (key.job, key.uid)).collect();
        let has_had_steps = |it: &&Allocation| {
            !it.steps.is_empty()
                || self.had_steps.contains(&it.leader().run())
                || self
                    .reader
                    .records
                    .of(&it.leader().id)
                    .is_some_and(|record| record.steps.iter().flatten().next().is_some())
                || it.components.iter().any(|job| reported.contains(&(job.raw_id, job.uid)))
        };
        self.had_steps =
            allocations.iter().filter(has_had_steps).map(|it| it.leader().run()).collect();
    }

    /// Nobody is left waiting for a stop that won't come, and no level is lost.
    pub fn close(self) -> Result<()> {
        self.decider.run(Occasion::default(), |engine, seen, _| Ok(engine.close(seen.now)))?;
        self.uses.save_all(&self.store)?;
        let has_news = !lock(&self.agent.unverified).all().is_empty();
        if has_news { self.remember(&self.agent.slurm.allocations()?) } else { Ok(()) }
    }
}
