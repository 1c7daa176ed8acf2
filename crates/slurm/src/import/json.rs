//! `sacct --json`, whose schema changes between releases: numbers gain a `{set, infinite, number}`
//! wrapper in 23.02, and states become arrays in 23.11.

mod entries;

use std::io::BufRead;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use scull_cluster::{ExitCode, Job, Polled, Resources, State, Step, Text, Usage};
use serde_json::Value;

use super::{
    OneCluster, Row,
    record::{final_state, job_row, step_number},
};
use crate::values::{self, Tres};

/// Slurm's marks for "not set" and "no limit" in a 32-bit field.
const NO_VALUE: i64 = 0xffff_fffe;
/// 25 times Slurm's default for MaxStepCount.
const MOST_STEPS: usize = 1_000_000;

pub(super) fn read(input: impl BufRead, sink: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
    let (mut cluster, mut steps) = (OneCluster::default(), Ok(Vec::new()));
    entries::read(input, &mut |entry| match entry {
        entries::Entry::Step(step) => {
            let Ok(rows) = &mut steps else { return Ok(()) };
            ensure!(rows.len() < MOST_STEPS, "a job has more than the limit of {MOST_STEPS} steps");
            match step_row(&step) {
                Ok(row) => rows.push(row),
                Err(error) => steps = Err(error),
            }
            Ok(())
        }
        entries::Entry::Job { place, job } => {
            let bad = |why| vec![Row::bad(format!("entry {place} (job {})", job["job_id"]), &why)];
            cluster.note(&text(&job["cluster"]))?;
            let steps = std::mem::replace(&mut steps, Ok(Vec::new()));
            rows(&job, steps).unwrap_or_else(bad).into_iter().try_for_each(&mut *sink)
        }
    })
}

fn rows(job: &Value, steps: Result<Vec<Row>>) -> Result<Vec<Row>> {
    let raw_id = number(&job["job_id"]).context("it has no job_id")?;
    let family = |key: &str| number(&job[key]["job_id"]).filter(|&id| id > 0);
    let id = match (family("array"), family("het").zip(number(&job["het"]["job_offset"]))) {
        (Some(array), _) => match number(&job["array"]["task_id"]) {
            Some(task) => format!("{array}_{task}"),
            None => {
                let tasks = Row::NeverStarted(values::tasks(&text(&job["array"]["task"])));
                return Ok(vec![
                    state(&job["state"]["current"])?.map_or(Row::Unfinished, |_| tasks),
                ]);
            }
        },
        (_, Some((leader, offset))) => format!("{leader}+{offset}"),
        _ => raw_id.to_string(),
    };
    let mut rows = vec![match state(&job["state"]["current"])? {
        Some(state) => job_row(finished_job(job, id.clone(), state)?, true),
        None => Row::Unfinished,
    }];
    rows.extend(steps?.into_iter().map(|row| match row {
        Row::Step { step, .. } => Row::Step { job_id: id.clone().into(), step },
        Row::ShellStep(polled) => Row::ShellStep(polled.map(|it| (id.clone().into(), it.1))),
        other => other,
    }));
    Ok(rows)
}

fn finished_job(job: &Value, id: String, state: State) -> Result<Job> {
    let tres = tres(&job["tres"]["allocated"])?;
    let submit = time(job, "submission").context("it has no time.submission")?;
    let start = time(job, "start").filter(|_| tres.cpus.is_some());
    let end = time(job, "end").context("it has ended but has no time.end")?;
    ensure!(start <= Some(end), "time.end is before time.start");
    // 22.05 leaves the first empty.
    let user = if job["user"].is_string() { &job["user"] } else { &job["association"]["user"] };
    let energy_joules = amount(&job["tres"]["allocated"], "energy").filter(|&joules| joules > 0.0);
    Ok(Job {
        id: id.into(),
        user: text(user),
        name: text(&job["name"]),
        account: text(&job["account"]),
        partition: text(&job["partition"]),
        submit: submit.min(start.unwrap_or(submit)),
        start,
        end,
        elapsed_s: start.map_or(0, |start| number(&job["time"]["elapsed"]).unwrap_or(end - start)),
        time_limit_s: time(job, "limit").map(|minutes| minutes * 60),
        resources: Resources {
            nodes: tres.nodes.or(count(&job["allocation_nodes"])).unwrap_or(0),
            cpus: tres.cpus.unwrap_or(0),
            gpus: tres.gpus,
            billing: tres.billing,
        },
        requested_cpus: count(&job["required"]["CPUs"]),
        node_list: node_list(&job["nodes"]),
        state,
        exit_code: exit_code(&job["exit_code"]),
        usage: Usage {
            energy_joules,
            cpu_s: job["time"]["total"]["seconds"].as_f64(),
            ..Usage::default()
        },
        ..Job::default()
    })
}

