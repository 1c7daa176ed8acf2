//! The files and options of every command that takes a history.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;
use scull_input::{DateOrder, parse_zone};
use scull_slurm::import::{self, Options, Renaming, Row};

use super::counts::Counts;

#[derive(clap::Args)]
pub struct HistoryFiles {
    /// Job history: sacct tables or JSON, CSV, Slurm's job completion log or SWF, gzipped or not; - is stdin
    #[arg(value_name = "FILE")]
    pub paths: Vec<PathBuf>,
    /// The columns of a file with no header, as in sacct's --format
    #[arg(long, value_delimiter = ',', requires = "paths", value_name = "NAME,...")]
    fields: Vec<String>,
    /// Columns with other names than sacct's, as in Start=began_at,Timelimit=limit:s; a span's unit is ms, s, m, h or d
    #[arg(long, value_delimiter = ',', requires = "paths", value_name = "NAME=COLUMN[:UNIT],...")]
    map: Vec<Renaming>,
    /// The delimiter, where it can't be worked out
    #[arg(long, requires = "paths", value_parser = parse_delimiter)]
    delimiter: Option<String>,
    /// The zone of times that name none, such as Europe/Berlin or +02:00 [default: this machine's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = parse_zone)]
    timezone: Option<TimeZone>,
    /// How to read 01/02/2026, where no other date in the file settles it
    #[arg(long, value_name = "dmy|mdy", requires = "paths")]
    date_order: Option<DateOrder>,
}

impl HistoryFiles {
    /// Hands on each row that holds data. It is an error if a file has bad rows and no good one.
    pub fn read(
        &self,
        counts: &mut Counts,
        mut take: impl FnMut(Row, &mut Counts) -> Result<()>,
    ) -> Result<()> {
        let options = Options {
            fields: self.fields.clone(),
            map: self.map.clone(),
            delimiter: self.delimiter.clone(),
            zone: self.timezone.clone().unwrap_or_else(TimeZone::system),
            date_order: self.date_order,
        };
        self.map.iter().filter_map(Renaming::doubt).for_each(|it| note!("{it}"));
        let (all_bytes, mut bytes_before) = (self.bytes(), 0);
        for path in &self.paths {
            let name = if path.as_os_str() == "-" {
                "stdin".to_owned()
            } else {
                path.display().to_string()
            };
            let mut read = || {
                let ((input, bar), bad_before, mut is_readable) = (open(path)?, counts.bad, false);
                let result = import::read(bar.wrap_read(input), &options, &mut |row| {
                    is_readable |= matches!(row, Row::Job(_) | Row::Step { .. });
                    counts.share_read =
                        all_bytes.map(|all| (bytes_before + bar.position()) as f64 / all as f64);
                    counts.sift(row, &name, &bar).map_or(Ok(()), |row| take(row, counts))
                });
                bytes_before += bar.position();
                bar.finish_and_clear();
                result?;
                ensure!(
                    is_readable || counts.bad == bad_before,
                    "none of its finished jobs could be read"
                );
                Ok(())
            };
            read().context(name.clone())?;
        }
        Ok(())
    }

    /// The size of all the files; `None` if one of them is a pipe.
    fn bytes(&self) -> Option<u64> {
        let size = |path: &PathBuf| {
            let file =
                path.metadata().ok().filter(|file| file.is_file() && path.as_os_str() != "-");
            file.map(|file| file.len())
        };
        self.paths.iter().map(size).sum()
    }
}

fn open(path: &Path) -> Result<(Box<dyn io::Read>, ProgressBar)> {
    let (input, length): (Box<dyn io::Read>, _) = if path.as_os_str() == "-" {
        (Box::new(io::stdin()), 0)
    } else {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        (Box::new(file), length)
    };
    let (bar, template) = match length {
        0 => (ProgressBar::no_length(), "{bytes} read"),
        all => (ProgressBar::new(all), "{wide_bar} {bytes}/{total_bytes}, {eta} left"),
    };
    Ok((input, bar.with_style(ProgressStyle::with_template(template)?)))
}

fn parse_delimiter(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("it is empty"),
        "\\t" | "tab" => Ok("\t".to_owned()),
        _ => Ok(text.to_owned()),
    }
}
