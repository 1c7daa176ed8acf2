//! What one job uses of this node: its CPU time, its memory, and the CPUs that it is kept to.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::Path,
};

use itertools::Itertools;
use scull_progress::{Crowd, Memory, StepUse, Used};

use crate::{
    cgroup::JobCgroup,
    forks::{Forks, Holder},
    process_table::{Entry, ProcessId, read_lossy},
    threads::{field, number, schedstat},
};

/// The threads of so many are read for each job at a tick, to see whether they are crowded.
const MOST_THREADS: usize = 512;
/// The kernel counts CPU time in steps, so a sum may fall by this much.
const ROUNDING_S: f64 = 0.05;
/// Processes that have ended after less CPU time than this can't have filled much memory.
const FILLING_S: f64 = 0.1;

#[derive(Default)]
pub struct JobMeter {
    cgroup: JobCgroup,
    forks: Forks,
    /// Each step's CPU time at the last tick.
    steps: BTreeMap<String, f64>,
    used: Used,
    /// The most page cache that it has been seen with.
    most_cache: u64,
    /// For how long each process that is kept to some CPUs had been running or ready to run.
    ready_s: HashMap<ProcessId, f64>,
}

/// One of a job's processes, or a slurmstepd, with the name of its step.
pub type InStep<'a> = (&'a str, &'a Entry);

