//! The one place that carries out the engine's effects.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use log::{info, warn};
use scull_cluster::{Change, Outcome, Run, Verdict, printable};
use scull_engine::{
    Effect, Engine, EntryId, Message, Moment, Observations, Reply, Scope, StopOrder, Subject,
    notice::{Notice, for_owner},
};
use scull_notify::{Email, Kind};
use scull_protocol::{Answer, Exchange};
use scull_report::date_and_time;
use scull_store::{ActId, Store};

use super::{
    agent::{Agent, lock},
    recorder::{Occasion, Recorder},
};
use crate::context::now;

/// For so long, an array's first email stands for all its tasks.
const ARRAY_EMAIL_S: i64 = 7 * 86_400;

/// Each list of dependent jobs has slurmctld pack its whole queue.
const LIST_LASTS: Duration = Duration::from_secs(1);

/// The engine, for every thread.
pub struct Decider {
    pub agent: Arc<Agent>,
    recorder: Mutex<Recorder>,
}

impl Decider {
    pub fn new(agent: Arc<Agent>) -> Result<Decider> {
        Ok(Decider { recorder: Mutex::new(Recorder::new(agent.open_store()?)), agent })
    }

    /// `None` until the engine has been loaded.
    pub fn with_engine<T>(&self, use_it: impl FnOnce(&mut Engine) -> T) -> Option<T> {
        lock(&self.recorder).engine().map(use_it)
    }

    /// The decisions on the probes' word that were first recorded since the last call.
    pub fn take_probes_decisions(&self) -> Vec<(ActId, Run)> {
        std::mem::take(&mut lock(&self.recorder).by_probes)
    }

