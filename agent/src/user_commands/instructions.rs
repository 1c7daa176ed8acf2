//! `scull keep`, `label`, `level`, `pause` and `resume`.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use nix::unistd::User;
use scull_checkpoint::{Intervention, Kind};
use scull_cluster::{Ending, JobId, Level, Outcome, Run, Timestamp};
use scull_engine::{Decision, DependentsHold, REPEAT_WINDOW_S, Scope, notice::subject};
use scull_series::Label;
use scull_store::{Opinion, Store};
use serde_json::json;

use super::session::{Caller, Output, Session};
use crate::{agent_status::Snapshot, context::now};

const ADMINS_ONLY: &str = "only an admin may pause or resume scull";
/// Slurm may list a job for so long after its stop.
const STILL_LISTED_S: i64 = 10;

impl Session<'_> {
    pub(super) fn keep(&self, spelling: &str) -> Result<Output> {
        if let Some(output) = self.keep_ended(spelling)? {
            return Ok(output);
        }
        let (job, owner) = self.present_job(spelling).map_err(|error| {
            let past = self.past_job(spelling).and_then(|id| self.decisions_under(&id));
            match past.is_ok_and(|all| all.iter().any(Decision::stopped)) {
                true => anyhow!("too late: scull has stopped job {spelling}; `scull explain {spelling}` says why, and what to do next"),
                false => error,
            }
        })?;
        let holds = self.visible_holds(&job)?;
        let dependents = match holds.iter().any(|hold| hold.ended.is_none()) {
            true => ". Since you kept it, scull releases the jobs that wait for it to succeed",
            false => "",
        };
        self.store.keep(&owner, job.whole(), now())?;
        let (late, caveat) = self.too_late_for(&job)?;
        let is_lost = |it: &Decision| {
            it.scope == Scope::Job
                && !it.action.requeues()
                && it.job.as_ref().is_some_and(|run| run.id.whole() == job.whole())
        };
        ensure!(
            !late.iter().any(is_lost),
            "too late: job {job} is being stopped; `scull explain {job}` says why{dependents}"
        );
        Ok((
            json!({ "job": job, "kept": true }),
            format!("scull will leave job {job} alone.{caveat}"),
        ))
    }

    /// For a job that has ended while scull holds those that depend on it. Keeping it frees them.
    fn keep_ended(&self, spelling: &str) -> Result<Option<Output>> {
        if self.present_job(spelling).is_ok() {
            return Ok(None);
        }
        let Ok(job) = self.past_job(spelling) else { return Ok(None) };
        let holds = self.visible_holds(&job)?;
        let Some(hold) = holds.iter().find(|hold| hold.ended.is_none()) else {
            let Some(last) = holds.last() else { return Ok(None) };
            let words = self.store.instructions(Some(&last.user), now())?;
            let text = format!(
                "Job {job} has ended, and is kept already. scull no longer holds or refuses the jobs that wait for it to succeed."
            );
            let output = (json!({ "job": job, "kept": true }), text);
            return Ok(words.is_kept(&last.user, &job).then_some(output));
        };
        self.store.keep(&hold.user, job.whole(), now())?;
        let text = match hold.held.is_empty() {
            true => format!(
                "Job {job} has ended. Jobs that wait for it to succeed can now be submitted."
            ),
            false => format!(
                "Job {job} has ended. scull releases the jobs that wait for it ({}), usually within a minute.",
                hold.ids()
            ),
        };
        Ok(Some((json!({ "job": job, "kept": true }), text)))
    }

    /// The holds on the jobs that depend on this one.
    pub(super) fn dependents_holds(&self, job: &JobId) -> Result<Vec<DependentsHold>> {
        let mut holds = self.visible_holds(job)?;
        holds.retain(|hold| !hold.held.is_empty());
        Ok(holds)
    }

    /// Every hold for this job's sake that the caller may see, even one that has held nothing.
    fn visible_holds(&self, job: &JobId) -> Result<Vec<DependentsHold>> {
        let mut holds: Vec<DependentsHold> = self.store.acts_under(job, Timestamp::MIN)?;
        holds.retain(|hold| self.caller.may_see(&hold.user));
        Ok(holds)
    }

    /// Why scull holds this job, if it does so for the sake of one that it depends on.
    pub(super) fn as_held_dependent(&self, job: &JobId) -> Result<Option<String>> {
        let holds: Vec<DependentsHold> = self.store.acts_since(now() - REPEAT_WINDOW_S)?;
        Ok(holds.iter().filter(|hold| hold.ended.is_none()).find_map(|hold| {
            let mut visible = hold.held.iter().filter(|held| self.caller.may_see(&held.user));
            Some(hold.message_about(visible.find(|held| held.id.submission() == job.submission())?))
        }))
    }

    /// The stops that were under way before an objection, and a sentence that says so. To be asked
    /// after the objection is written, so that a stop either sees it or is seen here.
    fn too_late_for(&self, job: &JobId) -> Result<(Vec<Decision>, String)> {
        let since =
            Snapshot::load_fresh(self.store)?.map_or(now(), |it| it.at).min(now() - STILL_LISTED_S);
        let mut late = self.decisions_under(job)?;
        late.retain(|it| it.stopped() && (it.outcome == Outcome::Acting || it.outcome_at >= since));
        let mut what: Vec<_> = late.iter().take(5).map(subject).collect();
        let acts = self.store.acts_under::<Intervention>(job, since)?;
        let requeued = acts.iter().filter(|it| it.kind == Kind::Requeue && it.outcome.is_live());
        what.extend(
            requeued
                .filter_map(|it| Some(format!("the requeue of job {}", it.job.as_ref()?.run.id)))
                .take(5),
        );
        let caveat =
            (!what.is_empty()).then(|| format!(" This came too late for {}.", what.join(", ")));
        Ok((late, caveat.unwrap_or_default()))
    }

    pub(super) fn label(&self, id: &JobId, was_right: bool) -> Result<Output> {
        let decisions = self.decisions_under(id)?;
        let latest =
            decisions.iter().rev().filter_map(|decision| Some((decision.job.as_ref()?, decision)));
        let mut runs: Vec<(&Run, &Decision)> = latest.collect();
        // Of each task, its last run alone.
        runs.sort_by_key(|(run, _)| &run.id);
        runs.dedup_by_key(|(run, _)| &run.id);
        ensure!(!runs.is_empty(), "scull has neither warned nor stopped a job {id} of yours");
        let opinion = Opinion { by_admin: self.caller.is_admin, was_right };
        let label = Label {
            ending: if was_right { Ending::Failed } else { Ending::Good },
            cause: "an admin's label".to_owned(),
        };
        self.store.atomically(|| {
            for (run, decision) in runs {
                self.store.put_opinion(decision, run, opinion, now())?;
                if opinion.by_admin {
                    self.store.put_label(&run.id, run.start, &label)?;
                }
            }
            Ok(())
        })?;
        let learning = if opinion.by_admin { " The models will learn from it." } else { "" };
        let (word, effect) = match was_right {
            true => ("right", String::new()),
            false => (
                "wrong",
                format!(
                    " For 30 days it won't stop its owner's jobs of that name.{}",
                    self.too_late_for(id)?.1
                ),
            ),
        };
        let text = format!("Noted: scull was {word} about job {id}.{effect}{learning}");
        Ok((json!({ "job": id, "was_right": was_right, "by_admin": opinion.by_admin }), text))
    }

    pub(super) fn level(
        &self,
        user: Option<&str>,
        level: Option<Level>,
        clear: bool,
    ) -> Result<Output> {
        let (user, site) = (user.unwrap_or(&self.caller.name), self.config.levels);
        ensure!(self.caller.may_see(user), "only an admin may see or set another user's level");
        ensure!(User::from_name(user)?.is_some(), "there is no user {user:?}");
        if let Some(level) = level.filter(|level| !(site.lowest..=site.highest).contains(level)) {
            bail!(
                "this site allows levels from {} to {}, and so not {level}",
                site.lowest,
                site.highest
            );
        }
        if level.is_some() || clear {
            self.store.set_user_level(user, level)?;
        }
        let own = self.store.instructions(Some(user), now())?.levels.get(user).copied();
        let text = match own {
            Some(level) => format!("The jobs of {user} that name no level run at {level}."),
            None => format!(
                "The jobs of {user} that name no level run at the site's default, {} unless a rule says otherwise.",
                site.default
            ),
        };
        Ok((json!({ "user": user, "level": own, "site_default": site.default }), text))
    }

    pub(super) fn resume(&self, restores_budgets: bool) -> Result<Output> {
        ensure!(self.caller.is_admin, ADMINS_ONLY);
        self.store.resume()?;
        if restores_budgets {
            self.store.restore_budgets(now())?;
        }
        Ok((json!({ "paused": false }), "Resumed.".to_owned()))
    }
}

pub fn pause(caller: &Caller, state_dir: &Path) -> Result<Output> {
    ensure!(caller.is_admin, ADMINS_ONLY);
    Store::pause(state_dir)?;
    Ok((
        json!({ "paused": true }),
        "Paused: scull warns, and stops nothing until `scull resume`.".to_owned(),
    ))
}
