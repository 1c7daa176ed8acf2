//! Runs the CNN or the idle rule on each step's series.

use std::{collections::HashMap, sync::Arc, time::Duration};

use scull_cluster::{Level, TargetId, Thresholds, Timestamp, Verdict};
use scull_progress::State;
use scull_series::{Judgement, Memory, PowerSeries, Scorer, SeriesKind, describe, quietest_nodes};

use super::{Detector, Evidence, Examined, Source};
use crate::{Brake, Finding, Skipped, Strength};

/// A scorer as a site has set it up.
#[derive(Clone)]
pub struct SiteScorer {
    /// The CNN, or the idle rule.
    pub scorer: Arc<dyn Scorer>,
    /// Its own, but for those that the admin set by hand.
    pub thresholds: Thresholds,
    /// Whether the admin has let it stop jobs, validated or not.
    pub is_trusted: bool,
}

impl SiteScorer {
    /// Whether it may stop a step by this kind of series.
    pub fn is_armed_for(&self, kind: SeriesKind) -> bool {
        self.is_trusted || self.scorer.is_validated_for(kind)
    }

    /// Whether it may by any kind.
    pub fn is_armed(&self) -> bool {
        SeriesKind::ALL.into_iter().any(|kind| self.is_armed_for(kind))
    }

    /// `None` where there was no evidence.
    fn strength(
        &self,
        judgement: Judgement,
        series: &PowerSeries,
        tick: Duration,
    ) -> Option<Strength> {
        let Some(ticks) = judgement.lasted_ticks() else {
            let (p_failed, stop_score) =
                (judgement.probabilities()?.failed, judgement.stop_score()?);
            return Some(Strength::Chance { p_failed, stop_score, thresholds: self.thresholds });
        };
        let stop_after =
            Level::STOPPING.map(|level| Some(tick * self.scorer.ticks_allowed(level, series)?));
        let warn_after = stop_after.into_iter().flatten().min();
        Some(Strength::Lasted { time: tick * ticks, warn_after, stop_after })
    }
}

/// The detector that runs one scorer.
pub struct SeriesDetector {
    site: SiteScorer,
    tick: Duration,
    /// For each series that was judged at the last tick, and at this one so far. Any other is
    /// worked out again from its start.
    memories: [HashMap<(TargetId, bool, Timestamp), Memory>; 2],
}

impl SeriesDetector {
    /// For readings that come each `tick`.
    pub fn new(site: SiteScorer, tick: Duration) -> SeriesDetector {
        SeriesDetector { site, tick, memories: Default::default() }
    }
}

impl Detector for SeriesDetector {
    fn source(&self) -> Source {
        Source::Series
    }

    fn begin_tick(&mut self) {
        self.memories.swap(0, 1);
        self.memories[1].clear();
    }

    fn examine(&mut self, evidence: Evidence<'_>) -> Result<Examined, Skipped> {
        let (scorer, [earlier, present]) = (&self.site.scorer, &mut self.memories);
        let all: Vec<_> = evidence.series.iter().map(|readings| readings.series).collect();
        let readings = scorer.choose(&all).and_then(|place| evidence.series.get(place));
        let readings = readings.ok_or("the idle power of its nodes is not known yet")?;
        let (series, key) =
            (readings.series, (evidence.target.id(), readings.is_own, readings.first));
        let memory = earlier.remove(&key).unwrap_or_default();
        let judgement = (scorer.judge(series, present.entry(key).or_insert(memory)))
            .map_err(|error| format!("the model failed on it: {error:#}"))?;

        let is_armed = self.site.is_armed_for(series.kind());
        // The probes give their own warning, to which a model that is not validated adds nothing.
        let adds_nothing = !is_armed
            && matches!(evidence.state(), Some(State::Stuck | State::Idle | State::Blocked));
        let counts = |strength: &Strength| {
            Level::STOPPING.iter().any(|&level| strength.verdict(level) != Verdict::Pass)
                && series.supports_finding(series.ticks())
                && !adds_nothing
        };
        let may_be_on_cpus = evidence.target.job().resources.gpus > 0 && evidence.gpus.is_none();
        let finding =
            self.site.strength(judgement, series, self.tick).filter(counts).map(|strength| {
                Finding {
                    detector: scorer.name().into(),
                    strength,
                    is_uncalibrated: !scorer.is_validated_for(series.kind()),
                    held: (!is_armed)
                        .then_some(Brake::UntrustedModel)
                        .or(may_be_on_cpus.then_some(Brake::MayBeOnCpus)),
                    reason: describe(series, self.tick.as_secs() as i64),
                    inputs: quietest_nodes(series),
                    series: series.kind(),
                    ..Finding::default()
                }
            });
        Ok(Examined { judgement: Some(judgement), finding })
    }
}
