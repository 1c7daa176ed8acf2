//! A store and an agent around the engine, and the jobs that it judges. `slurm` carries its effects out.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    time::Duration,
};

use scull_cluster::{
    ActiveJob, ActiveStep, Alert, Allocation, NodeState, Outcome, RawJobId, Reservation, Target,
    Thresholds,
};
use scull_engine::{
    Assessed, Assessment, Brake, Brakes, Choices, Decision, Effect, Engine, Entry, EntryId,
    Finding, Instructions, Moment, Now, Observations, QueuedJob, Request, Settings, Strength,
    SubmitRecord, SubmitRecords, Tick, hold::RecentFailures, policy_of,
};
use scull_nodes::Failure;
use scull_progress::{Answer, State};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const THRESHOLDS: Thresholds =
    Thresholds { cautious: Some(0.95), balanced: Some(0.9), aggressive: Some(0.7) };
pub const HUNG: f32 = 0.99;
pub const NODES: usize = 8;
/// The store's numbers for the acts that are no decisions begin here.
const OTHERS: i64 = 1 << 20;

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
    let held = (!is_armed).then_some(Brake::UntrustedModel);
    Finding {
        detector: detector.into(),
        held,
        reason: "n1 fell".into(),
        ..Finding::of_score(score, THRESHOLDS)
    }
}

/// A rule's, which has lasted for long enough at every level.
pub fn lasted(detector: &str) -> Finding {
    let time = 30 * MINUTE;
    let strength = Strength::Lasted { time, warn_after: Some(time), stop_after: [Some(time); 3] };
    Finding { strength, ..finding(detector, 0.0, true) }
}

pub fn stuck() -> Finding {
    Finding {
        progress: Some(Answer { state: State::Stuck, ..Answer::default() }.into()),
        ..lasted("progress")
    }
}

/// Slurm's record of a plain job.
pub fn plain() -> SubmitRecord {
    SubmitRecord { steps: Some(BTreeMap::new()), ..SubmitRecord::default() }
}

pub type Event = fn(&mut Site);

/// What a job's program does on a signal.
#[derive(Clone, Copy, PartialEq, Default)]
pub enum OnSignal {
    #[default]
    GoesOn,
    /// It saves and exits with 0, and the script goes on.
    EndsStep,
    /// The same under `exec`, so that the job ends COMPLETED.
    EndsJob,
}

pub struct Job {
    pub now: Allocation,
    /// What the detectors hold against each of its steps; `None` with no evidence.
    pub findings: Option<Vec<Finding>>,
    /// `None` while it can't be read.
    pub record: Option<SubmitRecord>,
    pub on_signal: OnSignal,
    pub is_shell_paused: bool,
    /// Whether scull has signalled it for a stop, or has ended one of its steps alone.
    pub was_cut_short: bool,
    pub ending: Option<&'static str>,
    /// What its owner was told, in its output or by the plugin.
    pub output: Vec<String>,
    pub signals: Vec<&'static str>,
    /// By step, the uptime of its latest notice.
    pub noticed: HashMap<Option<u32>, Duration>,
}

/// A waiting job with `afterok` on a running one.
pub struct Follower {
    pub awaits: usize,
    pub is_held: bool,
    pub has_started: bool,
    /// Whether it was submitted after that job was cut short, and so may start before a tick sees it.
    pub is_late: bool,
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
    pub changes_fail: bool,
    /// The agent is killed after so many more effects.
    pub killed_after: Option<usize>,
    /// Each owner keeps their job between the tick and the last look.
    pub keeps_at_last_look: bool,
}

/// How many acts of each kind reached Slurm.
#[derive(Default, Clone, Copy, Debug)]
pub struct Counts {
    pub stops: usize,
    pub signals: usize,
    pub held_dependents: usize,
    pub holds: usize,
    pub checkpoints: usize,
    pub requeues: usize,
    pub drains: usize,
    pub reservations: usize,
}

#[derive(Default)]
pub struct Site {
    pub settings: Settings,
    pub enforces: bool,
    pub jobs: Vec<Job>,
    pub followers: Vec<Follower>,
    /// The jobs that a hold may cover, each with Slurm's record of it.
    pub queue: Vec<(QueuedJob, Option<SubmitRecord>)>,
    pub failures: RecentFailures,
    pub nodes: BTreeMap<String, NodeState>,
    pub node_failures: Vec<Failure>,
    pub reservations: Vec<Reservation>,
    pub instructions: Instructions,
    /// Every job and array that was ever kept, whatever the store remembers.
    pub kept: HashSet<String>,
    pub faults: Faults,
    pub now: Now,
    pub disk: Vec<Decision>,
    /// The store's other acts.
    pub acts: Vec<Entry>,
    pub alerts: Vec<Alert>,
    pub mail: Vec<String>,
    pub counts: Counts,
    pub engine: Option<Engine>,
    numbers: HashMap<EntryId, i64>,
    /// The job that the plugin last asked about.
    pub asking: usize,
    /// Since when owners have been able to object.
    pub reachable_since: Duration,
}

