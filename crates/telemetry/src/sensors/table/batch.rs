//! What one block of a sensor table says, whatever the other blocks do.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use scull_cluster::Map;
use scull_input::{Block, Clock, Column, DateOrder, Row, Table};
use scull_nodes::sensors::Reading;

use crate::failure_file::NODE;

pub const TIME: Column<'_> = &["time", "timestamp", "datetime"];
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

/// The readings of one block.
#[derive(Default)]
pub struct Batch {
    /// Each one's name, and the first unit that it was given.
    pub sensors: Vec<(String, String)>,
    pub groups: Vec<Group>,
    pub cells: Vec<Cell>,
    /// By cell. One doesn't count if a newer reading came before it.
    pub errors: Map<usize, anyhow::Error>,
    /// The row at which it ends early.
    pub bad_row: Option<anyhow::Error>,
    /// The groups' nodes and kinds, end to end.
    pub names: String,
}

/// Rows that follow each other with one node, kind and time; in a wide table, one row.
pub struct Group {
    node: Range<usize>,
    kind: Range<usize>,
    pub time: Option<i64>,
    pub line: usize,
    pub cells: Range<usize>,
}

impl Group {
    pub fn node_and_kind<'a>(&self, names: &'a str) -> (&'a str, &'a str) {
        (&names[self.node.clone()], &names[self.kind.clone()])
    }
}

#[derive(Clone, Copy)]
pub struct Cell {
    /// Its place in the batch's.
    pub sensor: u32,
    /// NaN if it holds no number.
    pub value: f64,
    pub has_unit: bool,
}

/// Which column holds what.
pub struct Layout<'a> {
    table: &'a Table<'a>,
    pub file: &'a str,
    node: Option<usize>,
    time: Option<usize>,
    kind: Option<usize>,
    sensor: Option<usize>,
    value: Option<usize>,
    unit: Option<usize>,
    /// In a wide table, those that are sensors.
    columns: Vec<(usize, &'a str)>,
    clock: Option<Clock>,
}

impl<'a> Layout<'a> {
    pub fn of(table: &'a Table<'a>, file: &'a str, order: Option<DateOrder>) -> Result<Self> {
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
        let titles = table.header.titles.iter().map(String::as_str).enumerate();
        let columns = titles.filter(|it| sensor.is_none() && is_sensor(it)).collect();
        // Only the order of the times matters, so any zone will do.
        let clock = time.map(|_| table.clock(time, TimeZone::UTC, order));
        Ok(Layout { table, file, node, time, kind, sensor, value, unit, columns, clock })
    }

    pub fn is_wide(&self) -> bool {
        self.sensor.is_none()
    }

    pub fn has_times(&self) -> bool {
        self.time.is_some()
    }

    /// Such a table may be a long one whose column of sensors has a title that is not known.
    pub fn has_unnamed_values(&self) -> bool {
        self.is_wide() && self.value.is_some()
    }

    pub fn parse(&self, block: Block<'_>) -> Batch {
        let sensors = self.columns.iter().map(|it| (it.1.to_owned(), String::new())).collect();
        let batch = Batch { sensors, ..Batch::default() };
        let mut parser =
            Parser { layout: self, batch, places: Map::default(), time: Default::default() };
        let bad_row = self.table.each_of(block, self.file, |row| parser.add_row(&row)).err();
        Batch { bad_row, ..parser.batch }
    }

    /// Where a file with other columns was joined on, its header would pass for a node's row.
    fn is_header(&self, row: &Row<'_>) -> bool {
        let titles = &self.table.header.titles;
        let fields = || (0..row.width()).map(|place| row.get(Some(place)));
        let is_title = |field: &&str| titles.iter().any(|it| it.eq_ignore_ascii_case(field));
        let node = &titles[self.node.unwrap_or_default()];
        fields().any(|it| it.eq_ignore_ascii_case(node))
            && fields().filter(|it| !it.is_empty()).filter(is_title).nth(1).is_some()
    }
}

struct Parser<'a> {
    layout: &'a Layout<'a>,
    batch: Batch,
    /// Of the batch's sensors.
    places: Map<String, usize>,
    /// The last one, as written and as read.
    time: (String, Option<i64>),
}

