//! The static policy, live: turns a plugin's request into a subject, and judges it.

use std::sync::PoisonError;

use anyhow::{Context, Result, ensure};
use nix::unistd::{Uid, User};
use scull_policy::{
    brakes::Brake,
    decision::{Decision, Moment, Outcome, Scope},
    hostlist,
    job::Resources,
    level::{Level, Verdict},
    rules::{Action, Facts, idle_by_design},
    static_policy::{MomentModel, StepSubject, Subject},
};
use scull_protocol::{self as protocol, Request, StepStart, Submission};
use scull_slurm::ActiveJob;

use super::{
    Agent,
    ledger::Entry,
    lock,
    terms::{Finding, JobPolicy},
};
use crate::context::now;

impl Agent {
    /// The recorded warning or stop that a request gets. `None` lets it pass.
    pub(super) fn judge_request(
        &self,
        uid: u32,
        request: &Request,
    ) -> Result<Option<(Entry, JobPolicy)>> {
        let (config, flag) = (self.config(), request.level.as_deref());
        let may_be_judged = flag != Some("off")
            || config.levels.lowest > Level::Off
            || config.rules.iter().any(|rule| rule.lowest.is_some());
        let judges = |moment| {
            config.static_policy.enabled
                && may_be_judged
                && self.with_model(moment, |_| ()).is_some()
        };
        let finding = match &request.moment {
            protocol::Moment::Submit(submission) if judges(Moment::Submit) => {
                self.at_submit(uid, flag, submission)?
            }
            protocol::Moment::Launch { job_id } if judges(Moment::Launch) => {
                self.at_launch(&self.own_job(uid, *job_id)?, flag)?
            }
            protocol::Moment::Step(step) if judges(Moment::Step) => {
                self.at_step(uid, request, step)?
            }
            _ => None,
        };
        let Some(finding) = finding else { return Ok(None) };
        // A job of a thousand steps is warned once.
        let is_news = |new: &Decision, earlier: &[Decision]| {
            let repeats = |old: &Decision| {
                (old.moment, old.verdict, old.held) == (new.moment, new.verdict, new.held)
                    && old.outcome != Outcome::Undelivered
            };
            new.stopped() || new.outcome == Outcome::Spared || !earlier.iter().any(repeats)
        };
        Ok(self.record(&finding, is_news)?.map(|entry| (entry, finding.terms)))
    }

    fn terms(
        &self,
        job: &Facts<'_>,
        id: &str,
        flag: Option<&str>,
        comment: &str,
    ) -> Result<Option<JobPolicy>> {
        let wishes = lock(&self.reader).user_settings(Some(job.user))?;
        Ok(JobPolicy::of(&self.config(), &wishes, job, id, flag, comment).ok())
    }

    fn at_submit(
        &self,
        uid: u32,
        flag: Option<&str>,
        submission: &Submission,
    ) -> Result<Option<Finding>> {
        let user = User::from_uid(Uid::from_raw(uid))?
            .with_context(|| format!("user {uid} isn't known on this host"))?;
        // Slurm gives one task one node; how many more tasks need depends on the nodes.
        let nodes = submission.nodes.or(submission.cpus.is_none_or(|cpus| cpus == 1).then_some(1));
        let partition = submission.partition.as_deref().filter(|list| !list.contains(','));
        let account = submission.account.as_deref();
        let facts = Facts {
            user: &user.name,
            name: &submission.name,
            partition,
            account,
            nodes,
            cpus: submission.cpus,
            ..Facts::default()
        };
        let Some(terms) =
            self.terms(&facts, "", flag, submission.comment.as_deref().unwrap_or(""))?
        else {
            return Ok(None);
        };
        let subject = Subject {
            now: now(),
            submit: now(),
            user: &user.name,
            name: &submission.name,
            account: account.unwrap_or(""),
            partition: partition.unwrap_or(""),
            time_limit_s: submission.time_limit_s,
            resources: Resources {
                nodes: nodes.unwrap_or(0),
                cpus: submission.cpus.unwrap_or(0),
                gpus: submission.gpus.unwrap_or(0),
                billing: None,
            },
            ..Subject::default()
        };
        // A stop that can't be made yet, or that a rule may yet forbid, is left to the launch.
        let waits = |finding: &Finding| {
            finding.decision.verdict == Verdict::Stop
                && (terms.action.requeues() || terms.action == Action::Notify)
        };
        Ok(self.assess(Moment::Submit, &subject, terms).map(|mut finding| {
            if waits(&finding) {
                finding.decision.verdict = Verdict::Warn;
                finding.decision.held = Some(Brake::UntilLaunch);
            }
            finding
        }))
    }