impl Site {
    pub fn new(settings: Settings, enforces: bool) -> Site {
        Site {
            settings,
            enforces,
            now: Now { time: 6_000_000, uptime: MINUTE },
            nodes: (0..NODES).map(|node| (format!("n{node}"), NodeState::InService)).collect(),
            ..Site::default()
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
            node_list: format!("n{}", self.jobs.len() % NODES),
            ..ActiveJob::default()
        };
        let step = |number| ActiveStep { job_id: id.into(), number, ..ActiveStep::default() };
        self.jobs.push(Job {
            now: Allocation::group(vec![job], (0..steps).map(step).collect()).remove(0),
            findings: Some(Vec::new()),
            record: Some(plain()),
            on_signal: OnSignal::GoesOn,
            is_shell_paused: false,
            was_cut_short: false,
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

    /// Submits a job that waits for this one to succeed.
    pub fn follow(&mut self, job: usize) {
        let is_late = self.jobs[job].was_cut_short || self.jobs[job].ending.is_some();
        self.followers.push(Follower { awaits: job, is_held: false, has_started: false, is_late });
    }

    pub fn score(&mut self, job: usize, score: f32) {
        self.jobs[job].findings = Some(vec![finding("cnn", score, true)]);
    }

    pub fn keep(&mut self, job: usize, whole_array: bool) {
        let ActiveJob { user, id, .. } = self.jobs[job].now.leader().clone();
        self.keep_id(&user, if whole_array { id.submission() } else { &id });
    }

    pub fn keep_id(&mut self, user: &str, id: &str) {
        self.kept.insert(id.to_owned());
        self.instructions.kept.entry(user.into()).or_default().insert(id.to_owned());
    }

    pub fn call_wrong(&mut self, job: usize) {
        let ActiveJob { user, name, .. } = self.jobs[job].now.leader();
        let digest = self.jobs[job]
            .record
            .as_ref()
            .and_then(|record| record.work.as_deref().map(Into::into));
        self.instructions
            .called_wrong
            .entry(user.clone())
            .or_default()
            .push((name.clone(), digest));
    }

    pub fn restart(&mut self) {
        self.engine = None;
        self.reachable_since = self.now.uptime;
    }

    /// Restores a backup from before any job was kept.
    pub fn restore(&mut self) {
        self.instructions.kept.clear();
        self.instructions.restored_at =
            self.instructions.restored_at.max(Some(self.now.time + 600));
        self.restart();
    }

    pub fn outcomes(&self, job: usize) -> Vec<Outcome> {
        self.decisions(job).map(|decision| decision.outcome).collect()
    }

    pub fn decisions(&self, job: usize) -> impl Iterator<Item = &Decision> {
        let run = Some(self.jobs[job].now.leader().run());
        self.disk.iter().filter(move |decision| decision.job == run)
    }

    /// The store's acts of one kind, as the engine takes them.
    pub fn stored<T: Clone>(&self, of_kind: fn(&Entry) -> Option<&T>) -> Vec<(EntryId, T)> {
        let numbered = self.acts.iter().zip(OTHERS..);
        numbered
            .filter_map(|(entry, number)| Some((EntryId::Stored(number), of_kind(entry)?.clone())))
            .collect()
    }

    /// The record that an effect belongs to.
    pub fn record_of(&self, id: EntryId) -> Option<Entry> {
        let number = self.number_of(id)?;
        Some(match number.checked_sub(OTHERS).and_then(|place| usize::try_from(place).ok()) {
            Some(place) => self.acts[place].clone(),
            None => Entry::Decision(self.disk[number as usize].clone()),
        })
    }

    fn number_of(&self, id: EntryId) -> Option<i64> {
        if let EntryId::Stored(number) = id { Some(number) } else { self.numbers.get(&id).copied() }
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
        self.schedule();
        if !faults.slurm_is_down {
            let running: Vec<_> = self.jobs.iter().filter(|job| job.ending.is_none()).collect();
            let allocations: &[_] = &running.iter().map(|job| job.now.clone()).collect::<Vec<_>>();
            let with_steps =
                running.iter().map(|job| job.now.leader()).filter(|job| job.name != "stepless");
            let had_steps: HashSet<_> = with_steps.map(ActiveJob::run).collect();
            let mut assessments = Vec::new();
            for (job, allocation) in running.into_iter().zip(allocations) {
                let assessed = match &job.findings {
                    _ if faults.power_is_down => Assessed::Unavailable("no power"),
                    Some(findings) => Assessed::Judged(findings.clone()),
                    None => Assessed::Skipped("no readings".to_owned()),
                };
                let assess =
                    |target| Assessment { progress: None, target, assessed: assessed.clone() };
                assessments.extend(Target::all(allocation, &had_steps).map(assess));
            }
            let slurm_took = if faults.slurm_is_slow { MINUTE / 3 } else { Duration::ZERO };
            self.run(allocations, |engine, seen| {
                engine
                    .tick(seen, Tick { began, slurm_took, allocations, assessments: &assessments })
            });
            self.other_rounds();
        }
        if faults.slurm_is_down || faults.disk_is_full {
            self.engine.iter_mut().for_each(Engine::interrupt);
        }
    }

    /// The plugin asks about a job's submission, its launch or its step 9.
    pub fn ask(&mut self, job: usize, moment: Moment, score: f32) {
        let (allocation, settings) = (self.jobs[job].now.clone(), self.settings.clone());
        self.asking = job;
        let leader = allocation.leader();
        self.run(&[], |engine, seen| {
            let Ok(policy) =
                policy_of(&Target { allocation: &allocation, step: None }, &settings, seen)
            else {
                return Vec::new();
            };
            let (step, finding) =
                ((moment == Moment::Step).then_some(9), finding("tree", score, true));
            let allocation = Some(&allocation);
            engine.request(
                seen,
                Request {
                    moment,
                    job: leader,
                    allocation,
                    step,
                    policy,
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

    pub fn run(
        &mut self,
        allocations: &[Allocation],
        call: impl FnOnce(&mut Engine, &Observations<'_>) -> Vec<Effect>,
    ) {
        let records = &self.records();
        let mut queue = VecDeque::from(self.decide((allocations, records), call));
        while let Some(effect) = queue.pop_front().filter(|_| self.engine.is_some()) {
            if self.faults.killed_after.take_if(|left| *left == 0).is_some() {
                return self.restart();
            }
            self.faults.killed_after = self.faults.killed_after.map(|left| left - 1);
            if let Some((id, reply)) = self.carry_out(effect) {
                let next = self
                    .decide((allocations, records), |engine, seen| engine.reply(seen, id, reply));
                next.into_iter().rev().for_each(|effect| queue.push_front(effect));
            }
        }
    }

    fn records(&self) -> SubmitRecords {
        let running = self
            .jobs
            .iter()
            .filter(|job| job.ending.is_none())
            .map(|job| (job.now.leader(), &job.record));
        let all = running.chain(self.queue.iter().map(|(queued, record)| (&queued.job, record)));
        let by_id =
            all.filter_map(|(job, record)| Some((job.id.to_string(), record.clone()?.into())));
        SubmitRecords { by_id: by_id.collect(), usual: None }
    }

    fn decide(
        &mut self,
        (allocations, records): (&[Allocation], &SubmitRecords),
        call: impl FnOnce(&mut Engine, &Observations<'_>) -> Vec<Effect>,
    ) -> Vec<Effect> {
        let mut engine = self.engine.take().unwrap_or_else(|| {
            let mut engine =
                Engine::new(Settings { is_shadow: !self.enforces, ..self.settings.clone() }.into());
            let decisions = self.disk.iter().cloned().map(Entry::Decision).zip(0..);
            for (entry, number) in decisions.chain(self.acts.iter().cloned().zip(OTHERS..)) {
                engine.recall(number, entry);
            }
            self.numbers.clear();
            engine
        });
        let seen = &Observations {
            now: self.now,
            instructions: &self.instructions,
            choices: &Choices::new(),
            records,
        };
        let effects = call(&mut engine, seen);
        let mut effects = engine.in_its_mode(seen, allocations, effects);
        for record in effects
            .extract_if(.., |effect| matches!(effect, Effect::Record(..)))
            .collect::<Vec<_>>()
        {
            let Effect::Record(id, entry) = record else { unreachable!() };
            if self.faults.disk_is_full {
                return Vec::new();
            }
            match (self.number_of(id), entry) {
                (Some(number), Entry::Decision(decision)) => self.disk[number as usize] = decision,
                (Some(number), entry) => self.acts[(number - OTHERS) as usize] = entry,
                (None, Entry::Decision(decision)) => {
                    self.numbers.insert(id, self.disk.len() as i64);
                    self.disk.push(decision);
                }
                (None, entry) => {
                    self.numbers.insert(id, OTHERS + self.acts.len() as i64);
                    self.acts.push(entry);
                }
            }
        }
        self.engine = Some(engine);
        effects
    }
}

impl Job {
    pub fn was_told(&self, words: &str) -> bool {
        self.output.iter().any(|line| line.contains(words))
    }

    /// Makes it the head job of a workflow, which looks idle by design.
    pub fn make_head_job(&mut self) {
        self.record.get_or_insert_with(plain).script.idle_by_design = Some("a head job");
    }
}
