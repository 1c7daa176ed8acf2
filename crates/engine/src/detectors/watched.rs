//! One row of `scull status`.

use scull_cluster::{ActiveJob, JobId, Level, RawJobId, span};
use scull_progress::State;
use scull_series::Judgement;
use serde::{Deserialize, Serialize};

use crate::{Finding, notice};

/// One step, or one job that has none.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Watched {
    pub job: JobId,
    #[serde(default)]
    pub raw_id: RawJobId,
    pub step: Option<u32>,
    pub user: String,
    /// A model's score. It says little unless `warning` is there.
    pub p_failed: Option<f32>,
    /// That score in words, where it is high enough to warn of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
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
            warning: None,
            progress: None,
            gpus: None,
            level: None,
            skipped: None,
            has_notice: false,
        }
    }

    /// Takes in one detector's judgement of its series.
    pub(crate) fn score(&mut self, judgement: Judgement, finding: Option<&Finding>, tick_s: i64) {
        let in_words = |finding: &Finding| {
            let words = notice::likelihood(finding.strength.p_failed()?, finding.is_uncalibrated);
            Some(if finding.is_uncalibrated {
                format!("looks likely to fail, {words}")
            } else {
                words
            })
        };
        self.warning = finding.and_then(in_words).or(self.warning.take());
        self.p_failed = judgement.probabilities().map(|chances| chances.failed).or(self.p_failed);
        let lasted_s = judgement.lasted_ticks().map(|ticks| i64::from(ticks) * tick_s);
        self.lasted_s = lasted_s.or(self.lasted_s);
    }

    /// A model that reads power has nothing to add to that.
    pub fn is_hung(&self) -> bool {
        matches!(self.progress, Some(State::Stuck | State::Blocked))
    }

    /// Whether its finding gives a model's score.
    pub fn shows_score(&self) -> bool {
        self.warning.is_some() && !self.is_hung()
    }

    /// What the probes see, and what a model warns of or a rule has seen. A low score gets no figure,
    /// since many failures show nothing in power.
    pub fn finding(&self) -> Option<String> {
        let is_quiet =
            self.p_failed.is_some() && self.progress.is_none() && self.lasted_s.is_none();
        let chance = self.warning.clone().or(is_quiet.then(|| "no warning".to_owned()));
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
