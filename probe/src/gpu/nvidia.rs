//! NVIDIA's GPUs, through NVML. A process that has the driver open stands in the way of a change of
//! MIG, a reset and an unload. So NVML is only opened for a moment, by a reader that then ends. That
//! is done only while a program has a GPU open anyway, and never during a prolog or a health check.

use std::{
    fs,
    path::Path,
    time::{Duration, SystemTime},
};

use itertools::Itertools;
use nix::unistd::{getegid, geteuid};
use nvml_wrapper::{
    Device, Nvml,
    enum_wrappers::device::{PcieUtilCounter, Sampling},
    enums::device::SampleValue,
};
use procfs::process::FDTarget;

use super::Glance;
use crate::{
    reader::{Owner, Readers, Request},
    sockets::descriptors,
    sysfs::{find, name_of, text},
};

/// Programs whose names begin so have a GPU open to manage or watch it, and not to use it.
const TOOLS: [&str; 5] = ["nvidia-", "nv-", "dcgm", "slurm", "scull"];
/// This one does use it, on behalf of jobs.
const MPS_SERVER: &str = "nvidia-cuda-mps";

#[derive(Default)]
pub struct Nvidia {
    pub slurmds: Vec<i32>,
    /// A process that had a GPU open at the last glance.
    user: Option<i32>,
    /// The latest answer, which is empty if there was none. It is `None` until the driver has been
    /// asked, which is done once on an unused node too, so that `scull check` knows at once.
    answer: Option<Vec<Glance>>,
    readers: Readers,
}

impl Nvidia {
    pub fn is_present() -> bool {
        find(Path::new("/dev"), "nvidia[0-9]*").next().is_some()
    }

    /// How many GPUs gave no use at the latest answer, as under MIG.
    pub fn without_use(&self) -> usize {
        self.answer.iter().flatten().filter(|gpu| gpu.percent.is_none()).count()
    }

    /// Each GPU over the last `period`. It is `None` if the driver may not be opened just now.
    pub fn glance(&mut self, period: Duration) -> Option<Vec<Glance>> {
        let others = fs::read_dir("/proc").into_iter().flatten().flatten();
        let others = others.filter_map(|entry| name_of(&entry.path()).parse().ok());
        self.user = self.user.into_iter().chain(others).find(|&pid| uses_a_gpu(pid));
        let count = self.answer.as_ref().map_or(0, Vec::len);
        if self.user.is_none() && self.answer.is_some() {
            let (percent, memory_percent, pids) = (Some(0.0), Some(0.0), Some(Vec::new()));
            return Some(vec![
                Glance { percent, memory_percent, pids, ..Glance::default() };
                count
            ]);
        }
        if self.slurmds.iter().any(|&slurmd| runs_a_script(slurmd)) {
            return None;
        }
        let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(period);
        let request = Request::Gpus { since_us: since.as_micros() as u64 };
        let owner = Owner { uid: geteuid().as_raw(), gid: getegid().as_raw(), groups: Vec::new() };
        let answer: Vec<Glance> = self.readers.ask(&owner, &request, &[]).unwrap_or_default();
        self.readers.finish();
        Some(self.answer.insert(answer).clone())
    }
}

fn uses_a_gpu(pid: i32) -> bool {
    let is_gpu = |target: &FDTarget| {
        let FDTarget::Path(path) = target else { return false };
        path.to_str()
            .and_then(|path| path.strip_prefix("/dev/nvidia")?.parse::<u32>().ok())
            .is_some()
    };
    descriptors(pid).any(|descriptor| is_gpu(&descriptor.target)) && {
        let name = text(format!("/proc/{pid}/comm").into());
        name == MPS_SERVER || !TOOLS.iter().any(|tool| name.starts_with(tool))
    }
}

/// Any child of slurmd but a step's daemon is a prolog, an epilog or a health check, which is where
/// sites change their GPUs.
fn runs_a_script(slurmd: i32) -> bool {
    let lists = find(Path::new("/proc"), &format!("{slurmd}/task/*/children")).map(text).join(" ");
    let mut names =
        lists.split_whitespace().map(|child| text(format!("/proc/{child}/comm").into()));
    names.any(|name| !name.is_empty() && !name.starts_with("slurm"))
}

/// The reader's side of a glance. It is empty where there is no NVML.
pub fn ask_nvml(since_us: u64) -> Vec<Glance> {
    let Ok(nvml) = Nvml::init() else { return Vec::new() };
    let devices = (0..nvml.device_count().unwrap_or(0))
        .map(|index| nvml.device_by_index(index).ok())
        .collect_vec();
    let may_wait = |device: &Device<'_>| {
        device.utilization_rates().is_ok_and(|rates| rates.gpu > 0 && rates.memory == 0)
    };
    let has_waiting_kernel = devices.iter().flatten().any(may_wait);
    let of_gpu = |device: Device<'_>| {
        let rates = device.utilization_rates().ok();
        let processes = device.running_compute_processes().ok();
        // The driver takes 20 ms to measure this, and it only matters beside a kernel that may be waiting.
        let wants_host_reads =
            has_waiting_kernel && rates.as_ref().is_some_and(|rates| rates.memory == 0);
        let kilobytes =
            wants_host_reads.then(|| device.pcie_throughput(PcieUtilCounter::Receive).ok());
        let use_of = |kind, now: u32| mean_since(&device, kind, since_us).unwrap_or(now as f32);
        Glance {
            percent: rates.as_ref().map(|rates| use_of(Sampling::GpuUtilization, rates.gpu)),
            memory_percent: rates
                .as_ref()
                .map(|rates| use_of(Sampling::MemoryUtilization, rates.memory)),
            watts: device.power_usage().ok().map(|milliwatts| milliwatts as f32 / 1000.0),
            memory_bytes: device.memory_info().ok().map(|memory| memory.used),
            host_reads_per_s: kilobytes.flatten().map(|kilobytes| kilobytes as f32 / 1000.0),
            pids: processes.map(|all| all.iter().map(|process| process.pid).collect()),
        }
    };
    devices.into_iter().map(|device| device.map(of_gpu).unwrap_or_default()).collect()
}

/// The mean of the driver's own samples. It is `None` if it has taken none since then.
fn mean_since(device: &Device<'_>, kind: Sampling, since_us: u64) -> Option<f32> {
    let samples = device.samples(kind, since_us).ok()?;
    let values =
        samples.iter().filter(|sample| sample.timestamp > since_us).filter_map(
            |sample| match sample.value {
                SampleValue::U32(percent) => Some(percent as f32),
                _ => None,
            },
        );
    let (count, sum) =
        values.fold((0.0, 0.0), |(count, sum), percent| (count + 1.0, sum + percent));
    (count > 0.0).then(|| sum / count)
}
