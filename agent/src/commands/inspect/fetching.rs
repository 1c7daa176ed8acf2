//! Fetches a job's recording from the store or the agent.

use std::{thread::sleep, time::Duration};

use anyhow::{Context as _, Result};
use scull_cluster::count;
use scull_progress::Recording;

use crate::{
    commands::user,
    context::Context,
    user_commands::{Command, Request, recordings::Kept},
};

/// As shipped, the agent serves one user a hundred requests a second.
const BETWEEN_PIECES: Duration = Duration::from_millis(10);

/// One look for each of the job's notices. If it has had none, the latest look at it.
pub fn recording_of(job: String, context: &Context) -> Result<Recording> {
    let list = Request { command: Command::Recordings { job: job.clone() }, json: true };
    let kept: Vec<Kept> = serde_json::from_str(&user::serve(&list, context)?)?;
    let Some((first, later)) = kept.split_first() else {
        let request = Request { command: Command::LatestLook { job: job.clone() }, json: false };
        let text = user::serve_by_agent(&request, context)
            .with_context(|| format!("there is nothing to record of job {job}"))?;
        note!("The probe has led to no notice for this job, so this is its latest look.");
        return Recording::parse(&text);
    };
    let mut recording = fetch(first, context)?;
    for kept in later {
        recording.looks.extend(fetch(kept, context)?.looks);
    }
    note!("This is what was seen at the time of {}.", count(kept.len() as u64, "notice"));
    Ok(recording)
}

fn fetch(&Kept { decision, pieces }: &Kept, context: &Context) -> Result<Recording> {
    let piece = |piece| {
        sleep(BETWEEN_PIECES);
        let command = Command::RecordingPiece { decision, piece };
        user::serve(&Request { command, json: false }, context)
    };
    let text: String = (0..pieces).map(piece).collect::<Result<_>>()?;
    Recording::parse(&text).context("can't read the recording that scull has kept")
}
