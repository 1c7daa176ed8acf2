//! One job's use of one node, added up from that node's reports.

use scull_cluster::{ActiveJob, GpuRequest, Timestamp};
use scull_progress::{Crowd, JobReport, Memory, Report, Used};
use serde::{Deserialize, Serialize};

use crate::leak::MemoryTrend;

/// Two reports follow each other if they are no more ticks apart than this, and `LATE_S`.
const NEXT_TICKS: f64 = 2.5;
const LATE_S: f64 = 5.0;
/// Threads are crowded when so many of them are ready to run for each of their CPUs.
const CROWDED: f32 = 1.6;

/// An amount of something that was used, and the time over which that was measured.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Metered {
    /// In seconds of one core, one GPU or one rank.
    pub used_s: f64,
    /// The seconds in which it could be measured.
    pub measured_s: f64,
    /// The most that was in use over one tick.
    pub peak: f32,
    /// What was in use over the latest tick, if that is known.
    #[serde(skip)]
    pub now: Option<f32>,
}

impl Metered {
    fn add(&mut self, used_s: Option<f64>, seconds: f64) {
        self.now = used_s.map(|used_s| (used_s / seconds) as f32);
        self.peak = self.peak.max(self.now.unwrap_or(0.0));
        self.used_s += used_s.unwrap_or(0.0);
        self.measured_s += used_s.map_or(0.0, |_| seconds);
    }

    /// What was in use on average.
    pub fn mean(&self) -> Option<f64> {
        (self.measured_s > 0.0).then(|| self.used_s / self.measured_s)
    }
}

/// A node's counters at one report.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Reading {
    at: f64,
    /// The job's CPU time and its gaps. It is `None` if the job had no process there.
    counted: Option<(f64, u32)>,
}

/// What one job has used of one node.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeUse {
    /// The node's name.
    pub node: String,
    /// Its cores.
    pub cores: Metered,
    /// Its GPUs, each by the share of the time in which it ran a kernel.
    pub gpus: Metered,
    /// The most GPUs that it has had open at once.
    pub gpus_opened: u32,
    /// The share of their time that its ranks waited.
    pub waiting: Metered,
    /// Its memory at the latest report, with the highest peak so far.
    pub memory: Memory,
    /// Whether it has run anything there, or may have done so unseen.
    pub may_have_run: bool,
    /// Since when it has written no file there, and whether it wrote one then.
    pub unsaved_since: Option<(Timestamp, bool)>,
    /// Whether it had a handler for a signal on which it could save, at the latest report.
    pub may_save_on_signal: bool,
    latest: Option<Reading>,
    #[serde(skip)]
    pub(crate) trend: MemoryTrend,
    /// Its crowded threads, and since when they have been so.
    #[serde(skip)]
    pub(crate) crowd: Option<(Crowd, f64)>,
}

impl NodeUse {
    pub(crate) fn new(node: String) -> NodeUse {
        NodeUse { node, ..NodeUse::default() }
    }

    /// When its latest report was measured.
    pub(crate) fn seen_at(&self) -> Option<f64> {
        self.latest.map(|latest| latest.at)
    }

    /// Takes in the node's latest report, and gives the seconds that it adds.
    pub(crate) fn add(&mut self, job: &ActiveJob, report: Option<&Report>, tick_s: f64) -> f64 {
        let Some(report) = report.filter(|report| report.facilities.tracking.is_some()) else {
            (self.cores.now, self.gpus.now, self.waiting.now) = (None, None, None);
            return 0.0;
        };
        let part = report.jobs.iter().find(|part| part.id == job.raw_id.0);
        let used = part.and_then(|part| part.used.as_ref());
        let before = self.latest.unwrap_or(Reading { at: job.start as f64, counted: None });
        let seconds = report.measured_at - before.at;
        // Over less than this, the start's rounding to whole seconds would show.
        if seconds < (tick_s / 2.0).min(if self.latest.is_some() { 0.1 } else { f64::MAX }) {
            return 0.0;
        }
        let counted = used.map(|used| (used.cpu_s, used.gaps));
        self.latest = Some(Reading { at: report.measured_at, counted });
        let is_next = seconds <= NEXT_TICKS * tick_s + LATE_S;
        let is_hidden = report.stray_users.contains(&job.uid) || part.is_some() && used.is_none();
        let cpu_s = match (before.counted, counted) {
            _ if is_hidden || !job.running => None,
            (Some((then, earlier_gaps)), Some((now, gaps))) => {
                (now >= then && gaps == earlier_gaps).then_some(now - then)
            }
            (None, None) => is_next.then_some(0.0),
            // Its count may go on from an earlier step's.
            (None, Some((now, _))) => (is_next && !self.may_have_run).then_some(now),
            (Some(_), None) => None,
        };
        self.cores.add(cpu_s, seconds);
        self.may_have_run |= cpu_s.is_none() || used.is_some_and(|used| used.has_run);
        let over_tick = |amount: Option<f64>| {
            amount.filter(|_| is_next && job.running).map(|amount| amount * seconds)
        };
        self.gpus.add(over_tick(busy_gpus(job, report, part)), seconds);
        self.gpus_opened = self.gpus_opened.max(part.map_or(0, |part| part.gpus.len() as u32));
        self.waiting.add(over_tick(part.and_then(waiting_share)), seconds);
        self.note(used.unwrap_or(&Used::default()), report.measured_at, job.start);
        seconds
    }

    fn note(&mut self, used: &Used, at: f64, start: Timestamp) {
        self.memory = Memory {
            peak_bytes: self.memory.peak_bytes.max(used.memory.peak_bytes),
            may_hide_peak: self.memory.may_hide_peak || used.memory.may_hide_peak,
            limit_bytes: used.memory.limit_bytes.or(self.memory.limit_bytes),
            ..used.memory
        };
        self.trend.push(at - start as f64, used.memory.bytes);
        let since = self.crowd.map_or(at, |(_, since)| since);
        self.crowd = used
            .crowd
            .filter(|crowd| crowd.ready >= CROWDED * crowd.cpus as f32)
            .map(|crowd| (crowd, since));
        self.may_save_on_signal = used.may_save_on_signal;
        if let Some(unsaved_s) = used.unsaved_s {
            self.unsaved_since =
                Some(((at - f64::from(unsaved_s)).round() as Timestamp, used.has_written));
        }
    }
}

/// It is `None` if some use could be the job's and not show as that, or could be another's.
fn busy_gpus(job: &ActiveJob, report: &Report, part: Option<&JobReport>) -> Option<f64> {
    let is_known = job.resources.gpus > 0
        && job.gpu_request != GpuRequest::Share
        && !report.gpus.is_empty()
        && report.gpus.iter().all(|gpu| !gpu.is_unclaimed);
    let own =
        report.gpus.iter().filter(|gpu| part.is_some_and(|part| part.gpus.contains(&gpu.index)));
    let percent: u32 = own.map(|gpu| gpu.percent).sum::<Option<_>>().filter(|_| is_known)?;
    Some(f64::from(percent) / 100.0)
}

/// A wait for a GPU is the job's own work.
fn waiting_share(part: &JobReport) -> Option<f64> {
    let ranks = &part.look.ranks;
    let count: f32 = ranks.iter().map(|time| time.count as f32).sum();
    let waiting: f32 =
        ranks.iter().map(|time| (time.waiting - time.on_gpu) * time.count as f32).sum();
    (count > 0.0).then(|| f64::from(waiting / count))
}
