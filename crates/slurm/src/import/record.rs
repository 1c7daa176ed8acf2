//! Turns the fields of one sacct row into a job or a step.

use anyhow::{Context, Result, bail, ensure};
use scull_cluster::{Job, Polled, Resources, State, Step, Timestamp, Usage, hostlist};
use scull_input::{Clock, Readings};

use super::{
    Row,
    columns::{Column, Layout},
};
use crate::values::{self, Tres};

const UNFINISHED: [&str; 16] = [
    "PENDING",
    "PD",
    "RUNNING",
    "R",
    "SUSPENDED",
    "S",
    "COMPLETING",
    "CG",
    "CONFIGURING",
    "CF",
    "STOPPED",
    "SIGNALING",
    "STAGE_OUT",
    "REQUEUE_HOLD",
    "REQUEUE_FED",
    "SPECIAL_EXIT",
];
const SHELL_STEPS: [&str; 3] = ["batch", "extern", "interactive"];

/// The state in `CANCELLED by 123` or a truncated `OUT_OF_ME+`; `None` if it is not an ending.
pub(super) fn final_state(text: &str) -> Result<Option<State>> {
    let word = text.split_whitespace().next().unwrap_or("").trim_end_matches('+');
    if UNFINISHED.iter().any(|state| word.eq_ignore_ascii_case(state)) {
        return Ok(None);
    }
    let word = if word.eq_ignore_ascii_case("OUT_OF_ME") { "OOM" } else { word };
    State::from_name(word).map(Some).context("is not a Slurm state")
}

/// A step's number from `3` or `3+1`; `None` for the steps that Slurm adds itself.
pub(super) fn step_number(text: &str) -> Result<Option<u32>> {
    let name = text.split('+').next().unwrap_or(text);
    if SHELL_STEPS.iter().any(|shell| name.eq_ignore_ascii_case(shell)) {
        return Ok(None);
    }
    name.parse().map(Some).ok().context("names no step")
}

/// Until slurmdbd hears how a job began, sacct shows it as root's `allocation` in no partition, and
/// an array task under its raw id. The real row follows within seconds.
pub(super) fn job_row(job: Job, names_partitions: bool) -> Row {
    let is_placeholder =
        matches!((&*job.user, &*job.name), ("root" | "0" | "", "allocation") | ("root", ""))
            && job.partition.is_empty()
            && job.time_limit_s.is_none()
            && job.requested_cpus.map_or(names_partitions, |cpus| cpus == 0);
    if is_placeholder { Row::Unfinished } else { Row::Job(job) }
}

impl Layout {
    pub(crate) fn read(&self, fields: &[impl AsRef<str>], clock: &Clock) -> Result<Row> {
        Record { layout: self, fields, clock }.row()
    }
}

struct Record<'a, S> {
    layout: &'a Layout,
    fields: &'a [S],
    clock: &'a Clock,
}

struct Times {
    submit: Timestamp,
    start: Option<Timestamp>,
    end: Timestamp,
    elapsed_s: i64,
}

