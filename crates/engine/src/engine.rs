//! The one state machine that decides about jobs. Observations go in and effects come out; it has
//! no I/O and no clock. Enforce mode carries the effects out, shadow mode only records them, and
//! replay and tuning add them up.

mod effect;
mod ledger;
mod notices;
mod observation;
mod open;
mod paused_script;
pub mod replay;
mod requests;
mod ticks;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use crate::policy_of;

pub use self::{
    effect::{Effect, EntryId, Reply},
    observation::{Assessed, Assessment, Now, Observations, Request, Settings, Sparing, Tick},
};
use scull_cluster::{
    ActiveJob, Alert, Allocation, HOUR_S, Outcome, Target, TargetId, Text, Timestamp, Verdict,
};

use self::{
    ledger::Ledger,
    open::{Next, Open, Phase},
};
use crate::{
    Action, Brake, Cap, Choices, Decision, Instructions, JobPolicy, Moment, Outage, OutageBrake,
    Scope, Script, is_spared,
};

const SHUTTING_DOWN: &str = "the agent is shutting down";

/// The engine.
pub struct Engine {
    settings: Arc<Settings>,
    ledger: Ledger,
    /// The decisions that have not reached their outcome.
    open: BTreeMap<EntryId, Open>,
    next_id: u64,
    /// The time of the latest call.
    now: Now,
    outage: OutageBrake,
    /// `None` until a tick says.
    running_jobs: Option<usize>,
    /// When the latest tick began, unless owners may have been unable to object since.
    last_tick: Option<Duration>,
    /// When the admin was last told of each cap.
    caps_reached: BTreeMap<Cap, Timestamp>,
    /// Those of the call in hand.
    effects: Vec<Effect>,
}

impl Engine {
    /// One that knows of no earlier decision.
    pub fn new(settings: Arc<Settings>) -> Engine {
        Engine {
            settings,
            ledger: Ledger::default(),
            open: BTreeMap::new(),
            next_id: 0,
            now: Now::default(),
            outage: OutageBrake::new(Outage::Steps, false),
            running_jobs: None,
            last_tick: None,
            caps_reached: BTreeMap::new(),
            effects: Vec::new(),
        }
    }

    /// Takes in a decision from before a restart, the oldest first. One that was left unfinished
    /// is settled at the next tick, and never carried on: its owner gets a new notice.
    pub fn recall(&mut self, decision: Decision) -> EntryId {
        let id = self.new_id();
        self.ledger.put(id, &decision);
        if matches!(decision.outcome, Outcome::Grace | Outcome::Acting) {
            self.open.insert(id, Open::new(id, decision, Phase::Inherited));
        } else if decision.script_paused {
            self.open.insert(id, Open::new(id, decision, Phase::Resuming));
        }
        id
    }

    /// Takes up a new config.
    pub fn configure(&mut self, settings: Arc<Settings>) {
        self.settings = settings;
    }

    /// Takes in how an effect went.
    pub fn reply(&mut self, seen: &Observations<'_>, id: EntryId, reply: Reply) -> Vec<Effect> {
        self.now = seen.now;
        self.advance(id, |engine, open| match open.decision.moment {
            Moment::Tick => engine.go_on_with_notice(seen, open, reply),
            _ => engine.go_on_with_request(open, reply),
        });
        std::mem::take(&mut self.effects)
    }

    /// Notes that owners may have been unable to object, as when Slurm or the store failed. Each
    /// grace period begins again at the next tick.
    pub fn interrupt(&mut self) {
        self.last_tick = None;
    }

    /// Calls off every stop that is still to come, so that nobody is left waiting for it.
    pub fn close(&mut self, now: Now) -> Vec<Effect> {
        self.now = now;
        let waiting = self.open.values().filter(|it| it.is_announced() && it.attempts == 0);
        for id in waiting.map(|it| it.id).collect::<Vec<_>>() {
            self.advance(id, |engine, open| {
                let signalled = open.decision.job.as_ref().filter(|_| open.decision.signalled);
                let Some(run) = signalled else { return Next::CallOff(SHUTTING_DOWN.into()) };
                engine.effects.push(Effect::LookAgain(id, run.id.clone()));
                open.phase = Phase::Closing;
                Next::Wait
            });
        }
        std::mem::take(&mut self.effects)
    }

