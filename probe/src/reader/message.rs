//! What the probe and a reader say to each other. A message is its length, with any open files,
//! and then MessagePack.

use std::{
    fs::File,
    io::{IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    os::{fd::AsFd, unix::net::UnixStream},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use scull_progress::Inside;
use scull_stacks::Sample;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;

use crate::threads::SystemCall;

/// The most that the probe takes from a reader for one process.
pub const LARGEST_REPLY: u32 = 8 << 20;
const MOST_FILES: usize = 5;

/// Whose rights a reader has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// With the process's `environ`, `cmdline`, `root` and `cwd`. The reply is what [`super::launch_of`] gives.
    Launch { command: String, program: String },
    /// With its `mem`, `pagemap`, `root` and `exe`, and the `schedstat` of a thread that runs.
    /// The reply is an `Option<Examined>`.
    Examine(Box<Examine>),
    /// With a file that a process prints to. The reply is an `Option<NewLines>`.
    Output { bytes: std::ops::Range<u64>, known: Vec<u32> },
    /// With no file. The reply is what [`crate::gpu::ask_nvml`] gives.
    Gpus { since_us: u64 },
}

/// What the kernel has shown of a process.
#[derive(Default, Serialize, Deserialize)]
pub struct Examine {
    pub maps: ByteBuf,
    /// So far it has only the threads' counters.
    pub inside: Inside,
    /// One for each thread.
    pub glimpses: Vec<Glimpse>,
    /// What the last reader gave to be kept.
    pub history: ByteBuf,
    /// The paths under /dev whose mappings are ordinary memory that holds RDMA queues.
    pub files_with_queues: Vec<String>,
    /// Whether the process showed work at the last look.
    pub has_worked: bool,
    /// Whether it has a handler for an alarm.
    pub catches_alarm: bool,
    /// Whether it has one for a timer of CPU time.
    pub catches_cpu_timer: bool,
    /// Whether only some of its busy threads were sampled. Unless those compute, the reply is `None`.
    pub is_trial: bool,
}

/// Where one thread was.
#[derive(Default, Serialize, Deserialize)]
pub struct Glimpse {
    pub call: Option<SystemCall>,
    pub samples: Option<Vec<Sample>>,
}

/// What a reader has found.
#[derive(Default, Serialize, Deserialize)]
pub struct Examined {
    pub inside: Inside,
    /// For each thread, the files that it waits on.
    pub awaited: Vec<Option<Awaited>>,
    /// For each piece of shared memory, its file and whether this process can write to it.
    pub memory_ids: Vec<(MemoryId, bool)>,
    /// Hashes and counts that the next reader compares with. The probe doesn't look into them.
    pub history: ByteBuf,
    /// Whether all of it was read, which it is not once the samples show work.
    pub is_whole: bool,
}

/// A device and an inode.
pub type MemoryId = ((i32, i32), u64);

/// The file descriptors that a system call waits on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Awaited {
    /// It reads or writes one. `is_pipe` is by the function that the kernel sleeps in.
    Transfer { fd: i32, is_pipe: bool, is_write: bool },
    /// It waits for any of these to be ready.
    Any(Vec<i32>),
    /// It waits for the lock on one.
    Lock(i32),
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize, files: &[File]) -> Result<()> {
    let body = rmp_serde::to_vec_named(message)?;
    let descriptors: Vec<_> = files.iter().map(File::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
    }
    let length = u32::try_from(body.len())?.to_ne_bytes();
    sendmsg(socket, &[IoSlice::new(&length)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(socket.write_all(&body)?)
}

pub fn receive<Message: DeserializeOwned>(
    mut socket: &UnixStream,
    largest: u32,
    deadline: Option<Instant>,
) -> Result<(Message, Vec<File>)> {
    let limit_time = move || -> Result<()> {
        let left =
            deadline.map(|end| end.checked_duration_since(Instant::now()).context("time is up"));
        Ok(socket.set_read_timeout(left.transpose()?)?)
    };
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
    let (mut control, mut length) = (RecvAncillaryBuffer::new(&mut space), [0; 4]);
    limit_time()?;
    let header = recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut length)],
        &mut control,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    let files = control.drain().flat_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => descriptors.map(File::from).collect(),
        _ => Vec::new(),
    });
    let (files, length) = (files.collect(), u32::from_ne_bytes(length));
    ensure!(header.bytes == 4 && length <= largest, "the message is cut short, or too large");
    let (mut body, mut filled) = (vec![0; length as usize], 0);
    while filled < body.len() {
        limit_time()?;
        let count = socket.read(&mut body[filled..])?;
        ensure!(count > 0, "the message is cut short");
        filled += count;
    }
    Ok((rmp_serde::from_slice(&body)?, files))
}
