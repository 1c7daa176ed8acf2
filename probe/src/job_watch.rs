//! One job's processes on this machine, from look to look. It looks closer only for as long as the
//! judge has found no work, so a busy job stays cheap.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashMap},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use itertools::Itertools;
use nix::{sys::signal::Signal, time::ClockId};
use scull_progress::{
    Closer, Cut, Launch, Look, Network, Observation, Process, Rank, RankTime, Stray, Usage,
    by_likelihood_of_work, is_launcher, judge_node,
};

use crate::{
    closer_look::{self, Case, Examination},
    ends::Tracer,
    gpu::{GpuUse, OwnGpus},
    output::{self, OutputWatch},
    process_table::{Entry, ProcessId, ProcessTable, program_of, read_lossy},
    rank_times::{RankClock, RankMeter},
    reader::{Readers, launch_of},
    sockets::Sockets,
    threads::number,
};

/// The longest that one look at a job goes on. What is left then is not looked at.
const PATIENCE: Duration = Duration::from_secs(25);
/// What a closer look has left of a process is forgotten after so many looks that found work elsewhere.
const MOST_SKIPPED_LOOKS: u32 = 2;
const PROCESSES_OF_A_FIRST_TICK: usize = 5;
/// The kernel's list of timers changes as it is read, and may then leave one out.
const READINGS_OF_TIMERS: usize = 8;

/// What all of a machine's jobs are looked at with, at one tick. The costly parts are read when
/// they are first needed.
#[derive(Default)]
pub struct Machine {
    pub table: ProcessTable,
    /// The job of each process that Slurm tracks.
    pub jobs: HashMap<u32, u32>,
    network: Network,
    /// The paths under /dev whose mappings hold a process's RDMA queues.
    pub files_with_queues: Vec<String>,
    /// Whether other probes would see the ranks that srun starts elsewhere.
    sees_other_nodes: bool,
    ranks: RankMeter,
    sockets: OnceLock<Sockets>,
    has_uncounted_files: OnceLock<bool>,
    has_alarms: OnceLock<Option<bool>>,
}

/// One job on the machine, at one tick.
#[derive(Clone)]
pub struct Scene {
    pub machine: Arc<Machine>,
    /// In the order of their ids.
    pub members: Vec<Entry>,
    /// Those that Slurm started, or that the user named.
    pub tasks: BTreeSet<ProcessId>,
    /// The GPUs that may be this job's. It is `None` if the probe can read none at all.
    pub gpus: Option<Vec<GpuUse>>,
    pub stray: Option<Stray>,
}

#[derive(Default)]
pub struct JobWatch {
    at: Option<Instant>,
    /// Since when the looks have been alike, and whether they had an open wait. That is `None` for
    /// a look that showed work or doubt.
    quiet: Option<(Instant, Option<bool>)>,
    processes: HashMap<ProcessId, Watched>,
    /// The process that showed work at the last look, and when it last ran to do so.
    worker: Option<(u32, Instant)>,
    /// Ranks that have ended, each with its id and its launcher's.
    ended: Vec<(Rank, i32, i32)>,
    gpus: OwnGpus,
    /// The connections that had gone unanswered at the last look.
    cuts: Vec<Cut>,
    output: OutputWatch,
    readers: Readers,
}

#[derive(Default)]
struct Watched {
    /// A new one may bring a new environment.
    command: String,
    program: String,
    parent: i32,
    launch: Option<Launch>,
    /// In the middle of an exec it has its new name and no environment yet.
    has_environment: bool,
    totals: Option<Totals>,
    examination: Option<Examination>,
    /// How many looks ago it was last looked at closely.
    skipped_looks: u32,
    /// For a rank that has a library to wait in.
    clock: Option<RankClock>,
    /// The size of its mappings when they were last read for that, and how many looks it has had.
    mapped: (u64, u32),
}

/// A process's counters since it began.
#[derive(Clone, Copy, Default)]
struct Totals {
    cpu_s: f64,
    children_s: f64,
    children_faults: u64,
    read_bytes: u64,
    written_bytes: u64,
    stored_bytes: u64,
}

