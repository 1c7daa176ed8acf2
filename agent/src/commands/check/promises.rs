//! Whether the config lets a detector stop more good jobs than the levels promise.

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::Level;
use scull_series::IdleRule;

use super::finding::{Finding, Status};
use crate::{context::Context, detectors};

/// Says nothing where the models can't be loaded, which their own check reports.
pub fn check(context: &Context) -> Result<Option<Finding>> {
    let config = &context.config;
    let all = detectors::of_site(config, &context.state_dir).unwrap_or_default();
    let runs = |name: &str| all.iter().any(|it| it.detector.name() == name);
    let mut finding = Finding::default();
    let shipped = all.iter().find(|it| it.detector.name() == "shipped-2" && it.is_armed());
    if let Some(model) = shipped {
        let is_lower = |&level: &Level| {
            model
                .thresholds
                .of(level)
                .is_some_and(|it| Some(it) < model.detector.thresholds().of(level))
        };
        if config.tick.as_secs() < 60 || Level::STOPPING.iter().any(is_lower) {
            finding.warn(
                "shipped-2 keeps the promises only with its own thresholds, and with tick = \"60s\" or more",
                "take out dynamic.thresholds and tick",
            );
        }
    }
    let (rule, promised) = (
        config.dynamic.idle_rule.unwrap_or_default(),
        IdleRule::promised(config.tick.as_secs() as i64),
    );
    let is_short = |&level: &Level| {
        rule.ticks.of(level).is_some_and(|own| Some(own) < promised.ticks.of(level))
    };
    let short = Level::STOPPING.into_iter().filter(is_short).join(", ");
    if runs("idle-rule") && !short.is_empty() {
        finding.warn(
            format!("real jobs pause for longer than the idle rule allows at {short}, so it stops more good jobs than users are promised"),
            &format!("set dynamic.idle_rule.ticks = {}; see docs/results/dynamic.md", promised.ticks),
        );
    }
    if runs("idle-rule") && rule.below_share > promised.below_share {
        finding.warn(
            "the idle rule takes a job that works on a few cores for idle, and real jobs do that for days",
            &format!("set dynamic.idle_rule.below_share = {}, and below_watts just above an idle node's power", promised.below_share),
        );
    }
    Ok((finding.status != Status::Ok).then_some(finding))
}
