//! `scull agent`: starts its threads, and runs the ticks. docs/dev/architecture.md says what each does.

mod agent;
mod budgets;
mod choices;
pub mod coverage;
mod effects;
mod error_log;
mod handler;
mod history;
mod holds;
mod housekeeping;
mod idle_powers;
mod job_use;
mod late_dependents;
mod listener;
pub mod log_prediction;
mod metrics;
mod metrics_server;
mod node_loop;
mod recorder;
mod retraining;
mod schedule;
pub mod series;
mod submit_records;
mod systemd;
mod verdicts;
mod watch;

use std::{fs::File, sync::Arc};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use log::{error, info, warn};
use scull_cluster::count;

use self::{
    agent::Agent,
    effects::Decider,
    error_log::ErrorLog,
    history::Follower,
    holds::Holds,
    housekeeping::Housekeeping,
    metrics::METRICS,
    node_loop::NodeLoop,
    retraining::Retraining,
    schedule::{Schedule, Threads},
    verdicts::Verdicts,
    watch::Watch,
};
use crate::{
    agent_status::Snapshot,
    config::Config,
    context::{Context, now},
    detectors, logging,
    notify::Notifier,
};

/// In the state folder, where it stays once the agent has ended.
pub const LOCK_FILE: &str = "agent.lock";

pub fn run(context: &Context) -> Result<()> {
    let config = &context.config;
    logging::start(&config.log)?;
    let schedule = Schedule::until_signalled(config.tick)?;
    let agent = Arc::new(Agent::new(context)?);
    let reader = agent.open_store()?;
    // An agent leaves both, so one without the other means that the store was copied in, or lost.
    let seems_moved =
        context.state_dir.join(LOCK_FILE).exists() != (Snapshot::load(&reader)?.at > 0);
    let _sole_agent = lock_state(context)?;
    ensure!(
        !reader.is_simulated()?,
        "{} holds a simulated history; give the agent a folder of its own",
        context.state_dir.display()
    );
    if reader.notice_restore(seems_moved, now())? {
        agent.notifier().alert(
            "The store is a copy, as after a restore, and may lack what users have told scull since",
            "Jobs that were submitted before now are only warned. Ask users to repeat any recent `scull level` or `scull label`.",
        );
    }
    let decider = Arc::new(Decider::new(agent.clone())?);
    let mut watch = Watch::new(decider.clone())?;
    let (mut follower, mut retraining) =
        (Follower::new(agent.clone(), agent.open_store()?), Retraining::new(agent.clone()));
    let mut nodes = NodeLoop::new(decider.clone())?;
    let housekeeping = Housekeeping {
        agent: agent.clone(),
        store: agent.open_store()?,
        schedule: schedule.clone(),
    };
    // First, so that owners' levels are heard while the history loads.
    listener::open(Verdicts { decider: decider.clone(), reader: reader.into() })?;
    if config.metrics.enabled {
        metrics_server::serve(&config.metrics);
    }
    follower.follow();
    let mut holds = Holds::new(decider.clone())?;
    let mut threads = Threads::new(schedule.clone());
    log_prediction::start(&decider, &mut threads)?;
    info!("ready, in {} mode", if config.enforces() { "enforce" } else { "shadow" });
    systemd::ready();

    threads.each_tick("follows sacct", move |_| {
        follower.follow();
        holds.tend();
        retraining.tend();
    });
    threads.each_tick("tends the nodes", move |_| nodes.tend());
    threads.spawn("does the housekeeping", move |_| housekeeping.run());
    let [mut errors, mut overruns] =
        ["watching running jobs", "keeping to the tick"].map(ErrorLog::new);
    while let Some(time) = schedule.wait(|| {
        systemd::feed_watchdog();
        if schedule.take_hangup() {
            let refusal = reload(&agent, &mut watch).err().map(|error| format!("{error:#}"));
            match &refusal {
                None => info!("reloaded the config and the models"),
                Some(why) => {
                    error!("the reload is refused, and the old config and models stay: {why}")
                }
            }
            watch.note_reload(refusal);
        }
    }) {
        errors.report(watch.tick(time));
        let skipped = schedule.ticks_since(time);
        METRICS.count_skipped(skipped);
        overruns.log(match skipped {
            0 => Ok(()),
            _ => Err(anyhow!(
                "looking at the jobs took {} s; skipping {}",
                now() - time,
                count(skipped, "look")
            )),
        });
        if threads.has_broken_down() {
            break;
        }
    }
    systemd::stopping();
    schedule.stop();
    std::mem::forget(agent.serving.write());
    watch.close().unwrap_or_else(|error| warn!("shutting down: {error:#}"));
    threads.join()?;
    info!("stopped");
    Ok(())
}

/// Everything is loaded before anything is replaced.
fn reload(agent: &Agent, watch: &mut Watch) -> Result<()> {
    let config = Config::load(agent.config().path.as_deref())?;
    if let Some(key) = agent.config().fixed_difference(&config) {
        bail!("a change to {key} needs a restart");
    }
    let (notifier, scorers) =
        (Notifier::open(&config)?, detectors::of_site(&config, &agent.state_dir)?);
    watch.replace(&config, scorers)?;
    agent.configure(config, notifier);
    Ok(())
}

/// Two agents would each stop the same job, and each count only half of the stops.
fn lock_state(context: &Context) -> Result<File> {
    let path = context.state_dir.join(LOCK_FILE);
    let file = File::create(&path).with_context(|| format!("can't write {}", path.display()))?;
    file.try_lock()
        .with_context(|| format!("another agent is running on {}", context.state_dir.display()))?;
    Ok(file)
}
