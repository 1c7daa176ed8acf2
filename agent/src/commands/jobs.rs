//! `scull jobs`: the stored history.

use anyhow::Result;
use scull_cluster::{Job, State, Timestamp, span};
use scull_report::{SIMULATED, date_and_time};
use scull_store::Store;
use serde::Serialize;

use crate::{
    context::{Context, parse_since},
    output::{self, Listing},
};

const TITLES: [&str; 9] =
    ["Job", "User", "State", "Submitted", ">Ran", ">Limit", ">Nodes", ">CPUs", "Name"];

#[derive(clap::Args)]
pub struct Args {
    /// Only this user's jobs
    #[arg(long)]
    user: Option<String>,
    /// Only those submitted since a date, or within a span such as 30d
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
}

#[derive(Serialize)]
struct Listed<'a> {
    id: &'a str,
    user: &'a str,
    name: &'a str,
    state: State,
    time_limit_s: Option<i64>,
    elapsed_s: i64,
    nodes: u32,
    cpus: u32,
    gpus: u32,
    account: &'a str,
    partition: &'a str,
    submit: Timestamp,
    start: Option<Timestamp>,
    end: Timestamp,
    node_list: &'a str,
    steps: usize,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let store = Store::open_existing(&context.state_dir)?;
    if !context.json && store.is_simulated()? {
        output::line(SIMULATED.strip_suffix('\n').unwrap_or_default())?;
    }
    let mut listing = Listing::with_columns(context.json, &TITLES);
    store.each_submitted(args.since.unwrap_or(Timestamp::MIN), args.user.as_deref(), |job| {
        listing.add_row(&Listed::of(job), || cells(job))
    })?;
    listing.finish("No such job is stored.")
}

impl Listed<'_> {
    fn of(job: &Job) -> Listed<'_> {
        Listed {
            id: &job.id,
            user: &job.user,
            name: &job.name,
            state: job.state,
            time_limit_s: job.time_limit_s,
            elapsed_s: job.elapsed_s,
            nodes: job.resources.nodes,
            cpus: job.resources.cpus,
            gpus: job.resources.gpus,
            account: &job.account,
            partition: &job.partition,
            submit: job.submit,
            start: job.start,
            end: job.end,
            node_list: &job.node_list,
            steps: job.steps.len(),
        }
    }
}

fn cells(job: &Job) -> Vec<String> {
    vec![
        job.id.to_string(),
        job.user.to_string(),
        job.state.name().to_owned(),
        date_and_time(job.submit),
        span(job.elapsed_s as f64),
        job.time_limit_s.map_or("none".to_owned(), |it| span(it as f64)),
        job.resources.nodes.to_string(),
        job.resources.cpus.to_string(),
        job.name.to_string(),
    ]
}
