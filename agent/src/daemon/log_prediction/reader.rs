//! Reads live lines with the site's model. Two predictors share nothing: one sees every line and only
//! informs, and the other sees only what no user can write.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, mpsc::SyncSender},
    time::{Duration, Instant},
};

use anyhow::Result;
use log::info;
use scull_cluster::{Timestamp, hostlist};
use scull_log_input::{Arrival, Counts, Stream};
use scull_logs::{Learned, NodeFault, NodeId, Nodes, Noted, Prediction, Predictor, SKEW_S};
use scull_store::Store;
use serde::{Deserialize, Serialize};

use super::faults::Faults;
use crate::{
    context::now,
    daemon::{agent::Agent, error_log::ErrorLog, schedule::Schedule},
    log_site::{self, Card},
};

const NAP: Duration = Duration::from_millis(100);
const HEARD: &str = "logs_heard";
/// A line this far from its own time is a backlog's, or a wrong clock's, and is not acted on.
const STALE_S: i64 = 120;
/// Anyone can cause these, so they mustn't fill the disk.
const MOST_UNVOUCHED_AN_HOUR: u32 = 100;

const LEARNED: &str = "logs_learned";
const SAVE_EVERY: Duration = Duration::from_secs(600);
/// What is kept to learn from: the start of each line, and of each node's burst.
const LONGEST_KEPT: usize = 512;
const MOST_KEPT_A_TICK: u32 = 60;

pub enum News {
    Fault(NodeFault),
    Prediction(Noted),
    Down { node: String, at: Timestamp },
}

/// What the agent has read since it started.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Heard {
    pub at: Timestamp,
    #[serde(flatten)]
    pub counts: Counts,
    /// Lines that may be acted on.
    pub vouched: u64,
    /// Lines that would be, but for their time.
    pub stale: u64,
    /// Lines of hosts that are no node of Slurm's.
    pub of_no_node: u64,
}

impl Heard {
    pub fn load(store: &Store) -> Result<Option<Heard>> {
        store.json_fact(HEARD)
    }
}

/// This tick's lines to learn from.
#[derive(Default)]
struct Kept {
    lines: Vec<(Timestamp, String, String)>,
    by_node: HashMap<NodeId, u32>,
}

pub struct Reader {
    agent: Arc<Agent>,
    store: Store,
    stream: Stream,
    news: SyncSender<News>,
    nodes: Nodes,
    /// What the nodes were made from.
    nodes_from: String,
    /// The open one and the guarded one.
    predictors: Option<(Card, [Predictor; 2])>,
    heard: Heard,
    /// The hour, and the predictions in it that only inform.
    unvouched: (Timestamp, u32),
    /// The recent downs that the predictors have been told of.
    downs: Vec<(String, Timestamp)>,
    faults: Faults,
    kept: Kept,
    saved_at: Instant,
}

impl Reader {
    pub fn open(agent: Arc<Agent>, store: Store, news: SyncSender<News>) -> Result<Reader> {
        let logs = &agent.config().logs;
        Ok(Reader {
            nodes: log_site::nodes(Some(&store), logs)?,
            stream: Stream::open(&logs.intake)?,
            agent,
            store,
            news,
            nodes_from: String::new(),
            predictors: None,
            heard: Heard::default(),
            unvouched: (0, 0),
            downs: Vec::new(),
            faults: Faults::default(),
            kept: Default::default(),
            saved_at: Instant::now(),
        })
    }

    pub fn run(mut self, schedule: &Schedule) {
        let (mut error_log, tick) = (ErrorLog::new("reading logs"), self.agent.config().tick);
        while !schedule.is_stopping() {
            error_log.report(self.keep_up());
            let began = Instant::now();
            while began.elapsed() < tick && !schedule.is_stopping() {
                if let Some(arrival) = self.stream.next(NAP) {
                    self.read(&arrival);
                }
            }
        }
        error_log.report(self.store.put_log_lines(&self.kept.lines).and(self.save_learned()));
    }

    fn save_learned(&mut self) -> Result<()> {
        self.saved_at = Instant::now();
        let Some((card, predictors)) = &self.predictors else { return Ok(()) };
        self.store
            .set_json_fact(LEARNED, &(card.number, predictors.each_ref().map(Predictor::learned)))
    }

