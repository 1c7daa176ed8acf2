//! Each target's readings so far. One read of each feed a tick serves them all.

use std::collections::HashMap;

use anyhow::Result;
use scull_cluster::{Target, TargetId, Timestamp};
use scull_engine::{ON_CPUS, Readings};
use scull_series::{NodeSize, Occupancy, PackedSeries, PowerSeries, StepPower, evidence_at};
use scull_store::Store;
use scull_telemetry::{Owner, Source, Subject, Ticks};

use super::{
    idle_powers::IdlePowers,
    job_use::{JobReadings, JobUse},
};

/// How far back power is fetched, after a restart or an outage.
pub const MOST_TICKS_FETCHED: i64 = 360;
struct Trace {
    node_lists: Vec<String>,
    /// Since when the target has had just these nodes.
    since: Timestamp,
    first: Timestamp,
    /// The whole nodes' readings, with gaps where they were shared.
    nodes: PowerSeries,
    /// `None` where the site has no series labelled with the job.
    job: Option<JobUse>,
    is_shared: bool,
}

pub struct Traces {
    source: Source,
    tick_s: i64,
    most_ticks_fetched: i64,
    traces: HashMap<TargetId, Trace>,
    idle: IdlePowers,
    /// The jobs' series as they were last read.
    pub of_jobs: JobReadings,
}

impl Traces {
    pub fn new(source: Source, tick_s: i64, most_ticks_fetched: i64) -> Traces {
        Traces {
            source,
            tick_s,
            most_ticks_fetched,
            traces: HashMap::new(),
            idle: IdlePowers::default(),
            of_jobs: JobReadings::default(),
        }
    }

    /// The latest tick whose samples have arrived by the tick at `time`.
    pub fn latest_readable(&self, time: Timestamp) -> Timestamp {
        time - self.source.delay_s(self.tick_s)
    }

    /// Forgets the targets that have gone, and gives their power.
    pub fn take_finished(
        &mut self,
        is_present: impl Fn(&TargetId) -> bool,
    ) -> Vec<(TargetId, StepPower)> {
        let finished = self
            .traces
            .extract_if(|key, _| !is_present(key))
            .filter(|(_, trace)| trace.fullest().rows().flatten().any(|it| !it.is_nan()));
        let pack = |(key, trace): (TargetId, Trace)| {
            let series = PackedSeries::new(trace.fullest());
            let power =
                StepPower { step: key.step, start: trace.first, tick_s: self.tick_s, series };
            (key, power)
        };
        finished.map(pack).collect()
    }

