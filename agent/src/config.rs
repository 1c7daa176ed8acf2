//! The TOML config. Every key has a default; docs/reference/configuration.md describes them.

mod logs;
mod nodes;
mod operations;
mod tables;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use scull_cluster::{Accounting, Level, Thresholds};
use scull_engine::{
    Brakes, CheckpointRule, GpuRule, Levels, Moment, PredictionRule, ProgressRule, Rule, Rulebook,
    Settings, hold::HoldRule,
};
use scull_history_model::StaticModel;
use scull_input::MiB;
use scull_notify::{MailConfig, WebhookConfig};
use scull_protocol::Munge;
use scull_report::page::Rates;
use scull_slurm::Client;
use serde::Deserialize;
use smart_default::SmartDefault;

pub use self::{logs::Logs, nodes::Nodes, operations::*, tables::*};

const LARGEST: MiB = MiB(16);
pub const DEFAULT_PATH: &str = "/etc/scull/scull.toml";

#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[default(Mode::Shadow)]
    pub mode: Mode,
    #[default("/var/lib/scull")]
    pub state_dir: PathBuf,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(60))]
    pub tick: Duration,
    pub log: Log,
    pub slurm: Slurm,
    pub plugin: Option<Plugin>,
    pub levels: Levels,
    pub stop: Stop,
    #[serde(rename = "rule")]
    pub rules: Vec<Rule>,
    #[default(true)]
    pub exempt_idle_by_design: bool,
    pub brakes: Brakes,
    pub sparing: Sparing,
    pub access: Access,
    pub mail: Option<MailConfig>,
    pub webhook: Option<WebhookConfig>,
    pub retrain: Retrain,
    /// The file that this came from.
    #[serde(skip)]
    pub path: Option<PathBuf>,
    pub hours: Accounting,
    #[serde(rename = "static")]
    pub static_policy: StaticPolicy,
    pub dynamic: DynamicPolicy,
    pub progress: ProgressRule,
    pub gpu: GpuRule,
    pub warnings: scull_engine::WarningRule,
    pub hold: HoldRule,
    pub power: Option<scull_telemetry::Config>,
    pub nodes: Option<Nodes>,
    pub logs: Logs,
    pub checkpoint: CheckpointRule,
    pub rates: Rates,
    pub metrics: Metrics,
    pub digest: Digest,
    pub retention: Retention,
}

impl Config {
    /// Reads the named file, or else the site's if there is one.
    pub fn load(path: Option<&Path>) -> Result<Config> {
        let Some(path) = path.or(Some(Path::new(DEFAULT_PATH)).filter(|path| path.exists())) else {
            return Ok(Config::default());
        };
        let read = || {
            let config: Config = toml::from_str(&String::from_utf8(LARGEST.read_file(path)?)?)?;
            config.validate().map(|()| Config { path: Some(path.to_owned()), ..config })
        };
        read().with_context(|| format!("config {}", path.display()))
    }

    fn validate(&self) -> Result<()> {
        let whole_seconds = self.tick.as_secs() > 0 && self.tick.subsec_nanos() == 0;
        ensure!(
            whole_seconds && self.tick.as_secs() <= 3600,
            "tick must be a whole number of seconds, from 1s to 1h"
        );
        ensure!(!self.slurm.timeout.is_zero(), "slurm.timeout must be more than 0s");
        let Levels { default, lowest, highest } = self.levels;
        ensure!(
            (lowest..=highest).contains(&default),
            "levels.default ({default}) must lie between levels.lowest ({lowest}) and levels.highest ({highest})"
        );
        ensure!((1..=12).contains(&self.static_policy.depth), "static.depth must be from 1 to 12");
        ensure!(self.static_policy.min_leaf > 0, "static.min_leaf must be at least 1");
        for moment in [Moment::Submit, Moment::Launch, Moment::Step, Moment::Tick] {
            let table = match moment {
                Moment::Tick => "dynamic.thresholds".to_owned(),
                _ => format!("static.thresholds.{}", moment.name()),
            };
            for level in Level::STOPPING {
                let is_chance = self
                    .thresholds(moment)
                    .of(level)
                    .is_none_or(|value| value > 0.0 && value <= 1.0);
                ensure!(is_chance, "{table}.{level} must be above 0 and at most 1");
            }
        }
        for (key, share) in [
            ("sparing.share", self.sparing.share.into()),
            ("brakes.sick_share", self.brakes.sick_share),
            ("brakes.share_of_running_per_hour", self.brakes.share_of_running_per_hour),
        ] {
            ensure!((0.0..=1.0).contains(&share), "{key} must be from 0 to 1");
        }
        for (rule, number) in self.rules.iter().zip(1..) {
            ensure!(!rule.fits_no_size(), "rule {number}: a min_ size is above its max_");
            let levels: Vec<_> =
                [rule.lowest, rule.default, rule.highest].into_iter().flatten().collect();
            ensure!(
                levels.is_sorted(),
                "rule {number}: lowest, default and highest must be in that order"
            );
            ensure!(
                rule.exempt.is_some() || rule.action.is_some() || !levels.is_empty(),
                "rule {number} sets none of exempt, default, lowest, highest and action"
            );
        }
        ensure!(
            self.access.requests_per_second > 0,
            "access.requests_per_second must be at least 1"
        );
        self.dynamic.validate()?;
        self.progress.validate(self.tick)?;
        self.gpu.validate(self.tick)?;
        self.hold.validate()?;
        self.nodes.as_ref().map_or(Ok(()), Nodes::validate)?;
        self.logs.validate(&self.checkpoint)?;
        self.checkpoint.validate()?;
        self.rates.validate()?;
        self.retention.validate()?;
        self.node_group_pattern().map(drop)
    }