impl Parser<'_> {
    fn add_row(&mut self, row: &Row<'_>) -> Result<()> {
        let layout = self.layout;
        if (layout.is_wide() || !self.goes_on_with_group(row)) && !self.start_group(row)? {
            return Ok(());
        }
        if layout.is_wide() {
            // Rows that end early may span far more cells than there is memory for.
            let present = layout.columns.iter().take_while(|it| it.0 < row.width());
            present.enumerate().for_each(|(sensor, it)| self.add_cell(row, sensor, Some(it.0)));
        } else {
            let sensor = self.sensor(row)?;
            self.add_cell(row, sensor, layout.value);
        }
        Ok(())
    }

    #[inline(always)]
    fn goes_on_with_group(&self, row: &Row<'_>) -> bool {
        let Some(last) = self.batch.groups.last() else { return false };
        let names = self.batch.names.as_bytes();
        row.bytes(self.layout.node) == &names[last.node.clone()]
            && row.bytes(self.layout.kind) == &names[last.kind.clone()]
            && self.layout.time.is_none_or(|it| row.bytes(Some(it)) == self.time.0.as_bytes())
    }

    /// Gives `false` for a row of totals.
    fn start_group(&mut self, row: &Row<'_>) -> Result<bool> {
        let Parser { layout, batch: Batch { names, groups, cells, .. }, time, .. } = self;
        let [node, kind, written] = [layout.node, layout.kind, layout.time].map(|it| row.get(it));
        let label = if node.is_empty() { row.get(Some(0)) } else { node };
        if SUMMARIES.iter().any(|word| label.eq_ignore_ascii_case(word)) {
            return Ok(false);
        }
        ensure!(
            !layout.is_header(row),
            "another header has other columns than the first; give the files apart"
        );
        ensure!(!node.is_empty(), "the row names no node");
        if let Some(clock) = layout.clock.as_ref().filter(|_| written != time.0) {
            time.1 = clock.instant(written).with_context(|| format!("time {written:?}"))?;
            written.clone_into(&mut time.0);
        }
        let [node, kind] = [node, kind].map(|name| {
            names.push_str(name);
            names.len() - name.len()..names.len()
        });
        let cells = cells.len()..cells.len();
        groups.push(Group { node, kind, time: time.1, line: row.line, cells });
        Ok(true)
    }

    #[inline(always)]
    fn sensor(&mut self, row: &Row<'_>) -> Result<usize> {
        let Batch { sensors, cells, .. } = &mut self.batch;
        // Nodes mostly list their sensors in one order, and to compare is quicker than to hash.
        let next = cells.last().map_or(0, |it| it.sensor as usize + 1);
        if sensors.get(next).is_some_and(|it| it.0.as_bytes() == row.bytes(self.layout.sensor)) {
            return Ok(next);
        }
        let name = row.get(self.layout.sensor);
        ensure!(!name.is_empty(), "the row names no sensor");
        Ok(self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.to_owned(), sensors.len());
            sensors.push((name.to_owned(), String::new()));
            sensors.len() - 1
        }))
    }

    #[inline(always)]
    fn add_cell(&mut self, row: &Row<'_>, sensor: usize, column: Option<usize>) {
        let Layout { table, file, unit, .. } = *self.layout;
        let (name, first_unit) = &mut self.batch.sensors[sensor];
        let Reading { value, unit, .. } = reading(table, name, row.get(column), row.get(unit))
            .unwrap_or_else(|error| {
                let error = error.context(format!("{file}:{}", row.line));
                self.batch.errors.insert(self.batch.cells.len(), error);
                Reading::default()
            });
        if first_unit.is_empty() {
            first_unit.push_str(unit);
        }
        let (sensor, value) = (sensor as u32, value.unwrap_or(f64::NAN));
        self.batch.cells.push(Cell { sensor, value, has_unit: !unit.is_empty() });
        self.batch.groups.last_mut().into_iter().for_each(|group| group.cells.end += 1);
    }
}

/// A cell, which may end in its own unit.
#[inline(always)]
fn reading<'a>(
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
