//! A step's power as a small grid of shades.

use std::collections::{HashMap, hash_map::Entry};

use anyhow::Result;
use scull_cluster::Timestamp;
use scull_series::StepPower;
use serde::Serialize;

const MOST_ROWS: usize = 24;
const MOST_COLUMNS: usize = 100;
const SHADES: u8 = 26;

#[derive(Serialize)]
pub(super) struct HeatMap {
    start: Timestamp,
    seconds: i64,
    nodes: usize,
    /// The reading that the last shade stands for.
    highest: f32,
    /// What that measures, and what follows the number.
    kind: [&'static str; 2],
    /// A node's name and its shades, from `a` for nothing to `z`, with a space for a gap.
    rows: Vec<(String, String)>,
}

/// Each step's once, however many levels stop it.
#[derive(Default)]
pub(super) struct HeatMaps {
    pub all: Vec<HeatMap>,
    places: HashMap<(String, Timestamp, Option<u32>), usize>,
}

impl HeatMaps {
    pub fn add(&mut self, job: &str, power: &StepPower) -> Result<usize> {
        Ok(match self.places.entry((job.to_owned(), power.start, power.step)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                self.all.push(HeatMap::of(power)?);
                *new.insert(self.all.len() - 1)
            }
        })
    }
}

impl HeatMap {
    fn of(power: &StepPower) -> Result<HeatMap> {
        let series = power.series.unpack()?;
        let kind = series.kind();
        let ticks_each = series.ticks().div_ceil(MOST_COLUMNS).max(1);
        let means = |row: &[f32]| {
            row.chunks(ticks_each).map(|span| kind.value(mean(span))).collect::<Vec<_>>()
        };
        let all: Vec<_> = series.nodes().iter().zip(series.rows().map(means)).collect();
        // Of several nodes the quietest is shown, since a mean would hide the one that hung.
        let quietness = |(_, row): &&(_, Vec<f32>)| Some(mean(row)).filter(|it| !it.is_nan());
        let quieter = |a: &_, b: &_| {
            quietness(a).unwrap_or(f32::INFINITY).total_cmp(&quietness(b).unwrap_or(f32::INFINITY))
        };
        let groups = all.chunks(all.len().div_ceil(MOST_ROWS).max(1));
        let shown: Vec<_> = groups.filter_map(|group| group.iter().min_by(quieter)).collect();
        let highest =
            shown.iter().flat_map(|(_, row)| row).copied().fold(f32::MIN_POSITIVE, f32::max);
        let shade = |&watts: &f32| match watts.is_nan() {
            true => ' ',
            false => char::from(b'a' + (watts / highest * f32::from(SHADES - 1)).round() as u8),
        };
        let row =
            |(node, row): &(&String, Vec<f32>)| ((*node).clone(), row.iter().map(shade).collect());
        Ok(HeatMap {
            start: power.start,
            seconds: series.ticks() as i64 * power.tick_s,
            nodes: all.len(),
            highest: highest.round(),
            kind: [kind.name(), kind.unit()],
            rows: shown.into_iter().map(row).collect(),
        })
    }
}

/// NaN where all are gaps.
fn mean(watts: &[f32]) -> f32 {
    let read = || watts.iter().filter(|it| !it.is_nan());
    read().sum::<f32>() / read().count() as f32
}

#[cfg(test)]
mod tests {
    use scull_series::{PackedSeries, PowerSeries};

    use super::*;

    #[test]
    fn one_hung_node_among_hundreds_keeps_its_row_and_a_gap_is_not_idle() {
        let row = |node: usize| {
            let late = if node == 313 { 100.0 } else { 500.0 };
            (format!("n{node}"), [[500.0; 100], [f32::NAN; 100], [late; 100], [late; 100]].concat())
        };
        let series = PackedSeries::new(&PowerSeries::from_rows((0..480).map(row)));
        let map = HeatMap::of(&StepPower { step: None, start: 0, tick_s: 60, series }).unwrap();
        let shades = ["z".repeat(25), " ".repeat(25), "f".repeat(50)].concat();
        assert_eq!((map.rows.len(), &map.rows[15]), (24, &("n313".to_owned(), shades)));
    }
}
