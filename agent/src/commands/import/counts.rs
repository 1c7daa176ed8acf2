//! What became of each row of a history.

use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use scull_cluster::{count, printable};
use scull_slurm::import::Row;
use serde::Serialize;
use smart_default::SmartDefault;

/// A file in the wrong format would otherwise bury the terminal.
const MOST_BAD_ROWS_SHOWN: u64 = 100;
/// How often a log or a pipe, which can't show a bar, is told how far the reading has got.
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

#[derive(SmartDefault, Serialize)]
pub struct Counts {
    pub jobs: u64,
    pub steps: u64,
    skipped: u64,
    pub new_jobs: u64,
    pub new_steps: u64,
    without_user: u64,
    shell_steps: u64,
    pub repeated: u64,
    /// The rows that are of a stored job, but disagree on when, how or where it ended.
    pub corrections: u64,
    /// The steps whose job was not found. An import keeps such steps until their job comes.
    #[serde(skip)]
    pub steps_without_job: u64,
    never_started: u64,
    unfinished: u64,
    pub bad: u64,
    bad_rows: Vec<String>,
    /// How much of all the files has been read, if their size is known.
    #[serde(skip)]
    pub share_read: Option<f64>,
    #[serde(skip)]
    #[default(Instant::now())]
    last_progress: Instant,
}

impl Counts {
    /// Counts a row, and gives it back if it holds data. Its taker counts jobs and steps.
    pub fn sift(&mut self, row: Row, source: &str, bar: &ProgressBar) -> Option<Row> {
        let tell = |text: &str| bar.suspend(|| note!("{text}"));
        match &row {
            Row::Job(job) => {
                self.without_user += u64::from(job.user.is_empty());
                if self.last_progress.elapsed() > PROGRESS_EVERY && bar.is_hidden() {
                    self.last_progress = Instant::now();
                    tell(&format!("{}: {} so far", printable(source), count(self.jobs, "job")));
                }
            }
            Row::Step { .. } => {}
            Row::ShellStep(_) => self.shell_steps += 1,
            Row::NeverStarted(tasks) => self.never_started += tasks,
            Row::Unfinished => self.unfinished += 1,
            Row::Bad { place, why } => {
                self.bad += 1;
                if self.bad <= MOST_BAD_ROWS_SHOWN {
                    let complaint = printable(&format!("{source}: {place}: {why}"));
                    tell(&complaint);
                    self.bad_rows.push(complaint);
                } else if self.bad == MOST_BAD_ROWS_SHOWN + 1 {
                    tell("further bad rows are only counted");
                }
            }
            Row::Note(note) => tell(&format!("{}: {note}", printable(source))),
        }
        self.skipped = self.unfinished + self.bad;
        matches!(row, Row::Job(_) | Row::Step { .. } | Row::ShellStep(Some(_))).then_some(row)
    }

    /// A sentence for each kind of row whose hours are missing or none.
    pub fn left_out(&self) -> impl Iterator<Item = String> {
        left_out([
            (self.unfinished, "row", "no ending is on record yet"),
            (self.never_started, "array task", "cancelled before they started"),
            (self.bad, "bad row", "see above"),
            (self.repeated, "repeated row", "a job or step that is given twice counts once"),
            (self.steps_without_job, "step", "no finished job in the history has that id and time"),
        ])
    }

    pub fn text(&self) -> String {
        let mut lines = vec![format!(
            "Read {} ({} new) and {} ({} new).",
            count(self.jobs, "finished job"),
            count(self.new_jobs, ""),
            count(self.steps, "srun step"),
            count(self.new_steps, ""),
        )];
        lines.extend(self.left_out().chain(left_out([(
            self.shell_steps,
            "batch, extern or interactive step",
            "they only repeat their jobs",
        )])));
        if self.corrections > 0 {
            lines.push(format!(
                "Took {} for stored jobs that have the same id and start, but not quite the same ending. The later ending stands.",
                count(self.corrections, "row")
            ));
        }
        if self.without_user > 0 {
            let jobs = count(self.without_user, "job");
            lines
                .push(format!("No user is named for {jobs}; the models take them for one user's."));
        }
        lines.join("\n")
    }
}

fn left_out<const N: usize>(kinds: [(u64, &str, &str); N]) -> impl Iterator<Item = String> {
    let some = kinds.into_iter().filter(|it| it.0 > 0);
    some.map(|(rows, noun, why)| format!("Left out {}: {why}.", count(rows, noun)))
}
