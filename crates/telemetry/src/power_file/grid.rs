//! Puts readings taken at any times on a grid of ticks.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use scull_cluster::Timestamp;
use scull_series::PowerSeries;

/// These bound the memory that one stray date can cost: 2,000 nodes for a month, or two years.
const MOST_CELLS: f64 = 1e8;
const MOST_TICKS: f64 = 1e6;

/// Readings on a grid.
#[derive(Debug)]
pub struct Recording {
    /// The time of the first tick.
    pub start: Timestamp,
    /// The nodes are in order of name.
    pub series: PowerSeries,
}

impl Recording {
    /// Each node's readings over a part of the recording, as a live source gives them.
    pub fn window(&self, first_tick: usize, ticks: usize) -> HashMap<String, Vec<f32>> {
        let part = |row: &[f32]| row.iter().skip(first_tick).take(ticks).copied().collect();
        self.series.nodes().iter().cloned().zip(self.series.rows().map(part)).collect()
    }
}

/// Each node's readings, as (seconds, watts), in any order.
#[derive(Default)]
pub(super) struct Readings(BTreeMap<String, Vec<(f64, f32)>>);

impl Readings {
    pub fn add(&mut self, node: &str, time_s: f64, watts: f32) {
        self.0.entry(node.to_owned()).or_default().push((time_s, watts));
    }

    /// The earliest time and the latest.
    pub fn span(&self) -> Option<(f64, f64)> {
        let times = || self.0.values().flatten().map(|&(time_s, _)| time_s);
        times().reduce(f64::min).zip(times().reduce(f64::max))
    }

    /// The grid begins at the earliest time. Readings that fall on one tick are averaged.
    pub fn on_grid(self, tick_s: u32) -> Result<Recording> {
        let (first, last) = self.span().context("it has no readings")?;
        let tick = |time_s: f64| ((time_s - first) / f64::from(tick_s)).round();
        ensure!(
            tick(last) <= MOST_TICKS && tick(last) * self.0.len() as f64 <= MOST_CELLS,
            "its times run from {} to {}, which for {} is past the limit of {MOST_TICKS} minutes or {MOST_CELLS} node-minutes; correct them, or split the file",
            date(first),
            date(last),
            scull_cluster::count(self.0.len() as u64, "node")
        );
        let rows = self.0.into_iter().map(|(node, readings)| {
            let mut sums = vec![(0.0, 0.0); tick(last) as usize + 1];
            for (time_s, watts) in readings.into_iter().filter(|&(_, watts)| watts > 0.0) {
                let (sum, count) = &mut sums[tick(time_s) as usize];
                *sum += watts;
                *count += 1.0;
            }
            (node, sums.into_iter().map(|(sum, count)| sum / count).collect())
        });
        Ok(Recording { start: first as Timestamp, series: PowerSeries::from_rows(rows) })
    }
}

fn date(time_s: f64) -> String {
    jiff::Timestamp::from_second(time_s as i64).map_or(time_s.to_string(), |time| time.to_string())
}
