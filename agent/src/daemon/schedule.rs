//! The beat of the daemon's loops, and what they log when a beat goes wrong.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use log::{info, warn};
use scull_policy::{job::Timestamp, text::printable};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    flag,
};

use super::metrics::METRICS;
use crate::context::now;

const NAP: Duration = Duration::from_millis(100);
/// However short the tick, Slurm's commands take some seconds.
const NEVER_STALE_S: i64 = 30;
const REMIND_EVERY: Duration = Duration::from_secs(900);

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

    /// Whether the readings of the tick at `time` are too old to act on.
    pub fn is_stale(&self, time: Timestamp) -> bool {
        now() - time > (2 * self.tick_s).max(NEVER_STALE_S)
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

/// Logs a lasting fault when it begins, now and then, and when it ends.
pub struct ErrorLog {
    doing: &'static str,
    last_logged: Option<Instant>,
}

impl ErrorLog {
    pub fn new(doing: &'static str) -> ErrorLog {
        ErrorLog { doing, last_logged: None }
    }

    /// For a task that is tried again, so that its next success is reported too.
    pub fn report(&mut self, result: Result<()>) {
        METRICS.set("failing", &[self.doing], result.is_err());
        self.log(result);
    }

    pub fn log(&mut self, result: Result<()>) {
        match result {
            Ok(()) if self.last_logged.take().is_some() => info!("{} works again", self.doing),
            Err(error) if self.last_logged.is_none_or(|last| last.elapsed() > REMIND_EVERY) => {
                warn!("{}: {}", self.doing, printable(&format!("{error:#}")));
                self.last_logged = Some(Instant::now());
            }
            _ => {}
        }
    }
}
