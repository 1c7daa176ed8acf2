//! What the bounds on training cost: each model is fitted with and without them on the first four
//! fifths of a stored history, and scored on the rest.

use std::path::PathBuf;

use anyhow::{Context, Result};
use scull_cluster::{Accounting, Inventory};
use scull_engine::Moment;
use scull_history_model::{Kind, Settings, Site, showing, train};
use scull_store::{StepUsage, Store};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    state: PathBuf,
}

pub fn run(args: &Args) -> Result<Value> {
    let jobs = Store::open_existing(&args.state)?.training_history(StepUsage::LeftOut)?;
    let cut = jobs.get(jobs.len() * 4 / 5).context("the history is empty")?.submit;
    let known: Vec<_> = jobs.iter().filter(|job| job.end < cut).cloned().collect();
    let (inventory, mut rows) = (&Inventory::default(), Vec::new());
    let bounded = Settings::new(Accounting::default(), 0);
    // A tree's bound bites only on steps, which are many. Boosting's bites at every moment.
    for (moment, kind) in [(Moment::Step, Kind::Tree), (Moment::Launch, Kind::Boosting)] {
        let (mut bounded, mut whole) = (bounded.clone(), bounded.clone());
        (bounded.kind, whole.kind, whole.most_values) = (kind, kind, usize::MAX);
        if kind == Kind::Boosting {
            whole.most_boosted = usize::MAX;
        }
        let measure = |settings: &Settings| {
            let fit = train(Site { jobs: &known, inventory }, moment, settings)?;
            let later = showing(Site { jobs: &jobs, inventory }, moment, settings, &fit.model, cut);
            anyhow::Ok(json!({ "cases": fit.samples, "auc": later.auc }))
        };
        rows.push(json!({ "at": moment, "model": kind, "bounded": measure(&bounded)?, "whole": measure(&whole)? }));
    }
    Ok(rows.into())
}
