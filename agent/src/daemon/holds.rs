//! Holds the queued jobs that are like some which have just failed in a row, and releases them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::Result;
use itertools::Itertools;
use log::info;
use scull_cluster::{HOUR_S, Job, Level, Outcome, Timestamp};
use scull_engine::{
    Brake, Facts, Instructions, JobPolicy, Rulebook,
    hold::{Ended, Hold, LEASE_TICKS, Like, QueuedJob, Repeat, STREAK_LASTS_S, Streaks},
};
use scull_notify::{Email, Kind};
use scull_store::{ActId, Arrival, Store};

use super::{agent::lock, effects::Decider, error_log::ErrorLog};
use crate::{config::Config, context::now};

pub struct Holds {
    decider: Arc<Decider>,
    store: Store,
    streaks: Streaks,
    seen: Arrival,
    /// What has been read of the history, until it has been acted on.
    endings: Vec<Job>,
    repeats: Vec<Repeat>,
    error_log: ErrorLog,
}

/// One tick's waiting jobs, and what applies to each that may be judged.
struct Queue {
    jobs: Vec<QueuedJob>,
    policies: HashMap<scull_cluster::JobId, JobPolicy>,
}

impl Queue {
    fn of(&self, user: &str) -> Vec<&QueuedJob> {
        self.jobs.iter().filter(|it| it.job.user == user).collect()
    }

    /// A job's level, or `notify` where a rule lets nothing more be done to it.
    fn level(&self, job: &QueuedJob) -> Option<Level> {
        self.policies
            .get(&job.job.id)
            .map(|it| if it.may_stop() { it.level } else { Level::Notify })
    }
}

impl Holds {
    pub fn new(decider: Arc<Decider>) -> Result<Holds> {
        let (store, accounting) = (decider.agent.open_store()?, decider.agent.config().hours);
        let (seen, mut streaks) = (store.last_arrival()?, Streaks::default());
        let recent = store.history_since(now() - STREAK_LASTS_S)?;
        let recent = recent.iter().filter_map(Ended::of).sorted_by_key(|it| it.end);
        recent.for_each(|it| _ = streaks.observe(&it, accounting));
        let (endings, repeats, error_log) =
            (Vec::new(), Vec::new(), ErrorLog::new("holding jobs that keep failing"));
        Ok(Holds { decider, store, streaks, seen, endings, repeats, error_log })
    }

    pub fn tend(&mut self) {
        let config = self.decider.agent.config();
        let result = self.read_endings(&config).and_then(|()| self.act(&config));
        self.error_log.report(result);
    }

    fn read_endings(&mut self, config: &Config) -> Result<()> {
        let submitted = lock(&self.decider.agent.submissions).take();
        if !submitted.is_empty() {
            self.store
                .atomically(|| submitted.iter().try_for_each(|it| self.store.put_submitted(it)))?;
        }
        // An import may bring the past, which says nothing of what waits now.
        let (recent, mut jobs) =
            (now() - HOUR_S.max(LEASE_TICKS * config.tick.as_secs() as i64), Vec::new());
        self.seen = self
            .store
            .each_after(self.seen, |job| jobs.extend((job.end >= recent).then(|| job.clone())))?;
        self.repeats.retain(|it| it.job.end >= recent);
        self.endings.retain(|it| it.end >= recent);
        for job in jobs {
            if let Some(ended) = Ended::of(&job) {
                for (like, failures) in
                    Like::of(&job).into_iter().zip(self.streaks.observe(&ended, config.hours))
                {
                    let Some(like) = like else { continue };
                    let is_over = |it: &Repeat| (&it.job.user, &it.like) == (&job.user, &like);
                    self.repeats.retain(|it| {
                        !(is_over(it) && (failures > 0 || ended.is_good(config.hours)))
                    });
                    if failures >= config.hold.fewest_failures() {
                        self.repeats.push(Repeat { job: job.clone(), ended, like, failures });
                    }
                }
            }
            self.endings.push(job);
        }
        self.streaks.forget(now());
        Ok(())
    }

