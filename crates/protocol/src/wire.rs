//! Reading and writing a socket under one deadline, however slowly the peer drips its bytes.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use socket2::Socket;

/// The longest line, and so the largest credential, that either side accepts.
pub(crate) const MAX_LINE_BYTES: u64 = 64 * 1024;
/// What fits in one line, once munge has encoded it.
pub const MOST_BODY_BYTES: usize = 47_000;

#[derive(Debug)]
pub(crate) struct Wire {
    socket: Socket,
    pub deadline: Instant,
}

/// Never less than a microsecond, since a socket takes a timeout of zero to mean none.
pub(crate) fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left < Duration::from_micros(1) { Err(deadline_passed()) } else { Ok(left) }
}

fn deadline_passed() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the deadline passed")
}

pub(crate) fn name_timeout(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock { deadline_passed() } else { error }
}

impl Wire {
    pub fn new(socket: impl Into<Socket>, deadline: Instant) -> Wire {
        Wire { socket: socket.into(), deadline }
    }

    pub fn send_line(&mut self, line: &[u8]) -> io::Result<()> {
        self.write_all(&[line, b"\n"].concat())
    }

    /// The peers take turns, so nothing follows the line that the buffer could swallow.
    pub fn receive_line(&mut self) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        BufReader::new(self.take(MAX_LINE_BYTES)).read_until(b'\n', &mut line)?;
        if line.pop_if(|last| *last == b'\n').is_none() {
            ensure!(line.len() as u64 == MAX_LINE_BYTES, "the connection was closed");
            anyhow::bail!("the message is over {MAX_LINE_BYTES} bytes");
        }
        Ok(line)
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.set_read_timeout(Some(time_left(self.deadline)?))?;
        self.socket.read(buffer).map_err(name_timeout)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.set_write_timeout(Some(time_left(self.deadline)?))?;
        // The plugin lives in a C program, which SIGPIPE would kill.
        self.socket.send_with_flags(bytes, nix::libc::MSG_NOSIGNAL).map_err(name_timeout)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
