//! Which column of a sensor table holds what, and what one of its rows or cells says.

use anyhow::{Result, ensure};
use scull_input::{Column, Row, Table};
use scull_nodes::sensors::Reading;

use crate::failure_file::NODE;

const TIME: Column<'_> = &["time", "timestamp", "datetime"];
const COLUMNS: [Column<'_>; 6] = [
    NODE,
    TIME,
    &["kind", "model"],
    &["sensor", "sensorname", "metric", "sensorid"],
    &["value", "reading"],
    &["unit", "units"],
];
/// What a spreadsheet puts under the nodes.
const SUMMARIES: [&str; 5] = ["total", "grand total", "sum", "average", "mean"];

/// The places of a table's columns.
pub struct Layout<'a> {
    titles: &'a [String],
    pub node: Option<usize>,
    pub time: Option<usize>,
    pub kind: Option<usize>,
    pub sensor: Option<usize>,
    pub value: Option<usize>,
    pub unit: Option<usize>,
    /// In a wide table, those that are sensors.
    pub columns: Vec<(usize, &'a str)>,
}

impl<'a> Layout<'a> {
    pub fn of(table: &'a Table<'a>) -> Result<Self> {
        let places = COLUMNS.map(|names| table.header.place(names));
        let [node, time, kind, sensor, value, unit] = places;
        let sensor = sensor.or(value.and(table.header.place(&["name"])));
        ensure!(
            sensor.is_none() || value.is_some(),
            "it has a column sensor, and none named value"
        );
        let is_sensor = |&(place, title): &(_, &str)| {
            !title.is_empty() && (!places.contains(&Some(place)) || value == Some(place))
        };
        let titles = &table.header.titles;
        let columns = titles.iter().map(String::as_str).enumerate();
        let columns = columns.filter(|column| sensor.is_none() && is_sensor(column)).collect();
        Ok(Layout { titles, node, time, kind, sensor, value, unit, columns })
    }

    pub fn is_wide(&self) -> bool {
        self.sensor.is_none()
    }

    /// Such a table may be a long one whose column of sensors has a title that is not known.
    pub fn has_unnamed_values(&self) -> bool {
        self.is_wide() && self.value.is_some()
    }

    /// The node that a row is about. `None` for a row of totals.
    pub fn node_of<'r>(&self, row: &'r Row) -> Result<Option<&'r str>> {
        let node = row.get(self.node);
        let label = if node.is_empty() { row.get(Some(0)) } else { node };
        if SUMMARIES.iter().any(|word| label.eq_ignore_ascii_case(word)) {
            return Ok(None);
        }
        ensure!(
            !self.is_header(row),
            "another header has other columns than the first; give the files apart"
        );
        ensure!(!node.is_empty(), "the row names no node");
        Ok(Some(node))
    }

    /// Where a file with other columns was joined on, its header would pass for a node's row.
    fn is_header(&self, row: &Row) -> bool {
        let is_title =
            |cell: &&str| self.titles.iter().any(|title| title.eq_ignore_ascii_case(cell));
        let node = &self.titles[self.node.unwrap_or_default()];
        row.cells().any(|cell| cell.eq_ignore_ascii_case(node))
            && row.cells().filter(|cell| !cell.is_empty()).filter(is_title).nth(1).is_some()
    }
}

/// A cell, which may end in its own unit.
#[inline(always)]
pub fn reading<'a>(
    table: &Table<'_>,
    sensor: &str,
    cell: &'a str,
    unit: &'a str,
) -> Result<Reading<'a>> {
    let value = table.number(cell);
    let parts = value.is_none().then(|| cell.split_once(char::is_whitespace)).flatten();
    let (value, text, unit) =
        parts.map_or((value, cell, unit), |(text, unit)| (table.number(text), text, unit));
    let is_digits = |text: &str| {
        text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b',' | b'.' | b'-'))
            && text.bytes().any(|byte| byte.is_ascii_digit())
    };
    ensure!(
        !(value.is_none() && is_digits(text) || is_digits(unit)),
        "{sensor} {cell:?} could be read in two ways, or is no plain number; save numbers like 1250.5"
    );
    Ok(Reading { value, unit: if value.is_some() { unit } else { "" }, alarm: false })
}
