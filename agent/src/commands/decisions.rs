//! `scull decisions`: the agent's record.

use anyhow::Result;
use scull_cluster::Timestamp;
use scull_engine::{Decision, notice::summary};
use scull_report::date_and_time;
use scull_store::Store;

use crate::{
    context::{Context, parse_since},
    output::Listing,
    user_commands::{Caller, Session},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only those about this job, array or array task
    job: Option<String>,
    /// Only those about this user's jobs
    #[arg(long)]
    user: Option<String>,
    /// Only those made since a date, or within a span such as 30d
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let store = Store::open_existing(&context.state_dir)?;
    let session = Session { config: &context.config, store: &store, caller: Caller::local() };
    let id =
        args.job.as_deref().map(|spelling| session.past_job(spelling).unwrap_or(spelling.into()));
    let mut listing = Listing::new(context.json);
    // Each line of text says what came of a decision, so it has the time of that.
    store.each_act_since(args.since.unwrap_or(Timestamp::MIN), !context.json, |it: Decision| {
        let is_wanted = args.user.as_ref().is_none_or(|user| *user == it.user)
            && id.as_ref().is_none_or(|id| it.job.as_ref().is_some_and(|run| run.id.is_under(id)));
        let line = || format!("{}  {}\n", date_and_time(it.outcome_at), summary(&it));
        if is_wanted { listing.add(&it, line) } else { Ok(()) }
    })?;
    listing.finish("No warning or stop is on record.")
}
