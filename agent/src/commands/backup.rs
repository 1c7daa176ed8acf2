//! `scull backup`: a copy of the state folder that is whole, even while the agent writes.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use scull_cluster::{count, number};
use scull_store::Store;
use serde::Serialize;

use crate::{context::Context, model_registry};

#[derive(clap::Args)]
pub struct Args {
    /// A new folder. It is a state folder itself: name it with --state, or move it into place
    #[arg(value_name = "DIR")]
    to: PathBuf,
}

#[derive(Serialize)]
struct Backup {
    folder: PathBuf,
    store_bytes: i64,
    model_files: u64,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let store = Store::open_existing(&context.state_dir)?;
    let backup = back_up(&store, &args.to)
        .with_context(|| format!("no backup was made in {}", args.to.display()))?;
    context.print(&backup, |it| {
        let (megabytes, files) = (it.store_bytes as f64 / 1e6, count(it.model_files, "model file"));
        format!("Backed up {} MB and {files} to {}.", number(megabytes), it.folder.display())
    })
}

/// Built beside its place and then renamed, so that a backup that is there is whole.
fn back_up(store: &Store, to: &Path) -> Result<Backup> {
    let folder = std::path::absolute(to)?;
    ensure!(fs::read_dir(&folder).into_iter().flatten().next().is_none(), "it is not empty");
    let parent = folder.parent().context("it has no parent folder")?;
    let draft = tempfile::Builder::new()
        .prefix(".scull-backup-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir_in(parent)?;
    store.copy_into(draft.path())?;
    let copy = Store::open_existing(draft.path())?;
    copy.verify()?;

    // The copy says which files belong to it, whatever has been trained since.
    let model_files = model_registry::copy_files(store.state_dir(), &copy)?;
    let store_bytes = copy.bytes()?;
    drop(copy);
    for entry in fs::read_dir(draft.path())? {
        File::open(entry?.path())?.sync_all()?;
    }
    fs::rename(draft.path(), &folder)?;
    File::open(parent)?.sync_all()?;
    Ok(Backup { folder, store_bytes, model_files })
}
