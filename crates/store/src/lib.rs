//! Everything scull remembers, in one SQLite file in the state folder.

mod acts;
mod choices;
mod coverage;
mod emails;
mod endings;
mod facts;
mod holds;
mod instructions;
mod job_use;
mod job_writes;
mod jobs;
mod kept_hours;
mod log_lines;
mod model_registry;
mod node_events;
mod node_health;
mod node_power;
mod nodes;
mod opinions;
mod pause;
mod predictions;
mod progress;
mod recordings;
mod restore;
mod retention;
mod series;
mod sql;
mod stop_outcome;
mod training;
mod waste;

use std::{
    error::Error,
    fs::{self, DirBuilder, File},
    io::ErrorKind,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use nix::sys::statvfs::statvfs;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior, ffi};
use rusqlite_migration::{M, Migrations};

pub use acts::ActId;
pub use coverage::Basis;
pub use job_writes::{Match, Written};
pub use jobs::{Arrival, StepUsage};
pub use model_registry::{ModelRecord, ModelState, Policy};
pub use opinions::Opinion;

/// Each release only appends to this list, so an older store always opens.
const MIGRATIONS: &[M<'_>] = &[
    M::up(include_str!("../migrations/001-initial.sql")),
    M::up(include_str!("../migrations/002-nodes.sql")),
    M::up(include_str!("../migrations/003-logs.sql")),
    M::up(include_str!("../migrations/004-log-models.sql")),
    M::up(include_str!("../migrations/005-acts.sql")),
    M::up(include_str!("../migrations/006-progress.sql")),
    M::up(include_str!("../migrations/007-waste.sql")),
    M::up(include_str!("../migrations/008-faults.sql")),
    M::up(include_str!("../migrations/009-recordings.sql")),
    M::up(include_str!("../migrations/010-imports.sql")),
    M::up(include_str!("../migrations/011-one-engine.sql")),
    M::up(include_str!("../migrations/012-use.sql")),
    M::up(include_str!("../migrations/013-idle-power.sql")),
];
const FILE_NAME: &str = "scull.db";
const AFTER_DAMAGE: &str = "restore a backup, or move the file aside to start afresh";
const PAGE_BYTES: u64 = 4096;
/// How often, and how many times, a writer that waits asks for the lock: 30 s in all.
const RETRY: (Duration, i32) = (Duration::from_millis(5), 6000);
/// How long a bulk write may keep the others waiting.
const TURN: Duration = Duration::from_secs(1);

