//! The static policy, live: gathers what a plugin's request is to be judged by.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Uid, User};
use scull_cluster::{
    ActiveJob, Allocation, Level, RawJobId, Resources, Target, Verdict, WholeStep, hostlist,
};
use scull_engine::{
    Asked, Choices, Facts, Finding, Instructions, JobPolicy, Moment, Needed, Rulebook,
    SubmitRecords, hold::Submitted, policy_of,
};
use scull_history_model::{MomentModel, StepSubject, Subject};
use scull_protocol::{self as protocol, Exchange, Request, StepStart, Submission};
use scull_store::Store;

use super::{agent::lock, effects::Decider, recorder::Occasion, submit_records::RecordReader};
use crate::context::now;

pub struct Verdicts {
    pub decider: Arc<Decider>,
    /// For what a verdict reads, which must not wait for a write.
    pub reader: Mutex<Store>,
}

/// Work that the static model holds something against.
pub struct Case {
    moment: Moment,
    job: ActiveJob,
    step: Option<u32>,
    allocation: Option<Allocation>,
    choices: Choices,
    records: SubmitRecords,
    was_warned: bool,
    finding: Finding,
}

impl Verdicts {
    /// `None` lets it pass.
    pub fn assess(&self, uid: u32, request: &Request) -> Result<Option<Case>> {
        let (agent, config) = (&self.decider.agent, self.decider.agent.config());
        let may_be_judged = request.level.as_deref() != Some("off")
            || config.levels.lowest > Level::Off
            || config.rules.iter().any(|rule| rule.lowest.is_some());
        let judges = |moment| {
            config.static_policy.enabled
                && may_be_judged
                && self.with_model(moment, |_| ()).is_some()
        };
        let (moment, mut job, step) = match &request.moment {
            protocol::Moment::Submit(it) if judges(Moment::Submit) => {
                (Moment::Submit, submitted(uid, it)?, None)
            }
            protocol::Moment::Launch { job_id } if judges(Moment::Launch) => {
                (Moment::Launch, self.own_job(uid, RawJobId(*job_id))?, None)
            }
            protocol::Moment::Step(step) if judges(Moment::Step) => {
                let raw_id = RawJobId(step.job_id);
                let recent = agent.recent_jobs().get(&raw_id).filter(|job| job.uid == uid).cloned();
                (Moment::Step, recent.map_or_else(|| self.own_job(uid, raw_id), Ok)?, Some(step))
            }
            _ => return Ok(None),
        };
        let instructions = lock(&self.reader).instructions(Some(&job.user), now())?;
        let rules = &config.rulebook();
        let Some(policy) = as_requested(rules, &instructions, &job, request) else {
            return Ok(None);
        };
        let finding = self
            .finding(moment, &job, step)?
            .filter(|it| it.verdict(policy.level) != Verdict::Pass);
        let Some(finding) = finding else { return Ok(None) };

        let stops = moment != Moment::Submit && finding.verdict(policy.level) == Verdict::Stop;
        let mut allocation = None;
        if (stops && step.is_some()) || (moment == Moment::Launch && job.id.leader().is_some()) {
            // What was remembered may be a tick old.
            allocation = agent.slurm.allocation_of(&job.id)?.filter(|it| it.is_run(&job.run()));
            let Some(fresh) = allocation.as_ref().and_then(|it| it.component(&job.id)) else {
                return Ok(None);
            };
            job = fresh.clone();
        }
        let (mut choices, mut reader) = (Choices::new(), RecordReader::default());
        if moment != Moment::Submit {
            // An srun whose environment was cleared reports no level, though its job has one.
            let whole = allocation.clone().unwrap_or_else(|| alone(&job));
            choices =
                agent.choices(&lock(&self.reader), allocation.is_none().then_some(job.raw_id))?;
            let needed = Needed::of(&Allocation { steps: Vec::new(), ..whole.clone() }, &choices);
            if stops || needed == Needed::Accounts && request.level.is_none() {
                reader.read(agent, [(whole.leader(), needed)].into_iter());
            }
        }
        let was_warned =
            moment == Moment::Launch && lock(&self.reader).was_warned_at_submit(&job)?;
        let (step, records) = (step.map(|step| step.number), reader.records);
        Ok(Some(Case { moment, job, step, allocation, choices, records, was_warned, finding }))
    }

    pub fn decide(
        &self,
        case: Case,
        request: &Request,
        plugin: &mut Option<Exchange>,
    ) -> Result<()> {
        let Case {
            moment,
            ref job,
            step,
            ref allocation,
            ref choices,
            ref records,
            was_warned,
            finding,
        } = case;
        let settings = &self.decider.agent.config().engine_settings();
        let occasion = Occasion { user: Some(&job.user), choices, records, allocations: &[] };
        self.decider.run_for(occasion, plugin, |engine, seen, _| {
            let whole = &Allocation {
                steps: Vec::new(),
                ..allocation.clone().unwrap_or_else(|| alone(job))
            };
            let own = step.map(|number| WholeStep::of(&job.id, number));
            let policy = match moment {
                Moment::Submit => as_requested(&settings.rules, seen.instructions, job, request),
                _ => policy_of(&Target { allocation: whole, step: own.as_ref() }, settings, seen)
                    .ok(),
            };
            let allocation = allocation.as_ref();
            let request = policy.map(|policy| scull_engine::Request {
                moment,
                job,
                allocation,
                step,
                policy,
                was_warned,
                finding,
            });
            Ok(request.map(|request| engine.request(seen, request)).unwrap_or_default())
        })
    }

