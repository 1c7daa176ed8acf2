//! One tick: what is held against each running step, and whether the cluster itself is sick.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use scull_cluster::{ActiveJob, Allocation, Outcome, Target, Verdict};
use scull_progress::State;

use super::{
    Assessed, Assessment, Effect, Engine, Observations, Tick,
    notices::{Case, Doubt, TOO_OLD},
    open::{Next, Open, Phase},
};
use crate::{Finding, JobPolicy, Moment, Scope, StopOrder, Topic, policy_of};

/// The rest wait for the next tick.
const MOST_MESSAGES_A_TICK: usize = 100;
/// However short the tick, Slurm's commands take some seconds.
const NEVER_STALE: Duration = Duration::from_secs(30);
const NEVER_SLOW: Duration = Duration::from_secs(3);

impl Engine {
    /// Decides on everything that runs.
    pub fn tick(&mut self, seen: &Observations<'_>, tick: Tick<'_>) -> Vec<Effect> {
        self.now = seen.now;
        self.note_time(&tick);
        let jobs = || tick.allocations.iter().flat_map(|it| &it.components);
        let runs: HashSet<_> = jobs().map(ActiveJob::run).collect();
        self.ledger.forget(self.now.time, |run| runs.contains(run));
        self.running_jobs = Some(jobs().filter(|job| !self.has_ended(job, None)).count());

        let in_grace = self.open.values().filter(|it| matches!(it.phase, Phase::Grace(_)));
        let mut waiting: HashMap<_, _> = in_grace.map(|it| (it.decision.target(), it.id)).collect();
        let (mut cases, mut owners, mut judged) = (Vec::new(), Vec::new(), 0);
        let mut counted = HashSet::new();
        for it @ Assessment { target, assessed, script, progress } in tick.assessments {
            let has_ended = |job| self.has_ended(job, target.step_number());
            if target.allocation.components.iter().any(has_ended) {
                continue;
            }
            let id = waiting.remove(&Some(target.id()));
            // The probes' word on a whole job counts only if that on its steps has not.
            let counts = matches!(assessed, Assessed::Judged(_))
                && (counted.insert(&target.allocation.leader().id) || target.step.is_some());
            // An outage shows in stuck jobs before any is due a warning, and never in idle ones or idle GPUs.
            let mut is_sick = matches!(progress, Some(State::Stuck | State::Blocked));
            if id.is_some() || matches!(assessed, Assessed::Judged(all) if !all.is_empty()) {
                let finding = self.gravest_finding(seen, it, id.is_none());
                is_sick |= finding.as_ref().is_ok_and(|it| it.1.topic() == Topic::default())
                    && *progress != Some(State::Progressing);
                cases.push((id, Case { target: *target, script: *script, finding }));
            }
            judged += usize::from(counts);
            owners.extend((counts && is_sick).then_some(target.job().user.as_str()));
        }
        // A tick with no readings says nothing of whether an outage has passed.
        if let Some(brakes) = self.settings.brakes.filter(|_| judged > 0 || runs.is_empty()) {
            let alert = self.outage.observe(owners.len(), brakes.many_sick(&owners, judged));
            self.effects.extend(alert.map(Effect::Alert));
        }

        let gone: HashSet<_> = waiting.into_values().collect();
        let is_unwatched = |it: &&Open| {
            gone.contains(&it.id) || matches!(it.phase, Phase::Inherited | Phase::Resuming)
        };
        for id in self.open.values().filter(is_unwatched).map(|it| it.id).collect::<Vec<_>>() {
            self.advance(id, |engine, open| engine.settle_unwatched(seen, open, tick.allocations));
        }
        let mut messages = 0;
        for (id, case) in cases {
            if let Some(id) = id {
                self.advance(id, |engine, open| engine.follow(seen, open, case));
            } else if messages < MOST_MESSAGES_A_TICK {
                messages += usize::from(self.begin(seen, case));
            }
        }
        std::mem::take(&mut self.effects)
    }

    /// Whether the latest tick's readings were too old to act on at the latest call.
    pub fn is_stale(&self) -> bool {
        self.is_long_after_last_tick(self.now.uptime)
    }

    fn is_long_after_last_tick(&self, uptime: Duration) -> bool {
        let longest = NEVER_STALE.max(2 * self.settings.tick);
        self.last_tick.is_none_or(|began| uptime.saturating_sub(began) > longest)
    }

