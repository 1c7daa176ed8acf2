//! The config's tables that no other crate owns.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use log::LevelFilter;
use scull_cluster::Thresholds;
use scull_engine::Action;
use scull_series::IdleRule;
use serde::Deserialize;
use smart_default::SmartDefault;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Shadow,
    Enforce,
}

#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    #[default(LogTarget::Stderr)]
    pub target: LogTarget,
    #[default(LevelFilter::Info)]
    pub level: LevelFilter,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogTarget {
    Stderr,
    Syslog,
}

#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    pub conf: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(20))]
    pub timeout: Duration,
    pub node_group_pattern: Option<String>,
    pub admin_comment: bool,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plugin {
    pub listen: SocketAddr,
    pub munge_socket: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(300))]
    pub grace: Duration,
    #[default(Action::CancelJob)]
    pub action: Action,
}

#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StaticPolicy {
    #[default(true)]
    pub enabled: bool,
    #[default(5)]
    pub depth: usize,
    #[default(100)]
    pub min_leaf: usize,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(60))]
    pub shortest_failure: Duration,
    pub trust_model: Option<String>,
    pub thresholds: StaticThresholds,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StaticThresholds {
    pub submit: Thresholds,
    pub launch: Thresholds,
    pub step: Thresholds,
}

#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DynamicPolicy {
    #[default(true)]
    pub enabled: bool,
    pub detectors: Option<Vec<DetectorName>>,
    pub model: Option<PathBuf>,
    pub idle_rule: Option<IdleRule>,
    pub trust_model: Option<String>,
    pub thresholds: Thresholds,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(90 * 86_400))]
    pub keep_power: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DetectorName {
    Cnn,
    IdleRule,
}

impl DynamicPolicy {
    pub(super) fn validate(&self) -> Result<()> {
        let names = self.detectors.as_deref().unwrap_or(&[DetectorName::Cnn]);
        let is_unique = |(place, name)| !names[..place].contains(name);
        ensure!(
            !names.is_empty() && names.iter().enumerate().all(is_unique),
            "dynamic.detectors must name at least one, and each only once"
        );
        ensure!(
            self.trust_model.as_deref() != Some("shipped-1"),
            "dynamic.trust_model names shipped-1, which stopped too many good jobs and is gone; \
             name shipped-3, or take the key out"
        );
        self.idle_rule.map_or(Ok(()), |rule| rule.validate())
    }
}

#[derive(Debug, Clone, Copy, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sparing {
    #[default(0.1)]
    pub share: f32,
}

#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    pub listen: Option<SocketAddr>,
    pub munge_socket: Option<PathBuf>,
    pub agent: Option<String>,
    #[default("slurm")]
    pub agent_user: String,
    pub admins: Vec<String>,
    #[default(100)]
    pub requests_per_second: u32,
}

#[derive(Debug, Clone, Copy, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retrain {
    #[serde(with = "humantime_serde")]
    pub every: Option<Duration>,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(7 * 86_400))]
    pub trial: Duration,
    pub dynamic: bool,
}
