//! What the engine remembers of its decisions: as much as bears on later ones.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use scull_cluster::{ActiveJob, HOUR_S, Map, Outcome, Run, TargetId, Text, Timestamp, Verdict};

use scull_usage::{Standing, Trouble};

use super::effect::{EntryId, Remark};
use crate::{
    Brake, Brakes, Cap, Decision, Moment, REPEAT_WINDOW_S, SUBMIT_DELAY_S, Scope, Topic, Work,
};

/// A step that has outlived so many notices is one that the detectors don't understand.
const MOST_NOTICES: usize = 3;
/// A job may be judged at launch a while before a tick lists it.
const UNLISTED_S: i64 = 600;

#[derive(Clone)]
struct Past {
    at: Timestamp,
    moment: Moment,
    run: Option<Run>,
    step: Option<u32>,
    name: Text,
    work: Option<Text>,
    verdict: Verdict,
    held: Option<Brake>,
    scope: Scope,
    outcome: Outcome,
    topic: Topic,
    /// Whether it put a stuck job back in the queue.
    restarts: bool,
    /// Whether it put its job back in the queue, for any reason.
    requeues: bool,
    signalled: bool,
}

impl Past {
    /// Whether it was made, or still may be.
    fn is_stop(&self) -> bool {
        self.verdict == Verdict::Stop && (self.outcome.is_live() || self.outcome == Outcome::Grace)
    }

    /// No job has an id at submit, so it is known by its name and time.
    fn is_submission_of(&self, job: &ActiveJob) -> bool {
        self.run.is_none()
            && self.name == job.name
            && (job.submit - SUBMIT_DELAY_S..=job.submit + 1).contains(&self.at)
    }
}

type Entries = BTreeMap<EntryId, Past>;

#[derive(Default)]
pub(super) struct Ledger {
    /// Every decision about each run that may still be running.
    by_run: Map<Run, Entries>,
    /// Each user's stops and spared jobs, for as long as the brakes count them.
    by_user: Map<Text, Entries>,
    /// Each user's holds and requeues of the last hour, by their time and what they were of.
    others: Map<Text, BTreeSet<(Timestamp, String)>>,
    /// When the owner of each job or array was told of a mistake in its options.
    remarks: Map<String, Timestamp>,
    /// What the owner of each run has been warned of ahead.
    forewarned: Map<Run, Vec<Trouble>>,
    /// When the owner of each job or array was last warned of each.
    arrays_forewarned: Map<(String, Trouble), Timestamp>,
}

impl Ledger {
    pub fn put(&mut self, id: EntryId, it: &Decision) {
        let Decision { at, moment, step, verdict, held, scope, outcome, signalled, .. } = *it;
        let (run, name) = (it.job.clone(), it.name.as_str().into());
        let (topic, restarts) = (it.topic(), it.restarts());
        let past = Past {
            at,
            moment,
            run,
            step,
            name,
            work: it.work.as_deref().map(Into::into),
            requeues: it.action.requeues() && scope == Scope::Job,
            verdict,
            held,
            scope,
            outcome,
            topic,
            restarts,
            signalled,
        };
        if let Some(run) = &it.job {
            self.by_run.entry(run.clone()).or_default().insert(id, past.clone());
        }
        if verdict == Verdict::Stop {
            self.by_user.entry(it.user.as_str().into()).or_default().insert(id, past);
        }
    }

    /// Has another kind of act count as one of this user's stops, or no longer.
    pub fn count(&mut self, user: &str, act: (Timestamp, String), counts: bool) {
        let own = self.others.entry(user.into()).or_default();
        _ = if counts { own.insert(act) } else { own.remove(&act) };
    }

    pub fn put_remark(&mut self, remark: &Remark) {
        let submission = remark.job.id.submission().to_owned();
        let Some(trouble) = remark.trouble else {
            self.remarks.insert(submission, remark.at);
            return;
        };
        self.forewarned.entry(remark.job.clone()).or_default().push(trouble);
        self.arrays_forewarned.insert((submission, trouble), remark.at);
    }

    pub fn has_forewarned(&self, run: &Run, trouble: Trouble) -> bool {
        self.forewarned.get(run).is_some_and(|told| told.contains(&trouble))
    }

    pub fn has_forewarned_array(&self, job: &ActiveJob, trouble: Trouble) -> bool {
        let told_at = job
            .id
            .array()
            .and(self.arrays_forewarned.get(&(job.id.submission().to_owned(), trouble)));
        told_at.is_some_and(|&at| at >= job.submit)
    }

