//! The groups, or else the endings, as rows of CSV.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use super::summary::Waste;
use crate::page::as_text;

const FIRST: [&str; 5] = ["jobs", "cpu_hours", "gpu_hours", "money", "kwh"];

impl Waste {
    /// With a column for each figure of the JSON.
    pub fn spreadsheet(&self) -> Result<Vec<u8>> {
        let rows = match &self.groups {
            Some(groups) => groups.iter().map(|it| (it.name.as_str(), &it.row)).collect_vec(),
            None => self.states.iter().map(|(state, row)| (state.name(), row)).collect(),
        };
        let cells = |row| {
            anyhow::Ok(BTreeMap::from_iter(flattened(String::new(), serde_json::to_value(row)?)))
        };
        let figures: Vec<_> = rows.iter().map(|it| cells(it.1)).try_collect()?;
        let others = figures.iter().flat_map(|it| it.keys().map(String::as_str)).sorted();
        let titles = FIRST.into_iter().chain(others).unique().collect_vec();
        let first = self.by.map_or("state".to_owned(), |it| format!("{it:?}").to_lowercase());
        let mut sheet = csv::Writer::from_writer(Vec::new());
        sheet.write_record([&[first.as_str()], &titles[..], &["data"]].concat())?;
        for ((name, _), figures) in rows.iter().zip(&figures) {
            let name = if self.by == Some(super::summary::By::Month) {
                name.to_string()
            } else {
                as_text(name)
            };
            let cells = titles.iter().map(|it| figures.get(*it).cloned().unwrap_or("0".into()));
            sheet.write_record(
                [name].into_iter().chain(cells).chain([if self.simulated {
                    "simulated"
                } else {
                    "real"
                }
                .into()]),
            )?;
        }
        Ok(sheet.into_inner()?)
    }
}

fn flattened(path: String, value: Value) -> Vec<(String, String)> {
    match value {
        Value::Object(fields) => {
            let within = |(key, value)| {
                flattened(if path.is_empty() { key } else { format!("{path}_{key}") }, value)
            };
            fields.into_iter().flat_map(within).collect()
        }
        _ => vec![(
            path,
            value.as_f64().map_or(String::new(), |it| ((it * 1e4).round() / 1e4).to_string()),
        )],
    }
}
