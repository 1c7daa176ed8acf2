//! Delimited tables: `sacct -P`, `sacct -p`, and what a spreadsheet makes of them.

use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;
use scull_cluster::JobId;
use scull_input::{Clock, DateOrder, Header, Splitter, UnknownDateOrder};

use super::{
    OneCluster, Options, Row,
    columns::{self, Column, Layout},
    lines::{LONGEST_LINE, Line},
    readings::readings,
};

/// How far down a header may stand, under titles and notes.
const HEADER_WITHIN_LINES: usize = 50;
/// How many lines a job's name, comment or command may run over.
const MOST_LINES_IN_A_ROW: usize = 200;
/// The secret delimiter of the advised export, which no job's name holds.
static SECRET: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\|[0-9]{6,}\|").expect("a constant pattern"));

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
            let is_rest = |next: &str| match &row {
                _ if text.len() + next.len() > LONGEST_LINE => false,
                Ok(_) => table.may_end_in_text() && table.is_only_text(next, options),
                Err(_) => table.ends_inside_text(&text) && table.row(next, &clock).is_err(),
            };
            let Some(rest) = lines.next_if(|next| next.as_ref().is_ok_and(|it| is_rest(&it.text)))
            else {
                break;
            };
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
            Err(error) => match Table::of_header(&text, options).filter(|_| table.may_trust(&text))
            {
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
    /// Whether its delimiter is a [`SECRET`], so that a line without it is only some job's text.
    is_secret: bool,
}

impl Table {
    fn new(splitter: Splitter, layout: Layout, ends_with_delimiter: bool) -> Table {
        Table {
            is_secret: SECRET.is_match(&splitter.delimiter),
            splitter,
            layout,
            ends_with_delimiter,
        }
    }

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
            None if !options.map.is_empty() => bail!(
                "found no header that has the columns which --map names: {}. It must also give JobID and State, if the file calls them something else",
                options
                    .map
                    .iter()
                    .map(|it| format!("{:?}", it.title))
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
            None => bail!(
                "found no header of sacct's columns. If the file has other names for them, give those \
                 with --map JobID=id,Start=began,…; if it has none, name its columns with \
                 --fields JobID,User,… in their order. {}",
                columns::export_advice()
            ),
        }
    }

    fn of_header(line: &str, options: &Options) -> Option<Result<Table>> {
        let is_known = |name: &str| {
            columns::named(name).is_some() || options.map.iter().any(|it| it.renames(name))
        };
        let known = |header: &Header| {
            header.titles.iter().filter(|it| is_known(it)).count().saturating_sub(1)
        };
        let between_names = line
            .split(|c: char| c.is_alphanumeric() || "_ \"".contains(c))
            .filter(|mark| !mark.is_empty());
        let mut marks: Vec<_> = options
            .delimiter
            .as_deref()
            .into_iter()
            .chain(SECRET.find(line).map(|it| it.as_str()))
            .chain(between_names)
            .take(200)
            .collect();
        marks.dedup();
        let splitters = marks.into_iter().map(|mark| splitter(mark, line.starts_with('"')));
        let Some(Header { splitter, titles: mut names, .. }) =
            Header::at_start_of(line, splitters, known)
        else {
            let words: Vec<_> = line.split_whitespace().collect();
            let is_aligned = words.len() >= 3
                && 2 * words.iter().filter(|word| columns::named(word).is_some()).count()
                    > words.len();
            let why = "sacct cuts values short in its aligned table";
            return is_aligned.then(|| Err(anyhow!("{why}. {}", columns::export_advice())));
        };
        let padding = names.iter().rev().take_while(|name| name.is_empty()).count();
        names.truncate(names.len() - padding);
        let ends_with_delimiter = padding > 0;
        Some(
            Layout::new(&names, &options.map)
                .map(|layout| Table::new(splitter, layout, ends_with_delimiter)),
        )
    }

    fn of_fields(head: &[&str], options: &Options) -> Result<Table> {
        let layout = Layout::new(&options.fields, &options.map).context("--fields")?;
        let width = layout.width();
        let secret = head.first().and_then(|line| {
            SECRET.find(line).filter(|it| line.matches(it.as_str()).count() + 1 >= width)
        });
        let given: Vec<_> =
            options.delimiter.as_deref().or(secret.map(|it| it.as_str())).into_iter().collect();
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
        Ok(Table::new(splitter, layout, closed > open))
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

    /// Whether a whole row's last column may go on in the next line.
    fn may_end_in_text(&self) -> bool {
        !self.ends_with_delimiter
            && !self.splitter.quotes
            && self.layout.is_free_text(self.layout.width() - 1)
    }

    /// Whether a line is no row, not even a broken one, and no header or word of sacct's own.
    fn is_only_text(&self, line: &str, options: &Options) -> bool {
        let delimiter = self.splitter.delimiter.as_str();
        if self.is_secret {
            return !line.contains(delimiter);
        }
        let is_id = |it: &str| it.starts_with(|c: char| c.is_ascii_digit()) && !it.contains(' ');
        let id =
            self.layout.place(Column::JobId).and_then(|place| line.split(delimiter).nth(place));
        let is_row = line.contains(delimiter) && id.is_some_and(is_id)
            || 2 * line.matches(delimiter).count() >= self.layout.width();
        !is_row && !line.starts_with("sacct: ") && Table::of_header(line, options).is_none()
    }

    /// Whether a line could be sacct's own header.
    fn may_trust(&self, line: &str) -> bool {
        !self.is_secret || line.contains(&self.splitter.delimiter)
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
                let step = scull_cluster::Step {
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
