//! `scull replay dynamic`: what a model, and the idle rule, would have done to finished jobs.

mod idle_tails;
mod page;
mod results;
mod text;

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use itertools::Itertools;
use results::{Gains, IdleResult, Results};
use scull_cluster::{Level, count};
use scull_engine::Settings;
use scull_series::{IdleRule, Periods, Scope, WatchedJob};
use scull_store::{Policy, Store};

use crate::{
    context::Context,
    detectors, dynamic_model,
    filter::Filter,
    report_builder::{self, Files},
};

/// The idle rules that every model is set beside.
const IDLE_SHARES: [f32; 2] = [0.4, 0.6];
const IDLE_TICKS: [u32; 3] = [10, 30, 60];
/// And those that go by the nodes' idle power, where any is known.
const TICKS_AT_IDLE_POWER: [u32; 3] = [30, 60, 120];

#[derive(clap::Args)]
#[command(mut_group("filter", |filter| filter.requires("files")))]
pub struct Args {
    /// An ONNX model to use instead of the one in force
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Replay the whole history, not its last 20%: for a model that was trained elsewhere
    #[arg(long)]
    all: bool,
    /// Apply the caps and the other brakes too
    #[arg(long)]
    brakes: bool,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    args.filter.validate()?;
    args.files.validate(args.model.as_slice(), context)?;
    let store = Store::open_existing(&context.state_dir)?;
    let config = &context.config;
    let site = detectors::of_site_or(args.model.as_deref(), config, &context.state_dir)?;
    let history = dynamic_model::watched_jobs(context, &store)?;
    let jobs = if args.all { history.iter().collect() } else { Periods::of(&history).test };
    let simulated = store.is_simulated()?;
    let has_seen =
        |job: &&WatchedJob| site.iter().any(|it| it.scorer.has_learned_from(job.start()));
    let warning = (!simulated && jobs.iter().any(has_seen))
        .then_some("Warning: the model was trained or tuned on this period, which flatters it.");
    warning.inspect(|warning| note!("{warning}"));
    let (detectors, thresholds): (Vec<_>, Vec<_>) =
        site.iter().map(|it| (&*it.scorer, it.thresholds)).unzip();
    let settings = config.engine_settings().for_replay(args.brakes);
    let replay = dynamic_model::replay(&detectors, &jobs)?;
    let levels = Level::STOPPING
        .map(|level| (level, thresholds[0].of(level), replay.stops(&settings, level, &thresholds)));
    let idle_rules = replay_idle_rules(context, &settings, &jobs)?;
    let results =
        Results::new(detectors[0].name(), simulated, &replay, &settings, &levels, idle_rules);
    let title =
        detectors.iter().map(|it| detectors::title(*it)).collect::<Vec<_>>().join(" beside ");
    if args.files.are_wanted() {
        let mut builder = page::of(&title, &results, &levels, &args.filter)?;
        let part = if args.all { "all" } else { "the last fifth" };
        let kept = count(history.len() as u64, "job");
        builder.page.notes.push(format!(
            "This page is of {part} of the {kept} with kept power. {}",
            results.method()
        ));
        builder.page.notes.extend(warning.map(String::from));
        builder
            .page
            .trees
            .extend(store.load_active(Policy::Static)?.iter().flat_map(report_builder::trees));
        builder.write(&args.files, &store, context)?;
    }
    context.print(&results, |results| text::render(results, &title))
}

fn replay_idle_rules(
    context: &Context,
    settings: &Arc<Settings>,
    jobs: &[&WatchedJob],
) -> Result<Vec<IdleResult>> {
    let mut rules = Vec::new();
    for nodes in [Scope::All, Scope::Any] {
        for below_share in IDLE_SHARES {
            rules.extend(IDLE_TICKS.map(|ticks| IdleRule {
                nodes,
                ticks: Some(ticks.into()),
                below_share: Some(below_share),
                ..IdleRule::default()
            }));
        }
    }
    let mut steps = jobs.iter().flat_map(|job| &job.steps);
    if steps.any(|step| step.series.unpack().is_ok_and(|series| series.knows_idle())) {
        let tried = [Scope::All, Scope::Any].into_iter().cartesian_product(TICKS_AT_IDLE_POWER);
        let rule = |(nodes, ticks): (_, u32)| IdleRule {
            nodes,
            ticks: Some(ticks.into()),
            ..IdleRule::default()
        };
        rules.extend(tried.map(rule));
    }
    let at_each_level = |rule: IdleRule| {
        let ticks = Level::STOPPING.into_iter().filter_map(move |level| rule.ticks().of(level));
        ticks.dedup().map(move |ticks| IdleRule { ticks: Some(ticks.into()), ..rule })
    };
    let configured = context.config.dynamic.idle_rule.into_iter().flat_map(at_each_level);
    let configured = configured.filter(|rule| !rules.contains(rule)).collect_vec();
    let replay = |rule| {
        let stops = dynamic_model::replay(&[&rule], jobs)?.stops_at(settings, 1.0);
        Ok(IdleResult { rule, stops: Gains::of(&stops) })
    };
    rules.into_iter().chain(configured).map(replay).collect()
}
