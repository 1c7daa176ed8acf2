//! Finished jobs from the live sacct.

use std::collections::HashSet;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use scull_input::Clock;
use scull_policy::job::{Step, Timestamp};

use crate::{
    client::{Client, Delimiter, time_argument},
    import::{FIELDS, Layout, Row},
};

const FINISHED: &str = "--state=BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,TO";
/// More than end in a tick on the largest clusters, and under the kernel's 128 KiB for an argument.
const JOBS_PER_QUERY: usize = 5000;

/// Whether slurmdbd declined a query for its `MaxQueryTimeRange`, or for the size of the answer.
pub(crate) fn asked_for_too_much(error: &anyhow::Error) -> bool {
    let complaint = error.root_cause().to_string();
    ["Too wide of a date range", "result exceeds size limit"]
        .iter()
        .any(|it| complaint.contains(it))
}

impl Client {
    /// The jobs that ended in a period, with their steps.
    pub fn finished_between(&self, first: Timestamp, last: Timestamp) -> Result<Vec<Row>> {
        let mut rows = self.sacct_between(FINISHED, first, last)?;

        // sacct leaves out the steps that ended before the period, unless it is given none.
        let began_earlier: Vec<_> = (rows.iter())
            .filter_map(|row| match row {
                Row::Job(job) if job.start? <= first => Some(job.id.clone()),
                _ => None,
            })
            .collect();
        for ids in began_earlier.chunks(JOBS_PER_QUERY) {
            let whole = self.sacct(&[&format!("--jobs={}", ids.join(","))])?;
            let ids: HashSet<_> = ids.iter().collect();
            rows.extend(whole.into_iter().filter(|row| {
                matches!(row, Row::Step { job_id, step } if step.end <= first && ids.contains(job_id))
            }));
        }
        Ok(rows)
    }

    /// The steps that a job has finished since it started.
    pub fn finished_steps(&self, id: &str, start: Timestamp) -> Result<Vec<Step>> {
        let rows = self.sacct(&[&format!("--jobs={id}")])?.into_iter();
        Ok(rows
            .filter_map(|row| match row {
                Row::Step { job_id, step } if job_id == id && step.start >= start => Some(step),
                _ => None,
            })
            .collect())
    }

    pub(crate) fn sacct_between(
        &self,
        states: &str,
        first: Timestamp,
        last: Timestamp,
    ) -> Result<Vec<Row>> {
        self.sacct(&[
            states,
            &time_argument("--starttime", first)?,
            &time_argument("--endtime", last)?,
        ])
    }

    fn sacct(&self, filters: &[&str]) -> Result<Vec<Row>> {
        let delimiter = Delimiter::random();
        let (delimit, format) = (
            format!("--delimiter={}", delimiter.as_str()),
            format!("--format={}", FIELDS.join(",")),
        );
        let options = [
            "--allusers",
            "--duplicates",
            "--local",
            "--noheader",
            "--noconvert",
            "--parsable",
            &delimit,
            &format,
        ];
        let output = self.run("sacct", &[&options, filters].concat())?;
        let (layout, clock) = (Layout::new(&FIELDS)?, Clock::new(TimeZone::UTC, None));
        let rows = delimiter.rows::<{ FIELDS.len() }>(&output).context("sacct")?;
        let read = |row: &[&str; FIELDS.len()]| {
            layout.read(row, &clock).unwrap_or_else(|error| Row::Bad {
                place: format!("job {}", row[0]),
                why: format!("{error:#}"),
            })
        };
        Ok(rows.iter().map(read).collect())
    }
}