    fn keep_up(&mut self) -> Result<()> {
        self.store.put_log_lines(&std::mem::take(&mut self.kept).lines)?;
        if self.saved_at.elapsed() >= SAVE_EVERY {
            self.save_learned()?;
        }
        let card = log_site::card(&self.store)?;
        self.predictors.take_if(|_| card.is_none());
        if let Some(card) =
            card.filter(|it| self.predictors.as_ref().is_none_or(|(old, _)| old != it))
        {
            let model = log_site::model(&self.store)?;
            info!("the log model is number {}, with {} chains", card.number, model.chains.len());
            let mut predictors = [Predictor::open(&model)?, Predictor::guarded(&model)?];
            let saved = self.store.json_fact::<(u32, [Learned; 2])>(LEARNED).ok().flatten();
            if let Some((_, learned)) = saved.filter(|(number, _)| *number == card.number) {
                predictors.iter_mut().zip(learned).for_each(|(it, learned)| it.resume(learned));
                info!("it goes on from what it had learned since");
            }
            self.predictors = Some((card, predictors));
        }
        (self.heard.at, self.heard.counts) = (now(), self.stream.counts());
        self.store.set_json_fact(HEARD, &self.heard)?;

        let (logs, known) = (&self.agent.config().logs, self.agent.knowledge().inventory.len());
        let changed =
            logs.names.as_ref().map(|path| path.metadata().and_then(|it| it.modified()).ok());
        let from = format!("{known} {:?} {changed:?} {:?}", logs.names, logs.cabinets_in_a_row);
        if from != self.nodes_from {
            self.nodes.take_in(log_site::nodes(Some(&self.store), logs)?);
            self.nodes_from = from;
        }
        self.hear_of_downs()
    }

    /// Or ELSA would count a prediction as false whenever its node died without a word.
    fn hear_of_downs(&mut self) -> Result<()> {
        let Some((card, predictors)) = &mut self.predictors else { return Ok(()) };
        let downs = self.store.downs_since(now() - card.settings.window_s())?;
        let known: HashSet<_> = self.downs.iter().collect();
        let fresh = downs.iter().filter(|down| !known.contains(down));
        for node in fresh.filter_map(|(node, _)| self.nodes.find(node)) {
            predictors.iter_mut().for_each(|predictor| predictor.note_down(now(), node));
        }
        self.downs = downs;
        Ok(())
    }

    fn read(&mut self, line: &Arrival) {
        let config = self.agent.config();
        let settings = self.predictors.as_ref().map_or(&config.logs.predict, |it| &it.0.settings);
        let could_act = line.vouched && settings.trusts(&line.program);
        let vouched = could_act && line.age_s.abs() <= STALE_S;
        self.heard.vouched += u64::from(vouched);
        self.heard.stale += u64::from(could_act && !vouched);
        // One line of a user's mustn't cost as much as thousands.
        if vouched && line.host.contains(['[', ',']) {
            for host in hostlist::expand(&line.host).unwrap_or_default() {
                self.read_of(&host, line, vouched);
            }
        } else {
            self.read_of(&line.host, line, vouched);
        }
    }

    /// What needs no model.
    fn note(&mut self, node: NodeId, line: &Arrival, vouched: bool) {
        let (config, name, message) = (self.agent.config(), self.nodes.name(node), &line.message);
        if matches!(&*line.program, "kernel" | "")
            && let Some(fault) =
                self.faults.read(now(), name, message, vouched, config.logs.count_faults)
        {
            _ = self.news.try_send(News::Fault(fault));
        }
        if vouched && config.retrain.every.is_some() && !config.logs.predict.is_provokable(message)
        {
            let kept = self.kept.by_node.entry(node).or_default();
            *kept += 1;
            if *kept <= MOST_KEPT_A_TICK {
                let start = &message[..message.floor_char_boundary(LONGEST_KEPT)];
                self.kept.lines.push((now(), name.to_owned(), start.to_owned()));
            }
        }
    }

    fn read_of(&mut self, host: &str, line: &Arrival, vouched: bool) {
        let Some(node) = self.nodes.find(host) else { return self.heard.of_no_node += 1 };
        self.note(node, line, vouched);
        let Some((card, [open, guarded])) = &mut self.predictors else { return };
        let (now, place) = (now(), (&self.nodes, node));
        let (mut informing, mut acting) = (Vec::new(), Vec::new());
        open.read(now, place, &line.message, &mut informing);
        let is_down = vouched && guarded.read(now, place, &line.message, &mut acting);
        informing.retain(|it| acting.iter().all(|other| other.method != it.method));

        let written_at = if line.age_s > SKEW_S { now - line.age_s } else { now };
        let send = |news| _ = self.news.try_send(news);
        if is_down {
            send(News::Down { node: self.nodes.name(node).to_owned(), at: written_at });
        }
        let news = |prediction: Prediction, vouched| {
            let weak = prediction.confidence < card.settings.least_confidence;
            News::Prediction(Noted { prediction, vouched, weak, jobs: Vec::new() })
        };
        for prediction in acting {
            send(news(Prediction { at: written_at, ..prediction }, true));
        }
        for prediction in informing {
            let (hour, earlier) = self.unvouched;
            self.unvouched =
                (now / 3600, if hour == now / 3600 { earlier.saturating_add(1) } else { 1 });
            if self.unvouched.1 <= MOST_UNVOUCHED_AN_HOUR {
                send(news(prediction, false));
            }
        }
    }
}
