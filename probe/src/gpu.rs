//! A node's GPUs, with their use and power measured over the whole of each tick. A driver only
//! shows the last moments, so a thread glances at them between two ticks.

mod amd;
mod nvidia;

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use scull_progress::{Gpu, GpuHistory, GpuReading};
use serde::{Deserialize, Serialize};

use self::nvidia::Nvidia;
pub use self::nvidia::ask_nvml;
use crate::timeout::{Subject, Timeouts, lock};

/// NVIDIA's driver keeps its samples for a little longer than this.
const SLOW_GLANCES: Duration = Duration::from_secs(10);
/// AMD's keeps none, so a GPU of theirs is read this often while a process is on it.
const QUICK_GLANCES: Duration = Duration::from_secs(1);

/// A GPU, and the processes that hold a context on it.
#[derive(Debug, Clone)]
pub struct GpuUse {
    pub gpu: Gpu,
    /// The megabytes a second that it reads from the host.
    pub host_reads_per_s: Option<f32>,
    pub pids: Vec<u32>,
}

/// All of a node's GPUs at one tick.
#[derive(Default)]
pub struct NodeGpus {
    /// It is empty where the driver doesn't answer.
    pub all: Vec<GpuUse>,
    pub maker: Option<&'static str>,
    /// How many of them don't say how much they are used.
    pub without_use: usize,
}

/// One GPU since the glance before. `None` is what its driver doesn't say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Glance {
    percent: Option<f32>,
    memory_percent: Option<f32>,
    watts: Option<f32>,
    memory_bytes: Option<u64>,
    host_reads_per_s: Option<f32>,
    pids: Option<Vec<u32>>,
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
        let read = |&GpuUse { ref gpu, host_reads_per_s, ref pids }: &GpuUse| {
            let is_own = !pids.is_empty() && pids.iter().all(|&pid| is_own(pid));
            let earlier = histories.remove(&gpu.index).unwrap_or_default();
            let (index, percent, watts) = (gpu.index, gpu.percent, gpu.watts.filter(|_| is_own));
            if let Some(percent) = percent.filter(|_| is_own) {
                self.0.entry(index).or_insert(earlier).push(
                    percent as f32,
                    gpu.memory_percent,
                    watts,
                );
            }
            GpuReading {
                index,
                percent,
                memory_percent: gpu.memory_percent,
                host_reads_per_s,
                watts,
                is_own,
                earlier,
            }
        };
        gpus.iter().map(read).collect()
    }
}

/// Measures a node's GPUs for as long as it lives.
pub struct Gpus(Arc<Mutex<Meter>>);

#[derive(Default)]
struct Meter {
    nvidia: Nvidia,
    maker: Option<&'static str>,
    /// How many GPUs the last tick had.
    count: usize,
    /// Those since the last tick, each with the seconds that it stands for.
    glances: Vec<(f32, Vec<Glance>)>,
    /// When the latest was taken, and how soon the next is due.
    latest: Option<(Instant, Duration)>,
}

impl Gpus {
    pub fn start() -> Gpus {
        let meter = Arc::new(Mutex::new(Meter::default()));
        let weak = Arc::downgrade(&meter);
        let glance_when_due = move || {
            while let Some(meter) = weak.upgrade() {
                let mut meter = lock(&meter);
                if meter.latest.is_some_and(|(at, pause)| at.elapsed() >= pause) {
                    meter.glance();
                }
                drop(meter);
                thread::sleep(QUICK_GLANCES);
            }
        };
        // Without the thread, each tick has only its own glance.
        thread::Builder::new().spawn(glance_when_due).ok();
        Gpus(meter)
    }

    /// What they have done since the last call. `slurmds` are the ids of those daemons.
    pub fn read(&self, timeouts: &mut Timeouts, slurmds: Vec<i32>) -> NodeGpus {
        let meter = self.0.clone();
        let read = move || {
            let mut meter = lock(&meter);
            meter.nvidia.slurmds = slurmds;
            meter.glance();
            meter.end_tick()
        };
        let unanswered = || NodeGpus { all: Vec::new(), maker: Some("unknown"), without_use: 0 };
        timeouts.one(Subject::Gpus, read).unwrap_or_else(unanswered)
    }
}