impl<S: AsRef<str>> Record<'_, S> {
    fn row(&self) -> Result<Row> {
        let id = self.text(Column::JobId);
        let id = id.strip_suffix(".0").filter(|_| self.layout.ids_are_decimals).unwrap_or(id);
        let (job_id, step) = id.split_once('.').map_or((id, None), |(job, step)| (job, Some(step)));
        let is_number =
            |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let is_waiting_array = job_id.split_once("_[").is_some_and(|(array, _)| is_number(array));
        ensure!(
            is_waiting_array || job_id.splitn(2, ['_', '+']).all(is_number),
            "JobID {id:?} is not a job id"
        );
        let state = self.parse(Column::State, final_state)?;
        let Some(state) = state else { return Ok(Row::Unfinished) };
        if let Some((_, tasks)) = job_id.split_once("_[") {
            return Ok(Row::NeverStarted(values::tasks(tasks)));
        }
        match step.map(step_number).transpose().with_context(|| format!("JobID {id:?}"))? {
            Some(None) => Ok(Row::ShellStep(self.polled(step).map(|it| (job_id.into(), it)))),
            Some(Some(number)) => {
                Ok(Row::Step { job_id: job_id.to_owned().into(), step: self.step(number, state)? })
            }
            None => Ok(job_row(self.job(job_id, state)?, self.layout.has(Column::Partition))),
        }
    }

    fn job(&self, id: &str, state: State) -> Result<Job> {
        let Times { submit, start, end, elapsed_s } = self.times()?;
        let requested_cpus = self.optional(Column::ReqCpus, values::count)?;
        let resources = self.resources(requested_cpus)?;
        // Older releases give a job that was cancelled in the queue its end as a start.
        let never_ran = elapsed_s == 0
            && (resources.cpus == 0
                || self.text(Column::NodeList).eq_ignore_ascii_case("None assigned"));
        let (limit, time_limit_s) = match self.in_unit(Column::Timelimit) {
            Some(seconds) => ("", Some(seconds).filter(|&it| it > 0)),
            None => {
                (self.text(Column::Timelimit), self.parse(Column::Timelimit, values::time_limit)?)
            }
        };
        let cpu_s = self
            .in_unit(Column::TotalCpu)
            .or_else(|| self.if_readable(Column::TotalCpu, |it| values::span(it, 1)));
        let may_be_hours = limit.matches(':').count() == 1 && !limit.contains('-');
        ensure!(
            !may_be_hours || time_limit_s.is_none_or(|limit_s| elapsed_s <= 2 * limit_s + 600),
            "Timelimit {limit:?} is minutes and seconds to Slurm, and the job ran far longer; if a spreadsheet cut the seconds off, format the column as [h]:mm:ss"
        );
        Ok(Job {
            id: id.to_owned().into(),
            user: self.text(Column::User).into(),
            name: self.text(Column::JobName).into(),
            account: self.text(Column::Account).into(),
            partition: self.text(Column::Partition).into(),
            submit,
            start: start.filter(|_| !never_ran),
            end,
            elapsed_s,
            time_limit_s,
            resources,
            requested_cpus,
            cpu_khz: values::frequency_khz(self.text(Column::CpuFrequency)),
            node_list: self.node_list()?.into(),
            state,
            exit_code: values::exit_code(self.text(Column::ExitCode)),
            usage: Usage { cpu_s: cpu_s.map(|it| it as f64), ..self.usage() },
            stands_for: 0,
            steps: Vec::new(),
        })
    }

    fn step(&self, number: u32, state: State) -> Result<Step> {
        let times = self.times()?;
        Ok(Step {
            number,
            name: self.text(Column::JobName).into(),
            start: times.start.context("the step has no Start")?,
            end: times.end,
            nodes: self.resources(Some(0))?.nodes,
            tasks: self.optional(Column::Tasks, values::count)?,
            cpu_khz: values::frequency_khz(self.text(Column::CpuFrequency)),
            node_list: self.node_list()?.into(),
            state,
            usage: self.usage().if_any(),
        })
    }

    fn polled(&self, step: Option<&str>) -> Option<Polled> {
        let usage =
            Some(self.text(Column::UsageIn)).filter(|it| !it.is_empty()).map(|_| self.usage())?;
        Polled::of(step?.to_lowercase(), self.times().ok()?.start?, usage)
    }

    fn times(&self) -> Result<Times> {
        let read = |column| self.parse(column, |text| self.clock.read(text));
        let (submit, mut start, mut end) =
            (read(Column::Submit)?, read(Column::Start)?, read(Column::End)?);
        let elapsed = match self.in_unit(Column::Elapsed) {
            None => self.optional(Column::Elapsed, |text| values::span(text, 1))?,
            given => given,
        };
        let shifted = |time: Option<Readings>, by: Option<i64>| {
            time.zip(by).map(|(time, by)| time.map(|t| t + by))
        };
        if !self.layout.has(Column::Start) {
            start = shifted(end, elapsed.map(|seconds| -seconds));
        } else if end.is_none() {
            end = shifted(start, elapsed);
        }
        let Some(end) = end.or(submit.filter(|_| start.is_none())) else {
            bail!("it has ended but has no End")
        };
        let Some(start) = start else {
            ensure!(elapsed.unwrap_or(0) == 0, "it ran but has no Start");
            let submit = submit.unwrap_or(end)[0];
            return Ok(Times { submit, start: None, end: end[0], elapsed_s: 0 });
        };
        // When the clocks go back an hour comes twice: take the readings that fit together best.
        let pairs = start.into_iter().flat_map(|start| end.map(|end| (start, end)));
        let pairs = pairs.filter(|(start, end)| start <= end);
        let misfit = |&(start, end): &(i64, i64)| {
            let gap = elapsed.map_or(0, |elapsed| (end - start - elapsed).abs());
            (gap, submit.is_some_and(|submit| start < submit[0]))
        };
        let (start, end) = match (pairs.min_by_key(misfit), elapsed) {
            (Some(pair), _) => pair,
            (None, Some(elapsed)) if start[0] - end[1] <= 3600 => (start[0], start[0] + elapsed),
            (None, _) => bail!(
                "End is before Start; if the clocks changed between them, name the zone with --timezone"
            ),
        };
        let submit = submit.map_or(start, |submit| submit[0].min(start));
        Ok(Times { submit, start: Some(start), end, elapsed_s: elapsed.unwrap_or(end - start) })
    }

    fn resources(&self, requested_cpus: Option<u32>) -> Result<Resources> {
        let tres = self.parse(Column::AllocTres, Tres::parse)?;
        let listed_nodes = hostlist::count(&self.node_list()?) as u32;
        // The TRES are exact where the columns may be abbreviated.
        let cpus =
            tres.cpus.or(self.optional(Column::AllocCpus, values::count)?).or(requested_cpus);
        let only_tres = !self.layout.has(Column::AllocCpus);
        let nodes = tres.nodes.or(self.optional(Column::Nodes, values::count)?);
        Ok(Resources {
            nodes: nodes.unwrap_or(listed_nodes),
            cpus: cpus.or(only_tres.then_some(0)).context("AllocCPUS is empty")?,
            gpus: tres.gpus,
            billing: tres.billing,
        })
    }

    fn node_list(&self) -> Result<String> {
        let checked = |list: &str| hostlist::admit(list).map(|()| list.to_owned());
        Ok(self.optional(Column::NodeList, checked)?.unwrap_or_default())
    }

    /// These serve only for analysis, so an odd one is left out rather than losing the job.
    fn usage(&self) -> Usage {
        let amount = |column, base| self.if_readable(column, |text| values::quantity(text, base));
        let polled =
            |key| self.text(Column::UsageIn).split(',').find_map(|it| it.strip_prefix(key));
        Usage {
            disk_read_bytes: amount(Column::DiskRead, 1024.0),
            disk_write_bytes: amount(Column::DiskWrite, 1024.0),
            virtual_memory_bytes: amount(Column::VirtualMemory, 1024.0),
            energy_joules: amount(Column::Energy, 1000.0)
                .filter(|&joules| joules > 0.0 && joules < 1e15),
            cpu_s: polled("cpu=").and_then(|it| values::span(it, 1).ok()).map(|it| it as f64),
            gpu_percent: polled("gres/gpuutil=").and_then(|it| values::quantity(it, 1024.0).ok()),
        }
    }

    fn if_readable<T>(&self, column: Column, parse: impl Fn(&str) -> Result<T>) -> Option<T> {
        parse(Some(self.text(column)).filter(|text| !text.is_empty())?).ok()
    }

    /// The seconds of a span that is a bare number, where `--map` has given its unit.
    fn in_unit(&self, column: Column) -> Option<i64> {
        let unit_s = self.layout.unit_s(column)?;
        let seconds = self.if_readable(column, |text| values::quantity(text, 1000.0))? * unit_s;
        (seconds < 1e12).then_some(seconds.round() as i64)
    }

    fn text(&self, column: Column) -> &str {
        self.layout.place(column).map_or("", |place| self.fields[place].as_ref().trim())
    }

    fn parse<T>(&self, column: Column, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
        let text = self.text(column);
        parse(text).with_context(|| {
            format!("{} {:?}", Layout::title(column), text.chars().take(80).collect::<String>())
        })
    }

    fn optional<T>(&self, column: Column, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.parse(column, |text| (!values::is_blank(text)).then(|| parse(text)).transpose())
    }
}
