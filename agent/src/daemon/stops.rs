//! From a finding to a stop: the notice, the grace period, and a last look.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use log::warn;
use scull_policy::{
    decision::{Decision, Moment, Outcome, Scope},
    level::Verdict,
    notice,
    signal::WarningSignal,
};
use scull_slurm::{ActiveJob, Allocation};

use super::{
    Agent,
    carry_out::{carry_out, still_runs},
    checkpointing::CheckpointRequest,
    ledger::Entry,
    target::{Choices, Key, Target},
    terms::Finding,
};

/// A step that has outlived so many notices is one that the model doesn't understand.
const MOST_NOTICES: usize = 3;
const MOST_ATTEMPTS: u32 = 3;
/// The rest wait for the next tick.
const MOST_MESSAGES_A_TICK: usize = 100;

pub struct Stops {
    agent: Arc<Agent>,
    pending: HashMap<Key, Pending>,
    /// In shadow mode, since when each target would have been under notice.
    rehearsed: HashMap<Key, Instant>,
    /// What the last agent left unfinished, until Slurm says what became of it.
    inherited: Vec<Entry>,
    messages: usize,
}

/// A spared job goes through its grace period too, in silence: one that recovers in it would not
/// have been stopped, and says nothing about those that are.
struct Pending {
    entry: Entry,
    job: ActiveJob,
    /// Not the wall clock, which may jump.
    told: Instant,
    /// What its checkpoint takes, which the grace period is stretched to.
    checkpoint_cost: Duration,
    attempts: u32,
}

impl Stops {
    pub fn new(agent: Arc<Agent>) -> Result<Stops> {
        Ok(Stops {
            inherited: agent.left_unsettled()?,
            agent,
            pending: HashMap::new(),
            rehearsed: HashMap::new(),
            messages: 0,
        })
    }

    /// Opens a tick by closing the stops whose targets are gone.
    pub fn review(&mut self, allocations: &[Allocation], present: &HashSet<Key>) -> Result<()> {
        self.messages = 0;
        self.rehearsed.retain(|key, _| present.contains(key));
        let gone = self.pending.extract_if(|key, _| !present.contains(key));
        self.inherited.extend(gone.map(|(_, pending)| pending.entry));
        while let Some(entry) = self.inherited.last_mut() {
            let decision = &entry.decision;
            let survivor = allocations.iter().find(|allocation| still_runs(decision, allocation));
            let step_is_gone = |allocation: &Allocation| {
                decision
                    .job
                    .as_ref()
                    .zip(decision.step)
                    .is_some_and(|(run, number)| allocation.step(&run.id, number).is_none())
            };
            let ended_step = (decision.moment, decision.outcome) == (Moment::Step, Outcome::Acting)
                || (decision.signalled && survivor.is_some_and(step_is_gone));
            let outcome = match (decision.verdict, decision.outcome, survivor) {
                (Verdict::Stop, Outcome::Spared, _) => Outcome::Overtaken,
                (Verdict::Stop, _, Some(_)) if ended_step => {
                    entry.decision.scope = Scope::Step;
                    Outcome::Done
                }
                (Verdict::Stop, _, Some(_)) => {
                    entry.decision.called_off =
                        Some("its step ended, or the agent restarted".to_owned());
                    Outcome::Withdrawn
                }
                (Verdict::Stop, Outcome::Grace, None) if !decision.signalled => Outcome::Overtaken,
                // In doubt the ending is taken for scull's, and so never becomes a label.
                _ => Outcome::Done,
            };
            self.agent.settle(entry, outcome)?;
            if let Some(allocation) = survivor.filter(|_| outcome == Outcome::Withdrawn) {
                self.agent.tell(allocation.leader(), &notice::withdrawn(&entry.decision));
            }
            self.inherited.pop();
        }
        Ok(())
    }

    /// Whether this target's owner has been told of a stop that is still to come.
    pub fn has_notice(&self, key: &Key) -> bool {
        self.pending.get(key).is_some_and(|pending| !pending.is_spared())
    }

