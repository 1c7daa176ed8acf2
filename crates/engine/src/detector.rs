//! What turns evidence into findings. Any number of detectors run side by side.

use scull_cluster::{Level, Text, Thresholds, Verdict};
use scull_progress::State;
use scull_series::{Judgement, PowerSeries, Scorer, SeriesKind, describe, quietest_nodes};

use crate::{Brake, GpuEvidence, GpuWaste, ProbeEvidence};

/// The state that the probes found, and the waste that the GPUs showed. An owner is warned once of each.
pub type Topic = (Option<State>, Option<GpuWaste>);

/// What a detector, or a static model, holds against a job.
#[derive(Debug, Clone, Default)]
pub struct Finding {
    /// Its name.
    pub detector: Text,
    /// A model's chance of failure. A rule has none, and released JSON shows it as 1.
    pub p_failed: f32,
    /// What is held against the threshold: that chance, or 0 where a stop can't rest on it.
    pub stop_score: f32,
    /// For a rule, how long what it looks for has lasted.
    pub lasted_s: Option<i64>,
    /// For the idle rule, how long the level lets it last.
    pub stop_after_s: Option<u64>,
    /// Where each level stops.
    pub thresholds: Thresholds,
    /// Whether the site lets it stop a job. If not, it only warns.
    pub is_armed: bool,
    /// Why it may only warn about this job all the same.
    pub held: Option<Brake>,
    /// Why, and on which nodes, in one plain sentence.
    pub reason: String,
    /// See [`Decision::inputs`](crate::Decision::inputs).
    pub inputs: Vec<(String, Vec<Option<f32>>)>,
    /// What those inputs measure, where they are a series.
    pub series: SeriesKind,
    /// What the probes saw, where it rests on that.
    pub progress: Option<Box<ProbeEvidence>>,
    /// What its GPUs showed, where it rests on that.
    pub gpus: Option<GpuEvidence>,
}

impl Finding {
    /// Why it may only warn, if so.
    pub fn brake(&self) -> Option<Brake> {
        self.held.or((!self.is_armed).then_some(Brake::UntrustedModel))
    }

    /// What it is about, where that is not a series.
    pub fn topic(&self) -> Topic {
        (self.progress.as_ref().map(|it| it.answer.state), self.gpus.map(|it| it.waste))
    }

    /// What it calls for at a level.
    pub fn verdict(&self, level: Level) -> Verdict {
        match self.thresholds.verdict(level, self.stop_score) {
            Verdict::Stop => Verdict::Stop,
            _ => Thresholds::default().verdict(level, self.p_failed),
        }
    }
}

/// A detector as a site has set it up.
pub struct SiteDetector {
    /// The detector.
    pub detector: Box<dyn Scorer>,
    /// Its own, but for those that the admin set by hand.
    pub thresholds: Thresholds,
    /// Whether the admin has let it stop jobs, validated or not.
    pub is_trusted: bool,
}

impl SiteDetector {
    /// Whether it may stop a step by this kind of series.
    pub fn is_armed_for(&self, kind: SeriesKind) -> bool {
        self.is_trusted || self.detector.is_validated_for(kind)
    }

    /// Whether it may by any kind.
    pub fn is_armed(&self) -> bool {
        SeriesKind::ALL.into_iter().any(|kind| self.is_armed_for(kind))
    }

    /// What its judgement of a series' latest tick holds against a step of this level, if anything.
    pub fn finding(
        &self,
        series: &PowerSeries,
        judgement: Judgement,
        level: Level,
        tick_s: i64,
    ) -> Option<Finding> {
        let finding = Finding {
            p_failed: judgement.probabilities()?.failed,
            stop_score: judgement.stop_score()?,
            thresholds: self.thresholds,
            ..Finding::default()
        };
        let counts =
            finding.verdict(level) != Verdict::Pass && series.supports_finding(series.ticks());
        counts.then(|| Finding {
            detector: self.detector.name().into(),
            lasted_s: judgement.lasted_ticks().map(|ticks| i64::from(ticks) * tick_s),
            stop_after_s: self
                .detector
                .ticks_allowed(level)
                .map(|it| u64::from(it) * tick_s as u64),
            is_armed: self.is_armed_for(series.kind()),
            reason: describe(series, tick_s),
            inputs: quietest_nodes(series),
            series: series.kind(),
            ..finding
        })
    }
}