/// A connection to the store. Several processes may hold one at a time.
pub struct Store {
    connection: Connection,
    state_dir: PathBuf,
    /// The state folder, on which every connection holds a shared lock.
    presence: File,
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
        Self::connect(state_dir).with_context(|| {
            let why = if Store::is_disk_full(state_dir) { ", whose disk is full" } else { "" };
            format!("can't open the store {}{why}", state_dir.join(FILE_NAME).display())
        })
    }

    /// Opens a store that must be there already, so that a mistyped folder isn't taken for an empty one.
    pub fn open_existing(state_dir: &Path) -> Result<Store> {
        Self::ensure_exists(state_dir).and_then(|()| Self::open(state_dir))
    }

    /// Whether the modes of the folder and the file let anyone read it.
    pub fn is_public(state_dir: &Path) -> bool {
        let allows = |path: &Path, bits| path.metadata().is_ok_and(|it| it.mode() & bits != 0);
        allows(state_dir, 0o001) && allows(&state_dir.join(FILE_NAME), 0o004)
    }

    fn ensure_exists(state_dir: &Path) -> Result<()> {
        let path = state_dir.join(FILE_NAME);
        if path.exists() {
            return Ok(());
        }
        let nearest = state_dir.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."));
        let folder = state_dir.display();
        ensure!(
            nix::unistd::access(nearest, nix::unistd::AccessFlags::W_OK).is_ok(),
            "{folder} holds no scull data that you may read. This command is for an admin, as the agent's user \
             on its host; for your own jobs, try `scull status`, `scull explain JOB` or `scull waste`"
        );
        bail!(
            "{folder} holds no scull data; run `scull import` first, or name another folder with --state"
        )
    }

    /// Makes the file if it is missing. SQLite would take an empty one for a new store, and fill
    /// a page that was cut short with zeros.
    fn ensure_file(state_dir: &Path) -> Result<()> {
        let path = state_dir.join(FILE_NAME);
        let is_whole =
            || path.metadata().is_ok_and(|it| it.len() > 0 && it.len() % PAGE_BYTES == 0);
        if is_whole() {
            return Ok(());
        }
        let _sole_setup = Self::lock_setup(state_dir);
        // The folder may be one that others can read. SQLite gives its journal this file's mode.
        match File::options().write(true).create_new(true).mode(0o600).open(&path).map(drop) {
            Ok(()) => {
                let made = Connection::open(&path)
                    .and_then(|it| it.pragma_update(None, "journal_mode", "WAL"));
                Ok(made.inspect_err(|_| _ = fs::remove_file(&path))?)
            }
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
            Err(_) if is_whole() => Ok(()),
            Err(_) => bail!("it is empty or cut short, so records are missing; {AFTER_DAMAGE}"),
        }
    }

    /// SQLite makes no process wait for another that sets the same file up.
    fn lock_setup(state_dir: &Path) -> Option<File> {
        let path = state_dir.join("setup.lock");
        File::create(&path).or_else(|_| File::open(&path)).ok().inspect(|file| _ = file.lock())
    }

    fn connect(state_dir: &Path) -> Result<Store> {
        Self::ensure_file(state_dir)?;
        let mut connection = Connection::open(state_dir.join(FILE_NAME))?;
        connection.busy_handler(Some(|tries| {
            sleep(RETRY.0);
            tries < RETRY.1
        }))?;
        // Every statement goes through the cache, which by default holds only 16.
        connection.set_prepared_statement_cache_capacity(128);
        // A decision must be on disk before scull acts on it.
        connection.pragma_update(None, "synchronous", "FULL")?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(
            version as usize <= MIGRATIONS.len(),
            "a newer scull wrote it (format {version}); upgrade this one"
        );
        // A backup is not in WAL mode yet.
        let mode: String = connection.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
        if (version as usize) < MIGRATIONS.len() || mode != "wal" {
            let _sole_setup = Self::lock_setup(state_dir);
            connection.pragma_update(None, "journal_mode", "WAL")?;
            Migrations::from_slice(MIGRATIONS).to_latest(&mut connection).map_err(|error| {
                anyhow!(
                    "can't update its format: {}",
                    without_sql(error.source().unwrap_or(&error))
                )
            })?;
        }
        // A folder that takes no new file or no lock can still be read.
        File::create_new(state_dir.join(pause::NOT_PAUSED)).ok();
        let presence = File::open(state_dir)?;
        presence.lock_shared().ok();
        Ok(Store { connection, state_dir: state_dir.to_owned(), presence })
    }

    /// The folder that it is in.
    pub fn state_dir(&self) -> &Path {
        &self.state_dir
    }

    /// Whether this user may open the store in a folder and write to it.
    pub fn is_writable(state_dir: &Path) -> bool {
        // Not by opening it: closing a file drops the locks that SQLite holds on it.
        nix::unistd::access(&state_dir.join(FILE_NAME), nix::unistd::AccessFlags::W_OK).is_ok()
    }

    /// Whether a folder's disk has no room left.
    pub fn is_disk_full(state_dir: &Path) -> bool {
        statvfs(state_dir).is_ok_and(|disk| disk.blocks() > 0 && disk.blocks_available() == 0)
    }

    /// Fails if SQLite finds the file damaged.
    pub fn verify(&self) -> Result<()> {
        let verdict: String = self.value("PRAGMA quick_check(1)", [])?;
        ensure!(verdict == "ok", "the store is damaged: {verdict}");
        Ok(())
    }

    /// Writes the store as it stands at one moment into another state folder. Writers don't wait.
    pub fn copy_into(&self, state_dir: &Path) -> Result<()> {
        let path = state_dir.join(FILE_NAME);
        self.write("VACUUM INTO ?", [path.to_str().context("its name is not UTF-8")?])?;
        Self::connect(state_dir)?.set_json_fact(pause::FACT, &self.paused_since()?)
    }

    /// Its size on disk.
    pub fn bytes(&self) -> Result<i64> {
        self.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [])
    }

    /// Runs `work` so that all its writes are kept or none is, even if the process is killed.
    /// Every other writer waits meanwhile, so it must be short and must not wait for anything.
    pub fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        let result = work()?;
        transaction.commit()?;
        Ok(result)
    }

    /// Writes many items, each of them whole. While no other connection is open they are all one
    /// transaction; otherwise it commits every second, and lets the others write.
    pub fn in_turns<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        // Or a long transaction writes each page of an index many times over.
        self.connection.pragma_update(None, "cache_size", -32_000)?;
        let mut items = items.into_iter();
        let mut take_turn = || {
            let mut checked = Instant::now();
            for item in items.by_ref() {
                write(item)?;
                if checked.elapsed() > TURN {
                    if !self.is_alone() {
                        return Ok(true);
                    }
                    checked = Instant::now();
                }
            }
            Ok(false)
        };
        while self.atomically(&mut take_turn)? {
            sleep(4 * RETRY.0);
        }
        Ok(())
    }

    fn is_alone(&self) -> bool {
        let is_alone = self.presence.try_lock().is_ok();
        self.presence.lock_shared().ok();
        is_alone
    }
}

/// An error and its causes, with none of SQLite's own terms.
pub fn in_plain_words(error: &anyhow::Error) -> String {
    error.chain().map(without_sql).dedup().join(": ")
}

fn without_sql(error: &(dyn Error + 'static)) -> String {
    let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    let code = code.or(error.downcast_ref::<ffi::Error>().map(|it| it.code));
    match error.downcast_ref() {
        _ if matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) => {
            format!("{FILE_NAME} is damaged; {AFTER_DAMAGE}")
        }
        Some(rusqlite::Error::SqlInputError { msg, .. }) => msg.clone(),
        _ => error.to_string(),
    }
}
