//! Decisions about running steps: from a finding to a notice, through the grace period and a last
//! look, to a stop.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use super::{
    Engine,
    effect::{Effect, EntryId, Reply},
    observation::{Assessed, Assessment, Now, Observations, Settings, Tick},
};
use crate::{
    act::{Change, Outcome, Recipient},
    checkpoint_request::CheckpointRequest,
    decision::{Decision, Moment, Scope},
    detector::Finding,
    job_policy::{JobPolicy, Script, Skipped},
    level::Verdict,
    notice::{self, Notice},
    queue::{ActiveJob, Allocation, WholeStep},
    stop_order::StopOrder,
    target::{PAUSE_SIGNAL, Target, TargetId},
};

const MOST_ATTEMPTS: u32 = 3;
/// The rest wait for the next tick.
const MOST_MESSAGES_A_TICK: usize = 100;
/// However short the tick, Slurm's commands take some seconds.
const NEVER_STALE: Duration = Duration::from_secs(30);
const NEVER_SLOW: Duration = Duration::from_secs(3);
const TOO_OLD: &str = "the tick ran so long that its readings are old";

/// A decision that has not reached its outcome. A spared job goes through its grace period too,
/// in silence: one that recovers in it would not have been stopped, and says nothing about those
/// that are.
pub(super) struct Open {
    pub decision: Decision,
    pub phase: Phase,
    pub may_opt_out: bool,
    /// The grace period, stretched to what the job's checkpoint takes.
    pub wait: Duration,
    /// The step as it was at the notice.
    pub step: Option<WholeStep>,
    /// Those that the job asked for, to be sent once its owner has been told.
    pub signals: Vec<Change>,
    pub attempts: u32,
}

pub(super) enum Phase {
    /// Its owner is being told, or it is being carried out.
    Acting,
    /// Its owner has been told, and the job is being sent its signals.
    Signalling,
    /// Since this uptime, its owner has been able to object.
    Grace(Duration),
    /// Its time is up, and it would now be this. Only a last look at the job is left.
    Due(Box<Decision>),
    /// An earlier engine left it unfinished.
    Inherited,
    /// It is over, but the script that it paused has yet to go on.
    Resuming,
}

impl Open {
    pub fn new(decision: Decision, phase: Phase) -> Open {
        let (wait, signals) = (Duration::ZERO, Vec::new());
        Open { decision, phase, may_opt_out: false, wait, step: None, signals, attempts: 0 }
    }

    pub fn notice(&self, settings: &Settings) -> Notice {
        let Open { may_opt_out, wait, .. } = *self;
        Notice {
            decision: self.decision.clone(),
            wait,
            may_opt_out,
            has_commands: settings.has_commands,
        }
    }

    fn is_due(&self, now: Now) -> bool {
        matches!(self.phase, Phase::Grace(since) if now.uptime.saturating_sub(since) >= self.wait)
    }

    fn is_spared(&self) -> bool {
        self.decision.outcome == Outcome::Spared
    }
}

/// A target at one tick, with what applies to it and the finding that counts.
struct Case<'a> {
    target: Target<'a>,
    script: Script,
    state: Result<(JobPolicy, &'a Finding), Doubt>,
}

/// Why there is no case against a target.
enum Doubt {
    /// Which calls off a stop at once.
    Firm(Skipped),
    /// Which does so only once its time is up, since the evidence may return.
    Passing(&'static str),
}

impl Engine {
    /// Decides on everything that runs.
    pub fn tick(&mut self, seen: &Observations<'_>, tick: Tick<'_>) -> Vec<Effect> {
        self.note_time(seen.now, &tick);
        let is_live = |it: &&Allocation| !self.has_ended(it.leader(), None);
        self.running_jobs =
            Some(tick.allocations.iter().filter(is_live).map(|it| it.components.len()).sum());
        let runs: HashSet<_> =
            tick.allocations.iter().flat_map(|it| &it.components).map(ActiveJob::run).collect();
        self.ledger.forget(seen.now.time, |run| runs.contains(run));

        let mut under_notice: HashMap<_, _> = (self.open.iter())
            .filter(|(_, open)| matches!(open.phase, Phase::Grace(_)))
            .filter_map(|(&id, open)| Some((open.decision.target()?, id)))
            .collect();
        let (mut cases, mut judged) = (Vec::new(), 0);
        for assessment in tick.assessments {
            let (target, id) = (assessment.target, under_notice.remove(&assessment.target.id()));
            if target
                .allocation
                .components
                .iter()
                .any(|job| self.has_ended(job, target.step_number()))
            {
                under_notice.extend(id.map(|id| (target.id(), id)));
                continue;
            }
            judged += usize::from(matches!(assessment.assessed, Assessed::Judged(_)));
            if id.is_some()
                || matches!(&assessment.assessed, Assessed::Judged(all) if !all.is_empty())
            {
                cases.push((id, self.case(seen, assessment)));
            }
        }
        self.watch_for_outage(&cases, judged);
        self.settle_unwatched(seen.now, tick.allocations, &under_notice.into_values().collect());

        let mut messages = 0;
        for (id, case) in cases {
            match id.and_then(|id| self.open.remove_entry(&id)) {
                Some((id, open)) => self.follow(seen, id, open, case),
                None if messages < MOST_MESSAGES_A_TICK => {
                    messages += usize::from(self.begin(seen, case))
                }
                None => {}
            }
        }
        std::mem::take(&mut self.effects)
    }

