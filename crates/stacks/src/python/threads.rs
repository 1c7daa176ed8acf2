//! Works out which of the kernel's threads each of Python's threads is.
//!
//! Python's own record of a thread's id is missing before 3.11, stale after a fork, and from another
//! namespace in a container. Its `pthread_t` is always right, and lies at the top of the thread's
//! stack, except for the main thread.

use std::collections::BTreeMap;

use procfs::process::MMPermissions;

use crate::AddressSpace;

/// On x86-64, glibc's record of a thread holds its own address at this offset.
const GLIBC_SELF: u64 = 16;
/// It holds the thread's id at this offset, and the kernel renews that in a forked child.
const GLIBC_THREAD_ID: u64 = 720;
/// A thread's record lies at most this far below the end of its stack's mapping.
const RECORD_BYTES: u64 = 16 << 10;

/// One of Python's threads.
pub struct ThreadState {
    pthread: u64,
    /// Its id in the process's own namespace.
    id: Option<i32>,
    /// The address of its innermost frame.
    pub frame: u64,
}

impl ThreadState {
    pub fn new(
        space: &AddressSpace,
        pthread: u64,
        native_id: Option<u64>,
        frame: u64,
    ) -> ThreadState {
        let is_glibc = cfg!(target_arch = "x86_64")
            && space.word_at(pthread.wrapping_add(GLIBC_SELF)) == Some(pthread);
        let id = match is_glibc {
            true => space.int_at(pthread.wrapping_add(GLIBC_THREAD_ID)),
            false => native_id.map(|id| id as i32),
        };
        ThreadState { pthread, id, frame }
    }
}

/// Pairs thread ids with Python's threads. A thread that cannot be told is left out.
pub fn pair<'a>(
    space: &AddressSpace,
    threads: &[(i32, u64)],
    states: &'a [ThreadState],
) -> BTreeMap<i32, &'a ThreadState> {
    let mut pairs = BTreeMap::new();
    let Some(&(main, _)) = threads.first() else { return pairs };
    let shares_our_ids = states.iter().any(|state| state.id == Some(main));
    let mut left = Vec::new();
    for state in states {
        let by_id = threads.iter().find(|(id, _)| state.id == Some(*id));
        let thread = match shares_our_ids {
            true => by_id,
            false => by_stack(space, threads, state)
                .or(by_id.filter(|(_, stack_pointer)| *stack_pointer == 0)),
        };
        match thread {
            // With several interpreters a thread has several states, and the newest comes first.
            Some(&(id, _)) => _ = pairs.entry(id).or_insert(state),
            None => left.push(state),
        }
    }
    let is_alone = threads.len() == 1 && states.len() == 1;
    if let Some(state) = left.iter().rfind(|state| is_alone || !tops_a_stack(space, state.pthread))
    {
        pairs.entry(main).or_insert(state);
    }
    pairs
}

/// The thread whose stack pointer is the nearest below the record, in the same mapping.
fn by_stack<'a>(
    space: &AddressSpace,
    threads: &'a [(i32, u64)],
    state: &ThreadState,
) -> Option<&'a (i32, u64)> {
    let stack = space.mapping_at(state.pthread)?.address.0..state.pthread;
    let below = threads.iter().filter(|(_, stack_pointer)| stack.contains(stack_pointer));
    below.max_by_key(|(_, stack_pointer)| stack_pointer)
}

/// Whether the record is at the top of a mapping that has a guard below it, as a side thread's is.
fn tops_a_stack(space: &AddressSpace, pthread: u64) -> bool {
    space.mapping_at(pthread).is_some_and(|mapping| {
        let (start, end) = mapping.address;
        let below = space.mapping_at(start.wrapping_sub(1));
        let is_guarded = below.is_some_and(|guard| !guard.perms.contains(MMPermissions::READ));
        is_guarded && end - pthread <= RECORD_BYTES
    })
}
