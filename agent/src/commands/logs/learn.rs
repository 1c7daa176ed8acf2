//! `scull logs learn` and `scull logs replay`.

use std::time::Duration;

use anyhow::{Result, ensure};
use humantime_serde::re::humantime::parse_duration;
use scull_cluster::count;
use scull_logs::{Corpus, Miner, Model, replay::Replay};
use scull_report::logs::{Learned, replayed};
use scull_store::Store;

use super::files::Files;
use crate::{
    context::Context,
    log_site,
    model_registry::{self, NewModel},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// How much to learn from
    #[arg(long, value_name = "SPAN", default_value = "28d", value_parser = parse_span)]
    train: i64,
    /// A phrase that says a node is down; repeat it for more [default: logs.predict.terminal]
    #[arg(long, value_name = "PHRASE")]
    terminal: Vec<String>,
    /// The share of each chain to cut from its tail [default: logs.predict.prune]
    #[arg(long, value_name = "SHARE")]
    prune: Option<f32>,
}

#[derive(clap::Args)]
#[group(id = "replay")]
pub struct ReplayArgs {
    #[command(flatten)]
    learn: Args,
    /// How much to test before learning again
    #[arg(long, value_name = "SPAN", default_value = "7d", value_parser = parse_span)]
    test: i64,
}

fn parse_span(text: &str) -> Result<i64> {
    let (span, hour) = (parse_duration(text)?, Duration::from_secs(3600));
    ensure!((hour..=hour * 24 * 3650).contains(&span), "it must be from 1h to ten years");
    Ok(span.as_secs() as i64)
}

impl Args {
    fn corpus(&self, store: &Store, context: &Context) -> Result<Corpus> {
        let mut settings = context.config.logs.predict.clone();
        settings.prune = self.prune.unwrap_or(settings.prune);
        if !self.terminal.is_empty() {
            settings.terminal.clone_from(&self.terminal);
        }
        let mut corpus = self.files.corpus(settings, Miner::default(), store, context)?;
        if let strays @ 1.. = corpus.drop_strays() {
            note!("Left out {} dated weeks from the rest.", count(strays as u64, "line"));
        }
        Ok(corpus)
    }
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let store = Store::open(&context.state_dir)?;
    let model = Model::learn(args.corpus(&store, context)?, args.train)?;
    ensure!(
        !model.simulated || log_site::card(&store)?.is_none_or(|card| card.simulated),
        "these logs are simulated, and would replace the site's own model; name another folder with --state"
    );
    model_registry::save(&store, NewModel::Logs(&model), None, false)?;
    context.print(&Learned::of(&model), Learned::text)
}

pub fn run_replay(args: ReplayArgs, context: &Context) -> Result<()> {
    let store = Store::open(&context.state_dir)?;
    let replay = Replay::of(args.learn.corpus(&store, context)?, args.learn.train, args.test)?;
    log_site::put_replay(&store, &replay)?;
    context.print(&replay, replayed)
}
