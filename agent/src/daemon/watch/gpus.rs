//! Follows each job's GPUs, by the exporters' series or else by the probes' reports.

use std::{collections::HashMap, time::Duration};

use scull_cluster::{ActiveJob, Allocation, GpuRequest, Run, Timestamp, hostlist};
use scull_engine::{GpuReading, GpuWatch, JobGpus};
use scull_telemetry::{Owner, Reports};

use super::looks::part_of;
use crate::daemon::job_use::{JobReadings, SERIAL_CORES};

#[derive(Default)]
pub struct Gpus(HashMap<Run, GpuWatch>);

impl Gpus {
    /// `None` unless the latest tick had readings of all of the job's GPUs.
    pub fn of(&self, job: &Allocation) -> Option<&GpuWatch> {
        self.0.get(&job.leader().run()).filter(|it| it.is_known())
    }

    pub fn follow(
        &mut self,
        allocations: &[Allocation],
        (series, reports): (Option<&JobReadings>, &Reports),
        (time, tick): (Timestamp, Duration),
    ) {
        let mut earlier = std::mem::take(&mut self.0);
        for job in allocations.iter().filter(|it| it.has_gpus() && !it.leader().completing) {
            let run = job.leader().run();
            let is_new = time - run.start <= 2 * tick.as_secs() as i64;
            let mut watch = earlier.remove(&run).unwrap_or_else(|| GpuWatch::new(is_new));
            let add = |mut all: JobGpus, part: &ActiveJob| {
                let nodes = hostlist::expand(&part.node_list).ok()?;
                let more = series.and_then(|it| by_series(part, &nodes, it));
                let more = more.or_else(|| by_probes(part, &nodes, reports))?;
                all.readings.extend(more.readings);
                all.unopened += more.unopened;
                all.has_busy_cpus |= more.has_busy_cpus;
                Some(all)
            };
            let all =
                job.components.iter().filter(|it| it.has_gpus()).try_fold(JobGpus::default(), add);
            if all.is_none() && may_be_in_use(job, reports) {
                watch = GpuWatch::default();
            }
            watch.push(all.filter(|_| job.is_running()), tick);
            self.0.insert(run, watch);
        }
    }
}

/// Whether one of its nodes has use that is no job's, and so could be its own through MPS.
fn may_be_in_use(job: &Allocation, reports: &Reports) -> bool {
    let mut nodes =
        job.components.iter().flat_map(|it| hostlist::expand(&it.node_list).unwrap_or_default());
    nodes
        .any(|node| reports.get(&node).is_some_and(|it| it.gpus.iter().any(|gpu| gpu.is_unclaimed)))
}

/// `None` unless each node has a series, and there is one for each GPU.
fn by_series(job: &ActiveJob, nodes: &[String], series: &JobReadings) -> Option<JobGpus> {
    let mut all = JobGpus::default();
    for node in nodes {
        let owner = Owner { node: node.clone(), job: Some(job.raw_id.0) };
        let watts =
            series.gpu_power.gpus.get(&owner).filter(|_| job.gpu_request != GpuRequest::Share);
        for (name, &percent) in series.gpu.gpus.get(&owner).filter(|it| !it.is_empty())? {
            let watts = watts.and_then(|it| it.get(name).copied());
            all.readings.push(GpuReading {
                node: node.clone(),
                name: name.clone(),
                percent,
                memory_percent: None,
                watts,
            });
        }
        all.has_busy_cpus |=
            series.cpu.rows.get(&owner).and_then(|it| it.last()) >= Some(&SERIAL_CORES);
    }
    (all.readings.len() >= job.resources.gpus as usize).then_some(all)
}

/// A probe knows which GPUs a job has processes on, and Slurm how many it holds. `None` if some use
/// could be the job's and not show as that.
fn by_probes(job: &ActiveJob, nodes: &[String], reports: &Reports) -> Option<JobGpus> {
    let mut all = JobGpus::default();
    for node in nodes {
        let report = reports.get(node).filter(|it| it.facilities.tracking.is_some())?;
        if report.gpus.is_empty() || report.gpus.iter().any(|it| it.is_unclaimed) {
            return None;
        }
        let Some(part) = part_of(report, job) else { continue };
        for gpu in report.gpus.iter().filter(|it| part.gpus.contains(&it.index)) {
            let (name, percent) = (gpu.index.to_string(), gpu.percent? as f32);
            let watts = gpu.watts.filter(|_| job.gpu_request != GpuRequest::Share);
            all.readings.push(GpuReading {
                node: node.clone(),
                name,
                percent,
                memory_percent: gpu.memory_percent,
                watts,
            });
        }
        all.has_busy_cpus |= part.cores() >= Some(SERIAL_CORES);
    }
    let unopened = job.resources.gpus.max(1).saturating_sub(all.readings.len() as u32);
    Some(JobGpus { unopened, ..all })
}
