//! Tables with named columns, as people save them: any common delimiter, a title above the header,
//! empty rows, and headers repeated where files were joined.

use std::{cell::OnceCell, fs::File, io::Read, path::Path, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use regex::Regex;

use crate::MiB;

const DELIMITERS: [u8; 4] = *b",;\t|";
const GAP_WORDS: [&str; 10] = ["", "inf", "+inf", "na", "n/a", "#n/a", "nan", "null", "none", "-"];
const LARGEST: MiB = MiB(1024);
const MOST_TITLE_ROWS: usize = 20;
static DECIMAL_COMMA: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d,\d").unwrap());

/// The names that one column may go by, in any letter case and with or without spaces, `_` and `-`.
pub type Column<'a> = &'a [&'a str];

pub(crate) fn open(path: &Path) -> Result<Box<dyn Read>> {
    let (file, ending) = (File::open(path)?, path.extension().unwrap_or_default());
    let is_gzip = ending.eq_ignore_ascii_case("gz") || ending.eq_ignore_ascii_case("tgz");
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

/// The text of a file, unpacked if its name says gzip.
pub fn text_at(path: &Path) -> Result<String> {
    LARGEST.admit_file(path)?;
    text_of(open(path)?)
}

/// All of an input's text, with plain line endings.
pub(crate) fn text_of(input: impl Read) -> Result<String> {
    let bytes = LARGEST.read(DecodeReaderBytesBuilder::new().strip_bom(true).build(input))?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.into()
    })
}

/// A table whose header has been found.
pub struct Sheet<'a> {
    text: &'a str,
    delimiter: u8,
    header: csv::StringRecord,
    has_decimal_commas: OnceCell<bool>,
}

/// One row of it.
pub struct Row<'a>(&'a csv::StringRecord);

impl<'a> Sheet<'a> {
    /// `None` if no line near the top names all of these columns.
    pub fn find(text: &'a str, required: &[Column<'_>]) -> Option<Sheet<'a>> {
        DELIMITERS.into_iter().find_map(|delimiter| {
            let top = reader(text, delimiter).into_records().take(MOST_TITLE_ROWS).flatten();
            top.map(|header| Sheet { text, delimiter, header, has_decimal_commas: OnceCell::new() })
                .find(|sheet| {
                    sheet.header.len() > 1
                        && required.iter().all(|names| sheet.place(names).is_some())
                })
        })
    }

    /// Where a column is, by the first of its names that the header has.
    pub fn place(&self, names: Column<'_>) -> Option<usize> {
        let bare = |name: &str| name.replace([' ', '_', '-'], "").to_lowercase();
        names.iter().find_map(|name| self.titles().position(|it| bare(it) == bare(name)))
    }

    /// The header's fields.
    pub fn titles(&self) -> impl Iterator<Item = &str> {
        self.header.iter().map(str::trim)
    }

    /// A number from one of its cells. Where semicolons part the cells, a comma is a decimal one,
    /// and beside such commas a point might separate thousands.
    pub fn number(&self, text: &str) -> Option<f64> {
        if self.delimiter != b';' {
            return number(text);
        }
        let has_commas =
            || *self.has_decimal_commas.get_or_init(|| DECIMAL_COMMA.is_match(self.text));
        let is_in_doubt =
            text.rsplit_once('.').is_some_and(|(_, rest)| rest.len() == 3) && has_commas();
        number(&text.replace(',', ".")).filter(|_| !is_in_doubt)
    }

    /// Visits each row. An error names `file` and the line.
    pub fn each_row(&self, file: &str, mut visit: impl FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        let (mut reader, mut record) =
            (reader(self.text, self.delimiter), csv::StringRecord::new());
        let line_of = |record: &csv::StringRecord| record.position().map_or(0, csv::Position::line);
        let first_title = self.titles().next().unwrap_or_default();
        while reader.read_record(&mut record).with_context(|| file.to_owned())? {
            let fields = || record.iter().map(|it| it.trim().trim_start_matches('\u{feff}'));
            let (width, own_width) = (self.header.len(), record.len());
            let first = fields().next().unwrap_or_default();
            let is_blank =
                first.starts_with('#') || first.is_empty() && fields().all(str::is_empty);
            let is_header = first.eq_ignore_ascii_case(first_title)
                && own_width == width
                && fields().zip(self.titles()).all(|(a, b)| a.eq_ignore_ascii_case(b));
            if line_of(&record) <= line_of(&self.header) || is_blank || is_header {
                continue;
            }
            let mut read = || {
                ensure!(
                    own_width <= width || fields().skip(width).all(str::is_empty),
                    "the row has {own_width} fields, and the header {width}"
                );
                visit(Row(&record))
            };
            read().with_context(|| format!("{file}:{}", line_of(&record)))?;
        }
        Ok(())
    }
}

impl<'a> Row<'a> {
    /// Empty where the table has no such column, or the row ends before it.
    #[inline]
    pub fn get(&self, place: Option<usize>) -> &'a str {
        let cell = place.and_then(|place| self.0.get(place)).unwrap_or_default();
        let is_trimmed = [cell.bytes().next(), cell.bytes().next_back()]
            .iter()
            .all(|end| end.is_none_or(|byte| byte.is_ascii_graphic()));
        if is_trimmed { cell } else { cell.trim() }
    }
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// Whether a cell says that there is no reading.
pub fn is_gap(text: &str) -> bool {
    GAP_WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// A decimal comma is read as one, unless it might as well separate thousands.
pub fn number(text: &str) -> Option<f64> {
    let parsed = text.parse().ok().or_else(|| {
        let (_, decimals) = text.split_once(',')?;
        text.replace(',', ".").parse().ok().filter(|_| decimals.len() != 3)
    });
    parsed.filter(|number: &f64| number.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_trimmed_as_by_the_plain_trim() {
        let ends = ["", " ", "\t", "\u{a0}", "\u{b}", "x", "°"];
        for (start, end) in ends.iter().flat_map(|start| ends.map(|end| (start, end))) {
            for cell in [format!("{start}4 2{end}"), format!("{start}{end}")] {
                assert_eq!(Row(&vec![&cell].into()).get(Some(0)), cell.trim());
            }
        }
    }
}