    /// The thresholds that the admin set by hand.
    pub fn thresholds(&self, moment: Moment) -> Thresholds {
        match moment {
            Moment::Submit => self.static_policy.thresholds.submit,
            Moment::Launch => self.static_policy.thresholds.launch,
            Moment::Step => self.static_policy.thresholds.step,
            Moment::Tick => self.dynamic.thresholds,
        }
    }

    pub fn rulebook(&self) -> Rulebook {
        Rulebook {
            rules: self.rules.clone(),
            levels: self.levels,
            action: self.stop.action,
            exempt_idle_by_design: self.exempt_idle_by_design,
        }
    }

    /// With no sparing, which needs the store's secret.
    pub fn engine_settings(&self) -> Settings {
        Settings {
            rules: self.rulebook(),
            brakes: Some(self.brakes),
            sparing: None,
            grace: self.stop.grace,
            tick: self.tick,
            judges_running_jobs: self.dynamic.enabled,
            progress: self.progress,
            warnings: self.warnings.clone(),
            hold: self.hold,
            accounting: self.hours,
            checkpoint: self.checkpoint,
            predictions: PredictionRule {
                drains: self.logs.drain,
                drain_for: self.logs.drain_for,
                requeues: self.logs.requeue,
                many_nodes: self.logs.predict.mass_shutdown,
            },
            nodes: self.nodes.as_ref().map(Nodes::rules).unwrap_or_default(),
            has_plugin: self.plugin.is_some(),
            has_commands: self.access.agent.is_some(),
            is_shadow: !self.enforces(),
        }
    }

    pub fn enforces(&self) -> bool {
        self.mode == Mode::Enforce
    }

    /// Whether this static model may stop jobs.
    pub fn trusts_static(&self, name: &str, model: &StaticModel) -> bool {
        !model.simulated || self.static_policy.trust_model.as_deref() == Some(name)
    }

    /// Where the agent listens. One address serves the plugin, the probes and users' commands.
    pub fn listen(&self) -> Option<SocketAddr> {
        self.plugin.as_ref().map(|plugin| plugin.listen).or(self.access.listen)
    }

    pub fn munge(&self) -> Munge {
        let named = self.plugin.as_ref().and_then(|plugin| plugin.munge_socket.clone());
        Munge::new(
            named.or(self.access.munge_socket.clone()).unwrap_or(Munge::DEFAULT_SOCKET.into()),
        )
    }

    /// The first of the keys that only a restart can change in which `new` differs.
    pub fn fixed_difference(&self, new: &Config) -> Option<&'static str> {
        let fixed = |config: &Config| {
            [
                ("state_dir", format!("{:?}", config.state_dir)),
                ("tick", format!("{:?}", config.tick)),
                ("[log]", format!("{:?}", config.log)),
                ("slurm.conf or slurm.timeout", format!("{:?}", config.slurm_client())),
                ("[logs.intake]", format!("{:?}", config.logs.intake)),
                ("[metrics]", format!("{:?}", config.metrics)),
                ("listen", format!("{:?}", config.listen())),
            ]
        };
        fixed(self)
            .into_iter()
            .zip(fixed(new))
            .find(|(old, new)| old != new)
            .map(|((key, _), _)| key)
    }

    pub fn slurm_client(&self) -> Client {
        Client { conf: self.slurm.conf.clone(), timeout: self.slurm.timeout }
    }

    pub fn node_group_pattern(&self) -> Result<Option<regex::Regex>> {
        self.slurm
            .node_group_pattern
            .as_deref()
            .map(regex::Regex::new)
            .transpose()
            .context("slurm.node_group_pattern")
    }
}
