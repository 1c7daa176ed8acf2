//! Whether the config lets a detector stop more good jobs than the levels promise.

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::Level;
use scull_series::{IdleRule, IdleTicks, Scorer, SeriesKind};

use super::finding::{Finding, Status};
use crate::{context::Context, detectors};

/// Says nothing where the models can't be loaded, which their own check reports.
pub fn check(context: &Context) -> Result<Option<Finding>> {
    let config = &context.config;
    let all = detectors::of_site(config, &context.state_dir).unwrap_or_default();
    let runs = |name: &str| all.iter().any(|it| it.scorer.name() == name);
    let mut finding = Finding::default();
    let shipped = all.iter().find(|it| it.scorer.name() == "shipped-2" && it.is_armed());
    if let Some(model) = shipped {
        let is_lower = |&level: &Level| {
            model
                .thresholds
                .of(level)
                .is_some_and(|it| Some(it) < model.scorer.thresholds().of(level))
        };
        if config.tick.as_secs() < 60 || Level::STOPPING.iter().any(is_lower) {
            finding.warn(
                "shipped-2 keeps the promises only with its own thresholds, and with tick = \"60s\" or more",
                "take out dynamic.thresholds and tick",
            );
        }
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
            "take out below_share and below_percent; for power, set below_watts just above an idle node's",
        );
    }
    let has_use = config.power.as_ref().is_none_or(|power| !power.reads_whole_watts());
    if runs("idle-rule") && !rule.can_judge(SeriesKind::Watts) && !has_use {
        finding.warn(
            "the idle rule has no limit in watts, so it judges only a job whose CPU or GPU use is read",
            "set dynamic.idle_rule.below_watts just above an idle node's power, or add [power.job_cpu]",
        );
    }
    Ok((finding.status != Status::Ok).then_some(finding))
}
