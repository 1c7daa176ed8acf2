//! The config's tables that no other crate owns.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use log::LevelFilter;
use scull_policy::{Action, Thresholds, dynamic::IdleRule};
use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Shadow,
    Enforce,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub target: LogTarget,
    pub level: LevelFilter,
}

impl Default for Log {
    fn default() -> Self {
        Log { target: LogTarget::Stderr, level: LevelFilter::Info }
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogTarget {
    Stderr,
    Syslog,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    pub conf: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    pub node_group_pattern: Option<String>,
}

impl Default for Slurm {
    fn default() -> Self {
        Slurm { conf: None, timeout: Duration::from_secs(20), node_group_pattern: None }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plugin {
    pub listen: SocketAddr,
    pub munge_socket: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    #[serde(with = "humantime_serde")]
    pub grace: Duration,
    pub action: Action,
}

impl Default for Stop {
    fn default() -> Self {
        Stop { grace: Duration::from_secs(300), action: Action::CancelJob }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StaticPolicy {
    pub enabled: bool,
    pub depth: usize,
    pub min_leaf: usize,
    #[serde(with = "humantime_serde")]
    pub shortest_failure: Duration,
    pub trust_model: Option<String>,
    pub thresholds: StaticThresholds,
}

impl Default for StaticPolicy {
    fn default() -> Self {
        StaticPolicy {
            enabled: true,
            depth: 5,
            min_leaf: 100,
            shortest_failure: Duration::from_secs(60),
            trust_model: None,
            thresholds: StaticThresholds::default(),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StaticThresholds {
    pub submit: Thresholds,
    pub launch: Thresholds,
    pub step: Thresholds,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DynamicPolicy {
    pub enabled: bool,
    pub detectors: Option<Vec<DetectorName>>,
    pub model: Option<PathBuf>,
    pub idle_rule: Option<IdleRule>,
    pub trust_model: Option<String>,
    pub thresholds: Thresholds,
    #[serde(with = "humantime_serde")]
    pub keep_power: Duration,
}

impl Default for DynamicPolicy {
    fn default() -> Self {
        DynamicPolicy {
            enabled: true,
            detectors: None,
            model: None,
            idle_rule: None,
            trust_model: None,
            thresholds: Thresholds::default(),
            keep_power: Duration::from_secs(90 * 86_400),
        }
    }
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
        self.idle_rule.map_or(Ok(()), |rule| rule.validate())
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sparing {
    pub share: f32,
}

impl Default for Sparing {
    fn default() -> Self {
        Sparing { share: 0.1 }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    pub listen: Option<SocketAddr>,
    pub munge_socket: Option<PathBuf>,
    pub agent: Option<String>,
    pub agent_user: String,
    pub admins: Vec<String>,
    pub requests_per_second: u32,
}

impl Default for Access {
    fn default() -> Self {
        Access {
            listen: None,
            munge_socket: None,
            agent: None,
            agent_user: "slurm".to_owned(),
            admins: Vec::new(),
            requests_per_second: 100,
        }
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retrain {
    #[serde(with = "humantime_serde")]
    pub every: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub trial: Duration,
    pub dynamic: bool,
}

impl Default for Retrain {
    fn default() -> Self {
        Retrain { every: None, trial: Duration::from_secs(7 * 86_400), dynamic: false }
    }
}