    /// The targets whose owners have been told of a stop that is still to come.
    pub fn under_notice(&self) -> HashSet<TargetId> {
        self.open
            .values()
            .filter(|it| it.is_announced())
            .flat_map(|it| it.decision.target())
            .collect()
    }

    /// Whether more records of this decision are to come.
    pub fn is_open(&self, id: EntryId) -> bool {
        self.open.contains_key(&id)
    }

    /// Whether so many jobs look sick, or lately did, that none is stopped.
    pub fn sees_outage(&self) -> bool {
        self.outage.is_on()
    }

    /// The caps that have held a stop back within the hour.
    pub fn caps_reached(&self, time: Timestamp) -> Vec<Cap> {
        self.caps_reached.iter().filter(|(_, at)| time - **at < HOUR_S).map(|it| *it.0).collect()
    }

    /// Takes in the owner of each hold of the last hour. Each counts towards the caps as one stop.
    pub fn note_holds(&mut self, users: Vec<Text>) {
        self.ledger.holds = users;
    }

    /// What keeps one more hold from being made, of this user's jobs of this name.
    pub fn brake_on_hold(
        &self,
        instructions: &Instructions,
        user: &str,
        name: &str,
        now: Timestamp,
    ) -> Option<Brake> {
        let cap = |brakes| self.ledger.cap_reached(brakes, (user, now, false), self.running_jobs);
        halt(instructions, self.outage.is_on(), user, name).or(self
            .settings
            .brakes
            .as_ref()
            .and_then(cap)
            .map(Cap::brake))
    }

    fn halt_of(&self, instructions: &Instructions, it: &Decision) -> Option<Brake> {
        let is_over = instructions.is_over_budget(&it.model, it.moment, it.level);
        halt(instructions, self.outage.is_on(), &it.user, &it.name)
            .or(is_over.then_some(Brake::OverBudget))
    }

    /// In shadow mode what was stopped runs on, and must count for no more than if it had not.
    fn has_ended(&self, job: &ActiveJob, step: Option<u32>) -> bool {
        self.ledger.was_stopped(&job.run(), step)
            || (self.settings.is_shadow && self.ledger.was_refused(job))
    }

    /// A step is stopped alone if that is asked for, or if another is running.
    fn with_scope(&self, it: Decision, policy: JobPolicy, whole: Option<&Allocation>) -> Decision {
        let step_is_alone = it.job.as_ref().zip(it.step).is_some_and(|(run, number)| {
            let own = whole.and_then(|whole| whole.step(&run.id, number));
            let mut others =
                whole.into_iter().flat_map(|it| &it.steps).filter(|&it| Some(it) != own);
            policy.step_only && it.action == policy.action
                || others.any(|it| !self.ledger.was_stopped(run, Some(it.number)))
        });
        let scope = if step_is_alone { Scope::Step } else { Scope::Job };
        Decision { scope, resources: whole.map_or(it.resources, Allocation::resources), ..it }
    }