    /// Acts on this tick's finding about a target, or on the reason that there is none.
    pub fn follow(
        &mut self,
        target: &Target<'_>,
        finding: Result<Finding, String>,
        choices: &Choices,
    ) -> Result<()> {
        let (agent, key) = (&self.agent, target.key());
        let Some(pending) = self.pending.get_mut(&key) else {
            return match finding.ok() {
                finding if self.would_wait(key, finding.as_ref()) => Ok(()),
                finding => finding.map_or(Ok(()), |finding| self.begin(target, &finding, choices)),
            };
        };
        let halt = agent.halt(&agent.store(), &pending.entry.decision)?;
        let latest = match (finding, halt) {
            (_, Some(halt)) => Err(halt.to_string()),
            (Ok(finding), _) if !finding.model_is_trusted || !agent.enforces() => {
                Err("scull only warns now".to_owned())
            }
            (finding, _) => finding.map(|finding| finding.decision),
        };
        let outcome = match latest {
            // Near the threshold a score wavers, so only the last one has to reach it.
            Ok(latest) if !pending.is_due(agent) && latest.threshold.is_some() => None,
            Ok(latest) if latest.verdict != Verdict::Stop => {
                Some(pending.call_off("it is no longer over its level's threshold"))
            }
            Ok(_) if pending.is_spared() => Some(Outcome::Spared),
            Ok(latest) => pending.stop(agent, &key, latest, choices)?,
            Err(why) => Some(pending.call_off(&why)),
        };
        if let Some(outcome) = outcome {
            pending.settle(agent, outcome)?;
            self.pending.remove(&key);
        }
        Ok(())
    }

    /// Calls off a stop whose time has come with no evidence to go by. Until then it may return.
    pub fn lapse(&mut self, key: &Key, why: &str) -> Result<()> {
        if let Some(pending) = self
            .pending
            .get_mut(key)
            .filter(|pending| pending.is_due(&self.agent) && pending.attempts == 0)
        {
            let outcome = pending.call_off(why);
            pending.settle(&self.agent, outcome)?;
            self.pending.remove(key);
        }
        Ok(())
    }

    /// Shadow mode sits out the grace period too, or it would count stops that are never made.
    fn would_wait(&mut self, key: Key, finding: Option<&Finding>) -> bool {
        let since = self.rehearsed.remove(&key);
        let Some(finding) = finding.filter(|_| !self.agent.enforces()) else { return false };
        let is_stop = finding.decision.verdict == Verdict::Stop;
        let Some(since) = since.or(is_stop.then(Instant::now)) else { return false };
        let waits = since.elapsed() < self.agent.config().stop.grace;
        self.rehearsed.extend((waits || is_stop).then_some((key, since)));
        waits
    }

    fn begin(&mut self, target: &Target<'_>, finding: &Finding, choices: &Choices) -> Result<()> {
        let (agent, job) = (&self.agent, target.job());
        if self.messages >= MOST_MESSAGES_A_TICK {
            return Ok(());
        }
        let recorded = agent
            .record(finding, is_news)?
            .filter(|entry| entry.decision.outcome != Outcome::Shadow);
        let Some(mut entry) = recorded else { return Ok(()) };
        if entry.decision.outcome != Outcome::Spared {
            self.messages += 1;
            let words = agent.words_for_owner(&entry.decision, finding.terms);
            let in_output = agent.tell(job, &words.join(" "));
            let by_letter = agent.write_to_owner(&entry.decision, &words).unwrap_or(false);
            if !in_output && !by_letter {
                return agent.settle(&mut entry, Outcome::Undelivered);
            } else if entry.decision.verdict == Verdict::Warn {
                return agent.settle(&mut entry, Outcome::Done);
            }
        }
        let wish = CheckpointRequest::of(target.allocation, choices, &agent.config().checkpoint);
        let checkpoint_cost = Duration::from_secs(wish.as_ref().map_or(0, |it| it.cost_s as u64));
        let pending =
            Pending { entry, job: job.clone(), told: Instant::now(), checkpoint_cost, attempts: 0 };
        let pending = self.pending.entry(target.key()).insert_entry(pending).into_mut();
        // A step that is stopped alone takes no other's work with it.
        let ends = |step: Option<_>| {
            pending.entry.decision.scope == Scope::Job || step.is_none() || step == target.step
        };
        let mut signals = wish.map_or(Vec::new(), |wish| wish.signals);
        signals.retain(|&(step, _)| ends(step));
        let warning = WarningSignal::asked_in(&target.allocation.leader().comment);
        let is_new = |warning: &WarningSignal| signals.iter().all(|(_, other)| other != warning);
        signals.extend(warning.filter(is_new).map(|warning| (target.step, warning)));
        if !signals.is_empty() && !pending.is_spared() {
            pending.entry.decision.signalled = true;
            agent.settle(&mut pending.entry, Outcome::Grace)?;
            signals.into_iter().try_for_each(|(step, it)| agent.slurm.signal(job, step, it))?;
        }
        Ok(())
    }

