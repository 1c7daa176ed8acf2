//! `scull explain`: what scull made of one job, and why.

use anyhow::{Result, ensure};
use scull_checkpoint::{Intervention, Kind, Written};
use scull_cluster::{JobId, Level, Outcome, Timestamp, printable};
use scull_engine::{Remark, hold::Hold};
use scull_report::date_and_time;
use scull_report::explanation::{Since, explain, next_step};
use serde_json::json;

use super::session::{Output, Session};
use crate::{agent_status::Snapshot, context};

/// The latest of an array's many, and what fits in one message.
const MOST_DECISIONS: usize = 4;
const MOST_CHECKPOINTS: usize = 6;

impl Session<'_> {
    pub(super) fn explain(&self, id: &JobId) -> Result<Output> {
        let mut decisions = self.decisions_under(id)?;
        let earlier = decisions.drain(..decisions.len().saturating_sub(MOST_DECISIONS)).count();
        // One set of stacks is as much as fits.
        let with_stacks = decisions.iter_mut().rev().filter_map(|it| it.progress.as_mut());
        with_stacks.skip(1).for_each(|it| it.answer.stacks.clear());
        let snapshot = Snapshot::load_fresh(self.store)?.unwrap_or_default();
        let now: Vec<_> = snapshot
            .watched
            .iter()
            .filter(|row| {
                (row.job.is_under(id) || row.job.whole() == id.whole())
                    && self.caller.may_see(&row.user)
            })
            .take(MOST_DECISIONS)
            .collect();
        let node_acts = self.visible(self.store.acts_under(id, Timestamp::MIN)?);
        let mut checkpoints: Vec<Intervention> = self.store.acts_under(id, Timestamp::MIN)?;
        checkpoints
            .retain(|act| act.job.as_ref().is_some_and(|job| self.caller.may_see(&job.user)));
        checkpoints.drain(..checkpoints.len().saturating_sub(MOST_CHECKPOINTS));
        let mut written: Vec<Written> = self.store.acts_under(id, Timestamp::MIN)?;
        written.retain(|it| self.caller.may_see(&it.user));
        written.drain(..written.len().saturating_sub(MOST_CHECKPOINTS));
        let is_its = |it: &Hold| it.submissions.contains(id.submission()) || it.last_failed == *id;
        let hold = self.holds_since(Timestamp::MIN)?.into_iter().map(|it| it.1).rfind(is_its);
        let hold = hold.map(|it| it.message(true));
        let as_dependent = self.as_held_dependent(id)?;
        let reviews = self.reviews(id)?;
        let mut warnings: Vec<Remark> = self.store.acts_under(id, Timestamp::MIN)?;
        warnings.retain(|remark| remark.trouble.is_some() && self.caller.may_see(&remark.user));
        warnings.drain(..warnings.len().saturating_sub(MOST_DECISIONS));
        ensure!(
            !decisions.is_empty()
                || !reviews.is_empty()
                || !warnings.is_empty()
                || as_dependent.is_some()
                || hold.is_some()
                || !now.is_empty()
                || !node_acts.is_empty()
                || !written.is_empty()
                || !checkpoints.is_empty(),
            "scull has no record of a job {id} of yours. One that has just begun or ended shows within a tick or two"
        );

        let (mut parts, mut opinions) = (Vec::new(), Vec::new());
        parts.extend(
            (earlier > 0).then(|| format!("Before these there were {earlier} more decisions.\n")),
        );
        for decision in &decisions {
            opinions = decision
                .job
                .as_ref()
                .map(|run| self.store.opinions_of(run))
                .transpose()?
                .unwrap_or_default();
            let views = opinions.iter().map(|view| {
                let (who, word) = (
                    if view.by_admin { "An admin" } else { "Its owner" },
                    if view.was_right { "right" } else { "wrong" },
                );
                format!("{who} says that scull was {word}.\n")
            });
            parts.push(explain(decision) + &views.collect::<String>());
        }
        if !self.kept_recordings(id)?.is_empty() {
            parts.push(format!(
                "`scull inspect {} --record FILE` saves the observations behind this. \
                 They hold none of the job's data, so you can send them on if scull was wrong.\n",
                id.whole()
            ));
        }
        parts.extend(node_acts.iter().map(|act| act.text()));
        parts.extend(checkpoints.iter().map(scull_report::checkpoints::explain));
        parts.extend(written.iter().map(scull_report::checkpoints::written));
        parts.extend(warnings.iter().map(|Remark { at, message, in_shadow, .. }| {
            let did = if *in_shadow { "would have warned" } else { "warned" };
            printable(&format!("At {} scull {did} its owner: {message}", date_and_time(*at))) + "\n"
        }));
        parts.extend(reviews.iter().map(scull_report::review::text));
        parts.extend(hold.clone());
        let dependents = self
            .dependents_holds(id)?
            .pop()
            .map(|hold| printable(&hold.message(true)))
            .or(as_dependent.clone());
        parts.extend(dependents.clone());
        for row in &now {
            let score = row.finding().map_or(String::new(), |finding| format!(" ({finding})"));
            let level = row.level.map_or(String::new(), |it| format!(", at level {it}"));
            parts.push(format!("Now, job {}: {}{score}{level}.", row.job, row.state()));
        }
        let mut since = Since {
            is_running: !now.is_empty(),
            is_left_alone: now.iter().all(|row| row.level.is_none_or(|it| it <= Level::Notify)),
            is_called_wrong: opinions.iter().any(|it| !it.was_right),
            was_moved: checkpoints
                .iter()
                .any(|it| it.kind == Kind::Requeue && it.outcome == Outcome::Done),
        };
        // The agent's latest look may be older than a `scull keep`.
        if let Some(row) = now.first() {
            let instructions = self.store.instructions(Some(&row.user), context::now())?;
            since.is_left_alone |= instructions.is_kept(&row.user, &row.job);
        }
        let has_advice = decisions.is_empty()
            && hold.is_none()
            && as_dependent.is_none()
            && !since.was_moved
            && !(warnings.is_empty() && reviews.is_empty());
        parts.extend((!has_advice).then(|| match (&hold, decisions.last()) {
            (None, None) if as_dependent.is_some() => "What to do next: check that output, and then release or cancel this job.".to_owned(),
            (Some(_), None) => "What to do next: fix the cause of the failures; `scull release` frees any jobs that are still held.".to_owned(),
            (_, last) => {
                let job = last.and_then(|it| Some(it.job.as_ref()?.id.whole())).unwrap_or(id);
                printable(&next_step(last, job, since))
            }
        }));
        Ok((
            json!({ "job": id, "decisions": decisions, "opinions": opinions, "node_acts": node_acts, "checkpoints": checkpoints, "written": written, "hold": hold, "dependents": dependents, "now": now, "warnings": warnings, "use": reviews }),
            parts.join("\n"),
        ))
    }
}
