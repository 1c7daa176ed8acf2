//! The nodes in order of health.

use scull_cluster::{Timestamp, count, span};
use scull_nodes::{Grade, Health};
use serde::Serialize;

use super::{MOST_ROWS, clipped};
use crate::{Columns, date_and_time};

/// What `scull nodes rank` prints.
#[derive(Serialize)]
pub struct Ranking {
    /// The moment that it is of.
    pub at: Timestamp,
    /// How many more nodes there are, which no file names.
    pub unnamed: usize,
    /// The best first.
    pub nodes: Vec<Health>,
}

impl Ranking {
    /// Of a long one, the best few and the worst, unless `all` are asked for.
    pub fn text(&self, all: bool) -> String {
        let tally = [Grade::Sound, Grade::Unknown, Grade::Weak, Grade::Outlier].map(|standing| {
            let nodes = self.nodes.iter().filter(|health| health.standing == standing).count();
            format!("{} {}", count(nodes as u64, ""), standing.name())
        });
        let mtbf = |rate: f64| if rate > 0.0 { span(86_400.0 / rate) } else { "-".to_owned() };
        let most_characters = if all { usize::MAX } else { 200 };
        let is_shown =
            |&(_, rank): &(_, usize)| all || rank <= 5 || rank + MOST_ROWS > self.nodes.len();
        let rows: Vec<_> = self.nodes.iter().zip(1..).filter(is_shown).collect();
        let table = Columns::of(&rows)
            .with(">Rank", |(_, rank)| rank)
            .with("Node", |(it, _)| &it.node)
            .with("Grade", |(it, _)| it.standing.name())
            .with(">Expected MTBF", |(it, _)| mtbf(it.failures_per_day))
            .with("Why", |(it, _)| clipped(&it.reasons.join("; "), most_characters))
            .text();
        let more = if rows.len() < self.nodes.len() {
            "\nThese are the best and the worst; --all lists the rest."
        } else {
            ""
        };
        let unnamed = match self.unnamed {
            0 => String::new(),
            more => format!(" {} more never failed, and are not named.", count(more as u64, "")),
        };
        format!(
            "{} as of {}, the best first: {}.{unnamed}\n\n{table}{more}",
            count(self.nodes.len() as u64, "node"),
            date_and_time(self.at),
            tally.join(", "),
        )
    }
}
