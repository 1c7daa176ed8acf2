//! `scull checkpoint`: plans, their replay, and the agent's acts.

pub mod done;

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use clap::{Subcommand, value_parser};
use humantime_serde::re::humantime::parse_duration;
use scull_checkpoint::{Costs, HALF, Law, Plan, replay::Replay};
use scull_cluster::Timestamp;
use scull_report::checkpoints::{Planned, explain, replayed};
use scull_store::Store;

use super::nodes::record::{self, Record};
use crate::{
    context::{Context, parse_since},
    output::Listing,
};

const LONGEST_S: f64 = 1000.0 * 365.0 * 86_400.0;

#[derive(Subcommand)]
pub enum Args {
    /// In a job: say that it has just written a checkpoint
    Done(done::Args),
    /// In a job, in the background: say so each time that a file has been written
    Watch(done::WatchArgs),
    /// Work out a job's checkpoint intervals, and what each method is expected to waste
    Plan(PlanArgs),
    /// Plan from the first half of a record of failures, and run a job through the second
    Replay(ReplayArgs),
    /// List the agent's checkpoint signals, requeues and drains, with their reasons
    Acts {
        /// Since a date, or within a span
        #[arg(long, value_name = "WHEN", default_value = "7d", value_parser = parse_since)]
        since: Timestamp,
    },
}

#[derive(clap::Args)]
pub struct PlanArgs {
    /// The mean time between failures; with --job-nodes, the cluster's [default: from the record]
    #[arg(long, value_name = "SPAN", value_parser = parse_positive, conflicts_with = "failures")]
    mtbf: Option<f64>,
    /// The Weibull shape; under 1, failures come in bursts [default: the record's, or 1 with --mtbf]
    #[arg(long, value_name = "K", value_parser = |text: &str| parse_within(text, 0.1, 10.0))]
    shape: Option<f64>,
    /// The record, as a table of time,node[,kind] [default: ask Slurm]
    #[arg(long, value_name = "FILE")]
    failures: Option<PathBuf>,
    /// The share of failures that are predicted in time, and so need no plan
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = |text: &str| parse_within(text, 0.0, 0.99))]
    recall: f64,
    /// How many of the lazy intervals to list
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u16).range(1..))]
    intervals: u16,
    #[command(flatten)]
    job: Job,
}

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// A table of time,node[,kind], or saved `sacctmgr -P show event`. With none, asks Slurm
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    job: Job,
}

#[derive(clap::Args)]
struct Job {
    /// What a checkpoint takes, in seconds or such as 5m [default: checkpoint.cost]
    #[arg(long, value_name = "SPAN", value_parser = parse_cost)]
    cost: Option<f64>,
    /// What a restart takes [default: checkpoint.restart, or as long as a checkpoint]
    #[arg(long, value_name = "SPAN", value_parser = parse_seconds)]
    restart: Option<f64>,
    /// The share of an interval that a failure loses
    #[arg(long, value_name = "SHARE", default_value_t = HALF, value_parser = |text: &str| parse_within(text, 0.01, 1.0))]
    epsilon: f64,
    /// How many nodes the job has [default: all]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    job_nodes: Option<u32>,
    #[command(flatten)]
    record: record::Args,
}

fn parse_seconds(text: &str) -> Result<f64> {
    let seconds = text.parse().or_else(|_| parse_duration(text).map(|span| span.as_secs_f64()))?;
    ensure!((0.0..=LONGEST_S).contains(&seconds), "it must be from 0 to 1,000 years");
    Ok(seconds)
}

fn parse_positive(text: &str) -> Result<f64> {
    Some(parse_seconds(text)?).filter(|&seconds| seconds >= 0.1).context("it must be at least 0.1s")
}

fn parse_cost(text: &str) -> Result<f64> {
    let cost = Some(parse_positive(text)?).filter(|&seconds| seconds <= 6.0 * 3600.0);
    cost.context("it must be at most 6h; minutes are m, and M is months")
}

fn parse_within(text: &str, least: f64, most: f64) -> Result<f64> {
    let within = Some(text.parse()?).filter(|value| (least..=most).contains(value));
    within.with_context(|| format!("it must be from {least} to {most}"))
}

impl Job {
    fn costs(&self, context: &Context) -> Costs {
        let config = &context.config.checkpoint;
        let cost_s = self.cost.unwrap_or(config.cost.as_secs_f64());
        let restart_s = self.restart.or(config.restart.map(|span| span.as_secs_f64()));
        Costs { cost_s, restart_s: restart_s.unwrap_or(cost_s) }
    }

    fn share_of(&self, record: &Record) -> Result<f64> {
        let (Some(nodes), all) = (self.job_nodes, record.fleet.count) else { return Ok(1.0) };
        ensure!(
            !record.size_is_unknown,
            "--job-nodes needs the cluster's size; give it with --nodes"
        );
        ensure!(nodes as usize <= all, "--job-nodes is {nodes}, but the cluster has {all}");
        Ok(f64::from(nodes) / all as f64)
    }
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    match args {
        Args::Done(args) => done::run(&args, context),
        Args::Watch(args) => done::watch(&args, context),
        Args::Plan(args) => plan(args, context),
        Args::Replay(args) => replay(args, context),
        Args::Acts { since } => {
            let (store, mut listing) =
                (Store::open_existing(&context.state_dir)?, Listing::new(context.json));
            store.each_act_since(since, false, |act| listing.add(&act, || explain(&act)))?;
            listing.finish("No checkpoint signal, requeue or drain is on record.")
        }
    }
}

fn plan(args: PlanArgs, context: &Context) -> Result<()> {
    let job = &args.job;
    let (law, record) = match args.mtbf {
        Some(mtbf_s) => (Law { mtbf_s, shape: 1.0 }, job.record.empty(context)?),
        None => {
            let record = job.record.load(args.failures.as_deref(), context);
            let record =
                record.context("with no --mtbf, the law comes from --failures or Slurm")?;
            let law = Law::fit(&record.sifted.failures);
            (
                law.context("the record has too few failures to estimate their rate; give --mtbf")?,
                record,
            )
        }
    };
    let law = Law { shape: args.shape.unwrap_or(law.shape), ..law };
    let law = law.for_share(job.share_of(&record)?).less_predicted(args.recall);
    let plan = Plan::new(law, job.costs(context), job.epsilon);
    context.print(&Planned::of(plan, args.intervals.into()), Planned::text)
}

fn replay(ReplayArgs { file, job }: ReplayArgs, context: &Context) -> Result<()> {
    let record = job.record.load(file.as_deref(), context)?;
    let failures = &record.sifted.failures;
    let replay = Replay::of(failures, job.share_of(&record)?, job.costs(context), job.epsilon);
    let why = "the first half of the record has too few failures to estimate their rate";
    context.print(&replay.context(why)?, replayed)
}
