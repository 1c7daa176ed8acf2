//! A cluster, a store and an agent around the engine. It checks the design's promises at each act,
//! from its own account of what happened and not from the engine's.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use scull_cluster::{
    ActiveJob, ActiveStep, Alert, Allocation, Change, Level, Outcome, RawJobId, Recipient, Target,
    Thresholds, Verdict,
};
use scull_engine::{
    Action, Assessed, Assessment, Brakes, Choices, Decision, Effect, Engine, EntryId, Facts,
    Finding, Instructions, JobPolicy, Moment, Now, Observations, PAUSE_SIGNAL, Reply, Request,
    Script, Settings, StopOrder, Tick, notice::for_owner,
};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const THRESHOLDS: Thresholds =
    Thresholds { cautious: Some(0.95), balanced: Some(0.9), aggressive: Some(0.7) };
pub const HUNG: f32 = 0.99;

pub fn settings() -> Settings {
    Settings {
        brakes: Some(Brakes::default()),
        grace: 2 * MINUTE,
        tick: MINUTE,
        has_commands: true,
        ..Settings::default()
    }
}

pub fn finding(detector: &str, score: f32, is_armed: bool) -> Finding {
    let reason = "n1 fell".to_owned();
    Finding {
        detector: detector.into(),
        p_failed: score,
        stop_score: score,
        thresholds: THRESHOLDS,
        is_armed,
        reason,
        ..Finding::default()
    }
}

pub type Event = fn(&mut Site);

pub struct Job {
    pub now: Allocation,
    /// What the detectors hold against each of its steps; `None` with no evidence.
    pub findings: Option<Vec<Finding>>,
    pub script: Script,
    pub dies_of_signals: bool,
    pub is_shell_paused: bool,
    pub ending: Option<&'static str>,
    /// What its owner was told, in its output or by the plugin.
    pub output: Vec<String>,
    pub signals: Vec<&'static str>,
    /// By step, the uptime of a notice that has not been called off.
    noticed: HashMap<Option<u32>, Duration>,
}

/// What goes wrong, for as long as it is set.
#[derive(Default, Clone, Copy)]
pub struct Faults {
    pub slurm_is_down: bool,
    pub slurm_is_slow: bool,
    pub disk_is_full: bool,
    pub power_is_down: bool,
    pub messages_are_lost: bool,
    pub cancels_fail: bool,
    pub accounts_lack_steps: bool,
    /// The agent is killed after so many more effects.
    pub killed_after: Option<usize>,
    /// Each owner keeps their job between the tick and the last look.
    pub keeps_at_last_look: bool,
}

pub struct Site {
    pub settings: Settings,
    pub enforces: bool,
    pub jobs: Vec<Job>,
    pub instructions: Instructions,
    pub faults: Faults,
    pub now: Now,
    pub disk: Vec<Decision>,
    pub alerts: Vec<Alert>,
    /// How many stops were carried out.
    pub stops: usize,
    engine: Option<Engine>,
    records: HashMap<EntryId, usize>,
    /// The job that the plugin last asked about.
    asking: usize,
    /// Since when owners have been able to object.
    reachable_since: Duration,
}

impl Site {
    pub fn new(settings: Settings, enforces: bool) -> Site {
        Site {
            settings: Settings { is_shadow: !enforces, ..settings },
            enforces,
            jobs: Vec::new(),
            instructions: Instructions::default(),
            faults: Faults::default(),
            now: Now { time: 6_000_000, uptime: MINUTE },
            disk: Vec::new(),
            alerts: Vec::new(),
            stops: 0,
            engine: None,
            records: HashMap::new(),
            asking: 0,
            reachable_since: Duration::ZERO,
        }
    }

    pub fn enforcing() -> Site {
        Site::new(settings(), true)
    }

    /// Starts a healthy job with so many steps, and gives its place.
    pub fn start(
        &mut self,
        id: &str,
        (user, name): (&str, &str),
        comment: &str,
        steps: u32,
    ) -> usize {
        let job = ActiveJob {
            id: id.into(),
            raw_id: RawJobId(id.parse().unwrap_or(5000 + self.jobs.len() as u32)),
            user: user.into(),
            name: name.into(),
            comment: comment.into(),
            running: true,
            can_requeue: true,
            submit: self.now.time,
            start: self.now.time,
            ..ActiveJob::default()
        };
        let step = |number| ActiveStep { job_id: id.into(), number, ..ActiveStep::default() };
        self.jobs.push(Job {
            now: Allocation::group(vec![job], (0..steps).map(step).collect()).remove(0),
            findings: Some(Vec::new()),
            script: Script::Ordinary,
            dies_of_signals: false,
            is_shell_paused: false,
            ending: None,
            output: Vec::new(),
            signals: Vec::new(),
            noticed: HashMap::new(),
        });
        self.jobs.len() - 1
    }

