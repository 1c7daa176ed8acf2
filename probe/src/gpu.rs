//! NVIDIA's GPUs, through NVML, which is loaded at run time if it is there.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use nvml_wrapper::Nvml;
use scull_progress::{Gpu, GpuHistory, GpuReading};

use crate::timeout::{Subject, Timeouts};

/// A GPU, and the processes that hold a context on it.
#[derive(Debug, Clone)]
pub struct GpuUse {
    pub gpu: Gpu,
    pub memory_percent: u32,
    pub pids: Vec<u32>,
}

impl GpuUse {
    /// Notes whether anything but jobs may be using it, where `is_in_job` knows their processes.
    pub fn note_strangers(&mut self, is_in_job: impl Fn(u32) -> bool) {
        let is_busy = self.gpu.percent > Some(0);
        let has_stranger = !self.pids.iter().all(|&pid| is_in_job(pid));
        self.gpu.is_unclaimed |= has_stranger || is_busy && self.pids.is_empty();
        self.gpu.is_unclaimed &= self.gpu.percent != Some(0);
    }
}

/// The GPUs that one job has to itself, by index.
#[derive(Default)]
pub struct OwnGpus(BTreeMap<u32, GpuHistory>);

impl OwnGpus {
    /// The readings of the GPUs that may be the job's, each with those before it.
    pub fn read(&mut self, gpus: &[GpuUse], is_own: impl Fn(u32) -> bool) -> Vec<GpuReading> {
        let mut histories = std::mem::take(&mut self.0);
        let read = |&GpuUse { ref gpu, memory_percent, ref pids }: &GpuUse| {
            let is_own = !pids.is_empty() && pids.iter().all(|&pid| is_own(pid));
            let earlier = histories.remove(&gpu.index).unwrap_or_default();
            let (index, percent, watts) = (gpu.index, gpu.percent, gpu.watts.filter(|_| is_own));
            if let Some(percent) = percent.filter(|_| is_own) {
                self.0.entry(index).or_insert(earlier).push(percent as f32, watts);
            }
            GpuReading { index, percent, memory_percent, watts, is_own, earlier }
        };
        gpus.iter().map(read).collect()
    }
}

/// The driver may be loaded after the probe has started, so a failure is not remembered.
#[derive(Default)]
pub struct Gpus(Arc<OnceLock<Nvml>>);

impl Gpus {
    /// Empty where there is no NVML, or it doesn't answer.
    pub fn read(&self, timeouts: &mut Timeouts) -> Vec<GpuUse> {
        let loaded = self.0.clone();
        let read = move || {
            if loaded.get().is_none() {
                loaded.set(Nvml::init().ok()?).ok();
            }
            let nvml = loaded.get()?;
            Some((0..nvml.device_count().ok()?).map(|index| read_one(nvml, index)).collect())
        };
        timeouts.one(Subject::Gpus, read).flatten().unwrap_or_default()
    }
}

fn read_one(nvml: &Nvml, index: u32) -> GpuUse {
    let device = nvml.device_by_index(index).ok();
    let device = device.as_ref();
    let processes = device.and_then(|it| it.running_compute_processes().ok());
    let rates = device.and_then(|it| it.utilization_rates().ok());
    let gpu = Gpu {
        index,
        percent: rates.as_ref().map(|rates| rates.gpu),
        memory_bytes: device.and_then(|it| it.memory_info().ok()).map(|it| it.used),
        watts: device.and_then(|it| it.power_usage().ok()).map(|it| it as f32 / 1000.0),
        is_unclaimed: processes.is_none(),
    };
    let memory_percent = rates.map_or(0, |rates| rates.memory);
    GpuUse { gpu, memory_percent, pids: processes.into_iter().flatten().map(|it| it.pid).collect() }
}
