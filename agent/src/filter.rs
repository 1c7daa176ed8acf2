//! The options that narrow a report to some jobs.

use std::ops::Range;

use anyhow::{Result, ensure};
use scull_cluster::Timestamp;
use scull_report::{date_and_time, page::Owner};
use serde::{Deserialize, Serialize};

use crate::context::parse_since;

#[derive(Debug, Clone, Default, Serialize, Deserialize, clap::Args)]
#[group(id = "filter")]
pub struct Filter {
    /// Only this user's jobs
    #[arg(long)]
    pub user: Option<String>,
    /// Only this account's
    #[arg(long)]
    pub account: Option<String>,
    /// Only this partition's
    #[arg(long)]
    pub partition: Option<String>,
    /// Only from a date on, or within a span such as 30d
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    pub since: Option<Timestamp>,
    /// Only before a date, or until a span ago
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    pub until: Option<Timestamp>,
}

impl Filter {
    pub fn period(&self) -> Range<Timestamp> {
        self.since.unwrap_or(Timestamp::MIN)..self.until.unwrap_or(Timestamp::MAX)
    }

    pub fn admits(&self, at: Timestamp, owner: Owner<'_>) -> bool {
        let is = |wanted: &Option<String>, own| wanted.as_deref().is_none_or(|it| it == own);
        self.period().contains(&at)
            && is(&self.user, owner.user)
            && is(&self.account, owner.account)
            && is(&self.partition, owner.partition)
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(!self.period().is_empty(), "--until must be later than --since");
        Ok(())
    }

    pub fn words(&self) -> Option<String> {
        let parts = [
            ("user", self.user.clone()),
            ("account", self.account.clone()),
            ("partition", self.partition.clone()),
            ("from", self.since.map(date_and_time)),
            ("before", self.until.map(date_and_time)),
        ];
        let set = parts.into_iter().filter_map(|(key, value)| Some(format!("{key} {}", value?)));
        Some(set.collect::<Vec<_>>().join(", ")).filter(|words| !words.is_empty())
    }
}
