//! Times as sacct prints them, as logs and spreadsheets have them, and as people type them.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, ensure};
use jiff::{
    civil::{Date, DateTime, Time},
    fmt::temporal::DateTimeParser,
    tz::{AmbiguousTimestamp, TimeZone},
};

use crate::cell::is_blank;

const EXAMPLE: &str = "is not a date and time such as 2026-03-01T14:30:00";
const YEAR_FIRST: [&str; 3] = ["%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d"];
const MONTH_NAMED: [&str; 6] =
    ["%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"];

/// Which comes first in `01/02/2026`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    /// 1 February.
    DayFirst,
    /// 2 January.
    MonthFirst,
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "dmy" => Ok(DateOrder::DayFirst),
            "mdy" => Ok(DateOrder::MonthFirst),
            _ => Err("choose dmy or mdy"),
        }
    }
}

impl DateOrder {
    /// Whether this date ends with its year, so that it can't be read without an order.
    pub(crate) fn matters_to(text: &str) -> bool {
        text.split([' ', 'T', ',']).next().and_then(year_last).is_some()
    }

    /// The order that this date proves, by having a number above 12 in one place.
    pub fn proved_by(text: &str) -> Option<DateOrder> {
        match year_last(text.split([' ', 'T']).next()?)? {
            (13.., ..=12, _) => Some(DateOrder::DayFirst),
            (..=12, 13.., _) => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }
}

/// No row of the file can be trusted until the admin says which way its dates run.
#[derive(Debug)]
pub struct UnknownDateOrder;

impl fmt::Display for UnknownDateOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("could be day-first or month-first; say which with --date-order dmy or --date-order mdy")
    }
}

impl std::error::Error for UnknownDateOrder {}

/// The earlier and later Unix seconds that a time may mean. They differ only when the clocks change.
pub type Readings = [i64; 2];

/// Unix seconds from 1973 to 2286: a spreadsheet's day number or a time in milliseconds lies outside.
pub fn epoch(text: &str) -> Option<i64> {
    text.parse().ok().filter(|at| (100_000_000..10_000_000_000).contains(at))
}

/// A zone such as `Europe/Berlin` or `+02:00`.
pub fn parse_zone(name: &str) -> Result<TimeZone, jiff::Error> {
    DateTimeParser::new().parse_time_zone(name)
}

/// Turns written times into instants.
pub struct Clock {
    zone: TimeZone,
    order: Option<DateOrder>,
}

impl Clock {
    /// For times that name no zone, and dates that end with their year.
    pub fn new(zone: TimeZone, order: Option<DateOrder>) -> Clock {
        Clock { zone, order }
    }

    /// `None` for a blank, or one of Slurm's words for it.
    pub fn instant(&self, text: &str) -> Result<Option<i64>> {
        Ok(self.read(text)?.map(|[earlier, _]| earlier))
    }

    /// The same, with both readings of an hour that comes twice.
    pub fn read(&self, text: &str) -> Result<Option<Readings>> {
        if is_blank(text) || text == "0" {
            return Ok(None);
        }
        if let Some(epoch) = epoch(text) {
            return Ok(Some([epoch; 2]));
        }
        ensure!(
            !text.parse().is_ok_and(|days: f64| (20_000.0..80_000.0).contains(&days)),
            "is a spreadsheet's day number; format the column as a date and time, and save it again"
        );
        ensure!(text.contains(':'), EXAMPLE);
        let time = self.written(text)?;
        Ok(Some([time.earlier()?.as_second(), time.later()?.as_second()]))
    }

    /// A date in any spelling, with its time of day or else at midnight.
    pub fn written(&self, text: &str) -> Result<AmbiguousTimestamp> {
        let (text, zone) = text.strip_suffix(" UTC").map_or((text, None), |it| (it, Some("UTC")));
        match self.iso(text, zone) {
            Some(time) => Ok(time),
            None => self.in_zone(self.civil(text)?, zone).context(EXAMPLE),
        }
    }

