//! What owners and admins have told scull.

use anyhow::Result;
use rusqlite::{ToSql, params};
use scull_cluster::{Level, Timestamp};
use scull_engine::{Instructions, OverBudget, REPEAT_WINDOW_S};

use crate::Store;

/// Longer than a job waits and runs, and shorter than its id takes to come round again.
const KEPT_FOR_S: i64 = 60 * 86_400;

impl Store {
    /// Those that bear on one user's jobs, or on everyone's.
    pub fn instructions(&self, user: Option<&str>, now: Timestamp) -> Result<Instructions> {
        let pairs = |query: &str, values: &[&dyn ToSql]| {
            self.rows::<(String, String), Vec<_>>(
                &format!("{query} (?1 IS NULL OR user = ?1)"),
                values,
                |row| row.try_into(),
            )
        };
        let (is_paused, over_budget) = (self.paused_since()?.is_some(), self.over_budget()?);
        let mut all = Instructions {
            is_paused,
            over_budget,
            restored_at: self.restored_at()?,
            ..Instructions::default()
        };
        for (user, level) in pairs("SELECT user, level FROM user_levels WHERE", &[&user])? {
            all.levels.insert(user, level.parse().unwrap_or(Level::Off));
        }
        for (user, id) in pairs("SELECT user, job_id FROM kept WHERE", &[&user])? {
            all.kept.entry(user).or_default().insert(id);
        }
        let query = "SELECT user, name, work FROM opinions
                     WHERE NOT was_right AND at >= ?2 AND (?1 IS NULL OR user = ?1)";
        let wrong: Vec<(String, String, Option<String>)> =
            self.rows(query, params![user, now - REPEAT_WINDOW_S], |row| row.try_into())?;
        for (user, name, work) in wrong {
            all.called_wrong.entry(user).or_default().push((name, work));
        }
        Ok(all)
    }

    /// The levels that only notify.
    pub fn over_budget(&self) -> Result<Vec<OverBudget>> {
        Ok(self.json_fact("over_budget")?.unwrap_or_default())
    }

    /// See [`Store::over_budget`].
    pub fn set_over_budget(&self, levels: &[OverBudget]) -> Result<()> {
        self.set_json_fact("over_budget", &levels)
    }

    /// Lets every level stop jobs again, until jobs that are spared from now on say otherwise.
    pub fn restore_budgets(&self, now: Timestamp) -> Result<()> {
        self.set_json_fact("budgets_since", &now)?;
        self.set_over_budget(&[])
    }

    /// When that was last done.
    pub fn budgets_since(&self) -> Result<Timestamp> {
        Ok(self.json_fact("budgets_since")?.unwrap_or(0))
    }

    /// Sets a user's default level, or with `None` returns them to the site's.
    pub fn set_user_level(&self, user: &str, level: Option<Level>) -> Result<()> {
        self.atomically(|| {
            match level {
                Some(level) => self.write(
                    "INSERT OR REPLACE INTO user_levels VALUES (?, ?)",
                    [user, level.name()],
                )?,
                None => self.write("DELETE FROM user_levels WHERE user = ?", [user])?,
            }
            self.stamp_word()
        })
    }

    /// Has a user's job, task or array left running.
    pub fn keep(&self, user: &str, id: &str, at: Timestamp) -> Result<()> {
        self.atomically(|| {
            self.write("DELETE FROM kept WHERE at < ?", [at - KEPT_FOR_S])?;
            self.write("INSERT OR REPLACE INTO kept VALUES (?, ?, ?)", params![id, user, at])?;
            self.stamp_word()
        })
    }
}
