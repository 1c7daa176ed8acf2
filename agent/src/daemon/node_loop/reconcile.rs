//! Brings the open acts into line with those that are called for. Each is on disk before it is done.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use log::{info, warn};
use scull_cluster::{HOUR_S, Outcome, Timestamp, printable, span};
use scull_nodes::{Act, NodeAction};
use scull_report::nodes::acts::state;
use scull_store::{ActId, Store};

use super::{
    apply::{Applier, Shown, reservation_name},
    notify::{tell_admin, tell_owner},
    slurm_state::SlurmState,
};
use crate::{
    config::{Config, Nodes},
    context::now,
    daemon::agent::Agent,
};

/// The rest wait for the next tick, so that slurmctld is never flooded.
const MOST_CHANGES: usize = 200;
const RETRY_AFTER_S: i64 = 900;
/// A hold runs out by itself in so many ticks, should the agent die.
const HOLD_TICKS: i64 = 10;
const SHORTEST_HOLD_S: i64 = 300;

type Open = (ActId, Act);

pub struct Reconciler<'a> {
    agent: &'a Agent,
    store: &'a Store,
    nodes: Nodes,
    applier: Applier<'a>,
    enforces: bool,
    is_paused: bool,
    many_are_sick: bool,
    hold_s: i64,
    now: Timestamp,
    changes: usize,
    withheld: HashSet<String>,
    /// When each cause of the last hour first had nodes withheld.
    first_withheld: HashMap<String, Timestamp>,
    told: Vec<Open>,
}

