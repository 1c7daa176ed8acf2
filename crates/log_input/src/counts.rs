//! What became of the lines.

use scull_cluster::count;
use serde::{Deserialize, Serialize};

/// Every line but an empty one is in one of these.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Read.
    pub lines: u64,
    /// Longer than 16 KiB.
    pub overlong: u64,
    /// Not UTF-8.
    pub undecodable: u64,
    /// With no time where a layout has it.
    pub no_layout: u64,
    /// Past the rate of its host, or the room in the queue.
    pub flood: u64,
    /// Datagrams and connections from hosts that aren't allowed, and connections past the limit.
    pub refused: u64,
}

impl Counts {
    /// Such as `2,000 lines; dropped: 1 overlong`.
    pub fn words(&self) -> String {
        let dropped = [
            (self.overlong, "overlong"),
            (self.undecodable, "undecodable"),
            (self.no_layout, "in no known layout"),
            (self.flood, "in floods"),
            (self.refused, "refused"),
        ];
        let dropped: Vec<_> = (dropped.iter().filter(|(amount, _)| *amount > 0))
            .map(|(amount, why)| format!("{} {why}", count(*amount, "")))
            .collect();
        let joint = if dropped.is_empty() { "" } else { "; dropped: " };
        format!("{}{joint}{}", count(self.lines, "line"), dropped.join(", "))
    }

    /// The text of a line that is worth parsing.
    pub(crate) fn decode<'a>(&mut self, line: Option<&'a [u8]>) -> Option<&'a str> {
        self.overlong += u64::from(line.is_none());
        let text = str::from_utf8(line?).inspect_err(|_| self.undecodable += 1).ok()?;
        // Files that were joined have a byte-order mark at each joint, and a crash leaves NULs.
        let text = text.trim_start_matches(['\u{feff}', '\0']).trim_end_matches('\0').trim_ascii();
        Some(text).filter(|text| !text.is_empty())
    }
}
