//! Follows each running job's progress by its nodes' probes, and keeps the store up to date.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::{ActiveJob, Alert, Allocation, HOUR_S, Run, Timestamp, printable};
use scull_engine::{Circumstances, Hang, Now, Probed, Progress, ProgressRule};
use scull_progress::{Answer, Coverage, State};
use scull_slurm::Client;
use scull_store::Store;
use scull_telemetry::Reports;

use super::looks::{answer_for, back_up, sessions_of};
use crate::{
    agent_status::{COVERAGE, ProbedNodes},
    config::Config,
};

/// When many jobs fall idle at once, the rest are asked about at later ticks.
const MOST_QUESTIONS_A_TICK: usize = 20;
/// The jobs that a script has submitted may have ended by then.
const ASK_AGAIN: Duration = Duration::from_secs(600);
const MOST_JOBS_NAMED: usize = 5;
/// A fault repeats in the record this seldom, and a hang may follow it slowly.
const FAULT_BEFORE_HANG_S: i64 = 600;

#[derive(Default)]
pub struct Jobs {
    by_run: HashMap<Run, Followed>,
    /// What the store has; `None` until it has been cleared of what an earlier agent left.
    nodes: Option<ProbedNodes>,
    told_of_blocked_at: Option<Timestamp>,
}

pub struct Followed {
    pub probed: Probed,
    /// How long this spell must have lasted for Slurm to be asked about its last step, or again.
    ask_after: Duration,
    /// Whether the store has its latest state.
    is_stored: bool,
    hang: Option<Hang>,
}

impl Jobs {
    /// `None` for a job none of whose nodes has a probe.
    pub fn of(&self, job: &Allocation) -> Option<&Followed> {
        self.by_run.get(&job.leader().run())
    }

    pub fn count(&self, state: State) -> usize {
        self.by_run.values().filter(|it| it.probed.progress.answer.state == state).count()
    }

    /// Takes in a tick's reports. `blames` is false in an outage, which is no node's fault.
    pub fn follow(
        &mut self,
        (config, store): (&Config, &Store),
        (allocations, reports): (&[Allocation], &Reports),
        now: Now,
        blames: bool,
    ) -> Result<()> {
        let (slurm, rule) = (config.slurm_client(), &config.progress);
        let (mut earlier, mut hangs) = (std::mem::take(&mut self.by_run), Vec::new());
        let mut questions = MOST_QUESTIONS_A_TICK;
        let mut coverage: Coverage = store.json_fact(COVERAGE)?.unwrap_or_default();
        let silent = || Answer::without_processes(State::Unknown, "no probe reports");
        for job in allocations.iter().filter(|it| !it.leader().completing) {
            let run = job.leader().run();
            let answer = answer_for(job, reports)?;
            if job.is_running() && (!reports.is_empty() || earlier.contains_key(&run)) {
                let cpus: u32 = job.components.iter().map(|part| part.resources.cpus).sum();
                let cpu_hours = f64::from(cpus) * config.tick.as_secs_f64() / HOUR_S as f64;
                coverage.add(now.time, cpu_hours, answer.as_ref().unwrap_or(&silent()));
            }
            let Some(answer) = answer.or_else(|| earlier.contains_key(&run).then(silent)) else {
                continue;
            };
            let before = earlier.remove(&run);
            let mut progress = Progress::after(
                before.as_ref().map(|it| &it.probed.progress),
                answer,
                now,
                config.tick,
            );
            if matches!(progress.answer.state, State::Stuck | State::Blocked) {
                let faults = store.faults_since(progress.since - FAULT_BEFORE_HANG_S)?;
                back_up(&mut progress.answer, job, &faults);
            }
            let (same, ended): (Vec<_>, Vec<_>) = before.into_iter().partition(|it| {
                (it.probed.progress.since, it.probed.progress.answer.state)
                    == (progress.since, progress.answer.state)
            });
            if let Some(hang) = ended.into_iter().find_map(|it| it.hang) {
                let has_recovered = progress.answer.state == State::Progressing;
                hangs.push((run.clone(), Hang { has_recovered, ..hang }));
            }
            let mut it = Followed::of(job, progress, same.first());
            it.ask_slurm(job, reports, (&slurm, rule), &mut questions);
            it.hang = it.as_hang(job.leader(), rule, now.time, blames);
            hangs.extend(it.hang.clone().map(|hang| (run.clone(), hang)));
            self.by_run.insert(run, it);
        }

        let (nodes, stored_nodes) = (ProbedNodes::of(reports), self.nodes.take());
        let users: HashMap<_, _> =
            allocations.iter().map(|it| (&it.leader().id, &it.leader().user)).collect();
        store.atomically(|| {
            match &stored_nodes {
                None => store.forget_progress(None)?,
                Some(_) => {
                    earlier.keys().try_for_each(|run| store.forget_progress(Some(&run.id)))?
                }
            }
            for (run, it) in
                self.by_run.iter().filter(|it| !it.1.is_stored || stored_nodes.is_none())
            {
                store.put_progress(&run.id, users[&run.id], &it.probed.progress)?;
            }
            store.set_json_fact(COVERAGE, &coverage)?;
            let slack_s = 3 * config.tick.as_secs() as i64 + 60;
            hangs.iter().try_for_each(|(run, hang)| store.put_hang(run, hang, slack_s))?;
            if stored_nodes.as_ref() == Some(&nodes) { Ok(()) } else { nodes.save(store) }
        })?;
        self.nodes = Some(nodes);
        Ok(())
    }