    fn act(&mut self, config: &Config) -> Result<()> {
        let (time, tick_s) = (now(), config.tick.as_secs() as i64);
        let known = self.store.holds_standing_since(time - HOUR_S.max(2 * LEASE_TICKS * tick_s))?;
        let counted = known.iter().filter(|it| {
            it.1.outcome.counts(config.enforces())
                && !it.1.came_too_late()
                && time - it.1.at < HOUR_S
        });
        let mut counted = counted.map(|it| it.1.user.as_str().into()).collect_vec();
        if self.decider.with_engine(|it| it.note_holds(counted.clone())).is_none() {
            return Ok(());
        }
        let standing = known.iter().filter(|it| it.1.needs_steps(time)).collect_vec();
        let users = standing
            .iter()
            .map(|it| it.1.user.as_str())
            .chain(self.repeats.iter().map(|it| &*it.job.user));
        let instructions = self.store.instructions(None, time)?;
        let queue = self.queue(&users.unique().collect_vec(), config, &instructions)?;

        for (id, read) in &standing {
            let mut hold = self.brought_up_to_date(read, config, &instructions);
            let taken = self.taken(&read.user, &read.like, config)?;
            let is_free = |id: &str| read.submissions.contains(id) || !taken.contains(id);
            let may_take = |it: &QueuedJob| {
                queue.level(it) == Some(read.level) && is_free(it.job.id.submission())
            };
            let changes = hold.step(&queue.of(&read.user), may_take, (time, tick_s));
            self.carry_out(*id, read, hold, &changes)?;
        }
        for (repeat, level) in
            self.repeats.iter().cartesian_product(Level::ALL[1..].iter().copied())
        {
            let own = queue.of(&repeat.job.user);
            let taken = self.taken(&repeat.job.user, &repeat.like, config)?;
            let may_take = |it: &QueuedJob| {
                queue.level(it) == Some(level) && !taken.contains(it.job.id.submission())
            };
            if repeat.failures < config.hold.failures_at(level)
                || !own.iter().any(|it| may_take(it))
            {
                continue;
            }
            let Some(mut hold) = self.new_hold(repeat, level, config, &instructions)? else {
                continue;
            };
            let changes = hold.step(&own, may_take, (time, tick_s));
            if hold.jobs > 0 {
                info!("for {}: {}", hold.user, hold.message(true).replace('\n', " "));
                counted.extend(
                    hold.outcome.counts(config.enforces()).then(|| hold.user.as_str().into()),
                );
                self.decider.with_engine(|it| it.note_holds(counted.clone()));
                self.carry_out(self.store.record(&hold)?, &hold.clone(), hold, &changes)?;
            }
        }
        (self.endings, self.repeats) = Default::default();
        Ok(())
    }

    /// The jobs and arrays that a hold of another likeness has had. Their owner has been told, and may have released them.
    fn taken(&self, user: &str, like: &Like, config: &Config) -> Result<HashSet<String>> {
        let mut others = self.store.holds_of(user)?;
        others.retain(|it| {
            it.like != *like
                && !it.has_worked
                && (it.outcome == Outcome::Shadow) != config.enforces()
        });
        Ok(others.into_iter().flat_map(|it| it.submissions).collect())
    }

    fn queue(&self, users: &[&str], config: &Config, instructions: &Instructions) -> Result<Queue> {
        let jobs = if users.is_empty() {
            Vec::new()
        } else {
            self.decider.agent.slurm.queued_jobs_of(users)?
        };
        let (rules, mut policies) = (config.rulebook(), HashMap::new());
        for submission in jobs.chunk_by(|a, b| a.job.id.submission() == b.job.id.submission()) {
            let flags = if config.plugin.is_some() {
                self.store.flags_of(&submission[0])?
            } else {
                vec![String::new()]
            };
            policies.extend(submission.iter().filter_map(|it| {
                Some((it.job.id.clone(), policy_of(it, &flags, &rules, instructions)?))
            }));
        }
        Ok(Queue { jobs, policies })
    }

    fn brought_up_to_date(
        &self,
        read: &Hold,
        config: &Config,
        instructions: &Instructions,
    ) -> Hold {
        let mut hold = read.clone();
        for job in self.endings.iter().filter(|it| it.user == read.user && read.ended.is_none()) {
            hold.note_ending(job, Ended::of(job).is_some_and(|it| it.is_good(config.hours)));
        }
        let is_its =
            |it: &&Repeat| it.job.user == read.user && it.like == read.like && read.ended.is_none();
        let is_enough = |it: &&Repeat| it.failures >= config.hold.failures_at(read.level);
        self.repeats
            .iter()
            .filter(is_its)
            .filter(is_enough)
            .for_each(|it| hold.note_repeat(it, &config.hold));
        if hold.outcome == Outcome::InForce && instructions.is_paused {
            hold.end(now(), "the admin paused scull".into());
        } else if hold.outcome == Outcome::InForce && !(config.enforces() && config.hold.enabled) {
            hold.end(now(), "the site turned holds off".into());
        }
        hold
    }

