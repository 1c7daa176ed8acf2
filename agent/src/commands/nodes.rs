//! `scull nodes`: sensors, failures, quarantine and health.

pub mod check;
mod failures;
mod rank;
pub mod record;
mod sensors;

use anyhow::Result;
use clap::Subcommand;
use scull_cluster::Timestamp;
use scull_report::nodes::acts;
use scull_store::Store;

use crate::{
    context::{Context, parse_since},
    output::Listing,
};

#[derive(Subcommand)]
pub enum Args {
    /// Find the nodes whose sensors read differently from similar nodes'
    Sensors(sensors::Args),
    /// Show how often and where nodes fail
    Failures(failures::Args),
    /// Replay quarantines of every size and duration, and recommend one
    Quarantine(failures::QuarantineArgs),
    /// Order the nodes by health, with reasons
    Rank(rank::Args),
    /// List what the agent did about nodes, or would have done
    Acts {
        /// Also those that have ended, back to a date or a span such as 30d
        #[arg(long, value_name = "WHEN", value_parser = parse_since)]
        since: Option<Timestamp>,
    },
    /// For NHC: fail if this node's sensors are far from its peers'
    Check(check::Args),
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    match args {
        Args::Sensors(args) => sensors::run(args, context),
        Args::Failures(args) => failures::run(args, context),
        Args::Quarantine(args) => failures::run_quarantine(args, context),
        Args::Rank(args) => rank::run(args, context),
        Args::Acts { since } => {
            let store = Store::open_existing(&context.state_dir)?;
            let mut listing = Listing::with_columns(context.json, &acts::TITLES);
            store.each_standing_since(since.unwrap_or(Timestamp::MAX), |act| {
                listing.add_row(&act, || acts::cells(&act))
            })?;
            listing.finish("No act on nodes stands. To see those that have ended, pass --since.")
        }
        Args::Check(args) => check::run(args, context),
    }
}
