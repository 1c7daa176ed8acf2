//! What the probe measures of one thread: what it has used, where it is, and what it sleeps on.

use serde::{Deserialize, Serialize};

use crate::Holders;

/// One thread.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    /// Its id. The main thread has its process's.
    pub id: u32,
    /// Its name, if that is a known library's. Any other may be made of the job's data.
    pub name: String,
    /// Its state, as `ps` shows it.
    pub state: char,
    /// What it has used since the closer look before. It is `None` at the first one.
    pub used: Option<ThreadUsage>,
    /// For how long the probe has seen that it has not run.
    pub asleep_s: f32,
    /// Whether it has run at all since the first closer look.
    pub has_woken: bool,
    /// What it sleeps on. It is `None` if it was running whenever the probe looked.
    pub rest: Option<Rest>,
    /// Its frames in machine code, the innermost first.
    pub stack: Vec<Frame>,
    /// Its frames in Python, the innermost first.
    pub python: Vec<Frame>,
    /// Whether the program's own frames differ from those at the closer look before.
    pub has_moved: bool,
    /// Where it was while it ran, if it was sampled.
    pub samples: Option<Samples>,
    /// The functions that the loop around the program's own innermost frame calls, and those that
    /// samples have shown it in since the process last worked.
    pub calls: Vec<String>,
    /// The system calls that samples have shown the program's own code in since then.
    pub system_calls: Vec<String>,
}

/// What a thread has used between two closer looks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadUsage {
    /// Its time on a CPU.
    pub ran_s: f32,
    /// Its time in the queue for one.
    pub queued_s: f32,
    /// How many times it went to sleep.
    pub sleeps: u64,
    /// What it has read from files and pipes.
    pub read_bytes: u64,
    /// What it has written to them.
    pub written_bytes: u64,
}

/// One frame of a stack.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// The name of the file that has its machine code. It is empty for Python.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub library: String,
    /// Its function, where the file names that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// Its source file and line, where they are known. The file of an installed Python package
    /// has its path within the packages, and any other has only its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<(String, u32)>,
    /// Whether its source is part of Python or of an installed package.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_installed: bool,
    /// Whether it is a function of such a package that could have been given a timeout, and was not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_no_timeout: bool,
}

/// The samples that one look took of a running thread.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Samples {
    /// Where they were, the commonest place first.
    pub spots: Vec<Spot>,
    /// How many earlier samples the thread's state could be compared with. That state is the
    /// registers and the nearest frames of the program's own code, whatever library it has called.
    pub earlier: u32,
    /// How many samples had a value that no earlier look had seen.
    pub new_since_earlier: u32,
    /// How many of the later half had a value that no sample before them had.
    pub new_in_later_half: u32,
}

/// The samples that were in one place.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spot {
    /// How many they are.
    pub count: u32,
    /// The innermost frame, the library call that it is under, and the program's own frame.
    pub frames: Vec<Frame>,
    /// Tells apart the places from which the program calls a library.
    pub site: u32,
    /// How many were in the kernel.
    pub in_kernel: u32,
    /// How many were at an instruction that copies or sums a block of memory.
    pub copying: u32,
    /// How many were in a loop of floating-point arithmetic, whose registers can't be sampled.
    pub computing: u32,
}

/// The system call that a thread sleeps in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rest {
    /// What it waits for.
    pub on: Blocker,
    /// When it will wake by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Timeout>,
}

/// When a sleeping thread will wake by itself.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timeout {
    /// In so many seconds.
    Left(f32),
    /// So many seconds after it fell asleep. The kernel doesn't show when that was.
    Length {
        /// The time that it asked for.
        length_s: f32,
    },
    /// At a time that can't be read.
    Unknown,
}

/// What a system call waits for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blocker {
    /// Only its timeout.
    Time,
    /// A lock, a semaphore or a condition, in the process's private memory.
    Lock,
    /// Python's interpreter lock.
    InterpreterLock,
    /// A lock in the shared memory that has this place in [`crate::Inside::shared`].
    SharedLock(usize),
    /// The exit of this child, or of any.
    Child(Option<u32>),
    /// A signal.
    Signal,
    /// Any one of these files.
    Files(Vec<End>),
    /// A file system or a disk.
    Storage,
    /// Something else, in the system call of this name.
    Other(String),
}

/// One file that a thread waits on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct End {
    /// What it is.
    pub kind: EndKind,
    /// The name by which another program could open it, if that still exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Who could end the wait.
    #[serde(default)]
    pub holders: Holders,
}

/// The kinds of file that a thread can wait on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndKind {
    /// A file's lock.
    Lock,
    /// A pipe that it writes to.
    FullPipe,
    /// A pipe that it reads from.
    EmptyPipe,
    /// A connected socket.
    Socket,
    /// A Unix socket that listens.
    UnixListener,
    /// A TCP socket that listens for the programs of this node.
    LocalListener,
    /// A socket that listens for the network.
    Listener,
    /// A terminal.
    Terminal,
    /// An eventfd, by which threads and processes wake each other.
    Event,
    /// The exit of a process.
    Process,
    /// Anything else, such as a timer, a device or a watch on a folder.
    Other,
}

/// Memory that other processes map, or could.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SharedMemory {
    /// The name of its file, without the folder.
    pub name: String,
    /// Whether that name still exists, so that another program could open it.
    pub has_name: bool,
    /// How many of its pages have changed since the closer look before.
    pub changed: u32,
    /// Who else maps it.
    pub holders: Holders,
}

impl Samples {
    /// How many they are.
    pub fn count(&self) -> u32 {
        self.sum(|spot| spot.count)
    }

    pub(crate) fn sum(&self, count: impl Fn(&Spot) -> u32) -> u32 {
        self.spots.iter().map(count).fold(0, u32::saturating_add)
    }
}
