//! One hold, from tick to tick. It puts off its jobs' begin time a little at a time, so that it runs
//! out by itself, and knows them by that time.

use std::collections::{BTreeMap, BTreeSet};

use scull_cluster::{
    Change, ExitCode, Job, JobId, Level, Outcome, Record, State, Timestamp, count, printable, span,
};
use serde::{Deserialize, Serialize};

use super::{Cover, Ended, HoldRule, Like};
use crate::{QueuedJob, Standing};

/// A hold outlasts the agent by so many ticks at most.
pub const LEASE_TICKS: i64 = 30;
const LONGEST_TRIAL_S: i64 = 2 * 86_400;
const JOBS_A_COMMAND: usize = 500;
const MOST_NAMED: usize = 20;

/// What the plugin has reported of one sbatch.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Submitted {
    pub uid: u32,
    pub at: Timestamp,
    pub name: String,
    /// Its `--scull`, or empty.
    pub level: String,
}

impl Submitted {
    /// As much of a text as is kept.
    pub fn clipped(text: &str) -> String {
        text.chars().take(64).collect()
    }
}

/// The record of a hold, or of an owner's being told in its place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Hold {
    pub at: Timestamp,
    pub user: String,
    pub account: String,
    pub partition: String,
    pub like: Like,
    pub level: Level,
    /// How many have failed in a row, and the last of them.
    pub failures: u32,
    pub last_failed: JobId,
    pub state: State,
    pub exit_code: Option<ExitCode>,
    #[serde(flatten)]
    pub cover: Cover,
    /// The like jobs that were submitted by then have had their turn, and are not taken again.
    pub taken_by: Timestamp,
    /// The jobs and arrays that it has covered, when the first was submitted, and their tasks.
    pub submissions: BTreeSet<String>,
    pub first_submit: Timestamp,
    pub jobs: u64,
    /// `InForce`, `Shadow`, or `HeldBack` where the owner is only told.
    pub outcome: Outcome,
    /// Why they are only told.
    pub note: Option<String>,
    /// Whether Slurm has shown any job as held by it. They may all have started first.
    pub has_held: bool,
    pub is_told: bool,
    /// The begin time that it has given its jobs, and the one before.
    pub until: [Timestamp; 2],
    /// The job that has been let through, until it ends.
    pub trial: Option<Trial>,
    /// When it ended, and why.
    pub ended: Option<(Timestamp, String)>,
    /// Whether that was because a like job worked, after which the same jobs may be held again.
    pub has_worked: bool,
}

/// A job that has been let through. It may never start, or be cancelled unseen, so it has its time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Trial {
    pub id: JobId,
    pub starts_by: Timestamp,
    pub ends_by: Timestamp,
}

impl Record for Hold {
    const KIND: &str = "hold";
}

/// A failure that has lengthened a streak.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Repeat {
    pub job: Job,
    pub ended: Ended,
    pub like: Like,
    pub failures: u32,
}

impl Hold {
    /// One that covers nothing yet, and nothing that was submitted by `taken_by`.
    pub fn new(
        now: Timestamp,
        repeat: &Repeat,
        (rule, level): (&HoldRule, Level),
        taken_by: Timestamp,
    ) -> Hold {
        let Repeat { job, ended, like, failures } = repeat;
        Hold {
            at: now,
            user: job.user.to_string(),
            account: job.account.to_string(),
            partition: job.partition.to_string(),
            like: like.clone(),
            level,
            failures: *failures,
            last_failed: job.id.clone(),
            state: job.state,
            exit_code: job.exit_code,
            cover: Cover::after(None, ended, *failures, (rule, level)),
            taken_by,
            submissions: BTreeSet::new(),
            first_submit: Timestamp::MAX,
            jobs: 0,
            outcome: Outcome::InForce,
            note: None,
            has_held: false,
            is_told: false,
            until: [0; 2],
            trial: None,
            ended: None,
            has_worked: false,
        }
    }

    /// Takes in that a job of its owner's has ended, and whether that was good.
    pub fn note_ending(&mut self, job: &Job, is_good: bool) {
        // Its failure may lengthen no streak, as a second one of an array's doesn't that of its name.
        let was_trial = self.trial.take_if(|trial| trial.id == job.id).is_some();
        if was_trial && job.state.is_failure() {
            self.cover.next_trial = job.end + self.cover.wait_s;
        }
        if is_good
            && job.end >= self.cover.queued_by
            && (was_trial || Like::of(job).contains(&Some(self.like.clone())))
        {
            self.has_worked = self.ended.is_none();
            self.end(job.end, format!("job {} worked", job.id));
        }
    }