    fn finding(
        &self,
        moment: Moment,
        job: &ActiveJob,
        step: Option<&StepStart>,
    ) -> Result<Option<Finding>> {
        let (agent, config) = (&self.decider.agent, self.decider.agent.config());
        let reads = |what: fn(&MomentModel) -> bool| self.with_model(moment, what) == Some(true);
        let (mut earlier, mut node_list) = (Vec::new(), job.node_list.clone());
        if let Some(step) = step {
            if step.number > 0 && reads(MomentModel::reads_earlier_steps) {
                let finished = agent.slurm.finished_steps(&[job])?.into_iter().map(|(_, it)| it);
                earlier.extend(finished.filter(|it| it.number < step.number));
            }
            // srun tells a plugin how many nodes a step has, but not which.
            if step.nodes != job.resources.nodes {
                let own = reads(MomentModel::reads_nodes)
                    .then(|| agent.slurm.active_steps_of(std::slice::from_ref(job)));
                let own =
                    own.transpose()?.into_iter().flatten().find(|it| it.number == step.number);
                node_list = own.map_or(String::new(), |it| it.node_list);
            }
        }
        let subject = Subject {
            now: now(),
            id: Some(&job.id),
            user: &job.user,
            name: &job.name,
            account: &job.account,
            partition: &job.partition,
            submit: job.submit,
            time_limit_s: job.time_limit_s,
            resources: job.resources,
            nodes: hostlist::expand(&node_list)?,
            step: step.map(|&StepStart { number, ref name, nodes, tasks, cpu_khz, .. }| {
                StepSubject {
                    job_start: job.start,
                    number,
                    name,
                    nodes,
                    tasks,
                    cpu_khz,
                    earlier: &earlier,
                }
            }),
        };
        let knowledge = agent.knowledge();
        Ok(knowledge.model.as_ref().and_then(|(name, models)| {
            let model = models.moments.get(&moment)?;
            let assessment = model.assess(&subject, &knowledge.history, &knowledge.inventory);
            assessment.finding(
                name,
                config.thresholds(moment).or(model.thresholds),
                config.trusts_static(name, models),
            )
        }))
    }

    /// The job as Slurm has it now, if it is the asker's own.
    fn own_job(&self, uid: u32, raw_id: RawJobId) -> Result<ActiveJob> {
        let (agent, id) = (&self.decider.agent, raw_id.0.to_string());
        let found = agent.slurm.active_jobs_of(&id)?.into_iter().find(|job| job.raw_id == raw_id);
        let job = found
            .with_context(|| format!("user {uid} asked about job {id}, which isn't running"))?;
        ensure!(job.uid == uid, "user {uid} asked about job {id}, which is another user's");
        agent.recent_jobs().insert(raw_id, job.clone());
        Ok(job)
    }

    fn with_model<T>(&self, moment: Moment, read: impl FnOnce(&MomentModel) -> T) -> Option<T> {
        self.decider.agent.knowledge().model.as_ref()?.1.moments.get(&moment).map(read)
    }
}

fn alone(job: &ActiveJob) -> Allocation {
    Allocation { components: vec![job.clone()], steps: Vec::new() }
}

/// What applies to a job by the plugin's request alone.
fn as_requested(
    rules: &Rulebook,
    instructions: &Instructions,
    job: &ActiveJob,
    request: &Request,
) -> Option<JobPolicy> {
    let asked = Asked { flag: request.level.as_deref(), ..Asked::default() };
    let protocol::Moment::Submit(submission) = &request.moment else {
        return JobPolicy::of(rules, instructions, &Facts::of(job), Some(&job.id), asked).ok();
    };
    let (nodes, cpus) = (Some(job.resources.nodes).filter(|&nodes| nodes > 0), submission.cpus);
    let [partition, account] =
        [&job.partition, &job.account].map(|name| Some(&**name).filter(|name| !name.is_empty()));
    let Facts { user, name, comment, .. } = Facts::of(job);
    let facts = Facts { user, name, comment, partition, account, nodes, cpus, ..Facts::default() };
    let policy = JobPolicy::of(rules, instructions, &facts, None, asked).ok()?;
    Some(JobPolicy {
        work: submission.work.as_deref().map(|digest| Submitted::clipped(digest).into()),
        ..policy
    })
}

/// What is known of a job before it exists. What isn't is empty, or 0.
fn submitted(uid: u32, it: &Submission) -> Result<ActiveJob> {
    let user = User::from_uid(Uid::from_raw(uid))?
        .with_context(|| format!("user {uid} isn't known on this host"))?;
    // Slurm gives one task one node; how many more tasks need depends on the nodes.
    let nodes = it.nodes.unwrap_or(it.cpus.is_none_or(|cpus| cpus == 1).into());
    Ok(ActiveJob {
        user: user.name,
        name: it.name.clone(),
        comment: it.comment.clone().unwrap_or_default(),
        account: it.account.clone().unwrap_or_default(),
        partition: it.partition.clone().filter(|list| !list.contains(',')).unwrap_or_default(),
        submit: now(),
        time_limit_s: it.time_limit_s,
        resources: Resources {
            nodes,
            cpus: it.cpus.unwrap_or(0),
            gpus: it.gpus.unwrap_or(0),
            billing: None,
        },
        ..ActiveJob::default()
    })
}
