//! `scull train dynamic`: fits a network in PyTorch, tunes its levels, and saves it.

mod idle_power;
mod python;
mod trainer;

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use scull_cluster::Level;
use scull_hours::tuning::tune_levels;
use scull_inference::{Card, Data, Model, Period};
use scull_series::{Periods, SeriesKind, WatchedJob};
use scull_store::Store;
use serde::Serialize;

use crate::{
    context::Context,
    dynamic_model,
    gathered::{Gathered, can_teach, keep_one_kind},
    model_registry::{self, NewModel},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    fit: trainer::Options,
    /// The kind of series to learn from, beside any of unknown kind [default: the commonest]
    #[arg(long, value_name = "watts|cpu_use|gpu_use|load", value_parser = parse_kind)]
    series: Option<SeriesKind>,
    /// Fit nothing: tune the levels of this ONNX model
    #[arg(long, value_name = "FILE", conflicts_with_all = ["network", "epochs", "seed", "nodes", "processes"])]
    from: Option<PathBuf>,
    /// What to call the model [default: site- or simulated-, then the date and time]
    #[arg(long)]
    name: Option<String>,
    /// Where to save it [default: dynamic.onnx in the state folder, which the agent uses]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Don't put it in force; `scull retrain` does that if it proves better
    #[arg(long, conflicts_with = "out")]
    shadow: bool,
}

#[derive(Serialize)]
struct Saved {
    path: PathBuf,
    simulated: bool,
    #[serde(skip)]
    too_few_to_tune: Option<String>,
    #[serde(flatten)]
    card: Card,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    context.print(&train_and_save(args, context)?, text)
}

/// Trains a model in shadow, with every option at its default, and gives its name.
pub fn in_shadow(context: &Context) -> Result<String> {
    let command = <Args as clap::Args>::augment_args(clap::Command::new("dynamic"));
    let args = clap::FromArgMatches::from_arg_matches(
        &command.try_get_matches_from(["dynamic", "--shadow"])?,
    )?;
    Ok(train_and_save(args, context)?.card.name)
}

fn train_and_save(args: Args, context: &Context) -> Result<Saved> {
    ensure!(
        args.fit.nodes == 1 || env::var_os("SLURMD_NODENAME").is_some(),
        "--nodes works only in a batch script; submit this command with sbatch"
    );
    let store = Store::open_existing(&context.state_dir)?;
    let data = if store.is_simulated()? { Data::Simulated } else { Data::Site };
    let name = args.name.clone().unwrap_or_else(|| default_name(data));
    Card::check_name(&name)?;
    let mut jobs = dynamic_model::watched_jobs(context, &store)?;
    let series = keep_one_kind(&mut jobs, args.series);
    // The simulator varies this by itself.
    if data == Data::Site {
        idle_power::vary(&mut jobs, args.from.is_none())?;
    }
    let periods = Periods::of(&jobs);
    let gathered = Gathered::of(&jobs);
    let has_enough = gathered.is_enough_to_train || args.from.is_some() && can_teach(&periods.tune);
    ensure!(has_enough, "the history is too short. {}", gathered.text().replace('\n', " "));
    let tuned_on = period(&periods.tune, data);
    let is_known = store.models()?.iter().any(|record| record.name == name);
    ensure!(!is_known || args.out.is_some(), "there is a model named {name} already");
    let own_path = if args.shadow {
        model_registry::archive_path(&context.state_dir, &name)
    } else {
        model_registry::active_path(&context.state_dir)
    };
    let folder = args
        .out
        .as_deref()
        .map_or(&*context.state_dir, |out| out.parent().unwrap_or(Path::new(".")));
    let path = args.out.clone().unwrap_or(own_path);
    // Made now, so that a folder that can't be written is found before the training, not after.
    let mut output = tempfile::NamedTempFile::new_in(folder)
        .with_context(|| format!("can't write {}", path.display()))?;

    let (model, onnx, origin) = match &args.from {
        Some(file) => {
            let model = Model::load(file)?;
            let origin = model.card().clone();
            (model, fs::read(file)?, origin)
        }
        None => {
            let fit = period(&periods.fit, data);
            let validate = period(&periods.validate, data);
            let trained_on =
                Period { jobs: fit.jobs + validate.jobs, until: validate.until, ..fit };
            let trained = trainer::train(&args.fit, &periods, &context.state_dir)?;
            let origin =
                Card { trained_on: Some(trained_on), training: trained.facts, ..Card::default() };
            (trained.model, trained.onnx, origin)
        }
    };

    note!("Tuning the levels on {} later jobs", tuned_on.jobs);
    let tuning = dynamic_model::replay(&[&model], &periods.tune)?;
    let settings = context.config.engine_settings().for_replay(false);
    let thresholds = tune_levels(|threshold| tuning.stops_at(&settings, threshold).exposures());
    let card = Card { name, thresholds, tuned_on: Some(tuned_on), series, ..origin };
    output.write_all(&card.write_into(&onnx)?)?;
    // The agent may run as another user.
    output.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    if args.out.is_some() {
        output.persist(&path).with_context(|| format!("can't write {}", path.display()))?;
    } else {
        let auc = dynamic_model::showing(&tuning, thresholds, &context.config).auc;
        model_registry::save(&store, NewModel::Dynamic(&card.name, output), auc, args.shadow)?;
    }
    Ok(Saved {
        path,
        simulated: card.is_simulated(),
        too_few_to_tune: gathered.lack_for_tuning(),
        card,
    })
}

fn parse_kind(name: &str) -> Result<SeriesKind, serde_json::Error> {
    serde_json::from_value(name.into())
}

fn default_name(data: Data) -> String {
    let origin = if data == Data::Site { "site" } else { "simulated" };
    format!("{origin}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"))
}

/// Of jobs in order of start, of which there must be some.
fn period(jobs: &[&WatchedJob], data: Data) -> Period {
    Period { data, jobs: jobs.len(), from: jobs[0].start(), until: jobs[jobs.len() - 1].start() }
}

fn text(saved: &Saved) -> String {
    let mut lines =
        vec![format!("Saved the model {} as {}.", saved.card.name, saved.path.display())];
    lines.extend(Level::STOPPING.map(|level| match saved.card.thresholds.of(level) {
        Some(threshold) => format!("  {level:<10}  stops a step at P(failed) {threshold}"),
        None if saved.too_few_to_tune.is_some() => format!("  {level:<10}  only notifies"),
        None => format!("  {level:<10}  only notifies: no threshold kept its budget"),
    }));
    lines.extend(saved.too_few_to_tune.clone());
    if saved.simulated {
        lines.push("It rests on simulated power, so the agent only notifies with it, unless trust_model names it.".into());
    }
    let path = saved.path.display();
    lines.push(format!(
        "`scull replay dynamic --model {path}` shows what it would have done on the latest jobs."
    ));
    lines.push(
        "`scull models` shows which model is in force; the agent follows that within a minute."
            .into(),
    );
    lines.join("\n")
}
