//! Whether the time-series server's clock agrees with ours.

use anyhow::Result;
use scull_cluster::span;
use scull_telemetry::{Subject, Ticks};

use super::{
    finding::Finding,
    source::{open_source, tick},
};
use crate::context::Context;

/// Says nothing unless they differ. The feeds' own checks report a source that can't be read.
pub fn check(context: &Context) -> Result<Option<Finding>> {
    let Ok(mut source) = open_source(context) else { return Ok(None) };
    let (tick_s, time) = tick(context);
    let subjects = [Subject::Nodes, Subject::JobCpu, Subject::JobGpu];
    let Some(subject) = subjects.into_iter().find(|&subject| source.has(subject)) else {
        return Ok(None);
    };
    if source.read(subject, Ticks::between(time, time, tick_s)).is_err() || source.skew_s() == 0 {
        return Ok(None);
    }
    let skew_s = source.skew_s();
    let side = if skew_s > 0 { "ahead of" } else { "behind" };
    let mut finding =
        Finding::new(format!("the server is {} {side} this machine", span(skew_s.abs() as f64)));
    let problem = "scull allows for that, taking samples to be stamped by the server's clock";
    finding.warn(problem, "run NTP on both");
    finding.add_fact("skew_s", skew_s);
    Ok(Some(finding))
}