    /// Starts a hung job at level balanced, with a name of its own.
    pub fn hang(&mut self, user: &str, comment: &str) -> usize {
        let id = self.jobs.len().to_string();
        let job = self.start(&id, (user, &id), &format!("scull=balanced {comment}"), 1);
        self.score(job, HUNG);
        job
    }

    pub fn score(&mut self, job: usize, score: f32) {
        self.jobs[job].findings = Some(vec![finding("cnn", score, true)]);
    }

    pub fn keep(&mut self, job: usize, whole_array: bool) {
        let ActiveJob { user, id, .. } = self.jobs[job].now.leader();
        let id = if whole_array { id.submission() } else { id };
        self.instructions.kept.entry(user.clone()).or_default().insert(id.to_owned());
    }

    pub fn call_wrong(&mut self, job: usize) {
        let ActiveJob { user, name, .. } = self.jobs[job].now.leader();
        self.instructions.called_wrong.entry(user.clone()).or_default().insert(name.clone());
    }

    pub fn restart(&mut self) {
        self.engine = None;
        self.reachable_since = self.now.uptime;
    }

    pub fn outcomes(&self, job: usize) -> Vec<Outcome> {
        self.decisions(job).map(|it| it.outcome).collect()
    }

    pub fn decisions(&self, job: usize) -> impl Iterator<Item = &Decision> {
        let run = Some(self.jobs[job].now.leader().run());
        self.disk.iter().filter(move |it| it.job == run)
    }

    pub fn ticks(&mut self, count: usize) {
        (0..count).for_each(|_| self.tick());
    }

    pub fn tick(&mut self) {
        (self.now.time, self.now.uptime) = (self.now.time + 60, self.now.uptime + MINUTE);
        let (began, faults) = (self.now.uptime, self.faults);
        if faults.slurm_is_down || faults.slurm_is_slow || faults.disk_is_full {
            self.reachable_since = began;
        }
        if !faults.slurm_is_down {
            let running: Vec<_> = self.jobs.iter().filter(|it| it.ending.is_none()).collect();
            let allocations: &[_] = &running.iter().map(|it| it.now.clone()).collect::<Vec<_>>();
            let had_steps = running
                .iter()
                .filter(|it| it.now.leader().name != "stepless")
                .map(|it| it.now.leader().run())
                .collect::<HashSet<_>>();
            let mut assessments = Vec::new();
            for (job, allocation) in running.into_iter().zip(allocations) {
                let assessed = match &job.findings {
                    _ if faults.power_is_down => Assessed::Unavailable("no power"),
                    Some(findings) => Assessed::Judged(findings.clone()),
                    None => Assessed::Skipped("no readings".to_owned()),
                };
                assessments.extend(Target::all(allocation, &had_steps).map(|target| Assessment {
                    progress: None,
                    target,
                    assessed: assessed.clone(),
                    script: job.script,
                }));
            }
            let slurm_took = if faults.slurm_is_slow { MINUTE / 3 } else { Duration::ZERO };
            self.run(allocations, |engine, seen| {
                engine
                    .tick(seen, Tick { began, slurm_took, allocations, assessments: &assessments })
            });
        }
        if faults.slurm_is_down || faults.disk_is_full {
            self.engine.iter_mut().for_each(Engine::interrupt);
        }
    }

    /// The plugin asks about a job's submission, its launch or its step 9.
    pub fn ask(&mut self, job: usize, moment: Moment, score: f32) {
        let (allocation, script) = (self.jobs[job].now.clone(), self.jobs[job].script);
        self.asking = job;
        let (rules, leader) = (self.settings.rules.clone(), allocation.leader());
        self.run(&[], |engine, seen| {
            let Ok(policy) = JobPolicy::of(
                &rules,
                seen.instructions,
                &Facts::of(leader),
                Some(&leader.id),
                None,
            ) else {
                return Vec::new();
            };
            let (step, finding) =
                ((moment == Moment::Step).then_some(9), finding("tree", score, true));
            engine.request(
                seen,
                Request {
                    moment,
                    job: leader,
                    allocation: Some(&allocation),
                    step,
                    policy,
                    script,
                    was_warned: false,
                    finding,
                },
            )
        });
    }

