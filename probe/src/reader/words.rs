//! What kind of thing a word of memory holds: the time, a number of the program's, or bookkeeping.

use std::{ops::RangeInclusive, time::Duration};

use nix::time::ClockId;
use scull_stacks::Stacks;

/// Python's types that hold a program's numbers, and how many words after an object's type its
/// value or its size is.
const PYTHON_TYPES: [(&str, RangeInclusive<usize>); 5] = [
    ("PyFloat_Type", 1..=1),
    ("PyLong_Type", 2..=3),
    ("PyBytes_Type", 3..=8),
    ("PyList_Type", 1..=1),
    ("PyDict_Type", 1..=1),
];
/// The sizes that the floating-point numbers of an array usually have.
const PLAUSIBLE_FLOATS: RangeInclusive<f64> = 1e-12..=1e12;

/// What a word holds, unless that is the time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// A number of the program's.
    Number,
    /// A waiting library's own state.
    Librarys,
    /// An address, or something that an interpreter keeps.
    Other,
}

/// Recognises the time, as the system's clocks give it.
pub struct Clocks {
    /// Each clock's seconds, and the difference between the two, which event loops keep.
    pub now: [f64; 3],
    /// How old a reading may be.
    pub age_s: f64,
}

impl Clocks {
    pub fn now(age_s: f64) -> Clocks {
        let read =
            |clock: ClockId| clock.now().map_or(0.0, |now| Duration::from(now).as_secs_f64());
        let [real, monotonic] = [ClockId::CLOCK_REALTIME, ClockId::CLOCK_MONOTONIC].map(read);
        Clocks { now: [real, monotonic, real - monotonic], age_s }
    }

    fn is_near(&self, seconds: f64) -> bool {
        self.now.iter().any(|now| (now - seconds).abs() <= self.age_s)
    }

    /// Whether the word at this place is a time, or the fraction that follows whole seconds.
    pub fn has(&self, words: &[u64], place: usize) -> bool {
        let word = words[place];
        let follows_seconds =
            place > 0 && word < 1_000_000_000 && self.is_near(words[place - 1] as f64);
        follows_seconds
            || self.is_near(f64::from_bits(word))
            || [1.0, 1e3, 1e6, 1e9].iter().any(|parts| self.is_near(word as f64 / parts))
    }
}

/// Recognises a Python program's numbers among the interpreter's own counters.
pub struct PythonTypes(Vec<(u64, RangeInclusive<usize>)>);

impl PythonTypes {
    pub fn find(stacks: &mut Stacks<'_>) -> PythonTypes {
        let find = |(name, distances)| Some((stacks.python_variable(name)?, distances));
        PythonTypes(PYTHON_TYPES.into_iter().filter_map(find).collect())
    }

    pub fn has_number_at(&self, words: &[u64], place: usize) -> bool {
        let before = |distance: usize| place.checked_sub(distance).map(|before| words[before]);
        let is_float = |word: u64| PLAUSIBLE_FLOATS.contains(&f64::from_bits(word).abs());
        let is_in_object = |(kind, distances): &(u64, RangeInclusive<usize>)| {
            distances.clone().any(|distance| before(distance) == Some(*kind))
        };
        self.0.iter().any(is_in_object) || is_float(words[place]) && before(1).is_some_and(is_float)
    }
}
