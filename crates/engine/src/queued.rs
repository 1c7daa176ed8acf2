//! The jobs that wait in the queue, and which of them scull may delay.

use std::collections::{HashMap, HashSet};

use scull_cluster::{ActiveJob, JobId, Level, Timestamp};

use crate::{
    Asked, Facts, JobPolicy, Observations, Rulebook, SubmitRecord, conditions_in, hold::Like,
};

/// A waiting batch job, or one task of an array.
#[derive(Debug, Clone, Default)]
pub struct QueuedJob {
    /// With what it asks for as its resources.
    pub job: ActiveJob,
    /// The time before which it won't start.
    pub begin: Option<Timestamp>,
    /// Whether its owner or an admin holds it.
    pub is_held: bool,
    /// What it depends on, as Slurm lists that. Such a job makes a poor trial.
    pub conditions: String,
}

impl QueuedJob {
    /// Whether it is alike in this way.
    pub fn is(&self, like: &Like) -> bool {
        let ActiveJob { id, name, resources, time_limit_s, .. } = &self.job;
        Like::all(id, name, resources.cpus, *time_limit_s).iter().flatten().any(|own| own == like)
    }

    /// Whether nobody has put it off.
    pub fn is_free(&self, now: Timestamp) -> bool {
        !self.is_held && self.begin.is_none_or(|begin| begin <= now)
    }
}

/// Some users' waiting jobs.
#[derive(Debug, Clone, Default)]
pub struct Queue {
    /// In order of submission.
    pub jobs: Vec<QueuedJob>,
    /// By job or array, the `--scull` of each submission that the plugin reported and that could be
    /// its own. An empty one stands for no flag.
    pub flags: HashMap<String, Vec<String>>,
}

/// What may be done to a waiting job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Nothing: it is exempt, has opted out or may have, or a delay could cost it its run.
    LeftAlone,
    /// Nothing yet, since Slurm's record of it is still to be read.
    Unread,
    /// What this level allows. It is `notify` where a rule lets nothing more be done.
    At(Level),
}

impl Queue {
    /// Whether only Slurm's record can tell a job's level.
    pub fn needs_record(&self, job: &QueuedJob) -> bool {
        self.flags.get(job.job.id.submission()).is_none_or(Vec::is_empty)
    }

    pub(crate) fn standings(
        &self,
        rules: &Rulebook,
        seen: &Observations<'_>,
    ) -> HashMap<&JobId, Standing> {
        let urgent = self.urgent();
        let standing = |queued: &QueuedJob| match urgent.contains(queued.job.id.submission()) {
            true => Standing::LeftAlone,
            false => self.standing(queued, rules, seen),
        };
        self.jobs.iter().map(|queued| (&queued.job.id, standing(queued))).collect()
    }

    /// The mildest, where several submissions could be this job's.
    fn standing(&self, queued: &QueuedJob, rules: &Rulebook, seen: &Observations<'_>) -> Standing {
        let (job, said) = (&queued.job, seen.instructions);
        let record = seen.records.of(&job.id);
        let asked = match record {
            _ if !self.needs_record(queued) => {
                let flags = self.flags[job.id.submission()].iter();
                flags
                    .map(|flag| Asked {
                        flag: Some(&**flag).filter(|flag| !flag.is_empty()),
                        ..Asked::default()
                    })
                    .collect()
            }
            None => return Standing::Unread,
            Some(record) if record.may_hide_level => return Standing::LeftAlone,
            Some(SubmitRecord { flag, options, .. }) => {
                vec![Asked {
                    flag: flag.as_deref(),
                    at_most: options.level.filter(|_| flag.is_none()),
                    record,
                }]
            }
        };
        let level = |asked| {
            let policy = JobPolicy::of(rules, said, &Facts::of(job), Some(&job.id), asked).ok()?;
            let may_stop = policy.may_stop() && !said.may_lack_words_on(job.submit);
            Some(if may_stop { policy.level } else { Level::Notify })
        };
        asked.into_iter().map(level).min().flatten().map_or(Standing::LeftAlone, Standing::At)
    }

    /// The jobs and arrays that a delay could cost a run: those with a deadline or in a reservation,
    /// which ends, and every job that one of those waits for.
    fn urgent(&self) -> HashSet<&str> {
        let submissions = self.jobs.chunk_by(|a, b| a.job.id.submission() == b.job.id.submission());
        let firsts: Vec<_> = submissions.map(|tasks| &tasks[0]).collect();
        let by_id: HashMap<_, _> =
            firsts.iter().map(|&queued| (queued.job.id.submission(), queued)).collect();
        let has_time_set =
            |queued: &&QueuedJob| queued.job.has_deadline || !queued.job.reservation.is_empty();
        let (mut urgent, mut next) =
            (HashSet::new(), Vec::from_iter(firsts.iter().copied().filter(has_time_set)));
        let mut singletons = HashSet::new();
        while let Some(QueuedJob { job, conditions, .. }) = next.pop() {
            if !urgent.insert(job.id.submission()) {
                continue;
            }
            let awaited =
                conditions_in(conditions).map(|(_, id)| id.split('_').next().unwrap_or(id));
            next.extend(awaited.filter_map(|id| by_id.get(id)));
            if conditions.contains("singleton") && singletons.insert((&job.user, &job.name)) {
                next.extend(
                    firsts.iter().filter(|other| {
                        (&other.job.user, &other.job.name) == (&job.user, &job.name)
                    }),
                );
            }
        }
        urgent
    }
}
