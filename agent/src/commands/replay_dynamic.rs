//! `scull replay dynamic`: what a model, and the idle rule, would have done to finished jobs.

mod idle_tails;
mod page;
mod results;
mod text;

use std::{num::NonZeroU32, path::PathBuf};

use anyhow::Result;
use results::{IdleResult, Results};
use scull_inference::{Data, Model};
use scull_policy::dynamic::{
    history::{Periods, WatchedJob},
    idle::{IdleRule, Scope},
};
use scull_policy::text::count;
use scull_store::{Policy, Store};

use crate::{
    context::Context,
    dynamic_model,
    report_builder::{self, Files, Filter},
};

/// The idle rules that every model is set beside.
const IDLE_SHARES: [f32; 2] = [0.4, 0.6];
const IDLE_TICKS: [u32; 3] = [10, 30, 60];

#[derive(clap::Args)]
#[command(mut_group("filter", |filter| filter.requires("files")))]
pub struct Args {
    /// An ONNX model to use instead of the one in force
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Replay the whole history, not its last 20%: for a model that was trained elsewhere
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    args.filter.validate()?;
    args.files.validate(args.model.as_slice(), context)?;
    let store = Store::open_existing(&context.state_dir)?;
    let model = dynamic_model::choose(context, args.model.as_deref())?;
    let history = dynamic_model::watched_jobs(context, &store)?;
    let jobs = if args.all { history.iter().collect() } else { Periods::of(&history).test };
    let simulated = store.is_simulated()?;
    let warning = (!simulated && has_seen(&model, &jobs))
        .then_some("Warning: the model was trained or tuned on this period, which flatters it.");
    warning.inspect(|warning| eprintln!("{warning}"));
    let replay = dynamic_model::replay(&model, &jobs)?;
    let thresholds = context.config.dynamic.thresholds.or(model.thresholds());
    let idle_rules = replay_idle_rules(context, &jobs)?;
    let results = Results::new(&model, simulated, &jobs, &replay, thresholds, idle_rules);
    if args.files.are_wanted() {
        let title = dynamic_model::title(&model);
        let mut builder = page::of(&title, &results, &replay, &jobs, &args.filter)?;
        let part = if args.all { "all" } else { "the last fifth" };
        builder.page.notes.push(format!(
            "This page is of {part} of the {} with kept power. It stops each at once, with no grace \
             period: live, a stop saves those minutes less, and a job that recovers in them runs on.",
            count(history.len() as u64, "job")
        ));
        builder.page.notes.extend(warning.map(String::from));
        builder
            .page
            .trees
            .extend(store.load_active(Policy::Static)?.iter().flat_map(report_builder::trees));
        builder.write(&args.files, &store, context)?;
    }
    context.print(&results, |results| text::render(results, &dynamic_model::title(&model)))
}

fn has_seen(model: &Model, jobs: &[&WatchedJob]) -> bool {
    let periods = [model.card().trained_on, model.card().tuned_on];
    periods
        .iter()
        .flatten()
        .filter(|period| period.data == Data::Site)
        .any(|period| jobs.iter().any(|job| (period.from..period.until).contains(&job.start())))
}

fn replay_idle_rules(context: &Context, jobs: &[&WatchedJob]) -> Result<Vec<IdleResult>> {
    let mut rules = Vec::new();
    for nodes in [Scope::All, Scope::Any] {
        for below_share in IDLE_SHARES {
            let ticks = IDLE_TICKS.into_iter().filter_map(NonZeroU32::new);
            rules.extend(ticks.map(|ticks| IdleRule {
                nodes,
                ticks,
                below_share,
                below_watts: None,
            }));
        }
    }
    let configured = context.config.dynamic.idle_rule.filter(|rule| !rules.contains(rule));
    let replay =
        |rule| Ok(IdleResult::new(rule, &dynamic_model::replay(&Model::idle_rule(rule)?, jobs)?));
    rules.into_iter().chain(configured).map(replay).collect()
}
