//! What the agent's other threads take to the engine: failures, predictions and the nodes.

use scull_checkpoint::{Intervention, Kind, Law};
use scull_cluster::{ActiveJob, Allocation, Job, NodeState, Outcome, State};
use scull_engine::{
    DrainedNode, Engine, Entry, EntryId, HoldRound, NodeScene, Premises, Queue, QueuedJob,
    RequeueFacts, Saves, Withheld,
};
use scull_logs::{Method, Noted, Prediction};
use scull_nodes::{Act, Fleet};

use crate::site::{NODES, Site, plain};

impl Site {
    /// Submits a job at level balanced that has to wait, and gives its place in the queue.
    pub fn submit(&mut self, user: &str, name: &str) -> usize {
        let job = ActiveJob {
            id: (80_000 + self.queue.len()).to_string().into(),
            user: user.into(),
            name: name.into(),
            comment: "scull=balanced".into(),
            submit: self.now.time,
            ..ActiveJob::default()
        };
        self.queue.push((QueuedJob { job, ..QueuedJob::default() }, Some(plain())));
        self.queue.len() - 1
    }

    /// So many of a user's jobs named `sweep` fail.
    pub fn fail(&mut self, user: &str, count: usize) {
        let (end, start) = (self.now.time, Some(self.now.time - 9));
        let failed = |number| Job {
            id: format!("{end}{number}").into(),
            user: user.into(),
            name: "sweep".into(),
            state: State::Failed,
            start,
            end,
            ..Job::default()
        };
        self.failures.observe((0..count).map(failed).collect(), &self.settings, end);
    }

    pub fn is_delayed(&self, place: usize) -> bool {
        !self.queue[place].0.is_free(self.now.time)
    }

    /// A node's log says that it will fail.
    pub fn predict(&mut self, node: &str) {
        let prediction = &Prediction {
            at: self.now.time,
            node: node.into(),
            method: Method::Doomsday,
            lead_s: 600,
            confidence: 0.9,
            chain: Vec::new(),
            missing: Vec::new(),
        };
        let noted = [Noted {
            prediction: prediction.clone(),
            vouched: true,
            weak: false,
            jobs: Vec::new(),
        }];
        self.run(&[], |engine, seen| engine.hear(seen, &noted, None));
        for job in self.running().iter().filter(|job| job.leader().node_list == node) {
            let saves = &self.saves(job);
            self.run(&[], |engine, seen| engine.warn_job(seen, (job, saves), prediction, true));
        }
        let (state, withheld) = (self.nodes[node], self.withheld());
        let open: Vec<_> = self.open_drains().into_iter().map(|(_, drain)| drain).collect();
        self.run(&[], |engine, seen| {
            engine.drain(seen, (prediction, state), &open, &withheld(engine))
        });
    }

    /// Those that follow each tick.
    pub fn other_rounds(&mut self) {
        if !self.queue.is_empty() {
            self.tend_holds();
        }
        if self.settings.checkpoint.enabled {
            self.tend_checkpoints();
        }
        for (id, drain) in self.open_drains() {
            let node =
                DrainedNode { state: self.nodes[drain.node.as_ref().unwrap()], went_down: false };
            self.run(&[], |engine, seen| engine.tend_drain(seen, (id, drain), node));
        }
        if !self.node_failures.is_empty() {
            self.tend_nodes();
        }
    }

    fn tend_holds(&mut self) {
        let queue = &Queue {
            jobs: self.queue.iter().map(|(queued, _)| queued.clone()).collect(),
            ..Queue::default()
        };
        let holds =
            self.stored(|entry| if let Entry::Hold(hold) = entry { Some(hold) } else { None });
        let mut failures = std::mem::take(&mut self.failures);
        self.run(&[], |engine, seen| {
            engine.tend_holds(seen, HoldRound { failures: &failures, queue, holds, running: &[] })
        });
        failures.clear();
        self.failures = failures;
    }

