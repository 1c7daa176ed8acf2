//! The one state machine that decides on every act. Observations go in and effects come out; it has
//! no I/O and no clock. Enforce mode carries the effects out, shadow mode only records them, and
//! replay and tuning add them up. Each kind of act has a file here, and all pass through `gate`.

mod checkpoints;
mod drains;
mod effect;
mod forewarnings;
mod gate;
mod guards;
mod holds;
mod ledger;
mod nodes;
mod notices;
mod observation;
mod open;
mod predictions;
pub mod replay;
mod requests;
mod signals;
mod ticks;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use scull_checkpoint::Kind;
use scull_cluster::{ActiveJob, Allocation, HOUR_S, Outcome, TargetId, Timestamp, Verdict};

use self::{
    checkpoints::{Intervening, Planned},
    guards::Guard,
    ledger::Ledger,
    nodes::NodeChange,
    open::{Next, Open, Phase},
    predictions::Predictions,
};
pub use self::{
    drains::DrainedNode,
    effect::{Effect, Entry, EntryId, Message, Remark, Reply, Subject},
    forewarnings::{Coming, WarningRule},
    gate::Withheld,
    holds::HoldRound,
    observation::{Assessed, Assessment, Needed, Now, Observations, Request, Tick},
    predictions::RequeueFacts,
};
use crate::{
    Brake, Cap, Decision, Finding, JobPolicy, Moment, Outage, OutageBrake, Scope, Settings,
    Sparing, hold::Hold, is_spared,
};

/// The engine.
pub struct Engine {
    settings: Arc<Settings>,
    ledger: Ledger,
    /// The decisions that have not reached their outcome.
    open: BTreeMap<EntryId, Open>,
    /// The holds on dependents that scull may yet have to undo.
    guards: BTreeMap<EntryId, Guard>,
    /// The other acts that wait for the reply to an effect.
    awaited: BTreeMap<EntryId, Awaited>,
    planned: Planned,
    predictions: Predictions,
    next_id: u64,
    /// The time of the latest call.
    now: Now,
    /// One for each kind of [`Outage`].
    outages: [OutageBrake; 3],
    /// `None` until a tick says.
    running_jobs: Option<usize>,
    /// When the latest tick began, unless owners may have been unable to object since.
    last_tick: Option<Duration>,
    /// When the admin was last told of each cap.
    caps_reached: BTreeMap<Cap, Timestamp>,
    /// Those of the call in hand.
    effects: Vec<Effect>,
}

/// An act that waits for the reply to an effect.
enum Awaited {
    /// Its owner is being told.
    Hold(Box<Hold>),
    Intervention(Box<Intervening>),
    Node(Box<NodeChange>),
}

impl Engine {
    /// One that knows of no earlier act.
    pub fn new(settings: Arc<Settings>) -> Engine {
        let outages = [Outage::Steps, Outage::Sensors, Outage::Predictions];
        Engine {
            settings,
            ledger: Ledger::default(),
            open: BTreeMap::new(),
            guards: BTreeMap::new(),
            awaited: BTreeMap::new(),
            planned: Planned::default(),
            predictions: Predictions::default(),
            next_id: 0,
            now: Now::default(),
            outages: outages.map(|outage| OutageBrake::new(outage, false)),
            running_jobs: None,
            last_tick: None,
            caps_reached: BTreeMap::new(),
            effects: Vec::new(),
        }
    }

    /// Takes in an act from before a restart, by its number in the store. A decision that was left
    /// unfinished is settled at the next tick, and never carried on: its owner gets a new notice.
    pub fn recall(&mut self, number: i64, entry: Entry) {
        let (id, enforces) = (EntryId::Stored(number), !self.settings.is_shadow);
        match entry {
            Entry::Decision(decision) => {
                let Some(decision) = decision.recalled(enforces) else { return };
                self.ledger.put(id, &decision);
                if matches!(decision.outcome, Outcome::Grace | Outcome::Acting) {
                    self.open.insert(id, Open::new(id, decision, Phase::Inherited));
                }
            }
            Entry::Dependents(hold) if hold.ended.is_none() => {
                _ = self.guards.insert(id, Guard::new(hold))
            }
            entry => self.note(&entry),
        }
    }

