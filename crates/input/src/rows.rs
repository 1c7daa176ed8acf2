//! A table's rows as the csv crate reads them, each with its line.

use anyhow::Result;
use csv::{Reader, ReaderBuilder, StringRecord, Terminator};

/// One row of a table.
#[derive(Default)]
pub struct Row {
    fields: StringRecord,
    /// Where it starts in the file, counted from 1.
    pub line: usize,
    /// Whether a quote that is not properly closed has taken in the lines below.
    pub(crate) has_stray_quote: bool,
}

impl Row {
    /// How many fields it has.
    #[inline]
    pub fn width(&self) -> usize {
        self.fields.len()
    }

    /// Empty where the table has no such column, or the row ends before it.
    #[inline(always)]
    pub fn get(&self, place: Option<usize>) -> &str {
        let cell = place.and_then(|place| self.fields.get(place)).unwrap_or_default();
        match cell.as_bytes() {
            [] | [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => cell,
            _ => cell.trim(),
        }
    }

    /// Each of its fields, trimmed.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(str::trim)
    }

    /// Whether each field of several lines stands in the row's text as a spreadsheet would write it.
    fn closes_its_quotes(&self, mut text: &str) -> bool {
        let fields = self.fields.iter().map(str::trim_end);
        fields.filter(|field| field.contains('\n')).all(|field| {
            let opened = format!("\"{}", field.replace('"', "\"\""));
            text = text.split_once(&opened).map_or("", |(_, rest)| rest.trim_start());
            text.starts_with('"')
        })
    }
}

/// Reads the rows of a text in order.
pub(crate) struct Rows<'a> {
    text: &'a str,
    first_line: usize,
    reader: Reader<&'a [u8]>,
}

impl<'a> Rows<'a> {
    pub fn of(text: &'a str, delimiter: u8, first_line: usize) -> Self {
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .terminator(Terminator::Any(b'\n'))
            .from_reader(text.as_bytes());
        Rows { text, first_line, reader }
    }

    pub fn bytes_read(&self) -> usize {
        self.reader.position().byte() as usize
    }

    fn next_line(&self) -> usize {
        self.first_line + self.reader.position().line() as usize - 1
    }

    /// Gives `false` at the end of the text.
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        let (start, line) = (self.bytes_read(), self.next_line());
        if !self.reader.read_record(&mut row.fields)? {
            return Ok(false);
        }
        let written = &self.text[start..self.bytes_read()];
        // csv passes over empty lines, and counts them as the start of the next row.
        row.line = line + written.bytes().take_while(|&byte| byte == b'\n').count();
        let has_several_lines = self.next_line() - row.line > usize::from(written.ends_with('\n'));
        row.has_stray_quote = has_several_lines && !row.closes_its_quotes(written);
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_has_its_own_line_past_empty_lines_and_quoted_line_breaks() {
        let mut rows = Rows::of("a\n\n\n\"b\nb\",c\nd\n\n", b',', 10);
        let (mut row, mut lines) = (Row::default(), Vec::new());
        while rows.read(&mut row).unwrap() {
            assert!(!row.has_stray_quote);
            lines.push(row.line);
        }
        assert_eq!(lines, [10, 13, 15]);
    }
}
