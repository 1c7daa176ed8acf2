//! Which dynamic model is in force, and how one is replayed.

use std::path::Path;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use rayon::prelude::*;
use scull_cluster::Thresholds;
use scull_hours::{Replay, promotion::Showing};
use scull_inference::Model;
use scull_series::{Scorer, WatchedJob};
use scull_store::Store;

use crate::{config::Config, context::Context, model_registry::active_path};

/// The first there is of: the config's model, the site's trained model, and the shipped one.
pub fn in_force(config: &Config, state_dir: &Path) -> Result<Model> {
    let trained = Some(active_path(state_dir)).filter(|path| path.exists());
    match config.dynamic.model.clone().or(trained) {
        Some(path) => Model::load(&path),
        None => Model::shipped(),
    }
}

/// The finished jobs whose power was kept. It is an error if there are none.
pub fn watched_jobs(context: &Context, store: &Store) -> Result<Vec<WatchedJob>> {
    let jobs = store.watched_jobs(context.config.hours)?;
    ensure!(
        !jobs.is_empty(),
        "{} holds no finished job with its power. The agent keeps that of the jobs that it watches. \
         `scull import-power` adds past power where there is any, and says how much training needs",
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
pub fn replay<'a>(detectors: &[&dyn Scorer], jobs: &[&'a WatchedJob]) -> Result<Replay<'a>> {
    let progress = ProgressBar::new(jobs.len() as u64);
    let parts = jobs.par_iter().try_fold(Replay::default, |mut part, job| {
        part.add(job, detectors)?;
        progress.inc(1);
        anyhow::Ok(part)
    });
    let whole = parts.try_reduce(Replay::default, |mut earlier, later| {
        earlier.append(later);
        Ok(earlier)
    })?;
    progress.finish_and_clear();
    Ok(whole)
}

/// How a replayed model does with these thresholds.
pub fn showing(replay: &Replay<'_>, thresholds: Thresholds, config: &Config) -> Showing {
    let settings = config.engine_settings().for_replay(false);
    Showing::of(&replay.highest_scores(), |level| {
        replay.stops(&settings, level, &[thresholds]).tally()
    })
}