    /// Takes up a new config.
    pub fn configure(&mut self, settings: Arc<Settings>) {
        self.settings = settings;
        self.planned = Planned::default();
    }

    /// Takes in how an effect went.
    pub fn reply(&mut self, seen: &Observations<'_>, id: EntryId, reply: Reply) -> Vec<Effect> {
        self.now = seen.now;
        match self.awaited.remove(&id) {
            Some(Awaited::Hold(hold)) => self.go_on_with_hold(id, *hold, reply),
            Some(Awaited::Intervention(act)) => self.go_on_intervening(id, *act, reply),
            Some(Awaited::Node(change)) => self.go_on_with_node(id, *change, reply),
            None if self.guards.contains_key(&id) => self.go_on_guarding(seen, id, reply),
            None => self.go_on_with_decision(seen, id, reply),
        }
        self.take_effects()
    }

    fn go_on_with_decision(&mut self, seen: &Observations<'_>, id: EntryId, reply: Reply) {
        self.advance(id, |engine, open| match open.decision.moment {
            Moment::Tick => engine.go_on_with_notice(seen, open, reply),
            _ => engine.go_on_with_request(open, reply),
        });
    }

    /// Notes that owners may have been unable to object, as when Slurm or the store failed. Each
    /// grace period begins again at the next tick.
    pub fn interrupt(&mut self) {
        self.last_tick = None;
    }

    /// Calls off every stop that is still to come, so that nobody is left waiting for it.
    pub fn close(&mut self, now: Now) -> Vec<Effect> {
        self.now = now;
        let waiting = self.open.values().filter(|open| open.is_announced() && open.attempts == 0);
        for id in waiting.map(|open| open.id).collect::<Vec<_>>() {
            self.advance(id, |_, _| Next::CallOff("the agent is shutting down".into()));
        }
        self.take_effects()
    }

    /// The targets whose owners have been told of a stop that is still to come.
    pub fn under_notice(&self) -> HashSet<TargetId> {
        let announced =
            self.open.values().filter(|open| open.is_announced() && !self.settings.is_shadow);
        announced.flat_map(|open| open.decision.target()).collect()
    }

    /// Whether more records may come under this id.
    pub fn is_open(&self, id: EntryId) -> bool {
        let tells_of_it =
            |awaited: &Awaited| matches!(awaited, Awaited::Node(change) if change.tells_of(id));
        self.open.contains_key(&id)
            || self.guards.contains_key(&id)
            || self.awaited.contains_key(&id)
            || self.awaited.values().any(tells_of_it)
    }

    /// Whether so much looks sick, or lately did, that nothing is done on that evidence.
    pub fn sees(&self, outage: Outage) -> bool {
        self.outages[outage as usize].is_on()
    }

    /// The caps that have held a stop back within the hour.
    pub fn caps_reached(&self, time: Timestamp) -> Vec<Cap> {
        self.caps_reached
            .iter()
            .filter(|(_, at)| time - **at < HOUR_S)
            .map(|(cap, _)| *cap)
            .collect()
    }

    /// In shadow mode what was stopped runs on, and must count for no more than if it had not.
    fn has_ended(&self, job: &ActiveJob, step: Option<u32>) -> bool {
        self.ledger.was_stopped(&job.run(), step)
            || (self.settings.is_shadow && self.ledger.was_refused(job))
    }

