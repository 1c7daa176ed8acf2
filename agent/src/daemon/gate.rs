//! Serves one request. Whatever goes wrong here, the connection closes and the job runs.

use std::time::Instant;

use anyhow::{Result, bail};
use scull_policy::{
    decision::{Moment, Outcome, Scope},
    level::Verdict,
    rules::Action,
};
use scull_protocol::{self as protocol, Answer, Exchange};
use scull_store::{Choice, ChoiceKey};

use super::{Agent, carry_out::carry_out, ledger::Entry, metrics::METRICS, terms::JobPolicy};
use crate::{
    context::now,
    user_commands::{Caller, UserCommands},
};

pub fn serve(agent: &Agent, mut exchange: Exchange) -> Result<()> {
    let (uid, request) = (exchange.uid, exchange.request.clone());
    let reported = match &request.moment {
        protocol::Moment::Command { command } => {
            return exchange
                .reply(run_command(agent, uid, command).map_err(|error| format!("{error:#}")));
        }
        protocol::Moment::Submit(_) => None,
        protocol::Moment::Launch { job_id } => Some((*job_id, None)),
        protocol::Moment::Step(step) => Some((step.job_id, Some(step.number))),
    };
    let began = Instant::now();
    let judged = agent.judge_request(uid, &request);
    METRICS.note_verdict(began.elapsed().as_secs_f64());
    let answered = match judged {
        Ok(Some((entry, terms))) if entry.decision.outcome == Outcome::Acting => {
            apply(agent, entry, terms, exchange)
        }
        other => {
            exchange.answer(&Answer::Pass);
            other.map(drop)
        }
    };
    // After the answer, so that the job doesn't wait for the disk.
    let Some((raw_job_id, step)) = reported else { return answered };
    let choice = Choice {
        at: now(),
        level: request.level,
        step_only: request.step_only,
        checkpoint: request.checkpoint,
    };
    agent.store().put_choice(ChoiceKey { raw_job_id, step, uid }, &choice).and(answered)
}

fn run_command(agent: &Agent, uid: u32, command: &serde_json::Value) -> Result<String> {
    let config = agent.config();
    let caller = Caller::of(uid, &config)?;
    // A connection of its own, so that a slow command holds up no verdict.
    let store = agent.store().reopen()?;
    UserCommands { config: &config, store: &store, caller, is_remote: true }
        .serve(&serde_json::from_value(command.clone())?)
}

fn apply(agent: &Agent, mut entry: Entry, terms: JobPolicy, mut exchange: Exchange) -> Result<()> {
    let decision = &entry.decision;
    let words = agent.words_for_owner(decision, terms);
    let (message, stops) = (words.join("\n"), decision.verdict == Verdict::Stop);
    let needs_slurm = match decision.moment {
        Moment::Step => decision.scope == Scope::Job,
        Moment::Launch => decision.action.requeues(),
        _ => false,
    };
    if !exchange.answer(&if stops { Answer::Stop { message } } else { Answer::Warn { message } }) {
        agent.settle(&mut entry, Outcome::Undelivered)?;
        bail!(
            "a verdict came too late for the plugin, so its job ran; if that is common, raise deadline_ms"
        );
    }
    // The plugin waits on the open exchange, so the script can't go on or end before this.
    if stops && needs_slurm && carry_out(&agent.slurm, decision) == Outcome::Failed {
        entry.decision.action = Action::CancelStep;
        entry.decision.scope = if entry.decision.step.is_some() { Scope::Step } else { Scope::Job };
    }
    drop(exchange);
    agent.settle(&mut entry, Outcome::Done)?;
    if stops {
        agent.write_to_owner(&entry.decision, &words)?;
    }
    Ok(())
}