impl JobMeter {
    /// What the job has used, and each step since the last call, which was so many seconds ago.
    pub fn read(
        &mut self,
        members: &[InStep<'_>],
        daemons: &[InStep<'_>],
        seconds: Option<f64>,
    ) -> (Used, Vec<StepUse>) {
        if let Some((_, member)) = members.first().filter(|_| !self.cgroup.is_known()) {
            let file = read_lossy(format!("/proc/{}/cgroup", member.id.pid));
            self.cgroup = JobCgroup::of(&file, Path::new("/sys/fs/cgroup"));
        }
        let steps = self.count_cpu(members, daemons, seconds);
        let status =
            |(_, member): &InStep<'_>| read_lossy(format!("/proc/{}/status", member.id.pid));
        let statuses = members.iter().map(status).collect_vec();
        let mut reaped_s = members.iter().chain(daemons).map(|(_, process)| process.children_s);
        let has_ended_work = reaped_s.any(|cpu_s| cpu_s > FILLING_S);
        self.used.memory = self.memory(members, &statuses, has_ended_work);
        self.used.crowd = self.crowd(members, &statuses, seconds);
        self.used.has_run |=
            members.iter().any(|&(step, member)| step != "extern" || member.uid != 0);
        (self.used.clone(), steps)
    }

    /// A process that has ended counts for the one that reaped it. That is slurmstepd for a task.
    fn count_cpu(
        &mut self,
        members: &[InStep<'_>],
        daemons: &[InStep<'_>],
        seconds: Option<f64>,
    ) -> Vec<StepUse> {
        let of_members = members
            .iter()
            .map(|&(step, member)| (step.to_owned(), member.cpu_s + member.children_s));
        let of_daemons = daemons.iter().map(|&(step, daemon)| (step.to_owned(), daemon.children_s));
        let now: BTreeMap<_, _> =
            of_members.chain(of_daemons).into_grouping_map().sum().into_iter().collect();
        let before = std::mem::replace(&mut self.steps, now);
        let gain = |(step, now): (&String, &f64)| now - before.get(step).unwrap_or(&0.0);
        let has_lost = before
            .iter()
            .any(|(step, then)| self.steps.get(step).is_none_or(|now| *now < then - ROUNDING_S));
        match self.cgroup.cpu_s() {
            Some(cpu_s) => self.used.cpu_s = cpu_s,
            None => {
                self.used.cpu_s += self.steps.iter().map(|step| gain(step).max(0.0)).sum::<f64>();
                self.used.gaps += u32::from(has_lost);
            }
        }
        let of_step = |step: (&String, &f64)| {
            let used =
                Some(gain(step)).filter(|&used| used > -ROUNDING_S && before.contains_key(step.0));
            let cores = used.zip(seconds).map(|(used, seconds)| (used.max(0.0) / seconds) as f32);
            StepUse { step: step.0.clone(), cores }
        };
        self.steps.iter().map(of_step).collect()
    }

    /// With no cgroup it is the sum over the processes.
    fn memory(
        &mut self,
        members: &[InStep<'_>],
        statuses: &[String],
        has_ended_work: bool,
    ) -> Memory {
        let holders =
            members.iter().zip(statuses).map(|((_, member), status)| holder(member, status));
        let (private, private_peak) = self.forks.total(&holders.collect_vec());
        let by_processes = || {
            let shared = statuses.iter().map(|status| status_bytes(status, "RssShmem")).max();
            (private + shared.unwrap_or(0), None)
        };
        let (bytes, limit_bytes) = self.cgroup.memory().unwrap_or_else(by_processes);
        let given_back = private_peak.saturating_sub(private);
        // The kernel's peak has what no look saw, but also the page cache.
        let by_kernel = self.cgroup.peak_and_cache().map(|(peak, cache)| {
            self.most_cache = self.most_cache.max(cache);
            peak.saturating_sub(self.most_cache)
        });
        let ended = by_kernel.filter(|_| has_ended_work).unwrap_or(0);
        Memory {
            bytes,
            peak_bytes: (bytes + given_back).max(ended).min(limit_bytes.unwrap_or(u64::MAX)),
            may_hide_peak: has_ended_work && by_kernel.is_none(),
            limit_bytes,
            node_bytes: number(&read_lossy("/proc/meminfo"), "MemTotal").map(|kb| 1024 * kb),
            heap_bytes: 0,
        }
    }

    fn crowd(
        &mut self,
        members: &[InStep<'_>],
        statuses: &[String],
        seconds: Option<f64>,
    ) -> Option<Crowd> {
        let all_cpus = count_cpus(read_lossy("/sys/devices/system/cpu/online").trim());
        let (earlier, mut threads_left) = (std::mem::take(&mut self.ready_s), MOST_THREADS);
        let mut crowds = HashMap::<&str, Crowd>::new();
        for ((_, member), status) in members.iter().zip(statuses) {
            let allowed = field(status, "Cpus_allowed_list").unwrap_or_default();
            let (cpus, threads) =
                (count_cpus(allowed), number(status, "Threads").unwrap_or(0) as usize);
            if cpus >= all_cpus || member.recent_cpu_s == Some(0.0) || threads > threads_left {
                continue;
            }
            threads_left -= threads;
            let ready_s = ready_s(member.id.pid);
            self.ready_s.insert(member.id, ready_s);
            let Some((then, seconds)) = earlier.get(&member.id).zip(seconds) else { continue };
            // OpenMP binds each thread to a CPU of its own, and the process's list is only the first one's.
            if member.recent_cpu_s > Some(1.1 * f64::from(cpus) * seconds) {
                continue;
            }
            let ready = ((ready_s - then) / seconds).max(0.0) as f32;
            let crowd = crowds.entry(allowed).or_insert(Crowd { cpus, ..Crowd::default() });
            crowd.ready += ready;
            crowd.processes += u32::from(ready > 0.25);
        }
        let excess = |crowd: &Crowd| crowd.ready - crowd.cpus as f32;
        crowds
            .into_values()
            .filter(|crowd| excess(crowd) > 0.0)
            .max_by(|a, b| excess(a).total_cmp(&excess(b)))
    }
}

fn holder(process: &Entry, status: &str) -> Holder {
    let [bytes, resident, most_resident] =
        ["RssAnon", "VmRSS", "VmHWM"].map(|name| status_bytes(status, name));
    Holder {
        id: process.id,
        forked_from: process.is_fork.then_some(process.parent),
        bytes,
        peak_bytes: bytes + most_resident.saturating_sub(resident),
        written_bytes: process.faults.saturating_mul(procfs::page_size()),
    }
}

fn status_bytes(status: &str, name: &str) -> u64 {
    1024 * number(status, name).unwrap_or(0)
}

/// The time that all of a process's threads have spent on a CPU, or in the queue for one.
fn ready_s(pid: i32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let ids = threads.filter_map(|thread| thread.file_name().to_str()?.parse().ok());
    let times =
        |id| schedstat(pid, id).split_whitespace().take(2).flat_map(str::parse::<f64>).sum::<f64>();
    ids.map(times).sum::<f64>() / 1e9
}

/// In a list such as `0-3,8`.
fn count_cpus(list: &str) -> u32 {
    let width = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)? + 1)
    };
    list.split(',').filter_map(width).sum()
}
