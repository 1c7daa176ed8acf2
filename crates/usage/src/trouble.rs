//! The trouble that a running job is heading for, while its owner can still avoid it.

use std::time::Duration;

use itertools::Itertools;
use scull_cluster::{ActiveJob, Timestamp, count, hostlist};
use scull_progress::{Crowd, State, in_words};
use serde::{Deserialize, Serialize};

use crate::{JobUse, NodeUse, size, tenths};

/// The time limit is near once this share of it has passed.
const NEAR_LIMIT: f64 = 0.8;
/// A job that is shorter than so many ticks loses too little to be told of its limit.
const SHORTEST_LIMIT_TICKS: f64 = 30.0;
/// Crowded threads, or a repeat, must have lasted so many ticks.
const LASTING_TICKS: f64 = 10.0;
/// A job may take a while to prepare its input on one node.
const EMPTY_NODE_TICKS: f64 = 30.0;
/// Java needs so much more memory than its heap.
const BEYOND_HEAP: f64 = 1.1;

/// The kinds of warning that never lead to a stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    /// Its memory will run out before its time does.
    Memory,
    /// Its time limit is near, and it has saved nothing.
    Time,
    /// It prints the same lines again and again, and does nothing else.
    Repeats,
    /// Its threads share a few CPUs while others rest, or some of its nodes have run nothing.
    Placement,
}

/// One such warning.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Forewarning {
    /// Its kind.
    pub trouble: Trouble,
    /// What is coming, with its figure, in one sentence.
    pub reason: String,
    /// What to do about it.
    pub advice: String,
}

/// What is known of a running job beside its use.
#[derive(Debug, Clone, Copy, Default)]
pub struct Outlook {
    /// The time.
    pub now: Timestamp,
    /// Its state by the probes.
    pub state: State,
    /// For how long it has only repeated itself, if it does.
    pub repeats_for: Option<Duration>,
}

fn about(seconds: f64) -> String {
    in_words(Duration::from_secs(seconds.max(1.0) as u64))
}

impl JobUse {
    /// What the job's owner should hear of, the most urgent first.
    pub fn forewarnings(&self, job: &ActiveJob, outlook: Outlook) -> Vec<Forewarning> {
        let all = [
            (Trouble::Memory, self.running_out(job, outlook.now)),
            (Trouble::Time, self.unsaved_near_limit(job, outlook)),
            (Trouble::Repeats, self.repeating(job, outlook)),
            (Trouble::Placement, self.crowded(job).or_else(|| self.with_empty_nodes(job, outlook))),
        ];
        let told = all.into_iter().filter(|_| job.running);
        told.filter_map(|(trouble, words)| {
            words.map(|[reason, advice]| Forewarning { trouble, reason, advice })
        })
        .collect()
    }

    fn on(&self, used: &NodeUse) -> String {
        if self.nodes.len() > 1 { format!(" on {}", used.node) } else { String::new() }
    }

    fn running_out(&self, job: &ActiveJob, now: Timestamp) -> Option<[String; 2]> {
        let time_left_s =
            job.time_limit_s.map_or(f64::MAX, |limit_s| (job.start + limit_s - now) as f64);
        let leaks = self.nodes.iter().filter_map(|used| {
            let limit = self.memory_limit(used).or(used.memory.node_bytes)?;
            let heap = used.memory.heap_bytes;
            let fills_heap = heap < limit && (used.memory.bytes as f64) < BEYOND_HEAP * heap as f64;
            let left_s = used.trend.seconds_until(limit, self.tick_s()).filter(|_| !fills_heap)?;
            // Where nothing enforces the limit, a job may be past it already.
            (left_s < time_left_s && used.memory.bytes < limit).then_some((left_s, used, limit))
        });
        let (left_s, used, limit) = leaks.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some([
            format!(
                "At this rate job {} reaches its {}{} in about {}.",
                job.id,
                size(limit),
                self.on(used),
                about(left_s)
            ),
            format!(
                "It holds {} now. Have it save its work if it can. Then look for what keeps growing, or ask for more with --mem.",
                size(used.memory.bytes)
            ),
        ])
    }

