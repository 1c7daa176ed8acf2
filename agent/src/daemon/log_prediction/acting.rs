//! Writes an act down, does it unless shadow mode or a pause forbids, and writes down how it went.

use anyhow::Result;
use log::info;
use scull_checkpoint::{CheckpointedJob, Intervention, Past, Written, measured_cost};
use scull_cluster::{Allocation, Outcome, Run, printable};
use scull_engine::{CheckpointRequest, Choices, unmet};
use scull_store::Store;

use crate::daemon::agent::Agent;

/// How far back a requeued job's checkpoints say what the next will take.
const EARLIER_RUNS_S: i64 = 7 * 86_400;

/// The agent, with a connection of the thread's own.
pub struct Actor<'a> {
    pub agent: &'a Agent,
    pub store: &'a Store,
}

impl Actor<'_> {
    /// Does the act that `propose` gives, if it gives one. That runs in the transaction that
    /// records it, so that a plan and a prediction can't both signal, and no objection is missed.
    /// An act that comes with a note is held back by what that says.
    pub fn act(
        &self,
        propose: impl FnOnce() -> Result<Option<Intervention>>,
        carry_out: impl FnOnce() -> Result<()>,
    ) -> Result<Option<Intervention>> {
        let recorded = self.store.atomically(|| {
            let Some(mut act) = propose()? else { return Ok(None) };
            if act.note.is_none() && self.store.paused_since()?.is_some() {
                act.note = Some("scull is paused".to_owned());
            }
            act.outcome = match (&act.note, self.agent.config().enforces()) {
                (Some(_), _) => Outcome::HeldBack,
                (None, true) => Outcome::Acting,
                (None, false) => Outcome::Shadow,
            };
            Ok(Some((self.store.record(&act)?, act)))
        })?;
        let Some((id, mut act)) = recorded else { return Ok(None) };
        if act.outcome == Outcome::Acting {
            act.note = carry_out().err().map(|error| format!("{error:#}"));
            act.outcome = if act.note.is_none() { Outcome::Done } else { Outcome::Failed };
            self.store.amend(id, &act)?;
        }
        info!("{}", printable(&act.words()));
        Ok(Some(act))
    }

    /// Sends a job its signals, if `propose` makes an act of its past ones.
    pub fn signal_if(
        &self,
        request: &CheckpointRequest<'_>,
        propose: impl FnOnce(&Past, CheckpointedJob) -> Option<Intervention>,
    ) -> Result<Option<Intervention>> {
        let leader = request.allocation.leader();
        let job = CheckpointedJob::of(request.allocation, request.signal_name(), request.cost_s());
        let send = || {
            request
                .signals
                .iter()
                .try_for_each(|&it| self.agent.slurm.apply(&scull_engine::signal_to(leader, it)))
        };
        self.act(|| Ok(propose(&self.past(&leader.run())?, job)), send)
    }

    /// Records that a job which asked for signals can't be sent one, and tells its owner why. `act`
    /// is what would have been done; it is said once for the plan, and once for each node.
    pub fn excuse(
        &self,
        allocation: &Allocation,
        choices: &Choices,
        act: impl FnOnce(CheckpointedJob) -> Intervention,
    ) -> Result<()> {
        let (Some((asked, why)), leader) = (unmet(allocation, choices), allocation.leader()) else {
            return Ok(());
        };
        let earlier = self.store.acts_under::<Intervention>(&leader.id, leader.start)?;
        let act = Intervention {
            note: Some(why.clone()),
            ..act(CheckpointedJob::of(allocation, asked, 0))
        };
        if earlier.iter().all(|it| act.node.is_some() && it.node != act.node) {
            self.act(|| Ok(Some(act)), || Ok(()))?;
            if self.agent.config().enforces() {
                self.agent
                    .try_to(&leader.tell(format!("can't ask this job to checkpoint: {why}.")));
            }
        }
        Ok(())
    }

    /// How a job asked to be signalled, at the cost that its checkpoints have had.
    pub fn request<'a>(
        &self,
        job: &'a Allocation,
        choices: &Choices,
    ) -> Result<Option<CheckpointRequest<'a>>> {
        let Some(request) =
            CheckpointRequest::of(job, choices, self.agent.config().checkpoint.cost)
        else {
            return Ok(None);
        };
        let (leader, since) = (job.leader(), job.leader().start - EARLIER_RUNS_S);
        let mut written = self.store.acts_under::<Written>(&leader.id, since)?;
        written.retain(|it| it.user == leader.user);
        Ok(Some(CheckpointRequest {
            cost: measured_cost(&written).unwrap_or(request.cost),
            ..request
        }))
    }

    pub fn past(&self, run: &Run) -> Result<Past> {
        let (acts, enforces) = (
            self.store.acts_under::<Intervention>(&run.id, run.start)?,
            self.agent.config().enforces(),
        );
        let written = self.store.acts_under::<Written>(&run.id, run.start)?;
        let past = Past::of(run.start, acts.iter().filter(|act| act.outcome.counts(enforces)));
        Ok(past.with_written(written.iter().map(|it| it.at).max()))
    }
}
