//! Tables with named columns, as people save them: any common delimiter, a title above the header,
//! empty rows, and headers repeated where files were joined.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use itertools::iproduct;

use crate::{
    cell,
    header::{Column, Header},
    rows::{Row, Rows},
    split::Splitter,
};

const DELIMITERS: [u8; 4] = *b",;\t|";
const MOST_TITLE_ROWS: usize = 20;

/// A table whose header has been found.
pub struct Table<'a> {
    /// Its header.
    pub header: Header,
    text: &'a str,
    delimiter: u8,
    /// How many bytes of the text come before its first row.
    body_start: usize,
    has_decimal_commas: OnceLock<bool>,
}

impl<'a> Table<'a> {
    /// `None` if no line near the top names all of these columns.
    pub fn find(text: &'a str, required: &[Column<'_>]) -> Option<Table<'a>> {
        let line_starts = text.split_inclusive('\n').scan(0, |end, line| {
            *end += line.len();
            Some((line != "\n").then_some(*end - line.len()))
        });
        let names_all = |Table { header, .. }: &Table| {
            header.titles.len() > 1 && required.iter().all(|names| header.place(names).is_some())
        };
        iproduct!(line_starts.flatten().take(MOST_TITLE_ROWS), DELIMITERS)
            .filter_map(|(start, delimiter)| Table::with_header_at(text, start, delimiter))
            .find(names_all)
    }

    fn with_header_at(text: &'a str, start: usize, delimiter: u8) -> Option<Table<'a>> {
        let (mut rows, mut row) = (Rows::of(&text[start..], delimiter, 1), Row::default());
        rows.read(&mut row).ok()?;
        let splitter = Splitter { delimiter: char::from(delimiter).into(), quotes: true };
        let header = Header { splitter, titles: row.cells().map(String::from).collect() };
        let body_start = start + rows.bytes_read();
        Some(Table { header, text, delimiter, body_start, has_decimal_commas: OnceLock::new() })
    }

    /// A number from one of its cells. Where semicolons part the cells, a comma is a decimal one,
    /// and beside such commas a point might separate thousands.
    #[inline(always)]
    pub fn number(&self, text: &str) -> Option<f64> {
        if self.delimiter == b';' { self.number_among_semicolons(text) } else { cell::number(text) }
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

    /// Visits each row. An error names `file` and the line.
    pub fn each_row(&self, file: &str, mut visit: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let (above, body) = self.text.split_at(self.body_start);
        let width = self.header.titles.len();
        let mut rows = Rows::of(body, self.delimiter, above.lines().count() + 1);
        let row = &mut Row::default();
        while rows.read(row)? {
            ensure!(
                !row.has_stray_quote,
                "{file}:{}: a quote opens in this row and is not closed, so it takes in the rows below",
                row.line
            );
            if self.is_aside(row) {
                continue;
            }
            let mut read = || {
                ensure!(
                    (width..row.width()).all(|place| field(row, place).is_empty()),
                    "the row has {} fields, and the header {width}",
                    row.width()
                );
                visit(row)
            };
            read().with_context(|| format!("{file}:{}", row.line))?;
        }
        Ok(())
    }

    /// An empty row, a comment, Markdown's fence, or the header again.
    #[inline(always)]
    fn is_aside(&self, row: &Row) -> bool {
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
fn field(row: &Row, place: usize) -> &str {
    let mut field = row.get(Some(place));
    while let Some(rest) = field.strip_prefix("\u{feff}") {
        field = rest;
    }
    field
}
