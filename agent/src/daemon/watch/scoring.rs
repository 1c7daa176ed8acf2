//! Runs the site's detectors on each target's series.

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use log::{debug, info};
use scull_cluster::{Level, Target, TargetId, Timestamp};
use scull_engine::{Finding, SiteDetector, Skipped};
use scull_series::{Judgement, Memory};
use scull_store::Basis;

use crate::{config::Config, daemon::series::Traces, detectors};

pub struct Scoring {
    detectors: Vec<SiteDetector>,
    /// Each detector's, for each series that was judged at the last tick, and at this one so far.
    /// Any other is worked out again from its start.
    memories: [HashMap<(TargetId, Basis, Timestamp), Vec<Memory>>; 2],
}

impl Scoring {
    pub fn load(config: &Config, state_dir: &Path) -> Result<Scoring> {
        Ok(Scoring {
            detectors: detectors::of_site(config, state_dir)?,
            memories: Default::default(),
        })
    }

    pub fn detectors(&self) -> &[SiteDetector] {
        &self.detectors
    }

    pub fn announce(&self) {
        for it in &self.detectors {
            info!("the dynamic model is {}", detectors::title(&*it.detector));
            if !it.is_armed() {
                let name = it.detector.name();
                info!(
                    "it is not validated on this site's data, so it only warns; dynamic.trust_model = {name:?} overrides that"
                );
            }
        }
    }

    /// Forgets the series that the tick before did not judge.
    pub fn begin_tick(&mut self) {
        self.memories.swap(0, 1);
        self.memories[1].clear();
    }

    /// The gravest judgement of a target, and what each detector holds against it.
    pub fn judge(
        &mut self,
        traces: &Traces,
        target: &Target<'_>,
        level: Level,
        tick_s: i64,
    ) -> Result<(Judgement, Vec<Finding>), Skipped> {
        if !target.allocation.is_running() {
            return Err("it is suspended, or not yet running".to_owned());
        }
        let id = target.id();
        let trace = traces.evidence(&id).ok_or_else(|| traces.why_no_evidence(&id))?;
        let (series, name, [earlier, present]) =
            (trace.series, (id, trace.basis, trace.first), &mut self.memories);
        let memories = earlier.remove(&name).unwrap_or_default();
        let memories = present.entry(name).or_insert(memories);
        memories.resize_with(self.detectors.len(), Memory::default);
        let (mut judgements, mut findings) = (Vec::new(), Vec::new());
        for (it, memory) in self.detectors.iter().zip(memories) {
            let judgement = it
                .detector
                .judge(series, memory)
                .map_err(|error| format!("the model failed on it: {error:#}"))?;
            debug!(
                "job {} step {:?}, tick {}: {judgement:?}",
                target.job().id,
                target.step_number(),
                series.ticks()
            );
            findings.extend(it.finding(series, judgement, level, tick_s));
            judgements.push(judgement);
        }
        let p_failed = |it: &Judgement| it.probabilities().map_or(0.0, |it| it.failed);
        let gravest = judgements.into_iter().max_by(|a, b| p_failed(a).total_cmp(&p_failed(b)));
        Ok((gravest.ok_or("the site has no detector")?, findings))
    }
}