    fn unsaved_near_limit(
        &self,
        job: &ActiveJob,
        Outlook { now, state, .. }: Outlook,
    ) -> Option<[String; 2]> {
        let (limit_s, ran_s) = (job.time_limit_s? as f64, (now - job.start) as f64);
        let is_near = limit_s >= SHORTEST_LIMIT_TICKS * self.tick_s()
            && (NEAR_LIMIT * limit_s..limit_s).contains(&ran_s);
        let unsaved = (is_near && state == State::Progressing).then(|| self.unsaved())??;
        let unsaved_s = (now - unsaved.since) as f64;
        let last = match unsaved.has_written {
            true => format!("it last wrote a file {} ago", about(unsaved_s)),
            false => format!(
                "it has written no file in the {} that scull has watched it",
                about(unsaved_s)
            ),
        };
        (2.0 * unsaved_s > ran_s && now <= unsaved.holds_until).then(|| [
            format!("Job {} reaches its time limit in about {}, and {last}.", job.id, about(limit_s - ran_s)),
            "Have it save now if it can, or ask an admin for more time. Next time, `#SBATCH --signal=USR1@300` \
             sends its srun steps SIGUSR1 five minutes before the limit, so that they can write a checkpoint.".into(),
        ])
    }

    fn repeating(&self, job: &ActiveJob, outlook: Outlook) -> Option<[String; 2]> {
        let lasted = outlook
            .repeats_for
            .filter(|time| time.as_secs_f64() >= LASTING_TICKS * self.tick_s())?;
        Some([
            format!(
                "Job {} has printed the same lines for {}, and done no other work.",
                job.id,
                in_words(lasted)
            ),
            format!(
                "The end of its output should say what it keeps trying. If that won't succeed, `scancel {}` frees its nodes.",
                job.id
            ),
        ])
    }

    pub(crate) fn lasting_crowd(&self) -> Option<(&NodeUse, Crowd)> {
        self.nodes.iter().find_map(|used| {
            let (crowd, since) = used.crowd?;
            (used.seen_at()? - since >= LASTING_TICKS * self.tick_s()).then_some((used, crowd))
        })
    }

    fn crowded(&self, job: &ActiveJob) -> Option<[String; 2]> {
        let (used, crowd) = self.lasting_crowd()?;
        let held = job.resources.cpus / job.resources.nodes.max(1);
        let resting = f64::from(held) - f64::from(used.cores.now?.max(crowd.cpus as f32));
        let who = match crowd.processes {
            0 | 1 => format!("{:.0} busy threads", crowd.ready),
            processes => format!("{processes} busy processes"),
        };
        (resting >= 0.9).then(|| [
            format!("Job {} has {who} sharing {}{}, while {} of its {held} cores there rest.", job.id, count(crowd.cpus.into(), "core"), self.on(used), tenths(resting.round())),
            "Check how they are bound: srun's --cpu-bind and --cpus-per-task, mpirun's --bind-to, taskset, or OMP_PROC_BIND.".into(),
        ])
    }

    /// The nodes on which no probe has seen it run anything, once it has run for a while.
    pub fn empty_nodes(&self, job: &ActiveJob, outlook: Outlook) -> Vec<String> {
        let is_due = outlook.state == State::Progressing
            && (outlook.now - job.start) as f64 >= EMPTY_NODE_TICKS * self.tick_s();
        let is_empty = |used: &&NodeUse| is_due && !used.may_have_run && used.cores.now.is_some();
        self.nodes.iter().filter(is_empty).map(|used| used.node.clone()).collect_vec()
    }

    fn with_empty_nodes(&self, job: &ActiveJob, outlook: Outlook) -> Option<[String; 2]> {
        let empty = Some(self.empty_nodes(job, outlook)).filter(|nodes| !nodes.is_empty())?;
        let (nodes, ran) = (hostlist::fold(&empty), about((outlook.now - job.start) as f64));
        Some([
            format!("Job {} has run nothing on {} of its {} nodes ({nodes}) since it began {ran} ago.", job.id, empty.len(), self.nodes.len()),
            "A script runs on the first node alone. Start the program with srun or mpirun if it can use several nodes, and else ask for fewer with --nodes.".into(),
        ])
    }
}

