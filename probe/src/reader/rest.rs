//! Decodes the system call that a thread sleeps in: what it waits for, and until when.

use std::time::Duration;

use nix::{
    libc::{self, c_long},
    time::ClockId,
};
use scull_progress::{Blocker, End, EndKind, Holders, Rest, Timeout};
use scull_stacks::{AddressSpace, Stacks};

use super::{Awaited, shared_memory::SharedMaps};
use crate::threads::SystemCall;

/// No more of a poll's files than this are read.
const MOST_POLLED: u64 = 4096;

/// Newer architectures lack these calls, and no call has such a number there.
#[cfg(target_arch = "x86_64")]
const OLD_CALLS: [c_long; 4] =
    [libc::SYS_poll, libc::SYS_select, libc::SYS_epoll_wait, libc::SYS_pause];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: [c_long; 4] = [-2, -3, -4, -5];
const POLL: c_long = OLD_CALLS[0];
const SELECT: c_long = OLD_CALLS[1];
const EPOLL_WAIT: c_long = OLD_CALLS[2];
const PAUSE: c_long = OLD_CALLS[3];

/// These wait for something that scull doesn't trace. Any call that is named nowhere here waits
/// for storage.
const UNTRACED: &[(c_long, &str)] = &[
    (libc::SYS_ioctl, "ioctl"),
    (libc::SYS_connect, "connect"),
    (libc::SYS_semop, "semop"),
    (libc::SYS_semtimedop, "semtimedop"),
    (libc::SYS_msgrcv, "msgrcv"),
    (libc::SYS_msgsnd, "msgsnd"),
    (libc::SYS_mq_timedreceive, "mq_receive"),
    (libc::SYS_mq_timedsend, "mq_send"),
    (libc::SYS_io_uring_enter, "io_uring_enter"),
    (libc::SYS_futex_waitv, "futex_waitv"),
    (libc::SYS_splice, "splice"),
    (libc::SYS_tee, "tee"),
    (libc::SYS_vmsplice, "vmsplice"),
    (libc::SYS_sendfile, "sendfile"),
    (libc::SYS_restart_syscall, "restart_syscall"),
];

/// Whether the call has its list of files in memory, which is only whole while the thread sleeps.
pub fn lists_files(call: &SystemCall) -> bool {
    [POLL, SELECT, libc::SYS_ppoll, libc::SYS_pselect6].contains(&call.number)
}

