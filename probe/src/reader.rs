//! The process that reads a job's memory and files, with the rights of the job's owner.
//!
//! The probe starts one for each look at a job, as a copy of its own program. It opens each
//! process's files in /proc, which Yama may deny to the owner, and hands them over. Whatever the
//! job's files make the reader do, they can only end it, and so cost that job its evidence.

mod examine;
mod frames;
mod launch;
mod memory;
mod message;
mod novelty;
mod output;
mod queues;
mod rest;
mod script;
mod serve;
mod shared_memory;
mod words;

use std::{
    fs::File,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Command, Stdio},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

pub use self::{
    launch::launch_of, message::*, output::NewLines, rest::lists_files, serve::serve_if_reader,
};

/// The only argument of a process that is a reader.
const ARGUMENT: &str = "--read-for-scull";
/// The longest that one request may take.
const PATIENCE: Duration = Duration::from_secs(10);

/// Starts one job's readers, one at a time.
#[derive(Default)]
pub struct Readers {
    current: Option<Reader>,
    /// Each reader holds a copy until it has been reaped.
    alive: Arc<()>,
}

struct Reader {
    owner: Owner,
    socket: UnixStream,
    /// The kernel kills the reader when the thread that started it ends, which it does when this
    /// is dropped. So the probe needs no system call that sends a signal.
    _lifeline: mpsc::Sender<()>,
}

/// A reader that waits on a dead file system may outlive its kill. A job can leave so many behind.
const MOST_LEFT_BEHIND: usize = 2;

impl Readers {
    /// The answer of a reader that has this owner's rights. A reader that fails is ended.
    pub fn ask<Reply: DeserializeOwned>(
        &mut self,
        owner: &Owner,
        request: &Request,
        files: &[File],
    ) -> Result<Reply> {
        let reader = match self.current.take().filter(|reader| reader.owner == *owner) {
            Some(reader) => reader,
            None => self.start(owner)?,
        };
        let deadline = Instant::now() + PATIENCE;
        send(&reader.socket, request, files)?;
        let (reply, _) = receive(&reader.socket, LARGEST_REPLY, Some(deadline))?;
        self.current = Some(reader);
        Ok(reply)
    }

    /// Ends the reader, so that a job has none between two looks.
    pub fn finish(&mut self) {
        self.current = None;
    }

    fn start(&self, owner: &Owner) -> Result<Reader> {
        let has_room = |_: &_| {
            let has_room = Arc::strong_count(&self.alive) <= MOST_LEFT_BEHIND;
            thread::sleep(Duration::from_millis(if has_room { 0 } else { 10 }));
            has_room
        };
        ensure!((0..50).any(|turn| has_room(&turn)), "its earlier readers have not ended");
        let (socket, far) = UnixStream::pair()?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let ((lifeline, cut), alive) = (mpsc::channel::<()>(), self.alive.clone());
        let keep = move || {
            let mut command = Command::new("/proc/self/exe");
            command.arg(ARGUMENT).env_clear().current_dir("/").stdin(OwnedFd::from(far));
            // A site may keep NVIDIA's library in a folder of its own.
            command.envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
            let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
            drop(command);
            thread::Builder::new().spawn(move || (child.wait(), alive).0).ok()?;
            cut.recv().ok()
        };
        thread::Builder::new().spawn(keep).context("starting a reader")?;
        send(&socket, owner, &[])?;
        Ok(Reader { owner: owner.clone(), socket, _lifeline: lifeline })
    }
}
