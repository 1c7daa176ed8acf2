//! One configured set of series, and how they become a reading for each owner and tick.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use num_integer::Integer;
use scull_cluster::Timestamp;
use scull_series::from_share;

use crate::{
    Ticks,
    aliases::Aliases,
    config::{Api, Measures, SeriesConfig},
    naming::Naming,
    preset,
    samples::{Kind, Labels, Series},
};

/// A meter is coarse if it only ever moves in steps of at least this share of its reading.
const COARSE_STEP: f64 = 0.01;
const CENTIWATTS: f64 = 100.0;

/// What a feed measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// Whole nodes, in watts or as a share of full load on the model's scale.
    Nodes,
    /// A job's CPU use on a node, in cores.
    JobCpu,
    /// The mean use of a job's GPUs on a node, on the model's scale.
    JobGpu,
    /// Their power, in watts.
    JobGpuPower,
}

impl Subject {
    /// The config's table for it.
    pub fn table(self) -> &'static str {
        ["[power]", "[power.job_cpu]", "[power.job_gpu]", "[power.job_gpu_power]"][self as usize]
    }
}

/// Whose a reading is.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Owner {
    /// The name that the rule gives, which may be none of Slurm's.
    pub node: String,
    /// The job's raw id; `None` for the whole node.
    pub job: Option<u32>,
}

/// What one read found.
#[derive(Debug, Default)]
pub struct Readings {
    /// A reading for each tick. A gap is NaN.
    pub rows: HashMap<Owner, Vec<f32>>,
    /// At the last tick, for each of an owner's GPUs by name: its use in percent, or its watts.
    pub gpus: HashMap<Owner, BTreeMap<String, f32>>,
    /// For each node with a coarse meter, whose repeats are believed: when its reading last changed.
    pub unchanged_since: HashMap<Owner, Timestamp>,
    /// The nodes that had rival series, which count as gaps.
    pub ambiguous: BTreeSet<String>,
    /// The labels of one series that the naming rule didn't match.
    pub unmatched: Option<BTreeMap<String, String>>,
}

/// What an owner's earlier readings say about its next.
#[derive(Default)]
struct Past {
    parts: usize,
    latest: Option<(Timestamp, f64)>,
    /// The greatest step of which every change so far is a multiple; 0 until there is a change.
    step_centiwatts: u64,
    changes: u32,
    changed_at: Timestamp,
}

impl Past {
    /// Takes a reading, and says whether it equals that of an earlier tick.
    fn is_repeat(&mut self, time: Timestamp, value: f64) -> bool {
        let Some((then, before)) = self.latest.replace((time, value)) else { return false };
        if value != before {
            let change = ((value - before).abs() * CENTIWATTS).round().max(1.0) as u64;
            (self.step_centiwatts, self.changed_at) = (self.step_centiwatts.gcd(&change), time);
            self.changes = self.changes.saturating_add(1);
        }
        then < time && value == before
    }

    /// Whether the meter's steps are so wide that a node's wavering could hide within one.
    fn is_coarse(&self) -> bool {
        let step = self.step_centiwatts as f64 / CENTIWATTS;
        // One change may be of any size.
        self.changes > 1 && self.latest.is_some_and(|(_, value)| step >= COARSE_STEP * value)
    }
}

pub(crate) struct Feed {
    pub subject: Subject,
    /// A metric, or PromQL where the kind is [`Kind::Evaluated`].
    pub selection: String,
    pub tags: Labels,
    pub kind: Kind,
    /// The value of activity at its highest. `None` for watts and cores.
    pub full_load: Option<f64>,
    pub measures: Measures,
    pub naming: Naming,
    trust_repeats: bool,
    past: HashMap<Owner, Past>,
}

impl Feed {
    pub fn new(keys: &SeriesConfig, subject: Subject, api: Api) -> Result<Feed> {
        let is_prometheus = api == Api::Prometheus;
        ensure!(
            is_prometheus || (keys.preset.is_none() && keys.query.is_none()),
            "preset and query are for source = \"prometheus\""
        );
        ensure!(api == Api::OpenTsdb || keys.tags.is_empty(), "tags is for source = \"opentsdb\"");
        let keys = preset::apply(keys.clone(), subject)?;
        let (selection, kind) = match (&keys.metric, &keys.query, keys.counter == Some(true)) {
            (None, None, false) if api == Api::Slurm => ("CurrentWatts", Kind::Gauge),
            _ if api == Api::Slurm => bail!("source = \"slurm\" has no metric to choose"),
            _ if api == Api::Probe => ("the probes' reports", Kind::Gauge),
            (Some(metric), None, false) => (metric.as_str(), Kind::Gauge),
            (Some(metric), None, true) if metric.contains("rapl") => (metric.as_str(), Kind::Rapl),
            (Some(metric), None, true) => (metric.as_str(), Kind::Counter),
            (None, Some(query), false) => (query.as_str(), Kind::Evaluated),
            (None, Some(_), true) => bail!("counter is for a metric; a query takes its own rate"),
            (Some(_), Some(_), _) => bail!("name a metric or a query, not both"),
            (None, None, _) if is_prometheus => bail!("name a preset, a metric or a query"),
            (None, None, _) => bail!("name a metric"),
        };
        ensure!(!selection.trim().is_empty(), "the metric or query is empty");
        let full_load = keys.full_load.or((subject == Subject::JobGpu).then_some(100.0));
        ensure!(
            full_load.is_none_or(|full| full.is_finite() && full > 0.0),
            "full_load must be above 0"
        );
        ensure!(
            subject != Subject::JobCpu || full_load.is_none(),
            "full_load doesn't apply: this series is in cores, and Slurm says how many a job has"
        );
        ensure!(
            subject != Subject::JobGpuPower || full_load.is_none(),
            "full_load doesn't apply: this series is in watts"
        );
        ensure!(subject == Subject::Nodes || keys.measures.is_none(), "measures is for [power]");
        Ok(Feed {
            subject,
            selection: selection.trim().to_owned(),
            kind,
            full_load,
            measures: keys.measures.unwrap_or(Measures::Node),
            naming: Naming::new(&keys, subject)?,
            trust_repeats: keys.trust_repeats,
            tags: keys.tags,
            past: HashMap::new(),
        })
    }

