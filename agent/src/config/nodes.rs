//! The `[nodes]` table. docs/guide/nodes.md describes each key.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use scull_engine::NodeRules;
use scull_nodes::{
    Placement, Sieve,
    withholding::{Brakes, Quarantine},
};
use scull_telemetry::sensors::ServerConfig;
use serde::Deserialize;
use smart_default::SmartDefault;

const LONGEST_QUARANTINE: Duration = Duration::from_secs(30 * 86_400);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Nodes {
    pub blade_pattern: Option<String>,
    pub cabinet_pattern: Option<String>,
    pub leave_out_outliers: bool,
    pub tell: bool,
    pub failures: Sieve,
    pub quarantine: Quarantine,
    pub placement: Placement,
    pub brakes: Brakes,
    pub sensors: Sensors,
    pub prometheus: Option<ServerConfig>,
}

#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sensors {
    #[default(5.0)]
    pub sigma: f64,
    #[default(3)]
    pub readings: u32,
    #[default(8)]
    pub min_peers: usize,
    pub ignore: Vec<String>,
    pub model: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(300))]
    pub every: Duration,
}

impl Nodes {
    /// For blades and for cabinets.
    pub fn patterns(&self) -> Result<[Option<Regex>; 2]> {
        let compile = |pattern: &Option<String>| pattern.as_deref().map(Regex::new).transpose();
        Ok([
            compile(&self.blade_pattern).context("nodes.blade_pattern")?,
            compile(&self.cabinet_pattern).context("nodes.cabinet_pattern")?,
        ])
    }

    pub fn rules(&self) -> NodeRules {
        NodeRules {
            quarantine: self.quarantine,
            placement: self.placement,
            brakes: self.brakes,
            leaves_out_outliers: self.leave_out_outliers,
            tells_of_outliers: self.tell,
        }
    }

    pub fn reserves(&self) -> bool {
        self.quarantine.enabled || self.leave_out_outliers
    }

    pub fn updates_jobs(&self) -> bool {
        self.placement.enabled || self.placement.min_time_to_interrupt.is_some()
    }

    pub(super) fn validate(&self) -> Result<()> {
        let Nodes { quarantine, placement, sensors, .. } = self;
        self.failures.validate().context("nodes.failures")?;
        for (key, share) in
            [("brakes.share", self.brakes.share), ("placement.weak_share", placement.weak_share)]
        {
            ensure!((0.0..=1.0).contains(&share), "nodes.{key} must be from 0 to 1");
        }
        for (key, span) in [
            ("quarantine.duration", Some(quarantine.duration)),
            ("quarantine.repeat_duration", quarantine.repeat_duration),
            ("quarantine.short_jobs", Some(quarantine.short_jobs)),
            ("placement.longest_delay", Some(placement.longest_delay)),
        ] {
            ensure!(span <= Some(LONGEST_QUARANTINE), "nodes.{key} must be at most 30d");
        }
        ensure!(
            quarantine.size != scull_nodes::Size::Blade || self.blade_pattern.is_some(),
            "to quarantine blades, nodes.blade_pattern must say which nodes share one"
        );
        ensure!(placement.node_hours >= 0.0, "nodes.placement.node_hours must be at least 0");
        ensure!(sensors.sigma >= 2.0, "nodes.sensors.sigma must be at least 2");
        ensure!(sensors.readings > 0, "nodes.sensors.readings must be at least 1");
        ensure!(sensors.min_peers >= 3, "nodes.sensors.min_peers must be at least 3");
        ensure!(
            (1..=3600).contains(&sensors.every.as_secs()),
            "nodes.sensors.every must be from 1s to 1h"
        );
        ensure!(
            self.prometheus.is_some() || !(self.leave_out_outliers || self.tell),
            "nodes.leave_out_outliers and nodes.tell need sensors; add [nodes.prometheus]"
        );
        self.patterns().map(drop)
    }
}
