//! `scull train dynamic`: fits a network in PyTorch, tunes its levels, and saves it.

mod python;
mod trainer;

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use scull_inference::{Card, Data, Model, Period};
use scull_policy::{
    dynamic::history::{Periods, WatchedJob},
    job::Ending,
    level::Level,
    promotion::Showing,
    tuning::tune_levels,
};
use scull_store::Store;
use serde::Serialize;
use trainer::Network;

use crate::{
    context::Context,
    dynamic_model,
    model_registry::{self, NewModel},
};

/// A period with fewer good jobs or fewer failures than this can teach nothing.
const FEWEST_JOBS: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// Which network to fit
    #[arg(long, value_enum, default_value_t = Network::Causal)]
    network: Network,
    /// The most passes over the data; training stops sooner when it stops improving
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    epochs: u32,
    /// Seeds the first weights and the order of the samples
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// Inside a batch job, train on so many of its nodes; all must see the state folder
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    nodes: u32,
    /// Processes on each node; more than one train under torchrun, each on a GPU if it has one
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    processes: u32,
    /// A Python that has PyTorch [default: one that scull sets up in the state folder]
    #[arg(long, value_name = "PATH", env = "SCULL_PYTHON")]
    python: Option<PathBuf>,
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
        args.nodes == 1 || env::var_os("SLURMD_NODENAME").is_some(),
        "--nodes works only in a batch script; submit this command with sbatch"
    );
    let store = Store::open_existing(&context.state_dir)?;
    let data = if store.is_simulated()? { Data::Simulated } else { Data::Site };
    let name = args.name.clone().unwrap_or_else(|| default_name(data));
    Card::check_name(&name)?;
    let jobs = dynamic_model::watched_jobs(context, &store)?;
    let periods = Periods::of(&jobs);
    let tuned_on = period("tuning", &periods.tune, data)?;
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
            let fit = period("training", &periods.fit, data)?;
            let validate = period("validation", &periods.validate, data)?;
            let trained_on =
                Period { jobs: fit.jobs + validate.jobs, until: validate.until, ..fit };
            let trained = trainer::train(&args, &periods, &context.state_dir)?;
            let origin =
                Card { trained_on: Some(trained_on), training: trained.facts, ..Card::default() };
            (trained.model, trained.onnx, origin)
        }
    };

    eprintln!("Tuning the levels on {} later jobs", tuned_on.jobs);
    let tuning = dynamic_model::replay(&model, &periods.tune)?;
    let thresholds = tune_levels(tuning.exposures());
    let card = Card { name, thresholds, tuned_on: Some(tuned_on), ..origin };
    output.write_all(&card.write_into(&onnx)?)?;
    // The agent may run as another user.
    output.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    if args.out.is_some() {
        output.persist(&path).with_context(|| format!("can't write {}", path.display()))?;
    } else {
        let auc = Showing::of(tuning.exposures(), &[], thresholds).auc;
        model_registry::save(&store, NewModel::Dynamic(&card.name, output), auc, args.shadow)?;
    }
    Ok(Saved { path, simulated: card.is_simulated(), card })
}

fn default_name(data: Data) -> String {
    let origin = if data == Data::Site { "site" } else { "simulated" };
    format!("{origin}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"))
}

fn period(purpose: &str, jobs: &[&WatchedJob], data: Data) -> Result<Period> {
    let failed = jobs.iter().filter(|job| job.ending.is_failure()).count();
    let good = jobs.iter().filter(|job| job.ending == Ending::Good).count();
    ensure!(
        failed.min(good) >= FEWEST_JOBS,
        "the history is too short: its {purpose} period has {failed} failed and {good} good jobs \
         with power, and needs {FEWEST_JOBS} of each"
    );
    let (from, until) = (jobs[0].start(), jobs[jobs.len() - 1].start());
    Ok(Period { data, jobs: jobs.len(), from, until })
}

fn text(saved: &Saved) -> String {
    let mut lines =
        vec![format!("Saved the model {} as {}.", saved.card.name, saved.path.display())];
    lines.extend(Level::STOPPING.map(|level| match saved.card.thresholds.of(level) {
        Some(threshold) => format!("  {level:<10}  stops a step at P(failed) {threshold}"),
        None => format!("  {level:<10}  only notifies: no threshold kept its budget"),
    }));
    if saved.simulated {
        lines.push("It rests on simulated power, so the agent only notifies with it, unless trust_model names it.".into());
    }
    let path = saved.path.display();
    lines.push(format!(
        "`scull replay dynamic --model {path}` shows what it would have done on the latest jobs."
    ));
    lines.push(
        "`scull models` shows which model is in force; the agent follows that at its next tick."
            .into(),
    );
    lines.join("\n")
}