/// Where the wait is on files, the probe fills them in from the second value.
pub fn decode(
    call: &SystemCall,
    stacks: &mut Stacks<'_>,
    shared: &SharedMaps,
) -> (Rest, Option<Awaited>) {
    use libc::*;
    let (space, [first, second, third, fourth, fifth, _]) = (stacks.space, call.arguments);
    let length = |length_s: f64| Timeout::Length { length_s: length_s as f32 };
    let span = |at: u64, parts: f64| {
        Some(space.word_at(at)? as f64 + space.word_at(at.checked_add(8)?)? as f64 / parts)
    };
    let after =
        |at: u64, parts| (at != 0).then(|| span(at, parts).map_or(Timeout::Unknown, length));
    let after_ms = |ms: u64| (ms as c_int >= 0).then(|| length(f64::from(ms as c_int) / 1e3));
    let until = |at: u64, clock: clockid_t| {
        let now = ClockId::from_raw(clock).now().ok().map(|now| Duration::from(now).as_secs_f64());
        let left = span(at, 1e9).zip(now).map(|(end, now)| Timeout::Left((end - now) as f32));
        (at != 0).then(|| left.unwrap_or(Timeout::Unknown))
    };
    let plain = |on, timeout| (Rest { on, timeout }, None);
    let on_files = |awaited, timeout: Option<Timeout>| match awaited {
        Awaited::Any(fds) if fds.is_empty() => {
            plain(if timeout.is_some() { Blocker::Time } else { Blocker::Signal }, timeout)
        }
        awaited => (Rest { on: Blocker::Files(Vec::new()), timeout }, Some(awaited)),
    };
    let is_pipe =
        ["pipe", "fifo", "wait_for_partner"].iter().any(|part| call.kernel_function.contains(part));
    let fd = first as i32;
    #[allow(non_upper_case_globals)]
    match call.number {
        SYS_nanosleep => plain(Blocker::Time, after(first, 1e9)),
        SYS_clock_nanosleep if second as c_int & TIMER_ABSTIME != 0 => {
            plain(Blocker::Time, until(third, first as clockid_t))
        }
        SYS_clock_nanosleep => plain(Blocker::Time, after(third, 1e9)),
        SYS_futex => {
            let operation = second as c_int;
            let on = match shared.place_of(first).filter(|_| operation & FUTEX_PRIVATE_FLAG == 0) {
                Some(place) => Blocker::SharedLock(place),
                None if fourth != 0 && stacks.is_interpreter_lock(first) => {
                    Blocker::InterpreterLock
                }
                None => Blocker::Lock,
            };
            let clock = if operation & FUTEX_CLOCK_REALTIME != 0 {
                CLOCK_REALTIME
            } else {
                CLOCK_MONOTONIC
            };
            plain(
                on,
                if operation & FUTEX_CMD_MASK == FUTEX_WAIT {
                    after(fourth, 1e9)
                } else {
                    until(fourth, clock)
                },
            )
        }
        SYS_wait4 => plain(Blocker::Child((fd > 0).then_some(fd as u32)), None),
        SYS_waitid => {
            plain(Blocker::Child((first as idtype_t == P_PID).then_some(second as u32)), None)
        }
        PAUSE | SYS_rt_sigsuspend | SYS_rt_sigtimedwait => plain(Blocker::Signal, None),
        POLL => on_files(polled(space, first, second), after_ms(third)),
        SYS_ppoll => on_files(polled(space, first, second), after(third, 1e9)),
        SELECT => on_files(selected(space, first, [second, third, fourth]), after(fifth, 1e6)),
        SYS_pselect6 => {
            on_files(selected(space, first, [second, third, fourth]), after(fifth, 1e9))
        }
        EPOLL_WAIT | SYS_epoll_pwait => on_files(Awaited::Any(vec![fd]), after_ms(fourth)),
        SYS_epoll_pwait2 => on_files(Awaited::Any(vec![fd]), after(fourth, 1e9)),
        SYS_read | SYS_readv | SYS_write | SYS_writev | SYS_accept | SYS_accept4 | SYS_recvfrom
        | SYS_recvmsg | SYS_recvmmsg | SYS_sendto | SYS_sendmsg => on_files(
            Awaited::Transfer {
                fd,
                is_pipe,
                is_write: [SYS_write, SYS_writev].contains(&call.number),
            },
            None,
        ),
        SYS_flock => on_files(Awaited::Lock(fd), None),
        SYS_fcntl if [F_SETLKW, F_OFD_SETLKW].contains(&(second as c_int)) => {
            on_files(Awaited::Lock(fd), None)
        }
        number => match UNTRACED.iter().find(|untraced| untraced.0 == number) {
            Some((_, name)) => plain(Blocker::Other((*name).into()), None),
            None if is_pipe => {
                let holders = Holders { has_outsider: true, ..Holders::default() };
                let end = End { kind: EndKind::Other, name: Some("a named pipe".into()), holders };
                plain(Blocker::Files(vec![end]), None)
            }
            None => plain(Blocker::Storage, None),
        },
    }
}

/// A file that can't be read stands as -1, which no process has.
fn polled(space: &AddressSpace, list: u64, count: u64) -> Awaited {
    let count = u64::from(count as u32).min(MOST_POLLED);
    let entries = (0..count).map(|place| space.word_at(list.wrapping_add(8 * place)));
    let fds = entries.filter_map(|entry| {
        entry.map_or(Some(-1), |entry| Some(entry as i32).filter(|&fd| fd >= 0))
    });
    Awaited::Any(fds.collect())
}

fn selected(space: &AddressSpace, count: u64, sets: [u64; 3]) -> Awaited {
    let count = u64::from(count as u32).min(MOST_POLLED);
    let word = |place: u64| {
        let words = sets
            .iter()
            .filter(|&&set| set != 0)
            .map(|set| space.word_at(set.wrapping_add(8 * place)));
        words.fold(0, |all, word| all | word.unwrap_or(u64::MAX))
    };
    let words: Vec<_> = (0..count.div_ceil(64)).map(word).collect();
    let is_set = |fd: &u64| words[(fd / 64) as usize] >> (fd % 64) & 1 == 1;
    Awaited::Any((0..count).filter(is_set).map(|fd| fd as i32).collect())
}
