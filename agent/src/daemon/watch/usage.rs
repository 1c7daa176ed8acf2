//! Follows what each running job uses, finds the trouble that it is heading for, and lists it for `scull top`.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use scull_cluster::{ActiveJob, Allocation, Run, Timestamp, hostlist};
use scull_engine::{Coming, Progress};
use scull_progress::State;
use scull_slurm::Client;
use scull_store::Store;
use scull_telemetry::Reports;
use scull_usage::{Forewarning, JobUse, Outlook, Running, Standing, Trouble};

use super::progress::Jobs;
use crate::config::Config;

/// A running job's use is stored once in so many ticks. The probes' counters bridge a restart.
const STORED_EVERY: u32 = 10;
/// The rest are asked about at later ticks.
const MOST_QUESTIONS_A_TICK: usize = 20;

#[derive(Default)]
pub struct Uses {
    by_run: HashMap<Run, Followed>,
    ticks: u32,
}

#[derive(Default)]
struct Followed {
    usage: JobUse,
    coming: Vec<Forewarning>,
    /// Whether the accounts have been asked for steps that were too short for a probe to see.
    knows_steps: bool,
    /// Whether its owner's like jobs finish in time, once that has been looked up.
    finishes_in_time: Option<bool>,
}

fn components(allocations: &[Allocation]) -> impl Iterator<Item = (&Allocation, &ActiveJob)> {
    let all =
        allocations.iter().flat_map(|whole| whole.components.iter().map(move |job| (whole, job)));
    all.filter(|(_, job)| !job.completing)
}

fn progress_of<'a>(jobs: &'a Jobs, allocation: &Allocation) -> Option<&'a Progress> {
    jobs.of(allocation).map(|followed| &followed.probed.progress)
}

impl Uses {
    /// Takes in a tick's reports.
    pub fn follow(
        &mut self,
        (config, store): (&Config, &Store),
        (allocations, reports, jobs): (&[Allocation], &Reports, &Jobs),
        now: Timestamp,
    ) -> Result<()> {
        let (mut earlier, mut questions) =
            (std::mem::take(&mut self.by_run), MOST_QUESTIONS_A_TICK);
        let (slurm, mut due) = (config.slurm_client(), Vec::new());
        self.ticks = self.ticks.wrapping_add(1);
        for (allocation, job) in components(allocations) {
            let run = job.run();
            let mut followed = match earlier.remove(&run) {
                Some(followed) => followed,
                None => Followed {
                    usage: store.use_of(&run)?.unwrap_or_default(),
                    ..Followed::default()
                },
            };
            let progress = progress_of(jobs, allocation);
            let state = progress.map(|progress| progress.answer.state);
            let report_of = |node: &str| reports.get(node).map(|report| &**report);
            let nodes = hostlist::expand(&job.node_list).unwrap_or_default();
            followed.usage.add((job, nodes), report_of, state, config.tick.as_secs_f64());
            let repeats = progress
                .filter(|progress| progress.answer.repeats && progress.answer.state == State::Idle);
            let outlook = Outlook {
                now,
                state: state.unwrap_or_default(),
                repeats_for: repeats.map(|progress| progress.lasted),
            };
            followed.look_ahead(job, outlook, (store, &slurm), &mut questions)?;
            due.extend(
                self.ticks
                    .wrapping_add(job.raw_id.0)
                    .is_multiple_of(STORED_EVERY)
                    .then(|| run.clone()),
            );
            self.by_run.insert(run, followed);
        }
        save(store, due.iter().map(|run| (run, &self.by_run[run])).chain(&earlier))
    }

    /// As the agent shuts down.
    pub fn save_all(&self, store: &Store) -> Result<()> {
        save(store, self.by_run.iter())
    }

    /// The warnings that the jobs' use calls for now.
    pub fn coming<'a>(&self, allocations: &'a [Allocation]) -> Vec<Coming<'a>> {
        let of_job = |(allocation, job): (_, &'a ActiveJob)| {
            let warnings =
                self.by_run.get(&job.run()).into_iter().flat_map(|followed| &followed.coming);
            warnings.map(move |warning| (allocation, job, warning.clone()))
        };
        components(allocations).flat_map(of_job).collect()
    }

    /// The rows of `scull top`, the most wasteful first.
    pub fn rows(
        &self,
        allocations: &[Allocation],
        jobs: &Jobs,
        standing: impl Fn(&Allocation) -> Option<Standing>,
        now: Timestamp,
    ) -> Vec<Running> {
        let row = |(allocation, job): (_, &ActiveJob)| {
            let Followed { usage, coming, .. } = self.by_run.get(&job.run())?;
            let progress =
                progress_of(jobs, allocation).map(|progress| (&progress.answer, progress.since));
            Some(Running {
                action: standing(allocation),
                ..Running::of(job, usage, progress, (coming, now))
            })
        };
        let mut rows: Vec<_> = components(allocations).filter_map(row).collect();
        rows.sort_by(|a, b| b.waste().total_cmp(&a.waste()));
        rows
    }
}

fn save<'a>(store: &Store, jobs: impl Iterator<Item = (&'a Run, &'a Followed)>) -> Result<()> {
    let mut measured = jobs.filter(|(_, followed)| followed.usage.is_measured()).peekable();
    if measured.peek().is_none() {
        return Ok(());
    }
    store
        .atomically(|| measured.try_for_each(|(run, followed)| store.put_use(run, &followed.usage)))
}

impl Followed {
    /// Slurm and the history are only asked once a warning is at stake, and it waits for their answer.
    fn look_ahead(
        &mut self,
        job: &ActiveJob,
        outlook: Outlook,
        (store, slurm): (&Store, &Client),
        questions: &mut usize,
    ) -> Result<()> {
        let mut may_ask = || questions.checked_sub(1).map(|left| *questions = left).is_some();
        let has_empty_nodes = !self.usage.empty_nodes(job, outlook).is_empty();
        if has_empty_nodes
            && !self.knows_steps
            && may_ask()
            && let Ok(steps) = slurm.finished_steps(&[job])
        {
            let in_steps: HashSet<_> = steps
                .iter()
                .flat_map(|(_, step)| hostlist::expand(&step.node_list))
                .flatten()
                .collect();
            self.usage
                .nodes
                .iter_mut()
                .for_each(|used| used.may_have_run |= in_steps.contains(&used.node));
            self.knows_steps = true;
        }
        self.coming = self.usage.forewarnings(job, outlook);
        if self.finishes_in_time.is_none()
            && self.coming.iter().any(|warning| warning.trouble == Trouble::Time)
            && may_ask()
        {
            self.finishes_in_time = Some(store.like_jobs_finish_in_time(job)?);
        }
        self.coming.retain(|warning| match warning.trouble {
            Trouble::Time => self.finishes_in_time == Some(false),
            Trouble::Placement => self.knows_steps || !has_empty_nodes,
            Trouble::Memory | Trouble::Repeats => true,
        });
        Ok(())
    }
}
