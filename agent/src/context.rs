//! What every command gets from `--config`, `--state` and `--json`.

use std::{path::PathBuf, sync::LazyLock, time::Instant};

use anyhow::Result;
use scull_cluster::Timestamp;
use scull_engine::Now;
use serde::Serialize;

use crate::{config::Config, output};

pub struct Context {
    pub config: Config,
    pub state_dir: PathBuf,
    pub json: bool,
}

impl Context {
    /// Writes a command's result to stdout, as JSON or as the text that `text` makes of it.
    pub fn print<T: Serialize>(&self, result: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        let output = if self.json { serde_json::to_string_pretty(result)? } else { text(result) };
        output::line(output.trim_end())
    }
}

/// A time on the command line: a date, a date and time, or a span back from now.
pub fn parse_since(text: &str) -> Result<Timestamp, &'static str> {
    let now = jiff::ZonedDateTime::now();
    let time = match scull_input::Clock::new(now.time_zone().clone(), None).written(text) {
        Ok(time) => time.compatible(),
        Err(_) => {
            text.parse().and_then(|span: jiff::Span| Ok(now.checked_sub(span.abs())?.timestamp()))
        }
    };
    time.map(|time| time.as_second())
        .or(Err("write a date such as 2026-03-01, or a span such as 30d"))
}

pub fn now() -> Timestamp {
    jiff::Timestamp::now().as_second()
}

pub fn engine_now() -> Now {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Now { time: now(), uptime: START.elapsed() }
}