    /// A grace period counts only while its owner could have objected.
    fn note_time(&mut self, tick: &Tick<'_>) {
        let was_slow = tick.slurm_took > NEVER_SLOW.max(self.settings.tick / 4);
        let was_cut_off = was_slow || self.is_long_after_last_tick(tick.began);
        self.last_tick = Some(tick.began);
        // After a tick that is itself too old, the next one does this.
        let restarts = was_cut_off && !self.is_stale();
        for open in self.open.values_mut().filter(|_| restarts) {
            if let Phase::Grace(since) = &mut open.phase {
                (*since, open.was_unwatched) = (self.now.uptime, true);
            }
        }
    }

    /// One that stops the job comes first. Next, if it `may_warn`, is one that the owner has yet to
    /// hear of; then one that may stop it later, and the first among equals.
    fn gravest_finding<'a>(
        &self,
        seen: &Observations<'_>,
        it: &'a Assessment<'a>,
        may_warn: bool,
    ) -> Result<(JobPolicy, &'a Finding), Doubt> {
        let policy = policy_of(&it.target, &self.settings, seen.instructions, seen.choices);
        let policy = policy.and_then(|policy| policy.given(it.script)).map_err(Doubt::Firm)?;
        let findings = match &it.assessed {
            _ if self.is_stale() => return Err(Doubt::Passing(TOO_OLD)),
            Assessed::Judged(findings) => findings,
            Assessed::Skipped(why) => return Err(Doubt::Firm(why.clone())),
            Assessed::Unavailable(why) => return Err(Doubt::Passing(why)),
        };
        let (level, target) = (policy.level, it.target.id());
        let weight = |it: &&Finding| {
            let is_over = seen.instructions.is_over_budget(&it.detector, Moment::Tick, level);
            let (may_stop, verdict) = (it.brake().is_none() && !is_over, it.verdict(level));
            let is_news = may_warn && !self.ledger.has_warned(&target, it.topic());
            (may_stop && verdict == Verdict::Stop, is_news, may_stop, verdict)
        };
        let counting = findings.iter().rev().filter(|it| it.verdict(level) != Verdict::Pass);
        let why_none = match it.progress {
            Some(State::Progressing) | None => "it has recovered",
            Some(_) => "the evidence against it no longer holds",
        };
        Ok((policy, counting.max_by_key(weight).ok_or(Doubt::Firm(why_none.into()))?))
    }

    /// For a stop whose target is gone, and for what an earlier engine left.
    fn settle_unwatched(
        &mut self,
        seen: &Observations<'_>,
        open: &mut Open,
        allocations: &[Allocation],
    ) -> Next {
        let (it, order) = (&open.decision, StopOrder::of(&open.decision));
        let is_its_job = |job: &&Allocation| it.job.as_ref().is_some_and(|run| job.is_run(run));
        let job = allocations.iter().find(is_its_job).filter(|job| !job.leader().completing);
        let survivor = job.filter(|job| order.is_some_and(|order| order.still_runs(job)));
        let step = it.job.as_ref().zip(it.step);
        let step_is_gone =
            job.zip(step).is_some_and(|(job, (run, number))| job.step(&run.id, number).is_none());
        match (it.verdict, it.outcome, survivor) {
            _ if matches!(open.phase, Phase::Resuming) && job.is_none() => Next::Resumed,
            _ if matches!(open.phase, Phase::Resuming) => self.resume(open),
            (Verdict::Stop, Outcome::Spared, _) => Next::End(Outcome::Overtaken),
            (Verdict::Stop, _, Some(allocation)) if step_is_gone && it.script_paused => {
                let ended = it.ended_step(allocation);
                self.follow_paused(seen, open, Target { allocation, step: ended.as_ref() })
            }
            (Verdict::Stop, _, Some(_))
                if it.moment == Moment::Step || (it.signalled && step_is_gone) =>
            {
                open.decision.scope = Scope::Step;
                Next::End(Outcome::Done)
            }
            (Verdict::Stop, _, Some(_)) if matches!(open.phase, Phase::Inherited) => {
                Next::CallOff("the agent restarted or changed its mode".into())
            }
            (Verdict::Stop, _, Some(_)) if it.gpus.is_some() => {
                Next::CallOff("its GPUs may be in use".into())
            }
            (Verdict::Stop, _, Some(_)) => Next::CallOff("its steps have changed".into()),
            (Verdict::Stop, Outcome::Grace, None) if !it.signalled => Next::End(Outcome::Overtaken),
            // In doubt the ending is taken for scull's, and so never becomes a label.
            _ => Next::End(Outcome::Done),
        }
    }
}