impl Machine {
    /// One whose processes are in these jobs, or else one that only `scull inspect` looks at.
    pub fn new(
        table: ProcessTable,
        jobs: Option<HashMap<u32, u32>>,
        (network, files_with_queues): (Network, Vec<String>),
        ranks: RankMeter,
    ) -> Machine {
        let (sees_other_nodes, jobs) = (jobs.is_some(), jobs.unwrap_or_default());
        Machine {
            table,
            jobs,
            network,
            files_with_queues,
            sees_other_nodes,
            ranks,
            ..Machine::default()
        }
    }

    pub fn sockets(&self) -> &Sockets {
        self.sockets.get_or_init(Sockets::read)
    }

    pub fn has_uncounted_files(&self) -> bool {
        *self.has_uncounted_files.get_or_init(output::has_uncounted_files)
    }

    /// The kernel lists the timers of `alarm`, but not whose they are.
    fn has_alarms(&self) -> Option<bool> {
        *self.has_alarms.get_or_init(|| {
            let mut readings = (0..READINGS_OF_TIMERS).map(|_| read_lossy("/proc/timer_list"));
            let first = readings.next().filter(|timers| timers.contains("hrtimer_wakeup"))?;
            Some([first].into_iter().chain(readings).any(|timers| timers.contains("it_real_fn")))
        })
    }
}

impl Scene {
    /// What the table of processes alone shows, with nothing read of any of them.
    fn outline(&self, seconds: Option<f32>) -> Observation {
        let uptime = ClockId::CLOCK_BOOTTIME.now().map(Duration::from).unwrap_or_default();
        let outline = |entry: &Entry| Process {
            pid: entry.id.pid as u32,
            parent: entry.parent as u32,
            command: entry.command.clone(),
            state: entry.state,
            age_s: entry.age_s(uptime),
            is_task: self.tasks.contains(&entry.id),
            ignores_keyboard: entry.ignores(Signal::SIGINT) && entry.ignores(Signal::SIGQUIT),

            catches_child_exit: entry.catches(Signal::SIGCHLD),
            is_fork: entry.is_fork,
            has_reaped: entry.children_faults > 0,
            ..Process::default()
        };
        Observation {
            job: self
                .members
                .first()
                .and_then(|member| self.machine.jobs.get(&(member.id.pid as u32)).copied()),
            seconds,
            processes: self.members.iter().map(outline).collect(),
            sees_other_nodes: self.machine.sees_other_nodes,
            stray: self.stray.clone(),
            network: self.machine.network.clone(),
            ..Observation::default()
        }
    }

    /// What stands for a look that has not ended in time.
    pub fn unread(&self) -> (Look, Observation) {
        let mut observation = self.outline(Some(0.0));
        for process in &mut observation.processes {
            (process.used, process.closer) = (Some(Usage::default()), Closer::Failed);
        }
        (judge_node(&observation).0, observation)
    }
}

impl JobWatch {
    /// Observes the job, and gives what the judge makes of that.
    pub fn look(&mut self, scene: &Scene) -> (Look, Observation) {
        let now = Instant::now();
        let seconds = self.at.replace(now).map(|before| (now - before).as_secs_f32());
        self.note_members(scene, now + PATIENCE);
        let mut observation = scene.outline(seconds);
        for (process, entry) in observation.processes.iter_mut().zip(&scene.members) {
            let watched = self.processes.entry(entry.id).or_default();
            (process.program, process.launch) = (watched.program.clone(), watched.launch);
            process.used =
                watched.usage(entry, seconds.is_some_and(|seconds| process.age_s < seconds));
        }
        let is_own = |pid| scene.members.iter().any(|member| member.id.pid as u32 == pid);
        observation.gpus = scene.gpus.as_deref().map(|gpus| self.gpus.read(gpus, is_own));
        observation.ended = self.ended.iter().map(|&(rank, pid, _)| (rank, pid as u32)).collect();
        observation.earlier_cuts = std::mem::take(&mut self.cuts);
        self.output.look(&mut observation, scene, &mut self.readers);
        observation.ranks = self.rank_times(scene);

        let (mut look, worker) = self.look_closer(&mut observation, scene, now + PATIENCE);
        self.cuts = look.cuts.clone();
        self.readers.finish();
        let has_slept = |pid| {
            observation.processes.iter().any(|one| one.pid == pid && one.worked_s_ago.is_some())
        };
        self.worker =
            worker.map(|pid| self.worker.filter(|_| has_slept(pid)).unwrap_or((pid, now)));
        let quiet_s = self.quiet_s(&look, now);
        (look.quiet_s, observation.quiet_s) = (quiet_s, quiet_s);
        (look, observation)
    }

