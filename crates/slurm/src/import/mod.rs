//! Job history from files: sacct's tables and JSON, spreadsheets, Slurm's job completion log, and
//! Standard Workload Format.

mod columns;
mod completion_log;
mod json;
mod lines;
mod readings;
mod record;
mod renaming;
mod swf;
mod table;

use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use scull_cluster::{Job, JobId, Polled, Step};
use scull_input::DateOrder;

pub use columns::export_command;
pub(crate) use columns::{Layout, WIDTH, fields};
pub use renaming::Renaming;

/// How much of a file decides its format, delimiter and date order.
const HEAD_BYTES: u64 = 4 << 20;

/// One thing found in a history.
#[derive(Debug, Clone, PartialEq)]
pub enum Row {
    /// A finished job. Its steps come as rows of their own.
    Job(Job),
    /// A finished srun step.
    Step {
        /// As [`Job::id`].
        job_id: JobId,
        /// The step.
        step: Step,
    },
    /// A batch, extern or interactive step, which repeats its job but for what was polled of it.
    ShellStep(Option<(JobId, Polled)>),
    /// So many tasks of an array, which were cancelled together before they started.
    NeverStarted(u64),
    /// A job or step that is pending, running or not fully on record yet.
    Unfinished,
    /// A row that can't be read.
    Bad {
        /// Its line, or its job.
        place: String,
        /// What is wrong with it.
        why: String,
    },
    /// Something that the admin should know about the file as a whole.
    Note(String),
}

impl Row {
    fn bad(place: String, error: &anyhow::Error) -> Row {
        Row::Bad { place, why: format!("{error:#}") }
    }
}

/// What a file can't say for itself.
#[derive(Debug, Clone)]
pub struct Options {
    /// The columns of a file with no header.
    pub fields: Vec<String>,
    /// The columns that have other names than sacct's.
    pub map: Vec<Renaming>,
    /// The delimiter, where it can't be worked out.
    pub delimiter: Option<String>,
    /// The zone of times that name none.
    pub zone: TimeZone,
    /// How to read `01/02/2026`, where no other date in the file settles it.
    pub date_order: Option<DateOrder>,
}

/// Job ids mean something only within a cluster.
#[derive(Default)]
struct OneCluster(String);

impl OneCluster {
    fn note(&mut self, name: &str) -> Result<()> {
        if self.0.is_empty() {
            name.clone_into(&mut self.0);
        }
        ensure!(
            name.is_empty() || self.0.eq_ignore_ascii_case(name),
            "it holds jobs of the clusters {:?} and {name:?}; export each with sacct -M, and give each its own --state",
            self.0
        );
        Ok(())
    }
}

/// Reads a history in any of the formats, gzipped or not, and hands each row to `sink`.
pub fn read(
    input: impl Read,
    options: &Options,
    sink: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    let mut text = scull_input::decoded(input)?;
    let mut head = Vec::new();
    text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    let sample = String::from_utf8_lossy(&head);
    let ending = lines::ending(&sample);
    let sample = sample.replace(char::from(ending), "\n");
    ensure!(!sample.trim().is_empty(), "it is empty");
    ensure!(
        !sample.starts_with("PK\x03\x04"),
        "it is a zip archive or a workbook; unpack it, or save the sheet as CSV"
    );
    ensure!(
        !head.iter().take(512).any(|&byte| byte == 0),
        "it is not text; if it is an archive or is compressed other than by gzip, unpack it"
    );
    let mut whole = BufReader::with_capacity(1 << 16, Cursor::new(head).chain(text));

    let first = sample.lines().find(|line| !line.trim().is_empty() && !line.starts_with("sacct: "));
    if first.is_some_and(|line| line.trim_start().starts_with('{')) {
        // sacct's warnings may stand before it.
        for _ in sample.lines().take_while(|line| !line.trim_start().starts_with('{')) {
            whole.skip_until(ending)?;
        }
        json::read(whole, sink)
    } else if completion_log::recognises(&sample) {
        completion_log::read(lines::numbered(whole, ending), options, sink)
    } else if swf::recognises(&sample) {
        swf::read(lines::numbered(whole, ending), sink)
    } else {
        table::read(lines::numbered(whole, ending), &sample, options, sink)
    }
}
