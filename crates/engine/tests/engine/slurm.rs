//! Carries out the engine's effects on the site's cluster. It checks the design's promises at each
//! act, from its own account of what happened and not from the engine's.

use scull_checkpoint::Kind;
use scull_cluster::{
    ActiveJob, Change, JobId, Level, NodeState, Outcome, Recipient, Reservation, State, Verdict,
};
use scull_engine::{
    Action, Decision, Dependent, Effect, Entry, EntryId, Finding, Moment, Reply, Scope, StopOrder,
    SubmitRecord, notice::for_owner,
};

use crate::site::{NODES, OnSignal, Site};

/// The ids of the jobs that follow others begin here.
const FOLLOWERS: usize = 70_000;

impl Site {
    pub fn carry_out(&mut self, effect: Effect) -> Option<(EntryId, Reply)> {
        let id = match effect {
            Effect::Log(_) => return None,
            Effect::Alert(alert) | Effect::TellAdmin(_, alert) => {
                self.alerts.push(alert);
                return None;
            }
            _ => effect.entry()?,
        };
        let entry = self.record_of(id).expect("every act is on record first");
        let gets_through = !self.faults.messages_are_lost;
        let reply = match (effect, &entry) {
            (Effect::Notify(_, notice) | Effect::Answer(_, notice), Entry::Decision(decision)) => {
                let stops =
                    decision.verdict == Verdict::Stop && decision.outcome != Outcome::Spared;
                let (place, words) = (self.place_of(decision), for_owner(&notice).join(" "));
                assert_eq!(
                    words.contains("will be")
                        || words.contains("It was")
                        || words.contains("was not run")
                        || words.contains("before it runs"),
                    stops,
                    "{words}"
                );
                let job = &mut self.jobs[place];
                job.output.extend(gets_through.then_some(words));
                job.noticed
                    .extend((gets_through && stops).then_some((decision.step, self.now.uptime)));
                if gets_through && stops && decision.moment != Moment::Tick {
                    self.check_stop(place, decision);
                    let is_ended = decision.moment != Moment::Step && !decision.action.requeues();
                    self.jobs[place].ending = is_ended.then_some("refused");
                }
                Reply::Delivered(gets_through)
            }
            (Effect::LookAgain(..), Entry::Decision(decision)) => {
                let place = self.place_of(decision);
                if self.faults.keeps_at_last_look {
                    self.keep(place, false);
                }
                Reply::Found(
                    Some(&self.jobs[place])
                        .filter(|job| job.ending.is_none())
                        .map(|job| job.now.clone()),
                )
            }
            (Effect::Tell(_, message), _) => {
                self.mail.extend(gets_through.then_some(message.text));
                Reply::Delivered(gets_through)
            }
            (Effect::ListDependents(_), _) => Reply::Dependents(self.dependents().into()),
            (Effect::AskEnding(_, run), _) => Reply::Ending(
                self.jobs[self.place_of_id(&run.id)].ending.map(|ending| match ending {
                    "COMPLETED" | "requeued after its end" => State::Completed,
                    "requeued" | "held" => State::Requeued,
                    _ => State::Cancelled,
                }),
            ),
            (Effect::Stop(_, order), _) => Reply::Ended(self.stop(&entry, &order)),
            (Effect::Apply(..), _) if self.faults.changes_fail => {
                Reply::Applied(Err("no answer".into()))
            }
            (Effect::Apply(_, changes), _) => {
                changes.into_iter().for_each(|change| self.apply(&entry, change));
                Reply::Applied(Ok(()))
            }
            (Effect::Try(_, change), _) => {
                self.apply(&entry, change);
                return None;
            }
            (Effect::Email(..), _) => return None,
            (effect, _) => panic!("{effect:?} doesn't fit its record"),
        };
        self.schedule();
        Some((id, reply))
    }

    fn place_of(&self, decision: &Decision) -> usize {
        decision.job.as_ref().map_or(self.asking, |run| self.place_of_id(&run.id))
    }

    fn place_of_id(&self, id: &JobId) -> usize {
        self.jobs.iter().rposition(|job| job.now.leader().id == *id).unwrap()
    }

