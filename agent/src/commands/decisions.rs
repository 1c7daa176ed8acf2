//! `scull decisions`: the agent's record.

use anyhow::Result;
use scull_policy::{Decision, Timestamp, notice::summary};
use scull_report::date_and_time;
use scull_store::Store;

use crate::{
    context::{Context, parse_since},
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
    let mut decisions: Vec<Decision> = store.acts_since(args.since.unwrap_or(Timestamp::MIN))?;
    if let Some(spelling) = &args.job {
        let session = Session { config: &context.config, store: &store, caller: Caller::local() };
        let id = session.past_job(spelling).unwrap_or(spelling.into());
        decisions.retain(|it| it.job.as_ref().is_some_and(|run| run.id.is_under(&id)));
    }
    decisions.retain(|it| args.user.as_ref().is_none_or(|user| *user == it.user));
    context.print(&decisions, |decisions| {
        // Each line says what came of a decision, so it has the time of that.
        let mut decisions: Vec<_> = decisions.iter().collect();
        decisions.sort_by_key(|it| it.outcome_at);
        let line = |decision: &&Decision| {
            format!("{}  {}\n", date_and_time(decision.outcome_at), summary(decision))
        };
        if decisions.is_empty() {
            "No warning or stop is on record.".to_owned()
        } else {
            decisions.iter().map(line).collect()
        }
    })
}
