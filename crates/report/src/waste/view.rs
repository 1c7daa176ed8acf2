//! Where the hours went in words and tables, for a terminal and for the page alike.

use itertools::Itertools;
use scull_cluster::{State, Unit, count, number, percent, printable};
use scull_hours::waste::Finding;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    advice,
    losses::Loss,
    row::{Group, Row, rest},
    summary::{Advice, By, Waste},
};
use crate::{SIMULATED, amount::Amount, date, page::Rates, table};

/// The JSON and the CSV have them all.
const MOST_GROUPS_SHOWN: usize = 200;

const MOST_MONTHS_SHOWN: usize = 24;

const TERMS: &str = "Certainly wasted are the jobs that failed or lost a node, though a checkpoint may have kept some of their work. \
    So is the time that a job was stuck, kept its nodes after a failed step until it was ended, or ran into its limit with no file written. \
    Perhaps wasted is the rest of the jobs that were cut short, which may be on purpose, and the time of jobs that used almost nothing. \
    Unused cores and GPUs are counted apart, whatever became of the job.";
const ADVICE: &str = "Most worth doing here, with the lines for scull.toml. scull acts on them only with mode = \"enforce\":";

#[derive(Serialize)]
struct Table {
    titles: Vec<String>,
    rows: Vec<Vec<String>>,
    /// For each row that has a bar: the hours with no sign of waste, perhaps, and certainly wasted.
    bars: Vec<Option<[f64; 3]>>,
}

impl Table {
    fn text(&self) -> String {
        table(self.titles.iter().map(String::as_str).collect_vec(), self.rows.clone())
    }
}

fn ending(state: State) -> &'static str {
    match state {
        State::Completed => "Completed",
        State::Failed => "Failed",
        State::Cancelled => "Cancelled",
        State::Timeout => "Timed out",
        State::NodeFail => "Lost to a node",
        State::OutOfMemory => "Out of memory",
        State::Preempted => "Preempted",
        State::Requeued => "Requeued",
        State::Deadline => "Past its deadline",
        State::BootFail => "Node didn't boot",
        State::Resizing => "Resized",
        State::Revoked => "Revoked",
    }
}

fn words(finding: Finding) -> &'static str {
    match finding {
        Finding::Stuck => "stuck",
        Finding::AfterFailedStep => "after a failed last step",
        Finding::Idle => "idle",
        Finding::Repeat => "repeats of a failure",
        Finding::NoGpuUse => "almost no GPU use",
        Finding::NoCpuUse => "almost no CPU use",
        Finding::Unsaved => "unsaved work",
        Finding::Saved => "before its last write to a file",
    }
}

fn share(part: f64, whole: f64) -> String {
    percent(if part > 0.0 { (part / whole).min(1.0) } else { 0.0 })
}

fn bar(row: &Row) -> Option<[f64; 3]> {
    let (perhaps, certainly) = (row.perhaps_wasted.hours, row.certainly_wasted.hours);
    Some([(row.all.hours - perhaps - certainly).max(0.0), perhaps, certainly])
}

/// How kWh and money are reckoned. `unmeasured` of the kWh are at the usual watts.
pub(super) fn notes(
    total: &Row,
    unmeasured: f64,
    (usual_watts, rates): (Option<f64>, &Rates),
) -> Vec<String> {
    let energy = total.all.kwh.zip(usual_watts).filter(|it| it.0 > 0.0).map(|(kwh, watts)| {
        let source =
            if rates.node_watts.is_some() { "as the site states" } else { "the other jobs' mean" };
        let how = match unmeasured / kwh {
            0.0 => "are Slurm's".to_owned(),
            0.9999.. => format!("are an estimate, at {} W a node, {source}", number(watts)),
            share => format!(
                "are Slurm's, but for {} that are an estimate at {} W a node, {source}",
                percent(share),
                number(watts)
            ),
        };
        format!("The kWh {how}. A job on a shared node gets the share of its CPUs.")
    });
    let lacking = [
        (total.all.kwh, "rates.node_watts for kWh"),
        (rates.currency().map(|_| 0.0), "prices under [rates] for money"),
    ];
    let lacking = lacking.iter().filter(|it| it.0.is_none()).map(|it| it.1).join(", and ");
    energy
        .into_iter()
        .chain((!lacking.is_empty()).then(|| format!("The site's config can set {lacking}.")))
        .collect()
}

