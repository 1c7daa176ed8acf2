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
use scull_store::{Arrival, Store};
use serde::{Deserialize, Serialize};

use super::counts::Counts;

#[derive(Serialize, Deserialize)]
enum Staged {
    Job(Job),
    Step(JobId, Step),
    Polled(JobId, Polled),
}

pub struct Importer<'a> {
    pub store: &'a Store,
    stored_before: Arrival,
    /// Hashes of the runs and steps read so far, since overlapping exports repeat them.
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
    pub fn new(store: &'a Store, kept_from: Timestamp) -> Result<Importer<'a>> {
        Ok(Importer {
            store,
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
                let is_first = self.first_sight((&job.id, job.start.unwrap_or(-job.end)), counts);
                counts.jobs += is_first;
                self.overdue += is_first * u64::from(job.end < self.kept_from);
                self.first_end = Some(self.first_end.map_or(job.end, |it| it.min(job.end)));
                Staged::Job(job)
            }
            Row::Step { job_id, step } => {
                self.nodes.admit_input(&step.node_list)?;
                counts.steps += self.first_sight((&job_id, step.start, step.number), counts);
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
        let Importer { store, scratch, staged, .. } = self;
        scratch.rewind().context("can't write to the state folder")?;
        let mut rows = rmp_serde::Deserializer::new(BufReader::new(scratch.get_ref()));
        let put = |_| {
            match Staged::deserialize(&mut rows)? {
                Staged::Job(job) => counts.new_jobs += u64::from(store.put_job(&job)?),
                Staged::Step(id, step) => {
                    counts.new_steps += u64::from(store.put_step(&id, &step)?)
                }
                Staged::Polled(id, polled) => store.put_polled(&id, &polled)?,
            }
            Ok(())
        };
        (store.in_turns(0..std::mem::take(staged), put))
            .context("not all was stored; the same import again stores the rest")?;
        store.forget_placeholders()?;
        Ok(scratch.rewind()?)
    }

    /// Or else many imports could make a store that no model can be trained on.
    fn add_stored_nodes(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_stored_nodes, true) {
            return Ok(());
        }
        self.store.node_lists()?.iter().try_for_each(|list| self.nodes.admit(list))
    }

    fn first_sight(&mut self, key: impl Hash, counts: &mut Counts) -> u64 {
        let is_first = self.seen.insert(self.seen.hasher().hash_one(key));
        counts.repeated += u64::from(!is_first);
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