    /// The gravest that has been done about a run, with a stop that was called off as a warning.
    pub fn standing(&self, run: &Run) -> Option<Standing> {
        let of_act = |past: &Past| match past.outcome {
            Outcome::Spared => Some(Standing::Spared),
            Outcome::Undelivered => None,
            Outcome::Done if past.scope == Scope::Step => Some(Standing::Warned),
            _ if past.is_stop() => Some(Standing::Stopping),
            _ => Some(Standing::Warned),
        };
        let ahead = self.forewarned.contains_key(run).then_some(Standing::Warned);
        self.about(Some(run)).filter_map(of_act).chain(ahead).max()
    }

    pub fn has_remarked_on(&self, job: &ActiveJob) -> bool {
        self.remarks.get(job.id.submission()).is_some_and(|&at| at >= job.submit - SUBMIT_DELAY_S)
    }

    pub fn forget(&mut self, time: Timestamp, is_running: impl Fn(&Run) -> bool) {
        self.remarks.retain(|_, at| time - *at < REPEAT_WINDOW_S);
        self.arrays_forewarned.retain(|_, at| time - *at < REPEAT_WINDOW_S);
        self.forewarned.retain(|run, _| is_running(run));
        self.others.retain(|_, own| {
            own.retain(|(at, _)| time - at < HOUR_S);
            !own.is_empty()
        });
        let is_fresh = |entries: &Entries| entries.values().any(|it| time - it.at < UNLISTED_S);
        self.by_run.retain(|run, entries| is_running(run) || is_fresh(entries));
        self.by_user.retain(|_, entries| {
            entries.retain(|_, it| {
                time - it.at < REPEAT_WINDOW_S || it.run.as_ref().is_some_and(&is_running)
            });
            !entries.is_empty()
        });
    }

    fn about(&self, run: Option<&Run>) -> impl Iterator<Item = &Past> + Clone {
        run.and_then(|run| self.by_run.get(run)).into_iter().flat_map(Entries::values)
    }

    fn of_user(&self, user: &str) -> impl Iterator<Item = &Past> + Clone {
        self.by_user.get(user).into_iter().flat_map(Entries::values)
    }

    /// A job that was spared at one moment is only warned at the later ones.
    pub fn was_spared(&self, job: &ActiveJob) -> bool {
        self.of_user(&job.user).filter(|it| it.outcome == Outcome::Spared).any(|it| match &it.run {
            Some(run) => run.id.whole() == job.id.whole() && it.at >= job.submit - SUBMIT_DELAY_S,
            None => it.is_submission_of(job),
        })
    }

    /// Whether its submission was refused, which in shadow mode didn't keep it out of the queue.
    pub fn was_refused(&self, job: &ActiveJob) -> bool {
        self.of_user(&job.user).any(|it| it.is_stop() && it.is_submission_of(job))
    }

    /// Whether a stop has ended this run, or this step of it.
    pub fn was_stopped(&self, run: &Run, step: Option<u32>) -> bool {
        let is_made = |it: &&Past| (it.verdict, it.outcome) == (Verdict::Stop, Outcome::Done);
        self.about(Some(run)).filter(is_made).any(|it| it.scope == Scope::Job || it.step == step)
    }

    /// Each warning is given once, and a running step is stopped once.
    pub fn is_news(&self, new: &Decision) -> bool {
        let mut earlier = self.about(new.job.as_ref()).filter(|old| old.moment == new.moment);
        if new.moment != Moment::Tick {
            // A job of a thousand steps is warned once.
            let repeats = |old: &Past| {
                (old.verdict, old.held) == (new.verdict, new.held)
                    && old.outcome != Outcome::Undelivered
            };
            return new.verdict == Verdict::Stop || !earlier.any(repeats);
        }
        // The probes judge the whole job. When its step ends, their last report still shows the
        // same spell, and that is no news about the job.
        let spell_began = new.progress.as_ref().and(new.lasted_s).map(|lasted_s| new.at - lasted_s);
        let is_of_this_spell = |old: &Past| {
            old.topic == new.topic() && spell_began.is_some_and(|began| old.at > began)
        };
        let is_plain_warning = (new.verdict, new.held) == (Verdict::Warn, None);
        if is_plain_warning && earlier.clone().any(is_of_this_spell) {
            return false;
        }
        let same_target = earlier.filter(|old| old.step == new.step);
        let stops = same_target.clone().filter(|old| old.verdict == Verdict::Stop);
        let is_spared = |old: &Past| old.outcome == Outcome::Spared && old.topic == new.topic();
        // That a job is stuck is news to an owner who was told that it was idle, or looked sick.
        let mut same_target = same_target.filter(|old| old.topic == new.topic());
        match (new.verdict, new.held) {
            _ if stops.clone().any(|old| old.is_stop() || old.outcome == Outcome::Failed) => false,
            _ if stops.clone().any(is_spared) => false,
            (Verdict::Stop, _) => stops.count() < MOST_NOTICES,
            (_, None) => same_target.next().is_none(),
            (_, held) => same_target.all(|old| old.held != held),
        }
    }