impl Waste {
    fn share(&self, hours: f64) -> String {
        share(hours, self.total.all.hours)
    }

    fn headline(&self) -> String {
        let Some([first, last]) = self.period else {
            return "No finished job is on record for this choice.".into();
        };
        let Row { jobs, all, certainly_wasted: certainly, perhaps_wasted: perhaps, .. } =
            self.total;
        let cost = certainly
            .money
            .zip(self.currency.as_ref())
            .map_or(String::new(), |(it, name)| format!(", or {} {name}", number(it)));
        let (unit, unused) = (self.unit.label(), self.total.unused);
        let both = [
            (unused.cpu_hours, unused.measured_cpu_hours, Unit::Cpu),
            (unused.gpu_hours, unused.measured_gpu_hours, Unit::Gpu),
        ];
        let unused = both.into_iter().filter_map(|(unused, measured, unit)| {
            Some(format!(
                " Of the {} {} whose use is known, {} were held and not used.",
                number(measured),
                unit.label(),
                share(unused?, measured)
            ))
        });
        let unused: String = unused.collect();
        format!(
            "From {} to {}, {} used {} {}. {} of that was certainly wasted ({} {unit}{cost}), and {} perhaps.{unused}",
            date(first),
            date(last),
            count(jobs, "job"),
            number(all.hours),
            self.unit.label(),
            self.share(certainly.hours),
            number(certainly.hours),
            self.share(perhaps.hours),
        )
    }

    /// Each measure that can be given, with its title.
    fn measures(&self, amount: &Amount, like: &Amount) -> Vec<(String, f64)> {
        let billing =
            (self.unit == Unit::Billing).then(|| (Unit::Billing.label().to_owned(), amount.hours));
        let hours = [(Unit::Cpu, amount.cpu_hours), (Unit::Gpu, amount.gpu_hours)]
            .map(|it| (it.0.label().to_owned(), it.1));
        let hours = hours.into_iter().take(if like.gpu_hours.is_nan() { 1 } else { 2 });
        let money =
            like.money.and(self.currency.clone()).map(|name| (name, amount.money.unwrap_or(0.0)));
        let kwh = like.kwh.map(|_| ("kWh".to_owned(), amount.kwh.unwrap_or(0.0)));
        billing.into_iter().chain(hours).chain(money).chain(kwh).collect()
    }

    fn table(&self, first: &str, last: &[&str]) -> Table {
        let measures = self.measures(&self.total.all, &self.total.all).into_iter().map(|it| it.0);
        let figures = ["Jobs".into()]
            .into_iter()
            .chain(measures)
            .chain(["Share"].iter().chain(last).map(|it| it.to_string()));
        let titles =
            [first.to_owned()].into_iter().chain(figures.map(|it| format!(">{it}"))).collect();
        Table { titles, rows: Vec::new(), bars: Vec::new() }
    }

    fn cells(&self, name: &str, jobs: Option<u64>, amount: &Amount) -> Vec<String> {
        let figures = self.measures(amount, &self.total.all).into_iter().map(|it| number(it.1));
        let first = [name.to_owned(), jobs.map(|it| count(it, "")).unwrap_or_default()];
        first.into_iter().chain(figures).chain([self.share(amount.hours)]).collect()
    }

    fn endings(&self) -> Table {
        let mut table = self.table("How jobs ended", &[]);
        let mut add = |cells, bar| (table.rows.push(cells), table.bars.push(bar));
        for (&state, row) in
            self.states.iter().sorted_by(|a, b| b.1.all.hours.total_cmp(&a.1.all.hours))
        {
            add(self.cells(ending(state), Some(row.jobs), &row.all), bar(row));
            for (&finding, amount) in &row.findings {
                add(self.cells(&format!("  of which {}", words(finding)), None, amount), None);
            }
        }
        add(self.cells("All", Some(self.total.jobs), &self.total.all), None);
        add(self.cells("  certainly wasted", None, &self.total.certainly_wasted), None);
        add(self.cells("  perhaps wasted", None, &self.total.perhaps_wasted), None);
        table
    }

