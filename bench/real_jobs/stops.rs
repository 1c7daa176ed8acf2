//! What the engine does to the real jobs with one detector.

use std::time::Duration;

use anyhow::Result;
use scull_cluster::{Level, Thresholds};
use scull_engine::Settings;
use scull_hours::Replay;
use scull_series::{Scorer, WatchedJob};
use serde::Serialize;

use super::jobs::{RealJobs, TICK_S, has_work_left};

pub const GRACE_MINUTES: usize = 5;

pub struct Scored<'a> {
    jobs: &'a RealJobs<'a>,
    as_run: Replay<'a>,
    changed: [Replay<'a>; 3],
}

#[derive(Serialize)]
pub struct Wrong {
    jobs: usize,
    pub share_of_jobs: f64,
    pub share_of_hours: f64,
}

#[derive(Serialize)]
pub struct Stopped {
    jobs: usize,
    pub share: f64,
    /// The minutes by which half of all the jobs were stopped, and nine in ten.
    median_minutes: Option<usize>,
    pub nine_in_ten_minutes: Option<usize>,
}

pub fn score<'a>(
    detector: &dyn Scorer,
    jobs: impl IntoIterator<Item = &'a WatchedJob>,
) -> Result<Replay<'a>> {
    let mut replay = Replay::default();
    jobs.into_iter().try_for_each(|job| replay.add(job, &[detector]))?;
    Ok(replay)
}

impl<'a> Scored<'a> {
    pub fn new(detector: &dyn Scorer, jobs: &'a RealJobs<'a>) -> Result<Scored<'a>> {
        let [silent, daemons, one_core] =
            jobs.changed.each_ref().map(|all| score(detector, all.iter().map(|it| &it.0)));
        let changed = [silent?, daemons?, one_core?];
        Ok(Scored { jobs, as_run: score(detector, &jobs.as_run)?, changed })
    }

    /// If every notice led to a stop, and as the engine has it, which calls some off.
    pub fn wrong(&self, threshold: Option<f32>) -> [Wrong; 2] {
        let all = &self.jobs.cores;
        [0, GRACE_MINUTES].map(|grace| {
            let is_wrong = |(cores, stop): &(&&[f32], Option<usize>)| {
                stop.is_some_and(|stop| has_work_left(cores, stop + GRACE_MINUTES - grace))
            };
            let stops = all.iter().zip(stop_minutes(&self.as_run, threshold, grace));
            let minutes: Vec<_> = stops.filter(is_wrong).map(|it| it.0.len()).collect();
            Wrong {
                jobs: minutes.len(),
                share_of_jobs: minutes.len() as f64 / all.len() as f64,
                share_of_hours: minutes.iter().sum::<usize>() as f64
                    / all.iter().map(|cores| cores.len()).sum::<usize>() as f64,
            }
        })
    }

    /// For each thing that was put in, when the engine stops the jobs. One that it stopped before
    /// that is left out.
    pub fn changed(&self, threshold: Option<f32>) -> [Stopped; 3] {
        [0, 1, 2].map(|kind| {
            let stops = stop_minutes(&self.changed[kind], threshold, GRACE_MINUTES);
            let delays = self.jobs.changed[kind].iter().zip(stops).filter_map(|(it, stop)| {
                stop.map_or(Some(None), |stop| stop.checked_sub(it.1).map(Some))
            });
            let delays: Vec<_> = delays.collect();
            let mut stopped: Vec<_> = delays.iter().flatten().copied().collect();
            stopped.sort_unstable();
            Stopped {
                jobs: delays.len(),
                share: stopped.len() as f64 / delays.len() as f64,
                median_minutes: stopped.get(delays.len() / 2).copied(),
                nine_in_ten_minutes: stopped.get(delays.len() * 9 / 10).copied(),
            }
        })
    }
}

/// For each job, the minute at which the engine stops it.
pub fn stop_minutes(
    replay: &Replay<'_>,
    threshold: Option<f32>,
    grace: usize,
) -> Vec<Option<usize>> {
    let grace = Duration::from_secs(grace as u64 * TICK_S as u64);
    let settings = Settings { grace, ..Settings::default() }.for_replay(false);
    let thresholds = threshold.map(Thresholds::all).unwrap_or_default();
    let stops = replay.stops(&settings, Level::Aggressive, &[thresholds]).each;
    stops.into_iter().map(|(_, stop)| Some((stop?.0.at / TICK_S) as usize)).collect()
}