    /// At shutdown, nobody is left waiting for a stop that won't come.
    pub fn close(self) {
        for mut pending in self
            .pending
            .into_values()
            .filter(|pending| pending.attempts == 0 && !pending.is_spared())
        {
            let outcome = pending.call_off("the agent is shutting down");
            if let Err(error) = pending.settle(&self.agent, outcome) {
                warn!("calling off the stop of job {}: {error:#}", pending.job.id);
            }
        }
    }
}

impl Pending {
    fn is_due(&self, agent: &Agent) -> bool {
        self.told.elapsed() >= agent.config().stop.grace.max(self.checkpoint_cost)
    }

    fn call_off(&mut self, why: &str) -> Outcome {
        self.entry.decision.called_off = Some(why.to_owned());
        Outcome::Withdrawn
    }

    fn is_spared(&self) -> bool {
        self.entry.decision.outcome == Outcome::Spared
    }

    /// `None` if the stop has not taken yet, and will be tried again.
    fn stop(
        &mut self,
        agent: &Agent,
        key: &Key,
        latest: Decision,
        choices: &Choices,
    ) -> Result<Option<Outcome>> {
        // The tick's list is seconds old by now, and so are the owner's wishes.
        let allocation =
            agent.slurm.allocation_of(&key.run.id)?.filter(|whole| !whole.leader().completing);
        let Some(target) = allocation.as_ref().and_then(|allocation| Target::find(allocation, key))
        else {
            let is_own_doing = self.attempts > 0 || self.entry.decision.signalled;
            return Ok(Some(if is_own_doing { Outcome::Done } else { Outcome::Overtaken }));
        };
        let wishes = agent.store().user_settings(Some(&self.job.user))?;
        let announced = &self.entry.decision;
        let terms = target.terms(&agent.config(), choices, &wishes).ok();
        let stands = terms.filter(|(terms, _)| {
            (terms.level, terms.action) == (latest.level, announced.action)
                && target.allocation.is_running()
        });
        let Some((_, scope)) = stands else {
            return Ok(Some(self.call_off("its level, its rules or its state changed")));
        };

        let Decision { at, outcome, spare_chance, signalled, .. } = *announced;
        self.entry.decision = Decision { at, outcome, spare_chance, signalled, scope, ..latest };
        agent.settle(&mut self.entry, Outcome::Acting)?;
        if self.attempts == 0 {
            agent.tell(&self.job, &notice::acting(&self.entry.decision));
        }
        self.attempts += 1;
        Ok(match carry_out(&agent.slurm, &self.entry.decision) {
            Outcome::Failed if self.attempts < MOST_ATTEMPTS => None,
            Outcome::Overtaken if self.attempts > 1 || signalled => Some(Outcome::Done),
            outcome => Some(outcome),
        })
    }

    fn settle(&mut self, agent: &Agent, outcome: Outcome) -> Result<()> {
        let was_told = !self.is_spared();
        agent.settle(&mut self.entry, outcome)?;
        let was_told_of_act = outcome == Outcome::Overtaken && self.attempts > 0;
        if was_told_of_act || (was_told && matches!(outcome, Outcome::Withdrawn | Outcome::Failed))
        {
            agent.tell(&self.job, &notice::withdrawn(&self.entry.decision));
        }
        Ok(())
    }
}

/// Each warning is given once, and a stop is made, or noted in shadow mode, once.
fn is_news(new: &Decision, earlier: &[Decision]) -> bool {
    let same_target: Vec<_> =
        earlier.iter().filter(|old| (old.moment, old.step) == (Moment::Tick, new.step)).collect();
    let stops = || same_target.iter().filter(|old| old.verdict == Verdict::Stop);
    let is_closed = |old: &&&Decision| {
        old.outcome == new.outcome
            || matches!(old.outcome, Outcome::Acting | Outcome::Done | Outcome::Failed)
    };
    match (new.verdict, new.held) {
        _ if stops().any(|old| is_closed(&old)) => false,
        (Verdict::Stop, _) => stops().count() < MOST_NOTICES,
        (_, None) => same_target.is_empty(),
        (_, held) => same_target.iter().all(|old| old.held != held),
    }
}
