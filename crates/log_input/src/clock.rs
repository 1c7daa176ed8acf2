//! Finds the words at the start of a line that are its time.

use jiff::{
    civil::Date,
    tz::{AmbiguousTimestamp, TimeZone},
};
use scull_cluster::Timestamp;
use scull_input::epoch;

use crate::words::Words;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// How far ahead of its file a line's clock and zone may put it.
const AHEAD_S: i64 = 2 * 86_400;

/// Supplies what a line's time leaves out.
pub struct Clock {
    times: scull_input::Clock,
    /// A time with no year is the last such before this.
    pub latest: Timestamp,
    year: i16,
}

pub fn month_of(word: &str) -> Option<i8> {
    Some(MONTHS.iter().position(|name| name.eq_ignore_ascii_case(word))? as i8 + 1)
}

fn seconds(time: Option<AmbiguousTimestamp>) -> Option<Timestamp> {
    Some(time?.compatible().ok()?.as_second())
}

fn year_of(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| word.len() == 4 && (1970..2100).contains(year))
}

fn is_zone(word: &str) -> bool {
    let is_letters =
        (3..=4).contains(&word.len()) && word.bytes().all(|it| it.is_ascii_uppercase());
    let is_offset =
        word.starts_with(['+', '-']) && word[1..].starts_with(|it: char| it.is_ascii_digit());
    is_offset || (is_letters && (word.ends_with('T') || word == "UTC"))
}

/// Takes the next word if it `fits`, unless it stands before a program's tag and so is the host.
fn take_if<'a>(words: &mut Words<'a>, fits: impl Fn(&str) -> bool) -> Option<&'a str> {
    let mut after = *words;
    let word = after.next().filter(|word| fits(word))?;
    let is_host = { after }.next().is_some_and(|next| next.ends_with(':'));
    (!is_host).then(|| *words = after).map(|()| word)
}

impl Clock {
    pub fn new(zone: TimeZone, latest: Timestamp) -> Clock {
        let end = jiff::Timestamp::from_second(latest + AHEAD_S).unwrap_or_default();
        let year = zone.to_datetime(end).year();
        Clock { times: scull_input::Clock::new(zone, None), latest, year }
    }

    pub fn iso(&self, text: &str) -> Option<Timestamp> {
        self.iso_in(text, None)
    }

    fn iso_in(&self, text: &str, zone: Option<&str>) -> Option<Timestamp> {
        seconds(text.get(19..).and_then(|_| self.times.iso(text, zone)))
    }

    /// `2026-03-01T14:30:00Z`, `2026-03-01 14:30:00`, `Mar  1 14:30:00` or `1772375400.000000`;
    /// perhaps with a weekday before, and a zone or a year after.
    pub fn take_time(&self, words: &mut Words<'_>) -> Option<Timestamp> {
        if words.rest().starts_with(char::is_alphabetic) {
            take_if(words, |word| WEEKDAYS.iter().any(|day| day.eq_ignore_ascii_case(word)));
        }
        let (text, first) = (words.rest(), words.next()?);
        if first.starts_with(|c: char| c.is_ascii_digit()) {
            if first.as_bytes().get(10) == Some(&b'.') {
                return epoch(&first[..10]);
            }
            if first.len() == "2026-03-01".len() {
                words.next()?;
            }
            let time = &text[..text.len() - words.0.len()];
            return self.iso_in(time, take_if(words, is_zone));
        }
        let (month, day) = (month_of(first)?, words.next()?.parse().ok()?);
        let take_year =
            |words: &mut _| take_if(words, |it| year_of(it).is_some()).and_then(year_of);
        let (early_year, time) = (take_year(words), words.next().filter(|it| it.contains(':'))?);
        let (time, zone) = (time.parse().ok()?, take_if(words, is_zone));
        let in_year = |year| {
            seconds(self.times.in_zone(Date::new(year, month, day).ok()?.to_datetime(time), zone))
        };
        match early_year.or_else(|| take_year(words)) {
            Some(year) => in_year(year),
            // Four years back is a 29th of February.
            None => (0..=4)
                .filter_map(|back| in_year(self.year - back))
                .find(|&at| at <= self.latest + AHEAD_S),
        }
    }
}
