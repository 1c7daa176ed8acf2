//! The report as one HTML page that needs nothing else. This side adds the figures up by period,
//! user, account and partition; the script under `assets/` filters and draws them.

mod cube;
mod curve;
mod heat;
mod measure;
mod owner;
mod racks;
mod scenario;
mod spreadsheet;
mod stop;

use anyhow::Result;
use scull_cluster::{Ending, Job, Timestamp, Unit};
use scull_history_model::Branch;
use scull_series::StepPower;
use serde::Serialize;
use serde_json::json;

pub(crate) use self::spreadsheet::as_text;
use self::{
    cube::{Cube, Keys},
    heat::HeatMaps,
    measure::{BASES, Base},
};
pub use self::{
    curve::Curve,
    measure::{NodeWatts, Rates},
    owner::Owner,
    racks::{Racks, racks},
    scenario::Scenario,
    spreadsheet::spreadsheet,
    stop::Stop,
};
use crate::date_and_time;

const HEAD: &str = concat!(
    include_str!("../assets/page.html"),
    "<style>\n",
    include_str!("../assets/page.css"),
    "</style>\n<script type=\"application/json\" id=\"data\">"
);
const TAIL: &str = concat!(
    "</script>\n<script>\n\"use strict\";\n",
    include_str!("../assets/elements.js"),
    include_str!("../assets/figures.js"),
    include_str!("../assets/charts.js"),
    include_str!("../assets/hours.js"),
    include_str!("../assets/headline.js"),
    include_str!("../assets/sections.js"),
    include_str!("../assets/stops.js"),
    include_str!("../assets/controls.js"),
    "</script>\n"
);

/// All that a page shows.
#[derive(Default)]
pub struct Page<'a> {
    /// Where its figures come from.
    pub title: String,
    /// The filter that left other jobs out, in words.
    pub narrowed: Option<String>,
    /// What a reader must know of its stops, a paragraph each.
    pub notes: Vec<String>,
    /// When it was made.
    pub made_at: Timestamp,
    /// Whether the history is simulated.
    pub simulated: bool,
    /// What it opens in.
    pub unit: Unit,
    /// The sets of stops among which the reader chooses. With none, it shows only where the hours went.
    pub scenarios: Vec<Scenario<'a>>,
    /// The place of the one that it opens with.
    pub opens_with: usize,
    /// Where the whole history's hours went, as [`crate::waste::Waste::for_page`] gives it.
    pub hours: serde_json::Value,
    /// The period's jobs.
    pub ended: EndedJobs,
    /// What other thresholds would have done.
    pub curves: Vec<Curve>,
    /// The trees that decide.
    pub trees: Vec<Tree>,
    /// The nodes' health.
    pub racks: Option<Racks>,
}

/// A tree that a person can read.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Tree {
    pub title: String,
    pub branches: Vec<Branch>,
}

/// The hours of the jobs that ran to their own end, and of those that failed.
#[derive(Default)]
pub struct EndedJobs {
    keys: Keys,
    /// Jobs, failed jobs, and the hours of each in every base.
    cube: Cube<{ 2 + 2 * BASES }>,
}

impl EndedJobs {
    /// Counts a job so many times, on the day when it ended.
    pub fn add(&mut self, job: &Job, ending: Ending, times: u32) {
        let cell = self.cube.cell(self.keys.of(job.end, Owner::of(job)));
        let (ran, failed) = (f64::from(times), f64::from(times * u32::from(ending.is_failure())));
        cell[0] += ran;
        cell[1] += failed;
        for (place, base) in Base::ALL.into_iter().enumerate() {
            cell[2 + place] += ran * job.hours(base);
            cell[2 + BASES + place] += failed * job.hours(base);
        }
    }
}

impl Page<'_> {
    /// Whether it has no job and no stop.
    pub fn is_empty(&self) -> bool {
        self.ended.cube.is_empty() && self.scenarios.iter().all(|it| it.stops.is_empty())
    }

    /// The whole file. `power_of` finds the readings of a stop that is listed.
    pub fn html(
        self,
        rates: &Rates,
        watts: Option<NodeWatts>,
        mut power_of: impl FnMut(&Stop<'_>) -> Result<Option<StepPower>>,
    ) -> Result<String> {
        let EndedJobs { mut keys, cube: waste } = self.ended;
        let measures = rates.measures(self.unit, watts);
        let cubes: Vec<_> = self.scenarios.iter().map(|it| it.cube(&mut keys)).collect();
        let periods = keys.periods(|grain| {
            waste.size(grain) + cubes.iter().map(|cube| cube.size(grain)).sum::<usize>()
        });

        let (mut heat_maps, mut scenarios) = (HeatMaps::default(), Vec::new());
        for (scenario, cube) in self.scenarios.iter().zip(&cubes) {
            let mut listed = Vec::new();
            for stop in scenario.largest(self.unit) {
                let heat_map =
                    power_of(stop)?.map(|it| heat_maps.add(stop.job, &it)).transpose()?;
                listed.push(stop.listing(periods.place(keys.of(stop.at, stop.owner)), heat_map));
            }
            scenarios.push(json!({
                "name": scenario.name,
                "note": scenario.note,
                "source": scenario.source_name(),
                "weighted": scenario.is_weighted(),
                "intervals": measures.iter().map(|it| scenario.intervals(it)).collect::<Vec<_>>(),
                "estimates": measures.iter().map(|it| scenario.estimates(it)).collect::<Vec<_>>(),
                "cells": cube.rows(&periods),
                "stops": listed,
            }));
        }
        let data = json!({
            "title": self.title,
            "narrowed": self.narrowed,
            "notes": self.notes,
            "made": date_and_time(self.made_at),
            "simulated": self.simulated,
            "hours": self.hours,
            "measures": measures,
            "earliness": stop::EARLINESS.map(|(_, name)| name),
            "periods": periods.spans(),
            "names": keys.names(),
            "scenarios": scenarios,
            "opensWith": self.opens_with,
            "waste": waste.rows(&periods),
            "heatMaps": heat_maps.all,
            "curves": self.curves,
            "curveUnit": self.unit.label(),
            "trees": self.trees,
            "racks": self.racks,
        });
        // With no `<`, no job's name can end the element that holds the data.
        Ok([HEAD, &data.to_string().replace('<', "\\u003c"), TAIL].concat())
    }
}
