//! The life of every trained model: saved, put in force, rolled back and forgotten.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use scull_history_model::StaticModel;
use scull_store::{ModelRecord, ModelState, Policy, Store};
use tempfile::NamedTempFile;

use crate::context::now;

/// A model that has just been trained.
pub enum NewModel<'a> {
    Static(&'a StaticModel),
    /// Its name, and its ONNX file in the state folder.
    Dynamic(&'a str, NamedTempFile),
    Logs(&'a scull_logs::Model),
}

/// Where a dynamic model is kept, in force or not.
pub fn archive_path(state_dir: &Path, name: &str) -> PathBuf {
    state_dir.join("models").join(format!("{name}.onnx"))
}

/// The copy of the dynamic model in force.
pub fn active_path(state_dir: &Path) -> PathBuf {
    state_dir.join("dynamic.onnx")
}

/// Keeps a model, in shadow or in force, and gives its name. Only one of a policy is in shadow.
pub fn save(
    store: &Store,
    model: NewModel<'_>,
    validated_auc: Option<f64>,
    in_shadow: bool,
) -> Result<String> {
    let record = store.atomically(|| {
        let knows_until = match model {
            NewModel::Logs(model) => model.period[1],
            _ => store.latest_end()?,
        };
        let (policy, name) = match model {
            NewModel::Static(model) => (Policy::Static, store.put_static_model(model)?),
            NewModel::Logs(model) => (Policy::Logs, store.put_log_model(model)?),
            NewModel::Dynamic(name, file) => {
                let path = archive_path(store.state_dir(), name);
                path.parent().map(fs::create_dir_all).transpose()?;
                file.persist(&path).with_context(|| format!("can't write {}", path.display()))?;
                (Policy::Dynamic, name.to_owned())
            }
        };
        if let Some(older) = store.model_in(policy, ModelState::Shadow)? {
            let (state, note) = (ModelState::Rejected, format!("overtaken by {name}"));
            store.put_model_record(&ModelRecord { state, note, ..older })?;
        }
        let record = ModelRecord {
            name,
            policy,
            trained_at: now(),
            knows_until,
            state: ModelState::Shadow,
            validated_auc,
            note: String::new(),
            drift: None,
        };
        store.put_model_record(&record).map(|()| record)
    })?;
    if !in_shadow {
        activate(store, record.clone())?;
    }
    Ok(record.name)
}

/// Puts a model in force, if it still loads. A running agent takes it up at its next tick.
pub fn activate(store: &Store, record: ModelRecord) -> Result<()> {
    match record.policy {
        Policy::Static => drop(store.load_model::<StaticModel>(&record.name)?),
        Policy::Logs => drop(store.load_model::<scull_logs::Model>(&record.name)?),
        Policy::Dynamic => {
            let archived = archive_path(store.state_dir(), &record.name);
            scull_inference::Model::load(&archived)?;
            copy_file(&archived, &active_path(store.state_dir()))?;
        }
    }
    store.put_model_record(&ModelRecord { state: ModelState::Active, ..record })
}

/// Returns to the model before the active one, and gives its name; `None` if there was none.
pub fn roll_back(store: &Store, policy: Policy) -> Result<Option<String>> {
    let active = store.active_model(policy)?;
    let active =
        active.with_context(|| format!("no trained {} model is in force", policy.name()))?;
    let previous = store.model_in(policy, ModelState::Retired)?;
    match &previous {
        Some(previous) => activate(store, previous.clone())?,
        None if policy == Policy::Dynamic => remove_if_there(&active_path(store.state_dir()))?,
        None => {}
    }
    store.put_model_record(&ModelRecord { state: ModelState::RolledBack, ..active })?;
    Ok(previous.map(|record| record.name))
}

/// Forgets the older models that `scull retrain` made, with their files.
pub fn forget(store: &Store, kept: usize) -> Result<()> {
    store.forget_models(kept, |name| remove_if_there(&archive_path(store.state_dir(), name)))
}

/// Gives a copy of a store the files that it names, and says how many models they are.
pub fn copy_files(state_dir: &Path, copy: &Store) -> Result<u64> {
    let mut models = copy.models()?;
    models.retain(|record| record.policy == Policy::Dynamic);
    for record in &models {
        let source = archive_path(state_dir, &record.name);
        copy_file(&source, &archive_path(copy.state_dir(), &record.name))?;
        if record.state == ModelState::Active {
            copy_file(&source, &active_path(copy.state_dir()))?;
        }
    }
    Ok(models.len() as u64)
}

/// By way of a new file, since the agent may be reading the old one.
fn copy_file(from: &Path, to: &Path) -> Result<()> {
    let folder = to.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    let copy = NamedTempFile::new_in(folder)?;
    fs::copy(from, &copy).with_context(|| format!("can't copy {}", from.display()))?;
    Ok(copy.persist(to)?.sync_all()?)
}

fn remove_if_there(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}
