//! Every process on the machine, as the kernel lists it.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    os::unix::fs::{DirEntryExt, MetadataExt},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use procfs::{FromRead, process::Stat};

use crate::{
    mappings::Mappings,
    timeout::{Subject, Timeouts},
};

const KERNEL_THREAD: u32 = 0x0020_0000;
const FORKED_WITHOUT_EXEC: u32 = 0x40;

/// Tells a process from a later one with its pid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId {
    pub pid: i32,
    pub start: u64,
}

/// One live process.
#[derive(Debug, Clone)]
pub struct Entry {
    pub id: ProcessId,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    pub uid: u32,
    pub command: String,
    /// Its main thread's, as `ps` shows it.
    pub state: char,
    pub cpu_s: f64,
    /// That of the children that it has reaped.
    pub children_s: f64,
    pub children_faults: u64,
    /// Its own page faults.
    pub faults: u64,
    /// The size of all of its mappings.
    pub virtual_bytes: u64,
    /// Whether it has run no other program since it was forked.
    pub is_fork: bool,
    /// The standard signals that it ignores, one bit each.
    ignored: u64,
    /// Those that it has a handler for.
    caught: u64,
    /// What it has used since the scan before, if it was there then.
    pub recent_cpu_s: Option<f64>,
}

#[derive(Default, Clone)]
pub struct ProcessTable {
    pub by_pid: BTreeMap<i32, Entry>,
    pub mappings: Mappings,
    /// By pid and inode. A large node has thousands, which are read once.
    kernel_threads: HashSet<(i32, u64)>,
}

impl ProcessTable {
    pub fn scan(&mut self, timeouts: &mut Timeouts) -> Result<()> {
        let name = |it: fs::DirEntry| Some((it.file_name().to_str()?.parse().ok()?, it.ino()));
        let listed = fs::read_dir("/proc").context("reading /proc")?.flatten().filter_map(name);
        let (known, listed): (Vec<_>, Vec<_>) =
            listed.partition(|it| self.kernel_threads.contains(it));
        self.kernel_threads = known.into_iter().collect();
        let results =
            timeouts.each(listed.iter().map(|it| (Subject::Process(it.0), it.0)).collect(), read);
        let mut earlier = std::mem::take(&mut self.by_pid);
        for ((pid, inode), result) in listed.into_iter().zip(results) {
            let before = earlier.remove(&pid);
            let entry = match result {
                // It is stuck inside exec.
                None => before.map(|it| Entry { state: 'D', ..it }),
                Some(Some((stat, _))) if stat.flags & KERNEL_THREAD != 0 => {
                    self.kernel_threads.insert((pid, inode));
                    None
                }
                // A main thread that has exited leaves a zombie while the other threads work on.
                Some(read) => read
                    .filter(|(stat, _)| stat.state != 'Z' || stat.num_threads > 1)
                    .map(|(stat, uid)| Entry::of(stat, uid, before)),
            };
            self.by_pid.extend(entry.map(|it| (pid, it)));
        }
        self.mappings.forget_ended(self);
        Ok(())
    }

    /// A process, its parent, and so on.
    pub fn lineage(&self, pid: i32) -> impl Iterator<Item = &Entry> {
        // A pid that was reused during the scan could close a circle.
        std::iter::successors(self.by_pid.get(&pid), |it| self.by_pid.get(&it.parent)).take(256)
    }

    pub fn has(&self, id: ProcessId) -> bool {
        self.by_pid.get(&id.pid).is_some_and(|it| it.id == id)
    }
}

fn read(pid: i32) -> Option<(Stat, u32)> {
    let uid = fs::metadata(format!("/proc/{pid}")).ok()?.uid();
    Some((Stat::from_file(format!("/proc/{pid}/stat")).ok()?, uid))
}

/// The name of the file that a process runs, which for a script is its interpreter.
pub fn program_of(pid: i32) -> String {
    let file = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    scull_progress::program_name(&file.to_string_lossy()).to_owned()
}

pub fn read_lossy(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

impl Entry {
    fn of(stat: Stat, uid: u32, before: Option<Entry>) -> Entry {
        let seconds = |ticks: f64| ticks / procfs::ticks_per_second() as f64;
        let id = ProcessId { pid: stat.pid, start: stat.starttime };
        let cpu_s = seconds((stat.utime + stat.stime) as f64);
        Entry {
            id,
            parent: stat.ppid,
            group: stat.pgrp,
            session: stat.session,
            uid,
            command: stat.comm,
            state: stat.state,
            cpu_s,
            children_s: seconds((stat.cutime + stat.cstime) as f64),
            children_faults: stat.cminflt,
            faults: stat.minflt,
            virtual_bytes: stat.vsize,
            is_fork: stat.flags & FORKED_WITHOUT_EXEC != 0,
            ignored: stat.sigignore,
            caught: stat.sigcatch,
            recent_cpu_s: before.filter(|it| it.id == id).map(|it| cpu_s - it.cpu_s),
        }
    }

    pub fn ignores(&self, signal: Signal) -> bool {
        self.ignored >> (signal as u32 - 1) & 1 == 1
    }

    pub fn catches(&self, signal: Signal) -> bool {
        self.caught >> (signal as u32 - 1) & 1 == 1
    }

    /// The time since it was started, when the machine has been up for so long.
    pub fn age_s(&self, uptime: Duration) -> f32 {
        (uptime.as_secs_f64() - self.id.start as f64 / procfs::ticks_per_second() as f64) as f32
    }
}
