//! Stores the rows of an import. They wait in a scratch file until all are read, so that slow input
//! holds no lock and bad input changes nothing.

use std::{
    collections::HashSet,
    fs::File,
    hash::{BuildHasher, Hash},
    io::{BufReader, BufWriter, Seek},
};

use anyhow::{Context, Result, bail};
use scull_cluster::{Job, JobId, Polled, Step, Timestamp, hostlist::DistinctNodes, span};
use scull_slurm::import::Row;
use scull_store::{Arrival, Match, Store, Written};
use serde::{Deserialize, Serialize};

use super::{counts::Counts, seen_jobs::SeenJobs};

#[derive(Serialize, Deserialize)]
enum Staged {
    Job(Job),
    Step(JobId, Step),
    Polled(JobId, Polled),
}

/// Where the rows come from. Only the live sacct is sure to give each job an id of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    LiveSacct,
    Files,
}

pub struct Importer<'a> {
    pub store: &'a Store,
    source: Source,
    stored_before: Arrival,
    /// The jobs of files that have been read so far, since overlapping exports repeat them.
    seen_jobs: SeenJobs,
    /// Hashes of the steps likewise, and of the live sacct's jobs.
    seen: HashSet<u64>,
    nodes: DistinctNodes,
    has_stored_nodes: bool,
    scratch: BufWriter<File>,
    staged: u64,
    kept_from: Timestamp,
    /// How many jobs ended before that, and when the first of all did.
    pub overdue: u64,
    pub first_end: Option<Timestamp>,
}

impl<'a> Importer<'a> {
    /// Retention keeps the jobs that ended at or after `kept_from`.
    pub fn new(store: &'a Store, source: Source, kept_from: Timestamp) -> Result<Importer<'a>> {
        Ok(Importer {
            store,
            source,
            seen_jobs: SeenJobs::default(),
            stored_before: store.last_arrival()?,
            seen: HashSet::new(),
            nodes: DistinctNodes::default(),
            has_stored_nodes: false,
            scratch: BufWriter::new(tempfile::tempfile_in(store.state_dir())?),
            staged: 0,
            kept_from,
            overdue: 0,
            first_end: None,
        })
    }

    pub fn take(&mut self, row: Row, counts: &mut Counts) -> Result<()> {
        let staged = match row {
            Row::Job(job) => {
                self.refuse_twin(&job)?;
                self.nodes.admit_input(&job.node_list)?;
                let is_first = match self.source {
                    Source::LiveSacct => self.is_first((&job.id, job.start.unwrap_or(-job.end))),
                    Source::Files => self.seen_jobs.note(&job),
                };
                *(if is_first { &mut counts.jobs } else { &mut counts.repeated }) += 1;
                self.overdue += u64::from(is_first && job.end < self.kept_from);
                self.first_end = Some(self.first_end.map_or(job.end, |it| it.min(job.end)));
                Staged::Job(job)
            }
            Row::Step { job_id, step } => {
                self.nodes.admit_input(&step.node_list)?;
                let is_first = self.is_first((&job_id, step.start, step.number));
                *(if is_first { &mut counts.steps } else { &mut counts.repeated }) += 1;
                Staged::Step(job_id, step)
            }
            Row::ShellStep(Some((job_id, polled))) => Staged::Polled(job_id, polled),
            _ => return Ok(()),
        };
        self.staged += 1;
        rmp_serde::encode::write(&mut self.scratch, &staged)
            .context("can't write to the state folder")
    }

    /// Stores what has been taken since the last commit.
    pub fn commit(&mut self, counts: &mut Counts) -> Result<()> {
        self.add_stored_nodes().context("nothing more was stored; counting the stored jobs too")?;
        let Importer { store, source, seen_jobs, scratch, staged, .. } = self;
        scratch.rewind().context("can't write to the state folder")?;
        let mut rows = rmp_serde::Deserializer::new(BufReader::new(scratch.get_ref()));
        let put = |_| {
            match Staged::deserialize(&mut rows)? {
                Staged::Job(job) => {
                    let when = match source {
                        Source::LiveSacct => Match::Always,
                        Source::Files if seen_jobs.shares_id_and_start(&job) => Match::IfEndAgrees,
                        Source::Files => Match::IfEndIsClose,
                    };
                    let written = store.import_job(&job, when)?;
                    counts.new_jobs += u64::from(written == Written::New);
                    counts.corrections += u64::from(written == Written::Correction);
                }
                Staged::Step(id, step) => {
                    counts.new_steps += u64::from(store.import_step(&id, &step)?)
                }
                Staged::Polled(id, polled) => store.import_polled(&id, &polled)?,
            }
            Ok(())
        };
        (store.in_turns(0..std::mem::take(staged), put))
            .context("not all was stored; the same import again stores the rest")?;
        Ok(scratch.rewind()?)
    }

    /// Or else many imports could make a store that no model can be trained on.
    fn add_stored_nodes(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_stored_nodes, true) {
            return Ok(());
        }
        self.store.node_lists()?.iter().try_for_each(|list| self.nodes.admit(list))
    }

    fn is_first(&mut self, key: impl Hash) -> bool {
        self.seen.insert(self.seen.hasher().hash_one(key))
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
