//! The source of power, as the agent would read it.

use anyhow::{Context as _, Result, ensure};
use scull_cluster::Timestamp;
use scull_telemetry::Source;

use crate::context::{Context, now};

pub fn open_source(context: &Context) -> Result<Source> {
    let power = context.config.power.as_ref().context("the config has no [power]")?;
    ensure!(!power.is_from_probes(), "only the agent has the probes' readings");
    Source::open(power, context.config.slurm_client())
}

/// The length of a tick, and the time of the present one.
pub fn tick(context: &Context) -> (i64, Timestamp) {
    let tick_s = context.config.tick.as_secs() as i64;
    (tick_s, now() / tick_s * tick_s)
}
