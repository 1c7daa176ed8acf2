//! A table's rows in blocks, which every core parses while the rest of the file is still read.

use std::{collections::BTreeMap, iter, sync::Mutex};

use anyhow::Result;
use rayon::prelude::*;

use crate::{Block, Splitter, Table, TextReader};

/// A block of this size is still in the cache when it is parsed, and its memory is used again.
pub const BLOCK_BYTES: usize = 1 << 18;

impl Table<'_> {
    /// Parses its rows, and those that `more` goes on with, and hands over the results in order.
    pub fn parse_blocks<T: Send>(
        &self,
        more: &mut TextReader<'_>,
        parse: impl Fn(Block<'_>) -> T + Sync,
        take: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let Block { text: held, first_line: mut line } = self.body;
        let splitter = &self.header.splitter;
        let mut cutter = Cutter { splitter, held, more, carried: String::new(), size: BLOCK_BYTES };
        let blocks = iter::from_fn(|| cutter.next().transpose()).map(|text| {
            let (text, first_line) = (text?, line);
            line += memchr::memchr_iter(b'\n', text.as_bytes()).count();
            anyhow::Ok((text, first_line))
        });
        let queue = Mutex::new((0, BTreeMap::new(), take));
        blocks.enumerate().par_bridge().try_for_each(|(number, block)| {
            let parsed = block.map(|(text, first_line)| parse(Block { text: &text, first_line }));
            let (next, early, take) = &mut *queue.lock().expect("another block's panic");
            early.insert(number, parsed);
            // After an error `next` stays, so the first error in the file is the only one.
            while let Some(parsed) = early.remove(next) {
                take(parsed?)?;
                *next += 1;
            }
            Ok(())
        })
    }
}

struct Cutter<'a, 'b> {
    splitter: &'a Splitter,
    held: &'a str,
    more: &'a mut TextReader<'b>,
    /// A row that may go on, inside quotes, in the next lines.
    carried: String,
    size: usize,
}

impl Cutter<'_, '_> {
    fn next(&mut self) -> Result<Option<String>> {
        loop {
            // A quote that never closes doubles the size, so its text is not cut again and again.
            let mut text = self.lines(self.size.max(self.carried.len()))?;
            let is_last = text.is_empty();
            text.insert_str(0, &self.carried);
            let end = if is_last { text.len() } else { self.whole_rows(&text) };
            self.carried = text.split_off(end);
            if is_last || end > 0 {
                return Ok((end > 0).then_some(text));
            }
        }
    }

    /// The length of those rows that can't go on in the next line.
    fn whole_rows(&self, lines: &str) -> usize {
        if memchr::memchr(b'"', lines.as_bytes()).is_none() {
            return lines.len();
        }
        let (mut last, mut fields) = (lines, Vec::new());
        while let rest = self.splitter.take_row(last, Some(b'\n'), &mut fields)
            && !rest.is_empty()
        {
            last = rest;
        }
        lines.len() - last.len()
    }

    fn lines(&mut self, least: usize) -> Result<String> {
        if self.held.is_empty() {
            return self.more.lines(least);
        }
        let beyond = self.held.as_bytes().get(least..).unwrap_or_default();
        let end = memchr::memchr(b'\n', beyond).map_or(self.held.len(), |at| least + at + 1);
        let lines;
        (lines, self.held) = self.held.split_at(end);
        Ok(lines.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn rows_of<'a>(splitter: &Splitter, blocks: impl Iterator<Item = &'a str>) -> Vec<String> {
        let (mut rows, mut fields) = (Vec::new(), Vec::new());
        for mut rest in blocks {
            while !rest.is_empty() {
                rest = splitter.take_row(rest, Some(b'\n'), &mut fields);
                rows.push(format!("{fields:?}"));
            }
        }
        rows
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn blocks_of_any_size_hold_the_rows_of_the_whole(
            text in "[aé,\"\r\n]{0,40}", first in 0..40usize, size in 1..12usize,
        ) {
            let splitter = &Splitter { delimiter: ",".into(), quotes: true };
            let more = &mut TextReader::new(text.as_bytes()).unwrap();
            let held = &more.lines(first).unwrap();
            let mut cutter = Cutter { splitter, held, more, carried: String::new(), size };
            let blocks: Vec<_> = iter::from_fn(|| cutter.next().unwrap()).collect();
            let whole = text.replace("\r\n", "\n").replace('\r', "\n");
            prop_assert_eq!(
                rows_of(splitter, blocks.iter().map(String::as_str)),
                rows_of(splitter, [whole.as_str()].into_iter())
            );
        }
    }
}
