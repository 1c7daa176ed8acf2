//! The jobs that wait in the queue, and which of them scull may delay.

use std::collections::{HashMap, HashSet};

use scull_cluster::{ActiveJob, JobId, Level, Timestamp};

use crate::{
    Asked, Dependent, Facts, JobPolicy, Observations, Rulebook, SubmitRecord, conditions_in,
    hold::Like,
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
    /// Every user's waiting jobs that depend on another.
    pub dependents: Vec<Dependent>,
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
        let Some(SubmitRecord { flag, options, may_hide_level, .. }) = record else {
            return Standing::Unread;
        };
        let at_most = options.level.filter(|_| flag.is_none());
        // A report is matched by its name and time, and so may be a neighbour's. The record is exact.
        let flags = match may_hide_level {
            true => self
                .flags
                .get(job.id.submission())
                .into_iter()
                .flatten()
                .map(|flag| Some(&**flag).filter(|flag| !flag.is_empty()))
                .collect(),
            false => vec![flag.as_deref()],
        };
        let asked = flags.into_iter().map(|flag| Asked { flag, at_most, record });
        let level = |asked| {
            let policy = JobPolicy::of(rules, said, &Facts::of(job), Some(&job.id), asked).ok()?;
            let may_stop = policy.may_stop() && !said.may_lack_words_on(job.submit);
            Some(if may_stop { policy.level } else { Level::Notify })
        };
        asked.map(level).min().flatten().map_or(Standing::LeftAlone, Standing::At)
    }

    /// The jobs and arrays that a delay could cost a run: those with a deadline or in a reservation,
    /// which ends, and every job that one of those waits for. Another user's job may be one too.
    fn urgent(&self) -> HashSet<&str> {
        let submissions = self.jobs.chunk_by(|a, b| a.job.id.submission() == b.job.id.submission());
        let firsts: Vec<_> = submissions.map(|tasks| &tasks[0]).collect();
        let by_id: HashMap<_, _> =
            firsts.iter().map(|&queued| (queued.job.id.submission(), queued)).collect();
        let has_time_set =
            |queued: &&QueuedJob| queued.job.has_deadline || !queued.job.reservation.is_empty();
        let (mut urgent, mut next) =
            (HashSet::new(), Vec::from_iter(firsts.iter().copied().filter(has_time_set)));
        for Dependent { conditions, user, .. } in &self.dependents {
            let awaited = submissions_in(conditions).filter_map(|id| by_id.get(id));
            next.extend(awaited.filter(|awaited| awaited.job.user != *user));
        }
        let mut singletons = HashSet::new();
        while let Some(QueuedJob { job, conditions, .. }) = next.pop() {
            if !urgent.insert(job.id.submission()) {
                continue;
            }
            next.extend(submissions_in(conditions).filter_map(|id| by_id.get(id)));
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

/// The jobs and arrays that some conditions name.
fn submissions_in(conditions: &str) -> impl Iterator<Item = &str> {
    conditions_in(conditions).map(|(_, id)| id.split('_').next().unwrap_or(id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Choices, Instructions, Levels, Now, Options, SubmitRecords};

    fn standing(record: SubmitRecord, reported: &[&str], awaited_by: &str) -> Standing {
        let job = ActiveJob { id: "7".into(), user: "ann".into(), ..ActiveJob::default() };
        let queue = Queue {
            jobs: vec![QueuedJob { job, ..QueuedJob::default() }],
            flags: [("7".into(), reported.iter().map(|&flag| flag.into()).collect())].into(),
            dependents: vec![Dependent {
                conditions: "afterok:7(unfulfilled)".into(),
                user: awaited_by.into(),
                ..Dependent::default()
            }],
        };
        let seen = Observations {
            now: Now::default(),
            instructions: &Instructions::default(),
            choices: &Choices::new(),
            records: &SubmitRecords { usual: Some(record.into()), ..SubmitRecords::default() },
        };
        let levels = Levels { default: Level::Balanced, ..Levels::default() };
        queue.standings(&Rulebook { levels, ..Rulebook::default() }, &seen)[&queue.jobs[0].job.id]
    }

    #[test]
    fn a_neighbours_report_never_overrides_what_slurms_record_shows() {
        let plain = SubmitRecord::default;
        let off = SubmitRecord { flag: Some("off".into()), ..plain() };
        let unsure = SubmitRecord { may_hide_level: true, ..plain() };
        let options = Options { level: Some(Level::Off), ..Options::default() };
        assert_eq!(standing(off, &[""], "ann"), Standing::LeftAlone);
        assert_eq!(standing(plain(), &["off"], "ann"), Standing::At(Level::Balanced));
        assert_eq!(standing(unsure.clone(), &["cautious"], "ann"), Standing::At(Level::Cautious));
        assert_eq!(standing(SubmitRecord { options, ..unsure }, &[""], "ann"), Standing::LeftAlone);
    }

    #[test]
    fn a_job_that_another_users_job_waits_for_is_not_delayed() {
        assert_eq!(standing(SubmitRecord::default(), &[], "bob"), Standing::LeftAlone);
    }
}