    /// Takes in that one more like job has failed.
    pub fn note_repeat(&mut self, repeat: &Repeat, rule: &HoldRule) {
        self.cover =
            Cover::after(Some(self.cover), &repeat.ended, repeat.failures, (rule, self.level));
        (self.failures, self.last_failed) = (repeat.failures, repeat.job.id.clone());
    }

    /// The first reason stands. Its jobs are released at the next step.
    pub fn end(&mut self, now: Timestamp, why: String) {
        self.ended.get_or_insert((now, why));
    }

    /// Whether its jobs all started before it could hold them, so that it was no act.
    pub fn came_too_late(&self) -> bool {
        self.outcome == Outcome::InForce && self.ended.is_some() && !self.has_held
    }

    /// Whether its owner is still to be told, of something that is so.
    pub fn has_news(&self) -> bool {
        !self.is_told
            && self.ended.is_none()
            && (self.has_held || self.outcome == Outcome::HeldBack)
    }

    /// Whether a step may have something to do.
    pub fn needs_steps(&self, now: Timestamp) -> bool {
        self.ended.is_none() || self.until[0] > now
    }

    /// Goes on a tick, given its owner's waiting jobs and what may be done to each. It must be on
    /// record before these changes are made.
    pub fn step(
        &mut self,
        queue: &[&QueuedJob],
        standing: impl Fn(&QueuedJob) -> Standing,
        (now, tick_s): (Timestamp, i64),
    ) -> Vec<Change> {
        let is_ours = |it: &QueuedJob| {
            !it.is_held
                && it.begin.is_some_and(|begin| begin > now && self.until.contains(&begin))
                && self.submissions.contains(it.job.id.submission())
        };
        // Jobs whose records are read later keep `taken_by` behind those that were taken before them.
        let has_had_turn = |it: &QueuedJob| self.submissions.contains(it.job.id.submission());
        let is_new = |it: &QueuedJob| {
            (self.taken_by + 1..=self.cover.queued_by).contains(&it.job.submit)
                && it.is_free(now)
                && it.is(&self.like)
                && !has_had_turn(it)
        };
        let may_take =
            |it: &&QueuedJob| self.ended.is_none() && standing(it) == Standing::At(self.level);
        let is_unread = |it: &&QueuedJob| self.ended.is_none() && standing(it) == Standing::Unread;
        let stays = |it: &&QueuedJob| may_take(it) || is_unread(it);
        let (mut held, mut released): (Vec<_>, Vec<_>) =
            queue.iter().copied().filter(|it| is_ours(it)).partition(stays);
        let new: Vec<_> = queue.iter().copied().filter(|it| is_new(it)).filter(may_take).collect();
        let unread = queue.iter().copied().filter(|it| is_new(it)).filter(is_unread);
        self.taken_by =
            unread.map(|it| it.job.submit - 1).fold(self.cover.queued_by, Timestamp::min);
        self.jobs += new.len() as u64;
        self.submissions.extend(new.iter().map(|it| it.job.id.submission().to_owned()));
        self.first_submit =
            new.iter().map(|it| it.job.submit).fold(self.first_submit, Timestamp::min);
        if self.outcome != Outcome::InForce {
            if !queue.iter().any(|it| self.submissions.contains(it.job.id.submission())) {
                self.end(now, "none of its jobs waits any more".into());
            }
            return Vec::new();
        }

        self.has_held |= !held.is_empty();
        let waits = |trial: &Trial| queue.iter().any(|it| it.job.id == trial.id);
        self.trial.take_if(|it| now >= if waits(it) { it.starts_by } else { it.ends_by });
        if self.trial.is_none() && now >= self.cover.next_trial && !held.is_empty() {
            let trial =
                held.remove(held.iter().position(|it| it.conditions.is_empty()).unwrap_or(0));
            let starts_by = now + self.cover.wait_s.max(2 * tick_s);
            let ends_by =
                starts_by + trial.job.time_limit_s.unwrap_or(LONGEST_TRIAL_S).min(LONGEST_TRIAL_S);
            self.trial = Some(Trial { id: trial.job.id.clone(), starts_by, ends_by });
            released.push(trial);
        }
        let is_due = self.until[0] - now < LEASE_TICKS * tick_s / 2
            || held.iter().any(|it| it.begin != Some(self.until[0]));
        if held.is_empty() && new.is_empty() {
            self.end(now, "none of its jobs is held any more".into());
            // Until Slurm shows them as released, they are still known by their time.
            self.until = if released.is_empty() { [0; 2] } else { self.until };
        } else if is_due {
            self.until = [now + LEASE_TICKS * tick_s, self.until[0]];
        }
        held.retain(|_| is_due);
        held.extend(new);
        let delay = |jobs: &[&QueuedJob], until| {
            folded(jobs).into_iter().map(move |job| Change::Delay { job: job.into(), until })
        };
        delay(&released, None).chain(delay(&held, Some(self.until[0]))).collect()
    }

