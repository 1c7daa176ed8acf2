//! Holds the jobs that wait for a run to succeed, for as long as that run could end COMPLETED with
//! work that scull has cut short. Only its owner's word, or an ending that is no success, frees them.

use scull_cluster::{
    Allocation, Change, HOUR_S, JobId, Level, Outcome, RawJobId, State, printable,
};

use super::{
    Effect, Engine, Entry, EntryId, Message, Observations, Reply,
    open::{Open, Phase},
};
use crate::{
    Decision, Dependent, DependentsHold, HeldJob, Instructions, REPEAT_WINDOW_S, named_level,
};

const REQUEUED: &str = "that job was requeued, and they could wait for its next run";

pub(super) struct Guard {
    hold: DependentsHold,
    /// The decisions that go on once the dependents are held.
    waiting: Vec<EntryId>,
    /// Why the jobs are being released, while they are.
    releasing: Option<&'static str>,
    /// When its run was first seen to be gone.
    gone_at: Option<i64>,
}

impl Guard {
    pub fn new(hold: DependentsHold) -> Guard {
        Guard { hold, waiting: Vec::new(), releasing: None, gone_at: None }
    }

    fn is_of(&self, decision: &Decision) -> bool {
        decision.job.as_ref() == Some(&self.hold.job)
    }
}

impl Engine {
    /// Has a decision's dependents held. It then hears `Applied`, as if that were one effect.
    pub(super) fn guard(&mut self, open: &mut Open) {
        let (decision, Some(run)) = (&open.decision, open.decision.job.clone()) else { return };
        open.phase = Phase::Guarding;
        if self.settings.is_shadow {
            return self.effects.push(Effect::Apply(open.id, Vec::new()));
        }
        let stands = |guard: &Guard| guard.is_of(decision) && guard.releasing.is_none();
        let standing = self.guards.iter().find(|(_, guard)| stands(guard)).map(|(&id, _)| id);
        let id = standing.unwrap_or_else(|| self.new_id());
        let hold = DependentsHold {
            at: self.now.time,
            job: run,
            raw_ids: open.raw_ids.iter().copied().chain(decision.output_job()).collect(),
            output: decision.output_job(),
            user: decision.user.clone(),
            name: decision.name.clone(),
            held: Vec::new(),
            ending: None,
            outcome: Outcome::InForce,
            ended: None,
        };
        if standing.is_none() {
            self.record(id, Entry::Dependents(hold.clone()));
        }
        self.guards.entry(id).or_insert(Guard::new(hold)).waiting.push(open.id);
        self.effects.push(Effect::ListDependents(id));
    }

