//! `scull nodes check`, for NHC. A failure drains the node, so every doubt is a pass.

use std::{sync::mpsc, thread, time::Duration};

use anyhow::{Context as _, Result, anyhow, ensure};
use scull_cluster::printable;

use crate::{
    commands::user,
    context::Context,
    user_commands::{Command, Request, node::Checked},
};

/// Within the 5 s that NHC gives a command.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// Its name in Slurm [default: this host's short name]
    #[arg(env = "SLURMD_NODENAME")]
    node: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    match ask(args.node, context) {
        Ok(checked) => say(&checked, context.json),
        Err(error) => pass_in_doubt(&error, context.json),
    }
}

pub fn pass_in_doubt(error: &anyhow::Error, json: bool) -> Result<()> {
    say(&Checked { passes: true, standing: None, why: format!("not judged: {error:#}") }, json)
}

fn say(checked: &Checked, json: bool) -> Result<()> {
    crate::output::line(&if json {
        serde_json::to_string(checked)?
    } else {
        printable(&checked.why)
    })?;
    ensure!(checked.passes, "this node is an outlier");
    Ok(())
}

fn ask(node: Option<String>, context: &Context) -> Result<Checked> {
    let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    let node = node.or(host.split('.').next().map(str::to_owned)).context("no host name")?;
    let (config, state_dir) = (context.config.clone(), context.state_dir.clone());
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let request = Request { command: Command::CheckNode { node }, json: true };
        sender.send(user::serve(&request, &Context { config, state_dir, json: true }))
    });
    let answer =
        receiver.recv_timeout(PATIENCE).map_err(|_| anyhow!("the agent is too slow"))??;
    Ok(serde_json::from_str(&answer)?)
}
