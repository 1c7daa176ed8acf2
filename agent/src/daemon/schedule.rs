//! When the daemon's loops run, and the threads that they run on.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Result, anyhow};
use scull_cluster::Timestamp;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    flag,
};

use crate::context::now;

const NAP: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Schedule {
    tick_s: i64,
    stopping: Arc<AtomicBool>,
    hung_up: Arc<AtomicBool>,
}

impl Schedule {
    pub fn until_signalled(tick: Duration) -> Result<Schedule> {
        let stopping = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // A second signal doesn't wait for the tick to end.
            flag::register_conditional_shutdown(signal, 1, stopping.clone())?;
            flag::register(signal, stopping.clone())?;
        }
        let hung_up = Arc::new(AtomicBool::new(false));
        flag::register(SIGHUP, hung_up.clone())?;
        Ok(Schedule { tick_s: tick.as_secs() as i64, stopping, hung_up })
    }

    /// Sleeps until the clock enters another tick, and gives that tick's time. `None` at shutdown.
    pub fn wait(&self, mut meanwhile: impl FnMut()) -> Option<Timestamp> {
        let began_in = self.current();
        while !self.is_stopping() && self.current() == began_in {
            meanwhile();
            thread::sleep(NAP);
        }
        (!self.is_stopping()).then(|| self.current())
    }

    /// The time of the tick that the clock is in.
    pub fn current(&self) -> Timestamp {
        now() / self.tick_s * self.tick_s
    }

    /// How many ticks have begun since the one at `time`, and so are skipped if it ends now.
    pub fn ticks_since(&self, time: Timestamp) -> u64 {
        ((self.current() - time) / self.tick_s).max(0) as u64
    }

    /// Whether SIGHUP has come since this was last asked.
    pub fn take_hangup(&self) -> bool {
        self.hung_up.swap(false, Ordering::Relaxed)
    }

    pub fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}

/// The daemon's threads, each named for what it does.
pub struct Threads {
    schedule: Schedule,
    running: Vec<(&'static str, JoinHandle<()>)>,
}

impl Threads {
    pub fn new(schedule: Schedule) -> Threads {
        Threads { schedule, running: Vec::new() }
    }

    pub fn spawn(&mut self, name: &'static str, work: impl FnOnce(&Schedule) + Send + 'static) {
        let schedule = self.schedule.clone();
        self.running.push((name, thread::spawn(move || work(&schedule))));
    }

    pub fn each_tick(
        &mut self,
        name: &'static str,
        mut work: impl FnMut(&Schedule) + Send + 'static,
    ) {
        self.spawn(name, move |schedule| {
            while schedule.wait(|| ()).is_some() {
                work(schedule);
            }
        });
    }

    pub fn has_broken_down(&self) -> bool {
        self.running.iter().any(|(_, thread)| thread.is_finished())
    }

    pub fn join(self) -> Result<()> {
        let join = |(name, thread): (_, JoinHandle<()>)| {
            thread.join().map_err(|_| anyhow!("the thread that {name} broke down"))
        };
        self.running.into_iter().try_for_each(join)
    }
}