    /// For how long the job has written no file, and whether that time began with a write.
    pub fn unsaved(&self) -> Option<(Duration, bool)> {
        self.output.saved.map(|(at, has_written)| (at.elapsed(), has_written))
    }

    /// A rank's wrapper has no library to wait in, and its children only inherit one.
    fn rank_times(&mut self, scene: &Scene) -> Vec<RankTime> {
        let (mut times, mut followed) = (Vec::new(), BTreeSet::new());
        for entry in scene.members.iter().sorted_by_key(|entry| entry.id.start) {
            let Some(watched) = self.processes.get_mut(&entry.id) else { continue };
            let is_program = !is_launcher(&entry.command) && !entry.is_fork;
            let rank = watched
                .launch
                .and_then(|launch| launch.rank)
                .filter(|rank| rank.size > 1 && is_program);
            let Some(rank) = rank.filter(|_| !followed.contains(&entry.parent)) else { continue };
            // Libraries are loaded early, and mappings take long to read.
            let (size, looks) = (watched.mapped.0, watched.mapped.1 + 1);
            let is_due = (size != entry.virtual_bytes || watched.clock.is_none())
                && (looks < 5 || looks.is_power_of_two());
            watched.mapped = (if is_due { entry.virtual_bytes } else { size }, looks);
            match &watched.clock {
                Some(clock) => {
                    times.extend(clock.read(rank));
                    is_due.then(|| clock.remap(entry.id.pid));
                }
                None if is_due => {
                    watched.clock =
                        scene.machine.ranks.follow(entry.id.pid, || scene.machine.sockets())
                }
                None => {}
            }
            followed.extend(watched.clock.as_ref().map(|_| entry.id.pid));
        }
        times
    }

    /// For how long the looks have been like this one. It is 0 for one that shows work or doubt.
    fn quiet_s(&mut self, look: &Look, now: Instant) -> f32 {
        let is_open = (look.work.is_none() && look.doubt.is_none()).then(|| look.is_open());
        // The look that follows work or doubt has seen the whole time since then.
        let same = self.quiet.filter(|&(_, was_open)| {
            is_open.is_some() && was_open.is_none_or(|was| Some(was) == is_open)
        });
        let since = same.map_or(now, |(since, _)| since);
        self.quiet = Some((since, is_open));
        is_open.map_or(0.0, |_| (now - since).as_secs_f32().max(f32::EPSILON))
    }

    fn note_members(&mut self, scene: &Scene, deadline: Instant) {
        let table = &scene.machine.table;
        let present: BTreeSet<_> = scene.members.iter().map(|member| member.id).collect();
        let left = self.processes.extract_if(|id, _| !present.contains(id));
        let left = left.filter(|(_, watched)| !is_launcher(&watched.command));
        self.ended.extend(
            left.filter_map(|(id, watched)| Some((watched.launch?.rank?, id.pid, watched.parent))),
        );
        for entry in &scene.members {
            let watched = self.processes.entry(entry.id).or_default();
            if watched.command != entry.command {
                let totals = watched.totals;
                *watched = Watched {
                    command: entry.command.clone(),
                    parent: entry.parent,
                    totals,
                    ..Watched::default()
                };
            }
            if !watched.has_environment && Instant::now() < deadline {
                let (launch, has_environment) = launch_of(entry, &mut self.readers).unzip();
                (watched.launch, watched.has_environment) = (launch, has_environment == Some(true));
                watched.program = program_of(entry.id.pid);
            }
        }
        let live = self.processes.values().filter(|watched| !is_launcher(&watched.command));
        let live = live.filter_map(|watched| watched.launch?.rank).collect_vec();
        self.ended.retain(|(rank, _, launcher)| {
            let is_replaced =
                live.iter().any(|other| other.number == rank.number || other.size != rank.size);
            table.by_pid.contains_key(launcher) && !is_replaced
        });
        self.ended =
            std::mem::take(&mut self.ended).into_iter().unique_by(|ended| ended.0.number).collect();
    }