    /// A step is stopped alone if that is asked for, or if another is running.
    fn with_scope(
        &self,
        decision: Decision,
        policy: &JobPolicy,
        whole: Option<&Allocation>,
    ) -> Decision {
        let step_is_alone =
            decision.job.as_ref().zip(decision.step).is_some_and(|(run, number)| {
                let own = whole.and_then(|whole| whole.step(&run.id, number));
                let mut others = whole
                    .into_iter()
                    .flat_map(|whole| &whole.steps)
                    .filter(|&step| Some(step) != own);
                policy.step_only && decision.action == policy.action
                    || others.any(|step| !self.ledger.was_stopped(run, Some(step.number)))
            });
        let scope = if step_is_alone { Scope::Step } else { Scope::Job };
        let resources = whole.map_or(decision.resources, Allocation::resources);
        Decision { scope, resources, ..decision }
    }

    /// Turns a stop into a warning if something holds it back, and else draws whether to spare it.
    fn weigh(
        &self,
        seen: &Observations<'_>,
        decision: &mut Decision,
        job: &ActiveJob,
        policy: &JobPolicy,
        held: Option<Brake>,
    ) {
        if decision.verdict != Verdict::Stop {
            return;
        }
        // Its owner counts on scull to end or restart it, and nothing would be learned from it.
        let is_never_spared = decision.state() == Some(scull_progress::State::Stuck)
            && (policy.is_chosen || policy.wants_requeue);
        let was_spared = decision.job.is_some() && self.ledger.was_spared(job) && !is_never_spared;
        let held = held.or(was_spared.then_some(Brake::Spared));
        (decision.held, decision.cap) = self.brake_on_stop(seen, decision, (job, policy), held);
        if decision.held.is_some() {
            decision.verdict = Verdict::Warn;
        } else if let Some(Sparing { share, secret }) = self.settings.sparing {
            let share = if is_never_spared { 0.0 } else { share };
            decision.spare_chance = Some(share);
            // A submission has no id, and a name would let its owner try until one won.
            let ticket = match &decision.job {
                Some(run) => format!("job {}", run.id.whole()),
                None => format!("hour {} of {}", decision.at / HOUR_S, decision.user),
            };
            if is_spared(&secret, &ticket, share) {
                decision.outcome = Outcome::Spared;
            }
        }
    }

    /// Weighs a new decision and records it, unless it only repeats an earlier one.
    fn enter(
        &mut self,
        seen: &Observations<'_>,
        mut decision: Decision,
        (job, policy): (&ActiveJob, &JobPolicy),
        finding: &Finding,
    ) -> Option<Open> {
        self.weigh(seen, &mut decision, job, policy, finding.held);
        if decision.moment == Moment::Tick && decision.stopped() {
            decision.outcome = Outcome::Grace;
        }
        let id = self.ledger.is_news(&decision).then(|| self.new_id())?;
        self.record_decision(id, &decision);
        self.tell_of_cap(decision.cap, &decision.user);
        Some(Open { policy: policy.clone(), ..Open::new(id, decision, Phase::Acting) })
    }

    fn record_decision(&mut self, id: EntryId, decision: &Decision) {
        self.ledger.put(id, decision);
        self.effects.push(Effect::Record(id, Entry::Decision(decision.clone())));
    }

    fn record(&mut self, id: EntryId, entry: Entry) {
        self.note(&entry);
        self.effects.push(Effect::Record(id, entry));
    }

    /// Remembers what of an act bears on later ones. A hold and a requeue each count as one stop.
    fn note(&mut self, entry: &Entry) {
        let enforces = !self.settings.is_shadow;
        match entry {
            Entry::Hold(hold) => {
                let counts = hold.outcome.counts(enforces) && !hold.came_too_late();
                let what = format!("{} at {}", hold.like, hold.level);
                self.ledger.count(&hold.user, (hold.at, what), counts);
            }
            Entry::Intervention(act) if act.kind == Kind::Requeue => {
                let Some(job) = &act.job else { return };
                self.ledger.count(
                    &job.user,
                    (act.at, job.run.id.to_string()),
                    act.outcome.counts(enforces),
                );
            }
            Entry::Remark(remark) if !(remark.in_shadow && enforces) => {
                self.ledger.put_remark(remark)
            }
            _ => {}
        }
    }

    fn new_id(&mut self) -> EntryId {
        self.next_id += 1;
        EntryId::New(self.next_id)
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }
}
