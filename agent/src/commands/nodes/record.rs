//! A record of node failures for a command: from a file, Slurm or the store.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context as _, Result, ensure};
use jiff::tz::TimeZone;
use regex::Regex;
use scull_cluster::{Inventory, Timestamp, count, hostlist, printable};
use scull_input::{DateOrder, parse_zone};
use scull_nodes::{Fleet, LostJob, Sifted};
use scull_report::date;
use scull_store::Store;
use scull_telemetry::failure_file;

use crate::{
    config::Nodes,
    context::{Context, now, parse_since},
    node_site::RECORD_S,
    static_site,
};

/// A longer one has a mistyped year, and a replay follows each of its checkpoints.
const LONGEST_RECORD_S: i64 = 50 * 365 * 86_400;

#[derive(clap::Args)]
#[group(id = "record")]
pub struct Args {
    /// Leave maintenance and mass outages out of a file, as they are out of Slurm's record
    #[arg(long)]
    sift: bool,
    /// With no file, go by what is imported and what the agent has seen, and don't ask Slurm
    #[arg(long)]
    offline: bool,
    /// How far back: a date, or a span such as 30d [default: all of a file, else 90d]
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// The cluster's nodes, as a count or a host list: a file names only those that failed
    #[arg(long, value_name = "COUNT|LIST")]
    nodes: Option<String>,
    /// The part of a node's name that is its blade's, such as '^(c\d+s\d+)n'
    #[arg(long, value_name = "PATTERN")]
    blade: Option<Regex>,
    /// The same for its cabinet [default: its leaf switch]
    #[arg(long, value_name = "PATTERN")]
    cabinet: Option<Regex>,
    /// The zone of a file's times that name none [default: this machine's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = parse_zone)]
    timezone: Option<TimeZone>,
    /// How to read 01/02/2026, where no other date in the file settles it
    #[arg(long, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
}

/// The failures, and the nodes among which they fell.
pub struct Record {
    pub sifted: Sifted,
    pub names: BTreeSet<String>,
    pub fleet: Fleet,
    /// Whether the cluster may well have more nodes than the fleet counts.
    pub size_is_unknown: bool,
}

impl Args {
    /// The start of the site's own record.
    pub fn since(&self) -> Timestamp {
        self.since.unwrap_or(now() - RECORD_S)
    }

    pub fn load(&self, file: Option<&Path>, context: &Context) -> Result<Record> {
        let nodes = &context.config.nodes.clone().unwrap_or_default();
        let (sifted, inventory) = match file {
            Some(path) => (self.read_file(path, nodes)?, Inventory::new()),
            None => self.read_site(nodes, context)?,
        };
        self.among(sifted, &inventory, nodes)
    }

    /// One with no failure.
    pub fn empty(&self, context: &Context) -> Result<Record> {
        let nodes = context.config.nodes.clone().unwrap_or_default();
        self.among(Sifted::default(), &Inventory::new(), &nodes)
    }

    fn among(&self, mut sifted: Sifted, inventory: &Inventory, nodes: &Nodes) -> Result<Record> {
        sifted.failures.retain(|failure| self.since.is_none_or(|since| failure.at >= since));
        if let Some((first, last)) = sifted.failures.first().zip(sifted.failures.last()) {
            ensure!(
                last.at - first.at <= LONGEST_RECORD_S,
                "the record runs from {} to {}, past the limit of 50 years; is one of those dates wrong?",
                date(first.at),
                date(last.at)
            );
        }
        let failed = sifted.failures.iter().map(|failure| &failure.node);
        let mut names: BTreeSet<_> = failed.chain(inventory.keys()).cloned().collect();
        let count = self.nodes.as_ref().and_then(|text| text.parse::<usize>().ok());
        if let Some(list) = self.nodes.as_ref().filter(|_| count.is_none()) {
            names.extend(hostlist::expand(list).context("--nodes")?);
        }
        let [blade, cabinet] = nodes.patterns()?;
        let patterns =
            [self.blade.as_ref().or(blade.as_ref()), self.cabinet.as_ref().or(cabinet.as_ref())];
        for pattern in [&self.blade, &self.cabinet].into_iter().flatten() {
            let fits = names.iter().any(|name| pattern.is_match(name));
            ensure!(fits, "{pattern} fits no node's name");
        }
        let mut fleet = Fleet::new(&names, inventory, patterns);
        fleet.count = count.unwrap_or(fleet.count);
        let (stated, named) = (fleet.count, names.len());
        ensure!(stated >= named, "--nodes says {stated}, but the record names {named}");
        let size_is_unknown = self.nodes.is_none() && inventory.is_empty();
        Ok(Record { sifted, names, fleet, size_is_unknown })
    }

    fn read_file(&self, path: &Path, nodes: &Nodes) -> Result<Sifted> {
        let name = path.display().to_string();
        let text = scull_input::text_at(path).context(name.clone())?;
        let zone = self.timezone.clone().unwrap_or_else(TimeZone::system);
        match failure_file::parse(&text, &name, zone, self.date_order)? {
            failure_file::Record::Events(events) => nodes.failures.sift_record(&events, &[]),
            failure_file::Record::List(mut failures) => {
                let rows = failures.len();
                failures.dedup();
                if failures.len() < rows {
                    let repeats = count((rows - failures.len()) as u64, "repeated row");
                    note!("{}: {repeats} left out", printable(&name));
                }
                match self.sift {
                    true => nodes.failures.sift_list(failures),
                    false => Ok(Sifted { failures, ..Sifted::default() }),
                }
            }
        }
    }

    fn read_site(&self, nodes: &Nodes, context: &Context) -> Result<(Sifted, Inventory)> {
        let (config, since) = (&context.config, self.since());
        if self.offline {
            let store = Store::open_existing(&context.state_dir)?;
            let mut inventory = store.inventory()?;
            static_site::add_nodes_of(&store.history_since(since)?, &mut inventory);
            static_site::group_by_pattern(config, &mut inventory)?;
            return Ok((store.node_failures(&nodes.failures, since)?, inventory));
        }
        let slurm = config.slurm_client();
        let ask = || {
            let events = slurm.node_events(since)?;
            anyhow::Ok((events, slurm.lost_jobs(since, now())?, slurm.inventory()?))
        };
        let (events, lost, mut inventory) = ask()
            .context("asking Slurm for node failures; without it, name a file or pass --offline")?;
        static_site::group_by_pattern(config, &mut inventory)?;
        let lost =
            lost.iter().map(|it| LostJob { end: it.end, node_list: it.node_list.to_string() });
        let mut sifted = nodes.failures.sift_record(&events, &lost.collect::<Vec<_>>())?;
        if let Ok(store) = Store::open_existing(&context.state_dir) {
            store.add_own_findings(&mut sifted, since)?;
        }
        sifted.failures.retain(|failure| failure.at >= since);
        Ok((sifted, inventory))
    }
}
