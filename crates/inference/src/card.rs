//! A model's name, thresholds and provenance, kept inside its ONNX file.

use anyhow::{Context, Result, ensure};
use prost::Message;
use scull_cluster::{Level, NOTIFY_ABOVE, Thresholds, Timestamp};
use scull_series::SeriesKind;
use serde::{Deserialize, Serialize};
use tract_onnx::pb::{ModelProto, StringStringEntryProto};

use crate::network::{metadata, parse};

const KEY: &str = "scull.card";
const LONGEST_NAME: usize = 64;

/// What is known about a model beside its weights.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Card {
    /// What an admin writes to trust it.
    pub name: String,
    /// Where each level stops a step.
    #[serde(default)]
    pub thresholds: Thresholds,
    /// The jobs that its weights were fitted and calibrated on.
    pub trained_on: Option<Period>,
    /// The later jobs that its thresholds were chosen on.
    pub tuned_on: Option<Period>,
    /// The kind of series that they had.
    #[serde(default)]
    pub series: SeriesKind,
    /// The trainer's own account: network, seed, epochs, versions.
    #[serde(default)]
    pub training: serde_json::Value,
}

/// A stretch of job history.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Period {
    /// Whether the jobs really ran.
    pub data: Data,
    /// How many there were.
    pub jobs: usize,
    /// When the first started.
    pub from: Timestamp,
    /// When the last started.
    pub until: Timestamp,
}

/// Where a history came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Data {
    Site,
    Simulated,
}

impl Card {
    pub(crate) fn untuned(name: &str) -> Card {
        Card { name: name.to_owned(), ..Card::default() }
    }

    pub(crate) fn read(proto: &ModelProto) -> Result<Option<Card>> {
        let read = |json| {
            let card: Card = serde_json::from_str(json)?;
            card.check()?;
            anyhow::Ok(card)
        };
        metadata(proto, KEY).map(read).transpose().with_context(|| format!("reading its {KEY}"))
    }

    /// Refuses a name that would be awkward in a config file or a terminal.
    pub fn check_name(name: &str) -> Result<()> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        ensure!(
            (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(plain),
            "the name {name:?} is not 1 to {LONGEST_NAME} letters, digits, dots, dashes and \
             underscores"
        );
        Ok(())
    }

    fn check(&self) -> Result<()> {
        for level in Level::STOPPING {
            let threshold = self.thresholds.of(level).unwrap_or(1.0);
            ensure!(
                (NOTIFY_ABOVE..=1.0).contains(&threshold),
                "the threshold of {level} is {threshold}, not from {NOTIFY_ABOVE} to 1"
            );
        }
        Card::check_name(&self.name)
    }

    /// Whether it was trained or tuned on a simulation.
    pub fn is_simulated(&self) -> bool {
        [self.trained_on, self.tuned_on].iter().flatten().any(|on| on.data == Data::Simulated)
    }

    /// The ONNX file with this card in place of any that it had.
    pub fn write_into(&self, onnx: &[u8]) -> Result<Vec<u8>> {
        self.check()?;
        let mut proto = parse(onnx)?;
        proto.metadata_props.retain(|entry| entry.key != KEY);
        let value = serde_json::to_string(self)?;
        proto.metadata_props.push(StringStringEntryProto { key: KEY.to_owned(), value });
        Ok(proto.encode_to_vec())
    }
}
