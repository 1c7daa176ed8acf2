//! Finds a job's part of each of its nodes' reports.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::{ActiveJob, Allocation, hostlist};
use scull_logs::NodeFault;
use scull_progress::{Answer, JobReport, Look, NodeLook, Report, State, judge};
use scull_telemetry::Reports;

pub fn part_of<'a>(report: &'a Report, job: &ActiveJob) -> Option<&'a JobReport> {
    report.jobs.iter().find(|it| it.id == job.raw_id.0)
}

/// Those of its processes, on all of its nodes.
pub fn sessions_of(job: &ActiveJob, reports: &Reports) -> Vec<u32> {
    let nodes = hostlist::expand(&job.node_list).unwrap_or_default();
    let parts = nodes.iter().filter_map(|node| part_of(reports.get(node)?, job));
    parts.flat_map(|it| it.sessions.iter().copied()).collect()
}

/// Adds the gravest fault that the kernel reported on a suspect's node, or with no suspect on any
/// of the job's.
pub fn back_up(answer: &mut Answer, job: &Allocation, faults: &[NodeFault]) {
    if faults.is_empty() {
        return;
    }
    let mut nodes: HashSet<_> = answer.suspects.iter().filter_map(|it| it.node.clone()).collect();
    if nodes.is_empty() {
        nodes
            .extend(job.components.iter().flat_map(|it| hostlist::expand(&it.node_list)).flatten());
    }
    let bears_on_it =
        |it: &&NodeFault| it.vouched && it.at >= job.leader().start && nodes.contains(&it.node);
    if let Some(it) = faults.iter().filter(bears_on_it).min_by_key(|it| !it.counts) {
        answer.detail += &format!(" The kernel of {} reported {}.", it.node, it.fault);
    }
}

/// `None` where the job has no process.
fn look_at<'a>(
    report: Option<&'a Report>,
    job: &ActiveJob,
) -> Result<Option<&'a Look>, &'static str> {
    let report = report.ok_or("no probe reports")?;
    let lacks_gpus = job.has_gpus() && report.gpus.iter().all(|it| it.percent.is_none());
    match part_of(report, job).map(|it| &it.look) {
        Some(look) if look.work.is_some() => Ok(Some(look)),
        _ if report.facilities.tracking.is_none() => Err("the probe can't see slurmd"),
        Some(_) if lacks_gpus => Err("its GPUs can't be read"),
        look => Ok(look),
    }
}

/// What the probe reports of a job on one of its nodes.
pub struct Reported<'a> {
    pub node: String,
    /// `None` where the job has no process.
    pub look: Result<Option<&'a Look>, &'static str>,
    pub has_step: bool,
}

/// Each of a job's nodes. It is `None` if none of them has a probe.
pub fn reported_of<'a>(
    job: &Allocation,
    reports: &'a Reports,
) -> Result<Option<Vec<Reported<'a>>>> {
    if reports.is_empty() {
        return Ok(None);
    }
    let lists = job.step_parts().map(|part| part.node_list.as_str()).unique().map(hostlist::expand);
    let with_steps: HashSet<_> = lists.flatten_ok().try_collect()?;
    let mut nodes = Vec::new();
    for part in &job.components {
        let reported = |node: String| Reported {
            look: look_at(reports.get(&node).map(|report| &**report), part),
            has_step: with_steps.contains(&node),
            node,
        };
        nodes.extend(hostlist::expand(&part.node_list)?.into_iter().map(reported));
    }
    let has_probe = nodes.iter().any(|reported| reports.contains_key(&reported.node));
    Ok(has_probe.then_some(nodes))
}

/// Why there is nothing to judge, if that is so.
pub fn why_unjudged(job: &Allocation, nodes: &[Reported<'_>]) -> Option<&'static str> {
    if !job.is_running() {
        return Some("it is suspended, or not yet running");
    }
    let is_absent = nodes.iter().all(|reported| reported.look == Ok(None));
    is_absent.then_some("no probe has found a process of it")
}

/// What the looks at a job's nodes add up to.
pub fn judge_reported(nodes: &[Reported<'_>]) -> Answer {
    let nothing = Look::empty();
    let looks = nodes.iter().map(|reported| NodeLook {
        node: &reported.node,
        look: reported.look.map(|look| look.unwrap_or(&nothing)),
        has_step: reported.has_step,
    });
    judge(&looks.collect_vec())
}

/// `None` if none of its nodes has a probe.
pub fn answer_for(job: &Allocation, reports: &Reports) -> Result<Option<Answer>> {
    Ok(reported_of(job, reports)?.map(|nodes| match why_unjudged(job, &nodes) {
        Some(why) => Answer::without_processes(State::Unknown, why),
        None => judge_reported(&nodes),
    }))
}
