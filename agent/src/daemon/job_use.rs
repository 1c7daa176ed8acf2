//! A job's own CPU or GPU use on each of a target's nodes, which no neighbour can disturb.

use anyhow::Result;
use scull_cluster::{Target, hostlist};
use scull_series::{PowerSeries, SeriesKind, from_share, is_quiet};
use scull_telemetry::{Owner, Readings, Source, Subject, Ticks};

/// So many busy cores are work, however many the job holds.
pub const SERIAL_CORES: f32 = 0.5;
/// A CPU reading speaks for so many ticks after it.
const LASTS_TICKS: u32 = 2;

/// One read of every job's series.
#[derive(Default)]
pub struct JobReadings {
    pub cpu: Readings,
    pub gpu: Readings,
    pub gpu_power: Readings,
}

impl JobReadings {
    pub fn read(source: &mut Source, ticks: Ticks) -> Result<JobReadings> {
        let [cpu, gpu, gpu_power] = [Subject::JobCpu, Subject::JobGpu, Subject::JobGpuPower]
            .map(|it| source.read(it, ticks));
        Ok(JobReadings { cpu: cpu?, gpu: gpu?, gpu_power: gpu_power? })
    }
}

/// What the job holds of one node.
struct Holding {
    owner: Owner,
    cpus: f32,
    /// Then idle CPUs say nothing: they may sleep while the GPUs work.
    has_gpus: bool,
    /// For how many more ticks its CPUs are known to be idle. A missing series is not that.
    idle_cpu_ticks: u32,
    /// At their latest reading.
    has_idle_gpus: bool,
}

/// One node at one tick.
#[derive(Clone, Copy)]
struct Use {
    reading: f32,
    /// Its GPUs are idle, but its CPUs may be at work.
    is_on_cpus: bool,
}

impl Holding {
    fn read(&mut self, readings: &JobReadings, place: usize) -> Use {
        let at = |of: &Readings| of.rows.get(&self.owner).map(|row| row[place]);
        let (cores, gpu) = (at(&readings.cpu).unwrap_or(f32::NAN), at(&readings.gpu));
        let cpu = from_share(cores / self.cpus);
        self.idle_cpu_ticks = match cores < SERIAL_CORES && is_quiet(cpu) {
            _ if cores.is_nan() => self.idle_cpu_ticks.saturating_sub(1),
            true => 1 + LASTS_TICKS,
            false => 0,
        };
        // Slurm names no GPUs where the site's accounting doesn't track them.
        self.has_gpus |= gpu.is_some();
        let reading = if self.has_gpus { gpu.unwrap_or(f32::NAN) } else { cpu };
        if !reading.is_nan() {
            self.has_idle_gpus = self.has_gpus && is_quiet(reading);
        }
        Use { reading, is_on_cpus: self.has_idle_gpus && self.idle_cpu_ticks == 0 }
    }
}

pub struct JobUse {
    pub series: PowerSeries,
    /// For each node. `None` where several components hold it, and each has a series of its own.
    holdings: Vec<Option<Holding>>,
    is_on_cpus: bool,
}

impl JobUse {
    pub fn new(target: &Target<'_>) -> Result<JobUse> {
        let nodes = target.nodes()?;
        let mut holders = vec![Vec::new(); nodes.len()];
        for job in target.jobs() {
            for node in hostlist::expand(&job.node_list)? {
                if let Ok(place) = nodes.binary_search(&node) {
                    holders[place].push(job);
                }
            }
        }
        let holdings = nodes.iter().zip(holders).map(|(node, holders)| {
            let [job] = holders[..] else { return None };
            Some(Holding {
                owner: Owner { node: node.clone(), job: Some(job.raw_id.0) },
                cpus: job.resources.cpus as f32 / job.resources.nodes as f32,
                has_gpus: job.has_gpus(),
                idle_cpu_ticks: 0,
                has_idle_gpus: false,
            })
        });
        Ok(JobUse {
            holdings: holdings.collect(),
            series: PowerSeries::new(nodes),
            is_on_cpus: false,
        })
    }

    /// Adds a tick. `place_of` says where each node's reading lies in the rows; `None` is a gap. Says
    /// of each node whether its GPUs are idle in what may be a phase on the CPUs.
    pub fn push_tick(
        &mut self,
        readings: &JobReadings,
        place_of: impl Fn(usize) -> Option<usize>,
    ) -> Vec<bool> {
        let read = |(node, holding): (usize, &mut Option<Holding>)| {
            Some(holding.as_mut()?.read(readings, place_of(node)?))
        };
        let uses: Vec<_> = self.holdings.iter_mut().enumerate().map(read).collect();
        let known = || uses.iter().flatten();
        // In a CPU phase, one node may work while the others wait.
        let is_cpu_phase = known().any(|used| used.is_on_cpus)
            && known().all(|used| used.reading.is_nan() || is_quiet(used.reading));
        let is_excused = |used: &Use| used.is_on_cpus || is_cpu_phase;
        self.is_on_cpus = known().any(is_excused);
        let has_gpus = self.holdings.iter().flatten().any(|holding| holding.has_gpus);
        let kind = if has_gpus { SeriesKind::GpuUse } else { SeriesKind::CpuUse };
        self.series = std::mem::take(&mut self.series).of_kind(kind);
        let reading =
            |used: &Option<Use>| used.filter(|used| !is_excused(used)).map(|used| used.reading);
        self.series.push_tick(uses.iter().map(|used| reading(used).unwrap_or(f32::NAN)));
        uses.iter().map(|used| used.as_ref().is_some_and(is_excused)).collect()
    }

    /// Whether, at the latest tick, some idle GPUs were excused by CPUs that may be busy.
    pub fn is_on_cpus(&self) -> bool {
        self.is_on_cpus
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One tick of a job with 64 CPUs on each node, from each node's busy cores and GPU use.
    fn tick(nodes: &[(f32, f32)]) -> (String, bool) {
        let mut readings = JobReadings::default();
        let mut holdings = Vec::new();
        for (&(cores, gpu), number) in nodes.iter().zip(1..) {
            let owner = Owner { node: format!("n{number}"), job: Some(1) };
            readings.cpu.rows.insert(owner.clone(), vec![cores]);
            readings.gpu.rows.insert(owner.clone(), vec![from_share(gpu)]);
            holdings.push(Some(Holding {
                owner,
                cpus: 64.0,
                has_gpus: true,
                idle_cpu_ticks: 0,
                has_idle_gpus: false,
            }));
        }
        let series = PowerSeries::new(vec![String::new(); nodes.len()]);
        let mut job = JobUse { series, holdings, is_on_cpus: false };
        job.push_tick(&readings, |_| Some(0));
        (format!("{:?}", job.series.rows().flatten().collect::<Vec<_>>()), job.is_on_cpus())
    }

    #[test]
    fn idle_gpus_are_no_evidence_unless_the_jobs_cpus_are_known_to_be_idle() {
        assert_eq!(tick(&[(1.0, 0.0)]), ("[NaN]".into(), true));
        assert_eq!(tick(&[(1.0, 0.0), (0.0, 0.0)]), ("[NaN, NaN]".into(), true));
        assert_eq!(tick(&[(0.0, 0.0)]), ("[50.0]".into(), false));
        assert_eq!(tick(&[(f32::NAN, 0.0)]), ("[NaN]".into(), true));
        assert_eq!(tick(&[(8.0, 1.0), (0.0, 0.0)]), ("[200.0, 50.0]".into(), false));
    }
}
