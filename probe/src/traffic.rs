//! What a process's TCP connections have delivered from one look to the next. What is only sent
//! again is left out, since a cut link would otherwise pass for a busy one.

use std::{collections::HashMap, fs};

use itertools::Itertools;
use procfs::process::Process;
use scull_progress::{Flow, Inside};

use crate::sockets::{Sockets, socket_inodes};

/// What waits in a connection's queue is more than a poll or its answer from this size on.
const BACKLOG_BYTES: u32 = 1024;

/// One connection's totals since it began.
#[derive(Debug, Clone, Copy, Default)]
pub struct Carried {
    pub segments_in: u32,
    pub segments_out: u32,
    pub segments_resent: u32,
    pub bytes_received: u64,
    pub bytes_delivered: u64,
    /// What has been written to it and is not yet delivered.
    pub bytes_waiting: u32,
    /// What has arrived and is not yet read.
    pub bytes_unread: u32,
    /// The segments that arrived ahead of one that was lost.
    pub segments_early: u32,
}

/// One process's connections at the last look.
#[derive(Default)]
pub struct Traffic {
    /// By inode. It is `None` before the first look.
    connections: Option<HashMap<u64, Carried>>,
    namespace_segments: Option<u64>,
}

impl Carried {
    fn segments_since(&self, before: &Carried) -> u64 {
        let sent = self.segments_out.wrapping_sub(before.segments_out);
        let sent = sent.saturating_sub(self.segments_resent.wrapping_sub(before.segments_resent));
        let has_received = (self.bytes_received, self.segments_early)
            != (before.bytes_received, before.segments_early);
        let received =
            if has_received { self.segments_in.wrapping_sub(before.segments_in) } else { 0 };
        u64::from(sent) + u64::from(received)
    }
}

impl Traffic {
    /// Notes in `inside` what has been carried since the last call. Where a process's sockets can't
    /// be told apart, that is the traffic of its whole network namespace.
    pub fn note(&mut self, pid: i32, sockets: &Sockets, inside: &mut Inside) {
        let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
        if namespace("self") != namespace(&pid.to_string()) || sockets.0.is_empty() {
            let counters = Process::new(pid).and_then(|process| process.snmp());
            let total = counters.map_or(0, |counters| counters.tcp_in_segs);
            let before = self.namespace_segments.replace(total);
            inside.segments = before.map_or(0, |before| total.abs_diff(before));
            return;
        }
        let connection = |inode| {
            let socket = sockets.0.get(&inode).filter(|socket| socket.port.is_some())?;
            Some((inode, socket.carried))
        };
        let now: HashMap<_, _> = socket_inodes(pid).into_iter().filter_map(connection).collect();
        let Some(earlier) = self.connections.replace(now.clone()) else { return };
        let pairs =
            now.iter().map(|(inode, now)| (now, earlier.get(inode).copied().unwrap_or_default()));
        inside.is_sending = pairs.clone().any(|(now, before)| {
            now.bytes_delivered != before.bytes_delivered && now.bytes_waiting >= BACKLOG_BYTES
                || now.segments_early != before.segments_early
        });
        for (inode, now) in &now {
            let Some(ends) = sockets.0[inode].ends else { continue };
            let is_still = |before: &Carried| {
                before.bytes_waiting > 0 && before.bytes_delivered == now.bytes_delivered
            };
            inside.undelivered.extend(
                (now.bytes_waiting > 0 && earlier.get(inode).is_some_and(is_still)).then_some(ends),
            );
            inside.unread.extend((now.bytes_unread > 0).then_some(ends.link));
        }
        // What a connection carried before it was closed is lost, but it was not nothing.
        let closed = earlier.keys().filter(|inode| !now.contains_key(inode)).map(|_| 1);
        let each = pairs.map(|(now, before)| now.segments_since(&before)).chain(closed);
        let each = each.filter(|&segments| segments > 0).sorted().collect_vec();
        inside.segments = each.iter().sum();
        let alike = each.into_iter().dedup_with_count();
        inside.flows =
            alike.map(|(count, segments)| Flow { connections: count as u32, segments }).collect();
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::{TcpListener, TcpStream},
    };

    use super::*;

    #[test]
    fn a_processs_own_tcp_segments_are_counted_at_both_ends() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut far = listener.accept().unwrap().0;
        let (mut traffic, mut inside) = (Traffic::default(), Inside::default());
        traffic.note(std::process::id() as i32, &Sockets::read(), &mut inside);
        for _ in 0..50 {
            near.write_all(b"x").and_then(|()| far.read_exact(&mut [0])).unwrap();
        }
        traffic.note(std::process::id() as i32, &Sockets::read(), &mut inside);
        assert!(inside.segments >= 100 && inside.flows.iter().any(|flow| flow.segments >= 50));
    }

    #[test]
    fn what_is_only_sent_or_received_again_is_no_traffic() {
        let before = Carried {
            segments_in: 7,
            segments_out: u32::MAX,
            bytes_received: 900,
            ..Carried::default()
        };
        let resent = Carried { segments_in: 9, segments_out: 2, segments_resent: 3, ..before };
        assert_eq!(resent.segments_since(&before), 0);
        assert_eq!(
            Carried { segments_out: 3, bytes_received: 901, ..resent }.segments_since(&before),
            3
        );
    }
}
