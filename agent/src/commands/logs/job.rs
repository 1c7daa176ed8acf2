//! `scull logs job`.

use anyhow::{Result, ensure};
use scull_cluster::{Timestamp, printable};
use scull_logs::Tenancy;
use scull_report::date_and_time;
use scull_store::Store;
use serde::Serialize;

use super::files::Files;
use crate::{context::Context, log_site, output::Listing};

const MOST_LINES: usize = 1_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// A job, an array or one of its tasks
    job: String,
    #[command(flatten)]
    files: Files,
}

#[derive(Serialize)]
struct Row {
    at: Timestamp,
    node: String,
    program: String,
    message: String,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let store = Store::open_existing(&context.state_dir)?;
    let runs = store.runs_under(&args.job)?;
    ensure!(
        runs.iter().any(|job| !job.node_list.is_empty()),
        "no job {:?} is stored with its nodes; import it with the column NodeList",
        args.job
    );
    let (mut nodes, mut tenancy) =
        (log_site::nodes(Some(&store), &context.config.logs)?, Tenancy::default());
    for job in runs {
        tenancy.add(&mut nodes, &job.id, &job.node_list, [job.start.unwrap_or(job.end), job.end]);
    }
    let mut rows = Vec::new();
    args.files.read_by_host(|host, line| {
        if let Some(node) =
            nodes.find(host).filter(|&node| !tenancy.jobs_at(node, line.at).is_empty())
        {
            ensure!(rows.len() < MOST_LINES, "the job's nodes wrote more than {MOST_LINES} lines");
            let [node, program, message] =
                [nodes.name(node), &line.program, &line.message].map(String::from);
            rows.push(Row { at: line.at, node, program, message });
        }
        Ok(())
    })?;
    rows.sort_by_key(|row| row.at);
    let mut listing = Listing::new(context.json);
    for row @ Row { at, node, program, message } in &rows {
        let line = || format!("{} {node} {program}: {message}", date_and_time(*at));
        listing.add(row, || printable(&line()) + "\n")?;
    }
    listing.finish(
        "No line is of its nodes while it ran. Check --timezone, and --ending for the year.",
    )
}