    fn at_launch(&self, job: &ActiveJob, flag: Option<&str>) -> Result<Option<Finding>> {
        let Some(terms) = self.terms(&job.facts(), &job.id, flag, &job.comment)? else {
            return Ok(None);
        };
        let subject = Subject { nodes: hostlist::expand(&job.node_list)?, ..subject_of(job) };
        let Some(mut finding) = self.assess(Moment::Launch, &subject, terms) else {
            return Ok(None);
        };
        if finding.decision.verdict == Verdict::Warn
            && lock(&self.reader).was_warned_at_submit(&job.user, &job.name, job.submit)?
        {
            return Ok(None);
        }
        finding.decision.job = Some(job.run());
        if job.id.contains('+') {
            finding.decision.resources =
                self.slurm.allocation_of(&job.id)?.map_or(job.resources, |whole| whole.resources());
        }
        Ok(Some(finding).filter(|finding| {
            finding.decision.verdict != Verdict::Stop || self.exempt_by_script(job, terms).is_none()
        }))
    }

    fn at_step(&self, uid: u32, request: &Request, step: &StepStart) -> Result<Option<Finding>> {
        let remembered = self.recent_jobs().get(&step.job_id).filter(|job| job.uid == uid).cloned();
        let job = remembered.map_or_else(|| self.own_job(uid, step.job_id), Ok)?;
        let terms_of = |job: &ActiveJob| {
            self.terms(&job.facts(), &job.id, request.level.as_deref(), &job.comment)
        };
        let Some(terms) = terms_of(&job)? else { return Ok(None) };
        let reads_earlier = step.number > 0
            && self.with_model(Moment::Step, MomentModel::reads_earlier_steps) == Some(true);
        let mut earlier =
            if reads_earlier { self.slurm.finished_steps(&job.id, job.start)? } else { Vec::new() };
        earlier.retain(|ended| ended.number < step.number);
        let subject = Subject {
            nodes: self.nodes_of(&job, step)?,
            step: Some(StepSubject {
                job_start: job.start,
                number: step.number,
                name: &step.name,
                nodes: step.nodes,
                tasks: step.tasks,
                cpu_khz: step.cpu_khz,
                earlier: &earlier,
            }),
            ..subject_of(&job)
        };
        let Some(mut finding) = self.assess(Moment::Step, &subject, terms) else { return Ok(None) };
        let decision = &mut finding.decision;
        (decision.job, decision.step) = (Some(job.run()), Some(step.number));
        if decision.verdict == Verdict::Stop {
            // What was remembered may be a tick old.
            let Some(whole) =
                self.slurm.allocation_of(&job.id)?.filter(|whole| whole.is_run(&job.run()))
            else {
                return Ok(None);
            };
            if whole.component(&job.id).map(terms_of).transpose()?.flatten() != Some(terms)
                || self.exempt_by_script(&job, terms).is_some()
            {
                return Ok(None);
            }
            decision.resources = whole.resources();
            if request.step_only
                || terms.action == Action::CancelStep
                || whole.has_other_steps(&job.id, step.number)
            {
                decision.scope = Scope::Step;
            }
        }
        Ok(Some(finding))
    }

