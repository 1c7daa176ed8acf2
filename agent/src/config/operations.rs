//! The tables that docs/guide/operations.md describes.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Result, ensure};
use serde::Deserialize;
use smart_default::SmartDefault;

/// How far back nodes' failures count.
pub const RECORD_S: i64 = 90 * 86_400;
/// How long the agent keeps what it gathers, where the config sets no retention.
const GATHERED_KEPT_FOR: Duration = Duration::from_secs(730 * 86_400);

#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    #[default(true)]
    pub enabled: bool,
    #[default((Ipv4Addr::LOCALHOST, 7452).into())]
    pub listen: SocketAddr,
}

#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Digest {
    #[default(true)]
    pub enabled: bool,
}

#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// The age at which everything is deleted, even what an admin has imported or labelled.
    #[serde(with = "humantime_serde")]
    pub history: Option<Duration>,
    /// The age at which the jobs and records that the agent has gathered by itself are deleted.
    #[serde(with = "humantime_serde")]
    gathered: Option<Duration>,
    /// How many of each policy's retired models are kept, of those that `scull retrain` made.
    #[default(20)]
    pub models: usize,
}

impl Retention {
    /// An admin who keeps the history for ten years doesn't expect a part of it to go after two.
    pub fn gathered(&self) -> Duration {
        self.gathered.or(self.history).unwrap_or(GATHERED_KEPT_FOR)
    }

    pub(super) fn validate(&self) -> Result<()> {
        for (key, span) in [("history", self.history), ("gathered", self.gathered)] {
            ensure!(
                span.is_none_or(|span| span.as_secs() >= RECORD_S as u64),
                "retention.{key} must be at least 90d, which the nodes' record and the brakes look back on"
            );
        }
        ensure!(
            self.history.is_none_or(|history| self.gathered() <= history),
            "retention.gathered is longer than retention.history, which deletes everything that is older; \
             shorten the first, or remove the second"
        );
        ensure!(self.models > 0, "retention.models must be at least 1, for a rollback");
        Ok(())
    }
}
