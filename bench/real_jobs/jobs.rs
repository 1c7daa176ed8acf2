//! The real jobs as they ran, and each again with a hang put into it.

use std::{fs::File, path::Path};

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use scull_cluster::{Accounting, Job, Resources, State};
use scull_series::{PackedSeries, PowerSeries, StepPower, WatchedJob};
use scull_sim::Dice;

use super::meter::{CPUS, Drawing, RealPower};

pub const TICK_S: i64 = 60;
/// More busy cores than this are work.
pub const WORKING_CORES: f32 = 0.5;
/// A hang begins after so many minutes of work at the least, and lasts for so many.
pub const WORK_BEFORE: usize = 10;
pub const HANG_MINUTES: usize = 720;
/// A stop is wrong if the job had so many minutes of work left.
pub const WORK_LEFT: usize = 10;

/// A job into which something was put, with the minute at which that begins.
pub type Changed = (WatchedJob, usize);

pub struct RealJobs<'a> {
    /// A job is here once for each time that it was drawn.
    pub cores: Vec<&'a [f32]>,
    pub as_run: Vec<WatchedJob>,
    /// Those that worked long enough, again with each of: no use at all, only the daemons' use, and
    /// one busy core.
    pub changed: [Vec<Changed>; 3],
}

/// Each job's cores in use, in the file's order.
pub fn read(path: &Path) -> Result<Vec<Vec<f32>>> {
    let file = File::open(path).with_context(|| format!("can't read {}", path.display()))?;
    let rows = csv::Reader::from_reader(GzDecoder::new(file)).into_deserialize();
    let rows: Vec<(String, f32)> = rows.collect::<Result<_, _>>()?;
    Ok(rows.chunk_by(|a, b| a.0 == b.0).map(|job| job.iter().map(|it| it.1).collect()).collect())
}

/// What a node's load shows of its daemons while nothing else runs.
pub fn daemons(cores: &[Vec<f32>]) -> Vec<f32> {
    let quiet = cores.iter().flat_map(|job| job.split(|&it| it > WORKING_CORES));
    quiet.filter(|it| it.len() >= 30).flatten().copied().collect()
}

/// The minutes at which a job worked.
pub fn working(cores: &[f32]) -> Vec<usize> {
    (0..cores.len()).filter(|&minute| cores[minute] > WORKING_CORES).collect()
}

/// Whether a job had work left at this minute.
pub fn has_work_left(cores: &[f32], minute: usize) -> bool {
    cores.iter().skip(minute).filter(|&&it| it > WORKING_CORES).count() >= WORK_LEFT
}

impl<'a> RealJobs<'a> {
    /// Each job drawn so many times, with other noise each time.
    pub fn new(
        cores: &'a [Vec<f32>],
        (drawing, times): (Drawing, usize),
        real: &RealPower,
    ) -> Result<RealJobs<'a>> {
        let (daemons, dice) = (daemons(cores), &mut Dice::new(cores.len() as u64));
        let cores = std::iter::repeat_n(cores, times).flatten().map(Vec::as_slice).collect();
        let mut jobs = RealJobs { cores, as_run: Vec::new(), changed: Default::default() };
        for (number, job) in jobs.cores.iter().enumerate() {
            jobs.as_run.push(watched(number, &drawing.series(job, real, dice))?);
            let working = working(job);
            let Some(&onset) = working.get(WORK_BEFORE.max(working.len() / 2)) else { continue };
            for (changed, tail) in jobs.changed.iter_mut().zip([&[0.0][..], &daemons, &[1.0]]) {
                let tail = tail.iter().cycle().skip(number * HANG_MINUTES % tail.len());
                let cores: Vec<_> =
                    job[..onset].iter().chain(tail.take(HANG_MINUTES)).copied().collect();
                changed.push((watched(number, &drawing.series(&cores, real, dice))?, onset));
            }
        }
        Ok(jobs)
    }
}

/// A job that completed, with this series.
pub fn watched(number: usize, series: &PowerSeries) -> Result<WatchedJob> {
    let (end, nodes) = (series.ticks() as i64 * TICK_S, series.nodes().len() as u32);
    let job = Job {
        id: number.to_string().into(),
        start: Some(0),
        end,
        elapsed_s: end,
        resources: Resources { nodes, cpus: nodes * CPUS, ..Resources::default() },
        state: State::Completed,
        ..Job::default()
    };
    let power =
        StepPower { step: None, start: 0, tick_s: TICK_S, series: PackedSeries::new(series) };
    WatchedJob::new(job, vec![power], None, Accounting::default())
}
