//! A table's rows, one after another, with where each field ends.

use std::ops::Range;

use crate::{Fields, Splitter};

/// Whole rows of a table.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub(crate) text: &'a str,
    /// Counted from 1.
    pub(crate) first_line: usize,
}

/// One row of a table.
pub struct Row<'a> {
    /// Its fields, without their quotes and with one byte between them.
    text: &'a str,
    ends: &'a [usize],
    /// Where it starts in the file.
    pub line: usize,
    /// Whether a quote that is not properly closed has taken in the lines below.
    pub(crate) has_stray_quote: bool,
}

impl<'a> Row<'a> {
    /// How many fields it has.
    #[inline]
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// Empty where the table has no such column, or the row ends before it.
    #[inline(always)]
    pub fn get(&self, place: Option<usize>) -> &'a str {
        let cell = &self.text[self.range(place)];
        match cell.as_bytes() {
            [] | [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => cell,
            _ => cell.trim(),
        }
    }

    /// The same, untrimmed. It is quicker where the text is only compared.
    #[inline(always)]
    pub fn bytes(&self, place: Option<usize>) -> &'a [u8] {
        &self.text.as_bytes()[self.range(place)]
    }

    #[inline(always)]
    fn range(&self, place: Option<usize>) -> Range<usize> {
        match place.filter(|&place| place < self.width()) {
            None => 0..0,
            Some(0) => 0..self.ends[0],
            Some(place) => self.ends[place - 1] + 1..self.ends[place],
        }
    }
}

pub(crate) struct Rows<'a> {
    splitter: &'a Splitter,
    rest: Block<'a>,
    ends: Vec<usize>,
    fields: Fields<'a>,
    unquoted: String,
}

impl<'a> Rows<'a> {
    pub fn of(block: Block<'a>, splitter: &'a Splitter) -> Self {
        Rows { splitter, rest: block, ends: vec![], fields: vec![], unquoted: String::new() }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Option<Row<'_>> {
        let Block { text, first_line: line } = self.rest;
        if text.is_empty() {
            return None;
        }
        let (text, has_stray_quote) = match self.find_plain_ends() {
            Some(end) => {
                self.rest = Block { text: &text[end + 1..], first_line: line + 1 };
                (text, false)
            }
            None => {
                let has_stray_quote = self.unquote();
                (&*self.unquoted, has_stray_quote)
            }
        };
        Some(Row { text, ends: &self.ends, line, has_stray_quote })
    }

    /// Most rows have no quote, and are cut 64 bytes at a time. Gives the end of such a row.
    #[inline(always)]
    fn find_plain_ends(&mut self) -> Option<usize> {
        let &[delimiter] = self.splitter.delimiter.as_bytes() else { return None };
        self.ends.clear();
        for (number, chunk) in self.rest.text.as_bytes().as_chunks().0.iter().enumerate() {
            let mut found = places_of([delimiter, b'\n', b'"'], chunk);
            while found != 0 {
                let at = found.trailing_zeros() as usize;
                self.ends.push(64 * number + at);
                if chunk[at] != delimiter {
                    return (chunk[at] == b'\n').then_some(64 * number + at);
                }
                found &= found - 1;
            }
        }
        None
    }

    /// Gives whether it has a stray quote.
    fn unquote(&mut self) -> bool {
        let text = self.rest.text;
        self.rest.text = self.splitter.take_row(text, Some(b'\n'), &mut self.fields);
        self.ends.clear();
        self.unquoted.clear();
        for field in &self.fields {
            self.unquoted += field;
            self.ends.push(self.unquoted.len());
            self.unquoted.push('\n');
        }
        let breaks = self.unquoted.bytes().filter(|&byte| byte == b'\n').count();
        self.rest.first_line += 1 + breaks - self.fields.len();
        // Each field of several lines must stand in the row as a spreadsheet would write it.
        let mut row = &text[..text.len() - self.rest.text.len()];
        let is_written = |field: &str| {
            let opened = format!("\"{}", field.replace('"', "\"\""));
            row = row.split_once(&opened).map_or("", |(_, rest)| rest.trim_start());
            row.starts_with('"')
        };
        breaks > self.fields.len()
            && !self
                .fields
                .iter()
                .map(|it| it.trim_end())
                .filter(|it| it.contains('\n'))
                .all(is_written)
    }
}

/// A bit for each byte that is one of these. It has no branch, so that it compiles to vector code.
#[inline(always)]
fn places_of([a, b, c]: [u8; 3], chunk: &[u8; 64]) -> u64 {
    // Multiplying by it gathers the lowest bit of each byte in the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut is_found = [0; 64];
    for (is_found, &byte) in is_found.iter_mut().zip(chunk) {
        *is_found = u8::from((byte == a) | (byte == b) | (byte == c));
    }
    let words = is_found.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    words.enumerate().fold(0, |bits, (at, word)| bits | word.wrapping_mul(GATHER) >> 56 << (8 * at))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn rows_are_the_csv_crates_trimmed_and_on_its_lines(
            text in "([aé ,\u{a0}\u{b}]{0,70}[a,\"]{1,3}\n){0,8}[aé,\"]{0,70}",
        ) {
            let mut reader = csv::ReaderBuilder::new();
            let reader = reader.has_headers(false).flexible(true).from_reader(text.as_bytes());
            let splitter = Splitter { delimiter: ",".into(), quotes: true };
            let mut rows = Rows::of(Block { text: &text, first_line: 1 }, &splitter);
            for expected in reader.into_records().map(Result::unwrap) {
                let row = rows.next().unwrap();
                let fields: Vec<_> = (0..row.width()).map(|place| row.get(Some(place))).collect();
                prop_assert_eq!(fields, expected.iter().map(str::trim).collect::<Vec<_>>());
                prop_assert_eq!(row.line as u64, expected.position().unwrap().line());
            }
            prop_assert!(rows.next().is_none());
        }
    }
}
