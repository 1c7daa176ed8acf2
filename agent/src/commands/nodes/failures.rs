//! `scull nodes failures` and `scull nodes quarantine`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use humantime_serde::re::humantime::parse_duration;
use scull_nodes::{
    Size,
    quarantine::{Replay, Rule, Stakes},
    suspects,
};
use scull_report::nodes::{failures::Statistics, quarantine::Advice};
use scull_store::Store;

use super::record::{self, Record};
use crate::context::Context;

const LONGEST_REPLAYED: Duration = Duration::from_secs(3650 * 86_400);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    replay: QuarantineArgs,
    /// How long to keep jobs off a node after it fails, in the replay
    #[arg(long, value_name = "SPAN", default_value = "48h", value_parser = parse_duration)]
    quarantine: Duration,
}

#[derive(clap::Args)]
pub struct QuarantineArgs {
    /// A table of time,node[,kind], or saved `sacctmgr -P show event`. With none, asks Slurm
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    record: record::Args,
    /// The work that one failure under an ordinary job destroys
    #[arg(long, value_name = "NODE_HOURS", default_value_t = 256)]
    failure_cost: u32,
}

impl QuarantineArgs {
    fn load(&self, context: &Context) -> Result<(Record, Stakes)> {
        let most_share = context.config.nodes.clone().unwrap_or_default().brakes.share;
        let stakes = Stakes { failure_cost: self.failure_cost.into(), most_share };
        Ok((self.record.load(self.file.as_deref(), context)?, stakes))
    }
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    ensure!(args.quarantine <= LONGEST_REPLAYED, "--quarantine is past the limit of ten years");
    let (Record { sifted, fleet, size_is_unknown, .. }, stakes) = args.replay.load(context)?;
    let replay = Replay { failures: &sifted.failures, fleet: &fleet, stakes };
    let rule = Rule::fixed(Size::Node, args.quarantine.as_secs_f64() / 3600.0);
    // A file may be of any cluster, so the store's jobs say nothing about its nodes.
    let jobs = match args.replay.file.is_none() && Store::is_writable(&context.state_dir) {
        true => {
            Store::open_existing(&context.state_dir)?.history_since(args.replay.record.since())?
        }
        false => Vec::new(),
    };
    let suspects = (!jobs.is_empty()).then(|| suspects::find(&jobs));
    let statistics = Statistics::of(&sifted, &fleet, size_is_unknown, replay.score(rule), suspects);
    context.print(&statistics, Statistics::text)
}

pub fn run_quarantine(args: QuarantineArgs, context: &Context) -> Result<()> {
    let (Record { sifted, fleet, size_is_unknown, .. }, stakes) = args.load(context)?;
    let replay = Replay { failures: &sifted.failures, fleet: &fleet, stakes };
    context.print(&Advice::of(replay, size_is_unknown), Advice::text)
}
