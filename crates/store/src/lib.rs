//! Everything scull remembers, in one SQLite file in the state folder.

mod choices;
mod coverage;
mod decisions;
mod emails;
mod endings;
mod facts;
mod interventions;
mod jobs;
mod lineage;
mod models;
mod node_acts;
mod node_events;
mod node_health;
mod nodes;
mod opinions;
mod predictions;
mod retention;
mod series;
mod stop_outcome;
mod training;
mod user_settings;

use std::{fs::DirBuilder, os::unix::fs::DirBuilderExt, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, Row, Transaction, TransactionBehavior, types::Type};
use rusqlite_migration::{M, Migrations};
use serde::de::DeserializeOwned;

pub use choices::{Choice, ChoiceKey};
pub use coverage::Basis;
pub use decisions::DecisionId;
pub use interventions::InterventionId;
pub use jobs::{Arrival, StepUsage};
pub use lineage::{ModelRecord, Policy, Standing};
pub use node_acts::ActId;
pub use opinions::Opinion;
pub use user_settings::UserSettings;

/// Each release only appends to this list, so an older store always opens.
const MIGRATIONS: &[M<'_>] = &[
    M::up(include_str!("../migrations/001-initial.sql")),
    M::up(include_str!("../migrations/002-nodes.sql")),
    M::up(include_str!("../migrations/003-logs.sql")),
];
const FILE_NAME: &str = "scull.db";

/// A connection to the store. Several processes may hold one at a time.
pub struct Store {
    connection: Connection,
}

impl Store {
    /// Opens the store in a state folder, making both if they are missing.
    pub fn open(state_dir: &Path) -> Result<Store> {
        // The folder holds every user's jobs.
        DirBuilder::new().recursive(true).mode(0o700).create(state_dir).with_context(|| {
            format!(
                "can't make the state folder {}; name another with --state",
                state_dir.display()
            )
        })?;
        let path = state_dir.join(FILE_NAME);
        Self::connect(&path).with_context(|| format!("can't open the store {}", path.display()))
    }

    /// Opens a store that must be there already, so that a mistyped folder isn't taken for an empty one.
    pub fn open_existing(state_dir: &Path) -> Result<Store> {
        let path = state_dir.join(FILE_NAME);
        ensure!(
            path.try_exists().with_context(|| format!("can't read {}", path.display()))?,
            "{} holds no scull data; run `scull import` first, or name another folder with --state",
            state_dir.display()
        );
        Self::open(state_dir)
    }

    fn connect(path: &Path) -> Result<Store> {
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(30))?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        // A decision must be on disk before scull acts on it.
        connection.pragma_update(None, "synchronous", "FULL")?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(
            version as usize <= MIGRATIONS.len(),
            "a newer scull wrote it (format {version}); upgrade this one"
        );
        if (version as usize) < MIGRATIONS.len() {
            Migrations::from_slice(MIGRATIONS).to_latest(&mut connection)?;
        }
        Ok(Store { connection })
    }

    /// Another connection to the same store.
    pub fn reopen(&self) -> Result<Store> {
        Self::connect(Path::new(self.connection.path().context("the store has no file")?))
    }

    /// Whether this user may open the store in a folder and write to it.
    pub fn is_writable(state_dir: &Path) -> bool {
        // Not by opening it: closing a file drops the locks that SQLite holds on it.
        nix::unistd::access(&state_dir.join(FILE_NAME), nix::unistd::AccessFlags::W_OK).is_ok()
    }

    /// Fails if SQLite finds the file damaged.
    pub fn verify(&self) -> Result<()> {
        let verdict: String =
            self.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        ensure!(verdict == "ok", "the store is damaged: {verdict}");
        Ok(())
    }

    /// Writes the store as it stands at one moment into another state folder. Writers don't wait.
    pub fn copy_into(&self, state_dir: &Path) -> Result<()> {
        let path = state_dir.join(FILE_NAME);
        self.connection
            .execute("VACUUM INTO ?", [path.to_str().context("its name is not UTF-8")?])?;
        Ok(())
    }

    /// Its size on disk.
    pub fn bytes(&self) -> Result<i64> {
        let query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        Ok(self.connection.query_row(query, [], |row| row.get(0))?)
    }

    /// Runs `work` so that all its writes are kept or none is, even if the process is killed.
    pub fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        let result = work()?;
        transaction.commit()?;
        Ok(result)
    }
}

fn json_column<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
    })
}
