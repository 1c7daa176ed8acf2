//! Finished jobs from the live sacct.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use scull_cluster::{ActiveJob, JobId, RawJobId, Run, State, Step, Timestamp};
use scull_input::Clock;

use crate::{
    client::{Client, Delimiter, time_argument},
    import::{Layout, Row, WIDTH, fields},
    values::{self, Tres},
};

const FINISHED: &str = "--state=BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,TO";
/// More than end in a tick on the largest clusters, and under the kernel's 128 KiB for an argument.
const JOBS_PER_QUERY: usize = 5000;

/// The accounts may have a run's start a moment before squeue does.
const START_DIFFERS_S: u64 = 5;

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

    /// The steps that these running jobs have finished since they started, each with its job.
    pub fn finished_steps(&self, jobs: &[&ActiveJob]) -> Result<Vec<(JobId, Step)>> {
        let mut steps = Vec::new();
        for jobs in jobs.chunks(JOBS_PER_QUERY) {
            let starts: HashMap<_, _> = jobs.iter().map(|job| (&*job.id, job.start)).collect();
            let ids = starts.keys().copied().collect::<Vec<_>>().join(",");
            for row in self.sacct(&[&format!("--jobs={ids}")])? {
                if let Row::Step { job_id, step } = row
                    && starts.get(&*job_id).is_some_and(|&start| step.start >= start)
                {
                    steps.push((job_id, step));
                }
            }
        }
        Ok(steps)
    }

    /// The bytes that a finished job's latest run was given on each node, and the most that one of its
    /// steps was polled at on each of that step's nodes.
    pub fn memory_of(&self, id: &JobId) -> Result<[Option<u64>; 2]> {
        let options = [
            "--allusers",
            "--local",
            "--noheader",
            "--noconvert",
            "--parsable2",
            "--format=JobID,AllocTRES,ReqTRES,TRESUsageInTot",
        ];
        let listed = self.run("sacct", &[&options[..], &[&format!("--jobs={id}")]].concat())?;
        let (mut asked, mut peak) = (None, None);
        for line in listed.lines() {
            let [row_id, given, wanted, used] = line.split('|').collect::<Vec<_>>()[..] else {
                continue;
            };
            let given = Tres::parse(given)?;
            let on_each_node = |bytes: u64| bytes / u64::from(given.nodes.unwrap_or(1).max(1));
            if row_id == &**id {
                // A site that doesn't schedule memory has it only in the request.
                asked = given.memory_bytes.or(Tres::parse(wanted)?.memory_bytes).map(on_each_node);
            } else if row_id.split('.').next() == Some(id) {
                let polled =
                    used.split(',').find_map(|item| values::bytes(item.strip_prefix("mem=")?));
                peak = peak.max(polled.map(on_each_node));
            }
        }
        Ok([asked, peak])
    }

    /// How a run ended. `None` if the accounts don't say yet.
    pub fn ending_of(&self, run: &Run) -> Result<Option<State>> {
        let rows = self.sacct(&["--allocations", &format!("--jobs={}", run.id.whole())])?;
        let ending = |row: Row| match row {
            Row::Job(job)
                if job.id == run.id && job.start?.abs_diff(run.start) <= START_DIFFERS_S =>
            {
                Some(job.state)
            }
            _ => None,
        };
        Ok(rows.into_iter().find_map(ending))
    }

    /// The job, task or component that has or had this number.
    pub fn job_with_raw_id(&self, raw_id: RawJobId) -> Result<Option<JobId>> {
        let filter = format!("--jobs={}", raw_id.0);
        let options = [
            "--allusers",
            "--local",
            "--allocations",
            "--noheader",
            "--parsable2",
            "--format=JobIDRaw,JobID",
            &filter,
        ];
        let output = self.run("sacct", &options)?;
        let mut pairs = output.lines().filter_map(|line| line.split_once('|'));
        Ok(pairs.rfind(|(raw, _)| raw.parse() == Ok(raw_id.0)).map(|(_, id)| id.into()))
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
            format!("--format={}", fields().join(",")),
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
        let (layout, clock) = (Layout::new(&fields(), &[])?, Clock::new(TimeZone::UTC, None));
        let rows = delimiter.rows::<WIDTH>(&output).context("sacct")?;
        let read = |row: &[&str; WIDTH]| {
            layout.read(row, &clock).unwrap_or_else(|error| Row::Bad {
                place: format!("job {}", row[0]),
                why: format!("{error:#}"),
            })
        };
        Ok(rows.iter().map(read).collect())
    }
}