    /// Has the engine decide, and sees each act through before the next. `call` may read the store,
    /// as it stands in the transaction that records those acts.
    pub fn run(
        &self,
        occasion: Occasion<'_>,
        call: impl FnOnce(&mut Engine, &Observations<'_>, &Store) -> Result<Vec<Effect>>,
    ) -> Result<()> {
        self.run_for(occasion, &mut None, call)
    }

    /// The same for a `plugin` that waits for a verdict. It is taken once it has one.
    pub fn run_for(
        &self,
        occasion: Occasion<'_>,
        plugin: &mut Option<Exchange>,
        call: impl FnOnce(&mut Engine, &Observations<'_>, &Store) -> Result<Vec<Effect>>,
    ) -> Result<()> {
        let mut recorder = lock(&self.recorder);
        let mut queue = VecDeque::from(recorder.decide(&self.agent.config(), occasion, call)?);
        let (generation, mut was_late) = (recorder.generation, false);
        drop(recorder);
        // The plugin waits on the open exchange, so its script can't go on before a cancel.
        let mut waiting =
            plugin.take_if(|_| queue.iter().any(|it| matches!(it, Effect::Answer(..))));
        let mut dependents = None;
        while let Some(effect) = queue.pop_front() {
            let is_answer = matches!(effect, Effect::Answer(..));
            let Some((id, reply)) = self.carry_out(effect, &mut waiting, &mut dependents) else {
                continue;
            };
            was_late |= is_answer && matches!(reply, Reply::Delivered(false));
            let (mut recorder, config) = (lock(&self.recorder), self.agent.config());
            if recorder.generation != generation || !recorder.serves(&config) {
                break;
            }
            let next = recorder
                .decide(&config, occasion, |engine, seen, _| Ok(engine.reply(seen, id, reply)))?;
            next.into_iter().rev().for_each(|effect| queue.push_front(effect));
        }
        ensure!(
            !was_late,
            "a verdict came too late for the plugin, so its job ran; if that is common, raise deadline_ms"
        );
        Ok(())
    }

    /// `dependents` is the latest list of those, which effects share for a moment.
    fn carry_out(
        &self,
        effect: Effect,
        plugin: &mut Option<Exchange>,
        dependents: &mut Option<(Instant, Reply)>,
    ) -> Option<(EntryId, Reply)> {
        let agent = &self.agent;
        let complain =
            |job: &str, error| warn!("stopping job {job}: {}", printable(&format!("{error:#}")));
        match effect {
            Effect::Record(..) => unreachable!("the recorder takes these"),
            Effect::Notify(id, notice) => {
                let (job, message) = (notice.decision.output_job(), for_owner(&notice).join(" "));
                let is_in_output =
                    job.is_some_and(|job| agent.try_to(&Change::Tell { job, message }));
                return Some((
                    id,
                    Reply::Delivered(self.email(&notice).unwrap_or(false) || is_in_output),
                ));
            }
            Effect::Answer(id, notice) => {
                let (message, stops) = (for_owner(&notice).join("\n"), notice.decision.stopped());
                let answer =
                    if stops { Answer::Stop { message } } else { Answer::Warn { message } };
                return Some((
                    id,
                    Reply::Delivered(plugin.as_mut().is_some_and(|it| it.answer(&answer))),
                ));
            }
            Effect::LookAgain(id, job) => {
                let found = agent.slurm.allocation_of(&job).map_err(|error| complain(&job, error));
                return Some((id, found.map_or(Reply::NoAnswer, Reply::Found)));
            }
            Effect::Tell(id, message) => return Some((id, Reply::Delivered(self.tell(message)))),
            Effect::TellAdmin(id, alert) => {
                return Some((id, Reply::Delivered(agent.notifier().raise(&alert))));
            }
            Effect::ListDependents(id) => {
                let list = || {
                    let listed = agent
                        .slurm
                        .dependents()
                        .map_err(|error| warn!("listing dependent jobs: {error:#}"));
                    let reply =
                        listed.map_or(Reply::NoAnswer, |listed| Reply::Dependents(listed.into()));
                    (Instant::now(), reply)
                };
                dependents.take_if(|(listed_at, _)| listed_at.elapsed() > LIST_LASTS);
                return Some((id, dependents.get_or_insert_with(list).1.clone()));
            }
            Effect::AskEnding(id, run) => {
                let ending = agent.slurm.ending_of(&run).map_err(|error| complain(&run.id, error));
                return Some((id, Reply::Ending(ending.unwrap_or_default())));
            }
            Effect::Stop(id, order) => {
                let job = &order.run.id;
                let exclusion = self.exclusion(&order).map_err(|error| complain(job, error));
                // The accounts take it as the job ends, and so not afterwards.
                if agent.config().slurm.admin_comment {
                    agent.try_to(&Change::Annotate { job: job.clone(), note: order.note.clone() });
                }
                let ended = agent.slurm.stop(&order).map_err(|error| complain(job, error));
                // Only a waiting job's exclusions can change. Slurm holds a requeued one back a while.
                let is_excluded = ended == Ok(Outcome::Done)
                    && exclusion.is_ok_and(|it| it.is_some_and(|it| agent.try_to(&it)));
                return Some(match order.suspect_node.filter(|_| is_excluded) {
                    Some(node) => (id, Reply::RequeuedWithout(node)),
                    None => (id, Reply::Ended(ended.unwrap_or(Outcome::Failed))),
                });
            }
            Effect::Apply(id, changes) => {
                let applied = changes.iter().try_for_each(|change| agent.slurm.apply(change));
                let applied = applied.map_err(|error| printable(&format!("{error:#}")));
                return Some((id, Reply::Applied(applied.inspect_err(|why| warn!("{why}")))));
            }
            Effect::Email(_, notice) => {
                plugin.take();
                self.email(&notice).unwrap_or_else(|error| {
                    warn!("emailing an owner: {error:#}");
                    false
                });
            }
            Effect::Try(_, change) => _ = agent.try_to(&change),
            Effect::Alert(alert) => _ = agent.notifier().raise(&alert),
            Effect::Log(line) => info!("{line}"),
        }
        None
    }

    /// Whether it reached its owner in any way.
    fn tell(&self, message: Message) -> bool {
        let Message { subject, jobs, user, name, reason, text, action, output, prefers_mail } =
            message;
        let kind = match subject {
            Subject::Dependents => Kind::Dependents,
            Subject::Hold => Kind::Hold,
            Subject::Nodes => Kind::Nodes,
            Subject::Trouble => Kind::Trouble,
        };
        let email = Email {
            kind,
            job: jobs,
            user,
            name,
            reason,
            message: text,
            action: action.into(),
            ..Email::default()
        };
        let is_mailed = self.agent.notifier().send(&email);
        let output = output.filter(|_| !(is_mailed && prefers_mail));
        output.is_some_and(|output| self.agent.try_to(&output)) || is_mailed
    }

    /// What would keep a job that is about to be requeued off its suspect node.
    fn exclusion(&self, order: &StopOrder) -> Result<Option<Change>> {
        let (slurm, Some(node)) = (&self.agent.slurm, &order.suspect_node) else { return Ok(None) };
        let Some(job) = slurm.allocation_of(&order.run.id)? else { return Ok(None) };
        let nodes = slurm.exclusions_with(job.leader(), node)?;
        Ok(nodes.map(|nodes| Change::Exclude { job: order.run.id.clone(), nodes }))
    }

    /// Whether the owner has an email about this job or its array.
    fn email(&self, notice: &Notice) -> Result<bool> {
        let (notifier, decision) = (self.agent.notifier(), &notice.decision);
        let Some(run) = decision.job.as_ref().filter(|_| notifier.is_set_up()) else {
            return Ok(false);
        };
        let kind = match (decision.verdict, decision.moment) {
            _ if decision.outcome == Outcome::Spared => Kind::Warning,
            (Verdict::Stop, Moment::Tick) => Kind::Notice,
            (Verdict::Stop, _) => Kind::Stopped,
            _ => Kind::Warning,
        };
        // A lone job's second notice has a new deadline, and needs its own email.
        let occasion = if run.id.array().is_some() { 0 } else { decision.at };
        let topic = format!("{kind:?} {} {} {occasion}", decision.user, run.id.submission());
        if lock(&self.recorder).store.has_emailed(&topic, now() - ARRAY_EMAIL_S)? {
            return Ok(true);
        }
        let deadline = decision.at + notice.wait.as_secs() as i64;
        let dependents = self.agent.slurm.dependents_of(&decision.user, &run.id);
        let action =
            if decision.scope == Scope::Step { "stopped in part" } else { decision.action.done() };
        let mut message = for_owner(notice);
        message
            .extend(run.id.array().map(|_| "No mail is sent for the array's other tasks.".into()));
        let sent = notifier.send(&Email {
            kind,
            job: run.id.whole().to_owned(),
            user: decision.user.clone(),
            name: decision.name.clone(),
            reason: decision.reason.clone(),
            message: message.join("\n"),
            action: action.to_owned(),
            deadline: if kind == Kind::Notice { date_and_time(deadline) } else { String::new() },
            dependents: dependents.unwrap_or_else(|_| vec!["not known".to_owned()]),
        });
        if sent {
            lock(&self.recorder).store.note_email(&topic, now(), now() - ARRAY_EMAIL_S)?;
        }
        Ok(sent)
    }
}
