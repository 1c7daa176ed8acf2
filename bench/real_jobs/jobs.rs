//! The real jobs as they ran, and each again with a hang put into it.

use std::{fs::File, path::Path};

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use scull_cluster::{Accounting, Job, Resources, State};
use scull_series::{PackedSeries, PowerSeries, SeriesKind, StepPower, WatchedJob, from_share};

const CPUS: u32 = 16;
pub const TICK_S: i64 = 60;
/// More busy cores than this are work.
pub const WORKING_CORES: f32 = 0.5;
/// A hang begins after so many minutes of work at the least, and lasts for so many.
const WORK_BEFORE: usize = 10;
const HANG_MINUTES: usize = 720;

pub struct RealJobs<'a> {
    pub cores: &'a [Vec<f32>],
    pub as_run: Vec<WatchedJob>,
    /// For each kind of hang, the jobs with the minute at which theirs begins.
    pub hung: [Vec<(WatchedJob, usize)>; 2],
}

/// Each job's cores in use, in the file's order.
pub fn read(path: &Path) -> Result<Vec<Vec<f32>>> {
    let file = File::open(path).with_context(|| format!("can't read {}", path.display()))?;
    let rows = csv::Reader::from_reader(GzDecoder::new(file)).into_deserialize();
    let rows: Vec<(String, f32)> = rows.collect::<Result<_, _>>()?;
    Ok(rows.chunk_by(|a, b| a.0 == b.0).map(|job| job.iter().map(|it| it.1).collect()).collect())
}

impl<'a> RealJobs<'a> {
    pub fn new(cores: &'a [Vec<f32>], kind: SeriesKind) -> Result<RealJobs<'a>> {
        // What a node's load shows of its daemons while nothing else runs.
        let quiet = cores.iter().flat_map(|job| job.split(|&it| it > WORKING_CORES));
        let daemons: Vec<_> = quiet.filter(|it| it.len() >= 30).flatten().copied().collect();
        let mut jobs = RealJobs { cores, as_run: Vec::new(), hung: Default::default() };
        for (number, job) in cores.iter().enumerate() {
            jobs.as_run.push(watched(number, job.iter().copied(), kind)?);
            let working: Vec<_> = (0..job.len()).filter(|&at| job[at] > WORKING_CORES).collect();
            let Some(&onset) = working.get(WORK_BEFORE.max(working.len() / 2)) else { continue };
            for (hung, background) in jobs.hung.iter_mut().zip([&[0.0][..], &daemons]) {
                let hang = background.iter().cycle().skip(number * HANG_MINUTES % background.len());
                let cores = job[..onset].iter().chain(hang.take(HANG_MINUTES)).copied();
                hung.push((watched(number, cores, kind)?, onset));
            }
        }
        Ok(jobs)
    }
}

fn watched(
    number: usize,
    cores: impl Iterator<Item = f32>,
    kind: SeriesKind,
) -> Result<WatchedJob> {
    let readings = cores.map(|cores| from_share(cores / CPUS as f32)).collect();
    let series = PowerSeries::from_rows([("n1".to_owned(), readings)]).of_kind(kind);
    let end = series.ticks() as i64 * TICK_S;
    let job = Job {
        id: number.to_string().into(),
        start: Some(0),
        end,
        elapsed_s: end,
        resources: Resources { nodes: 1, cpus: CPUS, ..Resources::default() },
        state: State::Completed,
        ..Job::default()
    };
    let power =
        StepPower { step: None, start: 0, tick_s: TICK_S, series: PackedSeries::new(&series) };
    WatchedJob::new(job, vec![power], None, Accounting::default())
}
