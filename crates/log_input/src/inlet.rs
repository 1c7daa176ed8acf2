//! The queue between the live sources and their reader. A flood is dropped here.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, Receiver, Sender},
    },
    time::Duration,
};

use jiff::tz::TimeZone;
use scull_cluster::Timestamp;

use crate::{clock::Clock, counts::Counts, layout::Parser, line::Line};

/// Of each kind, so that lines which anyone can write never crowd out the vouched ones.
const MOST_QUEUED: usize = 10_000;
const LONGEST_HOST: usize = 4096;

/// A line that has just come.
#[derive(Debug, Clone, PartialEq)]
pub struct Arrival {
    /// As [`Line::host`].
    pub host: String,
    /// As [`Line::program`].
    pub program: String,
    /// As [`Line::message`].
    pub message: String,
    /// How far its own time lies before its arrival.
    pub age_s: i64,
    /// Whether it came by a way that no user can write to.
    pub vouched: bool,
}

#[derive(Default)]
struct Tally {
    counts: Counts,
    second: Timestamp,
    /// For lines that aren't vouched for, and those that are.
    queued: [usize; 2],
    this_second: [HashMap<String, u32>; 2],
}

#[derive(Clone)]
pub struct Inlet {
    queue: Sender<Arrival>,
    tally: Arc<Mutex<Tally>>,
    lines_per_second: u32,
}

/// The lines of every source, as they come.
pub struct Stream {
    queue: Receiver<Arrival>,
    inlet: Inlet,
}

impl Stream {
    pub(crate) fn new(lines_per_second: u32) -> Stream {
        let (sender, queue) = mpsc::channel();
        Stream { queue, inlet: Inlet { queue: sender, tally: Arc::default(), lines_per_second } }
    }

    pub(crate) fn inlet(&self) -> &Inlet {
        &self.inlet
    }

    /// The next line, if one comes in this time.
    pub fn next(&self, patience: Duration) -> Option<Arrival> {
        let arrival = self.queue.recv_timeout(patience).ok()?;
        self.inlet.tally().queued[usize::from(arrival.vouched)] -= 1;
        Some(arrival)
    }

    /// Since it was opened.
    pub fn counts(&self) -> Counts {
        self.inlet.tally().counts
    }
}

pub fn clock_of_now() -> Clock {
    Clock::new(TimeZone::system(), jiff::Timestamp::now().as_second())
}

impl Inlet {
    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn refuse(&self) {
        self.tally().counts.refused += 1;
    }

    /// `vouch` says whether no user can have written the line, and may fill in its host.
    pub fn offer(
        &self,
        bytes: Option<&[u8]>,
        parser: &mut Parser,
        vouch: impl FnOnce(&mut Line<'_>) -> bool,
    ) {
        let (tally, now) = (&mut *self.tally(), parser.clock.latest);
        let Some(text) = tally.counts.decode(bytes) else { return };
        let Some(mut line) = parser.parse(text).filter(|it| it.host.len() <= LONGEST_HOST) else {
            return tally.counts.no_layout += 1;
        };
        let vouched = vouch(&mut line) && !line.by_user;
        if now.abs_diff(tally.second) > 1 || now > tally.second {
            tally.second = now;
            tally.this_second.iter_mut().for_each(HashMap::clear);
        }
        let kind = usize::from(vouched);
        let (queued, hosts) = (&mut tally.queued[kind], &mut tally.this_second[kind]);
        let sent = hosts.get(&*line.host).copied().unwrap_or(0);
        if *queued >= MOST_QUEUED || sent >= self.lines_per_second {
            return tally.counts.flood += 1;
        }
        hosts.insert(line.host.to_string(), sent + 1);
        *queued += 1;
        tally.counts.lines += 1;
        let [host, program, message] = [line.host, line.program, line.message].map(String::from);
        self.queue.send(Arrival { host, program, message, age_s: now - line.at, vouched }).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_costs_neither_another_host_nor_a_vouched_line_its_place() {
        let (stream, mut parser) = (Stream::new(10), Parser::of_syslog(clock_of_now()));
        let mut offer = |host: &str, vouched| {
            let line = format!("<3>1 - {host} a - - - b");
            stream.inlet.offer(Some(line.as_bytes()), &mut parser, |_| vouched);
        };
        (0..25).for_each(|_| offer("loud", false));
        (0..MOST_QUEUED).for_each(|n| offer(&format!("n{n}"), false));
        offer("loud", true);
        let arrivals: Vec<_> = std::iter::from_fn(|| stream.next(Duration::ZERO)).collect();
        assert_eq!((arrivals.len(), stream.counts().flood), (MOST_QUEUED + 1, 15 + 10));
        assert!(arrivals[10].host == "n0" && arrivals[MOST_QUEUED].vouched);
    }
}
