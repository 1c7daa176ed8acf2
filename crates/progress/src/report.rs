//! What a probe tells the agent. Each ignores fields that it doesn't know.

use serde::{Deserialize, Serialize};

use crate::{Address, Cut, GpuState, METHOD, RankTime, Used};

/// One node at one tick.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// As Slurm names it.
    pub node: String,
    /// How often the probe reports.
    pub tick_s: u64,
    /// What the probe can see there.
    pub facilities: Facilities,
    /// The node's power since the last report.
    pub watts: Option<f32>,
    /// Its GPUs, where they are NVIDIA's or AMD's.
    pub gpus: Vec<Gpu>,
    /// Each job that has processes there.
    pub jobs: Vec<JobReport>,
    /// The users who have a busy process there outside any job, as ssh may have started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stray_users: Vec<u32>,
    /// How long before it was sent its counters were read.
    pub age_s: f32,
    /// When that was, by the agent's clock.
    #[serde(skip)]
    pub measured_at: f64,
}

/// The agent's reply to a probe that has another tick than its own.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Receipt {
    /// How often it wants one.
    pub tick_s: u64,
}

/// What a node's kernel, drivers and settings let the probe see.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Facilities {
    /// How it finds a job's processes. `None` if it sees none of Slurm's daemons.
    pub tracking: Option<String>,
    /// Whether it can sample registers and stacks.
    pub samples: bool,
    /// Whether it can read other users' memory and counters.
    pub memory: bool,
    /// The meter that it reads.
    pub power: Option<String>,
    /// Whether the kernel lists who is connected to whom.
    pub sockets: bool,
    /// How many GPUs it can read.
    pub gpus: usize,
    /// How many of those don't say how much they are used, as under MIG.
    pub gpus_without_use: usize,
    /// Who made the node's GPUs, if it has any of NVIDIA's or AMD's.
    pub gpu_maker: Option<String>,
    /// The [`METHOD`] of its release.
    pub method: u32,
    /// Whether it can count the packets of any of the node's RDMA devices. `None` if there is none.
    pub fabric: Option<bool>,
    /// Those whose packets it can't count.
    pub unread_fabric: Vec<String>,
}

/// One GPU, with its use and power as means over the tick. `None` is what its driver doesn't say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Gpu {
    pub index: u32,
    pub percent: Option<u32>,
    /// The share of the time in which its memory was read or written.
    pub memory_percent: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub watts: Option<f32>,
    /// Whether something that is no job's process may be using it, as MPS or a container does.
    pub is_unclaimed: bool,
}

/// One job's part of a node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobReport {
    /// The raw id, for an array task or a component too.
    pub id: u32,
    /// Those that have processes here.
    pub steps: Vec<StepUse>,
    /// The indices of the GPUs that its processes use.
    pub gpus: Vec<u32>,
    /// The sessions of its processes, by which Slurm shows what it has submitted.
    pub sessions: Vec<u32>,
    /// Whether it is getting anywhere.
    pub look: Look,
    /// What it has used. A probe of an earlier release gives none.
    pub used: Option<Used>,
}

/// One step's CPU use on a node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StepUse {
    /// Its number, or `batch`, `extern` or `interactive`.
    pub step: String,
    /// Since the last report. `None` the first time, and when tasks have ended.
    pub cores: Option<f32>,
}

/// What a job's work on one node has shown since the last look.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Look {
    /// The [`METHOD`] by which the node was judged.
    pub method: u32,
    /// The first sign of work. Nothing more was looked at.
    pub work: Option<String>,
    /// Whether that work would be only a retry, if the job's output elsewhere repeats itself.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_be_retry: bool,
    /// Whether the job's output is on this node, and only repeats itself.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repeats: bool,
    /// How its ranks here have lately spent their time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<RankTime>,
    /// Why work could have gone unseen.
    pub doubt: Option<String>,
    /// Why messages could have gone unseen, if another of the job's nodes has such a doubt too.
    pub network_doubt: Option<String>,
    /// The work's connections on which the other host no longer answers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cuts: Vec<Cut>,
    /// The work's connections whose data has not left, though no try has been seen to fail.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undelivered: Vec<Cut>,
    /// Those on which it leaves data unread, which is why their other ends can send no more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<u64>,
    /// The node's addresses, by which other nodes' cuts name it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Address>,
    /// For how long there has been neither work nor doubt, and its waits have been as open or as
    /// closed as they are now.
    pub quiet_s: f32,
    /// The work's processes, with those that do the same together.
    pub parts: Vec<Group>,
    /// The sets of ranks that some of them belong to.
    pub worlds: Vec<World>,
    /// The exclusive or of the work's connections to other hosts. Over all of a job's nodes it is
    /// zero, unless one of them leads out of the job.
    pub links: u64,
    /// Whether such a connection could end one of the work's waits.
    pub waits_on_links: bool,
    /// The job's id in Slurm.
    pub job: Option<u32>,
    /// The jobs on the same machine that could end one of the work's waits.
    pub neighbours: Vec<u32>,
    /// The GPUs that it has to itself, by index.
    pub gpus: Vec<(u32, GpuState)>,
    /// The observation behind this, as [`crate::pack`] gives it, if it fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observation: Option<String>,
}

