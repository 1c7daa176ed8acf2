//! `scull inspect`: whether a job, or some of this machine's processes, still make progress.

mod fetching;

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context as _, Result, ensure};
use humantime_serde::re::humantime::parse_duration;
use scull_progress::{LARGEST_RECORDING, Recording};

use super::user;
use crate::{
    context::Context,
    user_commands::{Command, inspect::output},
};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("subject").required(true).args(["job", "pid", "replay"])))]
pub struct Args {
    /// A running job whose nodes have the probe; with --record, also one that has ended
    #[arg(conflicts_with_all = ["period", "every"])]
    pub job: Option<String>,
    /// Processes on this machine, with their children; this needs no Slurm or agent
    #[arg(long, value_name = "PID,…", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pid: Vec<u32>,
    /// How long to watch them, unless they show work sooner
    #[arg(long = "for", value_name = "TIME", default_value = "10s", value_parser = parse_period)]
    period: Duration,
    /// Look this often and for the whole time, as the probe does at each tick
    #[arg(long, value_name = "TIME", value_parser = parse_period)]
    every: Option<Duration>,
    /// Save what was observed, which holds none of the job's data; for a job, what its notices rest on
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Judge what --record has saved; this needs no Slurm or agent
    #[arg(long, value_name = "FILE", conflicts_with_all = ["period", "every", "record"])]
    replay: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let recording = match (args.job.map(user::in_this_task), &args.replay) {
        (Some(job), _) if args.record.is_some() => fetching::recording_of(job, context)?,
        (Some(job), _) => return user::print(Command::Inspect { job }, context),
        (_, Some(path)) => {
            load(path).with_context(|| format!("can't replay {}", path.display()))?
        }
        (None, None) => watch(&args.pid, args.period, args.every)?,
    };
    args.record.map_or(Ok(()), |path| save(&recording, &path))?;
    let answers = recording.replay()?;
    let answer = answers.last().context("it holds no look")?;
    let lasted = Duration::try_from_secs_f32(answer.quiet_s.round()).unwrap_or_default();
    let (mut json, text) = output(answer, &recording.subject, lasted);
    json["states"] = answers.iter().map(|answer| answer.state.name()).collect();
    context.print(&json, |_| text)
}

fn watch(pids: &[u32], period: Duration, every: Option<Duration>) -> Result<Recording> {
    let (present, missing): (Vec<u32>, Vec<_>) =
        pids.iter().partition(|pid| Path::new(&format!("/proc/{pid}")).exists());
    for pid in missing.iter().filter(|_| !present.is_empty()) {
        note!("There is no process {pid}, so only the others are watched.");
    }
    scull_probe::inspect(pids, period, every)
}

fn load(path: &Path) -> Result<Recording> {
    let text = std::io::read_to_string(std::io::Read::take(File::open(path)?, LARGEST_RECORDING))?;
    ensure!((text.len() as u64) < LARGEST_RECORDING, "it is over {} MiB", LARGEST_RECORDING >> 20);
    Recording::parse(&text)
}

fn save(recording: &Recording, path: &Path) -> Result<()> {
    let write = || -> Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        serde_json::to_writer(&mut file, recording)?;
        Ok(writeln!(file).and_then(|()| file.flush())?)
    };
    write().with_context(|| format!("can't write {}", path.display()))
}

fn parse_period(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_secs(1)..=Duration::from_secs(86_400);
    let period = parse_duration(text).ok().filter(|period| allowed.contains(period));
    period.ok_or("write a time from 1s to 24h, such as 10s or 2m")
}
