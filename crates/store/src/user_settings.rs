//! What users have asked for with `scull level` and `scull keep`.

use std::collections::HashMap;

use anyhow::Result;
use rusqlite::params;
use scull_policy::{
    job::{Timestamp, submission_id, whole_job_id},
    level::Level,
};

use crate::Store;

/// Longer than a job waits and runs, and shorter than its id takes to come round again.
const KEPT_FOR_S: i64 = 60 * 86_400;

/// Users' default levels and kept jobs.
#[derive(Debug, Clone, Default)]
pub struct UserSettings {
    levels: HashMap<String, Level>,
    kept: HashMap<String, Vec<String>>,
}

impl UserSettings {
    /// The level of a user's jobs that name none.
    pub fn level_of(&self, user: &str) -> Option<Level> {
        self.levels.get(user).copied()
    }

    /// Whether this job, or the array that it is a task of, is to be left running.
    pub fn is_kept(&self, user: &str, id: &str) -> bool {
        let covers = |kept: &String| kept == whole_job_id(id) || kept == submission_id(id);
        self.kept.get(user).is_some_and(|kept| kept.iter().any(covers))
    }
}

impl Store {
    /// One user's wishes, or everyone's.
    pub fn user_settings(&self, user: Option<&str>) -> Result<UserSettings> {
        let pairs = |query: &str| {
            let mut select = self.connection.prepare_cached(query)?;
            select
                .query_map([user], |row| Ok((row.get(0)?, row.get(1)?)))?
                .collect::<Result<Vec<(String, String)>, _>>()
        };
        let mut wishes = UserSettings::default();
        for (user, level) in
            pairs("SELECT user, level FROM user_levels WHERE ?1 IS NULL OR user = ?1")?
        {
            wishes.levels.insert(user, level.parse().unwrap_or(Level::Off));
        }
        for (user, id) in pairs("SELECT user, job_id FROM kept WHERE ?1 IS NULL OR user = ?1")? {
            wishes.kept.entry(user).or_default().push(id);
        }
        Ok(wishes)
    }

    /// Sets a user's default level, or with `None` returns them to the site's.
    pub fn set_user_level(&self, user: &str, level: Option<Level>) -> Result<()> {
        match level {
            Some(level) => self.connection.execute(
                "INSERT OR REPLACE INTO user_levels VALUES (?, ?)",
                [user, level.name()],
            )?,
            None => self.connection.execute("DELETE FROM user_levels WHERE user = ?", [user])?,
        };
        Ok(())
    }

    /// Has a user's job, task or array left running.
    pub fn keep(&self, user: &str, id: &str, at: Timestamp) -> Result<()> {
        self.connection.execute("DELETE FROM kept WHERE at < ?", [at - KEPT_FOR_S])?;
        self.connection.execute(
            "INSERT OR REPLACE INTO kept VALUES (?, ?, ?)",
            params![whole_job_id(id), user, at],
        )?;
        Ok(())
    }
}
