//! What the admin says of the logs: which phrases mean what, and how bold the predictors are.

use std::time::Duration;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{chains::MOST_PHRASES, event::Marks, faults};

/// The config's `[logs.predict]`. A model keeps those that it was learned with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Phrases that say a node is down.
    pub terminal: Vec<String>,
    /// Phrases that say it is going down on purpose.
    pub maintenance: Vec<String>,
    /// The plain list that the predictors are measured beside.
    pub known_bad: Vec<String>,
    /// Phrases that a user can make the kernel or root write.
    pub provokable: Vec<String>,
    /// The programs whose lines may be acted on. Others repeat what users tell them.
    pub trusted_programs: Vec<String>,
    /// How far before a failure its signs are looked for, and how long a prediction stands.
    #[serde(with = "humantime_serde")]
    pub window: Duration,
    /// So many nodes that go down together are a mass shutdown.
    pub mass_shutdown: usize,
    /// How many of the best ranked phrases chains are made of.
    pub top_phrases: usize,
    /// The share of a chain's phrases that a node must have shown.
    pub similarity: f32,
    /// The share of each chain that is cut from its tail.
    pub prune: f32,
    /// A weaker prediction is dropped by ELSA, and never acted on.
    pub least_confidence: f32,
    /// ELSA drops a prediction that leaves less time as too late.
    #[serde(with = "humantime_serde")]
    pub shortest_lead: Duration,
    /// And one that leaves more as too early.
    #[serde(with = "humantime_serde")]
    pub longest_lead: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        let list = |phrases: &[&str]| phrases.iter().map(|&phrase| phrase.to_owned()).collect();
        Settings {
            terminal: list(&[
                "Kernel panic - not syncing",
                "System halted",
                "cb_node_unavailable",
                "not responding, setting DOWN",
            ]),
            maintenance: list(&[
                "System is rebooting",
                "System is powering down",
                "shutting down for system",
                "Reboot request received",
            ]),
            known_bad: list(&[
                "Hardware Error",
                "uncorrected",
                "I/O error",
                "LBUG",
                "soft lockup",
                "fallen off the bus",
                "Out of memory",
            ]),
            provokable: list(&[
                "oom-kill",
                "oom_reaper",
                "Out of memory",
                "page allocation failure",
                "segfault at",
                "traps:",
                "audit",
                "blocked for more than",
                "NVRM: Xid",
                "Invalid user",
                "COMMAND=",
            ]),
            trusted_programs: list(&["kernel"]),
            window: Duration::from_secs(1200),
            mass_shutdown: 10,
            top_phrases: 80,
            similarity: 0.5,
            prune: 0.2,
            least_confidence: 0.6,
            shortest_lead: Duration::from_secs(10),
            longest_lead: Duration::from_secs(600),
        }
    }
}

impl Settings {
    /// Names the first key whose value makes no sense.
    pub fn validate(&self) -> Result<()> {
        ensure!(!self.terminal.is_empty(), "terminal must name a phrase");
        ensure!(
            self.lists().into_iter().flatten().all(|phrase| !phrase.trim().is_empty()),
            "an empty phrase would match every line"
        );
        ensure!((60..=86_400).contains(&self.window.as_secs()), "window must be from 1m to 1d");
        ensure!(self.mass_shutdown >= 2, "mass_shutdown must be at least 2");
        ensure!(
            (3..=MOST_PHRASES).contains(&self.top_phrases),
            "top_phrases must be from 3 to {MOST_PHRASES}"
        );
        ensure!((0.1..=1.0).contains(&self.similarity), "similarity must be from 0.1 to 1");
        ensure!((0.0..=0.9).contains(&self.prune), "prune must be from 0 to 0.9");
        ensure!(
            (0.0..=1.0).contains(&self.least_confidence),
            "least_confidence must be from 0 to 1"
        );
        ensure!(self.shortest_lead < self.longest_lead, "shortest_lead must be under longest_lead");
        Ok(())
    }

    /// [`Settings::window`] in seconds.
    pub fn window_s(&self) -> i64 {
        self.window.as_secs() as i64
    }

    /// A line that names no program is a console's, or a hardware monitor's.
    pub fn trusts(&self, program: &str) -> bool {
        program.is_empty() || self.trusted_programs.iter().any(|trusted| trusted == program)
    }

    /// Whether a user could have caused this line.
    pub fn is_provokable(&self, message: &str) -> bool {
        let own = self.provokable.iter().map(String::as_str);
        own.chain(faults::PROVOKABLE).any(|phrase| message.contains(phrase))
    }

    /// In the order of the bits of [`Marks`].
    fn lists(&self) -> [&Vec<String>; 4] {
        [&self.terminal, &self.maintenance, &self.known_bad, &self.provokable]
    }
}

/// Finds all the named phrases in one pass over a message.
pub(crate) struct Marker {
    /// Most lines have no phrase, and only a search that stops at the first can use SIMD to say so.
    any_phrase: AhoCorasick,
    phrases: AhoCorasick,
    bits: Vec<u8>,
}

impl Marker {
    pub fn new(settings: &Settings) -> Result<Marker> {
        let lists = settings.lists().into_iter().enumerate();
        let named =
            lists.flat_map(|(bit, list)| list.iter().map(move |it| (1 << bit, it.as_str())));
        let (bits, phrases): (Vec<u8>, Vec<_>) =
            named.chain(faults::PROVOKABLE.map(|phrase| (Marks::UNVOUCHED, phrase))).unzip();
        let build = |kind| {
            AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).match_kind(kind).build(&phrases)
        };
        let (any_phrase, phrases) = (build(MatchKind::LeftmostFirst)?, build(MatchKind::Standard)?);
        Ok(Marker { any_phrase, phrases, bits })
    }

    pub fn marks(&self, message: &str) -> Marks {
        let Some(first) = self.any_phrase.find(message) else { return Marks::default() };
        let found = self.phrases.find_overlapping_iter(&message[first.start()..]);
        Marks(found.fold(0, |marks, found| marks | self.bits[found.pattern()]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_named_like_a_terminal_phrase_is_still_provokable() {
        let marker = Marker::new(&Settings::default()).unwrap();
        let marks = marker.marks("System halted[77]: segfault at 0");
        assert!(marks.has(Marks::TERMINAL) && marks.has(Marks::UNVOUCHED));
        assert!(!marks.has(Marks::KNOWN_BAD) && marker.marks("all is well").0 == 0);
    }

    #[test]
    fn a_known_fault_that_a_program_can_cause_is_provokable_under_any_settings() {
        let settings = Settings { provokable: Vec::new(), ..Settings::default() };
        for line in [
            "watchdog: BUG: soft lockup - CPU#1 stuck for 22s! [python:4711]",
            "Memory cgroup out of memory: Killed process 7 (a.out)",
            "blk_update_request: I/O error, dev loop0, sector 8",
            "critical medium error, dev sda, sector 1",
        ] {
            assert_eq!(faults::known_fault(line).unwrap().0, faults::Severity::Program);
            assert!(Marker::new(&settings).unwrap().marks(line).has(Marks::UNVOUCHED), "{line}");
            assert!(settings.is_provokable(line), "{line}");
        }
    }
}
