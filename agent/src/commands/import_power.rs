//! `scull import-power`: keeps the past power of finished jobs, for training and replay.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use indicatif::ProgressIterator;
use itertools::Itertools;
use scull_cluster::{Job, JobId, Timestamp, count, hostlist, printable};
use scull_input::DateOrder;
use scull_series::{
    NodePowers, PackedSeries, StepPower,
    backfill::{Grid, backfill},
};
use scull_store::{Match, Store};
use scull_telemetry::{
    Source, Ticks,
    power_file::{self, archive},
};
use serde::Serialize;

use crate::{
    context::Context,
    gathered::{Gathered, keep_one_kind},
};

const DAY_S: i64 = 86_400;
const SKIPS_SHOWN: usize = 5;
const NO_PAST: &str = "The config's source keeps no past readings of whole nodes, so there is nothing to \
    fetch. The running agent keeps the readings of each job that it watches. If you have past power \
    in a table or a job archive, name that file.";

#[derive(clap::Args)]
pub struct Args {
    /// Tables of time, node and watts for the whole cluster, or ClusterCockpit job archives
    /// [default: the config's power source]
    paths: Vec<PathBuf>,
    /// Which of an archive's series to read [default: its power]
    #[arg(long, value_name = "NAME", requires = "paths")]
    metric: Option<String>,
    /// How to read 01/02/2026, where no other date in the file settles it
    #[arg(long, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
    /// How many days to fetch from the power source, back from the end of the latest job
    #[arg(long, default_value_t = 30, conflicts_with = "paths", value_parser = clap::value_parser!(u16).range(1..=3660))]
    days: u16,
}

#[derive(Default, Serialize)]
struct Imported {
    /// The steps whose power is newly kept. A job with no srun step counts as one.
    steps: usize,
    /// Archived jobs that are unfinished, unreadable or on shared nodes.
    skipped: usize,
    /// The steps whose power was left out, since another job had the same id at the same time.
    with_shared_id: usize,
    /// The nodes whose idle power these readings showed.
    nodes_with_idle_power: usize,
    /// All that the store now holds for training.
    gathered: Option<Gathered>,
    /// The steps whose power was found, but had been kept before.
    #[serde(skip)]
    known: usize,
    /// Why the latest table or source would have given nothing.
    #[serde(skip)]
    why_none: String,
}

struct Importer<'a> {
    store: &'a Store,
    tick_s: u32,
    metric: Option<&'a str>,
    imported: Imported,
    idle: NodePowers,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let store = &Store::open(&context.state_dir)?;
    ensure!(!store.is_simulated()?, "{} holds a simulated history", context.state_dir.display());
    let (tick_s, metric) = (context.config.tick.as_secs().try_into()?, args.metric.as_deref());
    let mut importer =
        Importer { store, tick_s, metric, imported: Imported::default(), idle: NodePowers::new() };
    let mut source = None;
    if args.paths.is_empty() {
        let config = context.config.power.as_ref();
        let config = config.context("name some files, or a config that has a [power] source")?;
        source = Some(Source::open(config, context.config.slurm_client())?);
    }
    let has_no_past = source.as_ref().is_some_and(|source| !source.keeps_past());
    if let Some(source) = source.as_mut().filter(|_| !has_no_past) {
        importer.fetch(source, args.days)?;
    }
    for path in &args.paths {
        match archive::folder_of(path) {
            Some(root) => importer.read_archive(root)?,
            None => importer.read_table(path, args.date_order)?,
        }
    }
    importer.keep_idle_power(source.as_ref().and_then(Source::meter))?;
    let mut watched = store.watched_jobs(context.config.hours)?;
    keep_one_kind(&mut watched, None);
    let gathered = Gathered::of(&watched);
    let (so_far, imported) = (gathered.text(), &mut importer.imported);
    imported.gathered = Some(gathered);
    let Imported { steps, skipped, with_shared_id, known, why_none, .. } = &*imported;
    let shared = format!(
        "the power of {} can't be told apart, since their jobs ran side by side under one id; import a history that gives each task its own",
        count(*with_shared_id as u64, "step")
    );
    let why_none = if *with_shared_id > 0 { &shared } else { why_none };
    ensure!(steps + known > 0 || has_no_past, "no power was kept: {why_none}");
    if *with_shared_id > 0 {
        note!("Left out: {shared}.");
    }
    context.print(&*imported, |imported| {
        let done = match has_no_past {
            true => NO_PAST.to_owned(),
            false => format!(
                "Steps whose power is newly kept: {steps}. Kept before: {known}. Archived jobs skipped: {skipped}.\n\
                 These readings show the idle power of {}.",
                count(imported.nodes_with_idle_power as u64, "node")
            ),
        };
        format!("{done}\n{so_far}")
    })
}

