//! The shared memory that each process maps. The kernel takes milliseconds to list a large
//! program's mappings, so a list is read again only when the process's size has changed.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use procfs::process::{MMPermissions, Process};

use crate::{
    process_table::{Entry, ProcessId, ProcessTable, read_lossy},
    reader::MemoryId,
    threads::number,
    timeout::lock,
};

type Mapped = Arc<HashSet<MemoryId>>;

/// It is kept from tick to tick, and its copies share what they know.
#[derive(Clone, Default)]
pub struct Mappings(Arc<Mutex<HashMap<ProcessId, (u64, Mapped)>>>);

impl Mappings {
    pub fn forget_ended(&self, table: &ProcessTable) {
        lock(&self.0).retain(|&id, _| table.has(id));
    }

    /// Unless it `is_wanted`, a process that has touched no shared memory is taken to map none.
    pub fn of(&self, process: &Entry, is_wanted: bool) -> Mapped {
        let (pid, known) = (process.id.pid, lock(&self.0).get(&process.id).cloned());
        if let Some((_, mapped)) = known.filter(|(size, _)| *size == process.virtual_bytes) {
            return mapped;
        }
        if !is_wanted && number(&read_lossy(format!("/proc/{pid}/status")), "RssShmem") == Some(0) {
            return Mapped::default();
        }
        let all = Process::new(pid).and_then(|process| process.maps()).into_iter().flatten();
        let shared = all.filter(|mapping| mapping.perms.contains(MMPermissions::SHARED));
        let mapped = Mapped::new(shared.map(|mapping| (mapping.dev, mapping.inode)).collect());
        lock(&self.0).insert(process.id, (process.virtual_bytes, mapped.clone()));
        mapped
    }
}
