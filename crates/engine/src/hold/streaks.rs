//! Which jobs are alike, and how many of them have failed in a row.

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    num::NonZeroU64,
};

use scull_cluster::{
    Accounting, ExitCode, Job, JobId, Map, State, Timestamp, count, is_named_by_slurm, span,
};
use serde::{Deserialize, Serialize};

/// A streak that has not grown for so long is over.
pub const STREAK_LASTS_S: i64 = 30 * 86_400;

/// A way in which some of one user's jobs are alike.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Like {
    Array(String),
    Name(String),
    Shape { cpus: u32, time_limit_s: Option<i64> },
}

/// A hash of a user and a [`Like`], since a history of millions must fit in memory.
pub type LikeKey = NonZeroU64;

impl Like {
    /// A job's array, name and shape, where it has them. Only a job with no known name has a shape:
    /// jobs whose names are known and differ are not alike, whatever they ask for.
    pub fn all(id: &JobId, name: &str, cpus: u32, time_limit_s: Option<i64>) -> [Option<Like>; 3] {
        let is_name_known = !name.is_empty() && !is_named_by_slurm(name);
        [
            id.array().map(|array| Like::Array(array.to_owned())),
            is_name_known.then(|| Like::Name(name.to_owned())),
            (!is_name_known).then_some(Like::Shape { cpus, time_limit_s }),
        ]
    }

    /// Those of a finished job. Its shape is what it asked for, as a waiting job's is.
    pub fn of(job: &Job) -> [Option<Like>; 3] {
        let cpus = job.requested_cpus.filter(|&it| it > 0).unwrap_or(job.resources.cpus);
        Like::all(&job.id, &job.name, cpus, job.time_limit_s)
    }

    /// Its key, for one user's jobs.
    pub fn key(&self, user: &str) -> LikeKey {
        let mut hasher = DefaultHasher::new();
        (user, self).hash(&mut hasher);
        NonZeroU64::MIN | hasher.finish()
    }
}

/// To follow "jobs".
impl fmt::Display for Like {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Like::Array(id) => write!(f, "of array {id}"),
            Like::Name(name) => write!(f, "named {name:?}"),
            Like::Shape { cpus, time_limit_s } => {
                let limit = time_limit_s
                    .map_or("no limit".into(), |it| format!("a limit of {}", span(it as f64)));
                write!(f, "with {} and {limit}", count((*cpus).into(), "CPU"))
            }
        }
    }
}

/// What streaks need of a job that ran.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Ended {
    /// In the order of [`Like::all`]. None for a job that names no user.
    pub keys: [Option<LikeKey>; 3],
    pub submit: Timestamp,
    pub start: Timestamp,
    pub end: Timestamp,
    pub time_limit_s: Option<i64>,
    pub state: State,
    pub exit_code: Option<ExitCode>,
}

impl Ended {
    /// `None` for a job that never ran.
    pub fn of(job: &Job) -> Option<Ended> {
        let keys =
            Like::of(job).map(|it| it.filter(|_| !job.user.is_empty()).map(|it| it.key(&job.user)));
        let Job { submit, end, time_limit_s, state, exit_code, .. } = *job;
        Some(Ended { keys, submit, start: job.start?, end, time_limit_s, state, exit_code })
    }

    /// Whether it shows that jobs like it can work.
    pub fn is_good(&self, accounting: Accounting) -> bool {
        self.state == State::Completed || self.state == State::Timeout && accounting.timeout_is_good
    }
}

#[derive(Clone, Copy)]
struct Streak {
    failures: u32,
    how: (State, Option<ExitCode>),
    /// When its first failure ended, and its last.
    first_end: Timestamp,
    end: Timestamp,
    /// The last failure's array, where the streak is of something wider.
    array: Option<LikeKey>,
}

/// For each key, the jobs that have failed in the same way since one last worked.
#[derive(Default)]
pub struct Streaks(Map<LikeKey, Streak>);

impl Streaks {
    /// Takes jobs in order of ending. For each of a failed one's keys, gives the length of its
    /// streak if it has lengthened that, and else 0.
    pub fn observe(&mut self, job: &Ended, accounting: Accounting) -> [u32; 3] {
        if job.is_good(accounting) {
            job.keys.iter().flatten().for_each(|key| _ = self.0.remove(key));
        }
        std::array::from_fn(|place| {
            let Some(key) = job.keys[place].filter(|_| job.state.is_failure()) else { return 0 };
            let array = job.keys[0].filter(|_| place > 0);
            let before = self.continued_by(job, key);
            // Forty failures of one array say no more of other jobs of its name than one does.
            let is_more = !before.is_some_and(|streak| array.is_some() && streak.array == array);
            let failures = before.map_or(0, |streak| streak.failures) + u32::from(is_more);
            let first_end = before.map_or(job.end, |streak| streak.first_end);
            let how = (job.state, job.exit_code);
            self.0.insert(key, Streak { failures, how, first_end, end: job.end, array });
            if is_more { failures } else { 0 }
        })
    }

    /// Whether a job that is still to be observed failed as a like job had failed before it started.
    /// Jobs that fail side by side lengthen a streak, but none of them repeats another.
    pub fn is_repeat(&self, job: &Ended) -> bool {
        let mut streaks = job.keys.iter().flatten().filter_map(|&key| self.continued_by(job, key));
        streaks.any(|streak| streak.first_end <= job.start)
    }

    /// A key's streak, if this job failed in the same way and soon enough to belong to it.
    fn continued_by(&self, job: &Ended, key: LikeKey) -> Option<&Streak> {
        self.0.get(&key).filter(|streak| {
            streak.how == (job.state, job.exit_code) && job.end - streak.end <= STREAK_LASTS_S
        })
    }

    /// Forgets those that are over.
    pub fn forget(&mut self, now: Timestamp) {
        self.0.retain(|_, it| now - it.end <= STREAK_LASTS_S);
    }
}
