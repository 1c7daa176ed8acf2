//! History files as Slurm writes them and as people save them.

mod completion_log;
mod json;
mod odd;
mod swf;
mod tables;

use jiff::tz::TimeZone;
use scull_cluster::Job;
use scull_slurm::import::{Options, Row, read};

fn options() -> Options {
    Options {
        fields: Vec::new(),
        map: Vec::new(),
        delimiter: None,
        zone: TimeZone::UTC,
        date_order: None,
    }
}

fn try_rows(file: impl AsRef<[u8]>, options: &Options) -> Result<Vec<Row>, String> {
    let mut rows = Vec::new();
    let mut keep = |row| {
        rows.extend((!matches!(row, Row::Note(_))).then_some(row));
        Ok(())
    };
    read(file.as_ref(), options, &mut keep).map_err(|error| format!("{error:#}"))?;
    Ok(rows)
}

fn rows(file: impl AsRef<[u8]>) -> Vec<Row> {
    try_rows(file, &options()).unwrap()
}

fn jobs(rows: &[Row]) -> Vec<&Job> {
    rows.iter().filter_map(|row| if let Row::Job(job) = row { Some(job) } else { None }).collect()
}
