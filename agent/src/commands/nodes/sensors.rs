//! `scull nodes sensors`: learn what is normal, validate it, and monitor readings against it.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context as _, Result, bail, ensure};
use clap::ValueEnum;
use scull_input::DateOrder;
use scull_nodes::sensors::{Engine, Model, Recipe, Scale, Snapshot};
use scull_report::nodes::sensors::{Monitored, Validated};
use scull_telemetry::sensors::read_files;

use crate::{config::Nodes, context::Context, node_site};

/// A BMC is seldom scraped more rarely than this.
const FRESH: Duration = Duration::from_secs(900);

#[derive(clap::Args)]
pub struct Args {
    /// `ipmitool sdr` output or CSV: files, folders or tar archives; - is stdin. With none, asks Prometheus
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to read 01/02/2026, where no other date in the file settles it
    #[arg(long, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
    /// How many times the usual spread an outlier is off; 0 lists every reading [default: 5]
    #[arg(long, value_parser = parse_sigma)]
    sigma: Option<f64>,
    /// List every outlier, and each sensor's statistics
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    recipe: RecipeArgs,
    /// Also save what was learned
    #[arg(long, value_name = "FILE")]
    learn: Option<PathBuf>,
    /// Hold the readings to a saved model, and not to each other
    #[arg(long, value_name = "FILE", conflicts_with_all = ["learn", "RecipeArgs"])]
    model: Option<PathBuf>,
    /// Say how well the model fits the readings as a whole
    #[arg(long)]
    validate: bool,
}

#[derive(clap::Args)]
struct RecipeArgs {
    /// Compare all nodes, whatever their hardware; the engine is then descriptive and the scale classic
    #[arg(long)]
    no_grouping: bool,
    /// How the usual spread (σ) is measured [default: robust]
    #[arg(long, value_enum)]
    scale: Option<Scale>,
    /// How a reading is judged [default: auto]
    #[arg(long, value_enum)]
    engine: Option<EngineChoice>,
    /// Judge only this sensor, and show its statistics; may be repeated
    #[arg(long, value_name = "NAME")]
    sensor: Vec<String>,
    /// Leave this sensor out; may be repeated
    #[arg(long, value_name = "NAME")]
    ignore: Vec<String>,
    /// The other quantity of the correlative or the Bayesian engine
    #[arg(long, value_name = "NAME")]
    against: Option<String>,
    /// Of the Bayesian engine's polynomial [default: 2]
    #[arg(long, requires = "against", value_parser = clap::value_parser!(u8).range(0..=5))]
    degree: Option<u8>,
    /// Take a quantity from each node's name, such as 'height=u(\d+)$'
    #[arg(long, value_name = "NAME=PATTERN", value_parser = parse_from_name)]
    from_name: Vec<(String, String)>,
    /// The fewest nodes that make a kind [default: 8]
    #[arg(long, value_name = "COUNT")]
    min_peers: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum EngineChoice {
    /// Allow for each node's load
    Auto,
    /// Each sensor by itself
    Descriptive,
    /// Each sensor as a line in --against
    Correlative,
    /// Each sensor as a polynomial in --against, with probabilities
    Bayesian,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let nodes = context.config.nodes.clone().unwrap_or_default();
    let shows_norms = args.all || !args.recipe.sensor.is_empty();
    let saved = args.model.as_deref().map(node_site::load_model).transpose()?;
    let recipe = match &saved {
        Some(model) => model.recipe.clone(),
        None => args.recipe.over(node_site::recipe(&nodes))?,
    };
    let mut snapshot = read((&args.paths, args.date_order), &nodes, context)?;
    recipe.prepare(&mut snapshot)?;
    let model = saved.map_or_else(|| Model::learn(&snapshot, recipe), Ok)?;
    if let Some(path) = &args.learn {
        fs::write(path, serde_json::to_vec(&model)?)
            .with_context(|| format!("can't write {}", path.display()))?;
    }
    if args.validate {
        let validated = Validated::of(model.validate(&snapshot));
        return context.print(&validated, |it| it.text(shows_norms));
    }
    let monitored = Monitored::of(&model, &snapshot, args.sigma.unwrap_or(nodes.sensors.sigma));
    context.print(&monitored, |it| it.text(args.all, shows_norms))
}

/// From these paths, or else from the site's server.
pub fn read(
    (paths, order): (&[PathBuf], Option<DateOrder>),
    nodes: &Nodes,
    context: &Context,
) -> Result<Snapshot> {
    if !paths.is_empty() {
        return read_files(paths, order);
    }
    ensure!(
        nodes.prometheus.is_some(),
        "name a file or folder, or add [nodes.prometheus] to the config"
    );
    let slots = context.config.slurm_client().slots().unwrap_or_else(|error| {
        note!("Kinds of hardware are told by their sensors alone, since {error:#}");
        Default::default()
    });
    node_site::read_sensors(nodes, &slots, nodes.sensors.every.max(FRESH))
}

impl RecipeArgs {
    fn over(self, site: Recipe) -> Result<Recipe> {
        let implied = match (&self.against, self.degree) {
            (Some(_), Some(_)) => EngineChoice::Bayesian,
            (Some(_), None) => EngineChoice::Correlative,
            _ if self.no_grouping => EngineChoice::Descriptive,
            _ => EngineChoice::Auto,
        };
        let engine = match (self.engine.unwrap_or(implied), self.against, self.degree) {
            (EngineChoice::Auto, None, _) => Engine::Auto,
            (EngineChoice::Descriptive, None, _) => Engine::Descriptive,
            (EngineChoice::Correlative, Some(against), None) => Engine::Correlative { against },
            (EngineChoice::Bayesian, Some(against), degree) => {
                Engine::Bayesian { against, degree: degree.unwrap_or(2).into() }
            }
            (_, None, _) => bail!("this engine needs --against, to name the other quantity"),
            (EngineChoice::Correlative, ..) => bail!("--degree is for the Bayesian engine"),
            _ => bail!("--against is for the correlative and Bayesian engines"),
        };
        let scale =
            self.scale.unwrap_or(if self.no_grouping { Scale::Classic } else { Scale::Robust });
        Ok(Recipe {
            engine,
            scale,
            grouped: !self.no_grouping,
            min_peers: self.min_peers.unwrap_or(site.min_peers),
            only: self.sensor,
            ignore: [site.ignore, self.ignore].concat(),
            from_names: self.from_name,
        })
    }
}

fn parse_sigma(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|sigma| (0.0..1e6).contains(sigma)).ok_or("write a number, 0 or more")
}

fn parse_from_name(text: &str) -> Result<(String, String)> {
    let (name, pattern) = text.split_once('=').context("write NAME=PATTERN")?;
    regex::Regex::new(pattern)?;
    Ok((name.to_owned(), pattern.to_owned()))
}
