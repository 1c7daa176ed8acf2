//! The messages, and the versioned envelope that each travels in.

use anyhow::{Context, Result, ensure};
use scull_progress::Report;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Raised only for a change that an older peer would misread; a new field needs none.
const VERSION: u32 = 1;

/// The values of `--scull`, mildest first.
pub const LEVELS: [&str; 5] = ["off", "notify", "cautious", "balanced", "aggressive"];

/// The plugin's question. Who asks is not in it: munge says that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The level that the owner chose, if any. A newer plugin may send one not in [`LEVELS`].
    pub level: Option<String>,
    /// The owner passed `--scull-stop=step`.
    #[serde(default)]
    pub step_only: bool,
    /// The owner passed `--scull-stop=requeue`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub requeue: bool,
    /// `--scull-checkpoint`, if the owner passed it. [`SignalRequest`](crate::SignalRequest) reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<String>,
    /// Whether the plugin has had the batch script ignore that signal, so that all of the job may be sent it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub script_ignores_signal: bool,
    /// What is about to happen.
    pub moment: Moment,
}

impl Request {
    /// One with no options of an owner's.
    pub fn of(moment: Moment) -> Request {
        Request {
            level: None,
            step_only: false,
            requeue: false,
            checkpoint: None,
            script_ignores_signal: false,
            moment,
        }
    }
}

/// When the plugin asks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "at", rename_all = "snake_case")]
pub enum Moment {
    /// sbatch or salloc is about to submit a job.
    Submit(Submission),
    /// A batch script is about to run.
    Launch {
        /// The raw id, for an array task too.
        job_id: u32,
    },
    /// srun is about to start a step's tasks.
    Step(StepStart),
    /// Someone runs a `scull` command. The plugin never sends this.
    Command {
        /// What they ask, which is the agent's to read.
        command: serde_json::Value,
    },
    /// A node's probe reports. The plugin never sends this.
    Report(Box<Report>),
}

/// A job as its options describe it. What they don't state is `None`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Submission {
    /// The job's name, as Slurm will record it.
    pub name: String,
    /// `--comment`, which may choose a level.
    pub comment: Option<String>,
    /// `--account`.
    pub account: Option<String>,
    /// `--partition`, which may be a list.
    pub partition: Option<String>,
    /// `--time`, rounded up to minutes as Slurm does. `None` if unlimited.
    pub time_limit_s: Option<i64>,
    /// The least number of nodes.
    pub nodes: Option<u32>,
    /// CPUs over all nodes.
    pub cpus: Option<u32>,
    /// GPUs over all nodes.
    pub gpus: Option<u32>,
    /// `--cpu-freq`, where it is a number.
    pub cpu_khz: Option<u32>,
    /// The job is an array; the other fields describe one task.
    pub array: bool,
    /// The [`work_digest`](crate::work_digest) of its script or command, if that could be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<String>,
    /// `--dependency`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependency: Option<String>,
    /// The raw id of the job in which it is submitted, if it has a dependency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submitter: Option<u32>,
}

/// A step that has its nodes and has not started. srun shows a plugin how many, but not which.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepStart {
    /// The raw id, for an array task or a heterogeneous component too.
    pub job_id: u32,
    /// The step's number within the job.
    pub number: u32,
    /// The step's name, as sacct will record it.
    pub name: String,
    /// How many nodes it has.
    pub nodes: u32,
    /// How many tasks it has.
    pub tasks: Option<u32>,
    /// `--cpu-freq`, where it is a number.
    pub cpu_khz: Option<u32>,
}

/// The agent's verdict. The plugin prints a message as it is, less any control characters.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Answer {
    /// Go ahead in silence.
    Pass,
    /// Go ahead, and tell the owner.
    Warn {
        /// The reason.
        message: String,
    },
    /// Refuse the submission, or don't run the script or step.
    Stop {
        /// The reason, and how to run the job anyway.
        message: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Envelope<Body> {
    version: u32,
    pub nonce: String,
    pub body: Body,
}

impl<Body: Serialize> Envelope<Body> {
    pub fn write(nonce: &str, body: Body) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(&Envelope { version: VERSION, nonce: nonce.into(), body })?)
    }
}

impl<Body: DeserializeOwned> Envelope<Body> {
    pub fn read(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let read = serde_json::from_slice::<Self>(json);
        let version = match &read {
            Ok(envelope) => envelope.version,
            Err(_) => {
                serde_json::from_slice::<Versioned>(json).context("not a scull message")?.version
            }
        };
        ensure!(version == VERSION, "the message is of version {version}, not {VERSION}");
        read.context("the message is not understood")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_peers_extra_fields_are_ignored() {
        let json = br#"{"version":1,"nonce":"n","hops":2,"body":
            {"level":"off","mail":true,"moment":{"at":"launch","job_id":7,"restarts":1}}}"#;
        let expected =
            Request { level: Some("off".into()), ..Request::of(Moment::Launch { job_id: 7 }) };
        assert_eq!(Envelope::<Request>::read(json).unwrap().body, expected);
    }

    #[test]
    fn an_unknown_version_or_verdict_is_an_error() {
        let read = |json: &str| Envelope::<Answer>::read(json.as_bytes()).map(|read| read.body);
        let pass = r#"{"version":1,"nonce":"n","body":{"verdict":"pass"}}"#;
        assert_eq!(read(pass).unwrap(), Answer::Pass);
        assert!(read(&pass.replace("pass", "hold")).is_err());
        let error = read(&pass.replace('1', "2")).unwrap_err();
        assert_eq!(error.to_string(), "the message is of version 2, not 1");
    }
}
