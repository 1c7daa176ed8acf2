//! One tick of the probe: everything on this machine, as a report for each node that it is.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use itertools::Itertools;
use nix::sys::signal::Signal;
use scull_progress::{Facilities, JobReport, METHOD, Network, Report, Stray, Used, pack};

use crate::{
    gpu::{GpuUse, Gpus, NodeGpus},
    job_watch::{JobWatch, Machine, Scene},
    network::NetworkMeter,
    power::Reading,
    privileges::can_change_user,
    process_table::{Entry, ProcessTable},
    rank_times::RankMeter,
    sampler,
    slurm::Tracker,
    sockets,
    timeout::{Subject, Timeouts},
    usage::JobMeter,
    watches::Watches,
};

/// The longest that a read of one process, or of a device, may take.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// A report waits for its looks for half a tick, but at least for this long.
const SHORTEST_WAIT: Duration = Duration::from_secs(3);
const MOST_SESSIONS: usize = 16;
const RANK_ROUNDS: Duration = Duration::from_millis(250);
/// A process outside any job that uses more of a core may be working for one.
const BUSY_CORES: f64 = 0.05;

/// A node's name, and a job's id.
type JobKey = (String, u32);

/// The probe's view of its machine.
pub struct Node {
    /// For steps and daemons that name no node.
    host: String,
    timeouts: Timeouts,
    table: ProcessTable,
    tracker: Tracker,
    gpus: Gpus,
    network: NetworkMeter,
    jobs: HashMap<JobKey, JobMeter>,
    ranks: RankMeter,
    watches: Watches<JobKey>,
    before: Option<Totals>,
}

/// What counts up for the machine as a whole.
struct Totals {
    at: Instant,
    power: Option<Reading>,
}

impl Node {
    /// Of a machine that is called `host`, unless Slurm's daemons on it say otherwise.
    pub fn new(host: String) -> Node {
        let (table, tracker, network, jobs, watches, before) = Default::default();
        Node {
            host,
            timeouts: Timeouts::new(PATIENCE),
            table,
            tracker,
            gpus: Gpus::start(),
            network,
            ranks: RankMeter::start(RANK_ROUNDS),
            jobs,
            watches,
            before,
        }
    }

    /// What has happened since the last call, one `tick` ago.
    pub fn reports(&mut self, tick: Duration) -> Result<Vec<Report>> {
        let sys = Path::new("/sys");
        let totals = Totals {
            power: self.timeouts.one(Subject::Power, || Reading::take(sys)).flatten(),
            at: Instant::now(),
        };
        self.table.scan(&mut self.timeouts)?;
        self.tracker.update(&self.table);
        let NodeGpus { all: mut gpus, maker, without_use } =
            self.gpus.read(&mut self.timeouts, self.tracker.slurmds.clone());
        let step_of = |pid| self.tracker.step_of(self.table.by_pid.get(&(pid as i32))?.id);
        gpus.iter_mut().for_each(|it| it.note_strangers(|pid| step_of(pid).is_some()));
        let before = self.before.take();
        let seconds = before.as_ref().map(|it| (totals.at - it.at).as_secs_f64());
        let network = self.network.read(&mut self.timeouts);
        let mut jobs = self.look_at_jobs(&gpus, seconds, network, (tick / 2).max(SHORTEST_WAIT));

        let gpu_watts = gpus.iter().map(|it| it.gpu.watts.map(f64::from)).sum::<Option<f64>>();
        let gpu_watts = gpu_watts.filter(|_| !gpus.is_empty() || maker.is_none());
        let earlier = before.as_ref().and_then(|it| it.power.as_ref());
        let watts = totals
            .power
            .as_ref()
            .and_then(|it| it.watts(earlier, seconds.unwrap_or(0.0), gpu_watts));
        let report = Report {
            facilities: Facilities {
                gpus_without_use: without_use,
                ..self.facilities(&totals, gpus.len(), maker)
            },
            watts: watts.map(|it| it as f32),
            gpus: gpus.into_iter().map(|it| it.gpu).collect(),
            stray_users: self.stray_users(seconds.unwrap_or(0.0)),
            age_s: totals.at.elapsed().as_secs_f32(),
            ..Report::default()
        };
        self.before = Some(totals);
        self.tracker.named_nodes.extend(jobs.keys().cloned());
        let mut nodes = self.tracker.named_nodes.iter().cloned().collect_vec();
        nodes.extend(nodes.is_empty().then(|| self.host.clone()));
        let of_node =
            |node| Report { jobs: jobs.remove(&node).unwrap_or_default(), node, ..report.clone() };
        Ok(nodes.into_iter().map(of_node).collect())
    }

