//! `scull inspect JOB`: whether a running job still makes progress, as its nodes' probes have it.

use std::time::Duration;

use anyhow::{Result, ensure};
use scull_cluster::JobId;
use scull_progress::{Answer, Balance, State, in_words};
use serde_json::json;

use super::session::{Output, Session};
use crate::{agent_status::Snapshot, context::now};

impl Session<'_> {
    pub(super) fn inspect(&self, spelling: &str) -> Result<Output> {
        let (id, _) = self.present_job(spelling)?;
        ensure!(
            Snapshot::load_fresh(self.store)?.is_some(),
            "the agent seems to be down, or has yet to take its first look; see `scull status`"
        );
        let mut all = self.store.progress_under(&id)?;
        all.retain(|(_, user, _)| self.caller.may_see(user));
        // Of an array, the task that has been worst off for longest.
        let rank = |state| State::ALL.iter().position(|&it| it == state);
        let worst = all.into_iter().min_by_key(|(_, _, it)| (rank(it.answer.state), it.since));
        let (id, answer, lasted_s): (JobId, _, _) = match worst {
            Some((id, _, it)) => (id, it.answer, (now() - it.since).max(0) as u64),
            None => (
                id,
                Answer::without_processes(
                    State::Unknown,
                    "it has yet to start, or its nodes have no probe",
                ),
                0,
            ),
        };
        let (mut json, text) =
            output(&answer, &format!("Job {}", id.whole()), Duration::from_secs(lasted_s));
        json["job"] = id.whole().into();
        Ok((json, text))
    }
}

/// An answer about a `subject` such as "Job 37", which has been so for a time.
pub fn output(answer: &Answer, subject: &str, lasted: Duration) -> Output {
    let (summary, Answer { state, suspects, stacks, balance, .. }) =
        (answer.summary(subject, &in_words(lasted)), answer);
    let json = json!({ "state": state, "summary": summary, "lasted_s": lasted.as_secs(), "suspects": suspects, "stacks": stacks, "balance": balance });
    let lines = [summary]
        .into_iter()
        .chain(balance.as_ref().map(Balance::words))
        .chain(answer.stack_lines())
        .map(|it| scull_cluster::printable(&it));
    (json, lines.collect::<Vec<_>>().join("\n"))
}
