//! Reads the live sacct in windows, leaving slurmdbd to others for at least half of the time.

use std::{thread, time::Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use scull_cluster::Timestamp;
use scull_report::date;
use scull_slurm::{Client, Windows};

use super::{counts::Counts, importer::Importer};
use crate::context::now;

/// Each window is stored before the next is read, so an import that is cut short can be taken up where it stopped.
pub fn read(
    slurm: &Client,
    since: Timestamp,
    importer: &mut Importer<'_>,
    counts: &mut Counts,
) -> Result<()> {
    note!("Reading the live sacct from {}. To read a file, name it; - is stdin.", date(since));
    let (nodes, store) = (slurm.inventory()?, importer.store);
    store.atomically(|| store.put_inventory(&nodes))?;
    let mut windows = Windows::new(since, now());
    let style = ProgressStyle::with_template("{wide_bar} {percent}%")?;
    let bar = ProgressBar::new((now() - since).max(0).unsigned_abs()).with_style(style);
    loop {
        let (reached, began) = (windows.reached(), Instant::now());
        let resume =
            || format!("the jobs before {0} are stored; go on with --since {0}", date(reached));
        let Some(rows) = windows.next(slurm).with_context(resume)? else { break };
        let asked_for = began.elapsed();
        for row in rows {
            counts.sift(row, "sacct", &bar).map_or(Ok(()), |row| importer.take(row, counts))?;
        }
        importer.commit(counts).with_context(resume)?;
        bar.set_position((windows.reached() - since).unsigned_abs());
        thread::sleep(asked_for);
    }
    bar.finish_and_clear();
    Ok(())
}
