//! The command line of [`user_commands`](crate::user_commands).

use std::path::Path;

use anyhow::{Context as _, Result, anyhow};
use clap::{Subcommand, ValueEnum};
use scull_cluster::{Level, printable};
use scull_store::Store;

use crate::{
    config::Config,
    context::Context,
    daemon,
    user_commands::{self, Caller, Command, Request, remote},
};

const NO_AGENT: &str = "\
this host doesn't know where scull's agent runs. Ask your cluster's admins to set access.agent in /etc/scull/scull.toml here.
Meanwhile, scull's notices are in your job's output, `scontrol update JobId=JOB Comment=scull=notify` keeps it from stopping a job, \
and `scontrol update JobId=JOB StartTime=now` releases one that it holds";

#[derive(Subcommand)]
pub enum Args {
    /// List your running jobs, and what scull sees of each
    Status,
    /// Say what a job used, why scull warned or stopped it, and what to do next
    Explain {
        /// A job's id, such as 12 or 12_3; or a node's name, for its health
        #[arg(value_name = "JOB|NODE")]
        job: String,
    },
    /// Tell scull to leave a job alone
    Keep {
        /// A waiting or running job, an array, or one task such as 12_3
        job: String,
    },
    /// Release your jobs that are held because similar ones kept failing
    Release {
        /// Only the hold that covers this job or array
        job: Option<String>,
    },
    /// Tell scull whether it was right about a job
    Label {
        /// A job that it warned or stopped
        job: String,
        /// After "wrong", it stops no job of that name for 30 days
        #[arg(value_name = "right|wrong", value_enum, ignore_case = true)]
        view: View,
    },
    /// Show or set how readily scull may stop your jobs
    Level {
        /// For jobs with no --scull option: off, notify (only warn), cautious, balanced or aggressive
        level: Option<Level>,
        /// Go back to the site's default
        #[arg(long, conflicts_with = "level")]
        clear: bool,
        /// Another user's, for an admin
        #[arg(long)]
        user: Option<String>,
    },
    /// Stop no job until `scull resume`
    Pause,
    /// End a pause
    Resume {
        /// Also restore the levels that fell back to notify
        #[arg(long)]
        budgets: bool,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum View {
    Right,
    Wrong,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let command = match args {
        Args::Status => Command::Status,
        Args::Explain { job } => Command::Explain { job: in_this_task(job) },
        Args::Keep { job } => Command::Keep { job: in_this_task(job) },
        Args::Label { job, view } => {
            Command::Label { job: in_this_task(job), was_right: view == View::Right }
        }
        Args::Level { level, clear, user } => Command::Level { user, level, clear },
        Args::Release { job } => Command::Release { job },
        Args::Pause => Command::Pause,
        Args::Resume { budgets } => Command::Resume { budgets },
    };
    print(command, context)
}

/// Has a command served, and prints its output.
pub fn print(command: Command, context: &Context) -> Result<()> {
    let output = serve(&Request { command, json: context.json }, context)?;
    let lines: Vec<_> = output
        .trim_end()
        .lines()
        .map(|line| if context.json { line.to_owned() } else { printable(line) })
        .collect();
    crate::output::line(&lines.join("\n"))
}

/// On the spot if this user may write the store, and else by the agent.
pub fn serve(request: &Request, context: &Context) -> Result<String> {
    let (config, is_writable) = (&context.config, Store::is_writable(&context.state_dir));
    let on_the_spot = || user_commands::serve(request, Caller::local(), config, &context.state_dir);
    let is_usual = context.state_dir == Config::default().state_dir;
    match config.access.agent.as_deref() {
        // A login node may have a store that no agent uses, and a pause there would pause nothing.
        Some(address) if is_writable && is_usual && !has_had_agent(&context.state_dir) => {
            let answer = remote::ask(config, address, request);
            answer.map_or_else(|_| on_the_spot(), |it| it.map_err(anyhow::Error::msg))
        }
        _ if is_writable => on_the_spot(),
        Some(address) => ask(config, address, request),
        // An admin has named a folder.
        None if !is_usual => on_the_spot(),
        None => {
            let (config, address) = as_the_plugin_has_it(config).context(NO_AGENT)?;
            ask(&config, &address, request)
        }
    }
}

/// For what only the running agent knows, even if this user may write the store.
pub fn serve_by_agent(request: &Request, context: &Context) -> Result<String> {
    match context.config.access.agent.as_deref() {
        Some(address) => ask(&context.config, address, request),
        None => serve(request, context),
    }
}

/// Not by opening the store, which a pause must not wait for.
fn has_had_agent(state_dir: &Path) -> bool {
    state_dir.join(daemon::LOCK_FILE).exists()
}

fn ask(config: &Config, address: &str, request: &Request) -> Result<String> {
    let meanwhile = match &request.command {
        Command::Keep { job } => {
            format!("`scontrol update JobId={job} Comment=scull=notify` keeps the job without it.")
        }
        Command::Release { job } => format!(
            "Nothing was released; `scontrol update JobId={} StartTime=now` does that without it.",
            job.as_deref().unwrap_or("JOB")
        ),
        _ => "If that lasts, tell your cluster's admins.".to_owned(),
    };
    let answer = remote::ask(config, address, request);
    answer.map_err(|why| anyhow!("{why}.\n{meanwhile}"))?.map_err(anyhow::Error::msg)
}

/// A login node with no config may still have the plugin, whose line says where the agent is.
fn as_the_plugin_has_it(config: &Config) -> Option<(Config, String)> {
    let (setup, mut config) = (config.slurm_client().setup().ok()?, config.clone());
    config.access.agent_user =
        setup.plugin_argument("agent_user").unwrap_or(config.access.agent_user);
    config.access.munge_socket =
        setup.plugin_argument("munge_socket").map(Into::into).or(config.access.munge_socket);
    Some((config, setup.plugin_argument("agent")?))
}

/// In an array's last task, `SLURM_JOB_ID` is the array's id too, and means the task.
pub fn in_this_task(job: String) -> String {
    match ["SLURM_JOB_ID", "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID"].map(std::env::var) {
        [Ok(own), Ok(array), Ok(task)] if own == job => format!("{array}_{task}"),
        _ => job,
    }
}
