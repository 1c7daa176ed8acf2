//! Brings the open acts on nodes into line with those that are called for. It keeps nothing that a
//! restart could lose.

use std::collections::{HashMap, HashSet};

use scull_cluster::{Alert, Change, HOUR_S, Outcome, hostlist, printable, span};
use scull_nodes::{Act, Grade, NodeAction, Scene};

use super::{
    Awaited, Effect, Engine, Entry, EntryId, Message, Observations, Reply, Subject, Withheld,
    gate::Proposal,
};
use crate::{NodeScene, Outage, OutageBrake, Shown, Standing};

/// The rest wait for the next tick, so that slurmctld is never flooded.
const MOST_CHANGES: usize = 200;
const RETRY_AFTER_S: i64 = 900;
/// A delay runs out by itself in so many ticks, should the agent die.
const DELAY_TICKS: i64 = 10;
const SHORTEST_DELAY_S: i64 = 300;

type Open = (EntryId, Act);

/// An act on nodes that waits for Slurm, or for a message to go out.
#[expect(clippy::large_enum_variant, reason = "it is kept in a box")]
pub(super) enum NodeChange {
    /// Its changes are being made. Its owner is told next. If this is its last try, `undo` follows a failure.
    Doing { act: Act, message: Option<Message>, undo: Option<Option<Change>>, is_new: bool },
    /// It is being undone, and is then recorded so. Another may take its place.
    Undoing { after: Act, otherwise: Option<Act>, successor: Option<Act> },
    /// The admin is being told of these.
    Telling(Vec<Open>),
}

impl NodeChange {
    /// Whether this act's record waits for the alert to the admin.
    pub fn tells_of(&self, id: EntryId) -> bool {
        matches!(self, NodeChange::Telling(told) if told.iter().any(|open| open.0 == id))
    }
}

/// One round's view of the cluster, and what it has done so far.
struct Round<'a> {
    scene: &'a NodeScene,
    withheld: Withheld,
    changes: usize,
    /// The new acts that tell of a node or of a job on it.
    told: Vec<Open>,
}

impl Round<'_> {
    fn may_change(&mut self) -> bool {
        self.changes += 1;
        self.changes <= MOST_CHANGES
    }
}

impl Engine {
    /// The first half of a round. It notes what others have done to the `open` acts, adds what the
    /// queue and the running jobs call for to `called_for`, and ends the acts whose cause has passed.
    pub fn review_nodes(
        &mut self,
        seen: &Observations<'_>,
        (scene, saw_outage): (&NodeScene, bool),
        mut open: Vec<Open>,
        called_for: &mut Vec<Act>,
    ) -> Vec<Effect> {
        self.now = seen.now;
        let outliers =
            scene.ranking.iter().filter(|health| health.standing == Grade::Outlier).count();
        let mut outage = OutageBrake::new(Outage::Sensors, saw_outage);
        let alert =
            outage.observe(outliers, self.settings.nodes.brakes.many_sick(scene.ranking.len()));
        self.outages[Outage::Sensors as usize] = outage;
        self.effects.extend(alert.map(Effect::Alert));

        for (id, act) in open.iter_mut().filter(|(_, act)| act.stage == Outcome::InForce) {
            if let Shown::Changed(how) = scene.shown(act) {
                (act.overruled_at, act.stage, act.note) =
                    (Some(self.now.time), Outcome::Overruled, Some(how.to_owned()));
                self.log_node_act(*id, act.clone());
            }
        }
        let live = || open.iter().map(|(_, act)| act).filter(|act| act.is_live());
        let own: HashSet<_> = live().map(|act| &*act.reservation).collect();
        for wanted in called_for.iter_mut().filter(|wanted| wanted.withholds()) {
            let free = scene.unreserved(&wanted.nodes, |name| own.contains(name));
            match free.is_empty() {
                true => wanted.note = Some("an admin has reserved its nodes".to_owned()),
                false => wanted.nodes = free,
            }
        }
        called_for.extend(self.settings.nodes.tellings(scene));
        called_for.extend(self.placement(seen, scene, live()));

        let causes: HashSet<_> = called_for.iter().map(|wanted| &wanted.cause).collect();
        let round =
            &mut Round { scene, withheld: Withheld::default(), changes: 0, told: Vec::new() };
        for (id, act) in open.into_iter().filter(|(_, act)| !causes.contains(&act.cause)) {
            let why = match act.action {
                NodeAction::Quarantine { .. } if act.until <= Some(self.now.time) => {
                    "its time was up"
                }
                NodeAction::Steer { .. } | NodeAction::Delay if scene.pending(&act).is_none() => {
                    "the job left the queue"
                }
                _ => "nothing called for it any more",
            };
            self.end_node_act(round, (id, act), why, None);
        }
        self.take_effects()
    }

