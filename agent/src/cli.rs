//! The command line.

use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{commands::*, config::Config, context::Context, daemon};

/// The commands by who needs them, as `--help` lists them.
const GROUPS: [(&str, &str); 6] = [
    ("For your own jobs", "top status explain inspect keep label level release waste"),
    ("For an admin: setting up and running", "init check agent pause resume backup"),
    ("For an admin: what scull did", "report decisions digest"),
    (
        "For an admin: history and models",
        "import import-power jobs train replay retrain models rollback score simulate",
    ),
    ("For an admin: nodes and checkpoints", "nodes logs checkpoint"),
    ("Help", "completions man"),
];

/// Finds hung and doomed jobs on a Slurm cluster, and stops them from burning hours.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    /// The config file [default: /etc/scull/scull.toml, if it is there]
    #[arg(long, global = true, value_name = "FILE", env = "SCULL_CONFIG", display_order = 100)]
    config: Option<PathBuf>,
    /// The folder for history, models and records [default: the config's state_dir]
    #[arg(long, global = true, value_name = "DIR", display_order = 101)]
    state: Option<PathBuf>,
    /// Print JSON instead of text
    #[arg(long, global = true, display_order = 102)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Look at the cluster, and write a first config
    Init(init::Args),
    /// Run the daemon that judges jobs
    Agent,
    /// Try every part of the set-up, and say how to fix what is wrong
    Check,
    /// Show where the hours went, from a file of sacct's or from the agent
    Waste(waste::Args),
    /// Load job history from files or the live sacct
    Import(import::Args),
    /// Load finished jobs' power, for training
    ImportPower(import_power::Args),
    /// List the stored jobs
    Jobs(jobs::Args),
    /// Train a model on this cluster's jobs
    #[command(subcommand)]
    Train(Train),
    /// Show what scull would have done to the latest jobs of a history
    #[command(subcommand)]
    Replay(Replay),
    /// Put new models in force if they have done better, and train the next
    Retrain(retrain::Args),
    /// List the trained models
    Models,
    /// Go back to the previous model
    Rollback(models::RollbackArgs),
    #[command(flatten)]
    User(user::Args),
    /// List the running jobs by the hours that they have wasted so far
    Top(top::Args),
    /// Say whether a job, or processes on this machine, still make progress
    Inspect(inspect::Args),
    /// Score one step's power, minute by minute
    Score(score::Args),
    /// Write a simulated history with power
    Simulate(simulate::Args),
    /// Show the hours that stops saved, and the good work that they cost
    Report(report::Args),
    /// Print the weekly summary email
    Digest(digest::Args),
    /// Copy the state folder, even while the agent runs
    Backup(backup::Args),
    /// List the agent's warnings and stops, with their reasons
    Decisions(decisions::Args),
    /// Find failing nodes, and show what is done about them
    #[command(subcommand)]
    Nodes(nodes::Args),
    /// Find hardware errors in logs, and predict node failures from them
    #[command(subcommand)]
    Logs(logs::Args),
    /// Plan checkpoints, list those asked for, or say that one is written
    #[command(subcommand)]
    Checkpoint(checkpoint::Args),
    #[command(flatten)]
    Reference(reference::Args),
}

#[derive(Subcommand)]
enum Train {
    /// The models that judge a job at submit, at launch and before each step
    Static(train_static::Args),
    /// The network that judges a running step by its power
    Dynamic(train_dynamic::Args),
}

#[derive(Subcommand)]
enum Replay {
    /// Judging a job before it runs
    Static(replay_static::Args),
    /// Judging a running step by its power
    Dynamic(replay_dynamic::Args),
}

impl Cli {
    /// From this process's arguments.
    pub fn read() -> Cli {
        let command = Cli::command();
        let row = |name| {
            let about = command.find_subcommand(name).and_then(|it| it.get_about());
            format!("  {name:13} {}\n", about.map(ToString::to_string).unwrap_or_default())
        };
        let group = |(title, names): (_, &'static str)| {
            format!("{title}:\n{}\n", names.split(' ').map(row).collect::<String>())
        };
        let template = format!(
            "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}Options:\n{{options}}\n\n`scull COMMAND --help` says more of each.",
            GROUPS.map(group).concat()
        );
        Cli::from_arg_matches(&command.help_template(template).get_matches())
            .unwrap_or_else(|it| it.exit())
    }

    pub fn run(self) -> Result<()> {
        if let Command::Init(args) = &self.command {
            return init::run(args, self.config, self.state, self.json);
        }
        let config = match (Config::load(self.config.as_deref()), &self.command) {
            // The emergency brake must work while the config is half edited.
            (Err(_), Command::User(user::Args::Pause)) if self.state.is_some() => Config::default(),
            (Err(error), Command::User(user::Args::Pause)) => {
                return Err(
                    error.context("to pause all the same, name the state folder with --state")
                );
            }
            (Err(error), Command::Nodes(nodes::Args::Check(_))) => {
                return nodes::check::pass_in_doubt(&error, self.json);
            }
            (Err(error), Command::Checkpoint(checkpoint::Args::Done(_))) => {
                checkpoint::done::carry_on(&error);
                return Ok(());
            }
            (Err(error), Command::Check | Command::User(user::Args::Status)) => {
                return Err(error.context(
                    "the config is bad, so a reload is refused and a running agent keeps its old one",
                ));
            }
            (_, Command::Reference(_)) => Config::default(),
            (_, Command::Inspect(args)) if args.job.is_none() => Config::default(),
            (loaded, _) => loaded?,
        };
        let state_dir = self.state.unwrap_or_else(|| config.state_dir.clone());
        let context = &Context { config, state_dir, json: self.json };
        match self.command {
            Command::Init(_) => unreachable!("it needs no config, and has run"),
            Command::Agent => daemon::run(context),
            Command::Check => check::run(context),
            Command::Waste(args) => waste::run(args, context),
            Command::Import(args) => import::run(args, context),
            Command::ImportPower(args) => import_power::run(args, context),
            Command::Jobs(args) => jobs::run(args, context),
            Command::Train(Train::Static(args)) => train_static::run(args, context),
            Command::Train(Train::Dynamic(args)) => train_dynamic::run(args, context),
            Command::Replay(Replay::Static(args)) => replay_static::run(args, context),
            Command::Replay(Replay::Dynamic(args)) => replay_dynamic::run(args, context),
            Command::Retrain(args) => retrain::run(args, context),
            Command::Models => models::list(context),
            Command::Rollback(args) => models::roll_back(args, context),
            Command::User(args) => user::run(args, context),
            Command::Top(args) => top::run(args, context),
            Command::Inspect(args) => inspect::run(args, context),
            Command::Score(args) => score::run(args, context),
            Command::Simulate(args) => simulate::run(args, context),
            Command::Report(args) => report::run(args, context),
            Command::Digest(args) => digest::run(args, context),
            Command::Backup(args) => backup::run(args, context),
            Command::Decisions(args) => decisions::run(args, context),
            Command::Nodes(args) => nodes::run(args, context),
            Command::Logs(args) => logs::run(args, context),
            Command::Checkpoint(args) => checkpoint::run(args, context),
            Command::Reference(args) => reference::run(args, Cli::command()),
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let grouped = GROUPS.iter().flat_map(|group| group.1.split(' ')).sorted().collect_vec();
        assert_eq!(
            grouped,
            Cli::command().get_subcommands().map(|it| it.get_name()).sorted().collect_vec()
        );
    }
}
