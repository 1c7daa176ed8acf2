//! Where the agent's lines come from.

use std::{
    fs,
    net::{IpAddr, SocketAddr},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use serde::Deserialize;
use smart_default::SmartDefault;

use crate::layout::Layout;

const SHORTEST_KEY: usize = 16;

/// The config's `[logs.intake]`.
#[derive(Debug, Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// For syslog, over both TCP and UDP.
    pub listen: Option<SocketAddr>,
    /// The addresses and networks that may send it.
    pub allow: Vec<String>,
    /// Holds the key with which rsyslog marks the lines that no user can write.
    pub key_file: Option<PathBuf>,
    /// The most that are open at once.
    #[default(400)]
    pub connections: usize,
    /// For each host.
    #[default(1000)]
    pub lines_per_second: u32,
    /// The files to follow.
    #[serde(rename = "file")]
    pub files: Vec<FollowedFile>,
}

/// A log that grows, and is rotated.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FollowedFile {
    /// Where the newest is.
    pub path: PathBuf,
    /// `None` for whichever fits.
    pub layout: Option<Layout>,
    /// Whose it is, where its lines don't say.
    pub node: Option<String>,
    /// The admin's word that no user can write a line of it.
    #[serde(default)]
    pub trusted: bool,
}

impl Config {
    /// Names the first key whose value makes no sense.
    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.listen.is_none() || !self.networks()?.is_empty(),
            "allow must name the hosts or networks that may send syslog"
        );
        ensure!(self.connections > 0, "connections must be at least 1");
        ensure!(self.lines_per_second > 0, "lines_per_second must be at least 1");
        for file in &self.files {
            // Or a user's text with a line feed in it could pose as another layout's line.
            ensure!(
                !file.trusted || file.layout.is_some(),
                "{} is trusted, so it must name its layout",
                file.path.display()
            );
        }
        Ok(())
    }

    /// Whether it names any source.
    pub fn is_set_up(&self) -> bool {
        self.listen.is_some() || !self.files.is_empty()
    }

    pub(crate) fn networks(&self) -> Result<Vec<IpNet>> {
        let parse = |text: &String| {
            (text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from))).with_context(|| {
                format!("allow: {text:?} is no address, or network such as 10.1.0.0/16")
            })
        };
        self.allow.iter().map(parse).collect()
    }

    /// The site's key, if it has one that users can't read.
    pub fn key(&self) -> Result<Option<String>> {
        let Some(path) = &self.key_file else { return Ok(None) };
        let read = || {
            ensure!(fs::metadata(path)?.mode() & 0o007 == 0, "any user can read it; chmod o= it");
            let key = fs::read_to_string(path)?.trim().to_owned();
            ensure!(
                key.len() >= SHORTEST_KEY && key.bytes().all(|byte| byte.is_ascii_alphanumeric()),
                "it must hold {SHORTEST_KEY} or more letters and digits, as from `openssl rand -hex 16`"
            );
            Ok(Some(key))
        };
        read().with_context(|| format!("key_file {}", path.display()))
    }
}