impl Meter {
    /// One that has to be put off is made up for by the next, from the driver's samples.
    fn glance(&mut self) {
        let now = Instant::now();
        let period = self.latest.map_or(QUICK_GLANCES, |(at, _)| now - at);
        // A node that has both makers' GPUs has only NVIDIA's read.
        let (glances, pause) = if Nvidia::is_present() {
            self.maker = Some("NVIDIA");
            let Some(glances) = self.nvidia.glance(period) else { return };
            (glances, SLOW_GLANCES)
        } else {
            let glances = amd::glance(Path::new("/sys"));
            self.maker = (!glances.is_empty()).then_some("AMD");
            let is_used = glances.iter().flat_map(|gpu| &gpu.pids).any(|pids| !pids.is_empty());
            (glances, if is_used { QUICK_GLANCES } else { SLOW_GLANCES })
        };
        self.latest = Some((now, pause));
        self.glances.push((period.as_secs_f32(), glances));
    }

    /// If every glance of a tick was put off, the GPUs are still there, and nothing is known of them.
    fn end_tick(&mut self) -> NodeGpus {
        if self.glances.is_empty() {
            self.glances.push((1.0, vec![Glance::default(); self.count]));
        }
        let all = add_up(&std::mem::take(&mut self.glances));
        self.count = all.len();
        NodeGpus { all, maker: self.maker, without_use: self.nvidia.without_use() }
    }
}

/// The means over a tick. Use is rounded up, so that the shortest burst shows. A mean is not known
/// unless every glance gave its part, since the rest of the tick may have had all of the work.
fn add_up(glances: &[(f32, Vec<Glance>)]) -> Vec<GpuUse> {
    let Some((_, latest)) = glances.last() else { return Vec::new() };
    let total_s: f32 = glances.iter().map(|(seconds, _)| seconds).sum();
    let of_gpu = |(index, last): (usize, &Glance)| {
        let mean = |value: fn(&Glance) -> Option<f32>| {
            let parts = glances
                .iter()
                .map(|(seconds, all)| Some(value(all.get(index)?)? * (seconds / total_s)));
            parts.sum::<Option<f32>>()
        };
        let rounded_up =
            |percent: f32| (percent - 1e-3).ceil().max(f32::from(percent > 0.0)) as u32;
        let gpu = Gpu {
            index: index as u32,
            percent: mean(|glance| glance.percent).map(rounded_up),
            memory_percent: mean(|glance| glance.memory_percent).map(rounded_up),
            memory_bytes: last.memory_bytes,
            watts: mean(|glance| glance.watts),
            is_unclaimed: last.pids.is_none(),
        };
        GpuUse {
            gpu,
            host_reads_per_s: last.host_reads_per_s,
            pids: last.pids.clone().unwrap_or_default(),
        }
    };
    latest.iter().enumerate().map(of_gpu).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percent_over(glances: &[(f32, Option<f32>)]) -> Option<u32> {
        let glance = |&(seconds, percent)| (seconds, vec![Glance { percent, ..Glance::default() }]);
        add_up(&glances.iter().map(glance).collect::<Vec<_>>())[0].gpu.percent
    }

    #[test]
    fn use_is_the_mean_over_the_tick_and_the_shortest_burst_shows() {
        assert_eq!(percent_over(&[(10.0, Some(90.0)), (50.0, Some(0.0))]), Some(15));
        assert_eq!(percent_over(&[(10.0, Some(0.3)), (50.0, Some(0.0))]), Some(1));
        assert_eq!(percent_over(&[(10.0, Some(0.0)); 6]), Some(0));
        assert_eq!(percent_over(&[(10.0, None), (50.0, Some(0.0))]), None);
    }
}
