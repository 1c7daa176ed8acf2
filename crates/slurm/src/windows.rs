//! Cuts a long period into sacct queries that are each a small load on slurmdbd.

use std::time::{Duration, Instant};

use anyhow::Result;
use scull_cluster::Timestamp;

use crate::{Client, client::TimedOut, import::Row, sacct::asked_for_too_much};

pub(crate) const SHORTEST_S: i64 = 600;
const FIRST_S: i64 = 6 * 3600;
/// Not longer, since a quiet stretch says nothing of the next.
const LONGEST_S: i64 = 4 * 86_400;
const MOST_ROWS: usize = 40_000;
const SLOW: Duration = Duration::from_secs(4);

/// A period that is read a window at a time.
pub struct Windows {
    reached: Timestamp,
    end: Timestamp,
    length_s: i64,
    /// What slurmdbd is not known to refuse.
    allowed_s: i64,
}

impl Windows {
    /// The period from `first` to `last`.
    pub fn new(first: Timestamp, last: Timestamp) -> Windows {
        Windows { reached: first, end: last, length_s: FIRST_S, allowed_s: LONGEST_S }
    }

    /// The time up to which jobs have been read.
    pub fn reached(&self) -> Timestamp {
        self.reached
    }

    /// The jobs that ended in the next window; `None` after the last.
    pub fn next(&mut self, slurm: &Client) -> Result<Option<Vec<Row>>> {
        while self.reached < self.end {
            let (until, began) = ((self.reached + self.length_s).min(self.end), Instant::now());
            match slurm.finished_between(self.reached, until) {
                Ok(rows) => {
                    self.reached = until;
                    self.length_s =
                        next_length(self.length_s, rows.len(), began.elapsed()).min(self.allowed_s);
                    return Ok(Some(rows));
                }
                Err(error) if error.is::<TimedOut>() && self.length_s > SHORTEST_S => {
                    self.length_s = (self.length_s / 8).max(SHORTEST_S);
                }
                Err(error) if asked_for_too_much(&error) && self.length_s > SHORTEST_S => {
                    self.allowed_s = (self.length_s / 2).max(SHORTEST_S);
                    self.length_s = self.allowed_s;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

fn next_length(length_s: i64, rows: usize, took: Duration) -> i64 {
    let load = (rows as f64 / MOST_ROWS as f64).max(took.div_duration_f64(SLOW));
    ((length_s as f64 * (0.5 / load).min(2.0)) as i64).clamp(SHORTEST_S, LONGEST_S)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavy_or_slow_window_is_followed_by_a_shorter_one() {
        assert_eq!(next_length(8000, 0, Duration::ZERO), 16_000);
        assert_eq!(next_length(8000, 80_000, Duration::ZERO), 2000);
        assert_eq!(next_length(8000, 10, Duration::from_secs(4)), 4000);
        assert_eq!(next_length(LONGEST_S, 0, Duration::ZERO), LONGEST_S);
    }
}
