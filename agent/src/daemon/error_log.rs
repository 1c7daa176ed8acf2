//! What a loop logs when its work goes wrong.

use std::time::{Duration, Instant};

use anyhow::Result;
use log::{info, warn};
use scull_cluster::printable;

use super::metrics::METRICS;

const REMIND_EVERY: Duration = Duration::from_secs(900);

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
                warn!("{}: {}", self.doing, printable(&scull_store::in_plain_words(&error)));
                self.last_logged = Some(Instant::now());
            }
            _ => {}
        }
    }
}
