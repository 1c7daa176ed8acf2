//! `scull jobs`: the stored history.

use anyhow::Result;
use scull_policy::{Job, State, Timestamp, span};
use scull_report::{Columns, SIMULATED, date_and_time};
use scull_store::Store;
use serde::Serialize;

use crate::context::{Context, parse_since};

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
    let jobs = store.submitted_between(args.since.unwrap_or(Timestamp::MIN), Timestamp::MAX)?;
    let is_wanted = |job: &&Job| args.user.as_ref().is_none_or(|user| *user == job.user);
    let listed: Vec<_> = jobs.iter().filter(is_wanted).map(Listed::of).collect();
    let heading = if store.is_simulated()? { SIMULATED } else { "" };
    context.print(&listed, |listed| heading.to_owned() + &text(listed))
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

fn text(listed: &[Listed<'_>]) -> String {
    Columns::of(listed)
        .with("Job", |job| job.id)
        .with("User", |job| job.user)
        .with("State", |job| job.state.name())
        .with("Submitted", |job| date_and_time(job.submit))
        .with(">Ran", |job| span(job.elapsed_s as f64))
        .with(">Limit", |job| job.time_limit_s.map_or("none".to_owned(), |it| span(it as f64)))
        .with(">Nodes", |job| job.nodes)
        .with(">CPUs", |job| job.cpus)
        .with("Name", |job| job.name)
        .text()
}
