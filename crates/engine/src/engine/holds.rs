//! Holds the queued jobs that are like some which have just failed in a row, and releases them.

use std::collections::{HashMap, HashSet};

use scull_cluster::{ActiveJob, Change, JobId, Level, Outcome, Timestamp};

use super::{
    Awaited, Effect, Engine, Entry, EntryId, Message, Observations, Reply, Subject, gate::Proposal,
};
use crate::{
    Brake, Outage, Queue, QueuedJob, Standing, Work,
    hold::{Ended, Hold, Like, RecentFailures, Repeat},
};

/// What one tick's holds go by.
pub struct HoldRound<'a> {
    /// What has ended since the last round.
    pub failures: &'a RecentFailures,
    /// The waiting jobs of each user who has a new repeat, or a hold that needs tending.
    pub queue: &'a Queue,
    /// Every hold that those users have had.
    pub holds: Vec<(EntryId, Hold)>,
    /// One running job of each of those users who has any.
    pub running: &'a [ActiveJob],
}

type Standings<'a> = HashMap<&'a JobId, Standing>;

impl Engine {
    /// Takes the holds that stand a tick further, and begins those that new failures call for.
    pub fn tend_holds(&mut self, seen: &Observations<'_>, mut round: HoldRound<'_>) -> Vec<Effect> {
        self.now = seen.now;
        let standings = round.queue.standings(&self.settings.rules, seen);
        for place in 0..round.holds.len() {
            let (id, read) = round.holds[place].clone();
            if read.needs_steps(self.now.time) {
                let mut hold = self.brought_up_to_date(seen, &read, round.failures);
                let changes = self.step_hold(&mut hold, &round, &standings);
                if let Some((_, why)) = hold.ended.as_ref().filter(|_| read.ended.is_none()) {
                    let line = format!(
                        "the hold on jobs {} of {} has ended: {why}",
                        hold.ids(),
                        hold.user
                    );
                    self.effects.push(Effect::Log(line));
                }
                self.carry_out_hold(id, (&hold, hold != read), changes, round.running);
                round.holds[place].1 = hold;
            }
        }
        for repeat in &round.failures.repeats {
            for &level in &Level::ALL[1..] {
                let begun = self.begin_hold(seen, (repeat, level), &round, &standings);
                round.holds.extend(begun);
            }
        }
        self.take_effects()
    }

    fn brought_up_to_date(
        &self,
        seen: &Observations<'_>,
        read: &Hold,
        failures: &RecentFailures,
    ) -> Hold {
        let (mut hold, rule) = (read.clone(), &self.settings.hold);
        if read.ended.is_some() {
            return hold;
        }
        for job in failures.endings.iter().filter(|job| job.user == read.user) {
            hold.note_ending(
                job,
                Ended::of(job).is_some_and(|ended| ended.is_good(self.settings.accounting)),
            );
        }
        let lengthens_it = |repeat: &&Repeat| {
            repeat.job.user == read.user
                && repeat.like == read.like
                && repeat.failures >= rule.failures_at(read.level)
        };
        failures
            .repeats
            .iter()
            .filter(lengthens_it)
            .for_each(|repeat| hold.note_repeat(repeat, rule));
        let halt = self.halt(seen, Proposal::default()).map(|brake| brake.to_string());
        let is_off = self.settings.is_shadow || !rule.enabled;
        let why = halt.or(is_off.then(|| "the site turned holds off".to_owned()));
        if let Some(why) = why.filter(|_| hold.outcome == Outcome::InForce) {
            hold.end(self.now.time, why);
        }
        hold
    }

