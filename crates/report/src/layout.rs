//! Tables and dates for a terminal.

use comfy_table::{CellAlignment, Table, presets::NOTHING};
use jiff::tz::TimeZone;
use scull_cluster::{Timestamp, printable};

/// The line that heads whatever comes from a simulated history.
pub const SIMULATED: &str = "This history is simulated, and so is every figure below.\n\n";

/// Aligned columns. A title that begins with `>` aligns its column to the right. Cells may hold
/// users' text.
pub fn table<'a>(
    titles: impl AsRef<[&'a str]>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> String {
    let (titles, mut table) = (titles.as_ref(), Table::new());
    table.load_preset(NOTHING).set_header(titles.iter().map(|title| title.trim_start_matches('>')));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell))));
    for (column, title) in table.column_iter_mut().zip(titles) {
        column.set_padding((0, 2));
        if title.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// A table that is made a column at a time, so that each title stands beside its cell.
pub struct Columns<'a, T> {
    titles: Vec<&'a str>,
    rows: Vec<(T, Vec<String>)>,
}

impl<'a, T> Columns<'a, T> {
    /// With a row for each item.
    pub fn of(items: impl IntoIterator<Item = T>) -> Self {
        Columns { titles: Vec::new(), rows: items.into_iter().map(|it| (it, Vec::new())).collect() }
    }

    /// Adds a column, with a title as [`table`] takes it.
    pub fn with<Cell: ToString>(mut self, title: &'a str, cell: impl Fn(&T) -> Cell) -> Self {
        self.titles.push(title);
        self.rows.iter_mut().for_each(|(item, cells)| cells.push(cell(item).to_string()));
        self
    }

    /// For a terminal.
    pub fn text(self) -> String {
        table(self.titles, self.rows.into_iter().map(|(_, cells)| cells))
    }
}

/// A table too long to hold. Its columns are as wide as its first thousand rows need.
pub struct LongTable {
    titles: &'static [&'static str],
    held: Vec<Vec<String>>,
    widths: Vec<usize>,
}

impl LongTable {
    const ROWS_MEASURED: usize = 1000;

    /// With titles as [`table`] takes them.
    pub fn new(titles: &'static [&'static str]) -> LongTable {
        let header = titles.iter().map(|title| title.trim_start_matches('>').to_owned()).collect();
        let held = if titles.is_empty() { Vec::new() } else { vec![header] };
        LongTable { titles, held, widths: Vec::new() }
    }

    /// Takes a row, and gives the lines that are ready.
    pub fn push(&mut self, row: Vec<String>) -> String {
        self.held.push(row.iter().map(|cell| printable(cell)).collect());
        if self.held.len() < Self::ROWS_MEASURED { String::new() } else { self.flush() }
    }

    /// The lines that it still holds.
    pub fn flush(&mut self) -> String {
        let rows = std::mem::take(&mut self.held);
        if self.widths.is_empty() {
            let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
            self.widths = (0..self.titles.len()).filter_map(widest).collect();
        }
        let cell =
            |((cell, &width), title): ((&String, &usize), &&str)| match title.starts_with('>') {
                true => format!("{cell:>width$}  "),
                false => format!("{cell:width$}  "),
            };
        let line = |row: &Vec<String>| {
            let line: String = row.iter().zip(&self.widths).zip(self.titles).map(cell).collect();
            format!("{}\n", line.trim_end())
        };
        rows.iter().map(line).collect()
    }
}

/// The local date.
pub fn date(time: Timestamp) -> String {
    local(time, "%Y-%m-%d")
}

/// The local date and time.
pub fn date_and_time(time: Timestamp) -> String {
    local(time, "%Y-%m-%d %H:%M:%S")
}

pub(crate) fn month(time: Timestamp) -> String {
    local(time, "%Y-%m")
}

fn local(time: Timestamp, format: &str) -> String {
    let zoned = jiff::Timestamp::from_second(time).map(|time| TimeZone::system().to_datetime(time));
    zoned.map_or_else(|_| time.to_string(), |zoned| zoned.strftime(format).to_string())
}

/// A score between 0 and 1, or a dash where there is none.
pub(crate) fn score(value: impl Into<Option<f64>>) -> String {
    value.into().map_or("-".to_owned(), |value| format!("{value:.3}"))
}
