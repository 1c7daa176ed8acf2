//! Every allocated hour, in the form that `scull waste` adds up.

use anyhow::Result;
use rusqlite::{Row, params_from_iter};
use scull_cluster::{Polled, Step, Usage};
use scull_hours::waste::{JobTable, Probed};
use scull_progress::State;

use crate::{
    Store,
    jobs::{job_of, step_of},
};

impl Store {
    /// All the jobs, or one user's, with scull's own stops among them.
    pub fn job_table(&self, user: Option<&str>) -> Result<JobTable> {
        let each = |query: &str, visit: &mut dyn FnMut(&Row<'_>) -> Result<()>| {
            let mut select = self.connection.prepare(query)?;
            select.query_and_then(params_from_iter(user), visit)?.collect::<Result<()>>()
        };
        let own = if user.is_some() { "user = ?" } else { "true" };
        let of_jobs = |columns: &str, rows: &str| match user {
            Some(_) => format!(
                "SELECT {columns} FROM {rows} AND job_id IN (SELECT id FROM jobs WHERE {own})"
            ),
            None => format!("SELECT {columns} FROM {rows}"),
        };
        let mut table = JobTable::default();
        let count = format!("SELECT count(*) FROM jobs WHERE {own}");
        table.ensure_room_for(self.value::<u32>(&count, params_from_iter(user))? as usize)?;
        each(&format!("SELECT * FROM jobs WHERE {own}"), &mut |row| table.add_job(&job_of(row)?))?;
        table.sort();
        let steps = "(SELECT steps.*, cpu_s, gpu_percent FROM steps LEFT JOIN polled
            ON (polled.job_id, polled.start, step) = (steps.job_id, steps.start, CAST(number AS TEXT))) WHERE true";
        each(&of_jobs("*", steps), &mut |row| {
            let step = step_of(row)?;
            let usage = Usage {
                cpu_s: row.get("cpu_s")?,
                gpu_percent: row.get("gpu_percent")?,
                ..step.usage()
            };
            table.add_step(row.get_ref(0)?.as_str()?, &Step { usage: usage.if_any(), ..step })
        })?;
        each(
            &of_jobs("job_id, start, cpu_s, gpu_percent", "polled WHERE step NOT GLOB '[0-9]*'"),
            &mut |row| {
                let (id, start, cpu_s, gpu_percent): (String, _, _, _) = row.try_into()?;
                table.add_polled(
                    &id,
                    &Polled { step: Default::default(), start, cpu_s, gpu_percent },
                )
            },
        )?;
        each(
            &of_jobs("job_id, start, until - since, state, recovered", "hangs WHERE true"),
            &mut |row| {
                let (id, start, seconds, state, has_recovered): (String, _, _, String, bool) =
                    row.try_into()?;
                match state == State::Stuck.name() {
                    true if has_recovered => {}
                    is_stuck => table.add_hang(&id, start, seconds, is_stuck),
                }
                Ok(())
            },
        )?;
        each(
            &of_jobs("job_id, start, cores, gpus, measured_s, unsaved", "job_use WHERE true"),
            &mut |row| {
                let (id, start, cores, gpus, measured_s, unsaved): (String, _, _, _, _, String) =
                    row.try_into()?;
                table.add_use(
                    &id,
                    start,
                    Probed { cores, gpus, measured_s, unsaved: serde_json::from_str(&unsaved)? },
                );
                Ok(())
            },
        )?;
        table.set_node_sizes(&self.inventory()?);
        Ok(table)
    }
}
