//! What the kernel shows of a process's threads: their counters, and the system call of each one
//! that sleeps.

use std::{collections::HashMap, fs, time::Instant};

use itertools::Itertools;
use scull_progress::{Blocker, Rest, Thread, ThreadUsage, is_known_thread};
use serde::{Deserialize, Serialize};

use crate::process_table::read_lossy;

/// A process that has more is not looked at.
const MOST_THREADS: usize = 4096;

/// Where a thread is while it sleeps or is stopped.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SystemCall {
    /// It is -1 outside any, as in a page fault.
    pub number: i64,
    pub arguments: [u64; 6],
    pub stack_pointer: u64,
    pub ip: u64,
    /// The function that the kernel sleeps in.
    pub kernel_function: String,
}

/// A thread's totals since it began.
#[derive(Debug, Clone, Copy, Default)]
struct Totals {
    ran_ns: u64,
    queued_ns: u64,
    sleeps: u64,
    read_bytes: u64,
    written_bytes: u64,
}

/// One process's threads, from look to look.
#[derive(Default)]
pub struct Threads {
    /// It is `None` before the first look.
    earlier: Option<HashMap<u32, Known>>,
}

struct Known {
    totals: Totals,
    /// When they last showed that it had run.
    ran_at: Instant,
    has_woken: bool,
}

/// The first word after a name, in a file of /proc that has one fact a line.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(rest.trim())
}

pub fn number(text: &str, name: &str) -> Option<u64> {
    field(text, name)?.split_whitespace().next()?.parse().ok()
}

impl Threads {
    /// Each thread and what it has used since the last call, the main one first. The flag says
    /// whether a debugger is attached to any.
    pub fn read(&mut self, pid: i32) -> Option<(Vec<Thread>, bool)> {
        let id_of = |entry: fs::DirEntry| entry.file_name().to_str()?.parse::<u32>().ok();
        let ids = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten().filter_map(id_of);
        let ids = ids.take(MOST_THREADS + 1).sorted_by_key(|&id| (id != pid as u32, id));
        if ids.len() > MOST_THREADS {
            return None;
        }
        let (earlier, mut now) = (self.earlier.take(), HashMap::new());
        let (mut threads, mut is_traced) = (Vec::new(), false);
        for id in ids {
            let read = |file| read_lossy(format!("/proc/{pid}/task/{id}/{file}"));
            let status = read("status");
            let state = field(&status, "State").and_then(|state| state.chars().next());
            let Some(state) = state.filter(|state| !matches!(state, 'Z' | 'X')) else { continue };
            is_traced |= number(&status, "TracerPid") != Some(0);
            let totals = Totals::parse(&schedstat(pid, id), &status, &read("io"));
            let before = earlier.as_ref().map(|all| all.get(&id));
            let still = before.flatten().filter(|known| known.totals.ran_ns == totals.ran_ns);
            let ran_at = still.map_or_else(Instant::now, |known| known.ran_at);
            let has_woken = still.map_or(before.flatten().is_some(), |known| known.has_woken);
            now.insert(id, Known { totals, ran_at, has_woken });
            // A kernel that keeps no scheduler statistics would make every thread look still.
            let before = before.filter(|_| totals.ran_ns > 0);
            let used = before
                .map(|known| totals.since(known.map(|known| known.totals).unwrap_or_default()));
            let asleep_s = ran_at.elapsed().as_secs_f32();
            let name = field(&status, "Name")
                .filter(|name| is_known_thread(name))
                .unwrap_or_default()
                .to_owned();
            threads.push(Thread {
                id,
                name,
                state,
                used,
                asleep_s,
                has_woken,
                ..Thread::default()
            });
        }
        self.earlier = Some(now);
        Some((threads, is_traced))
    }
}

/// It changes whenever the thread runs.
pub fn schedstat(pid: i32, thread: u32) -> String {
    read_lossy(format!("/proc/{pid}/task/{thread}/schedstat"))
}

/// Catches a thread asleep, if it is. Its `rest` then stands for a system call that the reader
/// has yet to decode.
pub fn glimpse(pid: i32, thread: &mut Thread) -> Option<SystemCall> {
    let read = |file| read_lossy(format!("/proc/{pid}/task/{}/{file}", thread.id));
    let text = read("syscall");
    let mut words = text.split_whitespace();
    let number = words.next()?.parse().ok()?;
    let value = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let mut values = words.map(value).collect::<Option<Vec<_>>>()?;
    let (ip, stack_pointer) = (values.pop()?, values.pop()?);
    values.resize(6, 0);

    let call = SystemCall {
        number,
        arguments: values.try_into().ok()?,
        stack_pointer,
        ip,
        kernel_function: read("wchan"),
    };
    thread.rest = Some(Rest { on: Blocker::Other(String::new()), timeout: None });
    Some(call)
}

impl Totals {
    fn parse(schedstat: &str, status: &str, io: &str) -> Totals {
        let times = schedstat.split_whitespace().map(|word| word.parse().unwrap_or(0));
        let (ran_ns, queued_ns) = { times }.next_tuple().unwrap_or_default();
        let count = |text, name| number(text, name).unwrap_or(0);
        Totals {
            ran_ns,
            queued_ns,
            sleeps: count(status, "voluntary_ctxt_switches"),
            read_bytes: count(io, "rchar"),
            written_bytes: count(io, "wchar"),
        }
    }

    fn since(self, before: Totals) -> ThreadUsage {
        ThreadUsage {
            ran_s: self.ran_ns.saturating_sub(before.ran_ns) as f32 / 1e9,
            queued_s: self.queued_ns.saturating_sub(before.queued_ns) as f32 / 1e9,
            sleeps: self.sleeps.saturating_sub(before.sleeps),
            read_bytes: self.read_bytes.saturating_sub(before.read_bytes),
            written_bytes: self.written_bytes.saturating_sub(before.written_bytes),
        }
    }
}
