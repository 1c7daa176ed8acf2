//! Cuts a row into fields, as CSV does but at any string: sacct's delimiter may be one, and its
//! rows are tried both with and without quotes.

use std::borrow::Cow;

/// The fields of one row.
pub type Fields<'a> = Vec<Cow<'a, str>>;

const USUAL_WIDTH: usize = 32;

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
        let mut fields = Vec::with_capacity(USUAL_WIDTH);
        self.take_row(text, None, &mut fields);
        fields
    }

    /// Fills `fields` up to the first `ending` outside quotes, and gives the text after that.
    pub(crate) fn take_row<'a>(
        &self,
        mut text: &'a str,
        ending: Option<u8>,
        fields: &mut Fields<'a>,
    ) -> &'a str {
        let mark = self.delimiter.as_bytes();
        fields.clear();
        loop {
            let mut field = Cow::Borrowed("");
            while self.quotes
                && let Some(quoted) = text.strip_prefix('"')
            {
                let part;
                (part, text) = quoted.split_once('"').unwrap_or((quoted, ""));
                field += part;
                // A doubled quote stands for one.
                field += if text.starts_with('"') { "\"" } else { "" };
            }
            let bytes = text.as_bytes();
            let is_mark = |at: usize| {
                bytes[at] == mark[0] && (mark.len() == 1 || bytes[at..].starts_with(mark))
            };
            let end = (0..bytes.len()).find(|&at| is_mark(at) || Some(bytes[at]) == ending);
            field += &text[..end.unwrap_or(text.len())];
            fields.push(field);
            match end {
                Some(end) if is_mark(end) => text = &text[end + mark.len()..],
                Some(end) => return &text[end + 1..],
                None => return "",
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn rows_are_cut_as_the_csv_crate_cuts_them(text in "[aé ,\"\n]{0,20}") {
            let mut reader = csv::ReaderBuilder::new();
            let reader = reader.has_headers(false).flexible(true).from_reader(text.as_bytes());
            let (splitter, mut rest) = (Splitter { delimiter: ",".into(), quotes: true }, &*text);
            for expected in reader.into_records() {
                let mut fields = Vec::new();
                rest = splitter.take_row(rest.trim_start_matches('\n'), Some(b'\n'), &mut fields);
                prop_assert_eq!(expected.unwrap(), fields.iter().map(|it| &**it).collect::<Vec<_>>());
            }
            prop_assert_eq!(rest.trim_matches('\n'), "");
        }
    }
}
