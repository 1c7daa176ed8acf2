//! Counts how often a thread's state, or a word of memory, holds a value that it never held before.
//! A dead loop's registers and memory change all the time too, but only among their old values.
//! Only hashes of the values are kept.

use std::{
    collections::{BTreeMap, HashSet},
    hash::BuildHasher,
};

use itertools::Itertools;
use scull_progress::{Page, Samples};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::words::{Clocks, Content};

/// A thread that has had more is no dead loop, and its history starts again.
const MOST_VALUES: usize = 8192;
const MOST_VALUES_OF_A_WORD: usize = 64;

pub fn hash(value: impl std::hash::Hash) -> u32 {
    foldhash::quality::FixedState::default().hash_one(value) as u32
}

/// The values that one thread's own state has held.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StateHistory {
    values: HashSet<u32, foldhash::fast::FixedState>,
    samples: u32,
}

impl StateHistory {
    /// Takes in the values of one look's samples, and counts the samples that bring new ones.
    pub fn count(&mut self, samples: &[Vec<u64>]) -> Samples {
        let is_new =
            |values: &&Vec<u64>| values.iter().any(|&value| !self.values.contains(&hash(value)));
        let new_since_earlier = samples.iter().filter(is_new).count() as u32;
        let mut add = |values: &Vec<u64>| {
            values.iter().filter(|&&value| self.values.insert(hash(value))).count() > 0
        };
        let are_new = samples.iter().map(&mut add).collect_vec();
        let new_in_later_half =
            are_new[samples.len().div_ceil(2)..].iter().filter(|&&is_new| is_new).count() as u32;
        let earlier = self.samples;
        self.samples = self.samples.saturating_add(samples.len() as u32);
        if self.values.len() > MOST_VALUES {
            *self = StateHistory::default();
        }
        Samples { spots: Vec::new(), earlier, new_since_earlier, new_in_later_half }
    }
}

/// The values that the words of one changing page have held.
#[derive(Debug, Serialize, Deserialize)]
pub struct PageHistory {
    /// Four bytes of hash for each word, as it was first read.
    first: ByteBuf,
    varying: BTreeMap<u16, Word>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Word {
    /// The latest first.
    values: Vec<u32>,
    advances: u32,
}

impl PageHistory {
    /// From the first reading of a page.
    pub fn new(words: &[u64]) -> PageHistory {
        let first = words.iter().flat_map(|&word| hash(word).to_ne_bytes()).collect_vec();
        PageHistory { first: first.into(), varying: BTreeMap::new() }
    }

    pub fn has_advanced(&self) -> bool {
        self.varying.values().any(|word| word.advances > 0)
    }

    /// Takes in a few readings that were taken in a row, and says how the page's fastest word has
    /// advanced.
    pub fn advance(
        &mut self,
        readings: &[&[u64]],
        clocks: &Clocks,
        content: impl Fn(usize) -> Content,
    ) -> Page {
        let mut page = Page::default();
        for (place, &first) in self.first.as_chunks().0.iter().enumerate() {
            let (first, key) = (u32::from_ne_bytes(first), place as u16);
            let values = || readings.iter().map(|words| hash(words[place]));
            let latest = self.varying.get(&key).and_then(|word| word.values.first().copied());
            if values().all(|value| value == latest.unwrap_or(first))
                || content(place) == Content::Librarys
            {
                continue;
            }
            let word = self
                .varying
                .entry(key)
                .or_insert_with(|| Word { values: vec![first], advances: 0 });
            let is_clock = readings.iter().any(|words| clocks.has(words, place));
            page.has_clock |= is_clock;
            if !is_clock && values().all(|value| !word.values.contains(&value)) {
                word.advances += 1;
                page.advances = page.advances.max(word.advances);
                if content(place) == Content::Number {
                    page.number_advances = page.number_advances.max(word.advances);
                }
                page.new_values = page.new_values.max(values().unique().count() as u32);
            }
            for value in values() {
                // A word that goes back to an old value is no counter.
                if word.values.iter().skip(1).any(|&old| old == value) {
                    word.advances = 0;
                }
                word.values.retain(|&old| old != value);
                word.values.insert(0, value);
            }
            word.values.truncate(MOST_VALUES_OF_A_WORD);
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_at_third_look(value: impl Fn(u64, u64) -> u64) -> (u32, u32) {
        let mut history = StateHistory::default();
        let look =
            |look| history.count(&(0..48).map(|sample| vec![value(look, sample)]).collect_vec());
        let third = (0..3).map(look).collect_vec().remove(2);
        (third.new_since_earlier, third.new_in_later_half)
    }

    #[test]
    fn a_fast_counter_is_new_in_every_sample_a_slow_one_at_every_look_and_a_cycle_never() {
        assert_eq!(new_at_third_look(|look, sample| 100 * look + sample), (48, 24));
        assert_eq!(new_at_third_look(|look, _| look), (48, 0));
        assert_eq!(new_at_third_look(|look, sample| (7 * look + 11 * sample) % 30), (0, 0));
    }

    #[test]
    fn a_word_that_counts_advances_and_one_that_toggles_or_holds_the_time_does_not() {
        let clocks = Clocks { now: [1.8e9, 5000.0, 1.7e9], age_s: 60.0 };
        let mut history = PageHistory::new(&[0, 10, 0, 0]);
        let mut advance = |readings: [[u64; 4]; 2]| {
            let page = history.advance(&[&readings[0], &readings[1]], &clocks, |_| Content::Number);
            (page.advances, page.new_values, page.has_clock)
        };
        assert_eq!(advance([[0, 10, 0, 0], [1, 10, 0, 0]]), (0, 0, false));
        assert_eq!(advance([[1, 11, 0, 0], [0, 11, 0, 0]]), (1, 1, false));
        assert_eq!(advance([[0, 12, 0, 0], [1, 13, 0, 0]]), (2, 2, false));
        assert_eq!(advance([[0, 13, 4990, 77], [1, 13, 4990, 99]]), (0, 0, true));
    }
}
