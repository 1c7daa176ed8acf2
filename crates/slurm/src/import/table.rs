//! Delimited tables: `sacct -P`, `sacct -p`, and what a spreadsheet makes of them.

use anyhow::{Context, Result, anyhow, bail, ensure};
use scull_input::{Clock, DateOrder, Header, Splitter, UnknownDateOrder};
use scull_policy::JobId;

use super::{
    OneCluster, Options, Row,
    columns::{self, Column, Layout},
    lines::Line,
    readings::readings,
};

/// How far down a header may stand, under titles and notes.
const HEADER_WITHIN_LINES: usize = 50;
/// How many lines a job name or comment may run over.
const MOST_LINES_IN_A_ROW: usize = 20;

pub(super) fn read(
    lines: impl Iterator<Item = Result<Line>>,
    sample: &str,
    options: &Options,
    sink: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    let (mut table, header_line) = Table::find(sample, options)?;
    let clock =
        Clock::new(options.zone.clone(), options.date_order.or_else(|| table.date_order(sample)));
    table.layout.ids_are_decimals = table.ids_are_decimals(sample.lines().skip(header_line));
    table.layout.note().map_or(Ok(()), |note| sink(Row::Note(note)))?;

    let mut lines = lines.skip(header_line).peekable();
    let (mut last_job, mut cluster) = (JobId::default(), OneCluster::default());
    while let Some(line) = lines.next() {
        let Line { number, mut text } = line?;
        let place = || format!("line {number}");
        if !text.contains(char::is_alphanumeric) {
            continue;
        }
        let mut row = table.row(&text, &clock);
        for _ in 1..MOST_LINES_IN_A_ROW {
            let is_rest = |next: &Result<Line>| {
                next.as_ref().is_ok_and(|next| table.row(&next.text, &clock).is_err())
            };
            let goes_on = row.is_err() && table.ends_inside_text(&text);
            let Some(rest) = lines.next_if(|next| goes_on && is_rest(next)) else { break };
            text.extend(["\n", &rest?.text]);
            row = table.row(&text, &clock);
        }
        match row {
            Ok(row) => {
                if let Some(name) = table.cluster_of(&row, &text) {
                    cluster.note(&name).with_context(place)?;
                }
                sink(table.restore_first_step(row, &mut last_job))?;
            }
            Err(error) if error.is::<UnknownDateOrder>() => {
                return Err(error.context(place()));
            }
            // Exports were concatenated, perhaps with other columns.
            Err(error) => match Table::of_header(&text, options) {
                Some(next) => table = next.with_context(place)?,
                None => sink(Row::bad(place(), &error))?,
            },
        }
    }
    Ok(())
}

struct Table {
    splitter: Splitter,
    layout: Layout,
    /// True of `sacct -p`.
    ends_with_delimiter: bool,
}

impl Table {
    /// The table that a file's first lines hold, and the number of its header's line (0 if none).
    fn find(sample: &str, options: &Options) -> Result<(Table, usize)> {
        let head: Vec<_> = sample.lines().take(HEADER_WITHIN_LINES).collect();
        let headless = (!options.fields.is_empty()).then(|| Table::of_fields(&head, options));
        for (index, line) in head.iter().enumerate() {
            if let Some(table) = Table::of_header(line, options) {
                // A headless export may have one with a header after it.
                if index > 0 && matches!(&headless, Some(Ok(table)) if table.fits(head[0])) {
                    break;
                }
                return Ok((table?, index + 1));
            }
        }
        match headless {
            Some(table) => Ok((table?, 0)),
            None => bail!(
                "found no header of sacct's columns. If the file has none, name its columns with \
                 --fields JobID,User,… in the order of sacct's --format. {}",
                columns::export_advice()
            ),
        }
    }

    fn of_header(line: &str, options: &Options) -> Option<Result<Table>> {
        let known = |header: &Header| {
            header.titles.iter().filter(|name| columns::is_known(name)).count().saturating_sub(1)
        };
        let between_names = line
            .split(|c: char| c.is_alphanumeric() || "_ \"".contains(c))
            .filter(|mark| !mark.is_empty());
        let mut marks: Vec<_> =
            options.delimiter.as_deref().into_iter().chain(between_names).take(200).collect();
        marks.dedup();
        let splitters = marks.into_iter().map(|mark| splitter(mark, line.starts_with('"')));
        let Some(Header { splitter, titles: mut names, .. }) =
            Header::at_start_of(line, splitters, known)
        else {
            let words: Vec<_> = line.split_whitespace().collect();
            let is_aligned = words.len() >= 3
                && 2 * words.iter().filter(|word| columns::is_known(word)).count() > words.len();
            let why = "sacct cuts values short in its aligned table";
            return is_aligned.then(|| Err(anyhow!("{why}. {}", columns::export_advice())));
        };
        let padding = names.iter().rev().take_while(|name| name.is_empty()).count();
        names.truncate(names.len() - padding);
        let ends_with_delimiter = padding > 0;
        Some(Layout::new(&names).map(|layout| Table { splitter, layout, ends_with_delimiter }))
    }

