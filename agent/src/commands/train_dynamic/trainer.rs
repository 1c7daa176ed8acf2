//! Hands samples to the Python package, and checks the network that comes back.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use indicatif::ProgressIterator;
use scull_inference::Model;
use scull_series::{
    Periods, WatchedJob,
    contract::Contract,
    samples::{self, Sample},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::python;

#[derive(clap::Args)]
pub struct Options {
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
    pub nodes: u32,
    /// Processes on each node; more than one train under torchrun, each on a GPU if it has one
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    processes: u32,
    /// A Python that has PyTorch [default: one that scull sets up in the state folder]
    #[arg(long, value_name = "PATH", env = "SCULL_PYTHON")]
    python: Option<PathBuf>,
}

/// How many samples both PyTorch and tract score, and by how much they may differ.
const CHECKS: usize = 32;
const TOLERANCE: f32 = 1e-3;

#[derive(Clone, Copy, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Network {
    /// Pools over nodes and convolves along time; the shipped model's kind
    Causal,
    /// The paper's, on its padded 512 × 120 matrix
    Paper,
    /// The same without the rows of zeros: the same scores, sooner
    PaperUnpadded,
}

impl Network {
    fn contract(self) -> Contract {
        match self {
            Network::Causal => Contract::causal(),
            Network::Paper => Contract::paper(),
            Network::PaperUnpadded => Contract { pad_nodes: false, ..Contract::paper() },
        }
    }
}

pub struct Trained {
    pub model: Model,
    pub onnx: Vec<u8>,
    pub facts: Value,
}

#[derive(Deserialize)]
struct Report {
    training: Map<String, Value>,
    /// PyTorch's scores for the first validation samples.
    expected: Vec<Vec<[f32; 3]>>,
}

/// Says where each sample lies in the file of values beside it.
#[derive(Default, Serialize)]
struct Index {
    channels: usize,
    columns: usize,
    scores: usize,
    rows: Vec<usize>,
    classes: Vec<u8>,
    ticks_per_score: Vec<f32>,
    ages: Vec<usize>,
}

pub fn train(args: &Options, periods: &Periods, state_dir: &Path) -> Result<Trained> {
    let python = args.python.clone().map_or_else(|| python::set_up(state_dir), Ok)?;
    let scratch = tempfile::Builder::new().prefix("training-").tempdir_in(state_dir)?;
    let (folder, contract) = (scratch.path(), args.network.contract());
    note!("Building the matrices of {} jobs", periods.fit.len() + periods.validate.len());
    // Rows of zeros change no score of these networks, and would be nearly all of the file. The
    // check below is on matrices that have them.
    let unpadded = Contract { pad_nodes: false, ..contract.clone() };
    write_samples(&unpadded, &periods.fit, &folder.join("fit"))?;
    write_samples(&unpadded, &periods.validate, &folder.join("validate"))?;
    let checks = first_samples(&contract, &periods.validate)?;
    let order = json!({
        "network": args.network, "contract": contract, "epochs": args.epochs, "seed": args.seed,
        "checks": checks.len(),
    });
    fs::write(folder.join("order.json"), order.to_string())?;

    python::train(&python, folder, args.nodes, args.processes)?;

    let path = folder.join("model.onnx");
    let model = Model::load(&path)?;
    let mut report: Report = serde_json::from_slice(&fs::read(folder.join("report.json"))?)?;
    let gap = widest_gap(&model, checks, &report.expected)?;
    ensure!(
        gap <= TOLERANCE,
        "tract's scores differ from PyTorch's by {gap}; the model is not saved"
    );
    report.training.insert("tract_differs_by".to_owned(), gap.into());
    Ok(Trained { model, onnx: fs::read(path)?, facts: report.training.into() })
}

fn write_samples(contract: &Contract, jobs: &[&WatchedJob], stem: &Path) -> Result<()> {
    let mut values = BufWriter::new(File::create(stem.with_extension("f32"))?);
    let mut index = Index::default();
    for job in jobs.iter().progress() {
        for sample in samples::of_job(contract, job)? {
            let (channels, rows, columns) = sample.matrix.dim();
            (index.channels, index.columns, index.scores) =
                (channels, columns, sample.stakes.len());
            index.rows.push(rows);
            index.ages.push(sample.age);
            index.classes.push(sample.class as u8);
            index.ticks_per_score.push(sample.ticks_per_score);
            for value in sample.matrix.iter().chain(&sample.stakes) {
                values.write_all(&value.to_le_bytes())?;
            }
        }
    }
    ensure!(!index.rows.is_empty(), "no step of {} jobs has enough readings to judge", jobs.len());
    values.flush()?;
    Ok(fs::write(stem.with_extension("json"), serde_json::to_vec(&index)?)?)
}

fn first_samples(contract: &Contract, jobs: &[&WatchedJob]) -> Result<Vec<Sample>> {
    let mut first = Vec::new();
    for job in jobs {
        first.extend(samples::of_job(contract, job)?);
        if first.len() >= CHECKS {
            break;
        }
    }
    first.truncate(CHECKS);
    Ok(first)
}

fn widest_gap(model: &Model, checks: Vec<Sample>, expected: &[Vec<[f32; 3]>]) -> Result<f32> {
    let network = model.network();
    let mut actual = Vec::new();
    for sample in checks {
        let scores = network.score_matrix(sample.matrix)?;
        actual.extend(scores.iter().flat_map(|p| [p.completed, p.failed, p.cancelled]));
    }
    let expected = expected.concat().concat();
    ensure!(actual.len() == expected.len(), "PyTorch and tract scored different numbers of ticks");
    Ok(actual.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max))
}