    /// Adds the readings at `ticks` to rows of `length`, from place `offset` on.
    pub fn add(
        &mut self,
        readings: &mut Readings,
        (all, aliases): (&[Series], &Aliases),
        ticks: Ticks,
        (offset, length): (usize, usize),
    ) -> Result<()> {
        self.naming.check(all)?;
        let mut by_owner = HashMap::<_, Vec<_>>::new();
        for series in all {
            match self.naming.owner(&series.labels, aliases) {
                Some(owner) => by_owner.entry(owner).or_default().push(series),
                None => drop(readings.unmatched.get_or_insert_with(|| series.labels.clone())),
            }
        }
        // Ended jobs are forgotten.
        self.past.retain(|owner, _| owner.job.is_none() || by_owner.contains_key(owner));
        for (owner, own) in by_owner {
            let mut past = self.past.remove(&owner).unwrap_or_default();
            let row = readings.rows.entry(owner.clone()).or_insert_with(|| vec![f32::NAN; length]);
            for (tick, cell) in row[offset..offset + ticks.count].iter_mut().enumerate() {
                let time = ticks.time_of(tick);
                let Some(parts) = self.parts(&own, time, ticks.tick_s) else {
                    readings.ambiguous.insert(owner.node.clone());
                    continue;
                };
                *cell = self.combine(&Vec::from_iter(parts.values().copied()), time, &mut past);
                let is_of_gpus = matches!(self.subject, Subject::JobGpu | Subject::JobGpuPower);
                if is_of_gpus && offset + tick + 1 == length && !cell.is_nan() {
                    let scale = self.full_load.map_or(1.0, |full| 100.0 / full);
                    let named = |(name, value): (Option<&String>, f64)| {
                        Some((name?.trim_end_matches('/').to_owned(), (scale * value) as f32))
                    };
                    readings
                        .gpus
                        .insert(owner.clone(), parts.into_iter().filter_map(named).collect());
                }
            }
            if self.doubts_repeats() && past.is_coarse() {
                readings.unchanged_since.insert(owner.clone(), past.changed_at);
            } else {
                readings.unchanged_since.remove(&owner);
            }
            self.past.insert(owner, past);
        }
        Ok(())
    }

    /// Each part's reading. Two series for one part may be two supplies or two exporters, so if
    /// they differ there is no answer.
    fn parts<'a>(
        &self,
        own: &[&'a Series],
        time: Timestamp,
        tick_s: i64,
    ) -> Option<BTreeMap<Option<&'a String>, f64>> {
        let mut parts = BTreeMap::new();
        for series in own {
            let Some(value) = series.reading(self.kind, time, tick_s) else { continue };
            let rival = parts.insert(self.naming.part(&series.labels), value);
            if rival.is_some_and(|rival: f64| rival.to_bits() != value.to_bits()) {
                return None;
            }
        }
        Some(parts)
    }

    fn is_watts(&self) -> bool {
        self.subject == Subject::Nodes && self.full_load.is_none()
    }

    /// Real power wavers, and a dead sensor's last value doesn't. Real activity may not either.
    fn doubts_repeats(&self) -> bool {
        self.is_watts() && !self.trust_repeats
    }

    fn combine(&self, parts: &[f64], time: Timestamp, past: &mut Past) -> f32 {
        let is_watts = self.is_watts();
        let is_reading = |&part: &f64| part.is_finite() && (part > 0.0 || part == 0.0 && !is_watts);
        // A sum that lacks a socket or a GPU would look like a fall.
        past.parts = past.parts.max(parts.len());
        if parts.is_empty() || parts.len() < past.parts || !parts.iter().all(is_reading) {
            return f32::NAN;
        }
        let sum: f64 = parts.iter().sum();
        let is_repeat = past.is_repeat(time, sum);
        match self.full_load {
            Some(full) => from_share((sum / parts.len() as f64 / full) as f32),
            None if is_repeat && self.doubts_repeats() && !past.is_coarse() => f32::NAN,
            None => sum as f32,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of these readings, a minute apart, are believed.
    fn believed(watts: &[f64]) -> usize {
        let feed = Feed::new(&SeriesConfig::default(), Subject::Nodes, Api::Slurm).unwrap();
        let mut past = Past::default();
        let readings =
            watts.iter().zip(0..).map(|(&it, at)| feed.combine(&[it], 60 * at, &mut past));
        readings.filter(|reading| !reading.is_nan()).count()
    }

    #[test]
    fn repeats_are_believed_only_from_a_meter_that_has_moved_and_only_in_wide_steps() {
        assert_eq!(believed(&[200.0, 208.0, 48.0, 48.0, 48.0, 48.0]), 6);
        assert_eq!(believed(&[200.0, 207.3, 48.1, 48.1, 48.1, 48.1]), 3);
        assert_eq!(believed(&[48.0; 6]), 1);
    }
}