    fn of_fields(head: &[&str], options: &Options) -> Result<Table> {
        let layout = Layout::new(&options.fields).context("--fields")?;
        let width = layout.width();
        let given: Vec<_> = options.delimiter.as_deref().into_iter().collect();
        let usual = [",", ";", "^", "~", "\x1f", "\t", "|"];
        let lines_of = |splitter: &Splitter, width| {
            head.iter().filter(|line| splitter.split(line).len() == width).count()
        };
        let closed_lines = |splitter: &Splitter| {
            let is_closed = |line: &&&str| {
                line.ends_with(&splitter.delimiter) && splitter.split(line).len() == width + 1
            };
            head.iter().filter(is_closed).count()
        };
        let splitter = (if given.is_empty() { &usual[..] } else { &given })
            .iter()
            .map(|mark| splitter(mark, false))
            .max_by_key(|splitter| lines_of(splitter, width) + closed_lines(splitter))
            .context("no delimiter")?;
        let (open, closed) = (lines_of(&splitter, width), closed_lines(&splitter));
        let found = head.iter().map(|line| splitter.split(line).len()).max().unwrap_or(0);
        ensure!(
            open + closed > 0 || (splitter.delimiter == "," && !given.is_empty()),
            "--fields names {width} columns, but the first lines have {found} when cut at {:?}; \
             check the list, or name the delimiter with --delimiter",
            splitter.delimiter
        );
        Ok(Table { splitter, layout, ends_with_delimiter: closed > open })
    }

    fn fits(&self, line: &str) -> bool {
        !readings(&self.splitter, line, &self.layout, self.ends_with_delimiter).is_empty()
    }

    /// The cluster that a job's line names.
    fn cluster_of(&self, row: &Row, line: &str) -> Option<String> {
        let place = self.layout.cluster_place().filter(|_| matches!(row, Row::Job(_)))?;
        let fields = self.splitter.split(line);
        // A name that holds the delimiter shifts the columns after it.
        let is_aligned =
            fields.len() <= self.layout.width() + usize::from(self.ends_with_delimiter);
        Some(fields.get(place).filter(|_| is_aligned)?.trim().to_owned())
    }

    fn date_order(&self, sample: &str) -> Option<DateOrder> {
        let places = [Column::Submit, Column::Start, Column::End].map(|it| self.layout.place(it));
        sample.lines().filter(|line| line.contains(['/', '-'])).find_map(|line| {
            let fields = self.splitter.split(line);
            places.iter().find_map(|&place| DateOrder::proved_by(fields.get(place?)?.trim()))
        })
    }

    /// A data frame saves job 7 as `7.0`. Real steps of that name come with their jobs' rows.
    fn ids_are_decimals<'a>(&self, lines: impl Iterator<Item = &'a str>) -> bool {
        let value = |line, column| {
            Some(self.splitter.split(line).get(self.layout.place(column)?)?.trim().to_owned())
                .filter(|text| !text.is_empty())
        };
        let rows: Vec<_> = lines
            .take(HEADER_WITHIN_LINES)
            .filter_map(|line| Some((value(line, Column::JobId)?, value(line, Column::User))))
            .collect();
        rows.iter().all(|(id, _)| id.ends_with(".0")) && rows.iter().any(|(_, user)| user.is_some())
    }

    fn row(&self, line: &str, clock: &Clock) -> Result<Row> {
        let readings = readings(&self.splitter, line, &self.layout, self.ends_with_delimiter);
        let (mut rows, mut errors) = (Vec::new(), Vec::new());
        for fields in &readings {
            match self.layout.read(fields, clock) {
                Ok(row) => rows.push(row),
                Err(error) => errors.push(error),
            }
        }
        rows.dedup();
        ensure!(
            rows.len() <= 1,
            "more than one column could hold its extra {:?}; export with another --delimiter, or --json",
            self.splitter.delimiter
        );
        match (rows.pop(), errors.into_iter().next()) {
            (Some(row), _) => Ok(row),
            (None, Some(error)) => Err(error),
            (None, None) => bail!(
                "it has {} fields where {} are expected; a job name with a line break in it does that too",
                self.splitter.split(line).len(),
                self.layout.width()
            ),
        }
    }

    /// Whether the line breaks off in a name or comment, which may hold newlines.
    fn ends_inside_text(&self, line: &str) -> bool {
        let fields = self.splitter.split(line).len();
        fields < self.layout.width() + usize::from(self.ends_with_delimiter)
            && (0..fields).any(|place| self.layout.is_free_text(place))
    }

    /// A spreadsheet reads step `7.0` as the number 7. It is told from a second run of job 7 by
    /// having no user, like every step.
    fn restore_first_step(&self, row: Row, last_job: &mut JobId) -> Row {
        match row {
            Row::Job(job) if !job.user.is_empty() => {
                job.id.clone_into(last_job);
                Row::Job(job)
            }
            Row::Job(job) if job.id == *last_job => {
                let step = scull_policy::Step {
                    number: 0,
                    name: job.name,
                    start: job.start.unwrap_or(job.end),
                    end: job.end,
                    nodes: job.resources.nodes,
                    tasks: None,
                    cpu_khz: job.cpu_khz,
                    node_list: job.node_list,
                    state: job.state,
                    usage: job.usage.if_any(),
                };
                Row::Step { job_id: job.id, step }
            }
            other => other,
        }
    }
}

fn splitter(delimiter: &str, header_is_quoted: bool) -> Splitter {
    let quotes = header_is_quoted || [",", ";", "\t"].contains(&delimiter);
    Splitter { delimiter: delimiter.to_owned(), quotes }
}
