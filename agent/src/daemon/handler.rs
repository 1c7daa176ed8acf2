//! Serves one request. Whatever goes wrong here, the connection closes and the job runs.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use scull_cluster::RawJobId;
use scull_engine::{Choice, ChoiceKey, hold::Submitted};
use scull_protocol::{Answer, Exchange, Moment, Request};

use super::{
    agent::{Agent, lock},
    late_dependents::LateDependent,
    metrics::METRICS,
    verdicts::Verdicts,
    watch,
};
use crate::{
    context::now,
    user_commands::{self, Caller, Command, Session},
};

pub fn serve(verdicts: &Verdicts, mut exchange: Exchange) -> Result<()> {
    let (agent, uid, request) = (&verdicts.decider.agent, exchange.uid, exchange.request.clone());
    let reported = match &request.moment {
        Moment::Command { command } => {
            let config = agent.config();
            let run = || {
                let caller = Caller::remote(uid, &config)?;
                let request: user_commands::Request = serde_json::from_value(command.clone())?;
                match &request.command {
                    Command::LatestLook { job } => latest_look(agent, caller, job),
                    _ => user_commands::serve(&request, caller, &config, &agent.state_dir),
                }
            };
            return exchange.reply(run().map_err(|error| format!("{error:#}")));
        }
        // The listener takes root's.
        Moment::Report(_) => {
            exchange.reply(Err("only root's reports count".into()))?;
            bail!("user {uid} sent a probe's report, and only root's count");
        }
        Moment::Submit(it) => {
            let [name, level] =
                [&it.name, request.level.as_deref().unwrap_or_default()].map(Submitted::clipped);
            lock(&agent.submissions).add(Submitted { uid, at: now(), name, level });
            None
        }
        Moment::Launch { job_id } => Some((*job_id, None)),
        Moment::Step(step) => Some((step.job_id, Some(step.number))),
    };
    if let Some((job, step)) = reported {
        let (level, checkpoint) = (request.level.clone(), request.checkpoint.clone());
        let Request { step_only, requeue, script_ignores_signal, .. } = request;
        let choice =
            Choice { at: now(), level, step_only, requeue, checkpoint, script_ignores_signal };
        lock(&agent.unverified).add(ChoiceKey { job: RawJobId(job), step, uid }, choice);
    }
    let late = match &request.moment {
        Moment::Submit(submission) => verdicts.late_dependent(submission)?,
        _ => None,
    };
    if let Some(LateDependent::Refused(message)) = late {
        { exchange }.answer(&Answer::Stop { message });
        return Ok(());
    }
    let (began, mut plugin) = (Instant::now(), Some(exchange));
    let case = verdicts.assess(uid, &request);
    METRICS.note_verdict(began.elapsed().as_secs_f64());
    let decided = case
        .and_then(|case| case.map_or(Ok(()), |case| verdicts.decide(case, &request, &mut plugin)));
    if let Some(mut unanswered) = plugin {
        unanswered.answer(&Answer::Pass);
    }
    if let Some(LateDependent::ToHold(conditions)) = late {
        verdicts.hold_new_dependent(conditions)?;
    }
    decided
}

/// The probes' reports are only in the agent's memory, so no session can serve this.
fn latest_look(agent: &Agent, caller: Caller, spelling: &str) -> Result<String> {
    let config = agent.config();
    let (id, _) =
        Session { config: &config, store: &agent.open_store()?, caller }.present_job(spelling)?;
    let job = agent.slurm.allocation_of(&id)?.context("it is not one running job or task")?;
    watch::latest_look(&job, &agent.probes.fresh(config.tick))
}
