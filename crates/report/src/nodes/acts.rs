//! Acts on nodes, and on jobs because of their nodes.

use scull_cluster::{Outcome, Timestamp, hostlist, printable};
use scull_nodes::{Act, state_in_words};
use serde::Serialize;

use super::clipped;
use crate::date_and_time;

const MOST_CHARACTERS: usize = 600;

/// An act in words, short enough to be sent to its job's owner.
#[derive(Serialize)]
pub struct Explained {
    at: Timestamp,
    act: String,
    former_nodes: Option<String>,
    stage: Outcome,
    reason: String,
    note: Option<String>,
    until: Option<Timestamp>,
    ended: Option<(Timestamp, String)>,
}

impl Explained {
    /// Of a recorded act.
    pub fn of(act: &Act) -> Explained {
        Explained {
            at: act.at,
            act: clipped(&act.words(), MOST_CHARACTERS),
            former_nodes: (!act.former_nodes.is_empty())
                .then(|| clipped(&hostlist::fold(&act.former_nodes), MOST_CHARACTERS)),
            stage: act.stage,
            reason: clipped(&act.reason, MOST_CHARACTERS),
            note: act.note.as_deref().map(|note| clipped(note, MOST_CHARACTERS)),
            until: act.until,
            ended: act.ended.clone(),
        }
    }

    /// A paragraph.
    pub fn text(&self) -> String {
        let mut lines = vec![
            format!("{}: scull decided to {}.", date_and_time(self.at), self.act),
            format!("  Because: {}", self.reason),
            format!("  State:   {}", state_in_words(self.stage, self.note.as_deref())),
        ];
        lines.extend(self.former_nodes.iter().map(|nodes| format!("  Earlier: also {nodes}")));
        lines.extend(match &self.ended {
            Some((at, why)) => Some(format!("  Ended:   {}, as {why}", date_and_time(*at))),
            None => self.until.map(|until| format!("  Until:   {}", date_and_time(until))),
        });
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}

/// Those of [`cells`].
pub const TITLES: [&str; 5] = ["Decided", "To", "State", "Ended", "Because"];

/// An act as a row.
pub fn cells(act: &Act) -> Vec<String> {
    vec![
        date_and_time(act.at),
        clipped(&act.words(), 80),
        clipped(&act.state(), 80),
        act.ended.as_ref().map_or(String::new(), |(at, _)| date_and_time(*at)),
        clipped(&act.reason, 120),
    ]
}