    fn stray_users(&self, seconds: f64) -> Vec<u32> {
        let is_busy_stray = |process: &&Entry| {
            process.recent_cpu_s > Some(BUSY_CORES * seconds)
                && self.tracker.step_of(process.id).is_none()
        };
        let users = self.table.by_pid.values().filter(is_busy_stray).map(|stray| stray.uid);
        users.filter(|&uid| uid != 0).unique().take(MOST_SESSIONS).collect()
    }

    fn facilities(&self, totals: &Totals, gpus: usize, maker: Option<&str>) -> Facilities {
        let devices = &self.network.devices;
        let unread = devices.iter().filter(|device| device.packets.is_none());
        // Tried on a process that is not the probe's to read without its capabilities.
        let other = self.table.by_pid.values().find(|it| it.uid != 0).map_or(1, |it| it.id.pid);
        Facilities {
            tracking: self.tracker.method.map(Into::into),
            samples: sampler::can_sample(other),
            memory: File::open(format!("/proc/{other}/mem")).is_ok() && can_change_user(),
            power: totals.power.as_ref().map(|it| it.meter().into()),
            gpus,
            gpus_without_use: 0,
            gpu_maker: maker.map(Into::into),
            sockets: sockets::can_list(),
            fabric: (!devices.is_empty()).then(|| unread.clone().count() < devices.len()),
            unread_fabric: unread.map(|device| device.name.clone()).collect(),
            method: METHOD,
        }
    }

