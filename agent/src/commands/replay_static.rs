//! `scull replay static`: what the static policy would have done on a history.

mod page;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use scull_engine::Moment;
use scull_history_model::{FeatureSet, Kind, Site, replay, state_tables, walk_forward};
use scull_report::{hold_replay::HoldReplay, static_replay::StaticReplay};
use scull_store::{StepUsage, Store};

use crate::{
    commands::import, context::Context, filter::Filter, report_builder::Files, static_site,
};

#[derive(clap::Args)]
#[command(after_help = "With no FILE, it replays the state folder's history.")]
#[command(mut_group("filter", |filter| filter.requires("files")))]
pub struct Args {
    #[command(flatten)]
    history: import::HistoryFiles,
    /// The moment at which jobs are judged
    #[arg(long, value_enum, default_value_t = At::Launch)]
    at: At,
    /// The kind of model that decides
    #[arg(long, value_enum, default_value_t = Kind::Tree)]
    model: Kind,
    /// Use only these sets, and score each final state as they are added in turn: C, U, T, H, and
    /// for that table alone the end-of-job Statistics and Power
    #[arg(long, value_delimiter = ',', value_name = "SETS")]
    features: Vec<FeatureSet>,
    /// Also live through the whole history: retrain each week, apply the brakes, and hide the
    /// endings of stopped jobs
    #[arg(long)]
    walk_forward: bool,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, ValueEnum)]
enum At {
    Submit,
    Launch,
    Step,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let config = &context.config;
    let moment = Moment::STATIC[args.at as usize];
    args.filter.validate()?;
    args.files.validate(&args.history.paths, context)?;
    let scratch = (!args.history.paths.is_empty()).then(tempfile::tempdir).transpose()?;
    let store = match &scratch {
        Some(folder) => import::into_new_store(&args.history, folder.path())?,
        None => Store::open_existing(&context.state_dir)?,
    };
    let is_live = args.features.iter().all(|set| FeatureSet::LIVE.contains(set));
    let jobs =
        store.training_history(if is_live { StepUsage::LeftOut } else { StepUsage::Kept })?;
    let inventory = static_site::inventory(config, &store, &jobs)?;
    let site = Site { jobs: &jobs, inventory: &inventory };

    let analysis = static_site::settings(config, args.model, &args.features);
    let mut live = analysis.clone();
    live.sets.retain(|set| FeatureSet::LIVE.contains(set));
    let can_decide = !live.sets.is_empty();
    ensure!(
        can_decide || !(args.walk_forward || args.files.are_wanted()),
        "--walk-forward, --html and --csv need one of the sets C, U, T and H"
    );

    let simulated = store.is_simulated()?;
    let replay = can_decide.then(|| replay(site, moment, &live, config.thresholds(moment)));
    let replay = replay.transpose()?;
    let tables = (!args.features.is_empty()).then(|| state_tables(site, moment, &analysis));
    let state_tables = tables.transpose()?;
    let lived = args.walk_forward.then(|| walk_forward(site, moment, &live, config.brakes));
    let hold =
        replay.as_ref().map(|it| HoldReplay::of(&jobs, it.period[0], &config.hold, config.hours));
    let result =
        StaticReplay { simulated, replay, hold, state_tables, walk_forward: lived.transpose()? };
    if let Some(replay) = result.replay.as_ref().filter(|_| args.files.are_wanted()) {
        let builder = page::of(&result, replay, &jobs, config.hours, &args.filter);
        builder.write(&args.files, &store, context)?;
    }
    context.print(&result, StaticReplay::text)
}