/// The ranks that one launcher started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct World {
    /// How many they are, over all nodes.
    pub size: u32,
    /// Whether all were started where a probe would find them, so that a missing one has ended.
    pub is_tracked: bool,
}

/// Processes that do the same.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group {
    /// What they do.
    pub activity: Activity,
    /// Their command's name.
    pub program: String,
    /// The frames of the thread that shows it, the innermost first.
    #[serde(default)]
    pub stack: Vec<String>,
    /// What their other threads that matter are doing, and those threads' frames.
    #[serde(default)]
    pub others: Vec<(String, Vec<String>)>,
    /// Never empty.
    pub members: Vec<Member>,
}

/// One process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Member {
    /// Of a rank's processes, only the one that says most has this.
    pub rank: Option<u32>,
    /// `None` for a rank that was never seen.
    pub pid: Option<u32>,
    /// For one that is no rank, the program that started it, unless that is a shell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<u32>,
}

/// What a process that shows no work is doing.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Activity {
    /// What that means for the job.
    pub kind: Kind,
    /// The same in the user's terms, to follow "is" or "are".
    pub words: String,
    /// The line of the program that it is at, as in `run.py:5`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    /// A sentence on the process that it waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub more: Option<String>,
}

/// The kinds of wait. Those before `Open` are closed: only the job itself could end them. Of one
/// rank's processes, the latest in this order speaks for the rank.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It has ended.
    Gone,
    /// It waits for a child, or for work from the rest of the job. That alone is no hang.
    Follows,
    /// It waits for a lock, a pipe or a socket inside the job.
    Asleep,
    /// It waits for a GPU.
    OnGpu,
    /// It waits for the other ranks to start.
    Joining,
    /// It waits for other ranks in this call, of MPI or the like.
    Waiting(String),
    /// It loops in its own code, and nothing changes.
    Spinning,
    /// Something outside the job could end its wait, or a timer will.
    Open,
    /// A signal has stopped it.
    Stopped,
    /// It waits on storage or a device.
    Blocked,
}

impl Kind {
    /// How much a thread's wait says about its process.
    pub(crate) fn weight(&self) -> Kind {
        match self {
            Kind::Waiting(_) => Kind::Joining,
            other => other.clone(),
        }
    }
}

impl Group {
    pub(crate) fn of_gone_ranks() -> Group {
        let activity = Activity { kind: Kind::Gone, words: "gone".into(), line: None, more: None };
        let (program, stack, others, members) = Default::default();
        Group { activity, program, stack, others, members }
    }
}

impl Report {
    /// Makes it smaller by what matters least: the largest observation, then the depth of the
    /// stacks, and then the largest job's evidence. False once nothing is left to cut.
    pub fn shorten(&mut self) -> bool {
        let observations = self.jobs.iter_mut().map(|job| &mut job.look.observation);
        let largest = observations.max_by_key(|packed| packed.as_ref().map(String::len));
        if largest.and_then(Option::take).is_some() {
            return true;
        }
        let groups = self.jobs.iter_mut().flat_map(|job| &mut job.look.parts);
        let halve = |group: &mut Group| {
            let had_others = !std::mem::take(&mut group.others).is_empty();
            had_others || group.stack.drain(group.stack.len() / 2..).next().is_some()
        };
        if groups.map(halve).filter(|&was_cut| was_cut).count() > 0 {
            return true;
        }
        let size =
            |job: &JobReport| job.look.parts.iter().map(|part| part.members.len()).sum::<usize>();
        let largest = self.jobs.iter_mut().filter(|job| size(job) > 0).max_by_key(|job| size(job));
        largest
            .map(|job| job.look = Look::doubtful("it has too many processes to report"))
            .is_some()
    }
}

impl JobReport {
    /// Its CPU use over all of its steps, if each one's is known.
    pub fn cores(&self) -> Option<f32> {
        self.steps.iter().map(|it| it.cores).sum()
    }
}

impl Look {
    /// That of a node where the job has no process.
    pub fn empty() -> Look {
        Look { method: METHOD, ..Look::default() }
    }

    /// One that found work.
    pub fn working(sign: impl Into<String>) -> Look {
        Look { work: Some(sign.into()), ..Look::empty() }
    }

    /// One that could not be taken.
    pub fn doubtful(why: impl Into<String>) -> Look {
        Look { doubt: Some(why.into()), ..Look::empty() }
    }

    /// Whether one of its waits is open.
    pub fn is_open(&self) -> bool {
        self.parts.iter().any(|group| group.activity.kind == Kind::Open)
    }
}
