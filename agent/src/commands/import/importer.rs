//! Stores the rows of an import, and keeps count of what became of each. They wait in a scratch
//! file until all are read, so that slow input holds no lock and bad input changes nothing.

use std::{
    collections::HashSet,
    fs::File,
    hash::{BuildHasher, Hash},
    io::{BufReader, BufWriter, Seek},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use scull_policy::{Job, Step, count, printable, span};
use scull_slurm::import::Row;
use scull_store::{Arrival, Store};
use serde::{Deserialize, Serialize};

/// A file in the wrong format would otherwise bury the terminal.
const MOST_BAD_ROWS_SHOWN: u64 = 100;
/// How often a log or a pipe, which can't show a bar, is told how far the import has got.
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

#[derive(Default, Serialize)]
pub struct Counts {
    jobs: u64,
    steps: u64,
    skipped: u64,
    new_jobs: u64,
    new_steps: u64,
    without_user: u64,
    shell_steps: u64,
    repeated: u64,
    unfinished: u64,
    bad: u64,
    bad_rows: Vec<String>,
}

#[derive(Serialize, Deserialize)]
enum Staged {
    Job(Job),
    Step(scull_policy::JobId, Step),
}

pub struct Importer<'a> {
    pub store: &'a Store,
    stored_before: Arrival,
    /// Hashes of the runs and steps read so far, since overlapping exports repeat them.
    seen: HashSet<u64>,
    scratch: BufWriter<File>,
    staged: u64,
    last_progress: Instant,
    pub counts: Counts,
}

impl<'a> Importer<'a> {
    pub fn new(store: &'a Store) -> Result<Importer<'a>> {
        Ok(Importer {
            store,
            stored_before: store.last_arrival()?,
            seen: HashSet::new(),
            scratch: BufWriter::new(tempfile::tempfile_in(store.state_dir())?),
            staged: 0,
            last_progress: Instant::now(),
            counts: Counts::default(),
        })
    }

    /// Takes all the rows that `read` hands on. It is an error if some are bad and none is good.
    pub fn source(
        &mut self,
        name: &str,
        bar: &ProgressBar,
        read: impl FnOnce(&mut dyn FnMut(Row) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let (mut readable, bad_before) = (false, self.counts.bad);
        let result = read(&mut |row| {
            readable |= matches!(row, Row::Job(_) | Row::Step { .. });
            self.take(row, name, bar)
        });
        bar.finish_and_clear();
        result?;
        let has_bad_rows = self.counts.bad > bad_before;
        ensure!(readable || !has_bad_rows, "none of its finished jobs could be read");
        Ok(())
    }

    pub fn take(&mut self, row: Row, source: &str, bar: &ProgressBar) -> Result<()> {
        let tell = |text: &str| bar.suspend(|| eprintln!("{text}"));
        match row {
            Row::Job(job) => {
                self.refuse_twin(&job)?;
                self.counts.without_user += u64::from(job.user.is_empty());
                self.counts.jobs += self.first_sight((&job.id, job.start.unwrap_or(-job.end)));
                self.stage(Staged::Job(job))?;
            }
            Row::Step { job_id, step } => {
                self.counts.steps += self.first_sight((&job_id, step.start, step.number));
                self.stage(Staged::Step(job_id, step))?;
            }
            Row::ShellStep => self.counts.shell_steps += 1,
            Row::Unfinished => self.counts.unfinished += 1,
            Row::Bad { place, why } => {
                self.counts.bad += 1;
                if self.counts.bad <= MOST_BAD_ROWS_SHOWN {
                    let complaint = printable(&format!("{source}: {place}: {why}"));
                    tell(&complaint);
                    self.counts.bad_rows.push(complaint);
                } else if self.counts.bad == MOST_BAD_ROWS_SHOWN + 1 {
                    tell("further bad rows are only counted");
                }
            }
            Row::Note(note) => tell(&format!("{}: {note}", printable(source))),
        }
        self.counts.skipped = self.counts.unfinished + self.counts.bad;
        if bar.is_hidden() && self.last_progress.elapsed() > PROGRESS_EVERY {
            self.last_progress = Instant::now();
            tell(&format!("{}: {} so far", printable(source), count(self.counts.jobs, "job")));
        }
        Ok(())
    }

    fn stage(&mut self, row: Staged) -> Result<()> {
        self.staged += 1;
        rmp_serde::encode::write(&mut self.scratch, &row).context("can't write to the state folder")
    }

    /// Stores what has been taken since the last commit.
    pub fn commit(&mut self) -> Result<()> {
        let Importer { store, scratch, counts, staged, .. } = self;
        scratch.rewind().context("can't write to the state folder")?;
        let mut rows = rmp_serde::Deserializer::new(BufReader::new(scratch.get_ref()));
        let put = |_| {
            match Staged::deserialize(&mut rows)? {
                Staged::Job(job) => counts.new_jobs += u64::from(store.put_job(&job)?),
                Staged::Step(id, step) => {
                    counts.new_steps += u64::from(store.put_step(&id, &step)?)
                }
            }
            Ok(())
        };
        (store.in_turns(0..std::mem::take(staged), put))
            .context("not all was stored; the same import again stores the rest")?;
        store.forget_placeholders()?;
        Ok(scratch.rewind()?)
    }

    fn first_sight(&mut self, key: impl Hash) -> u64 {
        let is_first = self.seen.insert(self.seen.hasher().hash_one(key));
        self.counts.repeated += u64::from(!is_first);
        is_first.into()
    }

    fn refuse_twin(&self, job: &Job) -> Result<()> {
        if self.stored_before == Arrival::default() {
            return Ok(());
        }
        let Some(shift) = self.store.shift_from_twin(job, self.stored_before)? else {
            return Ok(());
        };
        bail!(
            "job {} is stored already with its times {} {}, so one of the two imports is in the wrong \
             time zone; name the right one with --timezone, or start again in another --state folder",
            job.id,
            span(shift.abs() as f64),
            if shift > 0 { "earlier" } else { "later" }
        )
    }
}

impl Counts {
    pub fn text(&self) -> String {
        let mut lines = vec![format!(
            "Read {} ({} new) and {} ({} new).",
            count(self.jobs, "finished job"),
            count(self.new_jobs, ""),
            count(self.steps, "srun step"),
            count(self.new_steps, ""),
        )];
        let left_out = [
            (self.unfinished, "row", "no ending is on record yet"),
            (self.bad, "bad row", "see above"),
            (self.repeated, "repeated row", "each counts once"),
            (self.shell_steps, "batch, extern or interactive step", "they only repeat their jobs"),
        ];
        for (rows, noun, why) in left_out.into_iter().filter(|(rows, ..)| *rows > 0) {
            lines.push(format!("Left out {}: {why}.", count(rows, noun)));
        }
        if self.without_user > 0 {
            let jobs = count(self.without_user, "job");
            lines
                .push(format!("No user is named for {jobs}; the models take them for one user's."));
        }
        lines.join("\n")
    }
}