    /// Whether the owner has been warned of this about a running step.
    pub fn has_warned(&self, target: &TargetId, topic: Topic) -> bool {
        let mut all = self.about(Some(&target.run));
        all.any(|it| (it.moment, it.step, it.topic) == (Moment::Tick, target.step, topic))
    }

    /// Whether a notice to this run, at or after a time, came with a signal.
    pub fn was_signalled_since(&self, run: &Run, time: Timestamp) -> bool {
        self.about(Some(run)).any(|it| it.signalled && it.at >= time)
    }

    /// Whether scull has sent this run a signal for a stop, or ended one of its steps alone.
    pub fn was_cut_short(&self, user: &str, run: &Run) -> bool {
        let has_cut =
            |stop: &Past| stop.signalled || stop.scope == Scope::Step && stop.outcome.is_live();
        self.stops_of(user, run).any(has_cut)
    }

    /// Whether a stop has put this run's job back in the queue.
    pub fn was_requeued(&self, user: &str, run: &Run) -> bool {
        self.stops_of(user, run).any(|stop| stop.requeues && stop.outcome == Outcome::Done)
    }

    fn stops_of(&self, user: &str, run: &Run) -> impl Iterator<Item = &Past> {
        self.of_user(user).filter(move |stop| stop.run.as_ref() == Some(run))
    }

    /// How often a job has been put back in the queue for being stuck.
    pub fn restarts_of(&self, job: &ActiveJob) -> usize {
        let is_its = |it: &&Past| {
            it.run
                .as_ref()
                .is_some_and(|run| run.id.whole() == job.id.whole() && run.start < job.start)
        };
        self.of_user(&job.user).filter(is_its).filter(|it| it.restarts && it.is_stop()).count()
    }

    /// Work is the same if its user, its name and its script or command are. All the tasks of an array are one attempt
    /// at it. Each refusal is one of its own, and so is each run of a job that scull requeued,
    /// unless its owner asked for that.
    pub fn was_stopped_twice(&self, new: &Decision, wants_requeue: bool) -> bool {
        let (mut other_attempts, mut repeats) = (HashSet::new(), 0);
        let is_same_work = |old: &&Past| {
            old.is_stop()
                && new.work().is_same_as(Work {
                    name: &old.name,
                    digest: old.work.as_deref(),
                    ..new.work()
                })
                && new.at - old.at < REPEAT_WINDOW_S
                && !(wants_requeue && old.restarts)
        };
        for old in self.of_user(&new.user).filter(is_same_work) {
            let own = new.job.as_ref().filter(|_| old.step == new.step).map(|run| &run.id);
            match old.run.as_ref().map(|run| &run.id) {
                Some(id) if own.is_none_or(|own| own.submission() != id.submission()) => {
                    other_attempts.insert((id.submission(), old.step));
                }
                id => repeats += usize::from(id.is_none() || id == own),
            }
        }
        other_attempts.len() + repeats >= 2
    }

    /// The cluster's caps count refusals apart from other stops, since anyone can cause one at no cost.
    pub fn cap_reached(
        &self,
        brakes: &Brakes,
        (user, at, is_refusal): (&str, Timestamp, bool),
        running: Option<usize>,
    ) -> Option<Cap> {
        let this_hour = |old: &&Past| old.is_stop() && at - old.at < HOUR_S;
        let lately = |own: &BTreeSet<(Timestamp, String)>| {
            own.iter().filter(|(time, _)| at - time < HOUR_S).count()
        };
        if self.of_user(user).filter(this_hour).count() + self.others.get(user).map_or(0, lately)
            >= brakes.stops_per_user_per_hour
        {
            return Some(Cap::User);
        }
        let mut by_user = Map::<&str, usize>::default();
        for (owner, entries) in &self.by_user {
            let recent = entries.values().rev().take_while(|old| at - old.at < HOUR_S);
            by_user.insert(
                owner,
                recent.filter(|old| old.is_stop() && old.run.is_none() == is_refusal).count(),
            );
        }
        for (owner, own) in self.others.iter().filter(|_| !is_refusal) {
            *by_user.entry(owner).or_default() += lately(own);
        }
        brakes.cluster_cap(by_user.into_iter().map(|(owner, acts)| (owner == user, acts)), running)
    }
}
