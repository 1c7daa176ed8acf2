//! Tells that the store is a copy, which may lack what owners have said since it was made.
//!
//! A file beside the database is written at each such word, and the database keeps that file's inode
//! and change time. No copy of either file has both, however it was made.

use std::{fs, os::unix::fs::MetadataExt};

use anyhow::Result;
use scull_cluster::Timestamp;

use crate::Store;

const STAMP_FILE: &str = "last-word";
const STAMP_FACT: &str = "last_word";
const RESTORED_FACT: &str = "restored_at";

impl Store {
    /// For an agent as it starts. Gives whether it is the first since a restore. `seems_moved` is
    /// for a store that has no stamp yet.
    pub fn notice_restore(&self, seems_moved: bool, now: Timestamp) -> Result<bool> {
        self.atomically(|| {
            let is_restored = self.has_own_stamp()?.map_or(seems_moved, |is_own| !is_own);
            if is_restored {
                self.set_json_fact(RESTORED_FACT, &now)?;
            }
            self.stamp().map(|()| is_restored)
        })
    }

    /// When an agent first ran after the last restore.
    pub fn restored_at(&self) -> Result<Option<Timestamp>> {
        self.json_fact(RESTORED_FACT)
    }

    /// To follow each word of an owner's. A copy stays one until an agent has noticed that.
    pub(crate) fn stamp_word(&self) -> Result<()> {
        if self.has_own_stamp()? == Some(true) { self.stamp() } else { Ok(()) }
    }

    /// `None` if no agent has stamped this store.
    fn has_own_stamp(&self) -> Result<Option<bool>> {
        Ok(self.json_fact::<String>(STAMP_FACT)?.map(|kept| Some(kept) == self.read_stamp()))
    }

    /// It is written in place, so that it stays the agent's when root says a word.
    fn stamp(&self) -> Result<()> {
        fs::write(
            self.state_dir.join(STAMP_FILE),
            "This file tells scull.db from a copy of it.\n",
        )?;
        self.set_json_fact(STAMP_FACT, &self.read_stamp().unwrap_or_default())
    }

    fn read_stamp(&self) -> Option<String> {
        let file = fs::metadata(self.state_dir.join(STAMP_FILE)).ok()?;
        Some(format!("{} {}.{}", file.ino(), file.ctime(), file.ctime_nsec()))
    }
}

#[cfg(test)]
mod tests {
    use std::{thread::sleep, time::Duration};

    use super::*;

    #[test]
    fn a_backup_and_an_older_database_are_both_noticed_once_but_a_restart_is_not() {
        let [live, backup] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let store = Store::open(live.path()).unwrap();
        assert!(!store.notice_restore(false, 10).unwrap());
        store.copy_into(backup.path()).unwrap();
        // A file's change time has the kernel's coarse clock.
        sleep(Duration::from_millis(20));
        store.keep("ann", "7", 20).unwrap();
        assert!(!store.notice_restore(true, 30).unwrap());
        drop(store);

        fs::copy(backup.path().join("scull.db"), live.path().join("scull.db")).unwrap();
        for folder in [live.path(), backup.path()] {
            let store = Store::open(folder).unwrap();
            store.keep("bob", "8", 35).unwrap();
            assert_eq!(
                [40, 50].map(|now| store.notice_restore(false, now).unwrap()),
                [true, false]
            );
            assert_eq!(store.instructions(None, 60).unwrap().restored_at, Some(40));
        }
    }
}
