//! Whether the config lets a detector stop more good jobs than the levels promise.

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::Level;
use scull_inference::SHIPPED_NAME;
use scull_series::{IdleRule, IdleTicks};

use super::finding::{Finding, Status};
use crate::{context::Context, detectors};

/// Says nothing where the models can't be loaded, which their own check reports.
pub fn check(context: &Context) -> Result<Option<Finding>> {
    let config = &context.config;
    let all = detectors::of_site(config, &context.state_dir).unwrap_or_default();
    let runs = |name: &str| all.iter().any(|it| it.scorer.name() == name);
    let mut finding = Finding::default();
    let shipped = all.iter().find(|it| it.scorer.name() == SHIPPED_NAME && it.is_armed());
    if let Some(model) = shipped {
        let is_lower = |&level: &Level| {
            model
                .thresholds
                .of(level)
                .is_some_and(|it| Some(it) < model.scorer.thresholds().of(level))
        };
        if config.tick.as_secs() < 60 || Level::STOPPING.iter().any(is_lower) {
            finding.warn(
                format!("{SHIPPED_NAME} keeps the promises only with its own thresholds, and with tick = \"60s\" or more"),
                "take out dynamic.thresholds and tick",
            );
        }
    }
    let trusted = config.dynamic.trust_model.as_deref();
    if let Some(name) = trusted.filter(|name| !runs(name) && runs(SHIPPED_NAME)) {
        finding.warn(
            format!("dynamic.trust_model names {name}, but the model in force is {SHIPPED_NAME}, which therefore only warns"),
            &format!("try it with `scull replay dynamic`, and then set dynamic.trust_model = \"{SHIPPED_NAME}\""),
        );
    }
    let tick_s = config.tick.as_secs() as i64;
    let (rule, promised) = (
        config.dynamic.idle_rule.unwrap_or_default().for_tick(tick_s),
        IdleTicks::promised(tick_s),
    );
    let is_short =
        |&level: &Level| rule.ticks().of(level).is_some_and(|own| Some(own) < promised.of(level));
    let short = Level::STOPPING.into_iter().filter(is_short).join(", ");
    if runs("idle-rule") && !short.is_empty() {
        finding.warn(
            format!("real jobs pause for longer than the idle rule allows at {short}, so it stops more good jobs than users are promised"),
            &format!("take out dynamic.idle_rule.ticks, whose default is {promised}; see docs/results/dynamic.md"),
        );
    }
    let takes_light_work =
        rule.below_share.is_some() || rule.below_percent > IdleRule::default().below_percent;
    if runs("idle-rule") && takes_light_work {
        finding.warn(
            "the idle rule may take a job that works on a few cores for idle, and real jobs do that for days",
            "take out below_share and below_percent; for power, the rule then goes by the idle power that the agent learns",
        );
    }
    Ok((finding.status != Status::Ok).then_some(finding))
}
