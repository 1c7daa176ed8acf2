//! What the engine does to the real jobs with one detector.

use std::time::Duration;

use anyhow::Result;
use scull_cluster::{Level, Thresholds};
use scull_engine::Settings;
use scull_hours::Replay;
use scull_series::{Scorer, WatchedJob};
use serde::Serialize;

use super::jobs::{RealJobs, TICK_S, WORKING_CORES};

const GRACE_MINUTES: usize = 5;
/// A stop is wrong if the job had so many minutes of work left.
const WORK_LEFT: usize = 10;

pub struct Scored<'a> {
    jobs: &'a RealJobs<'a>,
    as_run: Replay<'a>,
    hung: [Replay<'a>; 2],
}

#[derive(Serialize)]
pub struct Wrong {
    jobs: usize,
    pub share_of_jobs: f64,
    pub share_of_hours: f64,
}

#[derive(Serialize)]
pub struct Caught {
    hangs: usize,
    recall: f64,
    median_minutes: Option<usize>,
}

impl<'a> Scored<'a> {
    pub fn new(detector: &dyn Scorer, jobs: &'a RealJobs<'a>) -> Result<Scored<'a>> {
        let score = |all: &mut dyn Iterator<Item = &'a WatchedJob>| {
            let mut replay = Replay::default();
            for job in all {
                replay.add(job, &[detector])?;
            }
            anyhow::Ok(replay)
        };
        let [silent, noisy] = jobs.hung.each_ref().map(|it| score(&mut it.iter().map(|it| &it.0)));
        Ok(Scored { jobs, as_run: score(&mut jobs.as_run.iter())?, hung: [silent?, noisy?] })
    }

    /// If every notice led to a stop, and as the engine has it, which calls some off.
    pub fn wrong(&self, threshold: Option<f32>) -> [Wrong; 2] {
        let all = self.jobs.cores;
        [0, GRACE_MINUTES].map(|grace| {
            let is_wrong = |(cores, stop): &(&Vec<f32>, Option<usize>)| {
                let after = stop.and_then(|stop| cores.get(stop + GRACE_MINUTES - grace..));
                after.into_iter().flatten().filter(|&&it| it > WORKING_CORES).count() >= WORK_LEFT
            };
            let stops = all.iter().zip(stop_minutes(&self.as_run, threshold, grace));
            let minutes: Vec<_> = stops.filter(is_wrong).map(|it| it.0.len()).collect();
            Wrong {
                jobs: minutes.len(),
                share_of_jobs: minutes.len() as f64 / all.len() as f64,
                share_of_hours: minutes.iter().sum::<usize>() as f64
                    / all.iter().map(Vec::len).sum::<usize>() as f64,
            }
        })
    }

    /// For each kind of hang. A stop from before the hang is no catch.
    pub fn hangs(&self, threshold: Option<f32>) -> [Caught; 2] {
        [0, 1].map(|kind| {
            let (hung, stops) =
                (&self.jobs.hung[kind], stop_minutes(&self.hung[kind], threshold, GRACE_MINUTES));
            let delays = hung.iter().zip(stops).filter_map(|(it, stop)| stop?.checked_sub(it.1));
            let mut delays: Vec<_> = delays.collect();
            delays.sort_unstable();
            Caught {
                hangs: hung.len(),
                recall: delays.len() as f64 / hung.len() as f64,
                median_minutes: delays.get(delays.len() / 2).copied(),
            }
        })
    }
}

fn stop_minutes(replay: &Replay<'_>, threshold: Option<f32>, grace: usize) -> Vec<Option<usize>> {
    let grace = Duration::from_secs(grace as u64 * TICK_S as u64);
    let settings = Settings { grace, ..Settings::default() }.for_replay(false);
    let thresholds = threshold.map(Thresholds::all).unwrap_or_default();
    let stops = replay.stops(&settings, Level::Aggressive, &[thresholds]).each;
    stops.into_iter().map(|(_, stop)| Some((stop?.0.at / TICK_S) as usize)).collect()
}
