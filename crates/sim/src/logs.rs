//! A seeded, simulated syslog with node failures. It stands in for the continuous logs with
//! failures that no site has published. docs/dev/simulator.md says what it holds.

mod phrases;

use std::fmt::Write;

use scull_cluster::Timestamp;

use self::phrases::*;
use crate::{FIRST_SUBMIT, dice::Dice};

const DAY_S: i64 = 86_400;
/// What tells a reader that its figures are simulated.
const SIMULATED: &str = "scull: scull simulated this log";
const UNWARNED_SHARE: f32 = 0.15;
const RECOVERIES_FOR_A_FAILURE: f32 = 0.6;
const SKIPPED_SHARE: f32 = 0.15;
const SWAPPED_SHARE: f32 = 0.15;
/// The last of [`CHAINS`] first appears then, so that a model of the first four weeks hasn't met it.
const NEW_CHAIN_DAY: i64 = 31;

/// The cluster to simulate.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Site {
    pub nodes: usize,
    pub days: i64,
    pub failures_per_day: f32,
    pub seed: u64,
}

/// One line of a node.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub struct Line {
    pub at: Timestamp,
    pub node: usize,
    /// With its program before it.
    pub text: String,
}

/// The site's lines in order of time. The same site gives the same lines.
pub fn simulate(site: Site) -> impl Iterator<Item = Line> {
    let mut log = Log { site, dice: Dice::new(site.seed), lines: Vec::new() };
    (0..site.days).flat_map(move |day| {
        let start = FIRST_SUBMIT + day * DAY_S;
        log.add_day(day, start);
        log.lines.sort_by_key(|line| line.at);
        let today = log.lines.partition_point(|line| line.at < start + DAY_S);
        log.lines.drain(..today).collect::<Vec<_>>()
    })
}

struct Log {
    site: Site,
    dice: Dice,
    lines: Vec<Line>,
}

impl Log {
    fn add_day(&mut self, day: i64, start: Timestamp) {
        let Site { nodes, failures_per_day, .. } = self.site;
        self.write(start, 0, SIMULATED);
        for &(per_day, text) in ROUTINE {
            for (at, node) in self.occasions(start, per_day * nodes as f32) {
                self.write(at, node, text);
            }
        }
        for (at, node) in self.occasions(start, 0.03 * nodes as f32) {
            // A few nodes do most of the grumbling.
            let (node, text) = (node * node / nodes, *self.dice.pick(GRUMBLES));
            (0..self.dice.count(1, 30) as i64).for_each(|n| self.write(at + 7 * n, node, text));
        }
        for (at, node) in self.occasions(start, 0.02 * nodes as f32) {
            OUT_OF_MEMORY.iter().for_each(|text| self.write(at, node, text));
        }
        for (at, _) in self.occasions(start, 0.25) {
            self.storm(at);
        }

        let chains = &CHAINS[..CHAINS.len() - usize::from(day < NEW_CHAIN_DAY)];
        for (at, node) in self.occasions(start, failures_per_day) {
            let (chain, is_warned) = (*self.dice.pick(chains), !self.dice.chance(UNWARNED_SHARE));
            let at = if is_warned { self.chain(at, node, chain) } else { at };
            let last_words = *self.dice.pick(LAST_WORDS);
            let at = at + self.dice.scale(8.0, 70.0) as i64;
            self.go_down(at, node, last_words);
        }
        for (at, node) in self.occasions(start, RECOVERIES_FOR_A_FAILURE * failures_per_day) {
            let chain = *self.dice.pick(chains);
            let reached = self.dice.between(0.25, 0.9) * chain.len() as f32;
            self.chain(at, node, &chain[..reached.round() as usize]);
        }
        // A stray sign of any chain, with nothing behind it.
        for (at, node) in self.occasions(start, 3.0 * failures_per_day) {
            let chain = *self.dice.pick(chains);
            let text = *self.dice.pick(&chain[..chain.len() / 2]);
            self.write(at, node, text);
        }
        for (at, node) in self.occasions(start, 0.3 * failures_per_day) {
            self.write(at, node, REBOOT);
            let at = self.chain(at, node, SHUTDOWN);
            self.go_down(at, node, HALT);
        }
        if day % 17 == 12 {
            for node in 0..nodes {
                let at = start + DAY_S / 2 + self.dice.below(40) as i64;
                self.write(at - 20, node, POWER_LOST);
                self.go_down(at, node, HALT);
            }
        }
    }

    /// The times and nodes of something that happens so often in the day.
    fn occasions(&mut self, start: Timestamp, per_day: f32) -> Vec<(Timestamp, usize)> {
        let (mut share, mut occasions) = (0.0, Vec::new());
        loop {
            share += f64::from(self.dice.wait(1.0)) / f64::from(per_day);
            if share >= 1.0 || share.is_nan() {
                return occasions;
            }
            occasions
                .push((start + (share * DAY_S as f64) as i64, self.dice.below(self.site.nodes)));
        }
    }

    /// Writes it with lines left out, swapped and repeated, and gives the time of its last.
    fn chain(&mut self, mut at: Timestamp, node: usize, chain: &[&str]) -> Timestamp {
        let (mut texts, pace_s) = (chain.to_vec(), self.dice.scale(15.0, 90.0));
        texts.retain(|_| !self.dice.chance(SKIPPED_SHARE));
        for place in 1..texts.len() {
            if self.dice.chance(SWAPPED_SHARE) {
                texts.swap(place - 1, place);
            }
        }
        for text in texts {
            at += (pace_s * self.dice.scale(0.4, 2.0)) as i64;
            (0..self.dice.count(1, 3)).for_each(|_| self.write(at, node, text));
        }
        at
    }

    /// A file server's trouble, which most nodes report and none dies of.
    fn storm(&mut self, at: Timestamp) {
        for node in 0..self.site.nodes {
            if self.dice.chance(0.6) {
                let at = at + self.dice.below(120) as i64;
                self.chain(at, node, STORM);
            }
        }
    }

    fn go_down(&mut self, at: Timestamp, node: usize, last_words: &str) {
        self.write(at, node, last_words);
        let back = at + self.dice.scale(300.0, 3600.0) as i64;
        BOOT.iter().zip(back..).for_each(|(text, at)| self.write(at, node, text));
    }

    /// Each `#` becomes a number, each `%` an address and each `@` a name.
    fn write(&mut self, at: Timestamp, node: usize, pattern: &str) {
        let mut text = String::with_capacity(pattern.len() + 32);
        for letter in pattern.chars() {
            match letter {
                '#' => write!(text, "{}", self.dice.count(1, 30_000)),
                '%' => write!(text, "0x{:x}", self.dice.below(1 << 31)),
                '@' => text.write_str(self.dice.pick::<&str>(NAMES)),
                _ => text.write_char(letter),
            }
            .ok();
        }
        self.lines.push(Line { at, node, text });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_fixes_the_log_and_its_lines_come_in_order() {
        let log = |seed| {
            simulate(Site { nodes: 5, days: 3, failures_per_day: 4.0, seed }).collect::<Vec<_>>()
        };
        assert!(log(1) == log(1) && log(1) != log(2));
        assert!(log(1).is_sorted_by_key(|line| line.at));
    }
}