    /// Starts a trace for each target that is new or on other nodes, and gives the earliest tick
    /// that any of them lacks.
    pub fn earliest_lacking(
        &mut self,
        targets: &[Target<'_>],
        time: Timestamp,
    ) -> Result<Timestamp> {
        let oldest = time - (self.most_ticks_fetched - 1) * self.tick_s;
        let has_jobs = self.source.has(Subject::JobCpu) || self.source.has(Subject::JobGpu);
        let mut earliest = time;
        for target in targets {
            // After a long outage, or a clock that was set back, what is held no longer joins up.
            let joins_up = |trace: &Trace| {
                (oldest..=time + 2 * self.tick_s).contains(&trace.next(self.tick_s))
            };
            let (held, node_lists) = (self.traces.get(&target.id()), target.node_lists());
            let same = held.filter(|it| it.node_lists == node_lists);
            if !same.is_some_and(joins_up) {
                let since = match (held, same) {
                    (None, _) => target.start(),
                    (_, Some(trace)) => trace.since,
                    // A node that has left, or had yet to join, would look idle.
                    (_, None) => time + self.source.delay_s(self.tick_s),
                };
                // A reading in a step's first moments still shows whatever ran before it.
                let first = ((since + self.tick_s / 2) / self.tick_s + 1) * self.tick_s;
                let held = target.jobs().map(|job| NodeSize {
                    has_gpus: job.has_gpus(),
                    ..NodeSize::of(job.resources)
                });
                let held = held.max_by_key(|size| (size.has_gpus, size.cpus)).unwrap_or_default();
                let nodes = PowerSeries::new(target.nodes()?).of_kind(self.source.kind_of_nodes());
                let trace = Trace {
                    node_lists: node_lists.into_iter().map(String::from).collect(),
                    since,
                    first: first.max(oldest),
                    nodes: nodes.with_idle(|node| self.idle.of(node, held)),
                    job: has_jobs.then(|| JobUse::new(target)).transpose()?,
                    is_shared: false,
                };
                self.traces.insert(target.id(), trace);
            }
            earliest = earliest.min(self.traces[&target.id()].next(self.tick_s));
        }
        Ok(earliest)
    }

    /// Keeps the nodes' idle power in the store, and takes in what is there.
    pub fn sync_idle_power(&mut self, store: &Store) -> Result<()> {
        self.source.meter().map_or(Ok(()), |meter| self.idle.sync(store, meter))
    }

    /// Reads the nodes at a tick when there is no target, since that is when they show their idle
    /// power.
    pub fn learn_idle_power(&mut self, time: Timestamp, occupancy: &Occupancy) -> Result<()> {
        if self.source.meter().is_some() {
            let watts =
                self.source.read(Subject::Nodes, Ticks::between(time, time, self.tick_s))?;
            self.idle.learn(&watts, occupancy, time, self.tick_s);
        }
        Ok(())
    }

    /// Brings every trace up to `time`. Ticks before `from`, and shared ones, become gaps.
    pub fn extend(
        &mut self,
        targets: &[Target<'_>],
        from: Timestamp,
        time: Timestamp,
        occupancy: &Occupancy,
    ) -> Result<()> {
        let (tick_s, ticks) = (self.tick_s, Ticks::between(from, time, self.tick_s));
        let watts = self.source.read(Subject::Nodes, ticks)?;
        if self.source.meter().is_some() {
            self.idle.learn(&watts, occupancy, time, tick_s);
        }
        self.of_jobs = JobReadings::read(&mut self.source, ticks)?;
        for target in targets {
            let Some(trace) = self.traces.get_mut(&target.id()) else { continue };
            let has_gpus = target.jobs().any(|job| job.has_gpus());
            let shows_work = self.source.nodes_show_work(has_gpus);
            let of_node = |node: &String| {
                let owner = Owner { node: node.clone(), job: None };
                // A meter that froze before the job began would show it idle throughout.
                let job_start = target.job().start;
                let has_moved = watts.unchanged_since.get(&owner).is_none_or(|&at| at >= job_start);
                (
                    watts.rows.get(&owner).filter(|_| shows_work && has_moved),
                    occupancy.company(target, node),
                )
            };
            let (rows, company): (Vec<_>, Vec<_>) = trace.nodes.nodes().iter().map(of_node).unzip();
            for tick in (trace.next(tick_s)..=time).step_by(tick_s as usize) {
                let is_usable = tick >= from && target.allocation.is_running();
                let place = is_usable.then(|| ((tick - from) / tick_s) as usize);
                // A reading may average over the tick before it.
                let visitors = |node: usize| {
                    company[node]
                        .iter()
                        .filter(|by| (by.period[0]..=by.period[1] + tick_s).contains(&tick))
                };
                let is_shared = |node| visitors(node).next().is_some();
                // The job's series can't tell its steps apart.
                let own_place = |node| place.filter(|_| !visitors(node).any(|by| by.is_sibling));
                let on_cpus = trace.job.as_mut().map(|job| job.push_tick(&self.of_jobs, own_place));
                trace.nodes.push_tick(rows.iter().enumerate().map(|(node, row)| {
                    // Power falls in a GPU job's phase on the CPUs just as in a hang.
                    let is_on_cpus = on_cpus.as_ref().is_some_and(|it| it[node]);
                    let place = place.filter(|_| !is_shared(node) && !is_on_cpus);
                    row.zip(place).map_or(f32::NAN, |(row, place)| row[place])
                }));
                trace.is_shared = (0..rows.len()).any(is_shared);
            }
        }
        Ok(())
    }

    /// Why [`Traces::evidence`] has none.
    pub fn why_no_evidence(&self, key: &TargetId) -> String {
        match self.traces.get(key) {
            Some(Trace { job: Some(job), .. }) if job.is_on_cpus() => ON_CPUS.to_owned(),
            Some(trace) if trace.is_shared => {
                "it shares a node, and has no series of its own".to_owned()
            }
            trace => trace
                .and_then(|trace| evidence_at(&trace.nodes, trace.nodes.ticks()).err())
                .map_or("it has no readings".to_owned(), |why| why.to_string()),
        }
    }

    /// What a target can be judged by now. Its nodes' power comes first while it has them to itself.
    pub fn evidence(&self, key: &TargetId) -> Vec<Readings<'_>> {
        let Some(trace) = self.traces.get(key) else { return Vec::new() };
        let nodes = Some(Readings { series: &trace.nodes, is_own: false, first: trace.first });
        let job = trace.job.as_ref().filter(|job| !job.is_on_cpus());
        let job = job.map(|job| Readings { series: &job.series, is_own: true, first: trace.first });
        let in_order = if trace.is_shared { [job, nodes] } else { [nodes, job] };
        let has_evidence = |by: &Readings<'_>| evidence_at(by.series, by.series.ticks()).is_ok();
        in_order.into_iter().flatten().filter(has_evidence).collect()
    }
}

impl Trace {
    fn next(&self, tick_s: i64) -> Timestamp {
        self.first + self.nodes.ticks() as i64 * tick_s
    }

    /// The job's own series where most of its nodes' readings are gaps.
    fn fullest(&self) -> &PowerSeries {
        let readings = |of: &PowerSeries| of.rows().flatten().filter(|w| !w.is_nan()).count();
        let of_job = self.job.as_ref().map(|job| &job.series);
        of_job.filter(|job| readings(job) > 2 * readings(&self.nodes)).unwrap_or(&self.nodes)
    }
}
