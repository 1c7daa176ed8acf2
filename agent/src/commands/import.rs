//! `scull import`: job history from files or the live sacct.

mod counts;
mod files;
mod importer;
mod live;

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use scull_cluster::{Timestamp, count, span};
use scull_report::date;
use scull_store::Store;

use self::importer::Importer;

pub use self::{counts::Counts, files::HistoryFiles};
use crate::context::{Context, now, parse_since};

const DEFAULT_HISTORY_S: i64 = 180 * 86_400;

#[derive(clap::Args)]
#[command(after_help = "With no FILE, it asks the live sacct.")]
pub struct Args {
    #[command(flatten)]
    history: HistoryFiles,
    /// How far back to ask the live sacct: a date, or a span such as 30d [default: 180d]
    #[arg(long, value_name = "WHEN", conflicts_with = "paths", value_parser = parse_since)]
    since: Option<Timestamp>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let store = Store::open(&context.state_dir)?;
    ensure!(
        !store.is_simulated()?,
        "{} holds a simulated history; name another folder with --state",
        context.state_dir.display()
    );
    let kept_s = context.config.retention.history.as_secs();
    let (mut importer, mut counts) =
        (Importer::new(&store, now().saturating_sub_unsigned(kept_s))?, Counts::default());
    if args.history.paths.is_empty() {
        let since = args.since.unwrap_or(now() - DEFAULT_HISTORY_S);
        live::read(&context.config.slurm_client(), since, &mut importer, &mut counts)?;
    } else {
        let read = args.history.read(&mut counts, |row, counts| importer.take(row, counts));
        read.context("nothing was imported")?;
        importer.commit(&mut counts)?;
    }
    let keeps = format!("agent keeps jobs for {} (retention.history)", span(kept_s as f64));
    match (importer.overdue, importer.first_end) {
        (0, None) => {}
        (0, Some(end)) => {
            note!(
                "The {keeps}, so it deletes the first of these on {}.",
                date(end.saturating_add_unsigned(kept_s))
            )
        }
        (jobs, _) => note!(
            "Warning: the {keeps}, so it deletes {} of these as soon as it runs. Raise that to keep them.",
            count(jobs, "")
        ),
    }
    context.print(&counts, Counts::text)
}

/// For a command that takes history files in place of a state folder.
pub fn into_new_store(history: &HistoryFiles, folder: &Path) -> Result<Store> {
    let (store, mut counts) = (Store::open(folder)?, Counts::default());
    let mut importer = Importer::new(&store, Timestamp::MIN)?;
    history
        .read(&mut counts, |row, counts| importer.take(row, counts))
        .context("nothing was replayed")?;
    importer.commit(&mut counts)?;
    note!("{}\n", counts.text().trim_end());
    Ok(store)
}