/// Its job's id is left empty, since that may come later in the file.
fn step_row(step: &Value) -> Result<Row> {
    // `0` or `"batch"` in 22.05, `{"step_id": "0"}` in 23.02, and `"7.0"` since.
    let id = &step["step"]["id"];
    let id = id.get("step_id").unwrap_or(id);
    let id = id.as_str().map_or_else(|| id.to_string(), str::to_owned);
    let (name, totals) =
        (id.rsplit('.').next().unwrap_or(&id), &step["tres"]["requested"]["total"]);
    let cpu_s = amount(totals, "cpu").map(|milliseconds| (milliseconds / 1000.0).floor());
    let polled = Usage { cpu_s, gpu_percent: amount(totals, "gres/gpuutil"), ..Usage::default() };
    let Some(number) = step_number(name).with_context(|| format!("step id {id:?}"))? else {
        let polled = time(step, "start").and_then(|start| Polled::of(name, start, polled));
        return Ok(Row::ShellStep(polled.map(|it| (Default::default(), it))));
    };
    let Some((state, end)) = state(&step["state"])?.zip(time(step, "end")) else {
        return Ok(Row::Unfinished);
    };
    let used = |direction: &str, name| amount(&step["tres"][direction]["average"], name);
    let joules = self::number(&step["statistics"]["energy"]["consumed"]).filter(|&it| it > 0);
    let step = Step {
        number,
        name: text(&step["step"]["name"]),
        start: time(step, "start").context("a step has no time.start")?,
        end,
        nodes: count(&step["nodes"]["count"]).unwrap_or(0),
        tasks: count(&step["tasks"]["count"]),
        cpu_khz: count(&step["CPU"]["requested_frequency"]["max"])
            .and_then(|khz| values::frequency_khz(&khz.to_string())),
        node_list: node_list(&step["nodes"]["range"]),
        state,
        usage: Usage {
            disk_read_bytes: used("requested", "fs/disk"),
            disk_write_bytes: used("consumed", "fs/disk"),
            virtual_memory_bytes: used("requested", "vmem"),
            energy_joules: joules.map(|joules| joules as f64),
            ..polled
        }
        .if_any(),
    };
    Ok(Row::Step { job_id: String::new().into(), step })
}

fn exit_code(value: &Value) -> Option<ExitCode> {
    let byte = |value| u8::try_from(number(value)?).ok();
    let signal = [&value["signal"]["id"], &value["signal"]["signal_id"]].into_iter().find_map(byte);
    let status = byte(&value["return_code"]);
    status.or(signal).map(|_| ExitCode { status: status.unwrap_or(0), signal: signal.unwrap_or(0) })
}

fn state(value: &Value) -> Result<Option<State>> {
    // A requeued or resized run is a base state with a flag after it, and the flag is what sacct prints.
    let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let is_flag = |word: &Text| ["REQUEUED", "RESIZING"].contains(&word.as_str());
    let word = all.iter().map(text).find_or_first(is_flag).unwrap_or_default();
    final_state(&word).with_context(|| format!("state {:?}", word.as_str()))
}

fn number(value: &Value) -> Option<i64> {
    let is_unset = value["set"] == false || value["infinite"] == true;
    let number = value.get("number").unwrap_or(value).as_i64();
    number.filter(|&n| !is_unset && (0..NO_VALUE).contains(&n))
}

fn count(value: &Value) -> Option<u32> {
    number(value)?.try_into().ok()
}

fn time(record: &Value, key: &str) -> Option<i64> {
    number(&record["time"][key]).filter(|&time| time > 0)
}

fn text(value: &Value) -> Text {
    value.as_str().unwrap_or("").trim().into()
}

fn node_list(value: &Value) -> Text {
    Some(text(value)).filter(|list| !values::is_blank(list)).unwrap_or_default()
}

/// The entries of a TRES list, named as sacct's table names them.
fn amounts(list: &Value) -> impl Iterator<Item = (String, i64)> {
    list.as_array().into_iter().flatten().filter_map(|item| {
        let name =
            [text(&item["type"]), text(&item["name"])].join("/").trim_end_matches('/').to_owned();
        Some((name, item["count"].as_i64().filter(|&count| count >= 0)?))
    })
}

fn amount(list: &Value, name: &str) -> Option<f64> {
    amounts(list).find(|item| item.0 == name).map(|item| item.1 as f64)
}

fn tres(list: &Value) -> Result<Tres> {
    let text = amounts(list).map(|(name, count)| format!("{name}={count}")).join(",");
    Tres::parse(&text).context("tres.allocated")
}
