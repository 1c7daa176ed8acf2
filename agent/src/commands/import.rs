//! `scull import`: job history from files or the live sacct.

mod importer;
mod live;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;
use scull_input::{DateOrder, parse_zone};
use scull_policy::Timestamp;
use scull_slurm::import::{self, Options};
use scull_store::Store;

use self::importer::{Counts, Importer};
use crate::context::{Context, now, parse_since};

const DEFAULT_HISTORY_S: i64 = 180 * 86_400;

#[derive(Default, clap::Args)]
pub struct Args {
    /// sacct tables or JSON, CSV or SWF, gzipped or not; - is stdin. With none, asks the live sacct
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The columns of a file with no header, as in sacct's --format
    #[arg(long, value_delimiter = ',', requires = "files", value_name = "NAME,...")]
    fields: Vec<String>,
    /// The delimiter, where it can't be worked out
    #[arg(long, requires = "files", value_parser = parse_delimiter)]
    delimiter: Option<String>,
    /// The zone of times that name none, such as Europe/Berlin or +02:00 [default: this machine's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = parse_zone)]
    timezone: Option<TimeZone>,
    /// How to read 01/02/2026, where no other date in the file settles it
    #[arg(long, value_name = "dmy|mdy", requires = "files")]
    date_order: Option<DateOrder>,
    /// How far back to ask the live sacct: a date, or a span such as 30d [default: 180d]
    #[arg(long, value_name = "WHEN", conflicts_with = "files", value_parser = parse_since)]
    since: Option<Timestamp>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let store = Store::open(&context.state_dir)?;
    ensure!(
        !store.is_simulated()?,
        "{} holds a simulated history; name another folder with --state",
        context.state_dir.display()
    );
    let mut importer = Importer::new(&store)?;
    if args.files.is_empty() {
        let since = args.since.unwrap_or(now() - DEFAULT_HISTORY_S);
        live::read(&context.config.slurm_client(), since, &mut importer)?;
    } else {
        read_files(args, &mut importer).context("nothing was imported")?;
        importer.commit()?;
    }
    let kept_from = now().saturating_sub_unsigned(context.config.retention.history.as_secs());
    if context.config.path.is_some() && store.has_ending_before(kept_from)? {
        eprintln!(
            "Warning: the agent deletes jobs older than retention.history, and some of these are."
        );
    }
    context.print(&importer.counts, Counts::text)
}

/// For a command that takes history files in place of a state folder.
pub fn into_new_store(files: Vec<PathBuf>, folder: &Path) -> Result<Store> {
    let store = Store::open(folder)?;
    let mut importer = Importer::new(&store)?;
    read_files(Args { files, ..Args::default() }, &mut importer)
        .context("nothing was replayed; `scull import` has options for unusual files")?;
    importer.commit()?;
    eprintln!("{}\n", importer.counts.text().trim_end());
    Ok(store)
}

fn read_files(args: Args, importer: &mut Importer<'_>) -> Result<()> {
    let Args { files, fields, delimiter, timezone, date_order, .. } = args;
    let options =
        Options { fields, delimiter, zone: timezone.unwrap_or_else(TimeZone::system), date_order };
    for path in files {
        let is_stdin = path.as_os_str() == "-";
        let name = if is_stdin { "stdin".to_owned() } else { path.display().to_string() };
        let mut read = || {
            let (input, length): (Box<dyn io::Read>, _) = if is_stdin {
                (Box::new(io::stdin()), None)
            } else {
                let file = File::open(&path)?;
                let length = file.metadata()?.len();
                (Box::new(file), Some(length).filter(|&length| length > 0))
            };
            let (bar, template) = match length {
                Some(all) => {
                    (ProgressBar::new(all), "{wide_bar} {bytes}/{total_bytes}, {eta} left")
                }
                None => (ProgressBar::no_length(), "{bytes} read"),
            };
            bar.set_style(ProgressStyle::with_template(template)?);
            importer.source(&name, &bar, |sink| import::read(bar.wrap_read(input), &options, sink))
        };
        read().context(name.clone())?;
    }
    Ok(())
}

fn parse_delimiter(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("it is empty"),
        "\\t" | "tab" => Ok("\t".to_owned()),
        _ => Ok(text.to_owned()),
    }
}