    /// Turns a stop into a warning if something holds it back, and else draws whether to spare it.
    fn weigh(
        &self,
        seen: &Observations<'_>,
        it: &mut Decision,
        policy: JobPolicy,
        held: Option<Brake>,
    ) {
        if it.verdict != Verdict::Stop {
            return;
        }
        let brakes = self.settings.brakes.as_ref();
        let is_near_limit = it.moment == Moment::Tick
            && brakes.is_some_and(|brakes| {
                brakes.is_near_limit(it, it.at + self.settings.grace.as_secs() as i64)
            });
        it.held = if it.action == Action::Notify {
            Some(Brake::SiteRule)
        } else if held.is_some() {
            held
        } else if let Some(halt) = self.halt_of(seen.instructions, it) {
            Some(halt)
        } else if is_near_limit {
            Some(Brake::NearLimit)
        } else if brakes.is_some() && self.ledger.was_stopped_twice(it, policy.wants_requeue) {
            Some(Brake::StoppedTwice)
        } else {
            it.cap = brakes.and_then(|brakes| {
                self.ledger.cap_reached(
                    brakes,
                    (&it.user, it.at, it.job.is_none()),
                    self.running_jobs,
                )
            });
            it.cap.map(Cap::brake)
        };
        if it.held.is_some() {
            it.verdict = Verdict::Warn;
        } else if let Some(Sparing { share, secret }) = self.settings.sparing {
            it.spare_chance = Some(share);
            // A submission has no id, and a name would let its owner try until one won.
            let ticket = match &it.job {
                Some(run) => format!("job {}", run.id.whole()),
                None => format!("hour {} of {}", it.at / HOUR_S, it.user),
            };
            if is_spared(&secret, &ticket, share) {
                it.outcome = Outcome::Spared;
            }
        }
    }

    /// Weighs a new decision and records it, unless it only repeats an earlier one. The admin is
    /// told of a cap that held it back.
    fn enter(
        &mut self,
        seen: &Observations<'_>,
        mut decision: Decision,
        policy: JobPolicy,
        held: Option<Brake>,
    ) -> Option<Open> {
        self.weigh(seen, &mut decision, policy, held);
        if decision.moment == Moment::Tick && decision.stopped() {
            decision.outcome = Outcome::Grace;
        }
        let id = self.ledger.is_news(&decision).then(|| self.new_id())?;
        self.record(id, &decision);
        if let Some(cap) = decision.cap.filter(|cap| !self.caps_reached(decision.at).contains(cap))
        {
            self.caps_reached.insert(cap, decision.at);
            self.effects.push(Effect::Alert(Alert {
                headline: format!("{} is reached, first for a job of {}", cap.key(), decision.user),
                advice: Some("Work that would pass it, which may be that user's alone, is only warned. `scull decisions` lists them."),
            }));
        }
        Some(Open { may_opt_out: policy.may_opt_out, ..Open::new(id, decision, Phase::Acting) })
    }

    fn record(&mut self, id: EntryId, decision: &Decision) {
        self.ledger.put(id, decision);
        self.effects.push(Effect::Record(id, decision.clone()));
    }

    fn new_id(&mut self) -> EntryId {
        self.next_id += 1;
        EntryId(self.next_id)
    }
}

/// What forbids ending any run of this work now, even once that has been announced.
fn halt(instructions: &Instructions, sees_outage: bool, user: &str, name: &str) -> Option<Brake> {
    if instructions.is_paused {
        Some(Brake::Paused)
    } else if sees_outage {
        Some(Brake::ManySick)
    } else {
        instructions.was_called_wrong(user, name).then_some(Brake::CalledWrong)
    }
}

/// Why a job may not be requeued off a failing node. That ends its run as a stop does, so
/// whatever forbids a stop of any of its steps forbids it.
pub fn objection_to_requeue(
    settings: &Settings,
    allocation: &Allocation,
    instructions: &Instructions,
    choices: &Choices,
    (script, sees_outage): (Script, bool),
) -> Option<String> {
    let leader = allocation.leader();
    let policy = |it: Target<'_>| policy_of(&it, settings, instructions, choices)?.given(script);
    let of_target = |target: Target<'_>| match policy(target) {
        Err(why) => Some(why),
        Ok(policy) if policy.script_may_exempt && script == Script::Unread => {
            Some("its script, which may exempt it, can't be read".to_owned())
        }
        Ok(policy) if policy.action == Action::Notify => {
            Some("a rule says only to notify".to_owned())
        }
        Ok(policy) => (!policy.may_stop()).then(|| format!("its level is {}", policy.level)),
    };
    let halt = halt(instructions, sees_outage, &leader.user, &leader.name).map(|it| it.to_string());
    halt.or_else(|| Target::all(allocation, &HashSet::new()).find_map(of_target))
}