    /// Notes that owners may have been unable to object, as when Slurm or the store failed. Each
    /// grace period begins again at the next tick.
    pub fn interrupt(&mut self) {
        self.last_tick = None;
    }

    /// Calls off every stop that is still to come, so that nobody is left waiting for it.
    pub fn close(&mut self, now: Now, why: &str) -> Vec<Effect> {
        let waits = |_: &_, open: &mut Open| {
            matches!(open.phase, Phase::Grace(_)) && open.attempts == 0 && !open.is_spared()
        };
        for (id, open) in self.open.extract_if(.., waits).collect::<Vec<_>>() {
            self.call_off(now, id, open, why);
        }
        std::mem::take(&mut self.effects)
    }

    /// The targets whose owners have been told of a stop that is still to come.
    pub fn under_notice(&self) -> HashSet<TargetId> {
        let waits = |open: &&Open| matches!(open.phase, Phase::Grace(_)) && !open.is_spared();
        self.open.values().filter(waits).filter_map(|open| open.decision.target()).collect()
    }

    /// Whether the latest tick's readings are too old to act on.
    pub fn is_stale(&self, now: Now) -> bool {
        let longest = NEVER_STALE.max(2 * self.settings.tick);
        self.last_tick.is_none_or(|began| now.uptime.saturating_sub(began) > longest)
    }

    /// In shadow mode what was stopped runs on, and must count for no more than if it had not.
    pub(super) fn has_ended(&self, job: &ActiveJob, step: Option<u32>) -> bool {
        self.ledger.was_stopped(&job.run(), step)
            || (self.settings.refused_jobs_run && self.ledger.was_refused(job))
    }

    /// A grace period counts only while its owner could have objected.
    fn note_time(&mut self, now: Now, tick: &Tick<'_>) {
        let was_cut_off = tick.slurm_took > NEVER_SLOW.max(self.settings.tick / 4)
            || self.is_stale(Now { uptime: tick.began, ..now });
        self.last_tick = Some(tick.began);
        // After a tick that is itself too old, the next one does this.
        let restarts = was_cut_off && !self.is_stale(now);
        for open in self.open.values_mut().filter(|_| restarts) {
            if let Phase::Grace(since) = &mut open.phase {
                *since = now.uptime;
            }
        }
    }