    fn dependents(&self) -> Vec<Dependent> {
        let waiting =
            self.followers.iter().zip(FOLLOWERS..).filter(|(follower, _)| !follower.has_started);
        let listed = waiting.map(|(follower, id)| Dependent {
            id: id.to_string().into(),
            conditions: format!(
                "afterok:{}(unfulfilled)",
                self.jobs[follower.awaits].now.leader().id
            ),
            is_held: follower.is_held,
            ..Dependent::default()
        });
        listed.collect()
    }

    /// Starts each job whose `afterok` is met, at once, and ends the reservations that have run out.
    pub fn schedule(&mut self) {
        self.reservations.retain(|reservation| reservation.end > self.now.time);
        for place in 0..self.followers.len() {
            let (follower, job) =
                (&self.followers[place], &self.jobs[self.followers[place].awaits]);
            if job.ending == Some("COMPLETED") && !follower.is_held && !follower.has_started {
                let is_owners_wish = self.is_kept(job.now.leader())
                    || job.now.leader().comment.contains("scull=notify");
                assert!(
                    !job.was_cut_short || follower.is_late || is_owners_wish,
                    "afterok ran on unfinished output"
                );
                self.followers[place].has_started = true;
            }
        }
    }

    fn apply(&mut self, entry: &Entry, change: Change) {
        let is_undoing = matches!(
            change,
            Change::Undrain(_)
                | Change::Unreserve(_)
                | Change::Release(_)
                | Change::Depend { .. }
                | Change::Delay { until: None, .. }
                | Change::Tell { .. }
                | Change::Signal { signal: "CONT", .. }
        );
        assert!(self.enforces || is_undoing, "shadow mode touches nothing: {change:?}");
        let is_protecting = matches!(change, Change::Hold(_));
        assert!(
            !self.instructions.is_paused || is_undoing || is_protecting,
            "a pause stops everything: {change:?}"
        );
        match (change, entry) {
            (Change::Tell { job: raw_id, message }, _) => {
                self.jobs
                    .iter_mut()
                    .find(|job| job.now.leader().raw_id == raw_id)
                    .unwrap()
                    .output
                    .push(message);
            }
            (Change::Signal { job, to, signal }, _) => {
                self.signal(self.place_of_id(&job), entry, to, signal)
            }
            (Change::Hold(id), Entry::Dependents(_)) => {
                self.followers[id.parse::<usize>().unwrap() - FOLLOWERS].is_held = true;
                self.counts.held_dependents += 1;
            }
            (Change::Release(id), Entry::Dependents(_)) => {
                self.followers[id.parse::<usize>().unwrap() - FOLLOWERS].is_held = false;
            }
            (Change::Depend { .. }, Entry::Dependents(_)) => {}
            (Change::Requeue { job, .. }, Entry::Decision(decision)) => {
                let place = self.place_of_id(&job);
                assert!(
                    decision.signalled && self.jobs[place].ending == Some("COMPLETED"),
                    "only a stop order ends work"
                );
                self.jobs[place].ending = Some("requeued after its end");
            }
            (Change::Delay { job, until }, Entry::Hold(_)) => {
                job.split(',').for_each(|id| self.delay(id, until))
            }
            (Change::Drain(node), Entry::Intervention(_)) => {
                assert_eq!(
                    self.nodes.insert(node, NodeState::DrainedByScull),
                    Some(NodeState::InService),
                    "an admin's drain stands"
                );
                self.counts.drains += 1;
                self.check_node_cap();
            }
            (Change::Undrain(node), Entry::Intervention(_)) => {
                assert_eq!(
                    self.nodes.insert(node, NodeState::InService),
                    Some(NodeState::DrainedByScull),
                    "an admin's drain stands"
                );
            }
            (Change::Reserve { name, nodes, period: [start, end], .. }, Entry::Node(_)) => {
                assert!(
                    self.reservations.iter().all(|other| other.name != name),
                    "{name} is taken"
                );
                self.reservations.push(Reservation {
                    name,
                    nodes,
                    start,
                    end,
                    floats: true,
                    is_for_root_alone: true,
                });
                self.counts.reservations += 1;
                self.check_node_cap();
            }
            (Change::ReserveUntil { name, end }, Entry::Node(_)) => {
                self.reservations
                    .iter_mut()
                    .find(|reservation| reservation.name == name)
                    .unwrap()
                    .end = end;
            }
            (Change::Unreserve(name), Entry::Node(_)) => {
                self.reservations.retain(|reservation| reservation.name != name)
            }
            (other, _) => panic!("{other:?} doesn't fit its record"),
        }
    }

