//! `scull import`: job history from files or the live sacct.

mod counts;
mod files;
mod importer;
mod live;
mod seen_jobs;

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use scull_cluster::{Timestamp, count, span};
use scull_report::date;
use scull_store::Store;

use self::importer::{Importer, Source};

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
    let kept_s = context.config.retention.history.map(|history| history.as_secs());
    let kept_from = kept_s.map_or(Timestamp::MIN, |kept_s| now().saturating_sub_unsigned(kept_s));
    let source = if args.history.paths.is_empty() { Source::LiveSacct } else { Source::Files };
    let (mut importer, mut counts) = (Importer::new(&store, source, kept_from)?, Counts::default());
    if source == Source::LiveSacct {
        let since = args.since.unwrap_or(now() - DEFAULT_HISTORY_S);
        live::read(&context.config.slurm_client(), since, &mut importer, &mut counts)?;
    } else {
        let read = args.history.read(&mut counts, |row, counts| importer.take(row, counts));
        read.context("nothing was imported")?;
        importer.commit(&mut counts)?;
    }
    if let Some(kept_s) = kept_s {
        tell_of_retention(&importer, kept_s);
    }
    context.print(&counts, Counts::text)
}

/// Says when the agent will delete what has just been imported.
fn tell_of_retention(importer: &Importer<'_>, kept_s: u64) {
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
            "Warning: the {keeps}, so it deletes {} of these as soon as it runs. Raise that, or remove it, to keep them.",
            count(jobs, "")
        ),
    }
}

/// For a command that takes history files in place of a state folder.
pub fn into_new_store(history: &HistoryFiles, folder: &Path) -> Result<Store> {
    let (store, mut counts) = (Store::open(folder)?, Counts::default());
    let mut importer = Importer::new(&store, Source::Files, Timestamp::MIN)?;
    history
        .read(&mut counts, |row, counts| importer.take(row, counts))
        .context("nothing was replayed")?;
    importer.commit(&mut counts)?;
    note!("{}\n", counts.text().trim_end());
    Ok(store)
}
