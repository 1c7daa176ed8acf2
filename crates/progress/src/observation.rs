//! What the probe measures of one job on one node. It is plain data: it holds no verdict and no
//! byte of the job's memory, so it can be saved and judged anywhere.

mod network;
mod output;
mod thread;

use serde::{Deserialize, Serialize};

pub use self::{network::*, output::*, thread::*};
use crate::{GpuHistory, RankTime};

/// One look at one job's processes on one node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observation {
    /// The job's id in Slurm. Each component of a heterogeneous job has its own.
    pub job: Option<u32>,
    /// The time since the look before. It is `None` at the first look.
    pub seconds: Option<f32>,
    /// For how long every look at this node has been judged as this one is.
    pub quiet_s: f32,
    /// The job's processes, in the order of their ids.
    pub processes: Vec<Process>,
    /// The ranks that were seen earlier and have ended, while their launcher still runs.
    pub ended: Vec<(Rank, u32)>,
    /// The GPUs that may be the job's. It is `None` if the probe can read none at all.
    pub gpus: Option<Vec<GpuReading>>,
    /// Whether other probes would see the ranks that srun starts on other nodes.
    pub sees_other_nodes: bool,
    /// The busiest process that the job's owner has on the node outside any job.
    pub stray: Option<Stray>,
    /// What the whole node's network has carried.
    pub network: Network,
    /// The connections that had gone unanswered at the look before.
    pub earlier_cuts: Vec<Cut>,
    /// Whether any process on the node has an alarm set. Only root can tell.
    pub has_alarms: Option<bool>,
    /// What has been added to the job's output files on this node.
    pub output: Output,
    /// How each of its ranks here has lately spent its time.
    pub ranks: Vec<RankTime>,
}

/// One process.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its parent's id.
    pub parent: u32,
    /// Its name, as `ps` shows it.
    pub command: String,
    /// The name of the file that it runs. For a script that is the interpreter.
    pub program: String,
    /// Its main thread's state, as `ps` shows it.
    pub state: char,
    /// The time since it was started.
    pub age_s: f32,
    /// Whether Slurm started it as a script or a task, or the user named it to `scull inspect`.
    pub is_task: bool,
    /// Whether it ignores Ctrl-C and Ctrl-\, as what a script starts with `&` does.
    pub ignores_keyboard: bool,

    /// Whether it has a handler for the end of a child.
    pub catches_child_exit: bool,
    /// Whether it is a copy of its parent that has run no other program, as a subshell is.
    pub is_fork: bool,
    /// Whether any child of it has ever ended.
    pub has_reaped: bool,
    /// What it was started with. It is `None` if that could not be read.
    pub launch: Option<Launch>,
    /// What it has used since the look before. It is `None` if that could not be read.
    pub used: Option<Usage>,
    /// The file that its stdout or stderr is, if either is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<OutputFile>,
    /// How long ago it last showed work, if it has not run since.
    pub worked_s_ago: Option<f32>,
    /// What a closer look has shown.
    pub closer: Closer,
}

/// What a process's launcher told it. The job can write anything here, so these numbers only
/// label its own processes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// Its rank. A rank's wrapper, its program and their children all have the same one.
    pub rank: Option<Rank>,
    /// Whether its launcher will start the ranks again if one of them fails.
    pub may_restart: bool,
    /// The time that `timeout` or `sleep` was given, or that of srun's `--wait`.
    pub duration_s: Option<f32>,
    /// Whether it is a launcher that was given a time after which it ends its ranks.
    pub has_deadline: bool,
    /// For a shell or an interpreter, what the text of its script mentions.
    pub script: Mentions,
    /// For Java, the largest heap that it was allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap_bytes: Option<u64>,
}

/// What a script may do, of which the kernel shows nothing until it is done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mentions {
    /// It may end another process.
    pub kill: bool,
    /// A subshell of it may do so, and not only its last commands or its traps.
    pub kill_in_subshell: bool,
    /// It may set an alarm, which a program that it runs inherits.
    pub alarm: bool,
    /// It may set a timeout on a socket itself, or have a signal come through one, as asyncio does.
    pub wakes_socket: bool,
}

/// A place among the processes that one launcher started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rank {
    /// Its number, from 0.
    pub number: u32,
    /// How many ranks there are.
    pub size: u32,
    /// Whether the launcher put all of them on this node.
    pub are_all_here: bool,
    /// Whether the job's own launcher started them all. Ranks that a script numbers may meet
    /// ranks of another job.
    pub are_all_launched: bool,
}

/// What a process and the children that it has reaped have used between two looks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Its own CPU time.
    pub cpu_s: f32,
    /// The CPU time of the children.
    pub children_s: f32,
    /// The page faults of the children. Every child that starts has some.
    pub children_faults: u64,
    /// What it and the children have read from files and pipes.
    pub read_bytes: u64,
    /// What they have written.
    pub written_bytes: u64,
    /// The pages of files that they have changed. Pipes, sockets and files in memory don't count.
    pub stored_bytes: u64,
}

