//! The saved logs that a command reads.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::{civil::Date, tz::TimeZone};
use scull_cluster::{Timestamp, count, hostlist};
use scull_input::parse_zone;
use scull_log_input::{Counts, Layout, Line, Options};
use scull_logs::{Corpus, Miner, Settings};
use scull_store::Store;

use crate::{context::Context, log_site};

/// Of one line of slurmctld's.
const MOST_NODES_NAMED: u64 = 50_000;

#[derive(clap::Args)]
pub struct Files {
    /// Logs, gzipped or not; - is stdin
    #[arg(value_name = "FILE", required = true)]
    paths: Vec<PathBuf>,
    /// syslog, journald, slurmd, slurmctld, console, bgl, thunderbird or hpc [default: whichever fits]
    #[arg(long)]
    layout: Option<Layout>,
    /// Whose log it is, where neither its lines nor its name say
    #[arg(long)]
    node: Option<String>,
    /// The zone of times that name none [default: this machine's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = parse_zone)]
    timezone: Option<TimeZone>,
    /// The day on which logs with no years end [default: when each file last changed]
    #[arg(long, value_name = "DATE", value_parser = parse_day)]
    ending: Option<Timestamp>,
}

fn parse_day(text: &str) -> Result<Timestamp> {
    let day: Date = text.parse()?;
    ensure!((1970..3000).contains(&day.year()), "it is no log's date");
    Ok(TimeZone::UTC.to_timestamp(day.to_datetime(Default::default()))?.as_second())
}

impl Files {
    pub fn read(
        &self,
        keep_plain: bool,
        mut visit: impl FnMut(&Line<'_>) -> Result<()>,
    ) -> Result<Counts> {
        let Files { paths, layout, node, timezone, ending } = self;
        let (node, zone) = (node.clone(), timezone.clone());
        let keep_plain = keep_plain && layout.is_none();
        let options = Options { layout: *layout, node, zone, latest: *ending, keep_plain };
        let mut counts = Counts::default();
        for path in paths {
            let before = counts;
            scull_log_input::read(path, &options, &mut counts, &mut visit)?;
            ensure!(
                counts.lines > before.lines || counts == before,
                "{}: no line of it is text in a layout that scull knows; docs/reference/formats.md lists them. \
                 Times in a zone such as CET need its --timezone",
                path.display()
            );
        }
        Ok(counts)
    }

    /// Visits each line once for each host that it is about, and tells stderr what was dropped.
    pub fn read_by_host(&self, mut visit: impl FnMut(&str, &Line<'_>) -> Result<()>) -> Result<()> {
        let counts = self.read(false, |line| {
            if line.host.contains(['[', ',']) && hostlist::count(&line.host) <= MOST_NODES_NAMED {
                let hosts = hostlist::expand(&line.host).unwrap_or_default();
                hosts.iter().try_for_each(|host| visit(host, line))
            } else {
                visit(&line.host, line)
            }
        })?;
        note!("Read {}.", counts.words());
        Ok(())
    }

    pub fn corpus(
        &self,
        settings: Settings,
        miner: Miner,
        store: &Store,
        context: &Context,
    ) -> Result<Corpus> {
        let mut corpus =
            Corpus::new(settings, miner, log_site::nodes(Some(store), &context.config.logs)?)?;
        let (mut has_tags, mut has_kernel) = (false, false);
        self.read_by_host(|host, line| {
            has_tags |= !line.program.is_empty() && !line.program.starts_with("slurm");
            has_kernel |= line.program == "kernel";
            corpus.add(line.at, host, (!line.by_user).then_some(&line.program), &line.message)
        })?;
        note!("They are about {}.", count(corpus.nodes_heard() as u64, "node"));
        if has_tags && !has_kernel {
            note!(
                "Warning: none is tagged kernel. If they are a console's, give --layout console."
            );
        }
        Ok(corpus)
    }
}
