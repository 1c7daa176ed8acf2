//! The jobs and steps that hold nodes now, from squeue.

use std::collections::HashMap;

use anyhow::{Context, Result};
use scull_cluster::{ActiveJob, ActiveStep, Allocation, JobId, RawJobId, Resources};

use crate::{
    client::{Client, Delimiter},
    values::{self, Tres},
};

const JOB_FIELDS: [&str; 24] = [
    "JobID",
    "JobArrayID",
    "UserID",
    "UserName",
    "State",
    "Name",
    "Comment",
    "Account",
    "Partition",
    "SubmitTime",
    "StartTime",
    "TimeLimit",
    "tres-alloc",
    "NodeList",
    "QOS",
    "Reservation",
    "BatchFlag",
    "Requeue",
    "Deadline",
    "Command",
    "tres-per-job",
    "tres-per-node",
    "tres-per-socket",
    "tres-per-task",
];
const HOLDING_NODES: &str = "--states=RUNNING,SUSPENDED,STOPPED,CONFIGURING,COMPLETING";

/// squeue lists and selects the steps of component `8+1` by its raw id, as `9.0`.
fn id_in_step_list(job: &ActiveJob) -> String {
    if job.id.leader().is_some() { job.raw_id.0.to_string() } else { job.id.to_string() }
}

fn parse_job(row: [&str; 24]) -> Result<ActiveJob> {
    let [
        raw_id,
        id,
        uid,
        user,
        state,
        name,
        comment,
        account,
        partition,
        submit,
        start,
        limit,
        tres,
        nodes,
        qos,
        reservation,
        batch,
        requeue,
        deadline,
        command,
        asked @ ..,
    ] = row;
    let tres = Tres::parse(tres)?;
    let unless_blank =
        |text: &str| if values::is_blank(text) { String::new() } else { text.to_owned() };
    Ok(ActiveJob {
        raw_id: RawJobId(raw_id.parse()?),
        id: id.into(),
        uid: uid.parse()?,
        user: user.to_owned(),
        running: state == "RUNNING",
        completing: state == "COMPLETING",
        name: name.to_owned(),
        comment: unless_blank(comment),
        account: unless_blank(account),
        partition: partition.to_owned(),
        submit: submit.parse()?,
        // A requeued job that is still completing has already lost its start time.
        start: if state == "RUNNING" { start.parse()? } else { start.parse().unwrap_or_default() },
        time_limit_s: values::time_limit(limit)?,
        has_deadline: deadline.parse::<i64>().is_ok(),
        command: unless_blank(command),
        resources: Resources {
            nodes: tres.nodes.unwrap_or(0),
            cpus: tres.cpus.unwrap_or(0),
            gpus: tres.gpus,
            billing: tres.billing,
        },
        memory_bytes: tres.memory_bytes,
        gpu_request: values::gpu_request(&asked.join(",")),
        node_list: unless_blank(nodes),
        qos: unless_blank(qos),
        reservation: unless_blank(reservation),
        interactive: batch == "0",
        can_requeue: requeue == "1" && batch != "0",
    })
}

pub(crate) fn parse_step([id, start, nodes, name]: [&str; 4]) -> Result<Option<ActiveStep>> {
    let (job_id, step) = id.split_once('.').context("a step id has no dot")?;
    // The batch, extern and interactive steps, and those still waiting, have words for numbers.
    let Ok(number) = step.split('+').next().unwrap_or(step).parse() else { return Ok(None) };
    Ok(Some(ActiveStep {
        job_id: job_id.into(),
        number,
        name: name.to_owned(),
        start: start.parse()?,
        node_list: nodes.to_owned(),
        ..ActiveStep::default()
    }))
}

impl Client {
    /// Every allocation, in two queries; or in three, where nodes may manage their jobs' steps.
    pub fn allocations(&self) -> Result<Vec<Allocation>> {
        let jobs = self.active_jobs()?;
        let mut steps = with_component_ids(self.steps(&[])?, &jobs);
        steps.extend(self.accounted_steps(&self.maybe_under_stepmgr(&jobs, &steps)));
        Ok(Allocation::group(jobs, steps))
    }