    /// What the job's script runs that looks idle by design. An agent that may not read scripts
    /// goes by names alone.
    pub(super) fn exempt_by_script(
        &self,
        job: &ActiveJob,
        terms: JobPolicy,
    ) -> Option<&'static str> {
        idle_by_design(&terms.script_may_exempt.then(|| self.slurm.script_of(job))?.ok()?)
    }

    /// srun tells a plugin how many nodes a step has, but not which.
    fn nodes_of(&self, job: &ActiveJob, step: &StepStart) -> Result<Vec<String>> {
        if step.nodes == job.resources.nodes {
            return hostlist::expand(&job.node_list);
        }
        if self.with_model(Moment::Step, MomentModel::reads_nodes) != Some(true) {
            return Ok(Vec::new());
        }
        let listed = self.slurm.active_steps_of(std::slice::from_ref(job))?;
        hostlist::expand(
            listed.iter().find(|it| it.number == step.number).map_or("", |it| &it.node_list),
        )
    }

    /// The job as Slurm has it now, if it is the asker's own.
    fn own_job(&self, uid: u32, raw_id: u32) -> Result<ActiveJob> {
        let found = self
            .slurm
            .active_jobs_of(&raw_id.to_string())?
            .into_iter()
            .find(|job| job.raw_id == raw_id);
        let job = found
            .with_context(|| format!("user {uid} asked about job {raw_id}, which isn't running"))?;
        ensure!(job.uid == uid, "user {uid} asked about job {raw_id}, which is another user's");
        self.recent_jobs().insert(raw_id, job.clone());
        Ok(job)
    }

    fn with_model<T>(&self, moment: Moment, read: impl FnOnce(&MomentModel) -> T) -> Option<T> {
        let knowledge = self.knowledge.read().unwrap_or_else(PoisonError::into_inner);
        knowledge.model.as_ref()?.1.moments.get(&moment).map(read)
    }

    fn assess(&self, moment: Moment, subject: &Subject<'_>, terms: JobPolicy) -> Option<Finding> {
        let (config, level) = (self.config(), terms.level);
        let knowledge = self.knowledge.read().unwrap_or_else(PoisonError::into_inner);
        let (name, models) = knowledge.model.as_ref()?;
        let model = models.moments.get(&moment)?;
        let assessment = model.assess(subject, &knowledge.history, &knowledge.inventory);
        let thresholds = config.thresholds(moment).or(model.thresholds);
        let verdict = assessment.verdict(&thresholds, level);
        if verdict == Verdict::Pass {
            return None;
        }
        let decision = Decision {
            at: subject.now,
            moment,
            job: None,
            step: None,
            user: subject.user.to_owned(),
            name: subject.name.to_owned(),
            account: subject.account.to_owned(),
            partition: subject.partition.to_owned(),
            resources: subject.resources,
            time_limit_s: subject.time_limit_s,
            level,
            model: name.clone(),
            p_failed: assessment.p_failed,
            threshold: thresholds.of(level),
            verdict,
            scope: Scope::Job,
            reason: assessment.reason,
            inputs: assessment
                .inputs
                .into_iter()
                .map(|(feature, value)| (feature, vec![value]))
                .collect(),
            held: None,
            called_off: None,
            action: terms.action,
            spare_chance: None,
            signalled: false,
            outcome: Outcome::Acting,
            outcome_at: subject.now,
        };
        let model_is_trusted =
            !models.simulated || config.static_policy.trust_model.as_ref() == Some(name);
        Some(Finding { decision, terms, model_is_trusted, submit: subject.submit })
    }
}

fn subject_of(job: &ActiveJob) -> Subject<'_> {
    Subject {
        now: now(),
        id: &job.id,
        user: &job.user,
        name: &job.name,
        account: &job.account,
        partition: &job.partition,
        submit: job.submit,
        time_limit_s: job.time_limit_s,
        resources: job.resources,
        ..Subject::default()
    }
}