    /// Looks at more and more of the processes, until the judge finds work or none is left.
    fn look_closer(
        &mut self,
        observation: &mut Observation,
        scene: &Scene,
        deadline: Instant,
    ) -> (Look, Option<u32>) {
        for watched in self.processes.values_mut() {
            watched.skipped_looks += 1;
            watched.examination.take_if(|_| watched.skipped_looks > MOST_SKIPPED_LOOKS + 1);
        }
        let order =
            by_likelihood_of_work(&observation.processes, self.worker.map(|worker| worker.0));
        let place_of =
            |pid: &u32| scene.members.binary_search_by_key(pid, |member| member.id.pid as u32).ok();
        // A first look can find no hang, and most jobs show their work in these few at the second.
        let is_first_tick = observation.seconds.is_none() && scene.machine.sees_other_nodes;
        let most = if is_first_tick { PROCESSES_OF_A_FIRST_TICK } else { usize::MAX };
        let places = order.iter().filter_map(place_of).take(most).collect_vec();
        let may_have_alarm = observation
            .processes
            .iter()
            .any(|process| process.launch.is_some_and(|launch| launch.script.alarm));
        let tracer = LazyCell::new(|| Tracer::new(scene));
        let (mut verdict, mut rest, mut size) = (judge_node(observation), &places[..], 1);
        while verdict.0.work.is_none() && !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(rest.len().min(size));
            size *= 4;
            let case = |&place: &usize| {
                let entry = &scene.members[place];
                let has_worked = self.worker.is_some_and(|worker| worker.0 == entry.id.pid as u32);
                let watched = self.processes.entry(entry.id).or_default();
                watched.skipped_looks = 0;
                Case::new(entry, watched.examination.take().unwrap_or_default(), has_worked)
            };
            let mut cases = batch.iter().map(case).collect_vec();
            closer_look::look(&mut cases, &scene.machine, &mut self.readers, deadline);
            for (case, &place) in cases.iter_mut().zip(batch) {
                let process = &mut observation.processes[place];
                process.closer = std::mem::take(&mut case.outcome);
                let is_still = process.inside().is_some_and(|inside| {
                    inside
                        .threads
                        .first()
                        .is_some_and(|main| main.used.is_some_and(|used| used.ran_s == 0.0))
                });
                process.worked_s_ago = self
                    .worker
                    .filter(|_| case.has_worked && is_still)
                    .map(|worker| worker.1.elapsed().as_secs_f32());
                if may_have_alarm || process.inside().is_some_and(|inside| inside.sets_alarms) {
                    observation.has_alarms = scene.machine.has_alarms();
                }
            }
            verdict = judge_node(observation);
            // Who waits for whom takes longer to find, and most work shows without it.
            if verdict.0.work.is_none() {
                for (case, &place) in cases.iter().zip(batch) {
                    if let Closer::Seen(inside) = &mut observation.processes[place].closer {
                        tracer.trace(
                            case.entry.id.pid as u32,
                            case.entry.uid,
                            &case.examination.examined,
                            inside,
                        );
                    }
                }
                verdict = judge_node(observation);
            }
            for case in cases {
                self.processes.entry(case.entry.id).or_default().examination =
                    Some(case.examination);
            }
        }
        verdict
    }
}

impl Watched {
    /// What it has used since the last look, or since it began if it `is_new`.
    fn usage(&mut self, entry: &Entry, is_new: bool) -> Option<Usage> {
        let io = read_lossy(format!("/proc/{}/io", entry.id.pid));
        let Entry { cpu_s, children_s, children_faults, .. } = *entry;
        let now = Totals {
            cpu_s,
            children_s,
            children_faults,
            read_bytes: number(&io, "rchar")?,
            written_bytes: number(&io, "wchar")?,
            stored_bytes: number(&io, "write_bytes")?,
        };
        let before =
            self.totals.replace(now).unwrap_or(if is_new { Totals::default() } else { now });
        Some(Usage {
            cpu_s: (now.cpu_s - before.cpu_s) as f32,
            children_s: (now.children_s - before.children_s) as f32,
            children_faults: now.children_faults.saturating_sub(before.children_faults),
            read_bytes: now.read_bytes.saturating_sub(before.read_bytes),
            written_bytes: now.written_bytes.saturating_sub(before.written_bytes),
            stored_bytes: now.stored_bytes.saturating_sub(before.stored_bytes),
        })
    }
}
