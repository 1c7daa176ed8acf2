//! The `[logs]` table. docs/guide/logs.md describes each key.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use scull_engine::CheckpointRule;
use serde::Deserialize;
use smart_default::SmartDefault;

#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Logs {
    pub act: bool,
    pub trust_simulated: bool,
    pub drain: bool,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(1800))]
    pub drain_for: Duration,
    pub requeue: bool,
    #[default(true)]
    pub count_faults: bool,
    pub names: Option<PathBuf>,
    pub cabinets_in_a_row: Option<u32>,
    pub intake: scull_log_input::Config,
    pub predict: scull_logs::Settings,
}

impl Logs {
    pub(super) fn validate(&self, checkpoint: &CheckpointRule) -> Result<()> {
        ensure!(
            !self.requeue || (self.drain && checkpoint.enabled),
            "logs.requeue needs checkpoint.enabled, and logs.drain so that the job starts elsewhere"
        );
        ensure!(
            (1..=7 * 86_400).contains(&self.drain_for.as_secs()),
            "logs.drain_for must be from 1s to 7d"
        );
        self.intake.validate().context("logs.intake")?;
        self.predict.validate().context("logs.predict")
    }
}
