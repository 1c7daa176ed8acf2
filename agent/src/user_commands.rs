//! The commands that users run too. Whoever may write the store is served on the spot; anyone
//! else is served by the agent, as the user that munge says they are.

mod checkpoint;
mod explain;
mod holds;
pub mod inspect;
mod instructions;
pub mod node;
pub mod recordings;
pub mod remote;
mod reply;
mod request;
mod review;
mod session;
mod status;
mod top;
mod waste;

use std::path::Path;

use anyhow::{Result, bail};
use scull_store::Store;

pub use self::{
    request::{Command, Request},
    session::{Caller, Session},
};
use crate::config::Config;

pub fn serve(
    request: &Request,
    caller: Caller,
    config: &Config,
    state_dir: &Path,
) -> Result<String> {
    let may_be_cut = caller.is_remote
        && matches!(request.command, Command::Explain { .. } | Command::Inspect { .. });
    let (json, text) = match request.command {
        // With no store, which a full disk may refuse to open.
        Command::Pause => instructions::pause(&caller, state_dir)?,
        _ => run(
            &request.command,
            Session { config, store: &Store::open_existing(state_dir)?, caller },
        )?,
    };
    Ok(match (request.json, may_be_cut) {
        (true, true) => reply::json_that_fits(json),
        (true, false) => json.to_string(),
        (false, true) => reply::text_that_fits(text),
        (false, false) => text,
    })
}

fn run(command: &Command, session: Session<'_>) -> Result<session::Output> {
    match command {
        Command::Status => session.status(),
        Command::Top { skipped } => session.top(*skipped),
        Command::Explain { job } => match (session.store.health(job)?, session.past_job(job)) {
            (Some((health, at)), Err(_)) => session.explain_node(&health, at),
            (None, Err(why)) if job.starts_with(char::is_alphabetic) => {
                bail!(
                    "{why}, nor a node that scull has ranked; it ranks them if its config has [nodes]"
                )
            }
            (_, id) => session.explain(&id?),
        },
        Command::Inspect { job } => session.inspect(job),
        Command::Recordings { job } => session.recordings(&session.past_job(job)?),
        Command::RecordingPiece { decision, piece } => session.recording_piece(*decision, *piece),
        Command::LatestLook { .. } => {
            bail!("only the agent has that, and the config has no access.agent to find it by")
        }
        Command::CheckNode { node } => session.check_node(node),
        Command::CheckpointDone { job, ago_s } => session.checkpoint_done(job, *ago_s),
        Command::Keep { job } => session.keep(job),
        Command::Label { job, was_right } => session.label(&session.past_job(job)?, *was_right),
        Command::Level { user, level, clear } => session.level(user.as_deref(), *level, *clear),
        Command::Release { job } => session.release(job.as_deref()),
        Command::Waste { filter, by } => session.waste(filter, *by),
        Command::Pause => instructions::pause(&session.caller, session.store.state_dir()),
        Command::Resume { budgets } => session.resume(*budgets),
    }
}
