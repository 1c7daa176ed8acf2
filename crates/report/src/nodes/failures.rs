//! How often, when and where nodes fail.

use std::cmp::Reverse;

use itertools::Itertools;
use scull_cluster::{Timestamp, count, number, percent, printable, span};
use scull_nodes::{
    Fleet, Sifted,
    law::Laws,
    locality::{self, Company},
    quarantine::Score,
    suspects::Suspect,
};
use serde::Serialize;

use super::{MOST_ROWS, SIZE_UNKNOWN};
use crate::{Columns, date, table};

const SIGNIFICANT: f64 = 0.01;

/// What `scull nodes failures` prints.
#[derive(Serialize)]
pub struct Statistics<'a> {
    failures: usize,
    first: Option<Timestamp>,
    last: Option<Timestamp>,
    nodes: usize,
    nodes_failed: usize,
    #[serde(skip)]
    size_is_unknown: bool,
    left_out: &'a Sifted,
    #[serde(flatten)]
    laws: Laws,
    locality: Vec<Company>,
    most_failures: Vec<(&'a str, usize)>,
    /// `None` where no jobs are known.
    suspects: Option<Vec<Suspect>>,
    quarantine: Score,
}

impl<'a> Statistics<'a> {
    /// Of a record, with one quarantine replayed on it.
    pub fn of(
        sifted: &'a Sifted,
        fleet: &Fleet,
        size_is_unknown: bool,
        quarantine: Score,
        suspects: Option<Vec<Suspect>>,
    ) -> Statistics<'a> {
        let failures = &sifted.failures;
        let by_node = failures.iter().counts_by(|failure| failure.node.as_str());
        Statistics {
            failures: failures.len(),
            first: failures.first().map(|failure| failure.at),
            last: failures.last().map(|failure| failure.at),
            nodes: fleet.count,
            nodes_failed: by_node.len(),
            size_is_unknown,
            left_out: sifted,
            laws: Laws::of(failures),
            locality: [locality::in_time(failures), locality::in_space(failures, fleet)].concat(),
            most_failures: by_node
                .into_iter()
                .k_smallest_by_key(5, |it| (Reverse(it.1), it.0))
                .collect(),
            suspects,
            quarantine,
        }
    }

    /// For a terminal.
    pub fn text(&self) -> String {
        let parts = [
            self.overview(),
            self.fits(),
            self.company(),
            self.worst(),
            self.replay(),
            self.suspected(),
        ];
        parts.into_iter().filter(|part| !part.is_empty()).join("\n")
    }

    fn overview(&self) -> String {
        let mut text = match self.first.zip(self.last) {
            None => "No node failure is on record.\n".to_owned(),
            Some((first, last)) => format!(
                "{} on {} of {}, from {} to {}.\n",
                count(self.failures as u64, "failure"),
                count(self.nodes_failed as u64, ""),
                count(self.nodes as u64, "node"),
                date(first),
                date(last)
            ),
        };
        if self.size_is_unknown && self.failures > 0 {
            text += &format!("{SIZE_UNKNOWN}\n");
        }
        let Sifted { maintenance, in_outages, unattributed_jobs, .. } = *self.left_out;
        if maintenance + in_outages + unattributed_jobs > 0 {
            text += &format!(
                "Left out: {maintenance} for maintenance, {in_outages} in mass outages, and {} whose failed node isn't known.\n",
                count(unattributed_jobs as u64, "NODE_FAIL job")
            );
        }
        text.extend(self.laws.mtbf_hours.map(|hours| {
            let own = span(3600.0 * hours * self.nodes as f64);
            format!("MTBF: {hours:.2} h between distinct failure times, or {own} for one node.\n")
        }));
        text
    }

    fn fits(&self) -> String {
        let Laws { weibull, exponential, p_exponential, .. } = self.laws;
        let (Some(weibull), Some(exponential), Some(p)) = (weibull, exponential, p_exponential)
        else {
            let why = "These are too few, or too evenly spaced, to estimate a failure rate from.\n";
            return if self.failures > 0 { why.to_owned() } else { String::new() };
        };
        let table = Columns::of([("Weibull", weibull), ("exponential", exponential)])
            .with("Distribution", |(name, _)| *name)
            .with(">Shape", |(_, fit)| format!("{:.3}", fit.law.shape))
            .with(">Scale", |(_, fit)| format!("{:.2} h", fit.law.scale_hours))
            .with(">Log likelihood", |(_, fit)| format!("{:.1}", fit.log_likelihood))
            .with(">KS distance", |(_, fit)| format!("{:.3}", fit.distance))
            .text();
        let verdict = match weibull.law.shape {
            _ if p > SIGNIFICANT => "The exponential fits as well: failures come at a steady rate",
            ..1.0 => "Weibull fits better: failures come in bursts",
            _ => "Weibull fits better: failures come more evenly than by chance",
        };
        format!("{table}{verdict} (p = {p:.1e}).\n")
    }

    fn company(&self) -> String {
        let when_and_where = |it: &&Company| match it.same {
            Some(size) => format!("within {} h, on the same {}", it.within_hours, size.name()),
            None => format!("within {} h, anywhere", it.within_hours),
        };
        let columns = Columns::of(&self.locality)
            .with("Failures that follow another", when_and_where)
            .with(">Share", |it| percent(it.share))
            .with(">By chance", |it| percent(it.by_chance));
        if self.locality.is_empty() { String::new() } else { columns.text() }
    }

    fn worst(&self) -> String {
        let repeats = self.most_failures.iter().filter(|(_, all)| *all > 1);
        let rows: Vec<_> =
            repeats.map(|(node, all)| [(*node).to_owned(), all.to_string()]).collect();
        if rows.is_empty() { String::new() } else { table(["Node", ">Failures"], rows) }
    }

    fn replay(&self) -> String {
        let Score { rule, failures, avoided, node_hours, share_withheld, .. } = self.quarantine;
        if failures == 0 {
            return String::new();
        }
        format!(
            "A quarantine of {} h on each failed node would have covered {avoided} of the {failures}, for {} node-hours ({} of all).\n\
             `scull nodes quarantine` compares other sizes and durations.\n",
            number(rule.hours),
            number(node_hours),
            percent(share_withheld)
        )
    }

    fn suspected(&self) -> String {
        let row = |it: &Suspect| {
            let counts =
                [it.users as f64, it.jobs as f64, it.failed as f64, it.expected].map(number);
            [printable(&it.node)].into_iter().chain(counts).chain([format!("{:.0e}", it.chance)])
        };
        match self.suspects.as_deref() {
            None => "To find the nodes that break jobs, run `scull import` and then this with no file.\n".to_owned(),
            Some([]) => "On no node do several users' jobs fail too often for chance.\n".to_owned(),
            Some(suspects) => {
                let titles = ["Node that breaks jobs", ">Users", ">Their jobs", ">Failed", ">Expected", ">Chance"];
                table(titles, suspects.iter().take(MOST_ROWS).map(row))
            }
        }
    }
}
