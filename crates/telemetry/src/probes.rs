//! The latest report from each node's probe.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use scull_progress::{JobReport, Report};

use crate::{Subject, samples::Series};

/// A probe's tick is not the agent's, and a look at a hung job takes some seconds.
const LATE: Duration = Duration::from_secs(5);

/// By node.
pub type Reports = HashMap<String, Arc<Report>>;

/// Shared by the threads that take reports in and the one that reads them.
#[derive(Default)]
pub struct Probes(Mutex<HashMap<String, (Instant, Arc<Report>)>>);

impl Probes {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, (Instant, Arc<Report>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes one in, in place of its node's last.
    pub fn put(&self, mut report: Report) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        report.measured_at = now.as_secs_f64() - f64::from(report.age_s);
        let (node, latest) = (report.node.clone(), (Instant::now(), Arc::new(report)));
        let _replaced = self.lock().insert(node, latest);
    }

    /// Those that are fresh enough to act on at a tick of this length.
    pub fn fresh(&self, tick: Duration) -> Reports {
        let mut all = self.lock();
        all.retain(|_, (at, _)| at.elapsed() <= tick * 3 / 2 + LATE);
        all.iter().map(|(node, (_, report))| (node.clone(), report.clone())).collect()
    }

    /// The fresh readings, as samples of this time.
    pub(crate) fn series(&self, subject: Subject, tick: Duration, time: f64) -> Vec<Series> {
        let mut all = Vec::new();
        for report in self.fresh(tick).values() {
            let mut add = |job: Option<u32>, value: Option<f32>| {
                let job = job.map(|id| ("jobid".to_owned(), id.to_string()));
                let labels = [("node".to_owned(), report.node.clone())].into_iter().chain(job);
                all.extend(
                    value.map(|value| Series::new(labels.collect(), [(time, value.into())])),
                );
            };
            let gpu_use = |job: &JobReport| {
                let own = report.gpus.iter().filter(|it| job.gpus.contains(&it.index));
                let sum = own.map(|it| it.percent).sum::<Option<u32>>();
                Some(sum? as f32 / job.gpus.len() as f32).filter(|_| !job.gpus.is_empty())
            };
            match subject {
                Subject::Nodes => add(None, report.watts),
                Subject::JobCpu => report.jobs.iter().for_each(|it| add(Some(it.id), it.cores())),
                Subject::JobGpu => report.jobs.iter().for_each(|it| add(Some(it.id), gpu_use(it))),
                Subject::JobGpuPower => {}
            }
        }
        all
    }
}
