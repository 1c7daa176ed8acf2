//! Tables with named columns, as people save them: any common delimiter, a title above the header,
//! empty rows, and headers repeated where files were joined.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;

use crate::{Block, Clock, DateOrder, Row, Splitter, cell, rows::Rows};

const DELIMITERS: [&str; 4] = [",", ";", "\t", "|"];
const MOST_TITLE_ROWS: usize = 20;

/// The names that one column may go by, in any letter case and with or without spaces, `_` and `-`.
pub type Column<'a> = &'a [&'a str];

/// The row that names a table's columns.
pub struct Header {
    /// What cuts it, and the rows below.
    pub splitter: Splitter,
    /// Its fields.
    pub titles: Vec<String>,
    /// In bytes, with its line break.
    length: usize,
}

impl Header {
    /// The text's first row, cut by the first of the splitters that `score` likes best. `None` if
    /// all score 0.
    pub fn at_start_of(
        text: &str,
        splitters: impl Iterator<Item = Splitter>,
        score: impl Fn(&Header) -> usize,
    ) -> Option<Header> {
        let mut fields = Vec::new();
        let scored = splitters.map(|splitter| {
            let length = text.len() - splitter.take_row(text, Some(b'\n'), &mut fields).len();
            let titles = fields.iter().map(|title| title.trim().to_owned()).collect();
            let header = Header { splitter, titles, length };
            (score(&header), header)
        });
        Some(scored.filter(|it| it.0 > 0).min_by_key(|it| std::cmp::Reverse(it.0))?.1)
    }

    /// Where a column is, by the first of its names that the header has.
    pub fn place(&self, names: Column<'_>) -> Option<usize> {
        let bare = |name: &str| name.replace([' ', '_', '-'], "").to_lowercase();
        names.iter().find_map(|name| self.titles.iter().position(|it| bare(it) == bare(name)))
    }
}

/// A table whose header has been found, with all of its rows or the first of them.
pub struct Table<'a> {
    /// Its header.
    pub header: Header,
    text: &'a str,
    pub(crate) body: Block<'a>,
    has_decimal_commas: OnceLock<bool>,
}

impl<'a> Table<'a> {
    /// `None` if no line near the top names all of these columns.
    pub fn find(text: &'a str, required: &[Column<'_>]) -> Option<Table<'a>> {
        let names_all = |it: &Header| {
            usize::from(
                it.titles.len() > 1 && required.iter().all(|names| it.place(names).is_some()),
            )
        };
        let mut rest = text;
        for _ in 0..MOST_TITLE_ROWS {
            rest = rest.trim_start_matches('\n');
            let splitters = DELIMITERS.map(|it| Splitter { delimiter: it.into(), quotes: true });
            if let Some(header) = Header::at_start_of(rest, splitters.into_iter(), names_all) {
                let (above, rows) = text.split_at(text.len() - rest.len() + header.length);
                let body = Block { text: rows, first_line: above.lines().count() + 1 };
                return Some(Table { header, text, body, has_decimal_commas: OnceLock::new() });
            }
            rest = rest.split_once('\n')?.1;
        }
        None
    }

    /// Whether the text goes on after the header.
    pub fn has_rows(&self) -> bool {
        !self.body.text.is_empty()
    }

    /// Whether [`Table::number`] needs all of the rows.
    #[inline]
    pub fn may_have_decimal_commas(&self) -> bool {
        self.header.splitter.delimiter == ";"
    }

    /// A number from one of its cells. Where semicolons part the cells, a comma is a decimal one,
    /// and beside such commas a point might separate thousands.
    #[inline(always)]
    pub fn number(&self, text: &str) -> Option<f64> {
        if self.may_have_decimal_commas() {
            self.number_among_semicolons(text)
        } else {
            cell::number(text)
        }
    }

    fn number_among_semicolons(&self, text: &str) -> Option<f64> {
        let is_decimal = |it: &[u8]| matches!(it, [b'0'..=b'9', b',', b'0'..=b'9']);
        let has_commas = || {
            *self.has_decimal_commas.get_or_init(|| self.text.as_bytes().windows(3).any(is_decimal))
        };
        let is_in_doubt =
            text.rsplit_once('.').is_some_and(|(_, rest)| rest.len() == 3) && has_commas();
        cell::number(&text.replace(',', ".")).filter(|_| !is_in_doubt)
    }

    /// The clock for a column, one date of which may show which way round all of them are.
    pub fn clock(
        &self,
        column: Option<usize>,
        zone: TimeZone,
        mut order: Option<DateOrder>,
    ) -> Clock {
        let mut last = String::new();
        // A bad row is reported when the table is read.
        let _ = self.each_row("", |row| {
            if row.get(column) != last {
                row.get(column).clone_into(&mut last);
                order = order.or_else(|| DateOrder::proved_by(&last));
            }
            ensure!(order.is_none(), "no more rows need be read");
            Ok(())
        });
        Clock::new(zone, order)
    }

    /// Visits each row. An error names `file` and the line.
    pub fn each_row(&self, file: &str, visit: impl FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        self.each_of(self.body, file, visit)
    }

    /// The same for some of them.
    pub fn each_of(
        &self,
        block: Block<'_>,
        file: &str,
        mut visit: impl FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let (width, mut rows) = (self.header.titles.len(), Rows::of(block, &self.header.splitter));
        while let Some(row) = rows.next() {
            ensure!(
                !row.has_stray_quote,
                "{file}:{}: a quote opens in this row and is not closed, so it takes in the rows below",
                row.line
            );
            if self.is_aside(&row) {
                continue;
            }
            let (line, own_width) = (row.line, row.width());
            let read = || {
                ensure!(
                    (width..own_width).all(|place| field(&row, place).is_empty()),
                    "the row has {own_width} fields, and the header {width}"
                );
                visit(row)
            };
            read().with_context(|| format!("{file}:{line}"))?;
        }
        Ok(())
    }

    /// An empty row, a comment, Markdown's fence, or the header again.
    #[inline(always)]
    fn is_aside(&self, row: &Row<'_>) -> bool {
        let (titles, first) = (&self.header.titles, field(row, 0));
        let fields = || (0..row.width()).map(|place| field(row, place));
        first.starts_with('#')
            || first.starts_with("```")
            || first.is_empty() && fields().all(str::is_empty)
            || first.eq_ignore_ascii_case(&titles[0])
                && row.width() == titles.len()
                && fields().zip(titles).all(|(a, b)| a.eq_ignore_ascii_case(b))
    }
}

/// Where files were joined, a byte order mark may stand before it.
#[inline(always)]
fn field<'a>(row: &Row<'a>, place: usize) -> &'a str {
    let mut field = row.get(Some(place));
    while let Some(rest) = field.strip_prefix("\u{feff}") {
        field = rest;
    }
    field
}
