//! `scull train static`: fits a model for each moment that has enough history.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use scull_engine::Moment;
use scull_history_model::{FeatureSet, Kind, Site, StaticModel, train};
use scull_report::static_training::{Trained, Training};
use scull_store::{Policy, StepUsage, Store};

use crate::{
    context::{Context, now},
    model_registry::{self, NewModel},
    static_site,
};

#[derive(clap::Args)]
pub struct Args {
    /// The kind of model that decides
    #[arg(long, value_enum, default_value_t = Kind::Tree)]
    model: Kind,
    /// The sets it may read: Configuration, User history, Topology, Hardware [default: C,U,T,H]
    #[arg(long, value_delimiter = ',', value_name = "SETS")]
    features: Vec<FeatureSet>,
    /// Don't put it in force; `scull retrain` does that if it proves better
    #[arg(long)]
    shadow: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    context.print(&train_and_save(args, context)?, Training::text)
}

/// Trains a model in shadow, and gives its name.
pub fn in_shadow(context: &Context, model: Kind) -> Result<String> {
    Ok(train_and_save(Args { model, features: Vec::new(), shadow: true }, context)?.name)
}

fn train_and_save(args: Args, context: &Context) -> Result<Training> {
    let settings = static_site::settings(&context.config, args.model, &args.features);
    settings.ensure_live()?;
    let store = Store::open_existing(&context.state_dir)?;
    let jobs = store.training_history(StepUsage::LeftOut)?;
    let inventory = static_site::inventory(&context.config, &store, &jobs)?;
    let mut launch_auc = None;
    let previous = store.load_active::<StaticModel>(Policy::Static).unwrap_or_else(|error| {
        note!("The previous model is replaced unread: {}", error.root_cause());
        None
    });

    let simulated = store.is_simulated()?;
    let mut model = StaticModel { trained_at: now(), simulated, moments: BTreeMap::new() };
    let (mut moments, mut not_trained) = (BTreeMap::new(), BTreeMap::new());
    for moment in Moment::STATIC {
        if !args.shadow {
            note!("Fitting the {} model", moment.name());
        }
        match train(Site { jobs: &jobs, inventory: &inventory }, moment, &settings) {
            Ok(fit) => {
                if moment == Moment::Launch {
                    launch_auc = fit.quality[settings.kind as usize].auc;
                }
                let before =
                    previous.as_ref().and_then(|(_, previous)| previous.moments.get(&moment));
                moments.insert(moment, Trained::of(&fit, before));
                model.moments.insert(moment, fit.model);
            }
            Err(why) => drop(not_trained.insert(moment, why.to_string())),
        }
    }
    ensure!(!moments.is_empty(), "nothing was fitted: {}", not_trained[&Moment::Launch]);
    let name = model_registry::save(&store, NewModel::Static(&model), launch_auc, args.shadow)?;
    Ok(Training { name, in_shadow: args.shadow, simulated, moments, not_trained })
}
