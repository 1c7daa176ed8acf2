//! Standard Workload Format, as the Parallel Workloads Archive keeps its logs.

use anyhow::{Context, Result, bail, ensure};
use scull_cluster::{Job, Resources, State, Timestamp};

use super::{Row, lines::Line};

const WIDTH: usize = 18;

pub(super) fn recognises(sample: &str) -> bool {
    let mut rows =
        sample.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(';'));
    rows.by_ref().take(10).any(|line| numbers(line).is_ok())
}

pub(super) fn read(
    lines: impl Iterator<Item = Result<Line>>,
    sink: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    let mut origin = 0;
    for line in lines {
        let Line { number, text } = line?;
        if let Some(comment) = text.trim().strip_prefix(';') {
            if let Some((key, time)) = comment.split_once(':')
                && key.trim().eq_ignore_ascii_case("UnixStartTime")
            {
                let time = time.trim().parse::<u32>();
                origin = time.with_context(|| format!("line {number}: UnixStartTime"))?.into();
            }
        } else if !text.trim().is_empty() {
            let bad = |error| Row::bad(format!("line {number}"), &error);
            sink(row(&text, origin).unwrap_or_else(bad))?;
        }
    }
    Ok(())
}

/// A row's fields; the format writes -1 for what isn't known.
fn numbers(line: &str) -> Result<[Option<u32>; WIDTH]> {
    let number = |text: &str| match text.parse::<f64>() {
        Ok(value) if value.is_finite() => Ok((value >= 0.0).then_some(value.round() as u32)),
        _ => bail!("{text:?} is not a number"),
    };
    let fields: Vec<_> = line.split_whitespace().map(number).collect::<Result<_>>()?;
    ensure!(fields.len() == WIDTH, "it has {} fields where {WIDTH} are expected", fields.len());
    Ok(std::array::from_fn(|place| fields[place]))
}

fn row(line: &str, origin: Timestamp) -> Result<Row> {
    let [id, submit, wait, run, cpus, _, _, requested_cpus, limit, _, rest @ ..] = numbers(line)?;
    let [status, user, group, program, queue, ..] = rest;
    let time_limit_s = limit.filter(|&limit| limit > 0).map(i64::from);
    let elapsed_s = run.map_or(0, i64::from);
    let state = match status {
        // The format has no word for a timeout, which logs file under failed or cancelled.
        Some(0 | 5) if time_limit_s.is_some_and(|limit| elapsed_s >= limit) => State::Timeout,
        Some(0) => State::Failed,
        Some(1) => State::Completed,
        Some(5) => State::Cancelled,
        // Parts of a checkpointed job repeat its own line, and -1 is a job whose ending isn't known.
        Some(2..=4) | None => return Ok(Row::Unfinished),
        Some(other) => bail!("{other} is not a status"),
    };
    ensure!(run.is_some() || state == State::Cancelled, "it has no run time");
    let submit = origin + i64::from(submit.context("it has no submit time")?);
    let start = submit + wait.map_or(0, i64::from);
    let name = |number: Option<u32>| number.map(|number| number.to_string()).unwrap_or_default();
    Ok(Row::Job(Job {
        id: id.context("it has no job number")?.to_string().into(),
        user: name(user).into(),
        name: name(program).into(),
        account: name(group).into(),
        partition: name(queue).into(),
        submit,
        start: run.map(|_| start),
        end: start + elapsed_s,
        elapsed_s,
        time_limit_s,
        resources: Resources { cpus: cpus.or(requested_cpus).unwrap_or(0), ..Resources::default() },
        requested_cpus,
        state,
        ..Job::default()
    }))
}
