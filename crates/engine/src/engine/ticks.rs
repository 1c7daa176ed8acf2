//! One tick: what is held against each running step, and whether the cluster itself is sick.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use scull_cluster::{ActiveJob, Allocation, Level, Outcome, Verdict};
use scull_progress::State;

use super::{
    Assessed, Assessment, Effect, Engine, Entry, Observations, Remark, Tick,
    notices::{Case, Doubt, TOO_OLD},
    open::{Next, Open, Phase},
};
use crate::{
    Finding, JobPolicy, Moment, Outage, Scope, StopOrder, SubmitRecord, Topic, misspelt_level,
    policy_of,
};

/// The rest wait for the next tick.
const MOST_MESSAGES_A_TICK: usize = 100;
const LONGEST_QUOTED: usize = 40;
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
        for it @ Assessment { target, assessed, progress } in tick.assessments {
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
                cases.push((id, Case { target: *target, finding }));
            }
            judged += usize::from(counts);
            owners.extend((counts && is_sick).then_some(target.job().user.as_str()));
        }
        // A tick with no readings says nothing of whether an outage has passed.
        if let Some(brakes) = self.settings.brakes.filter(|_| judged > 0 || runs.is_empty()) {
            let alert = self.outages[Outage::Steps as usize]
                .observe(owners.len(), brakes.many_sick(&owners, judged));
            self.effects.extend(alert.map(Effect::Alert));
        }

        let gone: HashSet<_> = waiting.into_values().collect();
        let is_unwatched = |it: &&Open| {
            gone.contains(&it.id)
                || matches!(it.phase, Phase::Inherited | Phase::Saving(_) | Phase::Requeueing)
        };
        for id in self.open.values().filter(is_unwatched).map(|it| it.id).collect::<Vec<_>>() {
            self.advance(id, |engine, open| engine.settle_unwatched(seen, open, &tick));
        }
        self.tend_guards(seen, tick.allocations);
        let mut messages = self.remark_on_levels(tick.allocations);
        for (id, case) in cases {
            if let Some(id) = id {
                self.advance(id, |engine, open| engine.follow(seen, open, case));
            } else if messages < MOST_MESSAGES_A_TICK {
                messages += usize::from(self.begin(seen, case));
            }
        }
        self.take_effects()
    }

    /// Tells each owner once of a comment that names no level. Gives how many were told.
    fn remark_on_levels(&mut self, allocations: &[Allocation]) -> usize {
        let mut told = 0;
        let jobs = allocations.iter().flat_map(|job| &job.components).filter(|job| job.running);
        for job in jobs.filter(|_| !self.settings.is_shadow).collect::<Vec<_>>() {
            let Some(word) =
                misspelt_level(&job.comment).filter(|_| told < MOST_MESSAGES_A_TICK / 2)
            else {
                continue;
            };
            if self.ledger.has_remarked_on(job) {
                continue;
            }
            let (word, id): (String, _) =
                (word.chars().take(LONGEST_QUOTED).collect(), self.new_id());
            let message = format!(
                "the comment of job {} says scull={word}, which is no level, so it counts as off. \
                 Choose from {}; `scontrol update JobId={} Comment=scull=LEVEL` changes it.",
                job.id,
                Level::ALL.map(Level::name).join(", "),
                job.id
            );
            let (at, user) = (self.now.time, job.user.clone());
            self.record(
                id,
                Entry::Remark(Remark {
                    at,
                    job: job.run(),
                    user,
                    message: message.clone(),
                    trouble: None,
                    in_shadow: false,
                }),
            );
            self.effects.push(Effect::Try(id, job.tell(message)));
            told += 1;
        }
        told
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
    fn gravest_finding(
        &self,
        seen: &Observations<'_>,
        assessment: &Assessment<'_>,
        may_warn: bool,
    ) -> Result<(JobPolicy, Finding), Doubt> {
        let Assessment { target, assessed, progress } = assessment;
        let policy = policy_of(target, &self.settings, seen).map_err(Doubt::Firm)?;
        let findings = match assessed {
            _ if self.is_stale() => return Err(Doubt::Passing(TOO_OLD)),
            Assessed::Judged(findings) => findings,
            Assessed::Skipped(why) => return Err(Doubt::Cleared(why.clone())),
            Assessed::Unavailable(why) => return Err(Doubt::Passing(why)),
        };
        let (level, id) = (policy.level, target.id());
        let restraint = progress.and_then(|state| self.settings.progress.restraint(state, &policy));
        let is_of_series = |finding: &Finding| finding.topic() == Topic::default();
        let brake_of =
            |finding: &Finding| restraint.filter(|_| is_of_series(finding)).or(finding.held);
        let weight = |finding: &&Finding| {
            let is_over = seen.instructions.is_over_budget(&finding.detector, Moment::Tick, level);
            let (may_stop, verdict) =
                (brake_of(finding).is_none() && !is_over, finding.verdict(level));
            let is_news = may_warn && !self.ledger.has_warned(&id, finding.topic());
            (may_stop && verdict == Verdict::Stop, is_news, may_stop, verdict)
        };
        // A script that is between steps says nothing by being idle.
        let may_have_had_steps =
            |record: &SubmitRecord| record.steps.as_ref().is_none_or(|steps| !steps.is_empty());
        let is_between_steps =
            target.step.is_none() && seen.records.of(&id.run.id).is_some_and(may_have_had_steps);
        let counts = |finding: &&Finding| {
            finding.verdict(level) != Verdict::Pass && !(is_between_steps && is_of_series(finding))
        };
        let why_none = match progress {
            Some(State::Progressing) | None => "it has recovered",
            Some(_) => "the evidence against it no longer holds",
        };
        let gravest = findings.iter().rev().filter(counts).max_by_key(weight);
        let gravest = gravest.ok_or(Doubt::Cleared(why_none.into()))?;
        let finding = Finding { held: brake_of(gravest), ..gravest.clone() };
        Ok((policy, finding))
    }

    /// For a stop whose target is gone or past saving, and for what an earlier engine left.
    fn settle_unwatched(
        &mut self,
        seen: &Observations<'_>,
        open: &mut Open,
        tick: &Tick<'_>,
    ) -> Next {
        let (stop, order) = (&open.decision, StopOrder::of(&open.decision));
        let is_its_job = |job: &Allocation| stop.job.as_ref().is_some_and(|run| job.is_run(run));
        let job = tick
            .allocations
            .iter()
            .find(|job| is_its_job(job))
            .filter(|job| !job.leader().completing);
        let survivor = job.filter(|job| order.is_some_and(|order| order.still_runs(job)));
        let shows_work = |assessment: &Assessment<'_>| {
            assessment.progress == Some(State::Progressing)
                && is_its_job(assessment.target.allocation)
        };
        match (stop.verdict, stop.outcome, survivor) {
            (Verdict::Stop, Outcome::Spared, _) => Next::End(Outcome::Overtaken),
            (Verdict::Stop, Outcome::Acting, Some(_)) if stop.script_paused => {
                self.follow_saving(seen, open)
            }
            (Verdict::Stop, _, Some(job)) if open.has_lost_step(job) => {
                let is_working = tick.assessments.iter().any(shows_work);
                self.follow_lost_step(seen, open, (job, is_working))
            }
            (Verdict::Stop, _, Some(_)) if stop.moment == Moment::Step => {
                open.decision.scope = Scope::Step;
                Next::End(Outcome::Done)
            }
            (Verdict::Stop, _, Some(_)) if matches!(open.phase, Phase::Inherited) => {
                Next::CallOff("the agent restarted or changed its mode".into())
            }
            (Verdict::Stop, _, Some(_)) if stop.gpus.is_some() => {
                Next::CallOff("its GPUs may be in use".into())
            }
            (Verdict::Stop, _, Some(_)) => Next::CallOff("its steps have changed".into()),
            (Verdict::Stop, Outcome::Grace, None) if !stop.signalled => {
                Next::End(Outcome::Overtaken)
            }
            // In doubt the ending is taken for scull's, and so never becomes a label.
            _ => self.after_signal_ended_job(open),
        }
    }
}