    /// Judged on the queue and the weights as they would be without scull.
    fn placement<'a>(
        &self,
        seen: &Observations<'_>,
        scene: &NodeScene,
        live: impl Iterator<Item = &'a Act>,
    ) -> Vec<Act> {
        let (slots, pending) = scene.without(live);
        let standings = scene.queue.standings(&self.settings.rules, seen);
        let mut waiting: Vec<_> = pending.into_iter().map(|job| job.waiting).collect();
        waiting.retain(|job| {
            matches!(standings.get(&job.job.id), Some(Standing::At(_)))
                && !seen.instructions.may_lack_words_on(job.submit)
        });
        let scene = Scene { ranking: &scene.ranking, slots: &slots, now: self.now.time };
        self.settings.nodes.placement.called_for(&scene, &waiting)
    }

    /// The second half, once the first has been carried out. It begins or renews what is called for.
    pub fn act_on_nodes(
        &mut self,
        seen: &Observations<'_>,
        (scene, withheld): (&NodeScene, Withheld),
        open: Vec<Open>,
        called_for: Vec<Act>,
    ) -> Vec<Effect> {
        self.now = seen.now;
        let mut round = Round { scene, withheld, changes: 0, told: Vec::new() };
        let mut open: HashMap<_, _> =
            open.into_iter().map(|open| (open.1.cause.clone(), open)).collect();
        for wanted in called_for {
            self.follow_node_act(seen, &mut round, open.remove(&wanted.cause), wanted);
        }
        self.tell_admin_of(round.told);
        self.take_effects()
    }

    /// An act keeps to one course. When that changes, it ends and another is recorded.
    fn follow_node_act(
        &mut self,
        seen: &Observations<'_>,
        round: &mut Round<'_>,
        open: Option<Open>,
        mut wanted: Act,
    ) {
        let is_under_way = open.as_ref().is_some_and(|(_, act)| self.is_under_way(act.stage));
        self.narrow(&round.withheld, &mut wanted);
        let has_its_nodes =
            is_under_way && wanted.nodes.iter().all(|node| round.withheld.nodes.contains(node));
        let rests_on_sensors = matches!(wanted.action, NodeAction::LeaveOut | NodeAction::Tell);
        let proposal = Proposal {
            rests_on: (rests_on_sensors && !is_under_way).then_some(Outage::Sensors),
            withholds: (wanted.withholds() && !has_its_nodes).then_some((
                &wanted.nodes,
                &wanted.cause,
                &round.withheld,
            )),
            only_tells: wanted.action == NodeAction::Tell,
            ..Proposal::default()
        };
        let brake = self.brake(seen, proposal);
        wanted.note = wanted.note.take().or(brake.map(|brake| brake.to_string()));
        wanted.stage = self.course(wanted.note.is_some());
        let Some((id, act)) = open else { return self.begin_node_act(round, wanted) };
        let why = match act.stage {
            Outcome::Overruled | Outcome::Lapsed => return,
            Outcome::Failed if self.now.time - act.at < RETRY_AFTER_S => return,
            Outcome::Failed => "it was tried again".to_owned(),
            Outcome::Acting | Outcome::InForce if wanted.stage == Outcome::Acting => {
                return self.maintain(round, (id, act), wanted);
            }
            stage if stage == wanted.stage && act.note == wanted.note => return,
            Outcome::HeldBack if wanted.note.is_none() => {
                "nothing held it back any more".to_owned()
            }
            _ => wanted.note.clone().unwrap_or("the mode was changed".to_owned()),
        };
        if act.is_live() {
            self.end_node_act(round, (id, act), &why, Some(wanted));
        } else {
            self.end_node_act(round, (id, act), &why, None);
            self.begin_node_act(round, wanted);
        }
    }

    /// Where the cap leaves no room for a blade or a cabinet, its failed node is taken alone.
    fn narrow(&self, withheld: &Withheld, wanted: &mut Act) {
        let Some(node) = wanted.failed_node.as_ref().filter(|node| wanted.nodes.contains(node))
        else {
            return;
        };
        let fits = wanted.nodes.iter().all(|node| withheld.nodes.contains(node))
            || self.settings.nodes.brakes.has_room(
                &wanted.nodes,
                &withheld.nodes,
                withheld.cluster_nodes,
            );
        if wanted.nodes.len() > 1 && !fits {
            wanted.reason = format!("{}; the cap leaves no room for the others", wanted.reason);
            wanted.nodes = vec![node.clone()];
        }
    }

    fn delay_s(&self) -> i64 {
        (DELAY_TICKS * self.settings.tick.as_secs() as i64).max(SHORTEST_DELAY_S)
    }

    fn begin_node_act(&mut self, round: &mut Round<'_>, mut act: Act) {
        if !round.may_change() {
            return;
        }
        let id = self.new_id();
        if act.withholds() && act.took_effect() {
            round.withheld.add(&act.nodes, &act.cause, self.now.time);
        }
        if !act.is_live() {
            return self.log_node_act(id, act);
        }
        if act.action == NodeAction::Delay {
            act.until = Some(self.now.time + self.delay_s());
        } else if act.withholds() {
            // The time keeps a restarted agent from taking an earlier one's reservation for its own.
            act.reservation = format!("scull-{}-{}", self.next_id, act.at);
        } else if act.action == NodeAction::Tell {
            round.told.push((id, act.clone()));
        }
        let message = word_to_owner(&act, round.scene);
        self.do_node_act(round.scene, (id, act), message, true);
    }

    /// Renews a lease, follows a change of nodes, and finishes what was cut short.
    fn maintain(&mut self, round: &mut Round<'_>, (id, act): Open, wanted: Act) {
        let (time, longest) = (self.now.time, self.settings.nodes.placement.longest_delay);
        let delaying_since =
            wanted.delaying_since.and(act.delaying_since.or(wanted.delaying_since));
        let mut next = Act { delaying_since, ..act.clone() };
        if delaying_since.is_some_and(|since| time - since >= longest.as_secs() as i64) {
            let note =
                Some(format!("no job is delayed for more than {}", span(longest.as_secs_f64())));
            return self.undo_node_act(
                round,
                (id, &act),
                Act { stage: Outcome::Lapsed, note, ..next },
                None,
            );
        }
        next.until = match act.action {
            NodeAction::Delay if act.until < Some(time + self.delay_s() / 2) => {
                Some(time + self.delay_s())
            }
            NodeAction::LeaveOut if wanted.until > act.until.map(|until| until + HOUR_S) => {
                wanted.until
            }
            NodeAction::Quarantine { .. } => wanted.until,
            _ => act.until,
        };
        let stands = act.stage == Outcome::InForce && round.scene.shown(&act) != Shown::Reset;
        if HashSet::<_>::from_iter(&wanted.nodes) != HashSet::from_iter(&act.nodes) {
            next.move_to(wanted.nodes);
            next.reason = wanted.reason;
        } else if next.until == act.until && stands {
            return if next != act {
                self.record(id, Entry::Node(next))
            };
        }
        if round.may_change() {
            round.withheld.nodes.extend(next.nodes.iter().filter(|_| act.withholds()).cloned());
            self.do_node_act(
                round.scene,
                (id, Act { stage: Outcome::Acting, ..next }),
                None,
                false,
            );
        }
    }

    /// A command that timed out may have gone through, so an act stays begun until the next round
    /// has looked, and has failed too.
    fn do_node_act(
        &mut self,
        scene: &NodeScene,
        (id, act): Open,
        message: Option<Message>,
        is_new: bool,
    ) {
        let is_last_try = act.action == NodeAction::Tell
            || act.note.is_some() && scene.shown(&act) != Shown::Stands;
        let undo = is_last_try.then(|| scene.undoing(&act));
        self.record(id, Entry::Node(act.clone()));
        self.effects.push(Effect::Apply(id, scene.doing(&act)));
        self.awaited
            .insert(id, Awaited::Node(NodeChange::Doing { act, message, undo, is_new }.into()));
    }

    fn end_node_act(
        &mut self,
        round: &mut Round<'_>,
        (id, act): Open,
        why: &str,
        successor: Option<Act>,
    ) {
        let after = Act { ended: Some((self.now.time, why.to_owned())), ..act.clone() };
        self.undo_node_act(round, (id, &act), after, successor);
    }

    /// If it can't be undone now, the next round tries again.
    fn undo_node_act(
        &mut self,
        round: &mut Round<'_>,
        (id, act): (EntryId, &Act),
        after: Act,
        successor: Option<Act>,
    ) {
        let change = NodeChange::Undoing { after, otherwise: None, successor };
        match round.scene.undoing(act).filter(|_| act.is_live()) {
            None => self.go_on_with_node(id, change, Reply::Applied(Ok(()))),
            Some(undo) if round.may_change() => {
                self.effects.push(Effect::Apply(id, vec![undo]));
                self.awaited.insert(id, Awaited::Node(change.into()));
            }
            Some(_) => {}
        }
    }

    pub(super) fn go_on_with_node(&mut self, id: EntryId, change: NodeChange, reply: Reply) {
        let is_message = matches!(reply, Reply::Delivered(_));
        match (change, reply.failure()) {
            (NodeChange::Doing { act, message: Some(message), undo, is_new }, None) => {
                self.effects.push(Effect::Tell(id, message));
                self.awaited.insert(
                    id,
                    Awaited::Node(NodeChange::Doing { act, message: None, undo, is_new }.into()),
                );
            }
            // A waiting job has no output, and its delay stands whether or not a mail went.
            (NodeChange::Doing { act, is_new, .. }, failure)
                if failure.is_none() || is_message && act.action == NodeAction::Delay =>
            {
                let is_for_admin = act.action == NodeAction::Tell && act.job.is_none();
                let act = Act { stage: Outcome::InForce, note: None, ..act };
                match is_new {
                    true if is_for_admin => {}
                    true => self.log_node_act(id, act),
                    false => self.record(id, Entry::Node(act)),
                }
            }
            (NodeChange::Doing { act, undo, .. }, note) => {
                let (begun, after) = (
                    Act { note: note.clone(), ..act.clone() },
                    Act { stage: Outcome::Failed, note, ..act },
                );
                match undo {
                    None => self.log_node_act(id, begun),
                    Some(None) => self.log_node_act(id, after),
                    Some(Some(undo)) => {
                        let change =
                            NodeChange::Undoing { after, otherwise: Some(begun), successor: None };
                        self.effects.push(Effect::Apply(id, vec![undo]));
                        self.awaited.insert(id, Awaited::Node(change.into()));
                    }
                }
            }
            (NodeChange::Undoing { after, successor, .. }, None) => {
                self.log_node_act(id, after);
                if let Some(successor) = successor {
                    let id = self.new_id();
                    self.log_node_act(id, successor);
                }
            }
            (NodeChange::Undoing { otherwise, .. }, Some(_)) => {
                otherwise.into_iter().for_each(|act| self.log_node_act(id, act))
            }
            (NodeChange::Telling(told), failure) => {
                let note =
                    failure.map(|_| "in the log only, since no mail or webhook took it".to_owned());
                for (id, act) in told {
                    self.log_node_act(
                        id,
                        Act { stage: Outcome::InForce, note: note.clone(), ..act },
                    );
                }
            }
        }
    }

    /// One alert for all the acts of a round that tell of a node or a job.
    fn tell_admin_of(&mut self, mut told: Vec<Open>) {
        let line = |(_, act): &Open| match &act.job {
            Some(job) => format!("Job {} of {} runs on {}.", job.id, job.user, act.nodes.join(",")),
            None => format!("{}: {}.", act.nodes.join(","), act.reason),
        };
        let lines: Vec<_> = told.iter().map(|open| printable(&line(open))).collect();
        let nodes: std::collections::BTreeSet<_> =
            told.iter().flat_map(|(_, act)| act.nodes.clone()).collect();
        if nodes.is_empty() {
            return;
        }
        let headline = format!("Degraded: {}", hostlist::fold(&Vec::from_iter(nodes)));
        let id = self.new_id();
        told.retain(|(_, act)| act.job.is_none());

        self.effects
            .push(Effect::TellAdmin(id, Alert { headline, advice: Some(lines.join("\n")) }));
        self.awaited.insert(id, Awaited::Node(NodeChange::Telling(told).into()));
    }

    /// Records an act, with a line in the log unless it only ends one that did nothing.
    fn log_node_act(&mut self, id: EntryId, act: Act) {
        let line = match &act.ended {
            None => Some(format!("{} ({}): {}", act.words(), act.state(), act.reason)),
            Some((_, why)) if act.took_effect() && act.action != NodeAction::Tell => {
                Some(format!("ended, as {why}: {}", act.words()))
            }
            Some(_) => None,
        };
        self.effects.extend(line.map(|line| Effect::Log(printable(&line))));
        self.record(id, Entry::Node(act));
    }
}

/// What the owner of the job that an act is about is told, if anything.
fn word_to_owner(act: &Act, scene: &NodeScene) -> Option<Message> {
    let (job, reason) = (act.job.as_ref()?, printable(&act.reason));
    let id = &job.id;
    let text = match act.action {
        NodeAction::Tell => format!(
            "Node {} of job {id} has degraded: {reason}. The job runs on; save its state if you can.",
            act.nodes.join(",")
        ),
        NodeAction::Delay => format!(
            "Job {id} is held until the nodes are healthier: {reason}. To let it start anyway: \
             scontrol update JobId={id} StartTime=now"
        ),
        _ => return None,
    };
    let running = scene.running.iter().find(|running| running.id == *id);
    Some(Message {
        subject: Subject::Nodes,
        jobs: id.to_string(),
        user: job.user.clone(),
        name: job.name.clone(),
        reason,
        output: running.map(|running| running.tell(text.clone())),
        text,
        ..Message::default()
    })
}
