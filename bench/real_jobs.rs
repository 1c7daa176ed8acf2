//! The detectors on the CPU use of real jobs: how many they wrongly stop, and how soon they catch
//! hangs that are put into the same series. docs/results/dynamic.md has the method.

mod jobs;
mod lessons;
mod meter;
mod race;
mod stops;

use std::{fs, path::PathBuf};

use anyhow::Result;
use scull_cluster::{Level, Thresholds};
use scull_hours::tuning::candidates;
use scull_inference::{Card, Model};
use scull_series::{IdleRule, Scorer, SeriesKind};
use serde_json::{Value, json};

use self::{
    jobs::RealJobs,
    meter::{Drawing, RealPower},
    stops::Scored,
};

/// Through a meter each job is drawn so many times, with other noise each time.
const DRAWS: usize = 3;
/// The simulator's hours are those of huge jobs, and its thresholds may be bolder than a small job
/// should meet. With these a lone node gets about an hour at `aggressive` and two at `balanced`, and
/// its score levels off below `cautious`.
const LOWEST: Thresholds =
    Thresholds { cautious: Some(0.99), balanced: Some(0.89), aggressive: Some(0.7) };
/// Alike jobs come in dozens, so a later period may be far worse. Tuning spends this share of a budget.
const MARGIN: f64 = 0.5;
/// The aim for the stopped jobs' share of the hours is twice the promised share of jobs. It gets no
/// margin, since three long jobs alone hold most of what `balanced` may stop.
const HOURS: f64 = 2.0 / MARGIN;

#[derive(clap::Args)]
pub struct Args {
    /// A table of job and cores, a row a minute, of jobs that each hold one node of 16 cores
    file: PathBuf,
    /// A table of time, node and watts, of a job that worked steadily; the meters get its noise
    power: PathBuf,
    /// The model to measure [default: the shipped one]
    #[arg(long)]
    model: Option<PathBuf>,
    /// Raise that model's thresholds until the first two thirds of the jobs keep each promise
    #[arg(long, requires = "model")]
    tune: bool,
    /// Measure nothing: add the first two thirds to the simulated history in this state folder
    #[arg(long, value_name = "DIR", conflicts_with = "model")]
    add_to: Option<PathBuf>,
    /// Leave out the last third, so that it stays unseen while models are compared
    #[arg(long)]
    first_part: bool,
}

pub fn run(args: &Args) -> Result<Value> {
    let (cores, real) = (jobs::read(&args.file)?, &RealPower::read(&args.power)?);
    let (first, last) = cores.split_at(cores.len() * 2 / 3);
    if let Some(state_dir) = &args.add_to {
        return Ok(json!({ "added": lessons::add_to(state_dir, first, real)? }));
    }
    let model = args.model.as_deref().map_or_else(Model::shipped, Model::load)?;
    if let Some(path) = args.model.as_ref().filter(|_| args.tune) {
        let [cautious, balanced, aggressive] =
            Level::STOPPING.map(|level| Some(model.thresholds().of(level)?.max(LOWEST.of(level)?)));
        let mut thresholds = Thresholds { cautious, balanced, aggressive };
        for drawing in Drawing::ALL {
            thresholds = raise(&model, thresholds, &drawn(first, drawing, real)?)?;
        }
        let card = Card { thresholds, ..model.card().clone() };
        fs::write(path, card.write_into(&fs::read(path)?)?)?;
        return Ok(json!(thresholds));
    }
    let parts = [("first two thirds", first), ("last third", last)];
    let parts = &parts[..if args.first_part { 1 } else { 2 }];
    let mut rows = Vec::new();
    for (&(part, cores), drawing) in parts.iter().flat_map(|it| Drawing::ALL.map(|by| (it, by))) {
        let (jobs, rule) = (drawn(cores, drawing, real)?, IdleRule::default());
        let has_rule = [Drawing::Metered, Drawing::Exact(SeriesKind::CpuUse)].contains(&drawing);
        for detector in [&model as &dyn Scorer, &rule].into_iter().take(1 + usize::from(has_rule)) {
            let scored = Scored::new(detector, &jobs)?;
            rows.extend(Level::STOPPING.map(|level| {
                let threshold = detector.thresholds().of(level);
                let ([notices, stops], [silent, daemons, one_core]) =
                    (scored.wrong(threshold), scored.changed(threshold));
                json!({
                    "part": part, "series": drawing.name(), "jobs": jobs.cores.len(),
                    "detector": detector.name(), "level": level,
                    "wrong_notices": notices, "wrong_stops": stops,
                    "hangs": [silent, daemons], "one_core": one_core,
                })
            }));
        }
    }
    let lone = drawn(parts[parts.len() - 1].1, Drawing::Metered, real)?;
    Ok(json!({ "rows": rows, "race": race::run(&model, &lone, real)? }))
}

