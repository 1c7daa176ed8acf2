//! The admin's pause. It is a file beside the database, so that neither another writer nor a full
//! disk can hold it up.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::Path,
};

use anyhow::{Context, Result};
use scull_cluster::Timestamp;

use crate::Store;

const PAUSED: &str = "paused";
/// Renamed to [`PAUSED`] and back: a full disk may refuse even an empty new file.
pub(crate) const NOT_PAUSED: &str = "not-paused";
/// Where a backup keeps a pause.
pub(crate) const FACT: &str = "paused_since";

impl Store {
    /// Pauses all acts, without waiting for the database.
    pub fn pause(state_dir: &Path) -> Result<()> {
        Store::ensure_exists(state_dir)?;
        let path = state_dir.join(PAUSED);
        if !path.exists() && fs::rename(state_dir.join(NOT_PAUSED), &path).is_err() {
            File::create(&path).with_context(|| format!("can't make {}", path.display()))?;
        }
        File::open(state_dir)?.sync_all()?;
        Ok(())
    }

    /// Ends a pause, if there is one.
    pub fn resume(&self) -> Result<()> {
        if self.json_fact::<Option<Timestamp>>(FACT)?.flatten().is_some() {
            self.set_json_fact(FACT, &None::<Timestamp>)?;
        }
        let path = self.state_dir.join(PAUSED);
        if path.try_exists()? {
            fs::rename(&path, self.state_dir.join(NOT_PAUSED))
                .with_context(|| format!("can't rename {}", path.display()))?;
        }
        Ok(())
    }

    /// Since when all acts have been paused, if they are.
    pub fn paused_since(&self) -> Result<Option<Timestamp>> {
        let by_file = match fs::metadata(self.state_dir.join(PAUSED)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            found => Some(found?.ctime()),
        };
        Ok(self.json_fact(FACT)?.flatten().or(by_file))
    }
}