    /// A row for each group, with the shares of its own hours that were wasted and unused.
    fn shares<'a>(&self, title: &str, groups: impl Iterator<Item = (String, &'a Row)>) -> Table {
        let total = self.total.unused;
        let known = [("Unused cores", total.cpu_hours), ("Unused GPUs", total.gpu_hours)];
        let more = known.iter().filter(|(_, hours)| hours.is_some()).map(|(title, _)| *title);
        let mut table = self
            .table(title, &["Certainly wasted", "Perhaps"].into_iter().chain(more).collect_vec());
        for (name, row @ Row { unused, .. }) in groups {
            let wasted =
                [row.certainly_wasted, row.perhaps_wasted].map(|it| share(it.hours, row.all.hours));
            let own = [
                (unused.cpu_hours, unused.measured_cpu_hours),
                (unused.gpu_hours, unused.measured_gpu_hours),
            ];
            let own = own.into_iter().zip(known).filter(|(_, (_, hours))| hours.is_some());
            let unused = own.map(|((hours, measured), _)| {
                hours.map_or("unknown".into(), |hours| share(hours, measured))
            });
            table.rows.push(
                self.cells(&name, Some(row.jobs), &row.all)
                    .into_iter()
                    .chain(wasted)
                    .chain(unused)
                    .collect(),
            );
            table.bars.push(bar(row));
        }
        table
    }

    fn trend(&self) -> Option<Table> {
        let latest = &self.months[self.months.len().saturating_sub(MOST_MONTHS_SHOWN)..];
        let rows = latest.iter().map(|month| (month.name.clone(), &month.row));
        (latest.len() > 1 && self.by != Some(By::Month)).then(|| self.shares("Month", rows))
    }

    fn group_tables(&self) -> Vec<Table> {
        let (Some(by), Some(groups)) = (self.by, &self.groups) else { return Vec::new() };
        let (shown, others) = groups.split_at(groups.len().min(MOST_GROUPS_SHOWN));
        let (others, title) = ((!others.is_empty()).then(|| rest(others)), format!("{by:?}"));
        let nameless = if self.lacks(&title) { "(unknown)" } else { "(none)" };
        let name =
            |it: &Group| if it.name.is_empty() { nameless.to_owned() } else { it.name.clone() };
        let hours =
            self.shares(&title, shown.iter().chain(&others).map(|group| (name(group), &group.row)));
        let mut stops =
            Table { titles: vec![title, "Stops".into()], rows: Vec::new(), bars: Vec::new() };
        for (group, (mode, figures)) in
            groups.iter().flat_map(|it| it.row.stops.iter().map(move |stops| (it, stops)))
        {
            for (figure, range) in figures.iter().rev() {
                let [least, most] =
                    [&range.at_least, &range.at_most].map(|it| self.measures(it, it));
                stops.titles.splice(2.., least.iter().map(|it| format!(">{}", it.0)));
                let cell = |(least, most): (&(_, f64), &(_, f64))| match most.1 {
                    most if most == least.1 => number(most),
                    most if most.is_finite() => format!("{} to {}", number(least.1), number(most)),
                    _ => format!("{} or more", number(least.1)),
                };
                stops.rows.push(
                    [name(group), format!("{mode}: {figure}")]
                        .into_iter()
                        .chain(least.iter().zip(&most).map(cell))
                        .collect(),
                );
            }
        }
        [hours, stops].into_iter().filter(|it| !it.rows.is_empty()).collect()
    }

    fn worst(&self) -> Option<Table> {
        let titles = [
            "Largest losses",
            "User",
            "Ending",
            "Finding",
            &format!(">{}", self.unit.label()),
            ">Certainly wasted",
        ]
        .map(String::from);
        let unused = if self.unit == Unit::Gpu { "unused GPUs" } else { "unused cores" };
        let cells = |loss: &Loss| {
            let finding = if loss.is_unused { unused } else { loss.finding.map_or("", words) };
            let [hours, certainly] = [loss.wasted_hours, loss.certainly_wasted_hours].map(number);
            [&loss.id, &loss.user, ending(loss.state), finding, &hours, &certainly]
                .map(String::from)
                .into()
        };
        let rows = self.worst_jobs.iter().map(cells).collect_vec();
        (!rows.is_empty()).then(|| Table { titles: titles.into(), rows, bars: Vec::new() })
    }

    fn lacking(&self) -> Vec<String> {
        self.missing.iter().map(|it| format!("{}: {}", it.column, it.hides)).collect()
    }

    fn against_holding(&self) -> Option<String> {
        advice::against_holding(self).filter(|_| !self.advice.is_empty())
    }

    fn advice_title(&self, it: &Advice) -> String {
        let hours =
            |hours| format!("{} {} ({})", number(hours), self.unit.label(), self.share(hours));
        match it.hours {
            Some(saved) => format!("{}: it would have saved {}", it.title, hours(saved)),
            None => format!(
                "{}: {} are at stake, and the saving is not known",
                it.title,
                hours(it.hours_at_stake)
            ),
        }
    }

    /// The groups alone, for a terminal.
    pub fn groups_text(&self) -> String {
        self.group_tables().iter().map(Table::text).join("\n")
    }

    /// For a terminal or an email.
    pub fn text(&self) -> String {
        let fill = |text: &str, margin: &str| {
            textwrap::fill(
                &printable(text),
                textwrap::Options::new(100)
                    .initial_indent(margin)
                    .subsequent_indent(margin)
                    .break_words(false),
            ) + "\n"
        };
        let mut parts = vec![format!(
            "{}{}",
            if self.simulated { SIMULATED } else { "" },
            fill(&self.headline(), "")
        )];
        if self.period.is_none() {
            return parts.concat();
        }
        parts.extend(
            [self.endings()]
                .iter()
                .chain(&self.group_tables())
                .chain(&self.trend())
                .chain(&self.worst())
                .map(Table::text),
        );
        parts.push(
            [TERMS]
                .into_iter()
                .chain(self.notes.iter().map(String::as_str))
                .map(|it| fill(it, ""))
                .collect(),
        );
        parts.extend(self.export.as_ref().map(|export| {
            let lacking = self.lacking().iter().map(|it| format!("  {it}\n")).join("");
            format!("These columns are missing or empty for every job. Each would show:\n{lacking}If Slurm records them, this exports them:\n  {export}\n")
        }));
        parts.extend(self.against_holding().map(|it| fill(&it, "")));
        parts.extend((!self.advice.is_empty()).then(|| fill(ADVICE, "")));
        for (place, it) in (1..).zip(&self.advice) {
            let config = it.config.lines().map(|line| format!("     {line}\n")).join("");
            parts.push(format!(
                "{place}. {}\n{}{config}",
                self.advice_title(it),
                fill(&it.why, "   ")
            ));
        }
        parts.join("\n")
    }

    /// For the page's script.
    pub fn for_page(&self) -> Value {
        let advice = self.advice.iter().map(
            |it| json!({ "title": self.advice_title(it), "why": it.why, "config": it.config }),
        );
        let tables = [self.endings()]
            .into_iter()
            .chain(self.group_tables())
            .chain(self.trend())
            .chain(self.worst());
        let notes =
            [TERMS.to_owned()].into_iter().chain(self.notes.clone()).chain(self.against_holding());
        let notes = notes.chain(
            self.advice
                .first()
                .map(|_| "scull acts on the lines below only with mode = \"enforce\".".into()),
        );
        json!({
            "headline": self.headline(),
            "all": bar(&self.total).filter(|_| self.total.all.hours > 0.0),
            "tables": tables.filter(|_| self.period.is_some()).collect_vec(),
            "notes": notes.collect_vec(),
            "lacking": self.lacking(),
            "export": self.export,
            "advice": advice.collect_vec(),
        })
    }
}
