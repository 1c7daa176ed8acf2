//! `scull models` and `scull rollback`.

use anyhow::Result;
use clap::ValueEnum;
use scull_report::{Columns, date_and_time};
use scull_store::{ModelRecord, Policy, Store};
use serde_json::json;

use crate::{context::Context, model_registry};

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// Whose model
    #[arg(value_enum)]
    policy: Which,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Which {
    Static,
    Dynamic,
    Logs,
}

pub fn list(context: &Context) -> Result<()> {
    context.print(&Store::open_existing(&context.state_dir)?.models()?, |records| {
        let note = |record: &&ModelRecord| match &record.drift {
            Some(drift) => format!("{}; DRIFT: {drift}", record.note),
            None => record.note.clone(),
        };
        if records.is_empty() {
            return "No model has been trained here.".to_owned();
        }
        Columns::of(records)
            .with("Model", |record| &record.name)
            .with("Policy", |record| record.policy.name())
            .with("Trained", |record| date_and_time(record.trained_at))
            .with("Standing", |record| record.state.name())
            .with("On later jobs", note)
            .text()
    })
}

pub fn roll_back(args: RollbackArgs, context: &Context) -> Result<()> {
    let policy = match args.policy {
        Which::Static => Policy::Static,
        Which::Dynamic => Policy::Dynamic,
        Which::Logs => Policy::Logs,
    };
    let active = model_registry::roll_back(&Store::open_existing(&context.state_dir)?, policy)?;
    context.print(&json!({ "policy": policy, "active": active }), |_| match (&active, policy) {
        (Some(name), _) => format!("{name} is in force again."),
        (None, Policy::Static) => {
            "No static model is in force now, so every job passes.".to_owned()
        }
        (None, Policy::Dynamic) => "The shipped model is in force again.".to_owned(),
        (None, Policy::Logs) => "No log model is in force now, so nothing is predicted.".to_owned(),
    })
}
