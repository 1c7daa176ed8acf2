//! The power of finished steps, kept for training and replay.

use std::collections::HashMap;

use anyhow::{Context, Result};
use rusqlite::params;
use scull_cluster::{Accounting, Job, Timestamp};
use scull_series::{Label, PackedSeries, StepPower, WatchedJob};

use crate::{Store, job_writes::Origin, sql::json_column};

/// Stands for a job judged as a whole, since a key can't hold NULL.
const WHOLE_JOB: i64 = -1;

impl Store {
    /// Keeps a step's power that the agent has read, before or after its job is stored. It belongs
    /// to the run of the job during which it began.
    pub fn put_step_power(&self, job_id: &str, power: &StepPower) -> Result<()> {
        self.write_step_power(job_id, power, Origin::Agent)
    }

    /// The same for power that an admin imports, which the agent never replaces.
    pub fn import_step_power(&self, job_id: &str, power: &StepPower) -> Result<()> {
        self.write_step_power(job_id, power, Origin::Import)
    }

    fn write_step_power(&self, job_id: &str, power: &StepPower, origin: Origin) -> Result<()> {
        let step = power.step.map_or(WHOLE_JOB, i64::from);
        self.write(
            "INSERT INTO power_series VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
             SET tick_s = ?4, series = ?5, is_imported = ?6 WHERE is_imported <= ?6",
            params![
                job_id,
                power.start,
                step,
                power.tick_s,
                power.series.0,
                origin == Origin::Import
            ],
        )
    }

    /// Has the power that is kept of this run count as imported, since an admin has given it too.
    pub fn mark_power_imported(&self, job: &Job) -> Result<()> {
        let statement = "UPDATE power_series SET is_imported = 1
                         WHERE job_id = ? AND start BETWEEN ? AND ? AND is_imported = 0";
        self.write(statement, params![&*job.id, job.start, job.end])
    }

    /// Whether any power of this run of a job is kept.
    pub fn has_power(&self, job: &Job) -> Result<bool> {
        let query = "SELECT 1 FROM power_series WHERE job_id = ? AND start BETWEEN ? AND ?";
        self.exists(query, params![&*job.id, job.start, job.end])
    }

    /// Says how the run of a job that started at `start` really ended.
    pub fn put_label(&self, job_id: &str, start: Timestamp, label: &Label) -> Result<()> {
        self.write(
            "INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?)",
            params![job_id, start, serde_json::to_string(&label.ending)?, label.cause],
        )
    }

    /// The jobs of the history whose power was kept, in order of submission.
    pub fn watched_jobs(&self, accounting: Accounting) -> Result<Vec<WatchedJob>> {
        let mut labels = self.labels()?;
        let mut watched = Vec::new();
        for job in self.training_history(crate::StepUsage::LeftOut)? {
            let Some(start) = job.start else { continue };
            let steps = self.step_power(&job.id, start, job.end)?;
            if !steps.is_empty() {
                let id = job.id.clone();
                let label = labels.remove(&(id.to_string(), start)).or(self.label_by_probes(&job)?);
                let job = WatchedJob::new(job, steps, label, accounting);
                watched.push(job.with_context(|| format!("reading the power of job {id}"))?);
            }
        }
        Ok(watched)
    }

    /// The kept power of a job's steps that began in a period.
    pub fn step_power(
        &self,
        job_id: &str,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Vec<StepPower>> {
        let query = "SELECT step, start, tick_s, series FROM power_series
             WHERE job_id = ? AND start BETWEEN ? AND ?";
        self.rows(query, params![job_id, from, to], |row| {
            Ok(StepPower {
                step: row.get::<_, i64>(0)?.try_into().ok(),
                start: row.get(1)?,
                tick_s: row.get(2)?,
                series: PackedSeries(row.get(3)?),
            })
        })
    }

    fn labels(&self) -> Result<HashMap<(String, Timestamp), Label>> {
        self.rows("SELECT job_id, start, ending, cause FROM labels", [], |row| {
            let label = Label { ending: json_column(row, 2)?, cause: row.get(3)? };
            Ok(((row.get(0)?, row.get(1)?), label))
        })
    }
}

#[cfg(test)]
mod tests {
    use scull_cluster::Ending;
    use scull_series::PowerSeries;

    use super::*;

    #[test]
    fn each_run_of_a_requeued_job_gets_its_own_power_and_label_until_they_are_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let series = PackedSeries::new(&PowerSeries::from_rows([("n1".into(), vec![200.0; 5])]));
        let runs = [(1000, None), (5000, Some(0))].map(|(start, step)| {
            let job =
                Job { id: "7".into(), start: Some(start), end: start + 300, ..Job::default() };
            let power = StepPower { step, start: start + 10, tick_s: 60, series: series.clone() };
            store.put_step_power("7", &power).unwrap();
            store.put_job(&job).unwrap();
            vec![power]
        });
        store
            .put_label("7", 5000, &Label { ending: Ending::Stalled, cause: "hung".into() })
            .unwrap();
        let watched = || {
            let jobs = store.watched_jobs(Accounting::default()).unwrap();
            jobs.into_iter().map(|job| (job.steps, job.ending)).collect::<Vec<_>>()
        };
        let [first, second] = runs;
        assert_eq!(watched(), [(first, Ending::Good), (second.clone(), Ending::Stalled)]);
        assert_eq!(store.forget_gathered_power_before(5000, || true).unwrap(), 1);
        assert_eq!(watched(), [(second, Ending::Stalled)]);
    }
}