    fn tend_checkpoints(&mut self) {
        let premises =
            &Premises { law: Law { mtbf_s: 600.0, shape: 1.0 }, cluster_nodes: 1, replay: None };
        for job in self.running().iter().filter(|job| job.leader().comment.contains("checkpoint")) {
            let saves = &self.saves(job);
            self.run(&[], |engine, seen| engine.plan_checkpoint(seen, premises, (job, saves, &[])));
        }
        for signal in self.engine.as_ref().map(Engine::awaited_checkpoints).unwrap_or_default() {
            let due = self
                .engine
                .as_mut()
                .and_then(|engine| engine.take_due_requeue(self.now, &signal, &[]));
            let job = self
                .running()
                .into_iter()
                .find(|job| job.is_run(&signal.job.as_ref().unwrap().run));
            let Some((due, job)) = due.zip(job.as_ref()) else { continue };
            let node_state = self.nodes[due.node.as_ref().unwrap()];
            let facts =
                RequeueFacts { job, saves: &self.saves(job), required_nodes: &[], node_state };
            self.run(&[], |engine, seen| engine.requeue(seen, due, facts));
        }
    }

    fn tend_nodes(&mut self) {
        let recent: Vec<_> = self.node_acts().into_iter().map(|(_, act)| act).collect();
        let evidence = (&self.node_failures[..], &Fleet::default());
        let mut called_for = self.settings.nodes.to_withhold(evidence, &[], &recent, self.now.time);
        let mut scene = NodeScene::new(self.now.time, Vec::new(), Default::default());
        scene.reservations = self.reservations.clone();
        let open = |site: &Site| {
            site.node_acts().into_iter().filter(|(_, act)| act.ended.is_none()).collect()
        };
        let before = open(self);
        self.run(&[], |engine, seen| {
            engine.review_nodes(seen, (&scene, false), before, &mut called_for)
        });
        let (after, withheld) = (open(self), self.withheld());
        if self.engine.is_some() {
            self.run(&[], |engine, seen| {
                engine.act_on_nodes(seen, (&scene, withheld(engine)), after, called_for)
            });
        }
    }

    fn running(&self) -> Vec<Allocation> {
        self.jobs.iter().filter(|job| job.ending.is_none()).map(|job| job.now.clone()).collect()
    }

    pub fn node_acts(&self) -> Vec<(EntryId, Act)> {
        self.stored(|entry| if let Entry::Node(act) = entry { Some(act) } else { None })
    }

    pub fn interventions(&self, kind: Kind) -> Vec<(EntryId, Intervention)> {
        let mut all = self
            .stored(|entry| if let Entry::Intervention(act) = entry { Some(act) } else { None });
        all.retain(|(_, act)| act.kind == kind);
        all
    }

    fn open_drains(&self) -> Vec<(EntryId, Intervention)> {
        let mut drains = self.interventions(Kind::Drain);
        drains.retain(|(_, drain)| drain.ended.is_none() && drain.outcome != Outcome::HeldBack);
        drains
    }

    fn saves(&self, job: &Allocation) -> Saves {
        let all = self.acts.iter().filter_map(|entry| {
            if let Entry::Intervention(act) = entry { Some(act) } else { None }
        });
        let own = all
            .filter(|act| act.job.as_ref().is_some_and(|holder| holder.run.id == job.leader().id));
        Saves { acts: own.cloned().collect(), written: Vec::new() }
    }

    fn withheld(&self) -> impl Fn(&Engine) -> Withheld + use<> {
        let acts: Vec<_> = self.node_acts().into_iter().map(|(_, act)| act).collect();
        let drains: Vec<_> =
            self.interventions(Kind::Drain).into_iter().map(|(_, drain)| drain).collect();
        move |engine| engine.withheld(&acts, &drains, NODES)
    }

    /// Whether scull keeps any node out of use.
    pub fn withholds_nodes(&self) -> bool {
        !self.reservations.is_empty()
            || self.nodes.values().any(|&state| state == NodeState::DrainedByScull)
    }
}
