//! The live report for a terminal.

use std::fmt;

use itertools::Itertools;
use scull_cluster::{count, number};
use scull_hours::Tally;

use super::{Bounds, Figures, Report, Section, breakdown::breakdown};
use crate::layout::{Columns, date_and_time};

/// The JSON has them all.
const MOST_USERS_SHOWN: usize = 20;

const ENFORCED: &str = "\
Nobody can know how a stopped job would have ended, so these are only bounds. Saved is at its highest if
every stopped job would have run to its time limit and failed; lost and denied, if all were good.";
const UNBOUNDED: &str = "A figure has no upper bound if a job had no time limit, or was refused before its size was known.";
const MOST_JOBS_NAMED: usize = 10;
const SHADOW: &str = "\
A job that has ended counts by its real ending, and one that still runs by its
bounds. Savings are an upper bound: nobody knows how users would have answered.";
const TERMS: &str =
    "Lost is what a good job had used when it was stopped; denied is its whole run.";

impl Report {
    /// For a terminal.
    pub fn text(&self) -> String {
        let judged = self.judged.map(|judged| {
            let (hours, unit) = (number(judged.running_hours), self.unit.label());
            format!("\n\nOf the {hours} {unit} that the agent saw run, {}.", judged.phrase())
        });
        let checkpoints =
            self.checkpoints.as_ref().map(|it| crate::checkpoints::kept(it, self.unit));
        self.decisions()
            + &self.holds.text(self.unit)
            + &judged.unwrap_or_default()
            + &checkpoints.unwrap_or_default()
    }

    /// The stops that were labelled wrong, if any were.
    pub fn complaints(&self) -> Option<String> {
        let ids = self.called_wrong.iter().rev().take(MOST_JOBS_NAMED).join(", ");
        let stops = count(self.called_wrong.len() as u64, "stop");
        (!ids.is_empty()).then(|| {
            format!("Labelled wrong, and left out of the estimate of savings: {stops}. See `scull explain` for job {ids}.")
        })
    }

    fn decisions(&self) -> String {
        let Some([first, last]) = self.period else {
            return "No warning or stop is on record.".to_owned();
        };
        let (unit, first, last) = (self.unit.label(), date_and_time(first), date_and_time(last));
        let mut parts: Vec<_> =
            self.headline.iter().map(|headline| headline.text(self.unit) + "\n").collect();
        parts.extend(self.hangs.iter().map(|it| it.text(self.unit) + "\n"));
        parts.extend(self.complaints().map(|it| it + "\n"));
        if let Figures { stops: stops @ 1.., right, wrong, .. } = self.shadow.total {
            let tally = Tally {
                failed_jobs: right,
                good_jobs: wrong,
                other_jobs: stops - right - wrong,
                ..Tally::default()
            };
            parts.push(format!(
                "The stops of shadow mode were only recorded. {}\n",
                tally.outcomes()
            ));
        }
        parts.push(format!("{unit}, for the warnings and notices given from {first} to {last}.\n"));
        for (title, section, note) in
            [("Enforced", &self.enforced, ENFORCED), ("In shadow mode", &self.shadow, SHADOW)]
        {
            if !section.by_policy.is_empty() {
                parts.push(format!("{}\n{note}\n", section.table(title)));
            }
        }
        let undelivered = self.enforced.total.undelivered;
        parts.extend((undelivered > 0).then(|| format!("Verdicts that came too late, or whose owner couldn't be told: {undelivered}. Those jobs ran on.\n")));
        parts.extend(self.spared.text());
        let is_unbounded = self.totals().any(|(_, [_, most])| most.is_infinite());
        parts.extend(is_unbounded.then(|| UNBOUNDED.to_owned()));
        parts.push(TERMS.to_owned());
        parts.join("\n")
    }
}

impl Section {
    fn table(&self, title: &str) -> String {
        let mut users: Vec<_> = self.by_user.iter().collect();
        users.sort_by_key(|(_, figures)| std::cmp::Reverse((figures.stops, figures.warnings)));
        let others = users.split_off(users.len().min(MOST_USERS_SHOWN));

        let mut rows = breakdown(self.total, &self.by_policy, &self.by_level);
        rows.extend(users.into_iter().map(|(user, &figures)| (format!("user {user}"), figures)));
        if !others.is_empty() {
            let mut rest = Figures::default();
            others.iter().for_each(|(_, figures)| rest += **figures);
            rows.push((count(others.len() as u64, "other user"), rest));
        }
        // A stopped job's hours are only ever bounded from above.
        let is_bounded = title == "Enforced";
        let titles = if is_bounded {
            [">Saved at most", ">Lost at most", ">Denied at most"]
        } else {
            [">Saved", ">Lost", ">Denied"]
        };
        let cell = |hours: Bounds| {
            if is_bounded {
                hours.at_most.map_or("no bound".into(), number)
            } else {
                hours.to_string()
            }
        };
        Columns::of(&rows)
            .with(title, |(name, _)| name)
            .with(">Warnings", |(_, it)| count(it.warnings, ""))
            .with(">Called off", |(_, it)| count(it.called_off, ""))
            .with(">Stops", |(_, it)| count(it.stops, ""))
            .with(titles[0], |(_, it)| cell(it.saved))
            .with(titles[1], |(_, it)| cell(it.lost))
            .with(titles[2], |(_, it)| cell(it.denied))
            .text()
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.at_most {
            Some(most) if most == self.at_least => f.write_str(&number(most)),
            Some(most) => write!(f, "{} to {}", number(self.at_least), number(most)),
            None => write!(f, "{} or more", number(self.at_least)),
        }
    }
}
