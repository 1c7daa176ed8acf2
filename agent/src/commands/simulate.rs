//! `scull simulate`: fills a state folder with a simulated history and its power.

use anyhow::{Result, ensure};
use indicatif::ProgressIterator;
use scull_cluster::number;
use scull_sim::{Families, simulate};
use scull_store::{Arrival, Store};
use serde::Serialize;

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// How many jobs to write
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    jobs: u32,
    /// The same seed gives the same history
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Which workloads and hardware to draw from
    #[arg(long, value_enum, default_value_t = Families::Training)]
    families: Families,
}

#[derive(Default, Serialize)]
struct Written {
    simulated: bool,
    jobs: u32,
    steps: usize,
    failed_or_stalled_jobs: u32,
    power_bytes: usize,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let store = Store::open(&context.state_dir)?;
    let mut written = Written { simulated: true, jobs: args.jobs, ..Written::default() };
    let runs =
        simulate(args.families, args.jobs as usize, args.seed).progress_count(args.jobs.into());
    store.in_turns(runs.enumerate(), |(place, run)| {
        if place == 0 {
            ensure!(
                store.last_arrival()? == Arrival::default() && store.synced_until()?.is_none(),
                "{} already holds a history; name an empty folder with --state",
                context.state_dir.display()
            );
            store.mark_simulated()?;
        }
        store.put_job(&run.job)?;
        store.put_label(&run.job.id, run.job.start.unwrap_or(run.job.submit), &run.label)?;
        for power in &run.steps {
            store.put_step_power(&run.job.id, power)?;
            written.power_bytes += power.series.0.len();
        }
        written.steps += run.steps.len();
        written.failed_or_stalled_jobs += u32::from(run.label.ending.is_failure());
        Ok(())
    })?;
    context.print(&written, |written| {
        format!(
            "Wrote {} simulated jobs, of which {} fail or stall, with {} steps and {} MB of power.",
            number(written.jobs.into()),
            number(written.failed_or_stalled_jobs.into()),
            number(written.steps as f64),
            number(written.power_bytes as f64 / 1e6),
        )
    })
}
