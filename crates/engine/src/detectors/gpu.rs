//! What a job's GPUs waste: all of them idle, some idle while others work, or all waiting.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use scull_cluster::count;
use scull_progress::{GpuHistory, GpuState, NamedGpu, State, describe_spinning, in_words};
use serde::Deserialize;
use smart_default::SmartDefault;

use super::{Detector, Evidence, Examined, Source, hang::minutes};
use crate::{Brake, Finding, GpuWaste, ProgressRule, Skipped, Strength};

/// After more ticks than this with no readings, every clock starts again.
const MOST_GAPS: u32 = 5;
const MOST_NAMED: usize = 4;

/// The config's `[gpu]`.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GpuRule {
    /// For a job none of whose GPUs is in use.
    pub idle: IdleGpuTimes,
    /// For one with some that are, and some that are not.
    pub partly_idle: PartlyIdleTimes,
}

/// When such a job is warned, and when every level that can gives it notice of a stop.
#[derive(Debug, Clone, Copy, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct IdleGpuTimes {
    #[serde(with = "humantime_serde")]
    #[default(minutes(60))]
    pub warn: Duration,
    #[serde(with = "humantime_serde")]
    pub stop: Option<Duration>,
}

/// Such a job is never stopped.
#[derive(Debug, Clone, Copy, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct PartlyIdleTimes {
    #[serde(with = "humantime_serde")]
    #[default(minutes(60))]
    pub warn: Duration,
}

/// One GPU, or one MIG instance, at one tick.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct GpuReading {
    pub node: String,
    pub name: String,
    pub percent: f32,
    /// The share of the time in which its memory was read or written, where that is known.
    pub memory_percent: Option<u32>,
    /// `None` unless all of that power is this job's.
    pub watts: Option<f32>,
}

/// All of a job's GPUs at one tick.
#[derive(Debug, Clone, Default)]
pub struct JobGpus {
    /// Those that can be named.
    pub readings: Vec<GpuReading>,
    /// How many more it holds, on which it runs no process.
    pub unopened: u32,
    /// Whether its CPUs are known to be busy.
    pub has_busy_cpus: bool,
}

#[derive(Debug, Clone, Copy)]
struct Followed {
    history: GpuHistory,
    state: GpuState,
    /// For how long it has had that state.
    lasted: Duration,
}

/// One job's GPUs, from tick to tick.
#[derive(Debug, Default)]
pub struct GpuWatch {
    /// By node and name.
    named: BTreeMap<(String, String), Followed>,
    /// How many are unopened, and for how long there have been no fewer.
    unopened: (u32, Duration),
    has_busy_cpus: bool,
    /// Whether they have been watched since the job began, and never been in use.
    is_never_used: bool,
    gaps: u32,
}

impl GpuWatch {
    /// For a job that has only just begun, or else one with a past that was not seen.
    pub fn new(is_from_start: bool) -> GpuWatch {
        GpuWatch { is_never_used: is_from_start, ..GpuWatch::default() }
    }

    /// Takes a tick. `None` is a gap, which adds to no clock.
    pub fn push(&mut self, gpus: Option<JobGpus>, tick: Duration) {
        self.gaps = if gpus.is_some() { 0 } else { self.gaps.saturating_add(1) };
        let has_readings = !self.named.is_empty() || self.unopened.0 > 0;
        self.is_never_used &= gpus.is_some() || !has_readings;
        if self.gaps > MOST_GAPS {
            *self = GpuWatch { gaps: self.gaps, ..GpuWatch::default() };
        }
        let Some(JobGpus { readings, unopened, has_busy_cpus }) = gpus else { return };
        let mut earlier = std::mem::take(&mut self.named);
        for GpuReading { node, name, percent, memory_percent, watts } in readings {
            let key = (node, name);
            let before = earlier.remove(&key);
            let mut history = before.map(|it| it.history).unwrap_or_default();
            let state = history.push(percent, memory_percent, watts);
            let lasted =
                before.filter(|it| it.state == state).map_or(Duration::ZERO, |it| it.lasted + tick);
            self.is_never_used &= state == GpuState::Idle;
            self.named.insert(key, Followed { history, state, lasted });
        }
        let (before, lasted) = self.unopened;
        self.unopened = (unopened, if unopened <= before { lasted + tick } else { Duration::ZERO });
        self.has_busy_cpus = has_busy_cpus;
    }

    /// Whether the latest tick had readings.
    pub fn is_known(&self) -> bool {
        self.gaps == 0
    }

    /// Whether some are idle while its CPUs are busy, so that a fall in power says nothing.
    pub fn is_on_cpus(&self) -> bool {
        self.has_busy_cpus && self.spells(GpuState::Idle).next().is_some()
    }

    /// For how long each GPU in this state has had it.
    fn spells(&self, state: GpuState) -> impl Iterator<Item = Duration> {
        let (unopened, lasted) = self.unopened;
        let unopened = std::iter::repeat_n(
            lasted,
            if state == GpuState::Idle { unopened as usize } else { 0 },
        );
        self.named.values().filter(move |it| it.state == state).map(|it| it.lasted).chain(unopened)
    }

