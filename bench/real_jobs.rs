//! The detectors on the CPU use of real jobs: how many they wrongly stop, and how soon they catch
//! hangs that are put into the same series. docs/results/dynamic.md has the method.

mod jobs;
mod stops;

use std::{fs, path::PathBuf};

use anyhow::Result;
use scull_cluster::{Level, Thresholds};
use scull_hours::tuning::candidates;
use scull_inference::{Card, Model};
use scull_series::{IdleRule, Scorer, SeriesKind};
use serde_json::{Value, json};

use self::{jobs::RealJobs, stops::Scored};

/// Alike jobs come in dozens, so a later period may be far worse. Tuning spends this share of a budget.
const MARGIN: f64 = 0.5;

#[derive(clap::Args)]
pub struct Args {
    /// A table of job and cores, a row a minute, of jobs that each hold one node of 16 cores
    file: PathBuf,
    /// The model to measure [default: the shipped one]
    #[arg(long)]
    model: Option<PathBuf>,
    /// Raise that model's thresholds until the first two thirds of the jobs keep each promise
    #[arg(long, requires = "model")]
    tune: bool,
}

pub fn run(args: &Args) -> Result<Value> {
    let cores = jobs::read(&args.file)?;
    let (first, last) = cores.split_at(cores.len() * 2 / 3);
    let model = args.model.as_deref().map_or_else(Model::shipped, Model::load)?;
    if let Some(path) = args.model.as_ref().filter(|_| args.tune) {
        let thresholds = raise(&model, &RealJobs::new(first, SeriesKind::Watts)?)?;
        let card = Card { thresholds, ..model.card().clone() };
        fs::write(path, card.write_into(&fs::read(path)?)?)?;
        return Ok(json!(thresholds));
    }
    let mut rows = Vec::new();
    for (part, cores) in [("first two thirds", first), ("last third", last)] {
        for kind in [SeriesKind::Watts, SeriesKind::CpuUse] {
            let jobs = RealJobs::new(cores, kind)?;
            for (name, detector) in
                [(model.name(), &model as &dyn Scorer), ("idle rule", &idle_rule(kind))]
            {
                let scored = Scored::new(detector, &jobs)?;
                rows.extend(Level::STOPPING.map(|level| {
                    let threshold = detector.thresholds().of(level);
                    let [notices, stops] = scored.wrong(threshold);
                    json!({
                        "part": part, "series": kind, "jobs": cores.len(), "detector": name, "level": level,
                        "wrong_notices": notices, "wrong_stops": stops, "hangs": scored.hangs(threshold),
                    })
                }));
            }
        }
    }
    Ok(json!({ "rows": rows }))
}

/// The rule as shipped. It judges power only by a limit in watts, here just over these nodes' idle 50 W.
fn idle_rule(kind: SeriesKind) -> IdleRule {
    IdleRule { below_watts: (kind == SeriesKind::Watts).then_some(51.0), ..IdleRule::default() }
}

/// For each level, the lowest threshold from its own up that keeps its share of the jobs, and twice
/// that of their hours.
fn raise(model: &Model, jobs: &RealJobs) -> Result<Thresholds> {
    let scored = Scored::new(model, jobs)?;
    let [cautious, balanced, aggressive] = Level::STOPPING.map(|level| {
        let (own, share) =
            (model.thresholds().of(level)?, MARGIN * level.budget().good_jobs_stopped);
        // A share of less than one job leaves no margin, so it must hold at half the odds too.
        let is_under_one_job = share * (jobs.cores.len() as f64) < 1.0;
        candidates().filter(|&it| it >= own).find(|&it| {
            let wrong = scored.wrong(Some(if is_under_one_job { it / (2.0 - it) } else { it }));
            wrong.iter().all(|it| it.share_of_jobs <= share && it.share_of_hours <= 2.0 * share)
        })
    });
    Ok(Thresholds { cautious, balanced, aggressive })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs ../shared"]
    fn the_shipped_model_and_the_idle_rules_defaults_keep_each_promise_on_the_last_third() {
        let cores = jobs::read(&scull_tests::public_data("activity/lisa.csv.gz")).unwrap();
        let (model, rule) = (Model::shipped().unwrap(), IdleRule::default());
        for (detector, kind) in
            [(&model as &dyn Scorer, SeriesKind::Watts), (&rule, SeriesKind::CpuUse)]
        {
            let jobs = RealJobs::new(&cores[cores.len() * 2 / 3..], kind).unwrap();
            let scored = Scored::new(detector, &jobs).unwrap();
            for level in Level::STOPPING {
                let share = level.budget().good_jobs_stopped;
                for wrong in scored.wrong(detector.thresholds().of(level)) {
                    let is_kept =
                        wrong.share_of_jobs <= share && wrong.share_of_hours <= 2.0 * share;
                    assert!(is_kept, "{} at {level}: {}", detector.name(), json!(wrong));
                }
            }
        }
    }
}