impl<'a> Reconciler<'a> {
    pub fn new(
        agent: &'a Agent,
        store: &'a Store,
        config: &Config,
        state: &'a SlurmState,
        many_are_sick: bool,
    ) -> Result<Reconciler<'a>> {
        Ok(Reconciler {
            agent,
            store,
            nodes: config.nodes.clone().unwrap_or_default(),
            applier: Applier { slurm: &agent.slurm, state },
            enforces: config.enforces(),
            is_paused: store.paused_since()?.is_some(),
            many_are_sick,
            hold_s: (HOLD_TICKS * config.tick.as_secs() as i64).max(SHORTEST_HOLD_S),
            now: now(),
            changes: 0,
            withheld: HashSet::new(),
            first_withheld: HashMap::new(),
            told: Vec::new(),
        })
    }

    /// Notes what others have done to the acts that were in force.
    pub fn review(&self, open: &mut [Open]) -> Result<()> {
        for (id, act) in open.iter_mut().filter(|(_, act)| act.stage == Outcome::InForce) {
            match self.applier.shown(*id, act) {
                Shown::Stands | Shown::Gone => {}
                Shown::Reset => act.stage = Outcome::Acting,
                Shown::Changed(how) => {
                    act.overruled_at = Some(self.now);
                    self.settle(*id, act, Outcome::Overruled, Some(how.to_owned()))?
                }
            }
        }
        Ok(())
    }

    pub fn reconcile(mut self, open: Vec<Open>, mut called_for: Vec<Act>) -> Result<()> {
        let own: HashSet<_> = (open.iter().filter(|(_, act)| act.is_live()))
            .map(|(id, act)| reservation_name(*id, act))
            .collect();
        for wanted in called_for.iter_mut().filter(|wanted| wanted.withholds()) {
            let free = self.applier.state.unreserved(&wanted.nodes, |name| own.contains(name));
            match free.is_empty() {
                true => wanted.note = Some("an admin has reserved its nodes".to_owned()),
                false => wanted.nodes = free,
            }
        }

        let causes: HashSet<_> = called_for.iter().map(|wanted| wanted.cause.clone()).collect();
        let (lasting, passed): (Vec<_>, Vec<_>) =
            open.into_iter().partition(|it| causes.contains(&it.1.cause));
        let mut lasting: HashMap<_, _> =
            lasting.into_iter().map(|it| (it.1.cause.clone(), it)).collect();
        for (id, mut act) in passed {
            let why = self.why_it_passed(&act);
            self.end(id, &mut act, why)?;
        }

        let recent = self.store.acts_standing_since(self.now - HOUR_S)?;
        let counts = |act: &&Act| {
            act.withholds()
                && if self.enforces { act.is_live() } else { act.stage == Outcome::Shadow }
        };
        let standing = recent.iter().filter(counts).filter(|act| act.ended.is_none());
        self.withheld = standing.flat_map(|act| act.nodes.clone()).collect();
        for act in recent.iter().filter(counts) {
            self.first_withheld.entry(act.cause.clone()).or_insert(act.at);
        }

        let followed = called_for
            .into_iter()
            .try_for_each(|wanted| self.follow(lasting.remove(&wanted.cause), wanted));
        if !tell_admin(self.agent, &self.told.iter().map(|it| &it.1).collect::<Vec<_>>()) {
            for (id, act) in self.told.iter_mut().filter(|(_, act)| act.job.is_none()) {
                act.note = Some("in the log only, since no mail or webhook took it".to_owned());
                self.store.amend(*id, act)?;
            }
        }
        followed
    }

    fn why_it_passed(&self, act: &Act) -> &'static str {
        match act.action {
            NodeAction::Quarantine { .. } if act.until <= Some(self.now) => "its time was up",
            NodeAction::Steer { .. } | NodeAction::Delay
                if self.applier.state.pending(act).is_none() =>
            {
                "the job left the queue"
            }
            _ => "nothing called for it any more",
        }
    }

    /// An act keeps to one course. When that changes, it ends and another is recorded.
    fn follow(&mut self, open: Option<Open>, mut wanted: Act) -> Result<()> {
        let is_under_way = open.as_ref().is_some_and(|(_, act)| {
            if self.enforces { act.is_live() } else { act.stage == Outcome::Shadow }
        });
        self.narrow(&mut wanted);
        wanted.note = wanted.note.take().or_else(|| self.brake(&wanted, is_under_way));
        wanted.stage = match (&wanted.note, self.enforces) {
            (Some(_), _) => Outcome::HeldBack,
            (None, true) => Outcome::Acting,
            (None, false) => Outcome::Shadow,
        };
        let Some((id, mut act)) = open else { return self.begin(wanted) };
        let why = match act.stage {
            Outcome::Overruled | Outcome::Lapsed => return Ok(()),
            Outcome::Failed if self.now - act.at < RETRY_AFTER_S => return Ok(()),
            Outcome::Failed => "it was tried again".to_owned(),
            Outcome::Acting | Outcome::InForce if wanted.stage == Outcome::Acting => {
                return self.maintain(id, act, wanted);
            }
            stage if stage == wanted.stage && act.note == wanted.note => return Ok(()),
            Outcome::HeldBack if wanted.note.is_none() => {
                "nothing held it back any more".to_owned()
            }
            _ => wanted.note.clone().unwrap_or("the mode was changed".to_owned()),
        };
        if self.end(id, &mut act, &why)? { self.begin(wanted) } else { Ok(()) }
    }

    fn narrow(&self, wanted: &mut Act) {
        let Some(node) = wanted.failed_node.as_ref().filter(|it| wanted.nodes.contains(it)) else {
            return;
        };
        let cluster = self.applier.state.slots.len();
        let fits = wanted.nodes.iter().all(|it| self.withheld.contains(it))
            || self.nodes.brakes.has_room(&wanted.nodes, &self.withheld, cluster);
        if wanted.nodes.len() > 1 && !fits {
            wanted.reason = format!("{}; the cap leaves no room for the others", wanted.reason);
            wanted.nodes = vec![node.clone()];
        }
    }

    fn brake(&self, wanted: &Act, is_under_way: bool) -> Option<String> {
        let rests_on_sensors = matches!(wanted.action, NodeAction::LeaveOut | NodeAction::Tell);
        if self.is_paused && wanted.action != NodeAction::Tell {
            Some("scull is paused".to_owned())
        } else if self.many_are_sick && rests_on_sensors && !is_under_way {
            Some("many nodes have unusual readings at once".to_owned())
        } else if wanted.withholds()
            && !(is_under_way && wanted.nodes.iter().all(|it| self.withheld.contains(it)))
        {
            // A cause counts once, however often a pause or an admin's reservation breaks into it.
            let is_new = !self.first_withheld.contains_key(&wanted.cause);
            let this_hour = self
                .first_withheld
                .values()
                .filter(|&&at| is_new && at > self.now - HOUR_S)
                .count();
            self.nodes.brakes.hold(
                &wanted.nodes,
                &self.withheld,
                this_hour,
                self.applier.state.slots.len(),
            )
        } else {
            None
        }
    }

    fn begin(&mut self, mut act: Act) -> Result<()> {
        if !self.may_change() {
            return Ok(());
        }
        if act.action == NodeAction::Delay && act.is_live() {
            act.until = Some(self.now + self.hold_s);
        }
        let id = self.store.record(&act)?;
        if act.withholds() && act.took_effect() {
            self.withheld.extend(act.nodes.iter().cloned());
            self.first_withheld.entry(act.cause.clone()).or_insert(self.now);
        }
        if !act.is_live() {
            log(&act);
            return Ok(());
        }
        let running = &self.applier.state.running;
        match self.applier.apply(id, &act).and_then(|()| tell_owner(self.agent, &act, running)) {
            Ok(()) => self.settle(id, &mut act, Outcome::InForce, None)?,
            Err(error) => self.fail(id, &mut act, &error)?,
        }
        self.told.extend((act.action == NodeAction::Tell).then_some((id, act)));
        Ok(())
    }

    /// Renews a lease, follows a change of nodes, and finishes what was cut short.
    fn maintain(&mut self, id: ActId, act: Act, wanted: Act) -> Result<()> {
        let delaying_since =
            wanted.delaying_since.and(act.delaying_since.or(wanted.delaying_since));
        let longest = self.nodes.placement.longest_delay;
        let mut next = Act { delaying_since, ..act.clone() };
        if delaying_since.is_some_and(|since| self.now - since >= longest.as_secs() as i64) {
            if self.undo(id, &act) {
                let note =
                    format!("no job is delayed for more than {}", span(longest.as_secs_f64()));
                self.settle(id, &mut next, Outcome::Lapsed, Some(note))?;
            }
            return Ok(());
        }
        next.until = match act.action {
            NodeAction::Delay if act.until < Some(self.now + self.hold_s / 2) => {
                Some(self.now + self.hold_s)
            }
            NodeAction::LeaveOut if wanted.until > act.until.map(|until| until + HOUR_S) => {
                wanted.until
            }
            NodeAction::Quarantine { .. } => wanted.until,
            _ => act.until,
        };
        let has_other_nodes =
            HashSet::<_>::from_iter(&wanted.nodes) != HashSet::from_iter(&act.nodes);
        if has_other_nodes {
            next.move_to(wanted.nodes);
            next.reason = wanted.reason;
        } else if next.until == act.until && act.stage == Outcome::InForce {
            return if next == act { Ok(()) } else { self.store.amend(id, &next) };
        }
        if !self.may_change() {
            return Ok(());
        }
        self.withheld.extend(next.nodes.iter().filter(|_| act.withholds()).cloned());
        next.stage = Outcome::Acting;
        self.store.amend(id, &next)?;
        match self.applier.apply(id, &next) {
            Ok(()) => self.store.amend(id, &Act { stage: Outcome::InForce, note: None, ..next }),
            Err(error) => self.fail(id, &mut next, &error),
        }
    }

    /// A command that timed out may have gone through, so the act stays begun until the next
    /// round has looked, and has failed too.
    fn fail(&self, id: ActId, act: &mut Act, error: &anyhow::Error) -> Result<()> {
        let is_final = act.action == NodeAction::Tell
            || (act.note.is_some()
                && self.applier.shown(id, act) != Shown::Stands
                && self.applier.undo(id, act).is_ok());
        self.settle(
            id,
            act,
            if is_final { Outcome::Failed } else { Outcome::Acting },
            Some(format!("{error:#}")),
        )
    }

    /// Whether it has ended. If it can't be undone now, the next round tries again.
    fn end(&mut self, id: ActId, act: &mut Act, why: &str) -> Result<bool> {
        if !self.undo(id, act) {
            return Ok(false);
        }
        act.ended = Some((self.now, why.to_owned()));
        self.store.amend(id, act)?;
        if act.took_effect() && act.action != NodeAction::Tell {
            info!("{}", printable(&format!("ended, as {why}: {}", act.words())));
        }
        Ok(true)
    }

    fn undo(&mut self, id: ActId, act: &Act) -> bool {
        let complain = |error: &_| {
            warn!("{}", printable(&format!("can't undo \"{}\": {error:#}", act.words())))
        };
        !act.is_live()
            || (self.may_change() && self.applier.undo(id, act).inspect_err(complain).is_ok())
    }

    fn may_change(&mut self) -> bool {
        self.changes += 1;
        self.changes <= MOST_CHANGES
    }

    fn settle(&self, id: ActId, act: &mut Act, stage: Outcome, note: Option<String>) -> Result<()> {
        (act.stage, act.note) = (stage, note);
        log(act);
        self.store.amend(id, act)
    }
}

fn log(act: &Act) {
    let line =
        format!("{} ({}): {}", act.words(), state(act.stage, act.note.as_deref()), act.reason);
    info!("{}", printable(&line));
}