impl Importer<'_> {
    /// A table is taken to be from the meters that the agent reads.
    fn keep_idle_power(&mut self, meter: Option<&str>) -> Result<()> {
        self.imported.nodes_with_idle_power = self.idle.len();
        let is_of_others = meter.map_or(Ok(false), |meter| self.store.has_other_meter(meter))?;
        if self.idle.is_empty() || is_of_others {
            return Ok(());
        }
        self.store.atomically(|| {
            meter.map(|meter| self.store.set_meter(meter)).transpose()?;
            self.store.import_node_powers(&self.idle)
        })
    }

    fn fetch(&mut self, source: &mut Source, days: u16) -> Result<()> {
        let (jobs, tick_s) = (self.jobs()?, i64::from(self.tick_s));
        let last = jobs.iter().map(|job| job.end).fold(Timestamp::MIN, Timestamp::max);
        let ticks = i64::from(days) * DAY_S / tick_s;
        let (first, kind) = (last - ticks * tick_s, source.kind_of_nodes());
        let grid = Grid { first, tick_s, ticks: ticks as usize, kind };
        self.cut(&jobs, grid, |first, count| {
            source.read_past(Ticks { first: grid.time_of(first), tick_s, count })
        })
    }

    fn read_table(&mut self, path: &Path, order: Option<DateOrder>) -> Result<()> {
        let (jobs, recording) =
            (self.jobs()?, power_file::read(path, self.tick_s, self.metric, order)?);
        let (first, ticks) = (recording.start, recording.series.ticks());
        let grid = Grid { first, tick_s: self.tick_s.into(), ticks, kind: recording.series.kind() };
        self.cut(&jobs, grid, |first, ticks| Ok(recording.window(first, ticks)))
    }

    fn jobs(&self) -> Result<Vec<Job>> {
        let jobs = self.store.history()?;
        ensure!(
            jobs.iter().any(|job| !job.node_list.is_empty()),
            "no stored job names its nodes; first run `scull import` on history that has NodeList"
        );
        Ok(jobs)
    }

    fn cut(
        &mut self,
        jobs: &[Job],
        grid: Grid,
        mut read: impl FnMut(usize, usize) -> Result<HashMap<String, Vec<f32>>>,
    ) -> Result<()> {
        let mut known = HashSet::new();
        for job in jobs {
            if self.store.has_power(job)? {
                known.insert((&job.id, job.start));
            }
        }
        let (mut fresh, mut given_again, shared_ids) =
            (Vec::new(), HashSet::new(), shared_ids(jobs));
        let mut nodes_read: Option<BTreeSet<String>> = None;
        let read = |first, ticks| {
            let rows = read(first, ticks)?;
            nodes_read.get_or_insert_default().extend(rows.keys().cloned());
            Ok(rows)
        };
        let powers = backfill(jobs, grid, read, |job, power| {
            if shared_ids.contains(&job.id) {
                self.imported.with_shared_id += 1;
            } else if known.contains(&(&job.id, job.start)) {
                self.imported.known += 1;
                given_again.insert((job.id.clone(), job.start));
            } else {
                fresh.push((job.id.clone(), power));
            }
            Ok(())
        })?;
        self.idle.extend(powers.into_iter().filter(|(_, power)| power.knows_idle()));
        self.imported.steps += fresh.len();
        self.imported.why_none = why_none(jobs, nodes_read);
        let given_again =
            jobs.iter().filter(|job| given_again.contains(&(job.id.clone(), job.start)));
        self.store.in_turns(given_again, |job| self.store.mark_power_imported(job))?;
        self.store.in_turns(&fresh, |(id, power)| self.store.import_step_power(id, power))
    }

    fn read_archive(&mut self, root: &Path) -> Result<()> {
        let folders = archive::job_folders(root)?;
        let mut skipped = 0;
        for folder in folders.iter().progress() {
            match self.read_archived_job(folder) {
                Ok((job, power)) => self.store.atomically(|| {
                    // Slurm's own record outranks the archive's.
                    if !self.store.has_run(&job)? {
                        self.store.import_job(&job, Match::Always)?;
                    }
                    if self.store.has_power(&job)? {
                        self.store.mark_power_imported(&job)?;
                        self.imported.known += 1;
                    } else {
                        self.store.import_step_power(&job.id, &power)?;
                        self.imported.steps += 1;
                    }
                    Ok(())
                })?,
                Err(reason) => {
                    skipped += 1;
                    if skipped <= SKIPS_SHOWN {
                        note!("Skipped: {}", printable(&format!("{reason:#}")));
                    }
                }
            }
        }
        ensure!(skipped < folders.len(), "{} holds no job that can be used", root.display());
        self.imported.skipped += skipped;
        Ok(())
    }

    fn read_archived_job(&self, folder: &Path) -> Result<(Job, StepPower)> {
        let archive::ArchivedJob { job, shares_nodes } = archive::read_job(folder)?;
        ensure!(!shares_nodes, "{}: the job shared its nodes", folder.display());
        let series = archive::read_power(folder, self.tick_s, self.metric)?.series;
        let (start, series) = (job.start.unwrap_or(job.submit), PackedSeries::new(&series));
        Ok((job, StepPower { step: None, start, tick_s: self.tick_s.into(), series }))
    }
}

/// The ids that several jobs had at once. Power is kept by id and time, so theirs would be mixed up.
fn shared_ids(jobs: &[Job]) -> HashSet<&JobId> {
    let runs = jobs.iter().filter_map(|job| Some((&job.id, job.start?, job.end))).sorted();
    let overlaps = runs.tuple_windows().filter_map(|((id, _, end), (next_id, next_start, _))| {
        (id == next_id && next_start < end).then_some(id)
    });
    overlaps.collect()
}

/// `nodes_read` are those that had a series; `None` if there was nothing to ask for.
fn why_none(jobs: &[Job], nodes_read: Option<BTreeSet<String>>) -> String {
    let Some(nodes) = nodes_read else {
        return "no stored job ran in the period of the readings".to_owned();
    };
    let Some(example) = nodes.first() else {
        return "no series matched; check the preset, metric or query with `scull check`"
            .to_owned();
    };
    let mut held = jobs.iter().flat_map(|job| hostlist::expand(&job.node_list)).flatten();
    if held.any(|node| nodes.contains(&node)) {
        "no job lies wholly within the readings and has enough of them from nodes that it had to itself".to_owned()
    } else {
        format!("no stored job ran on a node that has readings, such as {example:?}")
    }
}
