//! Reads Slurm's record of how a job was submitted. That costs a few calls to Slurm, so it is done
//! only for a job that is at stake, and kept for as long as the job is there.

use std::collections::HashMap;

use anyhow::Result;
use log::debug;
use scull_cluster::{ActiveJob, Timestamp};
use scull_engine::{Needed, Queue, QueuedJob, SubmitRecord, SubmitRecords};
use scull_store::Store;

use super::agent::Agent;

/// When a file system hangs, every job looks sick at once, and slurmctld has trouble enough.
const MOST_READS_A_TICK: usize = 100;

#[derive(Default)]
pub struct RecordReader {
    pub records: SubmitRecords,
    /// When each of those jobs began, or was submitted if it waits.
    since: HashMap<String, Timestamp>,
}

fn key_of(job: &ActiveJob) -> (&str, Timestamp) {
    if job.running { (job.id.whole(), job.start) } else { (job.id.submission(), job.submit) }
}

impl RecordReader {
    /// Forgets all but these jobs.
    pub fn keep_only<'a>(&mut self, jobs: impl Iterator<Item = &'a ActiveJob>) {
        if !self.since.is_empty() {
            let present: HashMap<_, _> = jobs.map(key_of).collect();
            self.since.retain(|id, since| present.get(&**id) == Some(since));
            self.records.by_id.retain(|id, _| self.since.contains_key(id));
        }
    }

    /// Reads as many as one tick may, and first those that have no record yet.
    pub fn read<'a>(
        &mut self,
        agent: &Agent,
        wanted: impl Iterator<Item = (&'a ActiveJob, Needed)>,
    ) {
        self.read_with(wanted, |job, needed| {
            let texts = agent.slurm.submit_texts(&agent.submit_site()?, job, needed)?;
            Ok(SubmitRecord::of(job, &texts))
        });
    }

    fn read_with<'a>(
        &mut self,
        wanted: impl Iterator<Item = (&'a ActiveJob, Needed)>,
        mut read: impl FnMut(&ActiveJob, Needed) -> Result<SubmitRecord>,
    ) {
        let mut wanted: Vec<_> = wanted.collect();
        wanted.sort_by_key(|&(job, needed)| {
            (self.records.of(&job.id).is_some(), job.raw_id, std::cmp::Reverse(needed))
        });
        wanted.dedup_by_key(|(job, _)| key_of(job).0);
        let mut reads_left = MOST_READS_A_TICK;
        for (job, needed) in wanted {
            let Some(left) = reads_left.checked_sub(1) else { break };
            let record = read(job, needed).inspect_err(|error| debug!("job {}: {error:#}", job.id));
            let lacks_accounts = |record: &SubmitRecord| {
                job.running && needed == Needed::Accounts && record.steps.is_none()
            };
            // Each further question would wait out its own timeout.
            reads_left = if record.as_ref().is_ok_and(|record| !lacks_accounts(record)) {
                left
            } else {
                left / 4
            };
            if let (Ok(record), (id, since)) = (record, key_of(job)) {
                self.records.by_id.insert(id.to_owned(), record.into());
                self.since.insert(id.to_owned(), since);
            }
        }
    }

    /// These users' waiting jobs, with what shows the level of each that `is_at_stake`.
    pub fn queue_of(
        &mut self,
        (agent, store): (&Agent, &Store),
        users: &[&str],
        is_at_stake: impl Fn(&QueuedJob) -> bool,
    ) -> Result<Queue> {
        let jobs = if users.is_empty() { Vec::new() } else { agent.slurm.queued_jobs_of(users)? };
        let mut queue = Queue { jobs, ..Queue::default() };
        let submissions =
            queue.jobs.chunk_by(|a, b| a.job.id.submission() == b.job.id.submission());
        let firsts: Vec<_> = submissions
            .filter(|tasks| tasks.iter().any(&is_at_stake))
            .map(|tasks| &tasks[0])
            .collect();
        for queued in &firsts {
            queue.flags.insert(queued.job.id.submission().to_owned(), store.flags_of(queued)?);
        }
        self.keep_only(firsts.iter().map(|queued| &queued.job));
        if !firsts.is_empty() {
            queue.dependents = agent.slurm.dependents()?;
        }
        let is_unread = |queued: &&QueuedJob| self.records.of(&queued.job.id).is_none();
        let unread: Vec<_> = firsts
            .into_iter()
            .filter(is_unread)
            .map(|queued| (&queued.job, Needed::Accounts))
            .collect();
        self.read(agent, unread.into_iter());
        Ok(queue)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::bail;
    use scull_cluster::RawJobId;

    use super::*;

    fn running(count: u32) -> Vec<ActiveJob> {
        let job = |id: u32| ActiveJob {
            id: id.to_string().into(),
            raw_id: RawJobId(id),
            running: true,
            ..ActiveJob::default()
        };
        (0..count).map(job).collect()
    }

    #[test]
    fn many_sick_jobs_are_read_a_hundred_a_tick_and_a_later_run_afresh() {
        let (mut jobs, mut reader) = (running(250), RecordReader::default());
        let known = [(); 3].map(|()| {
            reader.read_with(jobs.iter().map(|job| (job, Needed::Script)), |_, _| {
                Ok(SubmitRecord::default())
            });
            reader.records.by_id.len()
        });
        assert_eq!(known, [100, 200, 250]);
        jobs[0].start += 60;
        reader.keep_only(jobs.iter());
        assert!(
            reader.records.of(&jobs[0].id).is_none() && reader.records.of(&jobs[1].id).is_some()
        );
    }

    #[test]
    fn a_slurm_that_fails_is_asked_only_a_few_times_a_tick() {
        let (jobs, mut asked) = (running(250), 0);
        RecordReader::default().read_with(jobs.iter().map(|job| (job, Needed::Script)), |_, _| {
            asked += 1;
            bail!("no answer")
        });
        assert_eq!(asked, 4);
    }
}