    /// For the admin, at most once an hour.
    pub fn alert_of_blocked(&mut self, rule: &ProgressRule, time: Timestamp) -> Option<Alert> {
        let is_blocked = |it: &Followed| {
            it.probed.progress.answer.state == State::Blocked
                && rule.is_lasting(&it.probed.progress, it.probed.circumstances)
        };
        let blocked = self
            .by_run
            .iter()
            .filter(|it| is_blocked(it.1))
            .sorted_by_key(|it| &it.0.id)
            .collect_vec();
        let (_, first) = blocked
            .first()
            .filter(|_| self.told_of_blocked_at.is_none_or(|at| time - at >= HOUR_S))?;
        self.told_of_blocked_at = Some(time);
        let ids = blocked.iter().take(MOST_JOBS_NAMED).map(|it| it.0.id.whole()).join(", ");
        let more = if blocked.len() > MOST_JOBS_NAMED { " and more" } else { "" };
        let detail = first.probed.progress.answer.suspects.first().map_or("", |it| &it.reason);
        Some(Alert {
            headline: printable(
                format!("Blocked on storage, a device or the network: job {ids}{more}; {detail}")
                    .trim_end_matches("; "),
            ),
            advice: Some(
                "The fault is likely in a file system, a GPU or the network, so no blocked job is stopped. `scull inspect JOB` says what it waits on.".into(),
            ),
        })
    }
}

impl Followed {
    /// `before` is the same spell at the last tick.
    fn of(job: &Allocation, progress: Progress, before: Option<&Followed>) -> Followed {
        let asked = before.filter(|_| job.steps.is_empty());
        let follows_failed_step =
            asked.is_some_and(|it| it.probed.circumstances.follows_failed_step);
        Followed {
            ask_after: asked.map_or(Duration::ZERO, |it| it.ask_after),
            is_stored: before
                .is_some_and(|it| it.probed.progress.answer.says_the_same(&progress.answer)),
            hang: None,
            probed: Probed {
                progress,
                circumstances: Circumstances {
                    is_interactive: job.leader().interactive,
                    follows_failed_step,
                },
            },
        }
    }

    /// Finds out whether an idle script has outlived a failed step, once that could matter.
    fn ask_slurm(
        &mut self,
        job: &Allocation,
        reports: &Reports,
        (slurm, rule): (&Client, &ProgressRule),
        questions: &mut usize,
    ) {
        let (leader, lasted) = (job.leader(), self.probed.progress.lasted);
        let may_matter = self.probed.progress.answer.state == State::Idle
            && lasted >= rule.idle.failed_step_matters_after().max(self.ask_after)
            && job.steps.is_empty()
            && !leader.interactive;
        if !may_matter || *questions == 0 {
            return;
        }
        *questions -= 1;
        let has_failed = slurm.has_last_step_failed(job).ok();
        let is_alone =
            || slurm.may_have_submitted(leader, &sessions_of(leader, reports)).is_ok_and(|it| !it);
        self.probed.circumstances.follows_failed_step = has_failed == Some(true) && is_alone();
        // Neither answer can change while the script sleeps.
        let is_settled = has_failed == Some(false) || self.probed.circumstances.follows_failed_step;
        self.ask_after = if is_settled { Duration::MAX } else { lasted + ASK_AGAIN };
    }

    /// An idle job is at no fault, unless its script only sleeps after a failed step. Even then its
    /// suspects say nothing of their node.
    fn as_hang(
        &self,
        job: &ActiveJob,
        rule: &ProgressRule,
        time: Timestamp,
        blames: bool,
    ) -> Option<Hang> {
        let Progress { answer, since, .. } = &self.probed.progress;
        let is_stuck = answer.state == State::Stuck;
        let is_fault =
            is_stuck || self.probed.circumstances.follows_failed_step && !answer.holds_up_ranks;
        ((is_fault || answer.state == State::Idle)
            && rule.is_lasting(&self.probed.progress, self.probed.circumstances))
        .then(|| Hang {
            user: job.user.clone(),
            state: answer.state,
            since: *since,
            until: time,
            node: answer.blamed_node().filter(|_| blames && is_stuck).map(Into::into),
            has_recovered: false,
            is_fault,
        })
    }
}