    /// What happened, with no final full stop.
    pub fn reason(&self) -> String {
        let how = match (self.state, self.exit_code) {
            (State::OutOfMemory, _) => "ran out of memory".to_owned(),
            (_, Some(ExitCode { signal: signal @ 1.., .. })) => {
                format!("were killed by signal {signal}")
            }
            (_, Some(ExitCode { status: status @ 1.., .. })) => {
                format!("failed with exit code {status}")
            }
            _ => "failed".to_owned(),
        };
        printable(&format!(
            "{} of your jobs {} {how} in a row, the last being job {}",
            self.failures, self.like, self.last_failed
        ))
    }

    /// Its first few jobs and arrays.
    pub fn ids(&self) -> String {
        let mut ids: Vec<_> = self.submissions.iter().map(String::as_str).collect();
        ids.sort_by_key(|it| it.len());
        ids[..ids.len().min(MOST_NAMED)].join(",")
    }

    /// The same in a sentence, where a bare id would read as a count.
    pub fn named(&self) -> String {
        let more = if self.submissions.len() > MOST_NAMED { " and more" } else { "" };
        format!("{} {}{more}", if self.submissions.len() == 1 { "id" } else { "ids" }, self.ids())
    }

    /// For its owner: what happened, what scull did, and what to do next.
    pub fn message(&self, has_commands: bool) -> String {
        let (jobs, ids, named) = (count(self.jobs, "similar job"), self.ids(), self.named());
        let release = match has_commands {
            true => "scull release".to_owned(),
            false => format!("scontrol update JobId={ids} StartTime=now"),
        };
        let act = match (self.outcome, &self.ended) {
            (Outcome::InForce, None) => format!(
                "scull holds the {jobs} that you had queued ({named}); squeue shows them as BeginTime. It lets one \
                 through now and then, the next about {} after the last failure, and releases the rest if that works. \
                 Jobs that you submit from now on run as usual.\nTo release them now: {release}",
                span(self.cover.wait_s as f64)
            ),
            (Outcome::InForce, Some((_, why))) => {
                format!("scull held {jobs} ({named}), until {why}.")
            }
            (Outcome::Shadow, _) => {
                format!("But for shadow mode, scull would have held {jobs} ({named}).")
            }
            _ => format!(
                "You had {jobs} queued ({named}), which may fail too. scull holds none of them: {}.",
                self.note.as_deref().unwrap_or_default()
            ),
        };
        format!("{}.\n{act}", self.reason())
    }
}

/// As scontrol takes them. An array's tasks go together, since Slurm would else split it into jobs.
fn folded(jobs: &[&QueuedJob]) -> Vec<String> {
    let (mut plain, mut arrays) = (Vec::new(), BTreeMap::<_, BTreeSet<u32>>::new());
    for id in jobs.iter().map(|it| &it.job.id) {
        match id.split_once('_').and_then(|(array, task)| Some((array, task.parse().ok()?))) {
            Some((array, task)) => _ = arrays.entry(array).or_default().insert(task),
            None => plain.push(&**id),
        }
    }
    let of_array = |(array, tasks): (&str, BTreeSet<u32>)| {
        let tasks = Vec::from_iter(tasks);
        let ranges = tasks
            .chunk_by(|a, b| a + 1 == *b)
            .map(|run| format!("{}-{}", run[0], run[run.len() - 1]));
        format!("{array}_[{}]", ranges.collect::<Vec<_>>().join(","))
    };
    plain
        .chunks(JOBS_A_COMMAND)
        .map(|it| it.join(","))
        .chain(arrays.into_iter().map(of_array))
        .collect()
}
