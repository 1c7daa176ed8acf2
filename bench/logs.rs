//! Templates and prediction as the agent does them, on lines that are already in memory, as the
//! peer's are.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::Result;
use scull_log_input::{Counts, Line, Options};
use scull_logs::{Corpus, Miner, Model, Nodes, Predictor, Settings};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// The log that the model is learned from
    #[arg(long)]
    past: PathBuf,
    #[arg(long, default_value_t = 5)]
    runs: usize,
    log: PathBuf,
}

fn read(log: &Path, mut visit: impl FnMut(&Line<'_>) -> Result<()>) -> Result<()> {
    scull_log_input::read(log, &Options::default(), &mut Counts::default(), &mut visit)
}

pub fn run(args: &Args) -> Result<Value> {
    let mut past = Corpus::new(Settings::default(), Miner::default(), Nodes::default())?;
    read(&args.past, |line| past.add(line.at, &line.host, Some(&line.program), &line.message))?;
    let (model, mut lines) = (Model::learn(past, 28 * 86_400)?, Vec::new());
    read(&args.log, |line| {
        lines.push((line.at, line.host.to_string(), line.message.to_string()));
        Ok(())
    })?;
    let (mut seconds, mut predictions) = (Vec::new(), Vec::new());
    for _ in 0..args.runs {
        predictions.clear();
        let began = Instant::now();
        let (mut predictor, mut nodes) = (Predictor::open(&model)?, Nodes::default());
        for (at, host, message) in &lines {
            let node = nodes.find_or_admit(host).unwrap_or_else(|| nodes.admit("unnamed"));
            predictor.read(*at, (&nodes, node), message, &mut predictions);
        }
        seconds.push(began.elapsed().as_secs_f64());
    }
    Ok(json!({ "seconds": seconds, "lines": lines.len(), "predictions": predictions.len() }))
}
