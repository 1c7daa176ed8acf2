//! Which dynamic model is in force, and how one is replayed.

use std::{num::NonZero, path::Path, thread};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use scull_inference::Model;
use scull_policy::dynamic::{history::WatchedJob, replay::Replay};
use scull_store::Store;

use crate::{context::Context, model_registry::active_path};

/// The first there is of: `file`, the config's idle rule, the config's model, the site's trained
/// model, and the shipped one.
pub fn choose(context: &Context, file: Option<&Path>) -> Result<Model> {
    let (config, trained) = (&context.config.dynamic, active_path(&context.state_dir));
    match (file, config.idle_rule, &config.model) {
        (Some(file), ..) => Model::load(file),
        (None, Some(rule), _) => Model::idle_rule(rule),
        (None, None, Some(file)) => Model::load(file),
        (None, None, None) if trained.exists() => Model::load(&trained),
        (None, None, None) => Model::shipped(),
    }
}

/// The model's name, and its origin where that is a simulation.
pub fn title(model: &Model) -> String {
    let origin = if model.card().is_simulated() { " (trained on simulated power)" } else { "" };
    format!("{}{origin}", model.name())
}

/// The finished jobs whose power was kept. It is an error if there are none.
pub fn watched_jobs(context: &Context, store: &Store) -> Result<Vec<WatchedJob>> {
    let jobs = store.watched_jobs(context.config.hours)?;
    ensure!(
        !jobs.is_empty(),
        "{} holds no finished job with its power; let the agent watch some, or run `scull \
         import-power`",
        context.state_dir.display()
    );
    // A spared job is there once for itself, and once for each stopped job that it stands for.
    Ok(jobs
        .into_iter()
        .flat_map(|watched| {
            let copies = 1 + watched.job.stands_for as usize;
            std::iter::repeat_n(watched, copies)
        })
        .collect())
}

/// Scores every tick of these jobs, on every core.
pub fn replay(model: &Model, jobs: &[&WatchedJob]) -> Result<Replay> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let progress = ProgressBar::new(jobs.iter().map(|job| job.steps.len() as u64).sum());
    let judge = |series: &_| model.judge_every_tick(series).inspect(|_| progress.inc(1));
    let mut whole = Replay::default();
    thread::scope(|scope| {
        let parts = jobs.chunks(jobs.len().div_ceil(cores).max(1));
        let workers: Vec<_> = parts.map(|jobs| scope.spawn(|| Replay::run(jobs, judge))).collect();
        for worker in workers {
            whole.append(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        anyhow::Ok(())
    })?;
    progress.finish_and_clear();
    Ok(whole)
}
