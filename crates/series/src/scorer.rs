//! What scores a series: the CNN, or the idle rule.

use std::any::Any;

use anyhow::Result;
use scull_cluster::{Level, Thresholds, Timestamp};

use super::{Judgement, PowerSeries, SeriesKind, evidence_at};

/// What a detector has worked out of one series' earlier ticks.
#[derive(Default)]
pub struct Memory(Option<Box<dyn Any + Send>>);

impl Memory {
    /// The detector's own state, fresh the first time.
    pub fn state<T: Any + Send + Default>(&mut self) -> &mut T {
        let state = self.0.get_or_insert_with(|| Box::new(T::default()));
        state.downcast_mut().expect("a memory serves one detector")
    }
}

/// Scores each tick of a series. The engine runs one as a detector, and replay over whole jobs.
pub trait Scorer: Send + Sync {
    /// What decisions call it.
    fn name(&self) -> &str;

    /// Where each level stops a step.
    fn thresholds(&self) -> Thresholds;

    /// For a rule, for how many ticks a level lets it go on in such a series.
    fn ticks_allowed(&self, _: Level, _: &PowerSeries) -> Option<u32> {
        None
    }

    /// Whether it rests on simulated jobs.
    fn is_simulated(&self) -> bool {
        false
    }

    /// Whether it was trained or tuned on the site's jobs of that time.
    fn has_learned_from(&self, _start: Timestamp) -> bool {
        false
    }

    /// Of a step's series, in the usual order of preference, the place of the one that it judges.
    /// `None` if it could find nothing in any of them.
    fn choose(&self, _all: &[&PowerSeries]) -> Option<usize> {
        Some(0)
    }

    /// Whether it may stop a step by this kind of series though the admin has not named it.
    fn is_validated_for(&self, kind: SeriesKind) -> bool;

    /// Scores the latest tick, from the ticks that are new to `memory`.
    fn score_latest(&self, series: &PowerSeries, memory: &mut Memory) -> Result<Judgement>;

    /// What `score_latest` would have said at each tick.
    fn score_every_tick(&self, series: &PowerSeries) -> Result<Vec<Judgement>>;

    /// Judges the latest tick, if it has evidence.
    fn judge(&self, series: &PowerSeries, memory: &mut Memory) -> Result<Judgement> {
        match evidence_at(series, series.ticks()) {
            Ok(()) => self.score_latest(series, memory),
            Err(why) => Ok(Judgement::NoEvidence(why)),
        }
    }

    /// What `judge` would have said at each tick.
    fn judge_every_tick(&self, series: &PowerSeries) -> Result<Vec<Judgement>> {
        let judge =
            |(score, age)| evidence_at(series, age).map_or_else(Judgement::NoEvidence, |()| score);
        Ok(self.score_every_tick(series)?.into_iter().zip(1..).map(judge).collect())
    }
}
