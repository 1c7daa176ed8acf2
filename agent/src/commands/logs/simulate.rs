//! `scull logs simulate`.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use clap::value_parser;
use scull_sim::logs::{Line, Site, simulate};

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// How many nodes, named n1 and up
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u32).range(1..=50_000))]
    nodes: u32,
    /// How many days
    #[arg(long, default_value_t = 56, value_parser = value_parser!(u32).range(1..=3650))]
    days: u32,
    /// Over the whole cluster
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(0..=1000))]
    failures_per_day: u16,
    /// The same seed gives the same log
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let Args { nodes, days, failures_per_day, seed } = args;
    let (nodes, failures_per_day) = (nodes as usize, failures_per_day.into());
    let site = Site { nodes, days: days.into(), failures_per_day, seed };
    let mut output = BufWriter::new(io::stdout().lock());
    for Line { at, node, text } in simulate(site) {
        let node = format!("n{}", node + 1);
        if context.json {
            writeln!(output, "{}", journal_entry(at, &node, &text))?;
        } else {
            writeln!(output, "{} {node} {text}", jiff::Timestamp::from_second(at)?)?;
        }
    }
    Ok(output.flush()?)
}

/// As `journalctl --output=json` has it.
fn journal_entry(at: i64, node: &str, text: &str) -> serde_json::Value {
    let (tag, message) = text.split_once(": ").unwrap_or_default();
    serde_json::json!({
        "__REALTIME_TIMESTAMP": format!("{at}000000"),
        "_HOSTNAME": node,
        "_TRANSPORT": if tag == "kernel" { "kernel" } else { "syslog" },
        "_UID": "0",
        "SYSLOG_IDENTIFIER": tag.split('[').next(),
        "MESSAGE": message,
    })
}
