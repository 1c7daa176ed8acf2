//! Figures added up by period, user, account and partition, so that a page's size follows those and
//! not the number of jobs.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use jiff::{ToSpan, civil::Date, tz::TimeZone};
use scull_cluster::Timestamp;
use smart_default::SmartDefault;

use super::owner::Owner;

/// Past this many figures, or periods, a page counts by a coarser period.
const MOST_FIGURES: usize = 1_000_000;
const MOST_PERIODS: usize = 400;

/// A day, and the numbers of a user, an account and a partition.
pub(super) type Key = (Date, [u32; 3]);

#[derive(Clone, Copy)]
pub(super) enum Grain {
    Day,
    Week,
    Month,
}

impl Grain {
    fn first_day(self, day: Date) -> Date {
        match self {
            Grain::Day => day,
            Grain::Week => day.saturating_sub(day.weekday().to_monday_zero_offset().days()),
            Grain::Month => day.first_of_month(),
        }
    }

    fn periods(self, [first, last]: [Date; 2]) -> impl Iterator<Item = Date> {
        let length = [1.day(), 1.week(), 1.month()][self as usize];
        self.first_day(first).series(length).take_while(move |day| *day <= last)
    }
}

/// Numbers the names, and notes which days occur.
#[derive(SmartDefault)]
pub(super) struct Keys {
    #[default(TimeZone::system())]
    zone: TimeZone,
    numbers: [HashMap<String, u32>; 3],
    days: Option<[Date; 2]>,
}

impl Keys {
    pub fn of(&mut self, time: Timestamp, owner: Owner<'_>) -> Key {
        let time = jiff::Timestamp::from_second(time).unwrap_or_default();
        let day = self.zone.to_datetime(time).date();
        self.days =
            Some(self.days.map_or([day; 2], |[first, last]| [first.min(day), last.max(day)]));
        let names = [owner.user, owner.account, owner.partition];
        let number = |place: usize| {
            let (known, name) = (&mut self.numbers[place], names[place]);
            let next = known.len() as u32;
            let number = known.get(name).copied();
            number.unwrap_or_else(|| *known.entry(name.to_owned()).or_insert(next))
        };
        (day, std::array::from_fn(number))
    }

    /// The users, accounts and partitions, each by its number.
    pub fn names(&self) -> [Vec<&String>; 3] {
        self.numbers.each_ref().map(|it| it.keys().sorted_by_key(|name| it[*name]).collect())
    }

    /// The finest periods that keep the page small, given its figures at each grain.
    pub fn periods(&self, figures: impl Fn(Grain) -> usize) -> Periods {
        let first_days = |grain: Grain| self.days.into_iter().flat_map(move |it| grain.periods(it));
        let fits = |&grain: &Grain| {
            first_days(grain).nth(MOST_PERIODS).is_none() && figures(grain) <= MOST_FIGURES
        };
        let grain = [Grain::Day, Grain::Week].into_iter().find(fits).unwrap_or(Grain::Month);
        Periods { first_days: first_days(grain).collect(), days: self.days.unwrap_or_default() }
    }
}

pub(super) struct Periods {
    first_days: Vec<Date>,
    days: [Date; 2],
}

impl Periods {
    /// A key as the page has it: the period's number first.
    pub fn place(&self, (day, [user, account, partition]): Key) -> [u32; 4] {
        let period = self.first_days.partition_point(|&first| first <= day) as u32 - 1;
        [period, user, account, partition]
    }

    /// Each one's first and last day.
    pub fn spans(&self) -> Vec<[String; 2]> {
        let ends = self.first_days.iter().skip(1).map(|next| next.saturating_sub(1.day()));
        let starts = self.first_days.iter().map(|&first| first.max(self.days[0]));
        starts
            .zip(ends.chain([self.days[1]]))
            .map(|(a, b)| [a.to_string(), b.to_string()])
            .collect()
    }
}

#[derive(Default)]
pub(super) struct Cube<const FIGURES: usize>(HashMap<Key, [f64; FIGURES]>);

impl<const FIGURES: usize> Cube<FIGURES> {
    pub fn cell(&mut self, key: Key) -> &mut [f64; FIGURES] {
        self.0.entry(key).or_insert([0.0; FIGURES])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many figures it has at a grain.
    pub fn size(&self, grain: Grain) -> usize {
        let keys = self.0.keys().map(|&(day, names)| (grain.first_day(day), names));
        FIGURES * keys.unique().count()
    }

    /// Each cell's place and figures, less the zeros at their end.
    pub fn rows(&self, periods: &Periods) -> Vec<([u32; 4], Vec<f64>)> {
        let mut merged = BTreeMap::new();
        for (&key, figures) in &self.0 {
            let sums = merged.entry(periods.place(key)).or_insert([0.0; FIGURES]);
            sums.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += figure);
        }
        merged.into_iter().map(|(place, figures)| (place, compact(&figures))).collect()
    }
}

/// To four decimals, and without the zeros at the end. JSON writes an infinite figure as null.
pub(super) fn compact(figures: &[f64]) -> Vec<f64> {
    let length = figures.iter().rposition(|&figure| figure != 0.0).map_or(0, |last| last + 1);
    figures[..length].iter().map(|figure| (figure * 1e4).round() / 1e4).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_is_counted_by_weeks_from_monday_and_loses_nothing() {
        let (mut keys, mut cube) =
            (Keys { zone: TimeZone::UTC, ..Keys::default() }, Cube::<2>::default());
        // From Thursday, 1 January 1970.
        for day in 0..500 {
            cube.cell(keys.of(day * 86_400, Owner { user: "ann", account: "", partition: "" }))
                [0] += 1.0;
        }
        let periods = keys.periods(|grain| cube.size(grain));
        assert_eq!(
            periods.spans()[..2],
            [["1970-01-01", "1970-01-04"], ["1970-01-05", "1970-01-11"]]
        );
        let rows = cube.rows(&periods);
        assert_eq!(rows[..2], [([0; 4], vec![4.0]), ([1, 0, 0, 0], vec![7.0])]);
        assert_eq!(rows.iter().map(|row| row.1[0]).sum::<f64>(), 500.0);
        assert_eq!(keys.periods(|_| MOST_FIGURES + 1).spans()[1], ["1970-02-01", "1970-02-28"]);
    }
}