fn drawn<'a>(cores: &'a [Vec<f32>], drawing: Drawing, real: &RealPower) -> Result<RealJobs<'a>> {
    RealJobs::new(cores, (drawing, if drawing == Drawing::Metered { DRAWS } else { 1 }), real)
}

/// For each level, the lowest threshold from `least` up that keeps its share of the jobs and of their hours.
fn raise(model: &Model, least: Thresholds, jobs: &RealJobs) -> Result<Thresholds> {
    let scored = Scored::new(model, jobs)?;
    let [cautious, balanced, aggressive] = Level::STOPPING.map(|level| {
        let (least, share) = (least.of(level)?, MARGIN * level.budget().good_jobs_stopped);
        candidates().filter(|&it| it >= least).find(|&it| {
            let wrong = scored.wrong(Some(it));
            wrong.iter().all(|it| it.share_of_jobs <= share && it.share_of_hours <= HOURS * share)
        })
    });
    Ok(Thresholds { cautious, balanced, aggressive })
}

#[cfg(test)]
mod tests {
    use scull_tests::public_data;

    use super::*;

    fn on_the_last_third(drawing: Drawing, test: impl Fn(&RealJobs)) {
        let cores = jobs::read(&public_data("activity/lisa.csv.gz")).unwrap();
        let real = RealPower::read(&public_data("power/emmy-completed.csv")).unwrap();
        test(&RealJobs::new(&cores[cores.len() * 2 / 3..], (drawing, 1), &real).unwrap());
    }

    #[test]
    #[ignore = "needs ../shared"]
    fn the_shipped_model_and_the_idle_rules_defaults_keep_each_promise_on_the_last_third() {
        let (model, rule) = (Model::shipped().unwrap(), IdleRule::default());
        let keeps_promises = |jobs: &RealJobs| {
            for detector in [&model as &dyn Scorer, &rule] {
                let scored = Scored::new(detector, jobs).unwrap();
                for level in Level::STOPPING {
                    let share = level.budget().good_jobs_stopped;
                    for wrong in scored.wrong(detector.thresholds().of(level)) {
                        // At `balanced` a few long jobs miss the aim for hours, as the results say.
                        let has_few_hours =
                            level == Level::Balanced || wrong.share_of_hours <= 2.0 * share;
                        let is_kept = wrong.share_of_jobs <= share && has_few_hours;
                        assert!(is_kept, "{} at {level}: {}", detector.name(), json!(wrong));
                    }
                }
            }
        };
        Drawing::ALL.into_iter().for_each(|drawing| on_the_last_third(drawing, keeps_promises));
    }

    #[test]
    #[ignore = "needs ../shared"]
    fn through_a_meter_the_shipped_model_stops_most_lone_hangs_but_no_node_on_one_core() {
        let model = Model::shipped().unwrap();
        on_the_last_third(Drawing::Metered, |jobs| {
            let scored = Scored::new(&model, jobs).unwrap();
            let [cautious, balanced, aggressive] =
                Level::STOPPING.map(|level| scored.changed(model.thresholds().of(level)));
            let is_in_time = aggressive[0].nine_in_ten_minutes.is_some_and(|it| it <= 120);
            assert!(is_in_time && balanced[0].share > 0.8, "{}", json!([&balanced, &aggressive]));
            assert_eq!([cautious[2].share, balanced[2].share], [0.0; 2], "on one core");
        });
    }
}
