//! The list of `scull top`: where its jobs come from, their order, and their cells.

use std::cmp::Ordering;

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;
use scull_cluster::{count, number, span};
use scull_progress::State;
use scull_store::Store;
use scull_usage::{Running, Standing, size, tenths};

use crate::{
    agent_status::Snapshot,
    commands::user,
    context::Context,
    user_commands::{Command, Request},
};

/// A title that begins with `>` is of a column that is aligned to the right.
pub(super) const TITLES: [&str; 12] = [
    "Job",
    "User",
    "Name",
    ">Nodes",
    ">Cores",
    ">GPUs",
    ">Memory",
    ">Wasted CPU-h",
    ">GPU-h",
    "State",
    "scull",
    "Reason",
];
const LONGEST_NAME: usize = 16;

#[derive(clap::Args)]
#[command(
    after_help = "In a terminal it refreshes, and lists its keys. An admin sees every job, and a user their own."
)]
pub struct Args {
    /// What to order the jobs by
    #[arg(long, value_enum, ignore_case = true, default_value = "waste")]
    pub(super) sort: Order,
    /// Only the jobs whose id, user, name, state, action or reason has each of these words
    #[arg(long, value_name = "WORDS", default_value = "", hide_default_value = true)]
    pub(super) filter: String,
    /// Print the list once, as it does into a pipe
    #[arg(long)]
    pub(super) once: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Order {
    /// The CPU-hours and GPU-hours wasted, together
    Waste,
    /// The CPU-hours wasted
    Cpu,
    /// The GPU-hours wasted
    Gpu,
    /// The cores held
    Size,
    /// The share of its memory that a job holds
    Memory,
    /// The state, the gravest first
    State,
    /// The user's name
    User,
}

impl Order {
    fn compare(self, a: &Running, b: &Running) -> Ordering {
        let weight = |job: &Running| match self {
            Order::Waste | Order::User => 0.0,
            Order::Cpu => job.wasted_cpu_hours.unwrap_or(0.0),
            Order::Gpu => job.wasted_gpu_hours.unwrap_or(0.0),
            Order::Size => job.cpus.into(),
            Order::Memory => job
                .memory_bytes
                .zip(job.memory_limit_bytes)
                .map_or(0.0, |(held, limit)| held as f64 / limit as f64),
            Order::State => {
                -(State::ALL.iter().position(|&state| state == job.state).unwrap_or(0) as f64)
            }
        };
        if self == Order::User { a.user.cmp(&b.user) } else { weight(b).total_cmp(&weight(a)) }
    }
}

/// The jobs that this user may see, the most wasteful first.
pub(super) fn fetch(context: &Context) -> Result<Vec<Running>> {
    if Store::is_writable(&context.state_dir) {
        let store = Store::open_existing(&context.state_dir)?;
        if Snapshot::is_agent_up(&store)? {
            return store.running(None, 0, u32::MAX);
        }
    }
    let mut jobs = Vec::<Running>::new();
    loop {
        let request = Request { command: Command::Top { skipped: jobs.len() as u32 }, json: false };
        let page: Vec<Running> = scull_progress::unpack(&user::serve(&request, context)?)?;
        if page.is_empty() {
            // A tick between two pages may have moved a job from one to the other.
            return Ok(jobs.into_iter().unique_by(|job| job.id.clone()).collect());
        }
        jobs.extend(page);
    }
}

pub(super) fn choose<'a>(
    jobs: &'a [Running],
    Args { sort, filter, .. }: &Args,
) -> Vec<&'a Running> {
    let words = filter.split_whitespace().map(str::to_lowercase).collect_vec();
    let passes = |job: &&Running| {
        let texts = [
            &*job.id,
            &job.user,
            &job.name,
            job.state.name(),
            job.action.map_or("", Standing::words),
            &job.reason,
        ];
        words.iter().all(|word| texts.iter().any(|text| text.to_lowercase().contains(word)))
    };
    jobs.iter().filter(passes).sorted_by(|a, b| sort.compare(a, b)).collect()
}

pub(super) fn totals(jobs: &[&Running]) -> String {
    let sum = |figure: fn(&Running) -> Option<f64>| {
        jobs.iter().filter_map(|job| figure(job)).fold(0.0, |sum, more| sum + more)
    };
    let gpus = jobs
        .iter()
        .any(|job| job.gpus > 0)
        .then(|| format!(" and {} GPU-hours", number(sum(|job| job.wasted_gpu_hours))));
    let unmeasured = jobs.iter().filter(|job| job.wasted_cpu_hours.is_none()).count() as u64;
    let unmeasured =
        (unmeasured > 0).then(|| format!(" Not measured: {}.", count(unmeasured, "job")));
    let (running, wasted) =
        (count(jobs.len() as u64, "running job"), number(sum(|job| job.wasted_cpu_hours)));
    format!(
        "{running}, with {wasted} CPU-hours{} wasted so far.{}",
        gpus.unwrap_or_default(),
        unmeasured.unwrap_or_default()
    )
}

/// In the order of [`TITLES`].
pub(super) fn cells(job: &Running) -> [String; 12] {
    let or_dash = |text: Option<String>| text.unwrap_or("-".into());
    let of_held = |used: Option<f64>, held: u32| format!("{}/{held}", or_dash(used.map(tenths)));
    let for_gpus = |text: String| if job.gpus > 0 { text } else { String::new() };
    [
        job.id.to_string(),
        job.user.clone(),
        shortened(&job.name, LONGEST_NAME),
        job.nodes.to_string(),
        of_held(job.cpus_used, job.cpus),
        for_gpus(of_held(job.gpus_used, job.gpus)),
        format!(
            "{}/{}",
            or_dash(job.memory_bytes.map(size)),
            or_dash(job.memory_limit_bytes.map(size))
        )
        .replace(' ', "")
        .replace('B', ""),
        or_dash(job.wasted_cpu_hours.map(number)),
        for_gpus(or_dash(job.wasted_gpu_hours.map(number))),
        format!(
            "{} {}",
            job.state.name(),
            job.lasted_s.map_or(String::new(), |seconds| span(seconds as f64))
        ),
        job.action.map_or("", Standing::words).into(),
        job.reason.clone(),
    ]
}

/// At most so many characters, with a mark if some were left out.
pub(super) fn shortened(text: &str, most: usize) -> String {
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// What to say in place of a list that has none of these jobs.
pub(super) fn why_none(jobs: &[Running]) -> &'static str {
    if jobs.is_empty() {
        "No job that you may see is running."
    } else {
        "No running job passes that filter."
    }
}