    /// What is wrong now, and for how long it has been.
    pub fn waste(&self) -> Option<(GpuWaste, Duration)> {
        let idle = || self.spells(GpuState::Idle);
        let (waste, lasted) = match self.spells(GpuState::Spinning).min() {
            _ if !self.is_known() => return None,
            _ if self.spells(GpuState::Working).next().is_some() => {
                (GpuWaste::PartlyIdle, idle().max())
            }
            Some(lasted) => (GpuWaste::Spinning, idle().chain([lasted]).min()),
            None => (GpuWaste::Idle, idle().min()),
        };
        Some((waste, lasted?))
    }

    /// Those that can be named, and have had their state for so long.
    fn named(&self, lasted: Duration) -> impl Iterator<Item = NamedGpu<'_>> {
        let long = self.named.iter().filter(move |it| it.1.lasted >= lasted);
        long.map(|((node, name), it)| NamedGpu { node, name: name.clone(), state: it.state })
    }

    fn reason(&self, id: &str, waste: GpuWaste, lasted: Duration) -> String {
        let (held, time) = (self.named.len() as u64 + u64::from(self.unopened.0), in_words(lasted));
        match waste {
            GpuWaste::Idle => {
                let gpus = if held == 1 { "GPU".to_owned() } else { count(held, "GPU") };
                let cpus = if self.has_busy_cpus { ", while its CPUs are busy" } else { "" };
                match self.is_never_used {
                    true => format!(
                        "Job {id} has not used its {gpus} since it began, {time} ago{cpus}."
                    ),
                    false => format!("Job {id} has not used its {gpus} for {time}{cpus}."),
                }
            }
            GpuWaste::PartlyIdle => {
                let idle = self.spells(GpuState::Idle).filter(|&it| it >= lasted).count();
                let named = self.named(lasted).filter(|it| it.state == GpuState::Idle);
                let names: Vec<_> = named.take(MOST_NAMED).map(|it| it.title()).collect();
                let more = if names.len() < idle { ", …" } else { "" };
                let names = if names.is_empty() {
                    String::new()
                } else {
                    format!(" ({}{more})", names.join(", "))
                };
                format!(
                    "Job {id} has not used {idle} of its {held} GPUs for {time}{names}, while others work."
                )
            }
            GpuWaste::Spinning => {
                let (sentences, _) =
                    describe_spinning(&self.named(Duration::ZERO).collect::<Vec<_>>());
                format!("Job {id} may have been hung for {time}. {sentences}")
            }
        }
    }
}

/// What else bears on a job whose GPUs are wasted.
#[derive(Debug, Clone, Copy)]
pub struct GpuJob<'a> {
    /// As its owner knows it.
    pub id: &'a str,

    /// Made by salloc or srun.
    pub is_interactive: bool,
    /// What the probes make of it, if it has any.
    pub progress: Option<State>,
}

impl GpuRule {
    /// One reading is too little to act on.
    pub fn validate(&self, tick: Duration) -> Result<()> {
        ensure!(
            self.idle.stop.is_none_or(|it| it >= tick),
            "gpu.idle.stop may not be shorter than the setting tick"
        );
        Ok(())
    }

    /// What is held against a job, if anything.
    pub fn finding(
        &self,
        watch: &GpuWatch,
        job: GpuJob<'_>,
        hangs: &ProgressRule,
    ) -> Option<Finding> {
        let (waste, lasted) = watch.waste()?;
        let (warn, stop) = match (waste, job.progress) {
            (GpuWaste::Idle, _) => {
                let too_soon = self.idle.stop.filter(|&it| it <= self.idle.warn);
                (too_soon.map_or(self.idle.warn, |it| it / 2), self.idle.stop)
            }
            (GpuWaste::PartlyIdle, _) => (self.partly_idle.warn, None),
            (GpuWaste::Spinning, None | Some(State::Unknown)) => (hangs.stuck.warn, None),
            // The probes know whether its host gets anywhere, and so have the last word.
            (GpuWaste::Spinning, Some(_)) => return None,
        };
        let held = match job.progress {
            Some(State::Blocked) => Some(Brake::Blocked),
            _ => (job.is_interactive && !hangs.stop_interactive).then_some(Brake::Interactive),
        };
        (lasted >= warn).then(|| Finding {
            detector: waste.detector().into(),
            strength: Strength::Lasted {
                time: lasted,
                warn_after: Some(warn),
                stop_after: [stop; 3],
            },
            held,
            reason: watch.reason(job.id, waste, lasted),
            gpus: Some(waste),
            ..Finding::default()
        })
    }
}

/// The detector of wasted GPUs. It warns of a hang when the probes' rule would.
#[allow(missing_docs)]
pub struct GpuDetector {
    pub rule: GpuRule,
    pub hangs: ProgressRule,
}

impl Detector for GpuDetector {
    fn source(&self) -> Source {
        Source::Gpus
    }

    fn examine(&mut self, evidence: Evidence<'_>) -> Result<Examined, Skipped> {
        let (leader, gpus) =
            (evidence.target.allocation.leader(), evidence.gpus.ok_or("it has no GPU")?);
        let job = GpuJob {
            id: leader.id.whole(),
            is_interactive: leader.interactive,
            progress: evidence.state(),
        };
        Ok(Examined { judgement: None, finding: self.rule.finding(gpus, job, &self.hangs) })
    }
}

#[cfg(test)]
mod tests;
