//! The row that names a table's columns.

use std::cmp::Reverse;

use crate::split::Splitter;

/// The names that one column may go by, in any letter case and with or without spaces, `_` and `-`.
pub type Column<'a> = &'a [&'a str];

/// The row that names a table's columns.
pub struct Header {
    /// What cuts it, and the rows below.
    pub splitter: Splitter,
    /// Its fields.
    pub titles: Vec<String>,
}

impl Header {
    /// A line, cut by the first of the splitters that `score` likes best. `None` if all score 0.
    pub fn at_start_of(
        line: &str,
        splitters: impl Iterator<Item = Splitter>,
        score: impl Fn(&Header) -> usize,
    ) -> Option<Header> {
        let headers = splitters.map(|splitter| {
            let titles = splitter.split(line).iter().map(|title| title.trim().to_owned()).collect();
            Header { splitter, titles }
        });
        headers.filter(|header| score(header) > 0).min_by_key(|header| Reverse(score(header)))
    }

    /// Where a column is, by the first of its names that the header has.
    pub fn place(&self, names: Column<'_>) -> Option<usize> {
        let bare = |name: &str| name.replace([' ', '_', '-'], "").to_lowercase();
        names.iter().find_map(|name| self.titles.iter().position(|title| bare(title) == bare(name)))
    }
}
