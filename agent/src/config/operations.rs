//! The tables that docs/operations.md describes.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Result, ensure};
use serde::Deserialize;

/// How far back nodes' failures count.
pub const RECORD_S: i64 = 90 * 86_400;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    pub enabled: bool,
    pub listen: SocketAddr,
}

impl Default for Metrics {
    fn default() -> Self {
        Metrics { enabled: true, listen: (Ipv4Addr::LOCALHOST, 7452).into() }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Digest {
    pub enabled: bool,
}

impl Default for Digest {
    fn default() -> Self {
        Digest { enabled: true }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(with = "humantime_serde")]
    pub history: Duration,
    pub models: usize,
}

impl Default for Retention {
    fn default() -> Self {
        Retention { history: Duration::from_secs(730 * 86_400), models: 20 }
    }
}

impl Retention {
    pub(super) fn validate(&self) -> Result<()> {
        ensure!(
            self.history.as_secs() >= RECORD_S as u64,
            "retention.history must be at least 90d, which the nodes' record and the brakes look back on"
        );
        ensure!(self.models > 0, "retention.models must be at least 1, for a rollback");
        Ok(())
    }
}