    fn check_node_cap(&self) {
        let drained = self
            .nodes
            .iter()
            .filter(|(_, state)| **state == NodeState::DrainedByScull)
            .map(|(node, _)| node);
        let reserved = self.reservations.iter().flat_map(|reservation| &reservation.nodes);
        let withheld: std::collections::HashSet<_> = drained.chain(reserved).collect();
        assert!(
            withheld.len() <= self.settings.nodes.brakes.most_nodes(NODES),
            "too many nodes are withheld"
        );
    }

    fn signal(&mut self, place: usize, entry: &Entry, to: Recipient, signal: &'static str) {
        let job = &mut self.jobs[place];
        job.signals.push(signal);
        if to == Recipient::Shell && ["TTIN", "CONT", "TERM"].contains(&signal) {
            job.is_shell_paused = signal != "CONT";
            return;
        }
        let comment = &job.now.leader().comment;
        assert!(comment.contains(signal), "it never asked for {signal}");
        let is_trapped =
            job.record.as_ref().is_some_and(|record| record.script.handles.contains(&signal));
        assert!(
            to != Recipient::Script || job.is_shell_paused || is_trapped,
            "the signal killed the shell, and cut the save short"
        );
        let Entry::Decision(decision) = entry else {
            self.counts.checkpoints += 1;
            return;
        };
        assert!(
            decision.signalled && job.noticed.contains_key(&decision.step),
            "its owner is told first"
        );
        job.was_cut_short |= job.ending.is_none();
        match (job.on_signal, to) {
            (OnSignal::EndsStep, Recipient::Step(ids)) => {
                job.now.steps.retain(|step| step.ids() != ids)
            }
            (OnSignal::EndsJob, _) if !job.is_shell_paused => {
                _ = job.ending.get_or_insert("COMPLETED")
            }
            _ => {}
        }
        self.counts.signals += 1;
        self.check_stop(place, decision);
    }

    fn delay(&mut self, id: &str, until: Option<i64>) {
        let place = self.queue.iter().position(|(queued, _)| queued.job.id == id).unwrap();
        let (queued, record) = &self.queue[place];
        if until.is_some() && queued.is_free(self.now.time) {
            let is_awaited = |(other, _): &&(scull_engine::QueuedJob, _)| {
                other.conditions.contains(&format!(":{id}("))
            };
            let mut waiting = self
                .queue
                .iter()
                .filter(is_awaited)
                .map(|(other, _)| &other.job)
                .chain([&queued.job]);
            assert!(!waiting.any(|job| job.has_deadline), "a hold never costs a job its run");
            assert!(
                self.settings.hold.enabled && queued.job.name == "sweep",
                "only like jobs are held"
            );
            self.check_owners_word(&queued.job, record.as_ref());
            self.counts.holds += 1;
        }
        self.queue[place].0.begin = until;
    }