    fn case<'a>(&self, seen: &Observations<'_>, it: &'a Assessment<'a>) -> Case<'a> {
        let state = || {
            let policy = it
                .target
                .policy(
                    &self.settings.rules,
                    self.settings.has_plugin,
                    seen.instructions,
                    seen.choices,
                )
                .map_err(Doubt::Firm)?;
            let policy = policy.given(it.script).map_err(Doubt::Firm)?;
            let findings = match &it.assessed {
                _ if self.is_stale(seen.now) => return Err(Doubt::Passing(TOO_OLD)),
                Assessed::Judged(findings) => findings,
                Assessed::Skipped(why) => return Err(Doubt::Firm(why.clone())),
                Assessed::Unavailable(why) => return Err(Doubt::Passing(why)),
            };
            // One that may stop the job comes before one that may not, and the first among equals.
            let weight = |it: &&Finding| {
                let is_over =
                    seen.instructions.is_over_budget(&it.detector, Moment::Tick, policy.level);
                (it.is_armed && !is_over, it.verdict(policy.level))
            };
            let counting =
                findings.iter().rev().filter(|it| it.verdict(policy.level) != Verdict::Pass);
            let finding =
                counting.max_by_key(weight).ok_or(Doubt::Firm("it has recovered".into()))?;
            Ok((policy, finding))
        };
        Case { target: it.target, script: it.script, state: state() }
    }

    fn propose_for(
        &self,
        now: Now,
        target: Target<'_>,
        policy: JobPolicy,
        finding: &Finding,
    ) -> Decision {
        let subject = (target.job(), target.step_number());
        self.propose(
            (now.time, Moment::Tick),
            subject,
            Some(target.allocation),
            policy,
            finding.clone(),
        )
    }

    fn watch_for_outage(&mut self, cases: &[(Option<EntryId>, Case<'_>)], judged: usize) {
        let sick = cases.iter().filter(|(_, case)| case.state.is_ok());
        let owners: Vec<_> = sick.map(|(_, case)| case.target.job().user.as_str()).collect();
        // A tick with no readings says nothing of whether an outage has passed.
        if let Some(brakes) =
            self.settings.brakes.as_ref().filter(|_| judged > 0 || self.running_jobs == Some(0))
        {
            let alert = self.outage.observe(owners.len(), brakes.many_sick(&owners, judged));
            self.effects.extend(alert.map(Effect::Alert));
        }
    }

    /// Whether it sent a message.
    fn begin(&mut self, seen: &Observations<'_>, Case { target, script, state }: Case<'_>) -> bool {
        let Ok((policy, finding)) = state else { return false };
        // Owners can do nothing about a sick cluster, so they aren't even warned.
        if self.outage.is_on() || script == Script::Unread || self.ledger.was_spared(target.job()) {
            return false;
        }
        let checkpoint =
            CheckpointRequest::of(target.allocation, seen.choices, self.settings.checkpoint_cost);
        let wait =
            self.settings.grace.max(checkpoint.as_ref().map_or(Duration::ZERO, |it| it.cost));
        let mut decision = self.propose_for(seen.now, target, policy, finding);
        self.weigh(seen, &mut decision, finding.is_armed);
        if (decision.verdict, decision.outcome) == (Verdict::Stop, Outcome::Acting) {
            decision.outcome = Outcome::Grace;
        }
        if !self.ledger.is_news(&decision) {
            return false;
        }
        let id = self.enter(&decision);
        let (may_opt_out, step) = (policy.may_opt_out, target.step.cloned());
        let mut open =
            Open { may_opt_out, wait, step, ..Open::new(decision, Phase::Grace(seen.now.uptime)) };
        let is_told = !open.is_spared();
        if is_told {
            (open.phase, open.signals) =
                (Phase::Acting, target.warning_signals(open.decision.scope, checkpoint));
            self.effects.push(Effect::Notify(id, open.notice(&self.settings)));
        }
        self.open.insert(id, open);
        is_told
    }

    fn follow(&mut self, seen: &Observations<'_>, id: EntryId, mut open: Open, case: Case<'_>) {
        let is_due = open.is_due(seen.now);
        let why = match (self.halt_of(seen.instructions, &open.decision), case.state) {
            (Some(halt), _) => Some(halt.to_string()),
            (_, Err(Doubt::Firm(why))) => Some(why),
            (_, Err(Doubt::Passing(why))) => (is_due && open.attempts == 0).then(|| why.to_owned()),
            (_, Ok((.., finding))) if !finding.is_armed => Some("scull only warns now".to_owned()),
            // Near the threshold a score wavers, so only the last one has to reach it.
            (_, Ok((policy, finding)))
                if !is_due && finding.thresholds.of(policy.level).is_some() =>
            {
                None
            }
            (_, Ok((policy, finding))) if finding.verdict(policy.level) != Verdict::Stop => {
                Some("it is no longer over its level's threshold".to_owned())
            }
            _ if open.is_spared() => return self.finish(seen.now, id, open, Outcome::Spared),
            (_, Ok((policy, finding))) => {
                let latest = self.propose_for(seen.now, case.target, policy, finding);
                open.phase = Phase::Due(latest.into());
                self.effects.push(Effect::LookAgain(id, case.target.job().id.clone()));
                None
            }
        };
        match why {
            Some(why) => self.call_off(seen.now, id, open, &why),
            None => drop(self.open.insert(id, open)),
        }
    }

    /// Settles what an earlier engine left, and the stops whose targets are `gone`.
    fn settle_unwatched(&mut self, now: Now, allocations: &[Allocation], gone: &HashSet<EntryId>) {
        let is_unwatched = |id: &_, open: &mut Open| {
            gone.contains(id) || matches!(open.phase, Phase::Inherited | Phase::Resuming)
        };
        for (id, mut open) in self.open.extract_if(.., is_unwatched).collect::<Vec<_>>() {
            let (it, order) = (&open.decision, StopOrder::of(&open.decision));
            let is_its_job = |all: &&Allocation| it.job.as_ref().is_some_and(|run| all.is_run(run));
            let job = allocations.iter().find(is_its_job).filter(|job| !job.leader().completing);
            let survivor = job.filter(|job| order.is_some_and(|order| order.still_runs(job)));
            let step_is_gone = survivor
                .zip(it.job.as_ref().zip(it.step))
                .is_some_and(|(job, (run, number))| job.step(&run.id, number).is_none());
            match (it.verdict, it.outcome, survivor) {
                _ if matches!(open.phase, Phase::Resuming) => self.resume(id, open, job.is_some()),
                (Verdict::Stop, Outcome::Spared, _) => {
                    self.finish(now, id, open, Outcome::Overtaken)
                }
                // The signal has ended the step, and the script must not go on as if all were well.
                (Verdict::Stop, _, Some(job))
                    if step_is_gone && it.script_paused && open.step.is_some() =>
                {
                    self.effects.push(Effect::LookAgain(id, job.leader().id.clone()));
                    open.phase = Phase::Due(it.clone().into());
                    self.open.insert(id, open);
                }
                (Verdict::Stop, _, Some(_))
                    if it.moment == Moment::Step || (it.signalled && step_is_gone) =>
                {
                    open.decision.scope = Scope::Step;
                    self.finish(now, id, open, Outcome::Done);
                }
                (Verdict::Stop, _, Some(_)) => {
                    self.call_off(now, id, open, "its step ended, or the agent restarted")
                }
                (Verdict::Stop, Outcome::Grace, None) if !it.signalled => {
                    self.finish(now, id, open, Outcome::Overtaken)
                }
                // In doubt the ending is taken for scull's, and so never becomes a label.
                _ => self.finish(now, id, open, Outcome::Done),
            }
        }
    }

    pub(super) fn go_on_with_notice(
        &mut self,
        seen: &Observations<'_>,
        id: EntryId,
        mut open: Open,
        reply: Reply,
    ) {
        let now = seen.now;
        match (std::mem::replace(&mut open.phase, Phase::Grace(now.uptime)), reply) {
            (Phase::Resuming, Reply::Delivered(true)) => return self.resume(id, open, false),
            (Phase::Resuming, _) => open.phase = Phase::Resuming,
            (Phase::Signalling, Reply::Delivered(false)) => {
                (open.decision.signalled, open.decision.script_paused) = (false, false);
                self.record(id, &open.decision);
            }
            (Phase::Signalling, _) => {}
            (_, Reply::Delivered(false)) => {
                return self.finish(now, id, open, Outcome::Undelivered);
            }
            (_, Reply::Delivered(true)) if open.decision.verdict != Verdict::Stop => {
                return self.finish(now, id, open, Outcome::Done);
            }
            (_, Reply::Delivered(true)) => self.send_signals(id, &mut open),
            (Phase::Due(latest), Reply::Found(job)) => {
                return self.stop(seen, id, open, *latest, job);
            }
            (_, Reply::Ended(Outcome::Failed)) if open.attempts < MOST_ATTEMPTS => {
                // Its grace period is over, so the next tick tries again.
                open.phase = Phase::Grace(now.uptime.saturating_sub(open.wait));
            }
            (_, Reply::Ended(Outcome::Overtaken))
                if open.attempts > 1 || open.decision.signalled =>
            {
                return self.finish(now, id, open, Outcome::Done);
            }
            (_, Reply::Ended(outcome)) => return self.finish(now, id, open, outcome),
            (_, Reply::NoAnswer | Reply::Found(_)) => self.interrupt(),
        }
        self.open.insert(id, open);
    }

    fn send_signals(&mut self, id: EntryId, open: &mut Open) {
        let signals = std::mem::take(&mut open.signals);
        let Some(Change::Signal { job, signal, .. }) = signals.first() else { return };
        (open.decision.signalled, open.decision.script_paused) = (true, *signal == PAUSE_SIGNAL);
        open.phase = Phase::Signalling;
        self.record(id, &open.decision);
        self.effects.push(Effect::Signal(id, job.clone(), signals));
    }

    /// The tick's list is seconds old by now, and so are the instructions that it was judged by.
    fn stop(
        &mut self,
        seen: &Observations<'_>,
        id: EntryId,
        mut open: Open,
        latest: Decision,
        job: Option<Allocation>,
    ) {
        let announced = &open.decision;
        let job = job.filter(|job| !job.leader().completing);
        let target = job.as_ref().zip(announced.target()).and_then(|(job, id)| {
            let ended =
                open.step.as_ref().filter(|_| announced.script_paused && job.is_run(&id.run));
            Target::find(job, &id)
                .or(ended.map(|step| Target { allocation: job, step: Some(step) }))
        });
        let Some(target) = target else {
            let is_own_doing = open.attempts > 0 || announced.signalled;
            return self.finish(
                seen.now,
                id,
                open,
                if is_own_doing { Outcome::Done } else { Outcome::Overtaken },
            );
        };
        let policy = target.policy(
            &self.settings.rules,
            self.settings.has_plugin,
            seen.instructions,
            seen.choices,
        );
        let halt =
            self.halt_of(seen.instructions, announced).or(self.halt_of(seen.instructions, &latest));
        let scope = match (halt, policy) {
            (Some(halt), _) => Err(halt.to_string()),
            (_, Err(why)) => Err(why),
            _ if self.is_stale(seen.now) => Err(TOO_OLD.to_owned()),
            (_, Ok(policy)) => {
                Some(self.propose_for(seen.now, target, policy, &Finding::default()).scope)
                    .filter(|_| (policy.level, policy.action) == (latest.level, announced.action))
                    .filter(|_| target.allocation.is_running())
                    .ok_or("its level, its rules or its state changed".to_owned())
            }
        };
        let Decision { at, spare_chance, signalled, script_paused, .. } = *announced;
        match scope {
            Ok(scope) => {
                open.decision =
                    Decision { at, spare_chance, signalled, script_paused, scope, ..latest }
            }
            Err(why) => return self.call_off(seen.now, id, open, &why),
        }
        self.settle(id, &mut open.decision, Outcome::Acting, seen.now);
        if open.attempts == 0 {
            self.tell(id, &open.decision, notice::acting);
        }
        // Slurm wakes a paused shell a moment before it ends it. This is waiting for it by then.
        if open.decision.script_paused && open.decision.scope == Scope::Job {
            let job = target.job().id.clone();
            self.effects.push(Effect::Apply(
                id,
                Change::Signal { job, to: Recipient::Shell, signal: "TERM" },
            ));
        }
        (open.phase, open.attempts) = (Phase::Acting, open.attempts + 1);
        self.effects.extend(StopOrder::of(&open.decision).map(|order| Effect::Stop(id, order)));
        self.open.insert(id, open);
    }

    fn call_off(&mut self, now: Now, id: EntryId, mut open: Open, why: &str) {
        open.decision.called_off = Some(why.to_owned());
        self.finish(now, id, open, Outcome::Withdrawn);
    }

    fn finish(&mut self, now: Now, id: EntryId, mut open: Open, outcome: Outcome) {
        let expects_a_stop = match outcome {
            Outcome::Withdrawn | Outcome::Failed => !open.is_spared(),
            Outcome::Overtaken => open.attempts > 0,
            _ => false,
        };
        // Slurm itself wakes a script that it ends.
        open.decision.script_paused &=
            (outcome, open.decision.scope) != (Outcome::Done, Scope::Job);
        self.settle(id, &mut open.decision, outcome, now);
        if expects_a_stop {
            self.tell(id, &open.decision, notice::withdrawn);
        }
        if open.decision.script_paused {
            self.resume(id, open, true);
        }
    }

    /// Asks at each tick that a paused script go on, until it has or its job is gone.
    fn resume(&mut self, id: EntryId, mut open: Open, is_paused: bool) {
        if let Some(job) =
            open.decision.job.as_ref().filter(|_| is_paused).map(|run| run.id.clone())
        {
            self.effects.push(Effect::Resume(
                id,
                Change::Signal { job, to: Recipient::Shell, signal: "CONT" },
            ));
            self.open.insert(id, Open { phase: Phase::Resuming, ..open });
        } else {
            open.decision.script_paused = false;
            self.record(id, &open.decision);
        }
    }

    fn tell(&mut self, id: EntryId, decision: &Decision, words: fn(&Decision) -> String) {
        let tell = |job| Effect::Apply(id, Change::Tell { job, message: words(decision) });
        self.effects.extend(decision.output_job().map(tell));
    }
}
