//! From a warning in a log to saved work. The reader predicts, the responder takes that to the engine,
//! and the planner does so with the jobs that may be due a checkpoint anyway. Each has a thread, so none waits for another.

mod faults;
mod planner;
mod reader;
mod responder;

use std::sync::{Arc, mpsc};

use anyhow::Result;

pub use self::reader::Heard;
use self::{planner::Planner, reader::Reader, responder::Responder};
use super::{effects::Decider, error_log::ErrorLog, schedule::Threads};

/// Enough for every node of a large cluster to go down at once.
const MOST_NEWS_WAITING: usize = 50_000;

pub fn start(decider: &Arc<Decider>, threads: &mut Threads) -> Result<()> {
    let (agent, (sender, news)) = (&decider.agent, mpsc::sync_channel(MOST_NEWS_WAITING));
    if agent.config().logs.intake.is_set_up() {
        let reader = Reader::open(agent.clone(), agent.open_store()?, sender)?;
        threads.spawn("reads logs", |schedule| reader.run(schedule));
    }
    // Also with no logs, to undo the drains of an agent that had them.
    let responder = Responder::new(decider.clone(), agent.open_store()?, news);
    threads.spawn("acts on predictions", |schedule| responder.run(schedule));
    let (mut planner, mut errors) =
        (Planner::new(decider.clone(), agent.open_store()?), ErrorLog::new("planning checkpoints"));
    threads.each_tick("plans checkpoints", move |schedule| errors.report(planner.tick(schedule)));
    Ok(())
}