    fn guards_awaited_by<'a>(
        &'a self,
        conditions: &'a str,
    ) -> impl Iterator<Item = (&'a EntryId, &'a Guard)> {
        let stands = |guard: &Guard| guard.releasing.is_none() && !self.settings.is_shadow;
        self.guards
            .iter()
            .filter(move |(_, guard)| stands(guard) && guard.hold.is_awaited_by(conditions))
    }

    /// The jobs in a submission's `--dependency` whose work scull has cut short, each with its owner.
    pub fn cut_short_among(&self, conditions: &str) -> Vec<(JobId, String)> {
        let holds = self.guards_awaited_by(conditions).map(|(_, guard)| &guard.hold);
        holds.map(|hold| (hold.job.id.clone(), hold.user.clone())).collect()
    }

    /// Why a job that would wait for one of those can't be submitted. It would start before scull could
    /// hold it if that job has ended, or if it is that job's own script that submits it.
    pub fn refusal_of_dependent(
        &self,
        instructions: &Instructions,
        (conditions, submitter): (&str, Option<RawJobId>),
        (job, is_running): (&JobId, bool),
    ) -> Option<String> {
        let mut holds = self.guards_awaited_by(conditions).map(|(_, guard)| &guard.hold);
        let hold = holds.find(|hold| hold.job.id == *job)?;
        let is_from_it = submitter.is_some_and(|raw_id| hold.raw_ids.contains(&raw_id));
        let is_free = instructions.is_paused || instructions.is_kept(&hold.user, job);
        let (id, has_commands) = (job.whole(), self.settings.has_commands);
        let keep = if has_commands {
            format!(", or have its owner run `scull keep {id}` first")
        } else {
            String::new()
        };
        (!is_free && (is_from_it || !is_running)).then(|| {
            format!(
                "This job was not submitted. It would wait for job {id} to succeed, but scull has cut that \
                 job's work short, so its output may be unfinished. If the output is whole, submit it without \
                 that dependency{keep}."
            )
        })
    }

    /// Holds a job that has just been submitted with these conditions, since the next tick may be too late.
    pub fn hold_new_dependent(&mut self, seen: &Observations<'_>, conditions: &str) -> Vec<Effect> {
        self.now = seen.now;
        let is_idle = |guard: &Guard| guard.waiting.is_empty() && guard.gone_at.is_none();
        let guards = self.guards_awaited_by(conditions).filter(|(_, guard)| is_idle(guard));
        guards.map(|(&id, _)| Effect::ListDependents(id)).collect()
    }

    pub(super) fn holds_dependents_of(&self, decision: &Decision) -> bool {
        self.guards.values().any(|guard| guard.is_of(decision) && !guard.hold.held.is_empty())
    }

    /// One tick for every guard: it holds the jobs that have come since, or lets go.
    pub(super) fn tend_guards(&mut self, seen: &Observations<'_>, allocations: &[Allocation]) {
        for id in self.guards.keys().copied().collect::<Vec<_>>() {
            let (guard, time) = (&self.guards[&id], self.now.time);
            let DependentsHold { user, job: run, at, ending, .. } = &guard.hold;
            let running = allocations.iter().find(|job| job.is_run(run));
            let comments = running.iter().flat_map(|job| &job.components).map(|job| &job.comment);
            let has_opted_out = comments
                .filter_map(|comment| named_level(None, comment))
                .any(|level| level <= Level::Notify);
            let is_deciding = self.open.values().any(|open| guard.is_of(&open.decision));
            // Shadow mode recalls none of the stops that were really made.
            let is_remembered = !self.settings.is_shadow && time - at < REPEAT_WINDOW_S - HOUR_S;
            if !guard.waiting.is_empty() {
                continue;
            } else if seen.instructions.is_kept(user, &run.id) || has_opted_out {
                self.release(id, "its owner kept that job");
            } else if is_remembered && !is_deciding && !self.ledger.was_cut_short(user, run) {
                self.release(id, "it was clear that scull had not cut its work short");
            } else if ending.is_none() {
                let gone_at = running.is_none().then(|| guard.gone_at.unwrap_or(time));
                self.guards.entry(id).and_modify(|guard| guard.gone_at = gone_at);
                self.effects.push(Effect::ListDependents(id));
            } else if allocations.iter().any(|job| job.component(&run.id).is_some()) {
                self.release(id, REQUEUED);
            } else if guard.hold.held.is_empty() && time - guard.gone_at.unwrap_or(*at) >= HOUR_S {
                // By now Slurm has forgotten the job, and takes no new dependency on it.
                self.close_guard(id, "that job ended");
            } else if time - at >= REPEAT_WINDOW_S {
                self.close_guard(id, "it left them to their owner after 30 days");
            }
        }
    }

    pub(super) fn go_on_guarding(&mut self, seen: &Observations<'_>, id: EntryId, reply: Reply) {
        let Some(guard) = self.guards.get_mut(&id) else { return };
        match (guard.releasing.take(), reply) {
            (Some(why), Reply::Applied(Ok(()))) => self.close_guard(id, why),
            (Some(why), Reply::Dependents(listed)) => self.release_listed(id, why, &listed),
            // The next tick tries again.
            (Some(_), _) => {}
            (None, Reply::Dependents(listed)) => self.hold_dependents(seen, id, &listed),
            (None, Reply::Applied(Ok(()))) => {
                guard.hold.held.iter_mut().for_each(|job| job.has_held = true);
                let (hold, has_commands) = (guard.hold.clone(), self.settings.has_commands);
                let message = printable(&hold.message(has_commands));
                self.effects.push(Effect::Log(format!("for {}: {message}", hold.user)));
                self.effects
                    .extend(hold.output.map(|job| Effect::Try(id, Change::Tell { job, message })));
                self.record(id, Entry::Dependents(hold));
                self.finish_holding(seen, id, Ok(()));
            }
            (None, Reply::Delivered(_)) => {}
            (None, Reply::Ending(ending)) => self.take_ending(id, ending),
            (None, reply) => self.finish_holding(seen, id, reply.failure().map_or(Ok(()), Err)),
        }
    }

    fn hold_dependents(&mut self, seen: &Observations<'_>, id: EntryId, listed: &[Dependent]) {
        let mut hold = self.guards[&id].hold.clone();
        let is_sculls = |job: &str| {
            let mut all = self.guards.values().flat_map(|guard| &guard.hold.held);
            all.any(|held| held.id == job)
        };
        // One whose hold failed may have started or gone, and would make each later try fail.
        let waiting: Vec<_> = listed
            .iter()
            .filter_map(|dependent| Some((hold.would_release(dependent)?, dependent)))
            .collect();
        hold.held.retain(|job| job.has_held || waiting.iter().any(|(id, _)| *id == job.id));
        for (job, dependent) in waiting.into_iter().filter(|_| !self.settings.is_shadow) {
            // Anyone else's hold is theirs to end.
            if hold.held.iter().all(|held| held.id != job)
                && (!dependent.is_held || is_sculls(&job))
            {
                let conditions =
                    dependent.conditions.replace("(unfulfilled)", "").replace("_*", "");
                hold.held.push(HeldJob {
                    id: job,
                    conditions,
                    user: dependent.user.clone(),
                    has_held: false,
                });
            }
        }
        let new = hold.held.iter().filter(|job| !job.has_held && !self.settings.is_shadow);
        let changes: Vec<_> = new.map(|job| Change::Hold(job.id.clone())).collect();
        if hold != self.guards[&id].hold {
            self.guards.entry(id).and_modify(|guard| guard.hold = hold.clone());
            self.record(id, Entry::Dependents(hold));
        }
        match changes.is_empty() {
            true => self.finish_holding(seen, id, Ok(())),
            false => self.effects.push(Effect::Apply(id, changes)),
        }
    }

    fn finish_holding(&mut self, seen: &Observations<'_>, id: EntryId, result: Result<(), String>) {
        let Some(guard) = self.guards.get_mut(&id) else { return };
        let (waiting, run) = (std::mem::take(&mut guard.waiting), guard.hold.job.clone());
        if guard.gone_at.is_some() && result.is_ok() {
            self.effects.push(Effect::AskEnding(id, run));
        }
        for decision in waiting {
            self.go_on_with_decision(seen, decision, Reply::Applied(result.clone()));
        }
    }

    fn take_ending(&mut self, id: EntryId, ending: Option<State>) {
        let guard = &self.guards[&id];
        let hold = &guard.hold;
        let is_overdue = guard.gone_at.is_some_and(|at| self.now.time - at >= HOUR_S);
        // Its job may be about to be requeued.
        if self.open.values().any(|open| guard.is_of(&open.decision)) {
            return;
        }
        if ending.is_some() && self.ledger.was_requeued(&hold.user, &hold.job) {
            self.release(id, REQUEUED);
        } else if ending.is_some_and(|state| state != State::Completed) {
            self.release(id, "that job ended with no success, which Slurm itself goes by");
        } else if ending.is_some() || is_overdue {
            let hold = DependentsHold { ending: Some(State::Completed), ..hold.clone() };
            let (text, is_empty) =
                (printable(&hold.message(self.settings.has_commands)), hold.held.is_empty());
            let message = Message {
                jobs: hold.job.id.whole().to_owned(),
                user: hold.user.clone(),
                name: hold.name.clone(),
                reason: "the jobs that depend on it are held".into(),
                text: text.clone(),
                ..Message::default()
            };
            let told =
                [Effect::Log(format!("for {}: {text}", hold.user)), Effect::Tell(id, message)];
            self.guards.entry(id).and_modify(|guard| guard.hold = hold.clone());
            self.record(id, Entry::Dependents(hold));
            self.effects.extend(told.into_iter().filter(|_| !is_empty));
        }
    }

    /// Their owner may have cancelled any of them, so only a fresh list says what to release.
    fn release(&mut self, id: EntryId, why: &'static str) {
        self.guards.entry(id).and_modify(|guard| guard.releasing = Some(why));
        self.effects.push(Effect::ListDependents(id));
    }

    fn release_listed(&mut self, id: EntryId, why: &'static str, listed: &[Dependent]) {
        let others =
            self.guards.iter().filter(|(other, guard)| **other != id && guard.releasing.is_none());
        let still_held: Vec<_> =
            others.flat_map(|(_, guard)| &guard.hold.held).map(|job| &job.id).collect();
        let waits = |job: &&HeldJob| {
            listed.iter().any(|listed| listed.id.submission() == job.id.submission())
        };
        let mut changes = Vec::new();
        for job in self.guards[&id].hold.held.iter().filter(waits) {
            // Slurm may have taken the first run's ending for the success that they waited for.
            let depend =
                || Change::Depend { job: job.id.clone(), conditions: job.conditions.clone() };
            changes.extend((why == REQUEUED).then(depend));
            changes
                .extend((!still_held.contains(&&job.id)).then(|| Change::Release(job.id.clone())));
        }
        self.guards.entry(id).and_modify(|guard| guard.releasing = Some(why));
        self.effects.push(Effect::Apply(id, changes));
    }

    fn close_guard(&mut self, id: EntryId, why: &str) {
        let Some(Guard { mut hold, .. }) = self.guards.remove(&id) else { return };
        hold.ended = Some((self.now.time, why.to_owned()));
        if !hold.held.is_empty() {
            self.effects.push(Effect::Log(format!("for {}: {}", hold.user, hold.message(true))));
        }
        self.record(id, Entry::Dependents(hold));
    }
}
