//! Observations that are saved, so that the judge can be run on them anywhere.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{Answer, Look, NodeLook, Observation, judge, judge_node, unpack};

/// The version of the file's format.
const FORMAT: u32 = 1;
/// The largest file that is read.
pub const LARGEST_RECORDING: u64 = 256 << 20;

/// What was seen of one job, look by look.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    scull_recording: u32,
    /// What was looked at, such as "Job 37".
    pub subject: String,
    /// Each look, the earliest first, with each of the job's nodes.
    pub looks: Vec<Vec<RecordedNode>>,
}

/// One node at one look.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecordedNode {
    /// Empty where there is only this machine.
    #[serde(default)]
    pub node: String,
    /// Whether Slurm started tasks of a running step there.
    #[serde(default)]
    pub has_step: bool,
    /// What was seen there.
    #[serde(flatten)]
    pub seen: Seen,
}

/// What is kept of one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seen {
    /// What the probe measured.
    Observation(Observation),
    /// What the probe reported. That holds its observation, packed, unless it was too large.
    Look(Look),
    /// Why nothing was seen.
    Nothing(String),
}

impl Seen {
    /// What the judge makes of it now.
    fn judged(&self) -> Result<Result<Look, &str>> {
        Ok(match self {
            Seen::Observation(observation) => Ok(judge_node(observation).0),
            Seen::Look(Look { observation: Some(packed), .. }) => {
                Ok(judge_node(&unpack(packed).context("an observation is damaged")?).0)
            }
            Seen::Look(look) => Ok(look.clone()),
            Seen::Nothing(why) => Err(why),
        })
    }
}

impl Recording {
    /// One of this subject, with no looks yet.
    pub fn new(subject: impl Into<String>) -> Recording {
        Recording { scull_recording: FORMAT, subject: subject.into(), looks: Vec::new() }
    }

    /// From the text of a file.
    pub fn parse(text: &str) -> Result<Recording> {
        #[derive(Deserialize)]
        struct Header {
            scull_recording: u32,
        }
        let header: Header = serde_json::from_str(text)
            .context("it is not a whole file of `scull inspect --record`")?;
        ensure!(header.scull_recording <= FORMAT, "it was recorded by a later release of scull");
        let recording: Recording = serde_json::from_str(text).context("it is damaged")?;
        ensure!(!recording.looks.is_empty(), "it holds no look");
        Ok(recording)
    }

    /// The answer after each look.
    pub fn replay(&self) -> Result<Vec<Answer>> {
        let judge_look = |nodes: &Vec<RecordedNode>| {
            let looks: Vec<_> = nodes.iter().map(|node| node.seen.judged()).try_collect()?;
            let nodes = nodes.iter().zip(&looks).map(|(node, look)| NodeLook {
                node: &node.node,
                look: look.as_ref().map_err(|why| *why),
                has_step: node.has_step,
            });
            Ok(judge(&nodes.collect_vec()))
        };
        self.looks.iter().map(judge_look).collect()
    }
}
