//! One row of `scull status`.

use scull_cluster::{ActiveJob, JobId, Level, RawJobId, span};
use scull_progress::State;
use scull_series::Judgement;
use serde::{Deserialize, Serialize};

use crate::notice;

/// One step, or one job that has none.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Watched {
    pub job: JobId,
    #[serde(default)]
    pub raw_id: RawJobId,
    pub step: Option<u32>,
    pub user: String,
    /// A model's chance of failure.
    pub p_failed: Option<f32>,
    /// For a rule, how long the step has been idle.
    pub lasted_s: Option<i64>,
    /// Its job's, where that has a probe.
    pub progress: Option<State>,
    /// What its job's GPUs waste, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<String>,
    /// `None` for a job that is kept, exempt or at level `off`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level: Option<Level>,
    pub skipped: Option<String>,
    pub has_notice: bool,
}

impl Watched {
    /// One of which nothing is known yet.
    pub fn of(job: &ActiveJob, step: Option<u32>) -> Watched {
        Watched {
            job: job.id.clone(),
            raw_id: job.raw_id,
            lasted_s: None,
            step,
            user: job.user.clone(),
            p_failed: None,
            progress: None,
            gpus: None,
            level: None,
            skipped: None,
            has_notice: false,
        }
    }

    /// Takes in one detector's judgement of its series.
    pub(crate) fn score(&mut self, judgement: Judgement, tick_s: i64) {
        self.p_failed = judgement.probabilities().map(|chances| chances.failed).or(self.p_failed);
        let lasted_s = judgement.lasted_ticks().map(|ticks| i64::from(ticks) * tick_s);
        self.lasted_s = lasted_s.or(self.lasted_s);
    }

    /// A model that reads power has nothing to add to that.
    pub fn is_hung(&self) -> bool {
        matches!(self.progress, Some(State::Stuck | State::Blocked))
    }

    /// Whether its finding gives a model's chance.
    pub fn shows_chance(&self) -> bool {
        self.p_failed.is_some() && !self.is_hung()
    }

    /// What the probes see, and a model's chance of failure or what a rule has seen.
    pub fn finding(&self) -> Option<String> {
        let chance = self.p_failed.map(|p| format!("{} chance of failing", notice::chance(p)));
        let idle = self.lasted_s.map(|seconds| match seconds {
            0 => "not idle".to_owned(),
            _ => format!("idle for {}", span(seconds as f64)),
        });
        let all = self
            .progress
            .map(|it| it.name().to_owned())
            .into_iter()
            .chain(chance.into_iter().chain(idle).filter(|_| !self.is_hung()))
            .chain(self.gpus.clone());
        all.reduce(|first, second| format!("{first}; {second}"))
    }

    /// Whether it is judged, in words.
    pub fn state(&self) -> String {
        match (&self.skipped, self.has_notice) {
            (Some(why), _) => format!("skipped: {why}"),
            (None, true) => "has notice of a stop".to_owned(),
            (None, false) => "watched".to_owned(),
        }
    }
}