#[cfg(test)]
mod tests {
    use scull_progress::{Memory, Used};

    use super::*;
    use crate::job_use::tests::{add, job, on_cores};

    /// The minute and the reason of a job's first warning in ten hours.
    fn first(nodes_at: impl Fn(u32) -> Vec<Option<Used>>) -> Option<(u32, String)> {
        let mut all = JobUse::default();
        (1..600).find_map(|minute| {
            let nodes = nodes_at(minute);
            add(&mut all, minute, &nodes, State::Progressing);
            let outlook = Outlook {
                now: 60 * i64::from(minute),
                state: State::Progressing,
                repeats_for: None,
            };
            Some((minute, all.forewarnings(&job(nodes.len() as u32), outlook).pop()?.reason))
        })
    }

    fn growing(megabytes_a_minute: u64, heap_bytes: u64) -> Option<(u32, String)> {
        first(|minute| {
            let bytes = (megabytes_a_minute * u64::from(minute)).min(if heap_bytes > 0 {
                950
            } else {
                1024
            }) << 20;
            vec![Some(Used {
                memory: Memory { bytes, heap_bytes, ..Memory::default() },
                ..on_cores(8.0, minute)
            })]
        })
    }

    #[test]
    fn a_leak_is_told_only_if_it_comes_before_the_time_limit_and_a_heap_that_fits_is_none() {
        assert_eq!(
            growing(4, 0),
            Some((196, "At this rate job 7 reaches its 1 GB in about 60 minutes.".into()))
        );
        assert_eq!([growing(1, 0), growing(4, 900 << 20)], [None, None]);
    }

    #[test]
    fn where_slurm_sets_no_limit_a_leak_is_told_of_the_nodes_memory() {
        let (mut all, job) = (JobUse::default(), job(1));
        for minute in 1..=50 {
            let (bytes, node_bytes) = (u64::from(minute) << 30, Some(60 << 30));
            let memory = Memory { bytes, node_bytes, ..Memory::default() };
            add(
                &mut all,
                minute,
                &[Some(Used { memory, ..on_cores(8.0, minute) })],
                State::Progressing,
            );
        }
        all.memory_asked = None;
        let told = all.forewarnings(&job, Outlook { now: 3000, ..Outlook::default() });
        assert_eq!(told[0].reason, "At this rate job 7 reaches its 60 GB in about 10 minutes.");
    }

    #[test]
    fn the_time_limit_is_told_only_if_most_of_the_run_is_unsaved_on_every_node() {
        let saving_until = |last: [u32; 2]| {
            first(|minute| {
                let used = |last: u32| Used {
                    unsaved_s: Some(60.0 * minute.saturating_sub(last) as f32),
                    has_written: true,
                    ..on_cores(8.0, minute)
                };
                last.map(|last| Some(used(last))).into()
            })
        };
        let reason =
            "Job 7 reaches its time limit in about 2 hours, and it last wrote a file 7 hours ago.";
        assert_eq!(saving_until([1, 60]), Some((480, reason.into())));
        assert_eq!(saving_until([1, 400]), None);
    }

    #[test]
    fn crowded_ranks_are_told_only_while_other_cores_rest() {
        let crowded = |cores| {
            first(|minute| {
                vec![Some(Used {
                    crowd: Some(Crowd { cpus: 1, ready: 4.0, processes: 4 }),
                    ..on_cores(cores, minute)
                })]
            })
        };
        let reason =
            "Job 7 has 4 busy processes sharing 1 core, while 7 of its 8 cores there rest.";
        assert_eq!([crowded(1.0), crowded(7.9)], [Some((11, reason.into())), None]);
    }

    #[test]
    fn a_node_is_empty_only_if_it_has_never_run_anything() {
        let second_runs_at = |busy: u32| {
            first(|minute| {
                vec![Some(on_cores(1.0, minute)), (minute == busy).then(|| on_cores(1.0, 1))]
            })
        };
        let reason =
            "Job 7 has run nothing on 1 of its 2 nodes (n2) since it began 30 minutes ago.";
        assert_eq!([second_runs_at(0), second_runs_at(3)], [Some((30, reason.into())), None]);
    }
}