    fn look_at_jobs(
        &mut self,
        gpus: &[GpuUse],
        seconds: Option<f64>,
        network: Network,
        patience: Duration,
    ) -> BTreeMap<String, Vec<JobReport>> {
        let (host, table, tracker) = (&self.host, &self.table, &self.tracker);
        let job_of = |process: &Entry| {
            let step = tracker.step_of(process.id)?;
            Some((step.node.as_ref().unwrap_or(host).clone(), step.job))
        };
        let processes = table.by_pid.values().filter(|process| !tracker.is_daemon(process.id));
        let mut by_job = processes.into_group_map_by(|process| job_of(process));
        let mut strays = by_job.remove(&None).unwrap_or_default();
        strays.retain(|stray| ![stray.id.pid, stray.parent].contains(&(std::process::id() as i32)));
        self.jobs.retain(|key, _| by_job.contains_key(&Some(key.clone())));

        let job_ids = by_job.iter().filter_map(|(key, members)| Some((key.as_ref()?.1, members)));
        let job_ids = job_ids
            .flat_map(|(id, members)| members.iter().map(move |member| (member.id.pid as u32, id)));
        let machine = Arc::new(Machine::new(
            table.clone(),
            Some(job_ids.collect()),
            (network, self.network.files_with_queues()),
            self.ranks.clone(),
        ));
        let (mut scenes, mut reports) = (Vec::new(), BTreeMap::new());
        for (key, mut members) in by_job.into_iter().filter_map(|(key, all)| Some((key?, all))) {
            let step = |member: &Entry| tracker.step_of(member.id).map_or("", |step| &step.name);
            let in_steps = members.iter().map(|&member| (step(member), member)).collect_vec();
            let daemons = members.iter().filter_map(|member| {
                let daemon = table
                    .by_pid
                    .get(&member.parent)
                    .filter(|parent| tracker.is_daemon(parent.id))?;
                Some((step(member), daemon))
            });
            let daemons = daemons.unique_by(|(_, daemon)| daemon.id).collect_vec();
            let (mut used, steps) =
                self.jobs.entry(key.clone()).or_default().read(&in_steps, &daemons, seconds);
            used.may_save_on_signal = members.iter().any(|member| may_save_on_signal(member));
            // Slurm keeps a process of root's asleep in the extern step.
            members.retain(|member| member.uid != 0 || step(member) != "extern");
            let owners = |gpu: &GpuUse| {
                let users = gpu.pids.iter().filter_map(|&pid| table.by_pid.get(&(pid as i32)));
                users.filter_map(job_of).collect_vec()
            };
            let in_use = gpus.iter().filter(|gpu| owners(gpu).contains(&key));
            // Under MPS a server holds the contexts, so a GPU that is in no job's hands may be this one's.
            let maybe_own =
                gpus.iter().filter(|gpu| owners(gpu).is_empty() || owners(gpu).contains(&key));
            let is_task = |member: &&&Entry| {
                table.by_pid.get(&member.parent).is_some_and(|parent| tracker.is_daemon(parent.id))
            };
            let sessions = members.iter().map(|member| member.session as u32).unique();
            let report = JobReport {
                id: key.1,
                steps,
                used: Some(used),
                gpus: in_use.map(|gpu| gpu.gpu.index).collect(),
                sessions: sessions.take(MOST_SESSIONS).collect(),
                ..JobReport::default()
            };
            let scene = Scene {
                machine: machine.clone(),
                tasks: members.iter().filter(is_task).map(|task| task.id).collect(),
                gpus: (!gpus.is_empty()).then(|| maybe_own.cloned().collect()),
                stray: seconds.and_then(|seconds| busiest_of_owner(&strays, &members, seconds)),
                members: members.into_iter().cloned().collect(),
            };
            reports.insert(key.clone(), report);
            scenes.push((key, scene));
        }
        let looks = self.watches.look(scenes, patience, |mut look, observation, watch| {
            look.observation = look.work.is_none().then(|| pack(&observation).ok()).flatten();
            let heaps =
                observation.processes.iter().filter_map(|process| process.launch?.heap_bytes);
            (look, heaps.fold(0, u64::saturating_add), watch.and_then(JobWatch::unsaved))
        });
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for (key, (look, heap_bytes, unsaved)) in looks {
            let mut report = reports.remove(&key).unwrap_or_default();
            report.sessions.retain(|_| look.work.is_none());
            if let Some(Used { memory, unsaved_s, has_written, .. }) = &mut report.used {
                memory.heap_bytes = heap_bytes;
                *unsaved_s = unsaved.map(|(time, _)| time.as_secs_f32());
                *has_written = unsaved.is_some_and(|(_, has_written)| has_written);
            }
            by_node.entry(key.0).or_default().push(JobReport { look, ..report });
        }
        by_node
    }
}

/// A launcher only passes a signal on.
fn may_save_on_signal(process: &Entry) -> bool {
    let catches =
        [Signal::SIGUSR1, Signal::SIGTERM].into_iter().any(|signal| process.catches(signal));
    catches && !scull_progress::is_launcher(&process.command)
}

fn busiest_of_owner(strays: &[&Entry], members: &[&Entry], seconds: f64) -> Option<Stray> {
    let owners = members.iter().map(|member| member.uid).unique().collect_vec();
    let used = strays.iter().filter(|stray| owners.contains(&stray.uid));
    let used =
        used.filter_map(|stray| Some((stray.recent_cpu_s.filter(|&cpu_s| cpu_s > 0.0)?, stray)));
    let (cpu_s, stray) = used.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let cores = (cpu_s / seconds) as f32;
    Some(Stray { pid: stray.id.pid as u32, command: stray.command.clone(), cores })
}