    /// ISO 8601 alone. `zone` is the word that stood after it, if one did.
    pub fn iso(&self, text: &str, zone: Option<&str>) -> Option<AmbiguousTimestamp> {
        let has_offset = text.bytes().skip(11).any(|it| matches!(it, b'Z' | b'z' | b'+' | b'-'));
        match has_offset.then(|| text.parse().ok()).flatten() {
            Some(instant) => Some(exactly(instant)),
            None => self.in_zone(text.parse().ok()?, zone),
        }
    }

    /// Letters such as CST name several zones, so only the clock's own are believed.
    pub fn in_zone(&self, time: DateTime, zone: Option<&str>) -> Option<AmbiguousTimestamp> {
        match zone {
            None => Some(self.zone.to_ambiguous_timestamp(time)),
            Some("UTC" | "GMT") => Some(TimeZone::UTC.to_ambiguous_timestamp(time)),
            Some(offset) if offset.starts_with(['+', '-']) => {
                Some(parse_zone(offset).ok()?.to_ambiguous_timestamp(time))
            }
            Some(letters) => {
                let either = self.zone.to_ambiguous_timestamp(time);
                let is_so = |at: &_| self.zone.to_offset_info(*at).abbreviation() == letters;
                [either.earlier(), either.later()].into_iter().flatten().find(is_so).map(exactly)
            }
        }
    }

    fn civil(&self, text: &str) -> Result<DateTime> {
        let colon = text.find(':').context(EXAMPLE)?;
        let (date, time) =
            text.split_at(text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let date = self.date(date.trim_end_matches([' ', 'T', ',']))?;
        let time = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
            .iter()
            .find_map(|form| Time::strptime(form, time).ok());
        date.zip(time).map(|(date, time)| date.to_datetime(time)).context(EXAMPLE)
    }

    fn date(&self, text: &str) -> Result<Option<Date>> {
        let Some((first, second, year)) = year_last(text) else {
            let mut forms = YEAR_FIRST.iter().chain(&MONTH_NAMED);
            return Ok(forms.find_map(|form| Date::strptime(form, text).ok()));
        };
        // Nobody writes the month first with dots.
        let order = self.order.or(text.contains('.').then_some(DateOrder::DayFirst));
        Ok(match order.ok_or(UnknownDateOrder)? {
            DateOrder::DayFirst => Date::new(year, second, first).ok(),
            DateOrder::MonthFirst => Date::new(year, first, second).ok(),
        })
    }
}

fn exactly(instant: jiff::Timestamp) -> AmbiguousTimestamp {
    TimeZone::UTC.to_ambiguous_timestamp(TimeZone::UTC.to_datetime(instant))
}

/// The numbers of a date that ends with its year.
fn year_last(date: &str) -> Option<(i8, i8, i16)> {
    let mut parts = date.split(['/', '.', '-']);
    let (first, second, year) =
        (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    Some((first, second, if year < 100 { 2000 + year } else { year }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_one_instant_agrees() {
        let clock = Clock::new(TimeZone::fixed(jiff::tz::offset(2)), Some(DateOrder::MonthFirst));
        for text in [
            "1535380380",
            "2018-08-27T16:33:00",
            "2018-08-27 16:33",
            "2018-08-27T14:33:00Z",
            "2018-08-27T09:33:00-05:00",
            "2018/08/27 16:33:00",
            "8/27/2018 4:33 PM",
            "8/27/18 16:33",
            "27-Aug-2018 16:33:00",
            "Aug 27, 2018 16:33",
        ] {
            assert_eq!(clock.read(text).unwrap(), Some([1_535_380_380; 2]), "{text}");
        }
    }

    #[test]
    fn a_date_is_never_guessed() {
        let clock = Clock::new(TimeZone::UTC, None);
        assert!(clock.read("01/02/2026 10:00").unwrap_err().is::<UnknownDateOrder>());
        for text in ["2026-13-01T00:00:00", "2026-03-01", "43339.23", "20260301", "10:00:00"] {
            assert!(clock.read(text).is_err(), "{text}");
        }
    }
}
