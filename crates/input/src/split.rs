//! Cuts one line into fields at any string: sacct's delimiter may be several characters long, and
//! its lines are tried both with and without quotes.

use std::{borrow::Cow, cell::RefCell};

use csv_core::{Reader, ReaderBuilder, Terminator};
use itertools::Itertools;

/// The fields of one row.
pub type Fields<'a> = Vec<Cow<'a, str>>;

const USUAL_WIDTH: usize = 32;
/// csv cuts at single bytes. UTF-8 text never holds these two, so they can stand for any delimiter
/// and for the end of the row.
const DELIMITER: u8 = 0xff;
const ROW_END: u8 = 0xfe;

thread_local! {
    /// Building a reader takes far longer than reading a line.
    static READER: RefCell<Reader> = RefCell::new(
        ReaderBuilder::new().delimiter(DELIMITER).terminator(Terminator::Any(ROW_END)).build()
    );
}

/// How a table's rows are cut.
#[derive(Debug, Clone)]
pub struct Splitter {
    /// Never empty.
    pub delimiter: String,
    /// Whether a quote at the start of a field is a spreadsheet's and not part of the text.
    pub quotes: bool,
}

impl Splitter {
    /// Takes all of the text for one row, line breaks and all.
    pub fn split<'a>(&self, text: &'a str) -> Fields<'a> {
        let mut pieces = Vec::with_capacity(USUAL_WIDTH);
        match self.delimiter.chars().exactly_one() {
            // For fields as short as sacct's, an array is the quickest pattern.
            Ok(character) => pieces.extend(text.split([character]).map(Cow::Borrowed)),
            Err(_) => pieces.extend(text.split(&self.delimiter).map(Cow::Borrowed)),
        }
        if self.quotes && text.contains('"') { self.unquoted(&pieces) } else { pieces }
    }

    /// The fields as csv reads them. A delimiter inside quotes is then part of its field.
    fn unquoted(&self, pieces: &Fields<'_>) -> Fields<'static> {
        let row = pieces.iter().map(|piece| piece.as_bytes()).collect_vec().join(&DELIMITER);
        let (mut bytes, mut ends) = (vec![0; row.len() + 1], vec![0; pieces.len() + 1]);
        let width = READER.with_borrow_mut(|reader| {
            reader.reset();
            let (_, _, _, ended) = reader.read_record(&row, &mut bytes, &mut ends);
            // An empty input tells the reader that the last field has ended too.
            let (_, _, _, last) = reader.read_record(&[], &mut [], &mut ends[ended..]);
            ended + last
        });
        let field = |(&start, &end): (&usize, &usize)| {
            let field = &bytes[start..end];
            Cow::Owned(String::from_utf8(field.to_vec()).unwrap_or_else(|_| {
                let parts = field.split(|&byte| byte == DELIMITER);
                parts.map(String::from_utf8_lossy).join(&self.delimiter)
            }))
        };
        [0].iter().chain(&ends[..width]).tuple_windows().map(field).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_hold_any_delimiter_unless_they_are_only_text() {
        for delimiter in [",", "¦", "|123456|"] {
            let split = |quotes, text: &str| {
                let splitter = Splitter { delimiter: delimiter.into(), quotes };
                splitter.split(&text.replace(',', delimiter)).join("/").replace(delimiter, ",")
            };
            assert_eq!(split(true, "\"a,\"\"é\"\"\nb\",5\" fan,,"), "a,\"é\"\nb/5\" fan//");
            assert_eq!(split(true, "a,\"never,closed"), "a/never,closed");
            assert_eq!(split(true, "\"\""), "");
            assert_eq!(split(false, "\"a,b\","), "\"a/b\"/");
        }
    }
}