    /// The allocation that holds the job with this id, as it stands now.
    pub fn allocation_of(&self, id: &JobId) -> Result<Option<Allocation>> {
        let mut jobs = self.active_jobs_of(id.whole())?;
        jobs.retain(|job| job.id.whole() == id.whole());
        let steps = self.active_steps_of(&jobs)?;
        Ok(Allocation::group(jobs, steps).pop())
    }

    /// Every job that holds nodes.
    pub fn active_jobs(&self) -> Result<Vec<ActiveJob>> {
        self.jobs(&[HOLDING_NODES])
    }

    /// The raw id of each of those, by its SLUID, which names its cgroup from Slurm 26.05 on.
    pub fn sluids(&self) -> Result<Vec<(String, u32)>> {
        self.squeue(["SLUID", "JobID"], &[HOLDING_NODES], |[sluid, id]| {
            Ok(Some((sluid.to_owned(), id.parse()?)))
        })
    }

    /// The jobs that hold nodes under this id: one job, the tasks of an array or the components of
    /// a heterogeneous job.
    pub fn active_jobs_of(&self, id: &str) -> Result<Vec<ActiveJob>> {
        none_if_purged(self.jobs(&[HOLDING_NODES, &format!("--jobs={id}")]))
    }

    /// The running srun steps of these jobs.
    pub fn active_steps_of(&self, jobs: &[ActiveJob]) -> Result<Vec<ActiveStep>> {
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let ids: Vec<_> = jobs.iter().map(id_in_step_list).collect();
        let listed = none_if_purged(self.steps(&[&format!("--jobs={}", ids.join(","))]))?;
        let mut steps = with_component_ids(listed, jobs);
        for job in self.maybe_under_stepmgr(jobs, &steps) {
            let shown = with_component_ids(self.shown_steps(job)?, jobs);
            steps.extend(shown.into_iter().filter(|it| it.job_id == job.id));
        }
        steps.retain(|step| jobs.iter().any(|job| job.id == step.job_id));
        Ok(steps)
    }

    fn jobs(&self, filters: &[&str]) -> Result<Vec<ActiveJob>> {
        self.squeue(JOB_FIELDS, filters, |row| parse_job(row).map(Some))
    }

    fn steps(&self, filters: &[&str]) -> Result<Vec<ActiveStep>> {
        self.squeue(
            ["StepID", "StartTime", "Nodes", "StepName"],
            &[&["--steps"], filters].concat(),
            parse_step,
        )
    }

    pub(crate) fn squeue<T, const N: usize>(
        &self,
        fields: [&str; N],
        filters: &[&str],
        parse: impl Fn([&str; N]) -> Result<Option<T>>,
    ) -> Result<Vec<T>> {
        let delimiter = Delimiter::random();
        let format = format!(
            "--Format={}",
            fields.map(|field| format!("{field}:{}", delimiter.as_str())).join(",")
        );
        let output = self.run(
            "squeue",
            &[&["--all", "--local", "--noheader", "--noconvert", &format], filters].concat(),
        )?;
        let rows = delimiter.rows(&output).context("squeue")?.into_iter();
        rows.filter_map(|row| {
            parse(row)
                .with_context(|| format!("can't read squeue's row for {}", row[0]))
                .transpose()
        })
        .collect()
    }
}

fn with_component_ids(mut steps: Vec<ActiveStep>, jobs: &[ActiveJob]) -> Vec<ActiveStep> {
    let ids: HashMap<_, _> = jobs.iter().map(|job| (id_in_step_list(job), &job.id)).collect();
    for step in &mut steps {
        if let Some(id) = ids.get(&*step.job_id) {
            step.job_id.clone_from(id);
        }
    }
    steps
}

pub(crate) fn none_if_purged<T>(listed: Result<Vec<T>>) -> Result<Vec<T>> {
    match listed {
        Err(error) if error.to_string().contains("Invalid job id") => Ok(Vec::new()),
        other => other,
    }
}