    /// `None` if one stands already. A job that has been let go is not taken again, unless a like
    /// one has worked since.
    fn new_hold(
        &self,
        repeat: &Repeat,
        level: Level,
        config: &Config,
        instructions: &Instructions,
    ) -> Result<Option<Hold>> {
        let mut earlier = self.store.holds_of(&repeat.job.user)?;
        earlier.retain(|it| {
            (&it.like, it.level) == (&repeat.like, level)
                && (it.outcome == Outcome::Shadow) != config.enforces()
        });
        if earlier.iter().any(|it| it.ended.is_none()) {
            return Ok(None);
        }
        let taken_by = earlier.iter().filter(|it| !it.has_worked).map(|it| it.taken_by).max();
        let hold =
            Hold::new(now(), repeat, (&config.hold, level), taken_by.unwrap_or(Timestamp::MIN));
        let brake = self.decider.with_engine(|it| {
            it.brake_on_hold(instructions, &hold.user, &repeat.job.name, hold.at)
        });
        let note = match brake.flatten() {
            // Owners can do nothing about a sick cluster.
            Some(Brake::ManySick) => return Ok(None),
            _ if level == Level::Notify => Some("at their level it only tells you".to_owned()),
            _ if !config.hold.enabled => Some("this site has not turned holds on".to_owned()),
            brake => brake.map(|it| it.to_string()),
        };
        let outcome = match (config.enforces(), &note) {
            (true, None) => Outcome::InForce,
            (true, Some(_)) => Outcome::HeldBack,
            (false, None) => Outcome::Shadow,
            (false, Some(_)) => return Ok(None),
        };
        Ok(Some(Hold { outcome, note, ..hold }))
    }

    /// Nothing is done if its owner has released it meanwhile.
    fn carry_out(
        &self,
        id: ActId,
        read: &Hold,
        hold: Hold,
        changes: &[scull_cluster::Change],
    ) -> Result<()> {
        if hold != *read && !self.store.amend_hold(id, read, &hold)? {
            return Ok(());
        }
        changes.iter().for_each(|it| _ = self.decider.agent.try_to(it));
        if let Some((_, why)) = hold.ended.as_ref().filter(|_| read.ended.is_none()) {
            info!("the hold on jobs {} of {} has ended: {why}", hold.ids(), hold.user);
        }
        if hold.has_news() && self.tell(&hold) {
            self.store.amend_hold(id, &hold, &Hold { is_told: true, ..hold.clone() })?;
        }
        Ok(())
    }

    /// A waiting job has no output, so with no mail it goes into that of one of the owner's that runs.
    fn tell(&self, hold: &Hold) -> bool {
        let (agent, message) =
            (&self.decider.agent, hold.message(self.decider.agent.config().access.agent.is_some()));
        let email = Email {
            kind: Kind::Hold,
            job: hold.ids(),
            user: hold.user.clone(),
            reason: hold.reason(),
            message: message.clone(),
            action: if hold.outcome == Outcome::InForce { "are held" } else { "may fail too" }
                .into(),
            ..Email::default()
        };
        let running =
            agent.recent_jobs().values().find(|it| it.user == hold.user && it.running).cloned();
        agent.notifier().send(&email)
            || running.is_some_and(|it| agent.try_to(&it.tell(message.replace('\n', " "))))
    }
}

/// The mildest, where several submissions could be this job's. `None` if it is left alone, as it is
/// when none could.
fn policy_of(
    queued: &QueuedJob,
    flags: &[String],
    rules: &Rulebook,
    instructions: &Instructions,
) -> Option<JobPolicy> {
    let job = &queued.job;
    let by_flag = |flag: &String| {
        JobPolicy::of(
            rules,
            instructions,
            &Facts::of(job),
            Some(&job.id),
            Some(flag.as_str()).filter(|it| !it.is_empty()),
        )
        .ok()
    };
    flags.iter().map(by_flag).collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|it| it.level)
}
