//! Reservations. Unlike a drain, one ends by itself, and leaves a node's state and reason to the
//! admin.

use anyhow::{Context, Result};
use scull_cluster::{Reservation, Timestamp, hostlist};

use crate::{Client, values};

impl Client {
    /// All that have not been purged.
    pub fn reservations(&self) -> Result<Vec<Reservation>> {
        let output = self.run("scontrol", &["--local", "--oneliner", "show", "reservation"])?;
        let lines = output.lines().filter(|line| line.starts_with("ReservationName="));
        lines.map(|line| parse(line).context("can't read scontrol's reservations")).collect()
    }
}

fn parse(line: &str) -> Option<Reservation> {
    let value = |key: &str| line.split_whitespace().find_map(|pair| pair.strip_prefix(key));
    let nodes = value("Nodes=").filter(|nodes| !values::is_blank(nodes));
    Some(Reservation {
        name: value("ReservationName=")?.to_owned(),
        nodes: hostlist::expand(nodes.unwrap_or_default()).ok()?,
        start: value("StartTime=")?.parse().ok()?,
        end: value("EndTime=")?.parse().unwrap_or(Timestamp::MAX),
        floats: value("Flags=").is_some_and(|flags| flags.contains("TIME_FLOAT")),
        is_for_root_alone: value("Users=") == Some("root")
            && ["Accounts=", "Groups="].iter().all(|key| value(key).is_none_or(values::is_blank)),
    })
}