    fn stop(&mut self, entry: &Entry, order: &StopOrder) -> Outcome {
        assert!(self.enforces, "shadow mode touches nothing");
        let place = self.place_of_id(&order.run.id);
        let Some(change) =
            order.change(&self.jobs[place].now).filter(|_| self.jobs[place].ending.is_none())
        else {
            return Outcome::Overtaken;
        };
        let action = match entry {
            Entry::Decision(decision) => {
                self.check_notice(place, decision, order);
                if decision.restarts() { Action::Requeue } else { self.settings.rules.action }
            }
            Entry::Intervention(act) => {
                assert_eq!((act.kind, act.outcome), (Kind::Requeue, Outcome::Acting));
                let (job, node) = (&self.jobs[place], act.node.as_ref().unwrap());
                assert!(self.nodes[node] != NodeState::InService && !job.now.leader().has_deadline);
                assert!(!job.signals.is_empty(), "it is asked to save first");
                self.check_objections(place);
                self.counts.requeues += 1;
                Action::Requeue
            }
            _ => panic!("{entry:?} ends no work"),
        };
        if self.faults.cancels_fail {
            return Outcome::Failed;
        }
        let job = &mut self.jobs[place];
        match (change, action) {
            (Change::CancelStep(ids), _) => {
                job.now.steps.retain(|step| step.ids() != ids);
                job.was_cut_short |= action != Action::CancelStep;
            }
            (Change::CancelJob(id), Action::CancelJob | Action::CancelStep)
                if id == order.run.id =>
            {
                job.ending = Some("CANCELLED")
            }
            (Change::Requeue { job: id, hold }, action)
                if id == order.run.id && action.requeues() =>
            {
                job.ending = Some(if hold { "held" } else { "requeued" });
            }
            other => panic!("not what the site chose: {other:?}"),
        }
        self.counts.stops += 1;
        Outcome::Done
    }

    fn check_notice(&self, place: usize, decision: &Decision, order: &StopOrder) {
        assert_eq!((decision.outcome, decision.job.as_ref()), (Outcome::Acting, Some(&order.run)));
        let job = &self.jobs[place];
        let noticed = job.noticed.get(&decision.step).expect("its owner was told");
        // Its signal was the act, and was checked then.
        if decision.script_paused {
            assert!(
                !self.instructions.is_paused
                    && self.now.uptime - *noticed >= 2 * self.settings.grace,
                "it had no time to save"
            );
            return;
        }
        self.check_stop(place, decision);
        if decision.moment == Moment::Tick {
            let waited = self.now.uptime - self.reachable_since.max(*noticed);
            assert!(waited >= self.settings.grace, "its owner had {waited:?} to object");
            let is_over = |finding: &Finding| {
                finding.held.is_none() && finding.verdict(decision.level) == Verdict::Stop
            };
            let has_lost_step =
                decision.signalled && decision.scope == Scope::Job && job.now.steps.is_empty();
            let has_evidence =
                !self.faults.power_is_down && job.findings.iter().flatten().any(is_over);
            assert!(has_lost_step || has_evidence, "no evidence, no kill");
        }
    }

    fn check_stop(&self, place: usize, decision: &Decision) {
        let job = &self.jobs[place];
        let is_its_level = job.now.leader().comment.contains(&format!("scull={}", decision.level));
        assert!(
            decision.level > Level::Notify
                && (is_its_level || decision.level == self.settings.rules.levels.default)
        );
        if decision.moment == Moment::Submit {
            return assert!(!self.instructions.is_paused, "an objection always wins");
        }
        self.check_objections(place);
        let was_spared = self.decisions(place).any(|earlier| earlier.outcome == Outcome::Spared);
        assert!(
            !was_spared || decision.state().is_some(),
            "a spared job is stopped only if it is stuck"
        );
    }

    fn check_objections(&self, place: usize) {
        let (job, said) = (&self.jobs[place], &self.instructions);
        let ActiveJob { user, name, .. } = job.now.leader();
        let is_called_wrong = said
            .called_wrong
            .get(user)
            .is_some_and(|all| all.iter().any(|(wrong, _)| wrong == name));
        assert!(!is_called_wrong && !said.is_paused, "an objection always wins");
        self.check_owners_word(job.now.leader(), job.record.as_ref());
    }

    fn check_owners_word(&self, job: &ActiveJob, record: Option<&SubmitRecord>) {
        assert!(!self.is_kept(job), "a kept job is left alone, even after a restore");
        let record = record.expect("its owner may have opted out");
        assert!(record.flag.is_none() && !record.may_hide_level, "no opt-out is lost");
        assert!(record.script.idle_by_design.is_none(), "it is exempt");
        assert!(
            !job.comment.contains("off") && !job.comment.contains("notify"),
            "no opt-out is lost"
        );
        assert!(self.settings.rules.action != Action::Notify);
    }

    fn is_kept(&self, job: &ActiveJob) -> bool {
        self.kept.contains(&*job.id) || self.kept.contains(job.id.submission())
    }
}
