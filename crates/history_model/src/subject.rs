//! What is known of a job at the moment that it is judged.

use scull_cluster::{Job, JobId, Resources, Step, Timestamp, hostlist};
use scull_engine::Moment;

/// A job as the models see it. It has no field for how the job ends, so no live feature can read that.
#[derive(Debug, Clone, Default)]
pub struct Subject<'a> {
    /// The moment of decision.
    pub now: Timestamp,
    /// Empty at submit.
    pub id: Option<&'a JobId>,
    /// The job's owner.
    pub user: &'a str,
    /// The job's name.
    pub name: &'a str,
    /// Empty if not known.
    pub account: &'a str,
    /// Empty if not known.
    pub partition: &'a str,
    /// When it entered the queue.
    pub submit: Timestamp,
    /// `None` if it has none, or it isn't known.
    pub time_limit_s: Option<i64>,
    /// What it holds or, at submit, asks for; 0 nodes or CPUs means that it didn't say.
    pub resources: Resources,
    /// The nodes of the job, or of the step if one is judged. Empty at submit.
    pub nodes: Vec<String>,
    /// The step that is about to start, if that is what is judged.
    pub step: Option<StepSubject<'a>>,
}

/// A step as the models see it.
#[derive(Debug, Clone, Default)]
pub struct StepSubject<'a> {
    /// When its job started.
    pub job_start: Timestamp,
    /// Its place in the job.
    pub number: u32,
    /// The program's name, unless the owner gave another.
    pub name: &'a str,
    /// How many nodes it takes.
    pub nodes: u32,
    /// How many ranks it starts.
    pub tasks: Option<u32>,
    /// The CPU frequency it asks for.
    pub cpu_khz: Option<u32>,
    /// The job's steps with lower numbers. Only those that have ended by now are looked at.
    pub earlier: &'a [Step],
}

impl<'a> Subject<'a> {
    /// A finished job as it stood at one moment of its life. `step` indexes its steps.
    pub(crate) fn recall(job: &'a Job, moment: Moment, step: Option<usize>) -> Subject<'a> {
        let start = job.start.unwrap_or(job.end);
        let nodes = |list| hostlist::expand(list).unwrap_or_default();
        let common = Subject {
            now: start,
            id: Some(&job.id),
            user: &job.user,
            name: &job.name,
            account: &job.account,
            partition: &job.partition,
            submit: job.submit,
            time_limit_s: job.time_limit_s,
            resources: job.resources,
            ..Subject::default()
        };
        match (moment, step) {
            (Moment::Submit, _) => {
                let cpus = job.requested_cpus.unwrap_or(job.resources.cpus);
                let resources = Resources { cpus, ..job.resources };
                Subject { now: job.submit, id: None, resources, ..common }
            }
            (_, None) => Subject { nodes: nodes(&job.node_list), ..common },
            (_, Some(index)) => {
                let step = &job.steps[index];
                let subject = StepSubject {
                    job_start: start,
                    number: step.number,
                    name: &step.name,
                    nodes: step.nodes,
                    tasks: step.tasks,
                    cpu_khz: step.cpu_khz,
                    earlier: &job.steps[..index],
                };
                let nodes = nodes(&step.node_list);
                Subject { now: step.start, nodes, step: Some(subject), ..common }
            }
        }
    }

    /// The job's latest steps that have ended, the newest first. One that began in this very
    /// second is left out: it may have run beside this step and not before it.
    pub(crate) fn ended_steps(&self) -> impl Iterator<Item = &Step> {
        let earlier = self.step.as_ref().map_or(&[][..], |step| step.earlier);
        earlier.iter().rev().filter(|step| step.start < self.now && step.end <= self.now).take(20)
    }
}