/// The outcome of a closer look at a process.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Closer {
    /// None was taken, since work had been found elsewhere or time had run out.
    #[default]
    NotTaken,
    /// It ended before it could be read.
    Ended,
    /// The kernel doesn't let scull read it.
    Refused,
    /// The read didn't end in time, or used too much memory.
    Failed,
    /// It was read.
    Seen(Box<Inside>),
}

/// A process's threads, and what it shares with other processes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inside {
    /// The time since the closer look before. It is `None` at the first one.
    pub seconds: Option<f32>,
    /// Whether a debugger is attached.
    pub is_traced: bool,
    /// Whether it has a POSIX timer, or a handler for a timer of CPU time.
    pub has_timer: bool,
    /// Whether its code can set an alarm, and either has a handler for one or is the user's own.
    pub sets_alarms: bool,
    /// Whether its code is the user's own, and can send a signal to another process.
    pub can_kill: bool,
    /// The CPU time at which the kernel will signal it, as `ulimit -t` sets.
    pub cpu_limit_s: Option<f32>,
    /// Whether it may have connected to ranks that its launcher didn't start.
    pub has_joined_others: bool,
    /// The sockets that it listens on.
    pub listeners: Vec<EndKind>,
    /// The thread level that its MPI library has granted, from 0 (single) to 3 (multiple).
    pub thread_level: Option<u8>,
    /// Its threads, the main one first.
    pub threads: Vec<Thread>,
    /// What has changed in its private memory. It is `None` if that was not read.
    pub memory: Option<Changes>,
    /// The memory that it shares, or could share.
    pub shared: Vec<SharedMemory>,
    /// The devices that it has opened or mapped.
    pub devices: Vec<String>,
    /// Its established TCP connections.
    pub connections: Vec<Connection>,
    /// The segments of data that those have carried since the closer look before.
    pub segments: u64,
    /// The same, by connection.
    pub flows: Vec<Flow>,
    /// Whether one of them has delivered data since then, and still has more to send.
    pub is_sending: bool,
    /// Its connections to other hosts that have had data to send since the closer look before, and
    /// have delivered none.
    pub undelivered: Vec<Cut>,
    /// Those on which data has arrived that it has not read, as [`Holders::link`] gives them.
    pub unread: Vec<u64>,
    /// Its queues on those RDMA devices whose queues can be read.
    pub queues: Vec<Queues>,
    /// The processes of the job that write to its standard input through a pipe.
    pub fed_by: Vec<u32>,
}

/// What has changed in a process's private memory since the closer look before.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    /// How many times its memory has been read.
    pub looks: u32,
    /// How many looks in a row found a change in a page that had not changed before.
    pub looks_with_new_pages: u32,
    /// At how many moments the pages that changed were read, with the process running in between.
    pub moments: u32,
    /// The pages that changed, unless they are too many to follow word by word.
    pub pages: Option<Vec<Page>>,
}

/// One page that has changed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Page {
    /// What it is part of.
    pub region: Region,
    /// At how many looks one of its words has held only values that it never held before.
    /// A word that holds the time doesn't count, and nor does one that went back to an old value.
    pub advances: u32,
    /// The same for the words that hold the program's numbers. An allocator hands out new addresses
    /// even to a loop that only polls, and an interpreter has counters of its own.
    pub number_advances: u32,
    /// How many new values such a word took while it was read several times in a row.
    pub new_values: u32,
    /// Whether a word that changed holds the time.
    pub has_clock: bool,
}

/// The part of a process's memory that a page is in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Region {
    /// What the program and its libraries have allocated.
    #[default]
    Heap,
    /// The variables of the program or library that has this file name.
    Variables(String),
    /// The stack of this thread, from the program's own innermost frame outwards.
    Stack(u32),
}

/// Who holds the other end of a pipe, a socket or a lock, or maps the same memory.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holders {
    /// The job's own processes on this node.
    pub pids: Vec<u32>,
    /// The jobs of the other processes on this machine that do. They may be components of this job,
    /// or this job itself under another slurmd.
    pub jobs: Vec<u32>,
    /// Whether a process outside any job does, or one that scull can't see.
    pub has_outsider: bool,
    /// For a connection to another host, a number that both of its ends arrive at.
    pub link: Option<u64>,
}

/// One GPU.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuReading {
    /// Its number on the node.
    pub index: u32,
    /// Its use since the look before, where the driver says it.
    pub percent: Option<u32>,
    /// The share of the time in which its memory was read or written.
    pub memory_percent: Option<u32>,
    /// The megabytes a second that it reads from the host, where the driver says it.
    pub host_reads_per_s: Option<f32>,
    /// Its power, if only this job's processes use it.
    pub watts: Option<f32>,
    /// Whether only this job's processes use it.
    pub is_own: bool,
    /// The readings before this one.
    pub earlier: GpuHistory,
}

/// A process outside any job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Stray {
    pub pid: u32,
    pub command: String,
    pub cores: f32,
}

impl Process {
    /// What the closer look has shown, if it succeeded.
    pub fn inside(&self) -> Option<&Inside> {
        match &self.closer {
            Closer::Seen(inside) => Some(inside),
            _ => None,
        }
    }

    /// Its name in a sentence.
    pub fn title(&self) -> String {
        format!("process {} ({})", self.pid, self.command)
    }
}
