//! `scull logs predict`.

use anyhow::Result;
use itertools::Itertools;
use scull_logs::{Nodes, Prediction, SKEW_S, Tenancy};
use scull_report::logs::{SIMULATED, prediction};
use scull_store::Store;
use serde::Serialize;

use super::files::Files;
use crate::{context::Context, log_site};

#[derive(Serialize)]
struct Predicted {
    simulated: bool,
    predictions: Vec<Joined>,
}

#[derive(Serialize)]
struct Joined {
    #[serde(flatten)]
    prediction: Prediction,
    jobs: Vec<String>,
}

pub fn run(files: Files, context: &Context) -> Result<()> {
    let store = Store::open(&context.state_dir)?;
    let model = log_site::model(&store)?;
    let mut corpus = files.corpus(model.settings.clone(), model.miner(), &store, context)?;
    let predictions = model.predict(&mut corpus)?;

    let (mut nodes, mut tenancy) = (Nodes::default(), Tenancy::default());
    if let (Some(first), Some(last)) = (predictions.first(), predictions.last()) {
        for job in store.ended_since(first.at - SKEW_S)? {
            if let Some(start) = job.start.filter(|&start| start <= last.at + SKEW_S) {
                tenancy.add(&mut nodes, &job.id, &job.node_list, [start, job.end]);
            }
        }
    }
    let join = |prediction: Prediction| {
        let jobs = nodes.find(&prediction.node).map(|node| tenancy.jobs_at(node, prediction.at));
        Joined { jobs: jobs.into_iter().flatten().map(str::to_owned).collect(), prediction }
    };
    let simulated = model.simulated || corpus.is_simulated();
    let predicted =
        Predicted { simulated, predictions: predictions.into_iter().map(join).collect() };
    context.print(&predicted, |Predicted { predictions, .. }| {
        let all = predictions.iter().map(|it| prediction(&it.prediction, &it.jobs)).join("\n");
        let body = if all.is_empty() { "No failure is predicted." } else { &all };
        format!("{}{body}", if simulated { SIMULATED } else { "" })
    })
}
