//! Quarantines of every size and duration side by side, and the one to choose.

use scull_cluster::{count, number, percent};
use scull_nodes::quarantine::{Contest, Replay, Rule, Score, Stakes};
use serde::Serialize;

use super::SIZE_UNKNOWN;
use crate::{date, table};

const TITLES: [&str; 6] =
    ["Size", ">Hours", ">Failures avoided", ">Node-hours withheld", ">Of all", ">Net node-hours"];

/// What `scull nodes quarantine` prints.
#[derive(Serialize)]
pub struct Advice {
    failures: usize,
    nodes: usize,
    #[serde(skip)]
    size_is_unknown: bool,
    #[serde(flatten)]
    stakes: Stakes,
    /// `None` where none pays.
    recommended: Option<Score>,
    grid: Vec<Score>,
    contest: Option<Contest>,
}

impl Advice {
    /// A duration by the record is recommended only if it won on failures that it was not tuned on.
    pub fn of(replay: Replay<'_>, size_is_unknown: bool) -> Advice {
        let (grid, contest) = (replay.grid(), replay.contest());
        let winner =
            contest.as_ref().filter(|it| it.by_record_wins).and_then(|it| it.by_record.as_ref());
        let candidates = grid.iter().cloned().chain(winner.map(|score| replay.score(score.rule)));
        Advice {
            failures: replay.failures.len(),
            nodes: replay.fleet.count,
            size_is_unknown,
            stakes: replay.stakes,
            recommended: replay.best(candidates),
            grid,
            contest,
        }
    }

    /// For a terminal.
    pub fn text(&self) -> String {
        let Some(contest) = &self.contest else {
            return "No node failure is on record.".to_owned();
        };
        let advice = match &self.recommended {
            None => "Recommended: no quarantine. None saves more than it withholds.".to_owned(),
            Some(Score { rule, avoided, node_hours, .. }) => format!(
                "Recommended: quarantine the {} for {} h. It covers {avoided} of {}, for {} node-hours.\n\n{}",
                rule.size.name(),
                hours(*rule),
                count(self.failures as u64, "failure"),
                number(*node_hours),
                config(*rule)
            ),
        };
        let row = |name: &str, score: &Option<Score>| {
            let cells = score.as_ref().map_or(vec!["none paid".to_owned()], |it| cells(it).into());
            [name.to_owned()].into_iter().chain(cells)
        };
        let later = [row("fixed", &contest.fixed), row("by the record", &contest.by_record)];
        format!(
            "{advice}\n\n{}\n\
             Net counts a failure as {} node-hours of lost work (--failure-cost). It is an upper bound: a node that\n\
             is withheld might have failed later instead. No rule that withholds over {} of {} is recommended.\n{}\n\
             Tuned on the failures before {}, and scored on the rest:\n{}\
             A duration that follows each node's record {} the fixed one.",
            table(TITLES, self.grid.iter().map(cells)),
            number(self.stakes.failure_cost),
            percent(self.stakes.most_share),
            count(self.nodes as u64, "node"),
            if self.size_is_unknown { format!("{SIZE_UNKNOWN}\n") } else { String::new() },
            date(contest.later_half_from),
            table([&["Duration"], &TITLES[..]].concat(), later),
            if contest.by_record_wins { "beats" } else { "does not beat" },
        )
    }
}

fn hours(Rule { hours, repeat_hours, .. }: Rule) -> String {
    match hours == repeat_hours {
        true => number(hours),
        false => format!("{} h, or after a repeat {}", number(hours), number(repeat_hours)),
    }
}

fn config(Rule { size, hours, repeat_hours }: Rule) -> String {
    let mut text = "    [nodes.quarantine]\n    enabled = true".to_owned();
    text += &format!("\n    size = \"{}\"\n    duration = \"{hours}h\"", size.name());
    if hours != repeat_hours {
        text += &format!("\n    repeat_duration = \"{repeat_hours}h\"");
    }
    text
}

fn cells(score: &Score) -> [String; 6] {
    [
        score.rule.size.name().to_owned(),
        hours(score.rule),
        format!("{} of {}", score.avoided, score.failures),
        number(score.node_hours),
        percent(score.share_withheld),
        number(score.net_node_hours),
    ]
}