    pub fn shut_down(&mut self) {
        self.run(&[], |engine, seen| engine.close(seen.now));
        self.restart();
    }

    fn run(
        &mut self,
        allocations: &[Allocation],
        call: impl FnOnce(&mut Engine, &Observations<'_>) -> Vec<Effect>,
    ) {
        let mut queue = VecDeque::from(self.decide(allocations, call));
        while let Some(effect) = queue.pop_front().filter(|_| self.engine.is_some()) {
            if self.faults.killed_after.take_if(|left| *left == 0).is_some() {
                return self.restart();
            }
            self.faults.killed_after = self.faults.killed_after.map(|left| left - 1);
            if let Some((id, reply)) = self.carry_out(effect) {
                let next = self.decide(allocations, |engine, seen| engine.reply(seen, id, reply));
                next.into_iter().rev().for_each(|it| queue.push_front(it));
            }
        }
    }

    fn decide(
        &mut self,
        allocations: &[Allocation],
        call: impl FnOnce(&mut Engine, &Observations<'_>) -> Vec<Effect>,
    ) -> Vec<Effect> {
        let mut engine = self.engine.take().unwrap_or_else(|| {
            let mut engine = Engine::new(self.settings.clone().into());
            let recalled = self.disk.iter().cloned().enumerate().filter_map(|(place, it)| {
                Some((engine.recall(it.recalled(self.enforces)?), place))
            });
            self.records = recalled.collect();
            self.records.retain(|&id, _| engine.is_open(id));
            engine
        });
        let seen = &Observations {
            now: self.now,
            instructions: &self.instructions,
            choices: &Choices::new(),
        };
        let mut effects = call(&mut engine, seen);
        if !self.enforces {
            effects =
                engine.rehearse(seen, allocations, effects, |id| self.records.contains_key(&id));
        }
        for record in
            effects.extract_if(.., |it| matches!(it, Effect::Record(..))).collect::<Vec<_>>()
        {
            let Effect::Record(id, decision) = record else { unreachable!() };
            if self.faults.disk_is_full {
                return Vec::new();
            }
            match self.records.get(&id) {
                Some(&place) => self.disk[place] = decision,
                None => {
                    self.records.extend(self.enforces.then_some((id, self.disk.len())));
                    self.disk.push(decision);
                }
            }
        }
        self.engine = Some(engine);
        effects
    }

    fn carry_out(&mut self, effect: Effect) -> Option<(EntryId, Reply)> {
        let Some(id) = effect.entry() else {
            let Effect::Alert(alert) = effect else { unreachable!() };
            self.alerts.push(alert);
            return None;
        };
        let decision =
            self.disk[*self.records.get(&id).expect("every act is on record first")].clone();
        assert!(!matches!(decision.outcome, Outcome::Shadow | Outcome::Spared), "{effect:?}");
        let of_run = |run| self.jobs.iter().position(|it| it.now.is_run(run)).unwrap();
        let (place, gets_through) =
            (decision.job.as_ref().map_or(self.asking, of_run), !self.faults.messages_are_lost);
        let reply = match effect {
            Effect::Notify(_, notice) | Effect::Answer(_, notice) => {
                let (job, stops) = (&mut self.jobs[place], decision.verdict == Verdict::Stop);
                job.output.extend(gets_through.then(|| for_owner(&notice).join(" ")));
                job.noticed
                    .extend((gets_through && stops).then_some((decision.step, self.now.uptime)));
                if gets_through && stops && decision.moment != Moment::Tick {
                    self.check_objections(place, &decision);
                    self.jobs[place].ending = (decision.moment != Moment::Step
                        && !decision.action.requeues())
                    .then_some("refused");
                }
                Reply::Delivered(gets_through)
            }
            Effect::LookAgain(..) => {
                if self.faults.keeps_at_last_look {
                    self.keep(place, false);
                }
                Reply::Found(
                    Some(&self.jobs[place])
                        .filter(|it| it.ending.is_none())
                        .map(|it| it.now.clone()),
                )
            }
            Effect::AskEnding(..) => Reply::Succeeded(
                Some(!self.jobs[place].dies_of_signals)
                    .filter(|_| !self.faults.accounts_lack_steps),
            ),
            Effect::Stop(_, order) => Reply::Ended(self.stop(place, &decision, &order)),
            Effect::Signal(.., changes) => {
                changes.into_iter().for_each(|change| self.apply(place, change));
                Reply::Delivered(true)
            }
            Effect::Resume(_, change) => {
                gets_through.then(|| self.apply(place, change));
                Reply::Delivered(gets_through)
            }
            Effect::Apply(_, change) => {
                self.apply(place, change);
                return None;
            }
            Effect::Email(..) | Effect::Record(..) | Effect::Alert(_) => return None,
        };
        Some((id, reply))
    }

    fn apply(&mut self, place: usize, change: Change) {
        let job = &mut self.jobs[place];
        match change {
            Change::Tell { job: raw_id, message } => {
                assert_eq!(raw_id, job.now.leader().raw_id);
                job.output.push(message);
            }
            Change::Signal { job: id, to, signal } => {
                assert_eq!(id, job.now.leader().id);
                job.signals.push(signal);
                match (to, signal) {
                    (Recipient::Shell, PAUSE_SIGNAL | "CONT") => {
                        job.is_shell_paused = signal == PAUSE_SIGNAL
                    }
                    (Recipient::Step(ids), _) if job.dies_of_signals => {
                        job.now.steps.retain(|it| it.ids() != ids)
                    }
                    _ => {}
                }
                if job.now.steps.is_empty() && job.dies_of_signals && !job.is_shell_paused {
                    job.ending.get_or_insert("COMPLETED");
                }
            }
            other => panic!("only a stop order ends work: {other:?}"),
        }
    }

    fn stop(&mut self, place: usize, decision: &Decision, order: &StopOrder) -> Outcome {
        assert_eq!((decision.outcome, decision.job.as_ref()), (Outcome::Acting, Some(&order.run)));
        let Some(change) =
            order.change(&self.jobs[place].now).filter(|_| self.jobs[place].ending.is_none())
        else {
            return Outcome::Overtaken;
        };
        self.check_objections(place, decision);
        let job = &mut self.jobs[place];
        let noticed = job.noticed.get(&decision.step).expect("its owner was told");
        let died_of_signal =
            job.is_shell_paused && job.now.steps.iter().all(|it| Some(it.number) != decision.step);
        if decision.moment == Moment::Tick {
            let waited = self.now.uptime - self.reachable_since.max(*noticed);
            assert!(waited >= self.settings.grace, "its owner had {waited:?} to object");
            let is_over = |it: &Finding| {
                it.is_armed && it.stop_score >= THRESHOLDS.of(decision.level).unwrap()
            };
            assert!(
                died_of_signal
                    || !self.faults.power_is_down && job.findings.iter().flatten().any(is_over),
                "no evidence, no kill"
            );
        }
        if self.faults.cancels_fail {
            return Outcome::Failed;
        }
        match (change, self.settings.rules.action) {
            (Change::CancelStep(ids), _) => job.now.steps.retain(|it| it.ids() != ids),
            (Change::CancelJob(id), Action::CancelJob | Action::CancelStep)
                if id == order.run.id =>
            {
                job.ending = Some("CANCELLED")
            }
            (Change::Requeue { job: id, hold }, action)
                if id == order.run.id && action.requeues() =>
            {
                job.ending = Some(if hold { "held" } else { "requeued" });
            }
            other => panic!("not what the site chose: {other:?}"),
        }
        self.stops += 1;
        Outcome::Done
    }

    fn check_objections(&self, place: usize, decision: &Decision) {
        let (job, said) = (&self.jobs[place], &self.instructions);
        let ActiveJob { user, name, id, comment, .. } = job.now.leader();
        let is_kept = said
            .kept
            .get(user)
            .is_some_and(|all| all.contains(&**id) || all.contains(id.submission()));
        let is_called_wrong = said.called_wrong.get(user).is_some_and(|all| all.contains(name));
        assert!(!is_kept && !is_called_wrong && !said.is_paused, "an objection always wins");
        assert!(
            decision.level > Level::Notify
                && comment.contains(&format!("scull={}", decision.level))
        );
        assert!(self.settings.rules.action != Action::Notify);
        assert!(
            decision.moment == Moment::Submit || job.script == Script::Ordinary,
            "it may be exempt"
        );
        let is_spared = |it: &Decision| it.outcome == Outcome::Spared;
        assert!(
            decision.job.is_none() || !self.decisions(place).any(is_spared),
            "a spared job is left wholly alone"
        );
    }
}

impl Job {
    pub fn was_told(&self, words: &str) -> bool {
        self.output.iter().any(|line| line.contains(words))
    }
}
