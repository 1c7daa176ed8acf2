//! Cuts a line into fields. Spreadsheets quote what holds the delimiter; sacct doesn't, so a line
//! may have to be read in more than one way.

use std::borrow::Cow;

use super::columns::Layout;

const USUAL_WIDTH: usize = 32;

pub(super) type Fields<'a> = Vec<Cow<'a, str>>;

pub(super) struct Splitter {
    pub delimiter: String,
    /// Whether a quote at the start of a field is a spreadsheet's and not part of a job's name.
    pub quotes: bool,
}

impl Splitter {
    pub(super) fn split<'a>(&self, line: &'a str) -> Fields<'a> {
        self.quotes
            .then(|| self.split_quoted(line))
            .flatten()
            .unwrap_or_else(|| self.split_plain(line))
    }

    fn split_plain<'a>(&self, line: &'a str) -> Fields<'a> {
        let mut fields = Vec::with_capacity(USUAL_WIDTH);
        match *self.delimiter.as_bytes() {
            // A search for a string would cost more to set up than a field does to read.
            [mark] => fields.extend(line.split([char::from(mark)]).map(Cow::Borrowed)),
            _ => fields.extend(line.split(self.delimiter.as_str()).map(Cow::Borrowed)),
        }
        fields
    }

    fn split_quoted(&self, line: &str) -> Option<Fields<'static>> {
        let (&[delimiter], true) = (self.delimiter.as_bytes(), line.contains('"')) else {
            return None;
        };
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .from_reader(line.as_bytes());
        Some(
            reader
                .records()
                .next()?
                .ok()?
                .iter()
                .map(|field| Cow::Owned(field.to_owned()))
                .collect(),
        )
    }

    /// The ways to read a line as exactly the layout's columns. More than one means that it isn't
    /// clear which column holds a delimiter of its own.
    pub(super) fn readings<'a>(
        &self,
        line: &'a str,
        layout: &Layout,
        ends_with_delimiter: bool,
    ) -> Vec<Fields<'a>> {
        let width = layout.width();
        let fit = |mut fields: Fields<'a>| {
            let padding =
                fields.iter().skip(width).rev().take_while(|field| field.is_empty()).count();
            fields.truncate(fields.len() - if ends_with_delimiter { padding } else { 0 });
            fields
        };
        let first = fit(self.split(line));
        if first.len() == width {
            return vec![first];
        }
        let other =
            if self.quotes { Some(self.split_plain(line)) } else { self.split_quoted(line) };
        if let Some(other) = other.map(fit).filter(|other| other.len() == width) {
            return vec![other];
        }
        let fields = if self.delimiter == "," && first.len() > width {
            rejoin_lists(first, layout)
        } else {
            first
        };
        let Some(surplus) = fields.len().checked_sub(width) else { return Vec::new() };
        if surplus == 0 {
            return vec![fields];
        }
        let joined_at = |place: usize| {
            let joined = fields[place..=place + surplus].join(&self.delimiter);
            [&fields[..place], &[Cow::Owned(joined)], &fields[place + surplus + 1..]].concat()
        };
        let may_hold_it = |&place: &usize| {
            layout.is_free_text(place) || (self.delimiter == "," && layout.is_list(place))
        };
        let readings: Vec<_> = (0..width).filter(may_hold_it).map(joined_at).collect();
        if readings.is_empty() && fields[width..].iter().all(|field| field.is_empty()) {
            return vec![fields[..width].to_vec()];
        }
        readings
    }
}

/// Mends what `--delimiter=,` tore apart where the pieces show it: TRES lists and brackets.
fn rejoin_lists<'a>(pieces: Fields<'a>, layout: &Layout) -> Fields<'a> {
    let mut fields: Fields<'a> = Vec::new();
    for piece in pieces {
        let place = fields.len().saturating_sub(1);
        let continues = |field: &str| {
            if layout.is_tres(place) {
                // Slurm sorts a list by name, so a name out of order begins the next column's.
                let last = field.rsplit(',').next().and_then(|item| item.split_once('='));
                last.zip(piece.split_once('='))
                    .is_some_and(|((last, _), (name, _))| name > last || name == "gres/gpu")
            } else {
                !layout.is_free_text(place) && field.rfind('[') > field.rfind(']')
            }
        };
        match fields.last_mut().filter(|field| continues(field)) {
            Some(field) => field.to_mut().extend([",", &piece]),
            None => fields.push(piece),
        }
    }
    fields
}
