//! Scores one target's readings.

use std::collections::HashMap;

use anyhow::Result;
use log::{debug, info};
use scull_inference::{Judgement, Memory, Model};
use scull_policy::{
    decision::{Decision, Moment, Outcome, Scope},
    dynamic::PowerSeries,
    job::Timestamp,
    level::{Thresholds, Verdict},
};

use scull_store::Basis;

use super::{
    power::Traces,
    target::{Key, Target},
    terms::{Finding, JobPolicy, Skipped},
};
use crate::{
    context::{Context, now},
    dynamic_model,
};

/// The whole series is kept when the step ends; a decision holds the part that a reader wants.
const RECORDED_NODES: usize = 24;
const RECORDED_TICKS: usize = 30;
/// The time before those, so that a fall long ago still shows.
const RECORDED_SPANS: usize = 20;

/// The dynamic model in force.
pub struct Scorer {
    model: Model,
    thresholds: Thresholds,
    is_trusted: bool,
    /// For each series that was judged at the last tick, and at this one so far. Any other is
    /// worked out again from its start.
    memories: [HashMap<(Key, Basis, Timestamp), Memory>; 2],
}

/// A target's chance of failure, and the warning or stop that it calls for.
pub type Scored = (f32, Option<Finding>);

impl Scorer {
    pub fn load(context: &Context) -> Result<Scorer> {
        let (config, model) = (&context.config, dynamic_model::choose(context, None)?);
        let is_named = config.dynamic.idle_rule.is_some()
            || config.dynamic.trust_model.as_deref() == Some(model.name());
        let thresholds = config.thresholds(Moment::Tick).or(model.thresholds());
        let is_trusted = is_named || model.validated_on_site();
        Ok(Scorer { is_trusted, model, thresholds, memories: Default::default() })
    }

    pub fn announce(&self) {
        info!("the dynamic model is {}", dynamic_model::title(&self.model));
        if !self.is_trusted {
            info!(
                "it is not validated on this site's data, so it only warns; dynamic.trust_model = {:?} overrides that",
                self.model.name()
            );
        }
    }

    /// Forgets the series that the tick before did not judge.
    pub fn begin_tick(&mut self) {
        self.memories.swap(0, 1);
        self.memories[1].clear();
    }

    pub fn judge(
        &mut self,
        traces: &Traces,
        target: &Target<'_>,
        (terms, scope): (JobPolicy, Scope),
    ) -> Result<Scored, Skipped> {
        if !target.allocation.is_running() {
            return Err("it is suspended, or not yet running".to_owned());
        }
        let key = target.key();
        let evidence = traces.evidence(&key).ok_or_else(|| traces.why_no_evidence(&key))?;
        let series = evidence.series;
        let (name, [earlier, present]) =
            ((key.clone(), evidence.basis, evidence.first), &mut self.memories);
        let memory = earlier.remove(&name).unwrap_or_default();
        let judgement = self
            .model
            .judge_onward(series, present.entry(name).or_insert(memory))
            .map_err(|error| format!("the model failed on it: {error:#}"))?;
        debug!("job {} step {:?}, tick {}: {judgement:?}", key.run.id, key.step, series.ticks());
        let chances = match judgement {
            Judgement::Scored(chances) => chances,
            Judgement::NoEvidence(why) => return Err(why.to_string()),
        };
        let verdict = self.thresholds.verdict(terms.level, chances.stop_score());
        let (Key { run, step }, job) = (key, target.job());
        let decision =
            (verdict != Verdict::Pass).then(|| evidence.reason()).flatten().map(|reason| {
                Decision {
                    at: now(),
                    moment: Moment::Tick,
                    job: Some(run),
                    step,
                    user: job.user.clone(),
                    name: job.name.clone(),
                    account: job.account.clone(),
                    partition: job.partition.clone(),
                    resources: target.allocation.resources(),
                    time_limit_s: job.time_limit_s,
                    level: terms.level,
                    model: self.model.name().to_owned(),
                    p_failed: chances.failed,
                    threshold: self.thresholds.of(terms.level),
                    verdict,
                    scope,
                    action: terms.action,
                    reason,
                    inputs: quietest_nodes(series),
                    held: None,
                    called_off: None,
                    spare_chance: None,
                    signalled: false,
                    outcome: Outcome::Acting,
                    outcome_at: now(),
                }
            });
        let finding = |decision| Finding {
            decision,
            terms,
            model_is_trusted: self.is_trusted,
            submit: job.submit,
        };
        Ok((chances.failed, decision.map(finding)))
    }
}

fn quietest_nodes(series: &PowerSeries) -> Vec<(String, Vec<Option<f32>>)> {
    let latest = |row: &[f32]| {
        row.iter().rev().copied().find(|watts| !watts.is_nan()).unwrap_or(f32::INFINITY)
    };
    let mut nodes: Vec<_> = series.nodes().iter().zip(series.rows()).collect();
    nodes.sort_by(|a, b| latest(a.1).total_cmp(&latest(b.1)));
    let mean = |span: &[f32]| {
        let (sum, readings) = span
            .iter()
            .filter(|watts| !watts.is_nan())
            .fold((0.0, 0.0), |(sum, n), watts| (sum + watts, n + 1.0));
        (readings > 0.0).then(|| f32::round(sum / readings))
    };
    let recent = |row: &[f32]| {
        let (earlier, latest) = row.split_at(row.len().saturating_sub(RECORDED_TICKS));
        earlier
            .chunks(earlier.len().div_ceil(RECORDED_SPANS).max(1))
            .chain(latest.chunks(1))
            .map(mean)
            .collect()
    };
    nodes.into_iter().take(RECORDED_NODES).map(|(node, row)| (node.clone(), recent(row))).collect()
}