    /// The holds of one user that were made in the present mode.
    fn holds_of<'a>(
        &self,
        user: &'a str,
        round: &'a HoldRound<'_>,
    ) -> impl Iterator<Item = &'a Hold> + Clone + use<'a> {
        let is_shadow = self.settings.is_shadow;
        let all = round.holds.iter().map(|(_, hold)| hold);
        all.filter(move |hold| hold.user == user && (hold.outcome == Outcome::Shadow) == is_shadow)
    }

    /// The jobs and arrays that a hold of another likeness has had. Their owner has been told, and
    /// may have released them.
    fn taken<'a>(&self, user: &'a str, like: &Like, round: &'a HoldRound<'_>) -> HashSet<&'a str> {
        let others =
            self.holds_of(user, round).filter(|other| other.like != *like && !other.has_worked);
        others.flat_map(|other| &other.submissions).map(String::as_str).collect()
    }

    fn step_hold(
        &self,
        hold: &mut Hold,
        round: &HoldRound<'_>,
        standings: &Standings<'_>,
    ) -> Vec<Change> {
        let user = hold.user.clone();
        let mut taken = self.taken(&user, &hold.like, round);
        taken.retain(|id| !hold.submissions.contains(*id));
        let standing = |queued: &QueuedJob| match taken.contains(queued.job.id.submission()) {
            true => Standing::LeftAlone,
            false => standings[&queued.job.id],
        };
        let own: Vec<_> =
            round.queue.jobs.iter().filter(|queued| queued.job.user == user).collect();
        hold.step(&own, standing, (self.now.time, self.settings.tick.as_secs() as i64))
    }

    /// `None` if one stands already, or it would cover no job. A job that has been let go is not taken
    /// again, unless a like one has worked since.
    fn begin_hold(
        &mut self,
        seen: &Observations<'_>,
        (repeat, level): (&Repeat, Level),
        round: &HoldRound<'_>,
        standings: &Standings<'_>,
    ) -> Option<(EntryId, Hold)> {
        let (rule, user) = (self.settings.hold, &*repeat.job.user);
        let earlier = self
            .holds_of(user, round)
            .filter(|hold| (&hold.like, hold.level) == (&repeat.like, level));
        if repeat.failures < rule.failures_at(level)
            || earlier.clone().any(|hold| hold.ended.is_none())
        {
            return None;
        }
        let taken_by = earlier.filter(|hold| !hold.has_worked).map(|hold| hold.taken_by).max();
        let new =
            Hold::new(self.now.time, repeat, (&rule, level), taken_by.unwrap_or(Timestamp::MIN));
        let mut tried = new.clone();
        self.step_hold(&mut tried, round, standings);
        // Owners can do nothing about a sick cluster, so they aren't even told.
        if tried.jobs == 0 || self.sees(Outage::Steps) {
            return None;
        }
        let work = Some(Work { user, name: &repeat.job.name, digest: None });
        let note = if level == Level::Notify {
            Some("at their level it only tells you".to_owned())
        } else if !rule.enabled {
            Some("this site has not turned holds on".to_owned())
        } else {
            self.brake(seen, Proposal { work, ..Proposal::default() })
                .as_ref()
                .map(Brake::to_string)
        };
        let outcome = match self.course(note.is_some()) {
            Outcome::HeldBack if self.settings.is_shadow => return None,
            Outcome::Acting => Outcome::InForce,
            outcome => outcome,
        };
        let (id, mut hold) = (self.new_id(), Hold { outcome, note, ..new });
        let changes = self.step_hold(&mut hold, round, standings);
        self.effects
            .push(Effect::Log(format!("for {user}: {}", hold.message(true).replace('\n', " "))));
        self.carry_out_hold(id, (&hold, true), changes, round.running);
        Some((id, hold))
    }

    /// A waiting job has no output, so with no mail its owner is told in that of a running one.
    fn carry_out_hold(
        &mut self,
        id: EntryId,
        (hold, is_changed): (&Hold, bool),
        changes: Vec<Change>,
        running: &[ActiveJob],
    ) {
        if is_changed {
            self.record(id, Entry::Hold(hold.clone()));
        }
        self.effects.extend(changes.into_iter().map(|change| Effect::Try(id, change)));
        if !hold.has_news() || self.settings.is_shadow {
            return;
        }
        let text = hold.message(self.settings.has_commands);
        let own = running.iter().find(|job| job.user == hold.user);
        let message = Message {
            subject: Subject::Hold,
            jobs: hold.ids(),
            user: hold.user.clone(),
            reason: hold.reason(),
            action: if hold.outcome == Outcome::InForce { "are held" } else { "may fail too" },
            output: own.map(|job| job.tell(text.replace('\n', " "))),
            prefers_mail: true,
            text,
            ..Message::default()
        };
        self.awaited.insert(id, Awaited::Hold(hold.clone().into()));
        self.effects.push(Effect::Tell(id, message));
    }

    pub(super) fn go_on_with_hold(&mut self, id: EntryId, hold: Hold, reply: Reply) {
        if reply.failure().is_none() {
            self.record(id, Entry::Hold(Hold { is_told: true, ..hold }));
        }
    }
}
